//! The selected row of a list that is sorted anew at each interval.

use ratatui::crossterm::event::KeyCode;

/// A cursor stays on the first row until the user moves it, and from then on follows its item.
pub struct Cursor<T> {
    item: Option<T>,
    /// The first row on screen, and how many fit, as of the last drawing.
    scroll: usize,
    height: usize,
}

impl<T> Default for Cursor<T> {
    fn default() -> Self {
        Self { item: None, scroll: 0, height: 1 }
    }
}

impl<T: PartialEq + Clone> Cursor<T> {
    pub fn select(&mut self, item: Option<T>) {
        self.item = item;
    }

    pub fn index<U>(&self, rows: &[(T, U)]) -> usize {
        rows.iter().position(|(item, _)| Some(item) == self.item.as_ref()).unwrap_or(0)
    }

    pub fn selected<'a, U>(&self, rows: &'a [(T, U)]) -> Option<&'a T> {
        rows.get(self.index(rows)).map(|(item, _)| item)
    }

    pub fn press<U>(&mut self, key: KeyCode, rows: &[(T, U)]) {
        let index = self.index(rows);
        let target = match key {
            KeyCode::Up => index.saturating_sub(1),
            KeyCode::Down => index + 1,
            KeyCode::PageUp => index.saturating_sub(self.height),
            KeyCode::PageDown => index + self.height,
            KeyCode::End => usize::MAX,
            KeyCode::Home => return self.select(None),
            _ => return,
        };
        self.item = rows.get(target).or(rows.last()).map(|(item, _)| item.clone());
    }

    /// The rows to draw in `height` lines, and the selected one's place among them.
    pub fn visible<'a, U>(&mut self, rows: &'a [(T, U)], height: usize) -> (&'a [(T, U)], usize) {
        let index = self.index(rows);
        self.height = height.max(1);
        self.scroll = (self.scroll.min(rows.len().saturating_sub(self.height)))
            .clamp((index + 1).saturating_sub(self.height), index);
        (&rows[self.scroll..rows.len().min(self.scroll + self.height)], index - self.scroll)
    }
}
