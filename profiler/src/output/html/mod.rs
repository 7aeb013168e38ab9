//! The interactive page: one file that holds its data, script and styles, and fetches nothing.
//!
//! The script and the styles are in `page/src`.

mod data;
mod latencies;

use std::io::{self, BufWriter, Write};

use base64::prelude::BASE64_STANDARD;
use base64::write::EncoderWriter;
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::profile::Profile;

macro_rules! page_file {
    ($name:literal) => {
        include_str!(concat!("../../../page/src/", $name))
    };
}

/// These files are joined into one module, with no bundler, so no two may declare the same name.
const MODULES: &[&str] = &[
    page_file!("dom.js"),
    page_file!("format.js"),
    page_file!("profile.js"),
    page_file!("selection.js"),
    page_file!("tree.js"),
    page_file!("palette.js"),
    page_file!("comparison.js"),
    page_file!("paint.js"),
    page_file!("flame.js"),
    page_file!("picker.js"),
    page_file!("timeline.js"),
    page_file!("histogram.js"),
    page_file!("table.js"),
    page_file!("processes.js"),
    page_file!("header.js"),
    page_file!("main.js"),
];

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>Profile</title>
"#;

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "{HEAD}<style>\n{}</style>\n{}", page_file!("page.css"), page_file!("body.html"))?;
    write!(out, r#"<script id="profile" type="application/gzip">"#)?;
    write_data(profile, out)?;
    writeln!(out, "</script>\n<script type=\"module\">")?;
    for line in MODULES.iter().flat_map(|module| module.lines()) {
        if !line.starts_with("import ") {
            writeln!(out, "{line}")?;
        }
    }
    writeln!(out, "</script>\n</html>")
}

/// In base64, nothing that a profile holds can be taken for markup.
fn write_data(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let text = EncoderWriter::new(out, &BASE64_STANDARD);
    let mut json = BufWriter::new(GzEncoder::new(text, Compression::new(3)));
    serde_json::to_writer(&mut json, &data::Data::new(profile))?;
    json.into_inner()?.finish()?.finish().map(drop)
}
