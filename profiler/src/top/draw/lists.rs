//! The views that are lists: functions, processes and waits.

use ratatui::Frame;
use ratatui::layout::Constraint::{self, Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Row, Table};

use super::notice;
use super::style::{self, ACCENT};
use crate::output::waits;
use crate::profile::{FrameKind, Tally};
use crate::top::app::{App, Order, Pane};
use crate::top::cursor::Cursor;
use crate::top::snapshot::{FunctionKey, Snapshot, Task};

const SHARE: Constraint = Length(7);
const AMOUNT: Constraint = Length(10);
const BAR_CELLS: u16 = 10;
/// On a narrower screen, the names get the room of the optional columns.
const WIDTH_FOR_BARS: u16 = 100;
const WIDTH_FOR_FILES: u16 = 72;

pub fn functions(frame: &mut Frame<'_>, area: Rect, app: &mut App, snapshot: &Snapshot) {
    let rows = app.function_rows(snapshot);
    let Some(function) = app.function.selected(&rows) else {
        return notice(frame, area, "No function matches. Esc clears the search.");
    };
    let [list, below] = split(area);
    let list = panel(frame, list, format!("{} functions", rows.len()), app.pane == Pane::Functions);
    let (visible, selected) = app.function.visible(&rows, list.height.saturating_sub(1).into());
    let total = snapshot.functions.total;
    let lines = visible.iter().enumerate().map(|(index, (_, row))| {
        let sorted = if app.order == Order::Own { row.own } else { row.total };
        let cells = [
            share(row.own, total),
            share(row.total, total),
            amount(snapshot, row.own),
            amount(snapshot, row.total),
            style::bar(sorted.percent_of(total), BAR_CELLS).into(),
            style::name(&row.name, row.kind).into(),
            row.file.as_str().dim().into(),
        ];
        row_of(cells, index == selected)
    });
    let heading = |text: &'static str, order| {
        right(if app.order == order { format!("▾{text}").fg(ACCENT) } else { text.into() })
    };
    let is_wait = snapshot.profile.meta.measure.is_wait();
    let headings = [
        heading("Self", Order::Own),
        heading("Total", Order::Total),
        right(if is_wait { "Self time" } else { "Samples" }.into()),
        right("Total time".into()),
        "".into(),
        "Function".into(),
        "File".into(),
    ];
    let bar = if area.width < WIDTH_FOR_BARS { 0 } else { BAR_CELLS };
    let file = if area.width < WIDTH_FOR_FILES { 0 } else { area.width / 6 };
    let total_time = if is_wait { AMOUNT } else { Length(0) };
    let widths = [SHARE, SHARE, AMOUNT, total_time, Length(bar), Fill(1), Length(file)];
    frame.render_widget(Table::new(lines, widths).header(Row::new(headings).bold()), list);

    let [left, right] = Layout::horizontal([Fill(1), Fill(1)]).areas(below);
    for (area, pane, relation, rows) in [
        (left, Pane::Callers, "Callers", snapshot.callers(function)),
        (right, Pane::Callees, "Callees", snapshot.callees(function)),
    ] {
        let has_focus = app.pane == pane;
        let area = panel(frame, area, format!("{relation} of {}", function.name), has_focus);
        neighbours(frame, area, &rows, total, has_focus.then_some(&mut app.neighbour));
    }
}

fn neighbours(
    frame: &mut Frame<'_>,
    area: Rect,
    rows: &[(FunctionKey, Tally)],
    total: Tally,
    cursor: Option<&mut Cursor<FunctionKey>>,
) {
    if rows.is_empty() {
        return notice(frame, area, "none");
    }
    let height = usize::from(area.height);
    let (visible, selected) = cursor.map_or((rows, height), |cursor| cursor.visible(rows, height));
    let lines = visible.iter().take(height).enumerate().map(|(index, (function, tally))| {
        let mut name = Line::from(style::name(&function.name, function.kind));
        if function.kind == FrameKind::Script {
            name.push_span(format!(" ({})", function.file).dim());
        }
        row_of([share(*tally, total), name], index == selected)
    });
    frame.render_widget(Table::new(lines, [SHARE, Fill(1)]).column_spacing(2), area);
}

pub fn waits(frame: &mut Frame<'_>, area: Rect, app: &mut App, snapshot: &Snapshot) {
    let rows = app.wait_rows(snapshot);
    if rows.is_empty() {
        let text = match app.search.is_empty() {
            true => "Nothing waited in this window. 1 shows what ran.",
            false => "No wait matches. Esc clears the search.",
        };
        return notice(frame, area, text);
    }
    let list = panel(frame, area, format!("{} places where threads waited", rows.len()), true);
    let (visible, selected) = app.wait.visible(&rows, list.height.saturating_sub(1).into());
    let lines = visible.iter().enumerate().map(|(index, (_, row))| {
        let line = Span::from(waits::line(row, 0));
        row_of([if row.is_idle { line.dim() } else { line }.into()], index == selected)
    });
    let heading = Row::new([waits::heading("stack")]).bold();
    frame.render_widget(Table::new(lines, [Fill(1)]).header(heading), list);
}

pub fn processes(frame: &mut Frame<'_>, area: Rect, app: &mut App, snapshot: &Snapshot) {
    let rows = app.process_rows(snapshot);
    let Some(process) = app.process.selected(&rows) else {
        return notice(frame, area, "No process matches. Esc clears the search.");
    };
    let [list, below] = split(area);
    let list = panel(frame, list, format!("{} processes", rows.len()), true);
    let (visible, selected) = app.process.visible(&rows, list.height.saturating_sub(1).into());
    frame.render_widget(tasks(snapshot, visible, ["Pid", "Process"], Some(selected)), list);

    let below = panel(frame, below, format!("Threads of {}", process.name), false);
    let mut threads = snapshot.threads(process);
    threads.truncate(below.height.into());
    frame.render_widget(tasks(snapshot, &threads, ["Tid", "Thread"], None), below);
}

fn tasks<'a>(
    snapshot: &Snapshot,
    rows: &'a [(Task, Tally)],
    [id, name]: [&'a str; 2],
    selected: Option<usize>,
) -> Table<'a> {
    let total = snapshot.functions.total;
    let lines = rows.iter().enumerate().map(|(index, (task, tally))| {
        let cells = [
            share(*tally, total),
            amount(snapshot, *tally),
            style::bar(tally.percent_of(total), BAR_CELLS).into(),
            right(task.id.to_string().into()),
            task.name.as_str().into(),
        ];
        row_of(cells, Some(index) == selected)
    });
    let headings =
        [right("Share".into()), amount_heading(snapshot), "".into(), right(id.into()), name.into()];
    Table::new(lines, [SHARE, AMOUNT, Length(BAR_CELLS), Length(7), Fill(1)])
        .header(Row::new(headings).bold())
}

/// Divides the area between the list and the details of its selected row.
fn split(area: Rect) -> [Rect; 2] {
    let details = if area.height < 12 { 0 } else { (area.height / 3).min(14) };
    Layout::vertical([Fill(1), Length(details)]).areas(area)
}

/// Draws a border, and returns the room inside it.
fn panel(frame: &mut Frame<'_>, area: Rect, title: String, has_focus: bool) -> Rect {
    let border = if has_focus { Style::new().fg(ACCENT) } else { Style::new().dim() };
    let title = format!(" {title} ").not_dim();
    let block =
        Block::bordered().border_type(BorderType::Rounded).border_style(border).title(title);
    frame.render_widget(&block, area);
    block.inner(area)
}

/// The selected row is reversed, which shows without colours too.
fn row_of<const N: usize>(cells: [Line<'_>; N], is_selected: bool) -> Row<'_> {
    if !is_selected {
        return Row::new(cells);
    }
    let plain = cells.map(|mut cell| {
        cell.spans.iter_mut().for_each(|span| span.style = Style::new());
        cell
    });
    Row::new(plain).reversed()
}

fn right(text: Span<'_>) -> Line<'_> {
    Line::from(text).right_aligned()
}

fn share(tally: Tally, total: Tally) -> Line<'static> {
    let text = format!("{:.1}%", tally.percent_of(total));
    right(if tally.weight == 0 { text.dim() } else { text.into() })
}

fn amount_heading(snapshot: &Snapshot) -> Line<'static> {
    right(if snapshot.profile.meta.measure.is_wait() { "Time" } else { "Samples" }.into())
}

fn amount(snapshot: &Snapshot, tally: Tally) -> Line<'static> {
    let meta = &snapshot.profile.meta;
    let text = if meta.measure.is_wait() { meta.amount(tally) } else { tally.count.to_string() };
    right(text.dim())
}
