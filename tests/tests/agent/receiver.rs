//! Runs `receiver/receiver.py`.

use std::process::{Child, Stdio};

use serde::Deserialize;

use crate::decoded::{Labels, Profile, python};
use crate::lines::Lines;

pub const PYROSCOPE: &str = "/ingest";
pub const OTLP: &str = "/v1development/profiles";

pub struct Receiver {
    child: Child,
    lines: Lines,
    pub url: String,
}

#[derive(Debug, Deserialize)]
pub struct Request {
    /// In seconds.
    pub arrived: f64,
    pub path: String,
    pub query: Labels,
    pub headers: Labels,
    /// Of the body.
    pub digest: String,
    /// How many of the profiles the server kept, from the first on.
    kept: usize,
    #[serde(default)]
    pub profiles: Vec<Profile>,
    error: Option<String>,
}

pub struct Requests(pub Vec<Request>);

impl Receiver {
    /// `args` are the script's: the answers to give, and perhaps `--tls`.
    pub fn start(args: &[&str]) -> Self {
        let mut command = python("receiver.py");
        command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut lines = Lines::new(child.stdout.take().unwrap());
        let scheme = if args.contains(&"--tls") { "https" } else { "http" };
        Self { url: format!("{scheme}://127.0.0.1:{}", lines.wait_for("")), child, lines }
    }

    /// The agent's flags that send to both APIs, with time for a loaded machine to decode them.
    pub fn flags(&self) -> [&str; 6] {
        ["--pyroscope", &self.url, "--otlp", &self.url, "--flush-timeout", "60"]
    }

    /// Until `count` requests have had `text` in their path or headers.
    #[track_caller]
    pub fn wait_for(&mut self, count: usize, text: &str) {
        self.lines.wait_for_many(count, text);
    }

    /// Fails if a request broke its protocol's rules.
    pub fn finish(mut self) -> Requests {
        drop(self.child.stdin.take());
        let parse = |line: &String| serde_json::from_str::<Request>(line).unwrap();
        let requests: Vec<_> = self.lines.all()[1..].iter().map(parse).collect();
        if let Some(error) = requests.iter().find_map(|request| request.error.as_ref()) {
            panic!("{error}");
        }
        Requests(requests)
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Requests {
    pub fn to(&self, path: &str) -> Vec<&Request> {
        self.0.iter().filter(|request| request.path == path).collect()
    }

    /// The profiles that `path` took, oldest first.
    pub fn accepted(&self, path: &str) -> Vec<Profile> {
        let taken = self.to(path).into_iter().flat_map(|request| &request.profiles[..request.kept]);
        let mut profiles: Vec<_> = taken.cloned().collect();
        profiles.sort_by_key(|profile| profile.start_ns);
        profiles
    }
}
