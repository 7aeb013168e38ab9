//! Draws boxes on inferno's page, which brings the styles, zoom and search.
//!
//! inferno takes whole stacks as text and colours by name. Ours can be hundreds of megabytes as
//! text, and a box's colour depends on its place. So it draws a stand-in of the right height, and
//! our boxes replace that one's.

use std::borrow::Cow;
use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color};
use inferno::flamegraph::{self, Options, TextTruncateDirection};
use quick_xml::Reader;
use quick_xml::escape::partial_escape as escape;
use quick_xml::events::Event;

use super::colours::Colour;
use super::layout::{Layout, Node};

// inferno's geometry, in pixels.
const WIDTH: f64 = 1200.0;
const FONT_SIZE: usize = 12;
const CHARACTER_WIDTH: f64 = 7.1;
const ROW_HEIGHT: usize = 16;
const HEADER_HEIGHT: usize = 5 * FONT_SIZE;
/// The legend takes these rows, between the header and the deepest stack.
const SPARE_ROWS: usize = 2;
/// Boxes from this percentage of the width get an outline, which would hide a narrower one.
const OUTLINED_FROM: f64 = 0.3;
const STYLE: &str = "<style>#search{opacity:.6} rect.wide{stroke:#fcfcfa;stroke-width:.6}</style>";

pub struct Page {
    /// All text on the page must already be printable.
    pub title: String,
    pub subtitle: String,
    pub legend: Vec<(Colour, &'static str)>,
}

pub struct Paint<'a> {
    pub name: &'a str,
    /// This follows the name in parentheses. inferno's script needs it to hold none itself.
    pub details: String,
    pub colour: Colour,
    /// An outline marks script frames whose fill says something else.
    pub outline: Option<Colour>,
}

impl Page {
    pub fn write<'a, T>(
        mut self,
        layout: &Layout<'_, T>,
        paint: impl Fn(&Node<'_, T>) -> Paint<'a>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let Some(total) = layout.nodes.first().map(|root| root.width) else {
            return self.write_empty(out);
        };
        let percent = |width: u64| 100.0 * width as f64 / total as f64;
        if let Some(width) = layout.cut_at {
            self.subtitle += &format!("; frames up to {:.2}% wide are left out", percent(width));
        }
        let top = layout.nodes.iter().map(|node| node.depth).max().unwrap_or(0) + SPARE_ROWS;
        out.write_all(&self.opening(top, total)?)?;

        for node in &layout.nodes {
            let Paint { name, details, colour, outline } = paint(node);
            let (left, width) = (percent(node.x), percent(node.width));
            let y = HEADER_HEIGHT + (top - node.depth) * ROW_HEIGHT + 1;
            let details = details.replace(['(', ')'], "");
            write!(out, "<g><title>{} ({})</title>", escape(name), escape(&details))?;
            write!(out, r#"<rect x="{left:.4}%" y="{y}" width="{width:.4}%" height="15" "#)?;
            if width >= OUTLINED_FROM {
                write!(out, r#"class="wide" "#)?;
            }
            write!(out, r#"fill="{colour}" "#)?;
            if let Some(outline) = outline.filter(|_| width >= OUTLINED_FROM) {
                write!(out, r#"style="stroke:{outline};stroke-width:1.5" "#)?;
            }
            write!(out, r#"fg:x="{}" fg:w="{}"/>"#, node.x, node.width)?;
            let label = fit(name, width / 100.0 * WIDTH);
            let (x, y) = (left + 0.25, y + 11);
            writeln!(out, r#"<text x="{x:.4}%" y="{y}">{}</text></g>"#, escape(label))?;
        }
        writeln!(out, "</svg>{STYLE}")?;
        self.write_legend(out)?;
        writeln!(out, "</svg>")
    }

    /// inferno's page, up to and including the tag that holds the boxes.
    fn opening(&self, depth: usize, total: u64) -> io::Result<Vec<u8>> {
        let mut options = Options::default();
        options.title.clone_from(&self.title);
        options.subtitle = Some(self.subtitle.clone());
        options.bgcolors = Some(BackgroundColor::Flat(Color { r: 252, g: 252, b: 250 }));
        options.font_size = FONT_SIZE;
        options.frame_height = ROW_HEIGHT;
        options.text_truncate_direction = TextTruncateDirection::Right;
        let stand_in = format!("{} {total}", vec!["x"; depth].join(";"));
        let mut page = Vec::new();
        flamegraph::from_lines(&mut options, [stand_in.as_str()], &mut page)?;
        let end = end_of_frames_tag(&page).map_err(io::Error::other)?;
        page.truncate(end);
        Ok(page)
    }

    fn write_legend(&self, out: &mut dyn Write) -> io::Result<()> {
        let (mut x, y) = (10, HEADER_HEIGHT + 2);
        for (colour, meaning) in &self.legend {
            write!(out, r#"<rect x="{x}" y="{y}" width="10" height="10" fill="{colour}"/>"#)?;
            writeln!(out, r#"<text x="{}" y="{}">{meaning}</text>"#, x + 14, y + 9)?;
            x += 30 + (meaning.len() as f64 * CHARACTER_WIDTH) as usize;
        }
        Ok(())
    }

    fn write_empty(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
        write!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="110" "#)?;
        writeln!(out, r#"font-family="monospace" text-anchor="middle">"#)?;
        writeln!(out, r##"<rect width="100%" height="100%" fill="#eee"/>"##)?;
        for (y, size, text) in
            [(24, 17, &*self.title), (48, 12, &self.subtitle), (86, 17, "No samples")]
        {
            writeln!(out, r#"<text x="50%" y="{y}" font-size="{size}">{}</text>"#, escape(text))?;
        }
        writeln!(out, "</svg>")
    }
}

/// The offset just past the opening tag of the element that inferno's script knows as `frames`.
fn end_of_frames_tag(page: &[u8]) -> anyhow::Result<usize> {
    let mut reader = Reader::from_reader(page);
    loop {
        match reader.read_event()? {
            Event::Start(tag)
                if tag.try_get_attribute("id")?.is_some_and(|id| *id.value == *b"frames") =>
            {
                return Ok(reader.buffer_position() as usize);
            }
            Event::Eof => anyhow::bail!("inferno's page has no place for frames"),
            _ => {}
        }
    }
}

/// As much of `name` as fits, for viewers that run no script.
fn fit(name: &str, pixels: f64) -> Cow<'_, str> {
    let room = ((pixels - 3.0) / CHARACTER_WIDTH) as usize;
    match name.chars().nth(room) {
        _ if room < 3 => "".into(),
        None => name.into(),
        Some(_) => name.chars().take(room - 2).chain("..".chars()).collect(),
    }
}
