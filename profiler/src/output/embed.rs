//! What the HTML page and the SVG carry inside them: a script from `page/src`, and its data.

use std::io::{self, BufWriter, Write};

use base64::prelude::BASE64_STANDARD;
use base64::write::EncoderWriter;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;

use crate::profile::{Measure, Meta, Tally};

macro_rules! page_file {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/page/src/", $name))
    };
}
pub(super) use page_file;

const COMMON_MODULES: &[&str] = &[
    page_file!("dom.js"),
    page_file!("format.js"),
    page_file!("embedded.js"),
    page_file!("query.js"),
    page_file!("address.js"),
];

/// Joins the common modules and these into one script, so no two may declare the same name.
pub fn write_script(modules: &[&str], out: &mut dyn Write) -> io::Result<()> {
    let mut is_import = false;
    for line in COMMON_MODULES.iter().chain(modules).flat_map(|module| module.lines()) {
        if is_import || line.starts_with("import ") {
            is_import = !line.ends_with(';');
        } else {
            writeln!(out, "{}", line.strip_prefix("export ").unwrap_or(line))?;
        }
    }
    Ok(())
}

/// Writes gzipped JSON in base64, where nothing that a profile holds can be taken for markup.
pub fn write_data(data: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    let text = EncoderWriter::new(out, &BASE64_STANDARD);
    let mut json = BufWriter::new(GzEncoder::new(text, Compression::new(3)));
    serde_json::to_writer(&mut json, data)?;
    json.into_inner()?.finish()?.finish().map(drop)
}

/// For each stack: how many frames it shares with the one before, how many follow, and those.
#[derive(Default, Serialize)]
#[serde(transparent)]
pub struct PackedStacks {
    packed: Vec<u32>,
    #[serde(skip)]
    last: Vec<u32>,
}

impl PackedStacks {
    pub fn push(&mut self, frames: impl Iterator<Item = u32>) {
        let stack = Vec::from_iter(frames);
        let shared = self.last.iter().zip(&stack).take_while(|(a, b)| a == b).count();
        self.packed.extend([shared as u32, (stack.len() - shared) as u32]);
        self.packed.extend_from_slice(&stack[shared..]);
        self.last = stack;
    }
}

/// What a script's values count. It sums them itself, so they must not be rounded.
pub struct Unit<'a> {
    pub name: String,
    meta: &'a Meta,
    is_weight: bool,
}

impl<'a> Unit<'a> {
    pub fn of(meta: &'a Meta) -> Self {
        let (name, is_weight) = match meta.measure {
            _ if meta.shows_time() => ("nanoseconds".to_owned(), true),
            // Sampled at a frequency, events have samples of different weights.
            Measure::Event(_) => (meta.measure.name(), true),
            _ => (meta.unit(), false),
        };
        Self { name, meta, is_weight }
    }

    pub fn value(&self, tally: Tally) -> u64 {
        if self.is_weight { tally.weight } else { self.meta.value(tally) }
    }
}
