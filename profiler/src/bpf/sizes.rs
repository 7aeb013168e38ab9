//! How large the maps and rings are.

use profiler_common::cache::{self, MOST_BLOCKS};
use profiler_common::count::{Count, CountKey};
use profiler_common::heap::{Block, BlockKey};
use profiler_common::wait::Bucket;

use super::Plan;

const KIB: u64 = 1024;
const MIB: u64 = 1024 * KIB;
/// The size of an entry, with the kernel's own header and bucket.
const COUNT_ENTRY_BYTES: u64 = (size_of::<CountKey>() + size_of::<Count>() + 64) as u64;
const BLOCK_ENTRY_BYTES: u64 = (size_of::<BlockKey>() + size_of::<Block>() + 64) as u64;
const CACHE_BLOCK_BYTES: u64 = size_of::<cache::Block>() as u64;
/// The rules for all of a file take up to about this share of its code.
const CODE_BYTES_PER_RULE_BYTE: u64 = 4;

/// The rings, `seen_entries` and `thread_buckets` are powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    pub count_entries: u64,
    /// For the threads that make timed calls, and again for the samples in their open calls.
    pub call_entries: u64,
    /// For the heap's chosen allocations that are still held.
    pub block_entries: u64,
    pub seen_entries: u64,
    pub thread_buckets: u64,
    pub stack_ring_bytes: u64,
    pub copy_ring_bytes: u64,
    /// Each CPU has a ring of this size.
    pub record_ring_bytes: u64,
    /// The cache's two shares.
    pub mapping_blocks: u64,
    pub rule_blocks: u64,
}

impl Sizes {
    pub fn new(plan: &Plan, cpus: u64) -> Self {
        let fitted = Self::fitted(plan, cpus);
        let Some(wanted) = plan.buffer_bytes else { return fitted };
        let ratio = wanted as f64 / fitted.total_bytes(cpus) as f64;
        let scaled = |size: u64, least, most| ((size as f64 * ratio) as u64).clamp(least, most);
        // The nearest power of two.
        let rounded = |size: u64, least, most| 1 << (scaled(size, least, most) * 4 / 3).ilog2();
        Self {
            count_entries: scaled(fitted.count_entries, 16, 1 << 22),
            call_entries: scaled(
                fitted.call_entries,
                1,
                if plan.times_calls() { 1 << 22 } else { 1 },
            )
            .max(fitted.call_entries.min(16)),
            block_entries: match plan.heap {
                Some(_) => scaled(fitted.block_entries, 64, 1 << 24),
                None => 1,
            },
            seen_entries: rounded(fitted.seen_entries, 64, 1 << 24),
            thread_buckets: rounded(
                fitted.thread_buckets,
                1,
                if plan.follows_waits { 1 << 19 } else { 1 },
            ),
            stack_ring_bytes: rounded(fitted.stack_ring_bytes, 4 * KIB, 1024 * MIB),
            copy_ring_bytes: rounded(fitted.copy_ring_bytes, 4 * KIB, 1024 * MIB),
            record_ring_bytes: rounded(fitted.record_ring_bytes, 8 * KIB, 64 * MIB),
            // The cache only grows: a small one would cost time, and save little.
            mapping_blocks: scaled(fitted.mapping_blocks, fitted.mapping_blocks, MOST_BLOCKS / 4),
            rule_blocks: scaled(fitted.rule_blocks, fitted.rule_blocks, MOST_BLOCKS / 4 * 3),
        }
    }

    fn fitted(plan: &Plan, cpus: u64) -> Self {
        // Ticks cannot make more entries between two drains than there are ticks.
        let ticks_a_second =
            plan.tick_ns().filter(|_| !plan.follows_waits).map(|ns| 1_000_000_000 / ns);
        let is_slow_clock = ticks_a_second.is_some_and(|it| it <= 1000);
        // No new process will bring a burst of new code.
        let is_quiet = is_slow_clock && plan.code_bytes.is_some();
        let (wanted_counts, least_counts) = match ticks_a_second {
            Some(ticks) if is_quiet => (cpus * ticks / 2, 1024),
            _ => (2 * cpus * ticks_a_second.unwrap_or(4096), 2048),
        };
        let for_code = |share: u64| {
            plan.code_bytes.map_or(u64::MAX, |bytes| bytes.div_ceil(share * CACHE_BLOCK_BYTES))
        };
        Self {
            count_entries: wanted_counts.clamp(least_counts, (4096 * cpus).clamp(16_384, 65_536)),
            call_entries: if plan.times_calls() { (2048 * cpus).clamp(8192, 65_536) } else { 1 },
            block_entries: if plan.heap.is_some() { 128 * KIB } else { 1 },
            seen_entries: (cpus * 8 * KIB)
                .clamp(if is_quiet { 16 * KIB } else { 64 * KIB }, 256 * KIB)
                .next_power_of_two(),
            thread_buckets: match (plan.follows_waits, plan.filter.is_whole_machine()) {
                (false, _) => 1,
                (true, false) => 4096,
                (true, true) => 8192,
            },
            stack_ring_bytes: (cpus * 256 * KIB)
                .clamp(if ticks_a_second.is_some() { MIB / 2 } else { MIB }, 8 * MIB)
                .next_power_of_two(),
            // Switches, faults and probes come in bursts, and so do their misses.
            copy_ring_bytes: (cpus * MIB)
                .clamp(if is_slow_clock { 2 * MIB } else { 4 * MIB }, 32 * MIB)
                .next_power_of_two(),
            // The more CPUs there are, the smaller is each one's part of a burst of forks.
            record_ring_bytes: (16 * MIB / cpus)
                .clamp(128 * KIB, if is_quiet { 128 * KIB } else { 512 * KIB })
                .next_power_of_two(),
            mapping_blocks: for_code(32).clamp(1, 8),
            rule_blocks: for_code(CODE_BYTES_PER_RULE_BYTE).clamp(4, 32),
        }
    }

    pub fn total_bytes(&self, cpus: u64) -> u64 {
        2 * (self.count_entries + self.call_entries) * COUNT_ENTRY_BYTES
            + self.block_entries * BLOCK_ENTRY_BYTES
            + self.seen_entries * 8
            + self.thread_buckets * size_of::<Bucket>() as u64
            + self.stack_ring_bytes
            + self.copy_ring_bytes
            + self.record_ring_bytes * cpus
    }
}
