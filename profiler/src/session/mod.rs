//! A running recording: the one thing that `record`, `top` and `agent` hold.
//!
//! Data flows from the kernel to the [`collector`]'s thread, and from there, a drain at a time, to
//! the [`assembler`]'s. So slow naming does not hold up sampling.

mod assembler;
mod collector;
mod frames;
mod leaf;
mod plan;
mod stacks;
mod targets;
mod timeline;
mod walker;

use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, mpsc};
use std::thread::Builder;

use anyhow::{Context, Result};
use rustix::event::{EventfdFlags, eventfd};
use tokio::sync::{oneshot, watch};

use crate::config::Config;
use assembler::Assembler;
use collector::{Batch, Collector, Links, Started};
use frames::Naming;
use targets::LivingTargets;

use crate::preflight;
use crate::profile::Profile;
use crate::symbols::Namer;

/// Demanglers recurse.
const NAMING_STACK_BYTES: usize = 8 << 20;
/// If naming is this far behind, the collector waits, and the kernel counts what is lost meanwhile.
const MAX_UNNAMED_DRAINS: usize = 256;

type Reply = oneshot::Sender<Profile>;

/// Asks for a drain, and a cut after it.
struct Request {
    reply: Reply,
    is_last: bool,
}

struct Work {
    batch: Batch,
    reply: Option<Reply>,
}

/// Running totals, for a progress bar.
#[derive(Default)]
pub struct Progress {
    pub samples: AtomicU64,
    pub frames_to_name: AtomicU64,
    pub frames_named: AtomicU64,
}

/// Dropping it stops the recording.
pub struct Session {
    requests: Option<mpsc::Sender<Request>>,
    doorbell: Arc<OwnedFd>,
    targets_gone: watch::Receiver<bool>,
    hurry: Arc<AtomicBool>,
    progress: Arc<Progress>,
    subject: String,
    buffer_bytes: u64,
}

impl Session {
    /// Checks the config against this machine and starts sampling.
    pub fn start(config: Config) -> Result<Self> {
        let plan = plan::resolve(&config)?;
        let targets = LivingTargets::find(&config.targets)?;
        preflight::check()?;
        let meta = plan::meta(&config, &plan);

        let (request_sender, requests) = mpsc::channel();
        let (work_sender, work) = mpsc::sync_channel(MAX_UNNAMED_DRAINS);
        let (gone_sender, targets_gone) = watch::channel(false);
        let (started_sender, started) = mpsc::channel();
        let doorbell = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::SEMAPHORE)?);
        let links = Links {
            requests,
            doorbell: doorbell.clone(),
            work: work_sender,
            targets_gone: gone_sender,
        };
        let interval = config.drain_interval;
        Builder::new().name("collector".to_owned()).spawn(move || {
            match Collector::start(&plan, targets) {
                Err(error) => drop(started_sender.send(Err(error))),
                Ok((collector, started)) => {
                    let _ = started_sender.send(Ok(started));
                    collector
                        .run(&links, interval)
                        .unwrap_or_else(|error| log::error!("{error:#}"));
                }
            }
        })?;
        let Started { time_ns: start_ns, buffer_bytes, mut describer } =
            started.recv()?.map_err(preflight::explain)?;

        let requests = Some(request_sender);
        let session = Self {
            requests,
            doorbell,
            targets_gone,
            hurry: Arc::default(),
            progress: Arc::default(),
            subject: meta.subject.clone(),
            buffer_bytes,
        };
        let (hurry, progress) = (session.hurry.clone(), session.progress.clone());
        Builder::new().name("naming".to_owned()).stack_size(NAMING_STACK_BYTES).spawn(
            move || {
                let naming = Naming {
                    namer: Namer::new(
                        config.naming.clone(),
                        hurry,
                        Box::new(move |address| describer.describe(address)),
                    ),
                    codes: Default::default(),
                    progress,
                };
                Assembler::new(config, meta, naming, start_ns).run(&work);
            },
        )?;
        Ok(session)
    }

    /// Everything since the last cut, named. Consecutive cuts have no gap and no overlap, and
    /// sampling goes on meanwhile.
    pub async fn cut(&self) -> Result<Profile> {
        self.request(false).await
    }

    /// Stops sampling, and returns everything since the last cut.
    pub async fn finish(&self) -> Result<Profile> {
        self.request(true).await
    }

    async fn request(&self, is_last: bool) -> Result<Profile> {
        let (reply, profile) = oneshot::channel();
        let _ = self.requests.as_ref().map(|requests| requests.send(Request { reply, is_last }));
        self.ring_doorbell();
        profile.await.ok().context("the recording stopped early")
    }

    fn ring_doorbell(&self) {
        let _ = rustix::io::write(&*self.doorbell, &1u64.to_ne_bytes());
    }

    /// Resolves once every `--pid` and `--tid` target has exited, if there are no other targets, or
    /// once the recording has failed.
    pub async fn targets_gone(&self) {
        let _ = self.targets_gone.clone().wait_for(|&gone| gone).await;
    }

    /// From now on, frames get only the names that are quick to find.
    pub fn hurry(&self) {
        self.hurry.store(true, Relaxed);
    }

    /// What is being recorded, as in `pid 4242`.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// What `--buffer-size` comes to.
    pub fn buffer_bytes(&self) -> u64 {
        self.buffer_bytes
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.requests = None;
        self.hurry();
        self.ring_doorbell();
    }
}
