//! Colours, which follow the flame graph's, and bars.

use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Span;

use crate::profile::{FrameKind, GIL_WAIT, ShownFrame};

pub const ACCENT: Color = Color::Cyan;
const BAR: Color = Color::Indexed(209);
const INK: Color = Color::Indexed(16);
pub const MATCH: Style = Style::new().fg(INK).bg(Color::Indexed(213));

/// Text takes the terminal's own colours, which suit its background.
pub fn name(name: &str, kind: FrameKind) -> Span<'_> {
    match kind {
        FrameKind::User | FrameKind::Inlined => name.into(),
        FrameKind::Kernel => name.yellow(),
        FrameKind::Jit => name.green(),
        FrameKind::Script => name.magenta(),
        FrameKind::Unnamed => name.italic(),
        FrameKind::Marker if name == GIL_WAIT => name.cyan().bold(),
        FrameKind::Marker => name.red(),
        FrameKind::Wait => name.cyan(),
        FrameKind::Waker => name.light_magenta(),
    }
}

/// `frame` is `None` for the root. `off_cpu` is the percentage of it that ends in a wait.
pub fn block(frame: Option<&ShownFrame>, off_cpu: f64) -> Style {
    let shades: &[u8] = match frame.and_then(|frame| frame.kind) {
        None => &[247],
        _ if frame.is_some_and(ShownFrame::is_gil_wait) => &[227],
        _ if frame.is_some_and(ShownFrame::is_stolen) => &[143],
        Some(FrameKind::Marker) => &[244],
        Some(FrameKind::Wait) => &[81],
        Some(FrameKind::Waker) => &[211, 218],
        Some(FrameKind::Kernel) if off_cpu >= 90.0 => &[141, 147],
        Some(FrameKind::Script) if off_cpu >= 90.0 => &[109, 152],
        Some(_) if off_cpu >= 90.0 => &[75, 111, 117],
        Some(_) if off_cpu > 10.0 => &[182, 176],
        Some(FrameKind::User) => &[209, 210, 216],
        Some(FrameKind::Inlined) => &[217, 223],
        Some(FrameKind::Kernel) => &[214, 220, 221],
        Some(FrameKind::Jit) => &[113, 149],
        Some(FrameKind::Script) => &[42, 78, 79],
        Some(FrameKind::Unnamed) => &[180, 181],
    };
    let hash = frame.map_or(0, |frame| frame.name.bytes().map(usize::from).sum());
    Style::new().fg(INK).bg(Color::Indexed(shades[hash % shades.len()]))
}

/// A bar that is `width` cells long at 100%.
pub fn bar(percent: f64, width: u16) -> Span<'static> {
    let halves = (percent / 100.0 * f64::from(width) * 2.0).round() as usize;
    ("━".repeat(halves / 2) + &"╸".repeat(halves % 2)).fg(BAR)
}
