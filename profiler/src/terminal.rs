//! Messages and progress on standard error.

use std::collections::VecDeque;
use std::io::{IsTerminal, Write};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget};
use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::text::printable;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub fn init(level: LevelFilter) {
    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(level);
    }
}

/// Shows `bar` if standard error is a terminal and `-q` is off. Messages print above it.
pub fn show_progress(bar: ProgressBar) -> ProgressBar {
    if log::max_level() >= Level::Info { BARS.add(bar) } else { ProgressBar::hidden() }
}

/// The newest messages that came while `top` had the screen.
#[derive(Default)]
struct Held {
    messages: VecDeque<String>,
    is_newest_seen: bool,
}

const MOST_HELD_MESSAGES: usize = 100;

fn held() -> MutexGuard<'static, Option<Held>> {
    static HELD: Mutex<Option<Held>> = Mutex::new(None);
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps messages and progress off the terminal until [`release_messages`].
pub fn hold_messages() {
    if std::io::stderr().is_terminal() {
        BARS.set_draw_target(ProgressDrawTarget::hidden());
        held().get_or_insert_default();
    }
}

/// Returns the newest held message, unless an earlier call returned it.
pub fn take_newest_held_message() -> Option<String> {
    let mut held = held();
    let held = held.as_mut()?;
    let was_seen = std::mem::replace(&mut held.is_newest_seen, true);
    held.messages.back().filter(|_| !was_seen).cloned()
}

/// Prints what was held.
pub fn release_messages() {
    let Some(Held { messages, .. }) = held().take() else { return };
    BARS.set_draw_target(ProgressDrawTarget::stderr());
    messages.into_iter().for_each(say);
}

fn say(message: String) {
    if let Some(held) = held().as_mut() {
        // A warning about the recording can come again at each interval.
        if held.messages.contains(&message) {
            return;
        }
        if held.messages.len() == MOST_HELD_MESSAGES {
            held.messages.pop_front();
        }
        held.messages.push_back(message);
        held.is_newest_seen = false;
        return;
    }
    // A closed standard error must not end a recording. `suspend` would panic if the terminal has
    // hung up, so the bars are cleared instead, and come back with their next update.
    let _ = BARS.clear();
    let _ = std::io::stderr().write_all(format!("{message}\n").as_bytes());
}

struct Logger;

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        // Other crates' traces can hold secrets, such as a request's headers.
        metadata.target().starts_with("profiler")
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let prefix = match record.level() {
            Level::Error => "error: ",
            Level::Warn => "warning: ",
            Level::Info => "",
            Level::Debug | Level::Trace => "debug: ",
        };
        let message = record.args().to_string();
        let lines: Vec<_> = message.split('\n').map(printable).collect();
        say(format!("{prefix}{}", lines.join("\n")));
    }

    fn flush(&self) {}
}
