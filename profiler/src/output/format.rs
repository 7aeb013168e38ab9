//! The output formats, and the file names that choose them.

use std::io::{self, Write};
use std::path::Path;

use super::{folded, html, pprof, speedscope, svg, text};
use crate::profile::{FrameView, Profile, Slices};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Svg,
    Folded,
    Pprof,
    Html,
    Speedscope,
    Text,
}

impl Format {
    pub const ALL: [Self; 6] =
        [Self::Svg, Self::Folded, Self::Pprof, Self::Html, Self::Speedscope, Self::Text];

    /// The endings of file names that choose this format, with the usual one first.
    pub fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Svg => &[".svg"],
            Self::Folded => &[".folded", ".collapsed"],
            Self::Pprof => &[".pb.gz", ".pprof"],
            Self::Html => &[".html"],
            Self::Speedscope => &[".speedscope.json"],
            Self::Text => &[".txt"],
        }
    }

    pub fn of_path(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
        (Self::ALL.into_iter())
            .find(|format| format.extensions().iter().any(|extension| name.ends_with(extension)))
    }

    /// Whether the format tells apart more than the root frames do.
    pub(super) fn shows_threads(self) -> bool {
        !matches!(self, Self::Svg | Self::Folded | Self::Text)
    }

    /// How much of the time slices of saved profiles the format has a use for.
    pub fn slices(self) -> Slices {
        match self {
            Self::Pprof => Slices::All,
            Self::Html => Slices::Bounded,
            Self::Svg | Self::Folded | Self::Speedscope | Self::Text => Slices::None,
        }
    }

    /// The frames that this format gets: the user's choice, or else all in a file that can be read
    /// back.
    pub fn frame_view(self, chosen: Option<FrameView>) -> FrameView {
        let is_read_back = matches!(self, Self::Folded | Self::Pprof);
        chosen.unwrap_or(if is_read_back { FrameView::All } else { FrameView::Mixed })
    }

    pub fn write(self, profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Svg => svg::write(&profile.shown(), out),
            Self::Folded => folded::write(&profile.shown(), out),
            Self::Pprof => out.write_all(&pprof::encode(profile)),
            Self::Html => html::write(profile, out),
            Self::Speedscope => speedscope::write(&profile.shown(), out),
            Self::Text => text::write(&profile.shown(), text::Layout::default(), out),
        }
    }
}
