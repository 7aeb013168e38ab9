//! Serves the accounting and the agent's own cost, in Prometheus's text format.

use std::fmt::{Display, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::time::{ClockId, clock_gettime};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::queue::{DeliveryStats, DropReason};
use super::sink::Contents;
use super::{Agent, Totals, lock};

const MAX_CLIENTS: usize = 16;
const MAX_REQUEST_BYTES: u64 = 16 << 10;
const CLIENT_TIMEOUT: Duration = Duration::from_secs(5);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

pub fn listen(address: SocketAddr) -> Result<TcpListener> {
    let bind = || {
        let listener = std::net::TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        TcpListener::from_std(listener)
    };
    bind().with_context(|| format!("--metrics: cannot listen on {address}"))
}

pub async fn serve(listener: TcpListener, agent: Arc<Agent>) {
    let mut clients = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = clients.join_next() => {}
            accepted = listener.accept(), if clients.len() < MAX_CLIENTS => match accepted {
                Ok((stream, _)) => {
                    let answering = answer(stream, Arc::clone(&agent));
                    clients.spawn(tokio::time::timeout(CLIENT_TIMEOUT, answering));
                }
                // The process has most likely run out of descriptors.
                Err(_) => tokio::time::sleep(PAUSE_AFTER_FAILURE).await,
            },
        }
    }
}

async fn answer(mut stream: TcpStream, agent: Arc<Agent>) -> std::io::Result<()> {
    let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    // Closing with headers unread would reset the connection.
    while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}

    let mut words = request.split([' ', '?']);
    let (method, path) = (words.next(), words.next());
    let (status, body) = match (method, path) {
        (Some("GET" | "HEAD"), Some("/metrics")) => {
            ("200 OK", tokio::task::spawn_blocking(move || render(&agent)).await?)
        }
        _ => ("404 Not Found", "Only GET /metrics is served.\n".to_owned()),
    };
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nConnection: close\r\n\r\n{}",
        body.len(),
        if method == Some("HEAD") { "" } else { &body },
    );
    stream.write_all(response.as_bytes()).await
}

fn render(agent: &Agent) -> String {
    let mut page = Page::default();
    let totals = lock(&agent.totals).clone();
    page.recording(&totals);
    let all_stats = agent.outboxes.iter().map(|outbox| (outbox.sink().kind(), outbox.stats()));
    page.delivery(&all_stats.collect::<Vec<_>>());
    page.cost();
    page.text
}

#[derive(Default)]
struct Page {
    text: String,
    family: String,
}

impl Page {
    fn recording(&mut self, Totals { windows, accounting }: &Totals) {
        self.family("profiler_windows_total", "Windows recorded.").value(&[], windows);
        self.family("profiler_samples_total", "Samples, by what became of their stacks.")
            .value(&[("outcome", "whole")], accounting.whole)
            .value(&[("outcome", "truncated")], accounting.truncated)
            .value(&[("outcome", "lost")], accounting.lost);
        self.family("profiler_incomplete_samples_total", "Truncated and lost samples, by reason.");
        for (reason, count) in &accounting.reasons {
            self.value(&[("reason", reason)], count);
        }
        self.family("profiler_missed_samples_total", "Ticks that the kernel skipped, estimated.")
            .value(&[], accounting.missed);
        self.family("profiler_counted_in_kernel_total", "Samples that needed no stack copy.")
            .value(&[], accounting.counted_in_kernel);
        self.family("profiler_throttled_total", "Times that the kernel paused the event.")
            .value(&[], accounting.throttled);
    }

    fn delivery(&mut self, all_stats: &[(&str, DeliveryStats)]) {
        self.contents(all_stats, "profiles", |contents| contents.profiles);
        self.contents(all_stats, "samples", |contents| contents.samples);
        self.family("profiler_retries_total", "Failed attempts that were queued again.");
        for (sink, stats) in all_stats {
            self.value(&[("sink", sink)], stats.retries);
        }
        self.family("profiler_queued_bytes", "Memory held by the windows that wait.");
        for (sink, stats) in all_stats {
            self.value(&[("sink", sink)], stats.queued_bytes);
        }
    }

    fn contents(
        &mut self,
        all_stats: &[(&str, DeliveryStats)],
        what: &str,
        count: fn(&Contents) -> u64,
    ) {
        self.family(&format!("profiler_delivered_{what}_total"), &format!("Delivered {what}."));
        for (sink, stats) in all_stats {
            self.value(&[("sink", sink)], count(&stats.delivered));
        }
        self.family(&format!("profiler_dropped_{what}_total"), &format!("Dropped {what}."));
        for (sink, stats) in all_stats {
            for reason in DropReason::ALL {
                let dropped = stats.dropped.get(&reason).map_or(0, count);
                self.value(&[("sink", sink), ("reason", reason.key())], dropped);
            }
        }
    }

    fn cost(&mut self) {
        let cpu = clock_gettime(ClockId::ProcessCPUTime);
        self.family("process_cpu_seconds_total", "The agent's user and system CPU time.")
            .value(&[], format_args!("{}.{:09}", cpu.tv_sec, cpu.tv_nsec));
        if let Some(kib) = proc_field("/proc/self/status", "VmRSS:") {
            self.family("process_resident_memory_bytes", "The agent's resident memory.")
                .value(&[], kib << 10);
        }
        if let Ok(entries) = std::fs::read_dir("/proc/self/fdinfo") {
            let descriptors: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
            let locked = descriptors.iter().filter_map(|path| proc_field(path, "memlock:"));
            self.family("process_open_fds", "The agent's open descriptors.")
                .value(&[], descriptors.len());
            self.family("profiler_bpf_memory_bytes", "Kernel memory in eBPF maps and programs.")
                .value(&[], locked.sum::<u64>());
        }
    }

    /// Starts a metric. By Prometheus's convention, its name says whether it is a counter.
    fn family(&mut self, name: &str, help: &str) -> &mut Self {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        name.clone_into(&mut self.family);
        self
    }

    fn value(&mut self, labels: &[(&str, &str)], value: impl Display) -> &mut Self {
        let escape =
            |text: &str| text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        let pairs: Vec<_> =
            labels.iter().map(|(key, text)| format!("{key}=\"{}\"", escape(text))).collect();
        let labels =
            if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) };
        let _ = writeln!(self.text, "{}{labels} {value}", self.family);
        self
    }
}

/// The number after `key` in a file of `/proc`.
fn proc_field(path: impl AsRef<std::path::Path>, key: &str) -> Option<u64> {
    let text = std::fs::read_to_string(path).ok()?;
    text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
}
