//! The flags of `profiler agent`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args};

use super::sampling::SamplingArgs;
use super::values;
use crate::agent::{BackEndConfig, FolderConfig};

const FOLDER: &str = "To a folder";
const BACK_END: &str = "To a back end";

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("sink").args(["dir", "pyroscope", "otlp"]).required(true).multiple(true)))]
#[command(group(ArgGroup::new("back_end").args(["pyroscope", "otlp"]).multiple(true)))]
pub struct AgentArgs {
    /// The length of a window; each window is one profile
    #[arg(long, value_name = "T", default_value = "10s", value_parser = values::interval)]
    pub interval: Duration,
    /// Stop after this long [default: run until SIGTERM or Ctrl-C]
    #[arg(short, long, value_name = "T", value_parser = values::duration)]
    pub duration: Option<Duration>,
    /// Serve Prometheus metrics at this address, as in 127.0.0.1:9464
    #[arg(long, value_name = "ADDRESS", value_parser = listen_address)]
    pub metrics: Option<SocketAddr>,
    /// Memory for the windows that wait, per destination; past it the oldest are dropped
    #[arg(long, value_name = "SIZE", default_value = "16M", value_parser = values::size)]
    pub queue_size: u64,
    /// How long to go on delivering at exit
    #[arg(long, value_name = "T", default_value = "10s", value_parser = values::duration)]
    pub flush_timeout: Duration,
    #[command(flatten)]
    pub folder: FolderArgs,
    #[command(flatten)]
    pub back_end: BackEndArgs,
    #[command(flatten)]
    pub sampling: SamplingArgs,
}

#[derive(Debug, Args)]
pub struct FolderArgs {
    /// Write one pprof file per window into this folder
    #[arg(long, value_name = "DIR", help_heading = FOLDER)]
    pub dir: Option<PathBuf>,
    /// Delete windows older than this, as in 6h or 7d
    #[arg(long, value_name = "T", default_value = "24h", requires = "dir", value_parser = age, help_heading = FOLDER)]
    pub keep: Duration,
    /// Delete the oldest windows to stay under this size
    #[arg(long, value_name = "SIZE", default_value = "1G", requires = "dir", value_parser = values::size, help_heading = FOLDER)]
    pub max_size: u64,
}

/// URLs and headers stay text here: clap repeats a value that it refuses, secrets included.
#[derive(Debug, Args)]
pub struct BackEndArgs {
    /// Send to Pyroscope, as in http://pyroscope:4040
    #[arg(long, value_name = "URL", help_heading = BACK_END)]
    pub pyroscope: Option<String>,
    /// Send OTLP/HTTP profiles, as in http://collector:4318
    #[arg(long, value_name = "URL", help_heading = BACK_END)]
    pub otlp: Option<String>,
    /// Add this label to every sample; repeatable
    #[arg(long, value_name = "KEY=VALUE", requires = "back_end", help_heading = BACK_END)]
    pub label: Vec<String>,
    /// Report everything as this service [default: the systemd service, or the process's name]
    #[arg(long, value_name = "NAME", requires = "back_end", help_heading = BACK_END)]
    pub service: Option<String>,
    /// The name of this host [default: the kernel's]
    #[arg(long, value_name = "NAME", requires = "back_end", help_heading = BACK_END)]
    pub host_name: Option<String>,
    /// Leave pids and threads out of OTLP, for a back end that makes a series of each, as Pyroscope does
    #[arg(long, requires = "otlp", help_heading = BACK_END)]
    pub no_thread_labels: bool,
    /// Add this header to every request, as in 'X-Scope-OrgID: team'; repeatable
    #[arg(long, value_name = "NAME: VALUE", requires = "back_end", help_heading = BACK_END)]
    pub header: Vec<String>,
    /// Read a bearer token from this file, for each request [default: $PROFILER_TOKEN, if set]
    #[arg(long, value_name = "FILE", requires = "back_end", help_heading = BACK_END)]
    pub token_file: Option<PathBuf>,
    /// Use basic authentication as this user, with the token as the password
    #[arg(long, value_name = "NAME", requires = "back_end", help_heading = BACK_END)]
    pub basic_user: Option<String>,
    /// Trust only the certificate authorities in this PEM file [default: the system's]
    #[arg(long, value_name = "FILE", requires = "back_end", help_heading = BACK_END)]
    pub ca_file: Option<PathBuf>,
}

impl FolderArgs {
    pub fn into_config(self) -> Option<FolderConfig> {
        Some(FolderConfig { dir: self.dir?, keep: self.keep, max_bytes: self.max_size })
    }
}

impl BackEndArgs {
    pub fn into_config(self) -> BackEndConfig {
        BackEndConfig {
            pyroscope: self.pyroscope,
            otlp: self.otlp,
            labels: self.label,
            service: self.service,
            host_name: self.host_name,
            labels_threads: !self.no_thread_labels,
            headers: self.header,
            token_file: self.token_file,
            basic_user: self.basic_user,
            ca_file: self.ca_file,
        }
    }
}

/// `--keep 7` may well mean days, and a wrong guess deletes profiles.
fn age(text: &str) -> Result<Duration, String> {
    if text.parse::<f64>().is_ok() {
        return Err(format!("needs a unit, as in {text}h or {text}d"));
    }
    values::duration(text)
}

/// Parses `HOST:PORT`, or `:PORT` for every interface.
fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let address = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.to_owned() };
    (address.to_socket_addrs().ok().and_then(|mut found| found.next()))
        .ok_or_else(|| "expected an address and a port, such as 127.0.0.1:9464 or :9464".to_owned())
}
