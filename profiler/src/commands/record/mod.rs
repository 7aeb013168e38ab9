//! `profiler record`.

mod launch;
mod progress;
mod save;
mod stats;
mod summary;

use std::process::ExitCode;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, bail};
use rustix::process::{Resource, getrlimit};

use launch::Launched;
use save::Save;

use crate::cli::record::RecordArgs;
use crate::config::{Detail, Slicing};
use crate::limits;
use crate::output::{Destination, Outputs};
use crate::profile::Slices;
use crate::session::Session;
use crate::signals::{STUCK_READING, StopSignals};
use crate::usage::UsageError;

/// With a command, the exit code is the command's, so our own failures need another, as for `timeout`.
const OWN_FAILURE: u8 = 125;
/// After a signal, naming gets this long before it is hurried. It is nearly always done by then.
const NAMING_GRACE: Duration = Duration::from_secs(2);

pub async fn run(args: RecordArgs) -> Result<ExitCode> {
    let has_command = !args.command.is_empty();
    match record(args).await {
        Err(error) if has_command && !error.is::<UsageError>() => {
            log::error!("{}", limits::with_cause(&error));
            Ok(error.downcast_ref().map_or(OWN_FAILURE, launch::Failure::exit_code).into())
        }
        result => result,
    }
}

/// What ended the recording.
#[derive(Clone, Copy)]
enum End {
    Duration,
    Signal(rustix::process::Signal),
    TargetsGone,
}

async fn record(args: RecordArgs) -> Result<ExitCode> {
    let outputs = Outputs::prepare(args.output.into_request(), "flamegraph.svg")?;
    let stats_file = args.stats.map(Destination::check).transpose()?;
    if stats_file.as_ref().is_some_and(|file| outputs.writes_to(file)) {
        bail!(UsageError("--stats and --output name the same file; give each its own".to_owned()));
    }
    let frames = args.sampling.frames;
    let mut config = args.sampling.into_config();
    config.targets.command = launch::describe(&args.command);
    config.targets.program = args.command.first().cloned();
    if !outputs.needs_threads() {
        config.detail = Detail::RootFrames;
    } else if outputs.formats().any(|format| format.slices() != Slices::None) {
        config.slicing = Some(Slicing::TIMELINE);
    }

    let mut signals = StopSignals::new()?;
    let open_files = getrlimit(Resource::Nofile);
    let session = Session::start(config.clone())?;
    let keeps_stdout =
        !outputs.uses_stdout() && !stats_file.as_ref().is_some_and(Destination::is_stdout);
    let mut command =
        Launched::start(&args.command, args.keep_root, keeps_stdout, open_files, session.gate())?;
    log::info!(
        "Recording {}{}",
        session.subject(),
        match (args.duration, &command) {
            (Some(duration), _) => format!(" for {}", humantime::format_duration(duration)),
            (None, None) => "; Ctrl-C stops".to_owned(),
            (None, Some(_)) => String::new(),
        }
    );

    let end = tokio::select! {
        () = tokio::time::sleep(session.time_left(args.duration.unwrap_or_default())), if args.duration.is_some() => End::Duration,
        signal = signals.next() => End::Signal(signal),
        () = limits::memory_runs_out() => End::Duration,
        () = session.targets_gone() => End::TargetsGone,
        Some(_) = async { command.as_mut()?.wait().await } => End::TargetsGone,
        // A command has the terminal to itself.
        never = progress::recording(session.progress(), args.duration), if args.command.is_empty() => match never {},
    };
    let hurry_on_signal = async {
        let grace = if matches!(end, End::Signal(_)) { NAMING_GRACE } else { Duration::MAX };
        let _ = tokio::time::timeout(grace, signals.next()).await;
        log::info!("Skipping debug info that is not loaded yet");
        session.hurry();
        signals.insist(STUCK_READING).await
    };
    let profile = tokio::select! {
        biased;
        profile = session.finish() => profile,
        error = hurry_on_signal => Err(error),
        never = progress::naming(session.progress()) => match never {},
    };

    let saved = match profile {
        Ok(mut profile) => {
            profile.meta.runs = (command.is_some() && matches!(end, End::TargetsGone)).into();
            let (buffer_bytes, admitted) =
                (session.buffer_bytes(), session.progress().admitted.load(Relaxed));
            let job = Save { outputs, stats_file, frames, config, admitted, buffer_bytes };
            job.run(profile, &mut signals).await
        }
        Err(error) => Err(error),
    };
    let code = match command {
        Some(command) => command.finish(end, &mut signals).await,
        None => 0,
    };
    saved.and_then(|()| session.check()).map(|()| code.into())
}
