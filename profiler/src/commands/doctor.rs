//! `profiler doctor`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;

use crate::bpf::{Kernel, Linking};
use crate::cli::sampling::SamplingArgs;
use crate::preflight::{self, Finding, Severity};
use crate::processes::cgroups;
use crate::session::Session;
use crate::text::printable;

pub async fn run() -> Result<ExitCode> {
    let mut works = true;
    let mut report = |name: &str, finding: Finding| {
        works &= finding.severity != Severity::Blocking;
        print(name, &finding);
    };
    for (name, check) in preflight::CHECKS {
        report(name, check());
    }
    report("cgroup v2", cgroup_v2());

    let mut trials_can_run = preflight::check().is_ok();
    if trials_can_run {
        let finding =
            Kernel::examine().map_or_else(|it| failure(&preflight::explain(it)), Finding::fine);
        trials_can_run = finding.severity == Severity::Fine;
        report("kernel features", finding);
    }
    for mode in ["cpu", "off-cpu", "wall", "lock"] {
        let finding = match trials_can_run.then(|| try_recording(["--mode", mode])) {
            Some(Ok(())) => Finding::fine("starts"),
            Some(Err(error)) => failure(&error),
            None => Finding { severity: Severity::Blocking, text: "needs the fix above".into() },
        };
        // The other modes need all that cpu mode does.
        trials_can_run &= mode != "cpu" || finding.severity == Severity::Fine;
        report(&format!("--mode {mode}"), finding);
    }
    if trials_can_run {
        report("--mode heap", heap_mode());
        report("hardware counters", hardware_counters());
    }
    Ok(if works { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn failure(error: &anyhow::Error) -> Finding {
    Finding { severity: Severity::Blocking, text: format!("{error:#}") }
}

pub fn cgroup_v2() -> Finding {
    match cgroups::mount_point() {
        Some(path) => Finding::fine(path.display().to_string()),
        None => Finding::limiting(
            "no cgroup v2 is mounted, so the agent's samples get no container, pod or unit",
            "boot with systemd.unified_cgroup_hierarchy=1; in a container, mount the host's /sys/fs/cgroup",
        ),
    }
}

/// No process has this name, so the programs are loaded and nothing is probed.
fn heap_mode() -> Finding {
    let args = SamplingArgs::parse(&["--mode=heap", "--comm=profiler/doctor"]);
    match args.map_err(Into::into).and_then(|args| Session::start(args.into_config())) {
        Ok(_) if Linking::best() == Linking::Sessions => Finding::fine("starts"),
        Ok(_) => Finding::fine("starts; on Linux 6.14 or later it slows a target less"),
        Err(error) => {
            Finding::limiting(format!("{error:#}"), "use a kernel with CONFIG_UPROBE_EVENTS")
        }
    }
}

fn hardware_counters() -> Finding {
    match try_recording(["--event", "cycles"]) {
        Ok(()) => Finding::fine("--event cycles starts"),
        Err(_) => Finding::limiting(
            "none, as in most virtual machines; only events such as cycles need them",
            "keep to the default event, cpu-clock, or give the virtual machine a PMU",
        ),
    }
}

/// Loads and attaches everything that a recording of this process with `flags` would.
fn try_recording(flags: [&str; 2]) -> Result<()> {
    let own_pid = std::process::id().to_string();
    let args = SamplingArgs::parse(&[flags, ["--pid", &own_pid]].concat())?;
    Session::start(args.into_config()).map(drop)
}

fn print(name: &str, finding: &Finding) {
    let mut head = match finding.severity {
        Severity::Fine => format!("ok    {name}"),
        Severity::Limiting => format!("note  {name}"),
        Severity::Blocking => format!("FAIL  {name}"),
    };
    for line in finding.text.lines() {
        // The exit code still tells, if the reader has gone.
        let _ = writeln!(std::io::stdout(), "{:27}{}", std::mem::take(&mut head), printable(line));
    }
}
