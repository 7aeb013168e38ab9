//! Each CPU's perf events: one that samples, and one that reports changes to processes.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, anyhow};
use aya::programs::ProgramFd;
use perf_event_open_sys::bindings as perf;
use rustix::param::page_size;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::dither::Dither;
use super::records::{self, Change, Record};
use super::sys::{self, PerfRing};
use super::{Pace, Plan, SampledEvent};
use crate::clock;

/// A ring with less room than this may have turned a record away.
const LARGEST_RECORD_BYTES: usize = 4096 + 128;
const SMALLEST_RING_BYTES: usize = LARGEST_RECORD_BYTES.next_power_of_two();
const ONLINE_CPUS: &str = "/sys/devices/system/cpu/online";

pub struct Events {
    plan: Plan,
    program: Option<ProgramFd>,
    ring_bytes: usize,
    cpus: Vec<CpuEvents>,
    /// It stays open, so that the thread which reads the rings never opens a file.
    online_list: File,
    /// Records from after the last read began. An earlier one may still be on its way.
    held_back: Vec<Record>,
    bytes: Vec<u8>,
    read_until_ns: u64,
    checked_ns: u64,
    lost_since_ns: Option<u64>,
    /// Only the clock has one.
    dither: Option<Dither>,
    stretch_began_ns: u64,
}

struct CpuEvents {
    cpu: u32,
    sampler: Option<OwnedFd>,
    reporter: OwnedFd,
    ring: PerfRing,
    enabled_ns: u64,
}

impl CpuEvents {
    /// Those of a CPU that went offline stay dead even when it returns: their clock stops.
    fn have_run_for(&mut self, elapsed_ns: u64) -> bool {
        let mut reading = [0u64; 2];
        let _ = rustix::io::read(&self.reporter, bytemuck::bytes_of_mut(&mut reading));
        let before = std::mem::replace(&mut self.enabled_ns, reading[1]);
        reading[1].saturating_sub(before) > elapsed_ns / 2
    }
}

#[derive(Debug)]
struct RingRefused;

impl std::fmt::Display for RingRefused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("cannot map even the smallest perf ring")
    }
}

/// What has happened to processes since the last read.
pub struct Changes {
    /// In order of time, across all CPUs.
    pub records: Vec<Record>,
    /// Some records from this time on never arrived. `records` has no later fork, exec or mapping.
    pub lost_since_ns: Option<u64>,
}

impl Events {
    pub fn open(plan: &Plan, program: Option<ProgramFd>, ring_bytes: usize) -> Result<Self> {
        let now = clock::now_ns();
        let mut events = Self {
            plan: plan.clone(),
            program,
            ring_bytes,
            cpus: Vec::new(),
            online_list: open_online_list()?,
            held_back: Vec::new(),
            bytes: Vec::new(),
            read_until_ns: now,
            checked_ns: now,
            lost_since_ns: None,
            dither: plan.tick_ns().map(|period| Dither::new(period, fastrand::Rng::new())),
            stretch_began_ns: now,
        };
        let cpus = read_cpu_list(&events.online_list)?;
        make_room_for(2 * cpus.len() as u64);
        events.open_cpus(&cpus)?;
        events.checked_ns = clock::now_ns();
        events.stretch_began_ns = events.checked_ns;
        Ok(events)
    }

    /// All of a user's processes share one allowance of locked memory. If it is short, the rings
    /// shrink together, so that the first CPUs leave some for the last.
    fn open_cpus(&mut self, cpus: &[u32]) -> Result<()> {
        let (wanted, least) = (self.ring_bytes, SMALLEST_RING_BYTES.max(page_size()));
        self.cpus = loop {
            match cpus.iter().map(|&cpu| self.open_cpu(cpu)).collect::<Result<_>>() {
                Err(error) if error.is::<RingRefused>() && self.ring_bytes > least => {
                    self.ring_bytes /= 2;
                }
                opened => break opened?,
            }
        };
        if self.ring_bytes < wanted {
            log::warn!(
                "locked memory is short, so each CPU's perf ring has {} KiB instead of {}; raise `ulimit -l`, or add CAP_IPC_LOCK",
                self.ring_bytes >> 10,
                wanted >> 10
            );
        }
        Ok(())
    }

    fn open_cpu(&self, cpu: u32) -> Result<CpuEvents> {
        let reporter = sys::open_event(reporter_attr(), cpu).context("cannot open a perf event")?;
        let ring = PerfRing::map(&reporter, self.ring_bytes).context(RingRefused)?;
        let mut sampler = None;
        if let Some((event, program)) = self.plan.event.as_ref().zip(self.program.as_ref())
            && self.plan.watches_cpu(cpu)
        {
            let mut attr = sampler_attr(event);
            if let Some(dither) = &self.dither {
                attr.__bindgen_anon_1.sample_period = dither.period_ns();
                // An idle CPU has no scheduler tick to reset the count by which the kernel throttles.
                attr.set_exclude_idle((!self.plan.filter.idle).into());
            }
            let opened = sys::open_event(attr, cpu).map_err(|error| explain(event, error))?;
            sys::start_event(&opened, program.as_fd(), &reporter)
                .context("cannot attach to a perf event")?;
            sampler = Some(opened);
        }
        Ok(CpuEvents { cpu, sampler, reporter, ring, enabled_ns: 0 })
    }

    /// When [`Self::vary_period`] next has something to do.
    pub fn next_change_ns(&self) -> u64 {
        self.dither
            .as_ref()
            .map_or(u64::MAX, |it| self.stretch_began_ns.saturating_add(it.stretch_ns()))
    }

    pub fn vary_period(&mut self) {
        let is_due = clock::now_ns() >= self.next_change_ns();
        let Some(dither) = self.dither.as_mut().filter(|_| is_due) else { return };
        dither.advance();
        for sampler in self.cpus.iter().filter_map(|events| events.sampler.as_ref()) {
            // The events of a CPU that has gone offline refuse.
            let _ = sys::set_period(sampler, dither.period_ns());
        }
        self.stretch_began_ns = clock::now_ns();
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.cpus.iter().map(|events| events.reporter.as_fd())
    }

    /// Every change up to this time has been read.
    pub fn read_until_ns(&self) -> u64 {
        self.read_until_ns
    }

    pub fn read(&mut self) -> Changes {
        let now = clock::now_ns();
        let mut lost_since_ns = self.lost_since_ns.take();
        let mut records = std::mem::take(&mut self.held_back);
        for CpuEvents { ring, .. } in &mut self.cpus {
            self.bytes.clear();
            ring.take(&mut self.bytes);
            // The kernel reports a loss only with the next record that fits, which can be too late.
            let was_full = self.bytes.len() + LARGEST_RECORD_BYTES > ring.capacity();
            let (mut complete_until, mut reported) = (self.read_until_ns, false);
            for record in records::parse(&self.bytes) {
                reported |= record.change == Change::Lost;
                if !reported && !was_full {
                    complete_until = record.time_ns;
                }
                records.push(record);
            }
            if was_full || reported {
                lost_since_ns = Some(lost_since_ns.unwrap_or(u64::MAX).min(complete_until));
            }
        }
        records.sort_by_key(|record| record.time_ns);
        self.held_back = records.split_off(records.partition_point(|record| record.time_ns <= now));
        if let Some(lost) = lost_since_ns {
            let describes_code = |change: &Change| {
                matches!(change, Change::Fork { .. } | Change::Exec { .. } | Change::Map { .. })
            };
            records.retain(|record| record.time_ns <= lost || !describes_code(&record.change));
        }
        self.read_until_ns = now;
        Changes { records, lost_since_ns }
    }

    /// Opens events on CPUs that have come online, or have gone and come back.
    pub fn follow_hotplug(&mut self) {
        let elapsed_ns = clock::now_ns() - self.checked_ns;
        let Ok(online) = read_cpu_list(&self.online_list) else { return };
        let online = BTreeSet::from_iter(online);
        self.cpus.retain_mut(|it| !online.contains(&it.cpu) || it.have_run_for(elapsed_ns));
        let covered = BTreeSet::from_iter(self.cpus.iter().map(|events| events.cpu));
        for &cpu in online.difference(&covered) {
            match self.open_cpu(cpu) {
                Ok(events) => {
                    log::debug!("CPU {cpu} came online");
                    self.cpus.push(events);
                    self.lost_since_ns = Some(self.read_until_ns);
                }
                Err(error) => log::debug!("CPU {cpu}: {error:#}"),
            }
        }
        self.checked_ns = clock::now_ns();
    }
}

/// On a large machine, the events would leave few of the usual 1,024 descriptors for files.
fn make_room_for(descriptors: u64) {
    let limit = getrlimit(Resource::Nofile);
    let wanted = (4 * descriptors).min(limit.maximum.unwrap_or(u64::MAX));
    if limit.current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
}

pub fn online_cpus() -> Result<Vec<u32>> {
    read_cpu_list(&open_online_list()?)
}

fn open_online_list() -> Result<File> {
    File::open(ONLINE_CPUS).map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => anyhow!("cannot read {ONLINE_CPUS}: {error}; mount /sys"),
        _ => anyhow::Error::new(error).context(format!("cannot read {ONLINE_CPUS}")),
    })
}

/// The list is as in `0-3,8`.
fn read_cpu_list(file: &File) -> Result<Vec<u32>> {
    let (mut bytes, mut cpus) = ([0; 4096], Vec::new());
    let length = file.read_at(&mut bytes, 0)?;
    for range in str::from_utf8(&bytes[..length])?.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(first.parse::<u32>()?..=last.parse()?);
    }
    Ok(cpus)
}

fn timed_attr((kind, config): (u32, u64)) -> perf::perf_event_attr {
    let mut attr = perf::perf_event_attr::default();
    (attr.type_, attr.config) = (kind, config);
    attr.sample_type = perf::PERF_SAMPLE_TIME.into();
    attr.set_sample_id_all(1);
    attr.set_use_clockid(1);
    attr.clockid = libc::CLOCK_MONOTONIC;
    attr
}

fn reporter_attr() -> perf::perf_event_attr {
    let mut attr = timed_attr((perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_DUMMY.into()));
    attr.read_format = perf::PERF_FORMAT_TOTAL_TIME_ENABLED.into();
    attr.set_mmap(1);
    attr.set_mmap2(1);
    attr.set_comm(1);
    attr.set_comm_exec(1);
    attr.set_task(1);
    // Wake at the first byte: new code over old must reach the kernel's cache at once.
    attr.set_watermark(1);
    attr.__bindgen_anon_2.wakeup_watermark = 1;
    attr
}

fn sampler_attr(event: &SampledEvent) -> perf::perf_event_attr {
    let mut attr = timed_attr(event.code);
    attr.set_disabled(1);
    attr.__bindgen_anon_1.sample_period = match event.pace {
        Pace::Period(period) => period,
        Pace::Hertz(hertz) => {
            attr.set_freq(1);
            hertz.into()
        }
    };
    attr
}

fn explain(event: &SampledEvent, error: io::Error) -> anyhow::Error {
    let name = &event.name;
    match error.raw_os_error() {
        Some(libc::ENOENT | libc::EOPNOTSUPP | libc::ENODEV)
            if event.code.0 != perf::PERF_TYPE_SOFTWARE =>
        {
            anyhow!(
                "this machine has no hardware counter for {name}, as is usual in a virtual machine; use -e cpu-clock"
            )
        }
        _ => anyhow::Error::new(error).context(format!("cannot open the perf event {name}")),
    }
}
