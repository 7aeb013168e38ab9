//! The clock that the programs and perf's records use.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_gettime};

/// The kernel's monotonic time, in nanoseconds.
pub fn now_ns() -> u64 {
    // In a time namespace our own monotonic clock is shifted, and the kernel's is not.
    static SHIFT_NS: LazyLock<i64> = LazyLock::new(|| {
        let offsets = std::fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
        let line = offsets.lines().find_map(|line| line.strip_prefix("monotonic"));
        let numbers =
            line.unwrap_or_default().split_whitespace().filter_map(|n| n.parse::<i64>().ok());
        numbers.zip([1_000_000_000, 1]).map(|(number, unit)| number * unit).sum()
    });
    let now = clock_gettime(ClockId::Monotonic);
    (now.tv_sec * 1_000_000_000 + now.tv_nsec - *SHIFT_NS) as u64
}

pub fn wall_time(monotonic_ns: u64) -> SystemTime {
    let age = Duration::from_nanos(now_ns().saturating_sub(monotonic_ns));
    SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH)
}

/// `expected`, unless the wall clock has been set, or the machine suspended, since it was worked out.
pub fn resynchronised(expected: SystemTime, monotonic_ns: u64) -> SystemTime {
    let actual = wall_time(monotonic_ns);
    let drift = actual.duration_since(expected).unwrap_or_else(|behind| behind.duration());
    if drift < Duration::from_millis(500) { expected } else { actual }
}
