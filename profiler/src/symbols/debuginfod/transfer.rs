//! Gets one file from one server, with the settings that elfutils reads from the environment.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use percent_encoding::percent_decode_str;
use ureq::http::{HeaderMap, HeaderName, HeaderValue};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Error, Timeout};

use crate::text::printable_path;
use crate::tls::root_certs;

const DEFAULT_TIMEOUT_SECONDS: u64 = 90;
const DEFAULT_MOST_BYTES: u64 = 4 << 30;
/// A transfer must bring this much in each span of `DEBUGINFOD_TIMEOUT`.
const LEAST_PROGRESS_BYTES: u64 = 100 << 10;
const CHUNK_BYTES: usize = 64 << 10;
const TOO_SLOW: &str = "it takes longer than DEBUGINFOD_TIMEOUT or DEBUGINFOD_MAXTIME allows";

pub enum DownloadError {
    NotFound,
    Cancelled,
    /// The server works, but this one file cannot be used.
    BadFile(String),
    /// The server was reached, and may do better with another file.
    FileFailed(String),
    ServerFailed(String),
}

/// An error of this machine's own, such as a full disk.
impl From<io::Error> for DownloadError {
    fn from(error: io::Error) -> Self {
        Self::FileFailed(format!("cannot store it: {error}"))
    }
}

impl From<Error> for DownloadError {
    fn from(error: Error) -> Self {
        match error {
            Error::StatusCode(404) => Self::NotFound,
            Error::StatusCode(401 | 403 | 407 | 429)
            | Error::Timeout(Timeout::Resolve | Timeout::Connect) => {
                Self::ServerFailed(error.to_string())
            }
            Error::StatusCode(_) => Self::FileFailed(error.to_string()),
            Error::Timeout(_) => Self::FileFailed(TOO_SLOW.into()),
            // This error's text would repeat the address, which may hold a password.
            Error::BadUri(_) => Self::ServerFailed("not an HTTP or file address".into()),
            error => Self::ServerFailed(error.to_string()),
        }
    }
}

pub struct Client {
    agent: ureq::Agent,
    headers: HeaderMap,
    timeout: Duration,
    most_bytes: u64,
}

impl Client {
    pub fn from_env() -> Self {
        let seconds = |name, default| Duration::from_secs(number(name, default).min(1 << 30));
        let timeout = seconds("DEBUGINFOD_TIMEOUT", DEFAULT_TIMEOUT_SECONDS);
        let roots = root_certs(None).unwrap_or_else(|error| {
            log::warn!("{error:#}");
            RootCerts::new_with_certs(&[])
        });
        let config = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(roots).build())
            .user_agent(concat!("profiler/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(timeout))
            .timeout_per_read(Some(timeout))
            .timeout_global(Some(seconds("DEBUGINFOD_MAXTIME", u64::MAX)));
        let most_bytes = number("DEBUGINFOD_MAXSIZE", DEFAULT_MOST_BYTES);
        Self { agent: config.build().into(), headers: headers(), timeout, most_bytes }
    }

    pub fn transfer(&self, url: &str, file: File, bar: &ProgressBar) -> Result<(), DownloadError> {
        if let Some(path) = url.strip_prefix("file://") {
            let path = percent_decode_str(path.strip_prefix("localhost").unwrap_or(path));
            return match File::open(OsStr::from_bytes(&path.collect::<Vec<_>>())) {
                Ok(source) => self.copy(source, None, file, bar),
                Err(error) if error.kind() == ErrorKind::NotFound => Err(DownloadError::NotFound),
                Err(error) => Err(DownloadError::FileFailed(error.to_string())),
            };
        }
        let request = (self.headers.iter())
            .fold(self.agent.get(url), |request, (name, value)| request.header(name, value));
        let body = request.call()?.into_body();
        let length = body.content_length();
        self.copy(body.into_reader(), length, file, bar)
    }

    fn copy(
        &self,
        mut source: impl Read,
        length: Option<u64>,
        mut file: File,
        bar: &ProgressBar,
    ) -> Result<(), DownloadError> {
        length.into_iter().for_each(|length| bar.set_length(length));
        let (mut chunk, mut copied) = (vec![0; CHUNK_BYTES], 0);
        let (mut progress_at, mut progress_bytes) = (Instant::now(), 0);
        while copied.max(length.unwrap_or(0)) <= self.most_bytes {
            let read = match source.read(&mut chunk).map_err(Error::from) {
                Ok(0) => return Ok(()),
                Ok(read) => read,
                Err(Error::Io(error)) if error.kind() == ErrorKind::Interrupted => continue,
                Err(Error::Timeout(_)) => return Err(DownloadError::FileFailed(TOO_SLOW.into())),
                Err(error) => return Err(DownloadError::FileFailed(error.to_string())),
            };
            file.write_all(&chunk[..read])?;
            copied += read as u64;
            bar.set_position(copied);
            if copied - progress_bytes >= LEAST_PROGRESS_BYTES {
                (progress_at, progress_bytes) = (Instant::now(), copied);
            } else if progress_at.elapsed() > self.timeout {
                return Err(DownloadError::FileFailed(TOO_SLOW.into()));
            }
        }
        Err(DownloadError::BadFile("is larger than DEBUGINFOD_MAXSIZE allows".into()))
    }
}

/// Reads `DEBUGINFOD_HEADERS_FILE`. Its lines can hold secrets, so none is ever logged.
fn headers() -> HeaderMap {
    let path = env::var_os("DEBUGINFOD_HEADERS_FILE").filter(|path| !path.is_empty());
    let Some(path) = path else { return HeaderMap::new() };
    let shown = printable_path(&path);
    let text = fs::read_to_string(&path).unwrap_or_else(|error| {
        log::warn!("cannot read {shown}: {error}. Check DEBUGINFOD_HEADERS_FILE");
        String::new()
    });
    let parse = |line: &str| -> Option<(HeaderName, HeaderValue)> {
        let (name, value) = line.split_once(':')?;
        name.trim().parse().ok().zip(value.trim().parse().ok())
    };
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
    (lines.filter(|(_, line)| !line.trim().is_empty()))
        .filter_map(|(number, line)| {
            parse(line).or_else(|| {
                log::warn!("{shown}: skipped line {number}, which is not 'Name: value'");
                None
            })
        })
        .collect()
}

/// Reads a limit from the environment. As for other debuginfod clients, 0 or less means no limit.
fn number(name: &str, default: u64) -> u64 {
    match env::var(name).ok().and_then(|text| text.trim().parse::<i64>().ok()) {
        Some(..=0) => u64::MAX,
        given => given.map_or(default, i64::unsigned_abs),
    }
}
