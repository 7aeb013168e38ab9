//! Downloads debug info from the servers in `DEBUGINFOD_URLS`, into the cache that gdb also uses.

mod cache;
mod transfer;

use std::env;
use std::fs::File;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::mapped_elf::MappedElf;
use crate::binaries::elf;
use crate::terminal;
use crate::text::printable_path;
use cache::Cache;
use transfer::{Client, DownloadError};

/// A server that failed, or a file that no server had, is left alone for this long.
const RETRY_DELAY: Duration = Duration::from_secs(600);
/// A server can take minutes to unpack one file. Only this many failures in a row are its own fault.
const MOST_FAILED_FILES: u32 = 3;
const HURRY_CHECK_INTERVAL: Duration = Duration::from_millis(50);

pub struct Debuginfod {
    servers: Vec<Server>,
    client: Arc<Client>,
    cache: Cache,
    hurry: Arc<AtomicBool>,
}

struct Server {
    url: String,
    failed_at: Option<Instant>,
    /// The files that have failed since the last answer.
    failed_files: u32,
    is_suspended: bool,
}

impl Server {
    /// The time at which to ask again for the files that this server did not give.
    fn retry_at(&self) -> Option<Instant> {
        self.failed_at.filter(|at| at.elapsed() < RETRY_DELAY).map(|at| at + RETRY_DELAY)
    }

    fn note_failure(&mut self, error: &DownloadError, binary: &Path) {
        let (host, binary) = (without_credentials(&self.url), printable_path(binary));
        match error {
            DownloadError::Cancelled => {}
            DownloadError::NotFound => self.failed_files = 0,
            DownloadError::BadFile(why) => {
                log::warn!("the debug info for {binary} from {host} {why}");
            }
            DownloadError::FileFailed(why) => {
                self.failed_files += 1;
                self.failed_at = Some(Instant::now());
                self.is_suspended = self.failed_files >= MOST_FAILED_FILES;
                if self.is_suspended {
                    log::warn!("{host} keeps failing, and is left alone for now: {why}");
                } else if self.failed_files == 1 {
                    log::warn!("no debug info from {host} for {binary}: {why}");
                }
            }
            DownloadError::ServerFailed(why) => {
                log::warn!("no debug info from {host} for now: {why}. Check DEBUGINFOD_URLS");
                (self.failed_at, self.is_suspended) = (Some(Instant::now()), true);
            }
        }
    }
}

impl Debuginfod {
    pub fn from_env(hurry: Arc<AtomicBool>) -> Option<Self> {
        let urls = env::var("DEBUGINFOD_URLS").ok()?;
        let servers: Vec<_> = (urls.split_whitespace())
            .filter(|word| !word.starts_with("ima:"))
            .map(|url| url.trim_end_matches('/').to_owned())
            .map(|url| Server { url, failed_at: None, failed_files: 0, is_suspended: false })
            .collect();
        (!servers.is_empty()).then(|| Self {
            client: Arc::new(Client::from_env()),
            servers,
            cache: Cache::from_env(),
            hurry,
        })
    }

    pub fn retry_times(&self) -> impl Iterator<Item = Instant> {
        self.servers.iter().filter_map(Server::retry_at)
    }

    pub fn fetch(&mut self, build_id: &[u8], binary: &Path) -> Option<MappedElf> {
        let id = elf::hex(build_id);
        let cached = self.cache.open(&id).and_then(|file| verified(file, build_id));
        self.cache.prune_if_due();
        if cached.is_some() || self.cache.is_recent_miss(&id) {
            return cached;
        }
        let mut all_lack_it = true;
        for index in 0..self.servers.len() {
            let server = &self.servers[index];
            if self.hurry.load(Relaxed) || (server.is_suspended && server.retry_at().is_some()) {
                all_lack_it = false;
                continue;
            }
            let url = format!("{}/buildid/{id}/debuginfo", server.url);
            match self.download(url, build_id, binary) {
                Ok(found) => {
                    self.servers[index].failed_files = 0;
                    return Some(found);
                }
                Err(error) => {
                    self.servers[index].note_failure(&error, binary);
                    all_lack_it &= matches!(error, DownloadError::NotFound);
                }
            }
        }
        if all_lack_it {
            self.cache.note_miss(&id);
        }
        None
    }

    fn download(
        &self,
        url: String,
        build_id: &[u8],
        binary: &Path,
    ) -> Result<MappedElf, DownloadError> {
        let id = elf::hex(build_id);
        let draft = self.cache.draft(&id)?;
        let bar = terminal::show_progress(progress_bar(binary));
        let (sender, receiver) = mpsc::channel();
        let request = (Arc::clone(&self.client), draft.reopen()?, bar.clone());
        // The transfer has a thread of its own, so that Ctrl-C need not wait for the network.
        std::thread::Builder::new().name("debuginfod".into()).spawn(move || {
            let (client, file, bar) = request;
            sender.send(client.transfer(&url, file, &bar))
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
        let found = verified(draft.reopen()?, build_id);
        let found = found.ok_or_else(|| DownloadError::BadFile("is for another build".into()))?;
        self.cache.keep(draft, &id);
        Ok(found)
    }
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

fn without_credentials(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").map_or(("", url), |(s, r)| (&url[..s.len() + 3], r));
    format!("{scheme}{}", rest.rsplit_once('@').map_or(rest, |(_, host)| host))
}
