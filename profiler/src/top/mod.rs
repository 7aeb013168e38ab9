//! The live view. A `Feed` turns a session into `Snapshot`s, the `App` holds what the keys chose,
//! and `draw` puts both on the `Screen`.

mod app;
mod cursor;
mod draw;
mod feed;
mod flame;
mod save;
mod screen;
mod snapshot;

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use ratatui::crossterm::event::{Event, KeyEventKind};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use crate::profile::Accounting;
use crate::terminal;
use app::{App, Request};
pub use feed::Feed;
pub use save::Saver;
use screen::Screen;
pub use screen::has_terminal;
pub use snapshot::Snapshot;

const LATE_AFTER: Duration = Duration::from_millis(500);

/// Shows the feed until the user quits, or until it ends: then its last snapshot is returned.
pub async fn interact(mut feed: Feed, saver: Saver) -> Result<Option<Arc<Snapshot>>> {
    // Unhandled, this signal would stop the process with the terminal still raw.
    let mut suspended = signal(SignalKind::from_raw(libc::SIGTSTP))?;
    let mut screen = Screen::enter().context("cannot set the terminal up")?;
    let mut events = screen::events()?;
    let (saved_sender, mut saved) = mpsc::unbounded_channel();
    let patience = feed.interval + LATE_AFTER;
    let mut late_at = Instant::now() + patience;
    let mut last = None;
    let mut app = App::default();
    let mut saves = tokio::task::JoinSet::new();
    let ending = loop {
        if let Some(message) = terminal::take_newest_held_message() {
            app.message = Some(message);
        }
        // A key that is held down must not queue a drawing for each repeat.
        if events.is_empty() {
            match screen.draw(|frame| draw::draw(frame, &mut app)) {
                // The terminal has hung up, and the signal that says so may come later or never.
                Err(_) if !std::io::stdout().is_terminal() => break Ok(None),
                drawn => drawn.context("cannot draw")?,
            }
        }
        let request = tokio::select! {
            next = feed.next() => {
                let snapshot = match next {
                    Ok(Some(snapshot)) => snapshot,
                    ending => break ending.map(|_| last),
                };
                last = Some(Arc::clone(&snapshot));
                app.receive(snapshot);
                late_at = Instant::now() + patience;
                None
            }
            () = sleep_until(late_at), if !app.is_late => {
                app.is_late = true;
                None
            }
            Some(message) = saved.recv() => {
                app.message = Some(message);
                None
            }
            _ = suspended.recv() => Some(Request::Suspend),
            event = events.recv() => match event {
                Some(Event::Key(key)) if key.kind != KeyEventKind::Release => app.press(key),
                Some(_) => None,
                None => Some(Request::Quit),
            },
        };
        match request {
            Some(Request::Quit) => break Ok(None),
            Some(Request::Suspend) => screen.suspend()?,
            Some(Request::Redraw) => screen.clear()?,
            Some(Request::Save(snapshot)) => {
                while saves.try_join_next().is_some() {}
                let (saver, sender) = (saver.clone(), saved_sender.clone());
                saves.spawn_blocking(move || sender.send(saver.save(snapshot.recorded())));
            }
            None => {}
        }
    };
    drop(screen);
    saves.join_all().await;
    ending
}

/// What became of the samples, as in `0.2% lost`, and whether that should worry the user.
pub fn outcomes(accounting: &Accounting) -> Vec<(String, bool)> {
    let &Accounting { samples, whole, truncated, lost, missed, .. } = accounting;
    let share = |count| accounting.share(count);
    if samples == 0 {
        return Vec::new();
    }
    let mut outcomes = vec![
        (format!("{} whole", share(whole)), false),
        (format!("{} truncated", share(truncated)), truncated > 0),
        (format!("{} lost", share(lost)), lost > 0),
    ];
    if missed > 0 {
        outcomes.push((format!("{missed} missed"), false));
    }
    outcomes
}
