//! The interactive page: one file that holds its data, script and styles, and fetches nothing.
//!
//! The script and the styles are in `page/src`.

mod changes;
mod data;
mod latencies;
mod samples;
mod sources;
mod stacks;
mod waits;

use std::io::{self, Write};
use std::path::PathBuf;

use super::embed::{self, page_file};
use crate::profile::Profile;
use crate::profile::compare::Comparison;
use data::{Data, Drawn};

const MODULES: &[&str] = &[
    page_file!("profile.js"),
    page_file!("selection.js"),
    page_file!("walks.js"),
    page_file!("tree.js"),
    page_file!("scene.js"),
    page_file!("palette.js"),
    page_file!("header.js"),
    page_file!("comparison.js"),
    page_file!("sides.js"),
    page_file!("paint.js"),
    page_file!("flame.js"),
    page_file!("picker.js"),
    page_file!("timeline.js"),
    page_file!("histogram.js"),
    page_file!("tasks.js"),
    page_file!("filters.js"),
    page_file!("table.js"),
    page_file!("functions.js"),
    page_file!("waits.js"),
    page_file!("lines.js"),
    page_file!("views.js"),
    page_file!("callers.js"),
    page_file!("keys.js"),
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
    write_page(&Data::new(&Drawn::new(profile)), out)
}

/// Also embeds the source text around each sampled line. `folders` are searched for it first.
pub fn write_with_source(
    profile: &Profile,
    folders: &[PathBuf],
    out: &mut dyn Write,
) -> io::Result<()> {
    let drawn = Drawn::new(profile);
    let mut data = Data::new(&drawn);
    sources::embed_text(&mut data.sources, &profile.meta, folders);
    write_page(&data, out)
}

pub fn write_comparison(comparison: &Comparison, out: &mut dyn Write) -> io::Result<()> {
    write_page(&Data::of_comparison(comparison), out)
}

fn write_page(data: &Data<'_>, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "{HEAD}<style>\n{}</style>\n{}", page_file!("page.css"), page_file!("body.html"))?;
    write!(out, r#"<script id="profile" type="application/gzip">"#)?;
    embed::write_data(data, out)?;
    writeln!(out, "</script>\n<script type=\"module\">")?;
    embed::write_script(MODULES, out)?;
    writeln!(out, "</script>\n</html>")
}
