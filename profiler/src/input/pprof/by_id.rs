//! A table of a pprof file's entries, by their ids.

use foldhash::HashMap;

/// Any id is allowed, but nearly every writer counts up from 1, and those ids need no hashing.
pub struct ById<T> {
    counted: Vec<T>,
    others: HashMap<u64, T>,
}

impl<T> Default for ById<T> {
    fn default() -> Self {
        Self { counted: Vec::new(), others: HashMap::default() }
    }
}

impl<T> ById<T> {
    pub fn insert(&mut self, id: u64, entry: T) {
        let index = id.wrapping_sub(1) as usize;
        if index == self.counted.len() {
            self.counted.push(entry);
        } else if let Some(known) = self.counted.get_mut(index) {
            *known = entry;
        } else {
            self.others.insert(id, entry);
        }
    }

    pub fn get_mut(&mut self, id: u64) -> Option<&mut T> {
        self.counted.get_mut(id.wrapping_sub(1) as usize).or_else(|| self.others.get_mut(&id))
    }
}
