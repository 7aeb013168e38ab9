//! perf's hardware, software, cache and raw events.

use perf_event_open_sys::bindings as perf;

use super::EventSource;

/// The events that `--help` and completions offer.
pub const USUAL_EVENTS: [&str; 9] = [
    "cpu-clock",
    "cycles",
    "instructions",
    "cache-misses",
    "branch-misses",
    "page-faults",
    "major-faults",
    "context-switches",
    "cpu-migrations",
];

// With a fixed period, samples are in proportion to events; at a fixed rate, to time. The periods
// are prime, so as not to keep step with a loop.
const BY_TIME: Option<u64> = None;
const EACH: Option<u64> = Some(1);
const RARE: Option<u64> = Some(20_011);
const COMMON: Option<u64> = Some(1_000_003);

/// A name, perf's `config`, and the usual period.
type Row = (&'static str, u32, Option<u64>);

const SOFTWARE: [Row; 10] = [
    ("cpu-clock", perf::PERF_COUNT_SW_CPU_CLOCK, BY_TIME),
    ("task-clock", perf::PERF_COUNT_SW_TASK_CLOCK, BY_TIME),
    ("page-faults", perf::PERF_COUNT_SW_PAGE_FAULTS, EACH),
    ("minor-faults", perf::PERF_COUNT_SW_PAGE_FAULTS_MIN, EACH),
    ("major-faults", perf::PERF_COUNT_SW_PAGE_FAULTS_MAJ, EACH),
    ("context-switches", perf::PERF_COUNT_SW_CONTEXT_SWITCHES, EACH),
    ("cgroup-switches", perf::PERF_COUNT_SW_CGROUP_SWITCHES, EACH),
    ("cpu-migrations", perf::PERF_COUNT_SW_CPU_MIGRATIONS, EACH),
    ("alignment-faults", perf::PERF_COUNT_SW_ALIGNMENT_FAULTS, EACH),
    ("emulation-faults", perf::PERF_COUNT_SW_EMULATION_FAULTS, EACH),
];

const HARDWARE: [Row; 10] = [
    ("cycles", perf::PERF_COUNT_HW_CPU_CYCLES, BY_TIME),
    ("ref-cycles", perf::PERF_COUNT_HW_REF_CPU_CYCLES, BY_TIME),
    ("bus-cycles", perf::PERF_COUNT_HW_BUS_CYCLES, BY_TIME),
    ("stalled-cycles-frontend", perf::PERF_COUNT_HW_STALLED_CYCLES_FRONTEND, COMMON),
    ("stalled-cycles-backend", perf::PERF_COUNT_HW_STALLED_CYCLES_BACKEND, COMMON),
    ("instructions", perf::PERF_COUNT_HW_INSTRUCTIONS, Some(4_000_037)),
    ("branches", perf::PERF_COUNT_HW_BRANCH_INSTRUCTIONS, COMMON),
    ("branch-misses", perf::PERF_COUNT_HW_BRANCH_MISSES, RARE),
    ("cache-references", perf::PERF_COUNT_HW_CACHE_REFERENCES, Some(100_003)),
    ("cache-misses", perf::PERF_COUNT_HW_CACHE_MISSES, RARE),
];

const ALIASES: [(&str, &str); 7] = [
    ("cpu-cycles", "cycles"),
    ("faults", "page-faults"),
    ("cs", "context-switches"),
    ("migrations", "cpu-migrations"),
    ("branch-instructions", "branches"),
    ("idle-cycles-frontend", "stalled-cycles-frontend"),
    ("idle-cycles-backend", "stalled-cycles-backend"),
];

/// The name for all accesses, the name for misses, and perf's number.
type Operation = (&'static str, &'static str, u32);

const LOAD: Operation = ("loads", "load-misses", perf::PERF_COUNT_HW_CACHE_OP_READ);
const STORE: Operation = ("stores", "store-misses", perf::PERF_COUNT_HW_CACHE_OP_WRITE);
const PREFETCH: Operation =
    ("prefetches", "prefetch-misses", perf::PERF_COUNT_HW_CACHE_OP_PREFETCH);

/// Each cache has its operations, and the usual period for all its accesses.
const CACHES: [(Row, &[Operation]); 7] = [
    (("L1-dcache", perf::PERF_COUNT_HW_CACHE_L1D, COMMON), &[LOAD, STORE, PREFETCH]),
    (("L1-icache", perf::PERF_COUNT_HW_CACHE_L1I, COMMON), &[LOAD, PREFETCH]),
    (("LLC", perf::PERF_COUNT_HW_CACHE_LL, RARE), &[LOAD, STORE, PREFETCH]),
    (("dTLB", perf::PERF_COUNT_HW_CACHE_DTLB, COMMON), &[LOAD, STORE, PREFETCH]),
    (("iTLB", perf::PERF_COUNT_HW_CACHE_ITLB, COMMON), &[LOAD]),
    (("branch", perf::PERF_COUNT_HW_CACHE_BPU, COMMON), &[LOAD]),
    (("node", perf::PERF_COUNT_HW_CACHE_NODE, RARE), &[LOAD, STORE, PREFETCH]),
];

/// Every event that has a name.
pub fn all() -> Vec<(String, EventSource)> {
    let mut all = Vec::new();
    let mut add = |name, kind, config: u32, usual_period| {
        all.push((name, EventSource::Perf { kind, config: config.into(), usual_period }));
    };
    for (kind, rows) in [(perf::PERF_TYPE_SOFTWARE, SOFTWARE), (perf::PERF_TYPE_HARDWARE, HARDWARE)]
    {
        for (name, config, period) in rows {
            add(name.to_owned(), kind, config, period);
        }
    }
    for ((cache, id, period), operations) in CACHES {
        for (accesses, misses, operation) in operations {
            let config = id | operation << 8;
            let miss = perf::PERF_COUNT_HW_CACHE_RESULT_MISS << 16;
            add(format!("{cache}-{accesses}"), perf::PERF_TYPE_HW_CACHE, config, period);
            add(format!("{cache}-{misses}"), perf::PERF_TYPE_HW_CACHE, config | miss, RARE);
        }
    }
    all
}

/// The event, with the name that reports use for it.
pub fn find(name: &str) -> Option<(String, EventSource)> {
    let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, usual)| usual);
    all().into_iter().find(|(known, _)| known == name).or_else(|| {
        let digits = name.strip_prefix("r0x").or(name.strip_prefix('r'))?;
        let config = u64::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))?;
        let source = EventSource::Perf { kind: perf::PERF_TYPE_RAW, config, usual_period: BY_TIME };
        Some((name.to_owned(), source))
    })
}
