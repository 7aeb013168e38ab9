//! The tools under comparison, and the command lines that give each the same job.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::Bench;
use super::sheet::OURS;
use crate::shell::{command, tools_dir};

/// Notes when the command starts and ends and what it costs, which are not the tool's doing.
const WRAPPER: &str = r#"start=$EPOCHREALTIME; "$@" >stdout; status=$?
echo "$start $EPOCHREALTIME" >span; times >times; exit $status"#;
/// profile-bee follows no children, so the command must take the shell's place.
const IN_PLACE_WRAPPER: &str = r#"start=$EPOCHREALTIME; : >times
exec "$@" > >(cat >stdout; echo "$start $EPOCHREALTIME" >span)"#;
pub const GRAPH: &str = "out.svg";
pub const STACKS: &str = "out.folded";
pub const STATS: &str = "stats.json";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    Ours,
    /// The build that `--beside` names.
    Beside,
    PerfDwarf,
    PerfFramePointers,
    PerfNoStacks,
    ProfileBee,
    PySpy,
    /// The command alone.
    Nothing,
}

impl Tool {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Ours => OURS,
            Self::Beside => "the other build",
            Self::PerfDwarf => "perf DWARF",
            Self::PerfFramePointers => "perf -g",
            Self::PerfNoStacks => "perf, no stacks",
            Self::ProfileBee => "profile-bee",
            Self::PySpy => "py-spy",
            Self::Nothing => "no profiler",
        }
    }

    /// Whether it writes our `--stats`.
    pub fn has_stats(self) -> bool {
        matches!(self, Self::Ours | Self::Beside)
    }
}

#[derive(Clone)]
pub enum Subject {
    Command(Vec<String>),
    Pid(u32, Duration),
    Machine(Duration),
}

impl Subject {
    fn duration(&self) -> Option<Duration> {
        match *self {
            Self::Command(_) => None,
            Self::Pid(_, duration) | Self::Machine(duration) => Some(duration),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Product {
    FlameGraph,
    Folded,
    /// perf's data is left as it is.
    Unused,
}

impl Product {
    fn file(self) -> &'static str {
        if self == Self::Folded { STACKS } else { GRAPH }
    }
}

#[derive(Clone)]
pub struct Job {
    pub subject: Subject,
    pub product: Product,
    pub hertz: u32,
    pub mode: &'static str,
    pub our_flags: &'static [&'static str],
}

impl Job {
    pub fn new(subject: Subject, product: Product) -> Self {
        Self { subject, product, hertz: 997, mode: "cpu", our_flags: &[] }
    }

    pub fn command(words: &[&str], product: Product) -> Self {
        Self::new(Subject::Command(words.iter().map(|&word| word.into()).collect()), product)
    }
}

pub fn recorder(bench: &Bench, tool: Tool, job: &Job) -> Command {
    let mut recorder = match tool {
        Tool::Ours => ours(&bench.profiler, job),
        Tool::Beside => ours(bench.beside.as_ref().expect("only `--beside` adds this tool"), job),
        Tool::PerfDwarf => perf(bench, job, &["--call-graph=dwarf"]),
        Tool::PerfFramePointers => perf(bench, job, &["-g"]),
        Tool::PerfNoStacks => perf(bench, job, &[]),
        Tool::ProfileBee => profile_bee(job),
        Tool::PySpy => py_spy(bench, job),
        Tool::Nothing => command("env"),
    };
    if let Subject::Command(words) = &job.subject {
        let wrapper = if tool == Tool::ProfileBee { IN_PLACE_WRAPPER } else { WRAPPER };
        recorder.args(["--", "bash", "-c", wrapper, "bash"]).args(words);
    }
    recorder
}

/// What turns perf's data into the product.
pub fn after_recording(bench: &Bench, tool: Tool, job: &Job) -> Option<Command> {
    let last_step = match job.product {
        _ if !matches!(tool, Tool::PerfDwarf | Tool::PerfFramePointers) => return None,
        Product::Unused => return None,
        Product::Folded => format!(">{STACKS}"),
        Product::FlameGraph => format!(r#"| "$2/inferno-flamegraph" >{GRAPH}"#),
    };
    // perf stops at 127 frames unless told otherwise.
    let script = format!(
        r#"perf --buildid-dir "$1" script --no-inline --max-stack=1024 |
        "$2/inferno-collapse-perf" --kernel {last_step}"#
    );
    let mut bash = command("bash");
    bash.args(["-o", "pipefail", "-c", &script, "bash"]);
    bash.arg(bench.scratch().join("build-ids")).arg(tools_dir().join("bin"));
    Some(bash)
}

fn ours(binary: &Path, job: &Job) -> Command {
    let mut profiler = command(binary);
    profiler.args(["--stats", STATS, "--mode", job.mode]).args(job.our_flags);
    profiler.args(["-o", job.product.file()]);
    if matches!(job.mode, "cpu" | "wall") {
        profiler.arg(format!("--frequency={}", job.hertz));
    }
    if let Subject::Pid(pid, _) = job.subject {
        profiler.arg(format!("--pid={pid}"));
    }
    profiler.args(job.subject.duration().map(|time| format!("--duration={}", time.as_secs_f64())));
    profiler
}

fn perf(bench: &Bench, job: &Job, stack_flags: &[&str]) -> Command {
    let mut perf = command("perf");
    perf.arg("--buildid-dir")
        .arg(bench.scratch().join("build-ids"))
        .arg("record")
        .args(stack_flags);
    match job.mode {
        "cpu" => perf.args(["--event=cpu-clock", &format!("--freq={}", job.hertz)]),
        _ => perf.args(["--event=context-switches", "--count=1", "--switch-events"]),
    };
    match job.subject {
        Subject::Command(_) => return perf,
        Subject::Pid(pid, _) => perf.arg(format!("--pid={pid}")),
        Subject::Machine(_) => perf.arg("--all-cpus"),
    };
    perf.args(["--", "sleep"])
        .args(job.subject.duration().map(|time| time.as_secs_f64().to_string()));
    perf
}

/// In the mode that never pauses its target, as we never do.
fn py_spy(bench: &Bench, job: &Job) -> Command {
    let mut py_spy = command(&bench.py_spy);
    py_spy.args(["record", "--nonblocking", "--format=raw", "-o", STACKS]);
    py_spy.arg(format!("--rate={}", job.hertz));
    if let Subject::Pid(pid, duration) = job.subject {
        py_spy.args([format!("--pid={pid}"), format!("--duration={}", duration.as_secs())]);
    }
    py_spy
}

/// It needs tracefs, which it gets in a mount namespace of its own.
fn profile_bee(job: &Job) -> Command {
    let script = r#"mount -t tracefs tracefs /sys/kernel/tracing 2>/dev/null; exec probee "$@""#;
    let mut probee = command("unshare");
    probee.args(["--mount", "sh", "-c", script, "sh", "--dwarf"]);
    probee.arg(format!("--frequency={}", job.hertz));
    probee.args(["-o", job.product.file()]);
    if let Subject::Pid(pid, _) = job.subject {
        probee.arg(format!("--pid={pid}"));
    }
    probee.arg(format!("--time={}", job.subject.duration().unwrap_or_default().as_millis()));
    probee
}
