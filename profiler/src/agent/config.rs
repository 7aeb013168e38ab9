//! Where the agent sends its windows.

use std::path::PathBuf;
use std::time::Duration;

pub struct FolderConfig {
    pub dir: PathBuf,
    /// Windows older than this are deleted.
    pub keep: Duration,
    pub max_bytes: u64,
}

/// The back ends and how to reach them, as the user typed it. URLs and headers can hold secrets,
/// so this type is not `Debug`.
pub struct BackEndConfig {
    pub pyroscope: Option<String>,
    pub otlp: Option<String>,
    /// Each label is `KEY=VALUE`.
    pub labels: Vec<String>,
    pub service: Option<String>,
    pub host_name: Option<String>,
    pub labels_threads: bool,
    /// Each header is `NAME: VALUE`.
    pub headers: Vec<String>,
    pub token_file: Option<PathBuf>,
    pub basic_user: Option<String>,
    pub ca_file: Option<PathBuf>,
}
