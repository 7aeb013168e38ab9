//! Keeps a hostile file from taking too long to name.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// How long one table of one file may take for one batch of addresses.
const TIME_LIMIT: Duration = Duration::from_secs(10);
const HURRIED_LIMIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Deadline<'a> {
    started: Instant,
    hurry: &'a AtomicBool,
}

impl<'a> Deadline<'a> {
    pub fn start(hurry: &'a AtomicBool) -> Self {
        Self { started: Instant::now(), hurry }
    }

    pub fn has_passed(&self) -> bool {
        self.started.elapsed() > if self.hurry.load(Relaxed) { HURRIED_LIMIT } else { TIME_LIMIT }
    }
}
