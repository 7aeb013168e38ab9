//! What `receiver/decoders.py` makes of the agent's output.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use profiler_tests::{Folded, succeed};
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub type Labels = BTreeMap<String, String>;
/// By series, as in `name,label=value`.
pub type Metrics = BTreeMap<String, f64>;

#[derive(Clone, Debug, Deserialize)]
pub struct Profile {
    pub start_ns: u64,
    /// From OTLP only: pprof's listing rounds it.
    pub duration_ns: Option<u64>,
    /// As in `cpu/nanoseconds`.
    pub types: Vec<String>,
    pub period_type: String,
    pub period: u64,
    /// The name under which Pyroscope would store it. A file has none.
    #[serde(default)]
    pub type_id: String,
    #[serde(default)]
    pub labels: Labels,
    pub samples: Vec<Sample>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Sample {
    /// Outermost first.
    pub frames: Vec<String>,
    pub values: Vec<u64>,
    pub labels: Labels,
}

/// The last value of each sample is its weight, and the first its count where there is one.
pub fn weight(profiles: &[Profile]) -> u64 {
    profiles.iter().flat_map(|it| &it.samples).map(|it| it.values.last().unwrap()).sum()
}

/// The count of each stack in each window.
pub fn counts(profiles: &[Profile]) -> BTreeMap<(u64, Vec<String>), u64> {
    let mut counts = BTreeMap::new();
    for profile in profiles {
        for sample in &profile.samples {
            *counts.entry((profile.start_ns, sample.frames.clone())).or_default() +=
                sample.values[0];
        }
    }
    counts
}

pub fn folded(profiles: &[Profile]) -> Folded {
    let stacks = counts(profiles).into_iter().map(|((_, frames), count)| (frames, count));
    Folded { stacks: stacks.collect() }
}

/// What `ls` shows, in its order.
pub fn visible_files(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).unwrap().map(Result::unwrap);
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> = visible.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Fails unless every visible file is a whole profile.
#[track_caller]
pub fn folder(dir: &Path) -> Vec<Profile> {
    decode("pprof", visible_files(dir))
}

pub fn metrics(url: &str) -> Metrics {
    decode("metrics", [url])
}

#[track_caller]
fn decode<T: DeserializeOwned>(kind: &str, inputs: impl IntoIterator<Item: AsRef<OsStr>>) -> T {
    serde_json::from_slice(&succeed(python("decoders.py").arg(kind).args(inputs)).stdout).unwrap()
}

/// Runs a script of `receiver/`, first installing its pinned packages into cargo's target folder.
pub fn python(script: &str) -> Command {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("receiver");
    let venv = Path::new(env!("CARGO_TARGET_TMPDIR")).join("receiver-venv");
    let (wanted, installed) = (sources.join("requirements.txt"), venv.join("requirements.txt"));
    let lock = File::create(venv.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if fs::read(&installed).ok() != Some(fs::read(&wanted).unwrap()) {
        succeed(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&venv));
        succeed(Command::new(venv.join("bin/pip")).args(["install", "-qr"]).arg(&wanted));
        fs::copy(wanted, installed).unwrap();
    }
    let mut python = Command::new(venv.join("bin/python"));
    python.arg("-B").arg(sources.join(script));
    python
}
