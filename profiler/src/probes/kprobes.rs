//! Checks that a kernel function can have a kprobe.

use std::path::Path;

use anyhow::{Result, ensure};

use super::EventSource;
use super::nearest::unknown;

const EVENT_SOURCE: &str = "/sys/bus/event_source/devices/kprobe";
const SYMBOLS: &str = "/proc/kallsyms";

pub fn resolve(function: &str) -> Result<EventSource> {
    ensure!(
        Path::new(EVENT_SOURCE).exists(),
        "this kernel has no kprobes (CONFIG_KPROBE_EVENTS); use a tracepoint, which `profiler events` lists"
    );
    // Without the list, the kernel has the last word.
    if let Ok(symbols) = std::fs::read_to_string(SYMBOLS)
        && !functions(&symbols).any(|name| name == function)
    {
        let problem = format!("the kernel has no function {function}");
        let known = functions(&symbols).map(str::to_owned);
        return Err(unknown(&problem, function, known, &format!("cat {SYMBOLS}")));
    }
    Ok(EventSource::Kprobe(function.to_owned()))
}

fn functions(symbols: &str) -> impl Iterator<Item = &str> {
    symbols.lines().filter_map(|line| {
        let mut fields = line.split_ascii_whitespace().skip(1);
        matches!(fields.next()?, "t" | "T" | "w" | "W").then(|| fields.next())?
    })
}
