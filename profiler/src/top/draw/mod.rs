//! Lays the screen out: two lines on what is recorded, the views' tabs, a view, and the keys.

mod flame;
mod lists;
mod style;

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Padding, Paragraph};

use super::app::{App, Input, Pane, View};
use super::outcomes;
use crate::text::printable;
use style::ACCENT;

const HELP: &[(&str, &str)] = &[
    ("1-4 Tab", "Functions, processes, flame graph, waits"),
    ("↑ ↓ j k", "Move; also PgUp, PgDn, Home and End"),
    ("← → h l", "Go to the callers, the callees; move between frames"),
    ("Enter", "Follow a call; show one process; zoom to a frame"),
    ("Esc", "Leave the pane, the zoom, the search, the process"),
    ("/", "Search; a capital letter makes case matter"),
    ("t", "Sort functions by total, or by self"),
    ("Space p", "Pause the figures; sampling goes on"),
    ("s", "Save what is on screen"),
    ("q Ctrl-C", "Quit"),
    ("", ""),
    ("Self", "The share spent in a function's own code"),
    ("Total", "The same, with all that it calls"),
];

pub fn draw(frame: &mut Frame<'_>, app: &mut App) {
    let [title, figures, tabs, body, footer] =
        Layout::vertical([Length(1), Length(1), Length(1), Fill(1), Length(1)]).areas(frame.area());
    draw_title(frame, title, app);
    frame.render_widget(figures_line(app), figures);
    frame.render_widget(tabs_line(app), tabs);
    match (app.view, app.window.clone(), app.shown.clone()) {
        (View::Processes, Some(window), _) if !window.processes.is_empty() => {
            lists::processes(frame, body, app, &window);
        }
        (_, _, Some(shown)) if shown.profile.samples.is_empty() => {
            notice(frame, body, "No samples in this window: nothing that was chosen has run.");
        }
        (View::Flame, _, Some(shown)) => flame::draw(frame, body, app, &shown),
        (View::Waits, _, Some(shown)) => lists::waits(frame, body, app, &shown),
        (_, _, Some(shown)) => lists::functions(frame, body, app, &shown),
        _ => notice(frame, body, "Sampling…"),
    }
    frame.render_widget(footer_line(app), footer);
    if app.input == Input::Help {
        draw_help(frame);
    }
    // crossterm drops colours too, but in a way that also drops the mark of the selection.
    if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        let area = frame.area();
        frame.buffer_mut().set_style(area, (Color::Reset, Color::Reset));
    }
}

fn notice(frame: &mut Frame<'_>, area: Rect, text: &str) {
    frame.render_widget(Line::from(text).dim().centered(), area.centered_vertically(Length(1)));
}

fn draw_title(frame: &mut Frame<'_>, area: Rect, app: &App) {
    let state = match (app.is_paused, app.is_late) {
        (true, _) => " PAUSED ".yellow().reversed(),
        (_, true) => "naming… ".yellow(),
        _ => "● live ".green(),
    };
    let [left, right] = Layout::horizontal([Fill(1), Length(9)]).areas(area);
    let title = app.window.as_ref().map(|window| window.profile.meta.title()).unwrap_or_default();
    frame.render_widget(Line::from(vec![" profiler top  ".fg(ACCENT), title.into()]).bold(), left);
    frame.render_widget(state.bold().into_right_aligned_line(), right);
}

fn figures_line(app: &App) -> Line<'static> {
    let Some(window) = &app.window else { return Line::default() };
    let (meta, total) = (&window.profile.meta, window.functions.total);
    let seconds = meta.duration.as_secs_f64();
    let mut line = Line::from(format!(" {} in the last {seconds:.1} s", meta.amount(total)));
    for (text, is_worrying) in outcomes(&window.profile.outcomes()) {
        line.extend([" · ".dim(), if is_worrying { text.red() } else { text.dim() }]);
    }
    line
}

fn tabs_line(app: &App) -> Line<'static> {
    let mut line = Line::from(" ");
    let labels = [" 1 Functions ", " 2 Processes ", " 3 Flame ", " 4 Waits "];
    for (&view, label) in app.views().iter().zip(labels) {
        line.push_span(if view == app.view { label.fg(ACCENT).reversed() } else { label.dim() });
    }
    if let Some(process) = &app.only {
        line.push_span(format!("  only {} ({})", process.name, process.id).yellow());
    }
    if !app.search.is_empty() {
        line.push_span(format!("  search: {}", printable(&app.search)).magenta());
    }
    line
}

fn footer_line(app: &App) -> Line<'static> {
    if app.input == Input::Search {
        let typed = format!(" /{}", printable(&app.search));
        return Line::from(vec![typed.into(), " ".reversed(), "  Enter keeps, Esc clears".dim()]);
    }
    if let Some(message) = &app.message {
        return Line::from(format!(" {}", printable(&message.replace('\n', " ")))).yellow();
    }
    let own: &[_] = match (app.view, app.pane) {
        (View::Functions, Pane::Functions) => &[("←→", "calls"), ("t", "sort")],
        (View::Functions, _) => &[("Enter", "follow"), ("Esc", "back")],
        (View::Processes, _) => &[("Enter", "only this"), ("Esc", "all")],
        (View::Waits, _) => &[("↑↓", "move"), ("1", "functions")],
        (View::Flame, _) => &[("←↑↓→", "move"), ("Enter", "zoom")],
    };
    let pause = if app.is_paused { "go on" } else { "pause" };
    let common = [("/", "search"), ("Space", pause), ("s", "save"), ("?", "help"), ("q", "quit")];
    let hint = |&(key, action): &(&str, &str)| -> [Span<'static>; 2] {
        [format!(" {key} ").fg(ACCENT).bold(), format!("{action} ").dim()]
    };
    own.iter().chain(&common).flat_map(hint).collect()
}

fn draw_help(frame: &mut Frame<'_>) {
    let line = |&(keys, action): &(&str, &'static str)| {
        Line::from(vec![format!("{keys:11}").fg(ACCENT).bold(), action.into()])
    };
    let block = Block::bordered().border_type(BorderType::Rounded).padding(Padding::horizontal(1));
    let area = frame.area().centered(Length(68), Length(HELP.len() as u16 + 2));
    frame.render_widget(Clear, area);
    let text = Paragraph::new(Vec::from_iter(HELP.iter().map(line)));
    frame.render_widget(text.block(block.title(" Keys ")), area);
}
