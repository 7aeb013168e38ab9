//! Takes the windows of an endless recording to a folder and to back ends.
//!
//! A [`Sink`] packs each window into payloads. They wait in that sink's own [`Outbox`], whose thread
//! delivers them, so a destination that is slow or down holds up neither sampling nor the others.

mod auth;
mod config;
mod folder;
mod http;
mod labels;
pub mod metrics;
mod origin;
mod otlp;
mod outbox;
mod pyroscope;
mod queue;
mod resolver;
mod sink;

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::profile::{Accounting, FrameView, Profile};
use auth::Auth;
pub use config::{BackEndConfig, FolderConfig};
use http::Client;
use labels::Labels;
use outbox::Outbox;
use sink::Sink;

/// Checks the destinations as far as that needs no network.
pub fn open_sinks(
    folder: Option<&FolderConfig>,
    back_end: &BackEndConfig,
) -> Result<Vec<Box<dyn Sink>>> {
    let mut sinks: Vec<Box<dyn Sink>> = Vec::new();
    if back_end.pyroscope.is_some() || back_end.otlp.is_some() {
        let labels = Labels::new(back_end)?;
        let auth = Auth::new(back_end)?.map(Arc::new);
        let client = |flag, base, api_path| {
            Client::new(http::endpoint(flag, base, api_path)?, back_end, auth.clone())
        };
        if let Some(base) = &back_end.pyroscope {
            let client = client("--pyroscope", base, pyroscope::API_PATH)?;
            sinks.push(Box::new(pyroscope::Pyroscope { client, labels: labels.clone() }));
        }
        if let Some(base) = &back_end.otlp {
            let client = client("--otlp", base, otlp::API_PATH)?;
            sinks.push(Box::new(otlp::Otlp {
                client,
                labels,
                labels_threads: back_end.labels_threads,
            }));
        }
    }
    // The folder is opened last, so that bad usage leaves no new one behind.
    if let Some(folder) = folder {
        sinks.push(Box::new(folder::Folder::open(&folder.dir, folder.keep, folder.max_bytes)?));
    }
    Ok(sinks)
}

pub struct Agent {
    outboxes: Vec<Arc<Outbox>>,
    frames: Option<FrameView>,
    totals: Mutex<Totals>,
}

/// What the agent has recorded since it started.
#[derive(Clone, Default)]
struct Totals {
    windows: u64,
    accounting: Accounting,
}

impl Agent {
    pub fn start(
        sinks: Vec<Box<dyn Sink>>,
        queue_bytes: u64,
        frames: Option<FrameView>,
    ) -> Result<Self> {
        let outboxes = sinks.into_iter().map(|sink| Outbox::start(sink, queue_bytes));
        Ok(Self { outboxes: outboxes.collect::<Result<_>>()?, frames, totals: Mutex::default() })
    }

    pub fn destinations(&self) -> String {
        let names: Vec<_> = self.outboxes.iter().map(|outbox| outbox.sink().to_string()).collect();
        names.join(" and ")
    }

    /// Queues `window` for every destination, and waits for none of them.
    pub async fn publish(self: &Arc<Self>, window: Profile) -> Result<()> {
        let agent = Arc::clone(self);
        let packing = tokio::task::spawn_blocking(move || {
            agent.count(&window.accounting);
            for outbox in &agent.outboxes {
                outbox.post(&window.view(agent.frames.unwrap_or(outbox.sink().default_view())));
            }
        });
        Ok(packing.await?)
    }

    fn count(&self, window: &Accounting) {
        let mut totals = lock(&self.totals);
        let is_first_loss = window.lost > 0 && totals.accounting.lost == 0;
        totals.windows += 1;
        totals.accounting += window;
        let Totals { windows, .. } = *totals;
        drop(totals);
        log::debug!("window {windows}: {}", describe(window));
        if is_first_loss {
            log::warn!("lost {} samples of a window; a larger --buffer-size may help", window.lost);
        }
    }

    /// Resolves once nothing more can be delivered within `timeout`.
    pub async fn flush(&self, timeout: Duration) {
        let deadline = Instant::now() + timeout;
        self.outboxes.iter().for_each(|outbox| outbox.hurry(deadline));
        for outbox in &self.outboxes {
            let _ = tokio::time::timeout_at(deadline.into(), outbox.finished()).await;
        }
    }

    /// Drops what still waits, and sums up. Fails if a destination never took anything it was sent.
    pub fn close(&self) -> Result<()> {
        let Totals { windows, accounting } = lock(&self.totals).clone();
        log::info!("recorded {windows} windows: {}", describe(&accounting));
        let mut unreached = Vec::new();
        for outbox in &self.outboxes {
            let stats = outbox.close();
            if stats.delivered.profiles == 0 && !stats.dropped.is_empty() {
                unreached.push(outbox.sink().to_string());
            }
        }
        ensure!(unreached.is_empty(), "nothing reached {}", unreached.join(" or "));
        Ok(())
    }
}

fn describe(accounting: &Accounting) -> String {
    let Accounting { samples, whole, truncated, lost, .. } = accounting;
    format!("{samples} samples, {whole} whole, {truncated} truncated, {lost} lost")
}

/// The locks here guard counters and queues, which stay usable after a panic elsewhere.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A random number for ids and jitter. The standard hasher's keys come from the kernel.
fn random() -> u64 {
    RandomState::new().hash_one(())
}
