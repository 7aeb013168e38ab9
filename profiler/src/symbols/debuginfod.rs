//! Downloads debug info from the servers in `DEBUGINFOD_URLS`, into the cache that gdb also uses.

use std::env;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use tempfile::NamedTempFile;

use super::mapped_elf::MappedElf;
use crate::binaries::elf;
use crate::terminal;
use crate::text::printable_path;

const DEFAULT_SILENCE_SECONDS: u64 = 10;
const DEFAULT_TOTAL_SECONDS: u64 = 120;
const DEFAULT_MOST_BYTES: u64 = 4 << 30;
/// A server that failed, or a file that no server had, is left alone for this long.
const RETRY_DELAY: Duration = Duration::from_secs(600);
const HURRY_CHECK_INTERVAL: Duration = Duration::from_millis(50);

pub struct Debuginfod {
    servers: Vec<Server>,
    agent: ureq::Agent,
    cache: PathBuf,
    most_bytes: u64,
    hurry: Arc<AtomicBool>,
}

struct Server {
    url: String,
    failed_at: Option<Instant>,
}

impl Server {
    fn retry_at(&self) -> Option<Instant> {
        self.failed_at.filter(|at| at.elapsed() < RETRY_DELAY).map(|at| at + RETRY_DELAY)
    }
}

enum DownloadError {
    NotFound,
    Cancelled,
    /// The server works, but this one file cannot be used.
    BadFile(&'static str),
    ServerFailed(String),
}

impl From<io::Error> for DownloadError {
    fn from(error: io::Error) -> Self {
        Self::ServerFailed(error.to_string())
    }
}

impl Debuginfod {
    pub fn from_env(hurry: Arc<AtomicBool>) -> Option<Self> {
        let urls = env::var("DEBUGINFOD_URLS").ok()?;
        let servers: Vec<_> = (urls.split_whitespace())
            .filter(|word| !word.starts_with("ima:"))
            .map(|url| Server { url: url.trim_end_matches('/').to_owned(), failed_at: None })
            .collect();
        let seconds = |name, default| Some(Duration::from_secs(number(name, default).min(1 << 30)));
        let silence = seconds("DEBUGINFOD_TIMEOUT", DEFAULT_SILENCE_SECONDS);
        let config = ureq::Agent::config_builder()
            .user_agent(concat!("profiler/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(silence)
            .timeout_per_read(silence)
            .timeout_global(seconds("DEBUGINFOD_MAXTIME", DEFAULT_TOTAL_SECONDS));
        (!servers.is_empty()).then(|| Self {
            servers,
            agent: config.build().into(),
            cache: cache_dir(),
            most_bytes: number("DEBUGINFOD_MAXSIZE", DEFAULT_MOST_BYTES),
            hurry,
        })
    }

    pub fn retry_times(&self) -> impl Iterator<Item = Instant> {
        self.servers.iter().filter_map(Server::retry_at)
    }

    pub fn fetch(&mut self, build_id: &[u8], binary: &Path) -> Option<MappedElf> {
        let id = elf::hex(build_id);
        let cached = self.cache.join(&id).join("debuginfo");
        if let Some(found) = File::open(&cached).ok().and_then(|file| verified(file, build_id)) {
            return Some(found);
        }
        if is_recent_miss(&cached) {
            return None;
        }
        let mut all_lack_it = true;
        for index in 0..self.servers.len() {
            let server = &self.servers[index];
            if self.hurry.load(Relaxed) || server.retry_at().is_some() {
                all_lack_it = false;
                continue;
            }
            let url = format!("{}/buildid/{id}/debuginfo", server.url);
            let (host, binary_name) = (without_credentials(&server.url), printable_path(binary));
            match self.download(url, build_id, binary, &cached) {
                Ok(found) => return Some(found),
                Err(DownloadError::NotFound) => continue,
                Err(DownloadError::Cancelled) => {}
                Err(DownloadError::BadFile(why)) => {
                    log::warn!("the debug info for {binary_name} from {host} {why}");
                }
                Err(DownloadError::ServerFailed(why)) => {
                    log::warn!("no debug info from {host} for now: {why}. Check DEBUGINFOD_URLS");
                    self.servers[index].failed_at = Some(Instant::now());
                }
            }
            all_lack_it = false;
        }
        // An empty file is how every client of this cache notes a miss.
        if all_lack_it && let Ok(empty) = temporary_beside(&cached) {
            let _ = empty.persist(&cached);
        }
        None
    }

    fn download(
        &self,
        url: String,
        build_id: &[u8],
        binary: &Path,
        cached: &Path,
    ) -> Result<MappedElf, DownloadError> {
        let temporary = temporary_beside(cached).or_else(|_| NamedTempFile::new())?;
        let bar = terminal::show_progress(progress_bar(binary));
        let (sender, receiver) = mpsc::channel();
        let request = (self.agent.clone(), temporary.reopen()?, self.most_bytes, bar.clone());
        // The transfer has a thread of its own, so that Ctrl-C need not wait for the network.
        std::thread::Builder::new().name("debuginfod".into()).spawn(move || {
            let (agent, file, most_bytes, bar) = request;
            sender.send(transfer(&agent, &url, file, most_bytes, &bar))
        })?;
        let outcome = loop {
            match receiver.recv_timeout(HURRY_CHECK_INTERVAL) {
                Ok(outcome) => break outcome,
                Err(mpsc::RecvTimeoutError::Timeout) if !self.hurry.load(Relaxed) => bar.tick(),
                Err(_) => break Err(DownloadError::Cancelled),
            }
        };
        bar.finish_and_clear();
        outcome?;
        let found = verified(temporary.reopen()?, build_id);
        let found = found.ok_or(DownloadError::BadFile("is for another build"))?;
        // Without a cache, the open file still serves this run.
        let _ = temporary.persist(cached);
        Ok(found)
    }
}

fn transfer(
    agent: &ureq::Agent,
    url: &str,
    mut file: File,
    most_bytes: u64,
    bar: &ProgressBar,
) -> Result<(), DownloadError> {
    let too_large = DownloadError::BadFile("is larger than DEBUGINFOD_MAXSIZE allows");
    let body = match agent.get(url).call() {
        Ok(response) => response.into_body(),
        Err(ureq::Error::StatusCode(404)) => return Err(DownloadError::NotFound),
        // This error's text would repeat the address, which may hold a password.
        Err(ureq::Error::BadUri(_)) => {
            return Err(DownloadError::ServerFailed("not an HTTP address".into()));
        }
        Err(error) => return Err(DownloadError::ServerFailed(error.to_string())),
    };
    match body.content_length() {
        Some(length) if length > most_bytes => return Err(too_large),
        Some(length) => bar.set_length(length),
        None => {}
    }
    let mut body = bar.wrap_read(body.into_reader()).take(most_bytes.saturating_add(1));
    if io::copy(&mut body, &mut file)? > most_bytes { Err(too_large) } else { Ok(()) }
}

fn progress_bar(binary: &Path) -> ProgressBar {
    let template = "Downloading debug info for {msg} {bar:20} {bytes}/{total_bytes}";
    let style = ProgressStyle::with_template(template).expect("a valid template");
    let bar = ProgressBar::hidden().with_style(style);
    bar.with_message(printable_path(binary.file_name().unwrap_or_default()))
}

fn verified(file: File, build_id: &[u8]) -> Option<MappedElf> {
    MappedElf::new(&file).filter(|found| elf::build_id(&found.bytes) == Some(build_id))
}

fn is_recent_miss(cached: &Path) -> bool {
    let empty = fs::metadata(cached).ok().filter(|metadata| metadata.len() == 0);
    empty
        .and_then(|metadata| metadata.modified().ok()?.elapsed().ok())
        .is_some_and(|age| age < RETRY_DELAY)
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    let dir = path.with_file_name("");
    DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
    NamedTempFile::new_in(dir)
}

/// Chooses the cache's folder. Under `sudo -E`, `HOME` is another user's, where root must not
/// write.
fn cache_dir() -> PathBuf {
    let set = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let is_ours = |dir: &PathBuf| {
        let existing = dir.ancestors().find_map(|dir| fs::metadata(dir).ok());
        existing.is_some_and(|metadata| metadata.uid() == rustix::process::geteuid().as_raw())
    };
    set("DEBUGINFOD_CACHE_PATH").unwrap_or_else(|| {
        let home = set("XDG_CACHE_HOME").or_else(|| Some(set("HOME")?.join(".cache")));
        home.filter(is_ours).unwrap_or_else(|| "/var/cache".into()).join("debuginfod_client")
    })
}

/// Reads a limit from the environment. As for other debuginfod clients, 0 means no limit.
fn number(name: &str, default: u64) -> u64 {
    match env::var(name).ok().and_then(|text| text.trim().parse().ok()) {
        Some(0) => u64::MAX,
        given => given.unwrap_or(default),
    }
}

fn without_credentials(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").map_or(("", url), |(s, r)| (&url[..s.len() + 3], r));
    format!("{scheme}{}", rest.rsplit_once('@').map_or(rest, |(_, host)| host))
}
