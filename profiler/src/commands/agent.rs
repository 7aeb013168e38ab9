//! `profiler agent`: cuts one endless recording into windows.

use std::future::pending;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::Notify;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at, sleep_until, timeout};

use crate::agent::{self, Agent, metrics};
use crate::cli::agent::AgentArgs;
use crate::config::Detail;
use crate::preflight::Severity;
use crate::session::Session;
use crate::signals::{STUCK_READING, StopSignals};

/// This rate is low enough to leave on, and prime, so that it keeps in step with no timer.
const DEFAULT_HERTZ: u32 = 19;
/// Each drain has a fixed cost, and at this rate a shorter time slice holds too few samples to read.
const DRAIN_INTERVAL: Duration = Duration::from_secs(5);
/// After a signal, naming gets this long before it is hurried: SIGKILL is on its way.
const NAMING_GRACE: Duration = Duration::from_secs(5);

pub async fn run(args: AgentArgs) -> Result<ExitCode> {
    let signals = StopSignals::new()?;
    let (folder, back_end) = (args.folder.into_config(), args.back_end.into_config());
    let sinks = agent::open_sinks(folder.as_ref(), &back_end)?;
    let listener = args.metrics.map(metrics::listen).transpose()?;

    let frames = args.sampling.frames;
    let mut config = args.sampling.into_config();
    config.default_hertz = Some(DEFAULT_HERTZ);
    config.drain_interval = DRAIN_INTERVAL;
    config.is_cut_often = true;
    config.detail = Detail::Cgroups;
    let session = Session::start(config)?;
    let start = Instant::now();
    let cgroups = super::doctor::cgroup_v2();
    if cgroups.severity != Severity::Fine {
        log::warn!("{}", cgroups.text);
    }

    let agent = Arc::new(Agent::start(sinks, args.queue_size, frames)?);
    if let Some(listener) = listener {
        log::info!("serving metrics at http://{}/metrics", listener.local_addr()?);
        tokio::spawn(metrics::serve(listener, Arc::clone(&agent)));
    }
    let interval = humantime::format_duration(args.interval);
    log::info!("recording a window every {interval}, to {}", agent.destinations());

    let stop = Stop::default();
    let work = async {
        let deadline = args.duration.map(|duration| start + duration);
        let windows = interval_at(start + args.interval, args.interval);
        let recorded = record(&session, &agent, windows, deadline, &stop).await;
        // The windows that wait are worth delivering even if the recording failed.
        tokio::select! {
            biased;
            () = agent.flush(args.flush_timeout) => {}
            () = stop.forced.notified() => {}
        }
        recorded.and(agent.close())
    };
    tokio::select! {
        result = work => result.map(|()| ExitCode::SUCCESS),
        error = stop.listen(signals, &session) => Err(error),
    }
}

async fn record(
    session: &Session,
    agent: &Arc<Agent>,
    mut windows: Interval,
    deadline: Option<Instant>,
    stop: &Stop,
) -> Result<()> {
    // A window that takes long to name makes the next one longer.
    windows.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            biased;
            () = stop.requested.notified() => break,
            () = reach(deadline) => break,
            () = session.targets_gone() => break,
            _ = windows.tick() => agent.publish(session.cut().await?).await?,
        }
    }
    agent.publish(session.finish().await?).await
}

async fn reach(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => pending().await,
    }
}

/// The first signal requests a stop, and the second forces it.
#[derive(Default)]
struct Stop {
    requested: Notify,
    forced: Notify,
}

impl Stop {
    async fn listen(&self, mut signals: StopSignals, session: &Session) -> anyhow::Error {
        signals.next().await;
        self.requested.notify_one();
        let second = timeout(NAMING_GRACE, signals.next()).await;
        session.hurry();
        if second.is_err() {
            signals.next().await;
        }
        self.forced.notify_one();
        signals.insist(STUCK_READING).await
    }
}
