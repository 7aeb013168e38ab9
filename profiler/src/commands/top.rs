//! `profiler top`.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use crate::cli::top::TopArgs;
use crate::config::Config;
use crate::output::text;
use crate::profile::Profile;
use crate::session::Session;
use crate::signals::{StopSignals, in_background};
use crate::top::{self, Feed, Saver, Snapshot};
use crate::usage::UsageError;

const INTERVALS_ON_SCREEN: u32 = 10;
/// The window's intervals are merged anew at each one.
const MOST_INTERVALS: u32 = 600;
const TABLE_ROWS: usize = 20;

pub async fn run(args: TopArgs) -> Result<ExitCode> {
    let is_interactive = top::has_terminal();
    let intervals = match args.window {
        Some(window) => window.div_duration_f64(args.interval).round().max(1.0) as u32,
        None if is_interactive => INTERVALS_ON_SCREEN,
        None => 1,
    };
    if intervals > MOST_INTERVALS {
        let fix = "shorten it, or lengthen --interval";
        bail!(UsageError(format!("--window holds at most {MOST_INTERVALS} intervals; {fix}")));
    }
    if !is_interactive && !args.outputs.output.is_empty() {
        let fix = "without a terminal, use `profiler record -o FILE`";
        bail!(UsageError(format!("-o names where the s key saves; {fix}")));
    }
    let frames = args.sampling.frames;
    let saver = Saver::new(args.outputs.into_request(), frames)?;
    let mut stop_signals = StopSignals::new()?;
    let session = Session::start(Config { is_cut_often: true, ..args.sampling.into_config() })?;
    let feed = Feed::start(
        session,
        args.interval,
        intervals as usize,
        args.duration,
        frames.unwrap_or_default(),
    )?;

    let show = async {
        if !is_interactive {
            return print_tables(feed).await;
        }
        // The screen is gone by now, and the last figures would go with it.
        if let Some(last) = top::interact(feed, saver).await? {
            print_table(last).await?;
        }
        Ok(())
    };
    tokio::select! {
        result = show => result?,
        _ = stop_signals.next() => {}
    }
    Ok(ExitCode::SUCCESS)
}

async fn print_tables(mut feed: Feed) -> Result<()> {
    while let Some(snapshot) = feed.next().await? {
        if print_table(snapshot).await? == Reader::Gone {
            break;
        }
    }
    Ok(())
}

#[derive(PartialEq, Eq)]
enum Reader {
    Present,
    Gone,
}

async fn print_table(snapshot: Arc<Snapshot>) -> Result<Reader> {
    // A full pipe must not keep signals from being heard.
    match in_background(move || write_table(&snapshot.profile, &mut io::stdout().lock())).await? {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(Reader::Gone),
        written => written.map(|()| Reader::Present).context("cannot write to standard output"),
    }
}

fn write_table(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let now = humantime::format_rfc3339_seconds(std::time::SystemTime::now());
    let outcomes = top::outcomes(&profile.outcomes()).into_iter().map(|(text, _)| text);
    let heading: Vec<_> = std::iter::once(now.to_string()).chain(outcomes).collect();
    writeln!(out, "# {}", heading.join(", "))?;
    text::write(profile, text::Layout { rows: TABLE_ROWS, ..Default::default() }, out)?;
    writeln!(out)
}
