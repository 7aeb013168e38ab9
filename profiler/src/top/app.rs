//! What the user has chosen to see, and what each key does to that.

use std::cmp::Reverse;
use std::sync::Arc;

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::cursor::Cursor;
use super::flame::FlameCursor;
use super::snapshot::{FunctionKey, Ranking, Snapshot, Task};
use crate::profile::Row;
use crate::profile::waits::WaitRow;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum View {
    #[default]
    Functions,
    Processes,
    Flame,
    Waits,
}

impl View {
    /// The last is offered only in the waiting modes.
    const ALL: [Self; 4] = [Self::Functions, Self::Processes, Self::Flame, Self::Waits];
}

/// The list of the functions view that the arrows move in.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Pane {
    #[default]
    Functions,
    Callers,
    Callees,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    Own,
    Total,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Input {
    #[default]
    Commands,
    Search,
    Help,
}

/// What a key asks of the world outside the [`App`].
pub enum Request {
    Quit,
    Suspend,
    Redraw,
    Save(Arc<Snapshot>),
}

#[derive(Default)]
pub struct App {
    /// The latest snapshot, which is newer than `window` while the view is paused.
    newest: Option<Arc<Snapshot>>,
    pub window: Option<Arc<Snapshot>>,
    /// `window`, or the part of it that belongs to `only`.
    pub shown: Option<Arc<Snapshot>>,
    pub only: Option<Task>,
    pub is_paused: bool,
    /// The next snapshot is overdue, as when a large program is named for the first time.
    pub is_late: bool,
    pub view: View,
    pub pane: Pane,
    pub order: Order,
    pub input: Input,
    pub search: String,
    /// A message stays on screen until the next key.
    pub message: Option<String>,
    pub function: Cursor<FunctionKey>,
    pub neighbour: Cursor<FunctionKey>,
    pub process: Cursor<Task>,
    pub wait: Cursor<String>,
    pub flame: FlameCursor,
}

impl App {
    pub fn receive(&mut self, snapshot: Arc<Snapshot>) {
        if self.newest.is_none()
            && self.view == View::Functions
            && snapshot.profile.meta.measure.is_wait()
        {
            self.view = View::Waits;
        }
        (self.newest, self.is_late) = (Some(snapshot), false);
        self.refresh();
    }

    pub fn views(&self) -> &'static [View] {
        let has_waits = self.window.as_ref().is_some_and(|it| it.profile.meta.measure.is_wait());
        &View::ALL[..View::ALL.len() - usize::from(!has_waits)]
    }

    fn view_after(&self, steps: usize) -> View {
        self.views()[(self.view as usize + steps) % self.views().len()]
    }

    fn refresh(&mut self) {
        if !self.is_paused || self.window.is_none() {
            self.window = self.newest.clone();
            self.narrow(self.only.clone());
        }
    }

    fn narrow(&mut self, only: Option<Task>) {
        self.shown = match (&self.window, &only) {
            (Some(window), Some(process)) => Some(Arc::new(window.only(process))),
            _ => self.window.clone(),
        };
        self.only = only;
    }

    /// Case matters only if the search has a capital.
    pub fn matches(&self, text: &str) -> bool {
        text.contains(&self.search) || text.to_lowercase().contains(&self.search)
    }

    pub fn function_rows<'a>(&self, snapshot: &'a Snapshot) -> Vec<(FunctionKey, &'a Row)> {
        let mut rows: Vec<_> = (snapshot.functions.rows.iter())
            .filter(|row| self.matches(&row.name) || self.matches(&row.file))
            .map(|row| (FunctionKey::from(row), row))
            .collect();
        if self.order == Order::Total {
            rows.sort_by_key(|(_, row)| Reverse(row.total.weight));
        }
        rows
    }

    pub fn process_rows(&self, snapshot: &Snapshot) -> Ranking<Task> {
        let is_match = |task: &Task| self.matches(&task.name) || task.id.to_string() == self.search;
        snapshot.processes.iter().filter(|(task, _)| is_match(task)).cloned().collect()
    }

    pub fn wait_rows<'a>(&self, snapshot: &'a Snapshot) -> Vec<(String, &'a WaitRow)> {
        let rows = snapshot.waits.iter().filter(|row| self.matches(&row.name));
        rows.map(|row| (row.name.clone(), row)).collect()
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Request> {
        self.message = None;
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return match key.code {
                KeyCode::Char('c') => Some(Request::Quit),
                KeyCode::Char('z') => Some(Request::Suspend),
                KeyCode::Char('l') => Some(Request::Redraw),
                _ => None,
            };
        }
        match self.input {
            Input::Commands => return self.command(key.code),
            Input::Search => self.edit_search(key.code),
            Input::Help => self.input = Input::Commands,
        }
        None
    }

    fn edit_search(&mut self, key: KeyCode) {
        match key {
            KeyCode::Char(letter) => self.search.push(letter),
            KeyCode::Backspace => drop(self.search.pop()),
            KeyCode::Enter => self.input = Input::Commands,
            KeyCode::Esc => (self.input, self.search) = (Input::Commands, String::new()),
            _ => self.navigate(key),
        }
    }

    fn command(&mut self, key: KeyCode) -> Option<Request> {
        match key {
            KeyCode::Char('q') => return Some(Request::Quit),
            KeyCode::Char('s') => {
                let snapshot = self.shown.clone()?;
                self.message = Some("Saving…".to_owned());
                return Some(Request::Save(snapshot));
            }
            KeyCode::Char(' ' | 'p') => {
                self.is_paused = !self.is_paused;
                self.refresh();
            }
            KeyCode::Char('/') => {
                (self.input, self.pane) = (Input::Search, Pane::Functions);
                self.search.clear();
            }
            KeyCode::Char('?') | KeyCode::F(1) => self.input = Input::Help,
            KeyCode::Char('t') => {
                self.order = if self.order == Order::Own { Order::Total } else { Order::Own };
            }
            KeyCode::Char(digit @ '1'..='4') => {
                self.view = *self.views().get(digit as usize - '1' as usize)?
            }
            KeyCode::Tab => self.view = self.view_after(1),
            KeyCode::BackTab => self.view = self.view_after(self.views().len() - 1),
            KeyCode::Esc | KeyCode::Backspace => self.back(),
            KeyCode::Char('h') => self.navigate(KeyCode::Left),
            KeyCode::Char('j') => self.navigate(KeyCode::Down),
            KeyCode::Char('k') => self.navigate(KeyCode::Up),
            KeyCode::Char('l') => self.navigate(KeyCode::Right),
            _ => self.navigate(key),
        }
        None
    }

    /// Undoes one narrowing at a time.
    fn back(&mut self) {
        match self.view {
            View::Functions if self.pane != Pane::Functions => self.pane = Pane::Functions,
            View::Flame if self.flame.zoom > 0 => self.flame.zoom = 0,
            _ if !self.search.is_empty() => self.search.clear(),
            _ => self.narrow(None),
        }
    }

    fn navigate(&mut self, key: KeyCode) {
        let (Some(window), Some(shown)) = (self.window.clone(), self.shown.clone()) else { return };
        match self.view {
            View::Functions => self.navigate_functions(key, &shown),
            View::Processes => self.navigate_processes(key, &window),
            View::Flame => self.flame.press(key, &shown.flame),
            View::Waits => self.wait.press(key, &self.wait_rows(&shown)),
        }
    }

    fn navigate_processes(&mut self, key: KeyCode, window: &Snapshot) {
        let rows = self.process_rows(window);
        self.process.press(key, &rows);
        if let (KeyCode::Enter, Some(process)) = (key, self.process.selected(&rows).cloned()) {
            self.narrow(Some(process));
            self.search.clear();
            (self.view, self.pane) = (View::Functions, Pane::Functions);
        }
    }

    fn navigate_functions(&mut self, key: KeyCode, shown: &Snapshot) {
        let rows = self.function_rows(shown);
        let Some(function) = self.function.selected(&rows).cloned() else { return };
        let neighbours = match (key, self.pane) {
            (KeyCode::Left | KeyCode::Right, _) | (KeyCode::Enter, Pane::Functions) => {
                self.pane = if key == KeyCode::Right { Pane::Callees } else { Pane::Callers };
                self.function.select(Some(function));
                return self.neighbour.select(None);
            }
            (_, Pane::Functions) => return self.function.press(key, &rows),
            (_, Pane::Callers) => shown.callers(&function),
            (_, Pane::Callees) => shown.callees(&function),
        };
        self.neighbour.press(key, &neighbours);
        if let (KeyCode::Enter, Some(next)) = (key, self.neighbour.selected(&neighbours).cloned()) {
            self.search.clear();
            self.function.select(Some(next));
            self.neighbour.select(None);
        }
    }
}
