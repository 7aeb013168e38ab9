//! The SVG's markup: a picture that is whole without a script, and the script that adds zoom and
//! search in a browser. The script is in `page/src/svg`.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Write};

use quick_xml::escape::partial_escape as escape;

use super::colours::Colour;
use super::layout::{Layout, Node};
use super::search::SearchData;
use crate::output::embed::{self, page_file};

const MODULES: &[&str] =
    &[page_file!("svg/boxes.js"), page_file!("svg/controls.js"), page_file!("svg/main.js")];

// The geometry, in pixels.
const WIDTH: usize = 1200;
const MARGIN: usize = 10;
const GRAPH_WIDTH: usize = WIDTH - 2 * MARGIN;
const CHARACTER_WIDTH: f64 = 7.25;
const ROW_HEIGHT: usize = 16;
const LEGEND_TOP: usize = 54;
/// This many rows fit on a screen. Past them, the picture grows only for boxes with a label.
const SCREEN_ROWS: usize = 40;
/// Boxes from this percentage of the width get an outline, which would hide a narrower one.
const OUTLINED_FROM: f64 = 0.3;

pub struct Page<'a> {
    /// All text on the page must already be printable.
    pub title: String,
    pub subtitle: String,
    pub legend: Vec<(Colour, &'static str)>,
    pub search: SearchData<'a>,
}

pub struct Paint<'a> {
    pub name: &'a str,
    /// This follows the name in parentheses.
    pub details: String,
    pub colour: Colour,
    /// An outline marks script frames whose fill says something else.
    pub outline: Option<Colour>,
}

impl Page<'_> {
    pub fn write<'a, T>(
        mut self,
        layout: &Layout<'_, T>,
        paint: impl Fn(&Node<'_, T>) -> Paint<'a>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let Some(total) = layout.nodes.first().map(|root| root.width) else {
            self.write_heading(110, out)?;
            writeln!(out, r#"<text x="{MARGIN}" y="86" font-size="17">No samples</text>"#)?;
            return writeln!(out, "</svg>");
        };
        let percent = |width: u64| 100.0 * width as f64 / total as f64;
        if let Some(width) = layout.cut_at {
            self.subtitle += &format!("; frames up to {:.2}% wide are left out", percent(width));
        }
        let has_row =
            |node: &&Node<'_, T>| node.depth < SCREEN_ROWS || label_room(percent(node.width)) > 0;
        let rows = layout.nodes.iter().filter(has_row).map(|node| node.depth + 1).max();
        let (legend, top) = self.legend_markup();
        let height = rows.unwrap_or(1) * ROW_HEIGHT;

        self.write_heading(top + height + MARGIN, out)?;
        writeln!(out, r#"<g id="legend">{legend}</g>"#)?;
        write!(out, r#"<svg id="graph" x="{MARGIN}" y="{top}" width="{GRAPH_WIDTH}" "#)?;
        writeln!(out, r#"height="{height}"><g id="boxes" transform="translate(0 {height})">"#)?;
        for node in &layout.nodes {
            write_box(node, paint(node), [node.x, node.width].map(percent), out)?;
        }
        write!(out, "</g></svg>\n<metadata id=\"stacks\">")?;
        embed::write_data(&self.search, out)?;
        writeln!(out, "</metadata>\n<style><![CDATA[\n{}]]></style>", page_file!("svg/graph.css"))?;
        // Not every browser runs modules in an SVG.
        writeln!(out, "<script><![CDATA[\n\"use strict\";")?;
        embed::write_script(MODULES, out)?;
        writeln!(out, "]]></script>\n</svg>")
    }

    fn write_heading(&self, height: usize, out: &mut dyn Write) -> io::Result<()> {
        let (title, subtitle) = (escape(&self.title), escape(&self.subtitle));
        writeln!(
            out,
            r##"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="monospace" font-size="12">
<rect width="100%" height="100%" fill="#fcfcfa"/>
<text id="title" x="{MARGIN}" y="24" font-size="17">{title}</text>
<text id="subtitle" x="{MARGIN}" y="43">{subtitle}</text>"##
        )
    }

    /// The legend, in as many lines as it needs, and where the graph can start under it.
    fn legend_markup(&self) -> (String, usize) {
        let (mut markup, mut x, mut y) = (String::new(), MARGIN, LEGEND_TOP);
        for (colour, meaning) in &self.legend {
            let width = 30 + (meaning.len() as f64 * CHARACTER_WIDTH) as usize;
            if x + width > WIDTH {
                (x, y) = (MARGIN, y + ROW_HEIGHT);
            }
            markup += &format!(r#"<rect x="{x}" y="{y}" width="10" height="10" fill="{colour}"/>"#);
            markup += &format!(r#"<text x="{}" y="{}">{meaning}</text>"#, x + 14, y + 9);
            x += width;
        }
        (markup, y + ROW_HEIGHT + MARGIN)
    }
}

/// `left` and `width` are percentages. Rows count up from 0, so the script can move them as one.
fn write_box<T>(
    node: &Node<'_, T>,
    Paint { name, details, colour, outline }: Paint<'_>,
    [left, width]: [f64; 2],
    out: &mut dyn Write,
) -> io::Result<()> {
    let (left, y) = (Percent(left), 1 - ((node.depth + 1) * ROW_HEIGHT) as i64);
    write!(out, "<g><title>{} ({})</title>", escape(name), escape(&details))?;
    write!(out, r#"<rect x="{left}" y="{y}" width="{}" height="15" "#, Percent(width))?;
    if width >= OUTLINED_FROM {
        write!(out, r#"class="wide" "#)?;
    }
    write!(out, r#"fill="{colour}" "#)?;
    if let Some(outline) = outline.filter(|_| width >= OUTLINED_FROM) {
        write!(out, r#"style="stroke:{outline};stroke-width:1.5" "#)?;
    }
    let (from, to) = (node.first_stack, node.first_stack + node.stacks.len());
    write!(out, r#"data-at="{from} {to} {}"/>"#, node.depth)?;
    if let room @ 1.. = label_room(width) {
        let label = escape(fit(name, room));
        write!(out, r#"<text x="{left}" dx="3" y="{}">{label}</text>"#, y + 11)?;
    }
    writeln!(out, "</g>")
}

/// Written with four decimals. `{:.4}` would take half of the time of drawing.
struct Percent(f64);

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millionths = (self.0 * 1e4).round() as u32;
        write!(f, "{}.{:04}%", millionths / 10_000, millionths % 10_000)
    }
}

/// How many characters fit in a box that is `percent` wide; 0 if too few to say anything.
fn label_room(percent: f64) -> usize {
    let room = ((percent / 100.0 * GRAPH_WIDTH as f64 - 4.0) / CHARACTER_WIDTH) as usize;
    if room < 3 { 0 } else { room }
}

fn fit(name: &str, room: usize) -> Cow<'_, str> {
    match name.chars().nth(room) {
        None => name.into(),
        Some(_) => name.chars().take(room - 1).chain(['…']).collect(),
    }
}
