//! Loads the eBPF object, fitted to this kernel and this plan.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, bail};
use aya::maps::{HashMap, Map, MapData, ProgramArray, RingBuf};
use aya::programs::{Iter, PerfEvent, ProgramFd, RawTracePoint, UProbe};
use aya::{Btf, Ebpf, EbpfLoader, VerifierLogLevel};
use aya_log::EbpfLogger;
use bytemuck::Pod;
use profiler_common::scratch;
use profiler_common::settings::{PIDS_PER_BLOCK, Settings, cgroup_key, mark};
use profiler_common::wait::Overflow;

use super::links::{Linking, Relinked};
use super::sizes::Sizes;
use super::sys::{self, AllAtomic, HashTable, SharedArray};
use super::{Plan, Tracepoint, btf, features, object};

const KERNEL_BTF: &str = "/sys/kernel/btf/vmlinux";
const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;
const PID_MAX_LIMIT: u32 = 1 << 22;
/// The processes that hold blocks, and again the threads that are in a chosen call.
const MOST_HEAP_TASKS: u64 = 8192;

pub type Log = EbpfLogger<&'static dyn log::Log>;

/// Everything here goes when its descriptors close, so even `kill -9` leaves nothing behind.
pub struct Programs {
    ebpf: Ebpf,
    /// If there is one, it loads the programs for uprobes.
    pub relinked: Option<Relinked>,
    /// Where a thread that has waited is first seen to run again, on this kernel.
    pub resume: Tracepoint,
}

impl Programs {
    pub fn load(plan: &Plan, sizes: &Sizes, possible_cpus: u32) -> Result<Self> {
        let settings = settings(plan, sizes, possible_cpus)?;
        let log_level: u8 = if log::max_level() == log::Level::Trace { u8::MAX } else { 0 };
        let filter = &plan.filter;
        let listed = filter.pids.iter().map(|&(pid, _)| pid).max().unwrap_or(0);
        // Only children are ever marked later.
        let has_children = filter.launches || filter.follows_children();
        let pids = if has_children { pid_max() } else { listed.min(PID_MAX_LIMIT) + 1 };
        let heap_tasks = if plan.heap.is_some() { MOST_HEAP_TASKS } else { 1 };
        let mut loader = loader_without_btf();
        loader
            .verifier_log_level(VerifierLogLevel::DEBUG | VerifierLogLevel::STATS)
            .override_global("SETTINGS", bytemuck::bytes_of(&settings), true)
            .override_global("AYA_LOG_LEVEL", &log_level, true);
        for (name, size) in [
            ("CACHE", sizes.mapping_blocks + sizes.rule_blocks),
            ("CPUS", u64::from(possible_cpus) + 1),
            // The task iterator's space comes after those of the CPUs.
            (
                "SCRATCH",
                u64::from(possible_cpus * settings.scratch_per_cpu) + u64::from(plan.follows_waits),
            ),
            ("PID_MARKS", pids.div_ceil(PIDS_PER_BLOCK).into()),
            ("NAME_MARKS", (filter.names.len() + filter.cgroup_ids.len() + 1) as u64),
            ("THREADS", sizes.thread_buckets),
            ("OVERFLOW", if plan.follows_waits { (1 << Overflow::THREAD_BITS) / 64 } else { 1 }),
            ("SEEN", sizes.seen_entries / 2),
            ("COUNTS_0", sizes.count_entries),
            ("COUNTS_1", sizes.count_entries),
            ("CALLERS", sizes.call_entries),
            ("HELD", sizes.call_entries),
            ("BLOCKS", sizes.block_entries),
            ("OWNERS", heap_tasks),
            ("PENDING", heap_tasks),
            ("HISTOGRAMS", plan.call_names.len().max(1) as u64),
            ("STACKS", sizes.stack_ring_bytes),
            ("COPIES", sizes.copy_ring_bytes),
            ("AYA_LOGS", if log_level == 0 { 4096 } else { 1 << 20 }),
        ] {
            loader.map_max_entries(name, size as u32);
        }
        let mut ebpf =
            loader.load(&object::fitted_to(plan)?).context("cannot create the eBPF maps")?;

        let names = ebpf.map_mut("NAME_MARKS").context("no map NAME_MARKS")?;
        let mut names = HashMap::<_, [u64; 2], u8>::try_from(names)?;
        let cgroups = filter.cgroup_ids.iter().map(|&id| (cgroup_key(id), mark::PROCESS));
        for (name, marks) in filter.names.iter().copied().chain(cgroups) {
            names.insert(name.0, marks | names.get(&name.0, 0).unwrap_or(0), 0)?;
        }
        let resume = match settings.resumes_at_call_return {
            0 => Tracepoint { name: "sched_exit_tp", program: "on_resume" },
            _ => Tracepoint { name: "sys_exit", program: "on_call_return" },
        };
        let relinked =
            Relinked::new(&ebpf, plan.linking()).context("cannot link the eBPF object")?;
        Ok(Self { ebpf, relinked, resume })
    }

    fn program<'a, T>(&'a mut self, name: &str) -> Result<&'a mut T>
    where
        &'a mut T: TryFrom<&'a mut aya::programs::Program, Error = aya::programs::ProgramError>,
    {
        Ok(self.ebpf.program_mut(name).with_context(|| format!("no program {name}"))?.try_into()?)
    }

    pub fn attach(&mut self, name: &str, tracepoint: &str) -> Result<()> {
        self.load_unattached(name)?;
        self.attach_loaded(name, tracepoint)
    }

    pub fn attach_loaded(&mut self, name: &str, tracepoint: &str) -> Result<()> {
        let program: &mut RawTracePoint = self.program(name)?;
        program.attach(tracepoint).with_context(|| format!("cannot attach to {tracepoint}"))?;
        Ok(())
    }

    pub fn load_for_events(&mut self, name: &str) -> Result<ProgramFd> {
        let program: &mut PerfEvent = self.program(name)?;
        program.load().with_context(|| format!("cannot load the eBPF program {name}"))?;
        Ok(program.fd()?.try_clone()?)
    }

    /// Many probes share one program, which is loaded for the first.
    pub fn load_for_probes(&mut self, name: &str) -> Result<ProgramFd> {
        let program: &mut UProbe = self.program(name)?;
        if program.fd().is_err() {
            program.load().with_context(|| format!("cannot load the eBPF program {name}"))?;
        }
        Ok(program.fd()?.try_clone()?)
    }

    pub fn load_unattached(&mut self, name: &str) -> Result<ProgramFd> {
        let program: &mut RawTracePoint = self.program(name)?;
        program.load().with_context(|| format!("cannot load the eBPF program {name}"))?;
        Ok(program.fd()?.try_clone()?)
    }

    /// Puts a program in one of the tables that others call through.
    pub fn make_callable(&mut self, table: &str, index: u32, program: &ProgramFd) -> Result<()> {
        let map = self.ebpf.map_mut(table).with_context(|| format!("no map {table}"))?;
        Ok(ProgramArray::try_from(map)?.set(index, program, 0)?)
    }

    pub fn load_iterators(&mut self, names: &[&str]) -> Result<()> {
        if !names.is_empty() {
            let btf = Btf::from_sys_fs()?;
            for name in names {
                let loaded = self.program::<Iter>(name)?.load("task", &btf);
                loaded.with_context(|| format!("cannot load the eBPF program {name}"))?;
            }
        }
        Ok(())
    }

    /// Runs an iterator over every task, and returns what it wrote.
    pub fn iterate(&mut self, name: &str) -> Result<Vec<u8>> {
        let program: &mut Iter = self.program(name)?;
        let link = program.attach()?;
        let mut file = program.take_link(link)?.into_file()?;
        let mut output = Vec::new();
        loop {
            match file.read_to_end(&mut output) {
                // The kernel pauses after a million tasks in a row that wrote nothing.
                Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
                result => return Ok(result.map(|_| output)?),
            }
        }
    }

    pub fn shared_array<T: AllAtomic>(&self, name: &str) -> Result<SharedArray<T>> {
        let Some(Map::Array(array)) = self.ebpf.map(name) else { bail!("no array {name}") };
        let info = array.info()?;
        let (stride, len) = (info.value_size() as usize, info.max_entries() as usize);
        SharedArray::map(array.fd().as_fd(), stride, len)
            .with_context(|| format!("cannot map {name}"))
    }

    /// The map must stay open for as long as programs may be loaded.
    pub fn take_hash_map<K: Pod, V: Pod>(&mut self, name: &str) -> Result<HashTable<K, V>> {
        let Some(Map::HashMap(map)) = self.ebpf.take_map(name) else { bail!("no map {name}") };
        Ok(HashTable::new(map)?)
    }

    pub fn take_ring(&mut self, name: &str) -> Result<RingBuf<MapData>> {
        Ok(self.ebpf.take_map(name).with_context(|| format!("no ring {name}"))?.try_into()?)
    }

    pub fn take_log(&mut self) -> Result<Log> {
        Ok(EbpfLogger::init(&mut self.ebpf)?)
    }
}

/// aya's loader starts by parsing all the kernel's BTF, for relocations that we do not have. That
/// would be half of our start-up, and our peak of memory. It has no switch, but it goes on without
/// if the file cannot be opened. So it is made on a thread of its own, which may open no file.
fn loader_without_btf<'a>() -> EbpfLoader<'a> {
    let mut loader = std::thread::scope(|scope| {
        let make = || {
            // Without seccomp, the start is only slower.
            sys::forbid_opening_files().unwrap_or_else(|error| log::debug!("seccomp: {error}"));
            EbpfLoader::new()
        };
        let thread = std::thread::Builder::new().spawn_scoped(scope, make);
        thread.ok().and_then(|thread| thread.join().ok()).unwrap_or_default()
    });
    loader.btf(None);
    loader
}

fn settings(plan: &Plan, sizes: &Sizes, possible_cpus: u32) -> Result<Settings> {
    let file = File::open(KERNEL_BTF).with_context(|| format!("cannot read {KERNEL_BTF}"))?;
    let examine = |bytes: &[u8]| {
        let btf = btf::of_kernel(bytes)?;
        features::check(&btf, plan)?;
        anyhow::Ok((btf::offsets(&btf)?, btf.has_typedef("btf_trace_sched_exit_tp")))
    };
    let (offsets, has_resume_tracepoint) = match sys::map_kernel_btf(&file) {
        Ok(bytes) => examine(&bytes)?,
        Err(_) => examine(&std::fs::read(KERNEL_BTF)?)?,
    };
    let filter = &plan.filter;
    Ok(Settings {
        tick_ns: plan.tick_ns().unwrap_or(0),
        min_wait_ns: plan.min_wait_ns,
        min_call_ns: plan.min_call_ns,
        hits_per_sample: plan.hits_per_sample,
        heap_period: plan.heap.map_or(0, |heap| heap.period),
        copy_ring_bytes: sizes.copy_ring_bytes,
        stack_ring_bytes: sizes.stack_ring_bytes,
        early_drain_entries: sizes.count_entries / 2,
        seen_mask: sizes.seen_entries as u32 / 2 - 1,
        thread_bucket_mask: sizes.thread_buckets as u32 - 1,
        possible_cpus,
        scratch_per_cpu: if plan.can_be_preempted { scratch::MOST_PER_CPU as u32 } else { 1 },
        pid_namespace: pid_namespace()?.unwrap_or(0),
        launcher: if filter.launches { std::process::id() } else { 0 },
        whole_machine: filter.is_whole_machine().into(),
        filters_by_pid: filter.uses_pids().into(),
        filters_by_name: (!filter.names.is_empty()).into(),
        filters_by_cgroup: (!filter.cgroup_ids.is_empty()).into(),
        includes_idle: filter.idle.into(),
        labels_cgroups: plan.labels_cgroups.into(),
        user_stacks: plan.user_stacks.into(),
        kernel_stacks: plan.kernel_stacks.into(),
        frame_pointers_only: plan.frame_pointers_only.into(),
        reads_runtimes: plan.reads_runtimes.into(),
        script_lines: plan.script_lines.into(),
        wall_time: (plan.event.is_some() && plan.follows_waits).into(),
        locks_only: plan.locks_only.into(),
        times_calls: plan.times_calls().into(),
        has_uprobes: plan.has_uprobes().into(),
        labels_locks: plan.labels_locks.into(),
        labels_wakers: plan.labels_wakers.into(),
        resumes_at_call_return: (!has_resume_tracepoint).into(),
        has_sessions: (plan.linking() == Linking::Sessions).into(),
        page_bytes: rustix::param::page_size() as u32,
        offsets,
    })
}

/// The inode of our pid namespace, unless it is the initial one.
pub fn pid_namespace() -> Result<Option<u32>> {
    let inode =
        std::fs::metadata("/proc/self/ns/pid").context("cannot read /proc; mount it")?.ino();
    Ok((inode != INITIAL_PID_NAMESPACE).then_some(inode as u32))
}

fn pid_max() -> u32 {
    let text = std::fs::read_to_string("/proc/sys/kernel/pid_max").unwrap_or_default();
    // Leaves room for the limit to be raised, and for pids from before it was lowered.
    text.trim().parse().unwrap_or(PID_MAX_LIMIT).saturating_mul(8).min(PID_MAX_LIMIT)
}
