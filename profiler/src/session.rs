//! A running recording: the one thing that `record`, `top` and `agent` hold.
//!
//! It only wires the threads together. Data flows from the kernel to the [`Collector`], which
//! reads no file; then to the [`Unwinder`]; and then, a drain at a time, to the [`Assembler`]. So a
//! slow file does not hold up sampling, and slow naming does not hold up unwinding.

use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread::Builder;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use rustix::event::{EventfdFlags, eventfd};
use tokio::sync::{oneshot, watch};

use crate::assemble::Assembler;
pub use crate::assemble::Progress;
use crate::attach::{Attacher, Probed};
use crate::batch::Batch;
use crate::bpf::{Describer, Kernel, Plan};
use crate::collect::{Collector, Links, LivingTargets, Request, SliceTimer};
use crate::config::Config;
use crate::profile::filter::RecordingFilter;
use crate::profile::{Meta, Profile};
use crate::sources::Source;
use crate::symbols::Namer;
use crate::unwind::Unwinder;
use crate::{clock, limits, plan, preflight, sources};

/// If naming is this far behind, unwinding waits for it.
const MAX_UNNAMED_DRAINS: usize = 256;
/// Sampling waits this long at most for the kernel to learn the listed targets' interpreters.
const INTRODUCTIONS_PATIENCE: Duration = Duration::from_millis(500);
const STOPPED_EARLY: &str = "the recording stopped early";
const NICENESS: i32 = -15;

/// Dropping it stops the recording.
pub struct Session {
    requests: Option<mpsc::Sender<Request>>,
    doorbell: Arc<OwnedFd>,
    targets_gone: watch::Receiver<bool>,
    hurry: Arc<AtomicBool>,
    progress: Arc<Progress>,
    /// What was recorded before a failure. It is taken once.
    leftover: Mutex<Option<oneshot::Receiver<Profile>>>,
    has_failed: AtomicBool,
    gate: Option<Arc<OwnedFd>>,
    started_ns: u64,
    subject: String,
    buffer_bytes: u64,
    filter: RecordingFilter,
}

impl Session {
    /// Checks the config against this machine and starts sampling.
    pub fn start(config: Config) -> Result<Self> {
        plan::check(&config)?;
        limits::prepare();
        let living = LivingTargets::find(&config.targets)?;
        let source = sources::of(&config)?;
        let plan = plan::resolve(&config, &*source)?;
        preflight::check()?;
        let meta = plan::meta(&config, &plan, &*source);

        let (mut session, links) = Self::new(meta.subject.clone())?;
        let Config { hides_idle, slower_than, .. } = config;
        session.filter = RecordingFilter { hides_idle, slower_than };
        let (batch_sender, batches) = mpsc::sync_channel(MAX_UNNAMED_DRAINS);
        let (started_sender, started) = mpsc::channel();
        session.gate = (plan.has_uprobes())
            .then(|| eventfd(0, EventfdFlags::CLOEXEC).map(Arc::new))
            .transpose()?;
        let (targets, allocators) = (config.targets.clone(), source.allocators().cloned());
        let probed = session.gate.clone().map(|gate| Probed { targets, allocators, gate });
        let (interval, slicing) = (config.drain_interval, config.slicing);
        spawn("collector", move || match start_sampling(&plan, living, probed, batch_sender) {
            Err(error) => drop(started_sender.send(Err(error))),
            Ok((collector, started)) => {
                let slices = slicing.map(|it| SliceTimer::new(it, started.time_ns, interval));
                let _ = started_sender.send(Ok(started));
                collector
                    .run(&links, interval, slices)
                    .unwrap_or_else(|error| log::error!("{error:#}"));
            }
        })?;
        let Started { time_ns, buffer_bytes, mut describer } =
            started.recv()?.map_err(preflight::explain)?;
        (session.buffer_bytes, session.started_ns) = (buffer_bytes, time_ns);
        let describe = move |address| describer.describe(address);
        session.assemble(config, source, meta, describe, time_ns, batches)?;
        Ok(session)
    }

    /// Starts the thread that turns `batches` into profiles. `describe` names a kernel address.
    fn assemble(
        &self,
        config: Config,
        source: Box<dyn Source>,
        meta: Meta,
        describe: impl FnMut(u64) -> Option<String> + Send + 'static,
        start_ns: u64,
        batches: mpsc::Receiver<Batch>,
    ) -> Result<()> {
        let (hurry, progress) = (self.hurry.clone(), self.progress.clone());
        let (leftover, receiver) = oneshot::channel();
        *self.leftover.lock() = Some(receiver);
        spawn("assembler", move || {
            let namer = Namer::new(config.naming.clone(), hurry, Box::new(describe));
            let assembler = Assembler::new(config, source, meta, namer, progress, start_ns);
            if let Some(profile) = assembler.run(&batches) {
                let _ = leftover.send(profile);
            }
        })
    }

    /// A session with nothing behind it yet, and the ends that its collector is to hold.
    fn new(subject: String) -> Result<(Self, Links)> {
        let (request_sender, requests) = mpsc::channel();
        let (gone_sender, targets_gone) = watch::channel(false);
        let doorbell = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::SEMAPHORE)?);
        let links = Links { requests, doorbell: doorbell.clone(), targets_gone: gone_sender };
        let session = Self {
            requests: Some(request_sender),
            doorbell,
            targets_gone,
            hurry: Arc::default(),
            progress: Arc::default(),
            leftover: Mutex::default(),
            has_failed: AtomicBool::default(),
            started_ns: 0,
            gate: None,
            subject,
            buffer_bytes: 0,
            filter: RecordingFilter::default(),
        };
        Ok((session, links))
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
        if let Ok(profile) = profile.await {
            return Ok(self.filter.apply(profile));
        }
        self.has_failed.store(true, Relaxed);
        let leftover = self.leftover.lock().take().context(STOPPED_EARLY)?;
        leftover.await.ok().map(|profile| self.filter.apply(profile)).context(STOPPED_EARLY)
    }

    /// Fails if the last profile holds only what was recorded before a failure.
    pub fn check(&self) -> Result<()> {
        ensure!(!self.has_failed.load(Relaxed), "{STOPPED_EARLY}; what it had by then was kept");
        Ok(())
    }

    /// How much of `duration` is left, counted from when sampling began.
    pub fn time_left(&self, duration: Duration) -> Duration {
        duration.saturating_sub(Duration::from_nanos(clock::now_ns() - self.started_ns))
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

    /// If there is one, a launched command must wait for it to be readable before it execs, so that
    /// its probes are set by then.
    pub fn gate(&self) -> Option<Arc<OwnedFd>> {
        self.gate.clone()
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

/// What the rest of the session needs, once sampling is on.
struct Started {
    time_ns: u64,
    buffer_bytes: u64,
    describer: Describer,
}

/// Runs on the collector's thread.
fn start_sampling(
    plan: &Plan,
    living: LivingTargets,
    probed: Option<Probed>,
    batches: mpsc::SyncSender<Batch>,
) -> Result<(Collector, Started)> {
    // On a busy machine, every tick that the collector or the unwinder waits is another stack copy.
    // Threads inherit this, and without CAP_SYS_NICE it stays as it is.
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICENESS);
    let (mut kernel, describer) = Kernel::load(plan)?;
    let attach = |(uprobes, probed)| Attacher::start(uprobes, plan, probed);
    let attacher = kernel.uprobes.take().zip(probed).map(attach).transpose()?;
    let (unwinder, buffer_bytes) = (Arc::new(Unwinder::new(&kernel, plan)), kernel.buffer_bytes);
    let served = unwinder.clone();
    spawn("watchdog", move || served.serve(&batches))?;
    // A few early ticks are not worth a slower start, but the first call may be the only one.
    if plan.reads_runtimes && plan.user_stacks && !plan.needs_only_ticks() {
        unwinder.queue.introduce(plan.filter.listed_ids(), INTRODUCTIONS_PATIENCE);
    }
    let (collector, time_ns) = Collector::start(kernel, plan, unwinder, living, attacher)?;
    Ok((collector, Started { time_ns, buffer_bytes, describer }))
}

fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Result<()> {
    Builder::new().name(name.to_owned()).spawn(run).map(drop).map_err(limits::thread_failure)
}

#[cfg(test)]
mod tests;
