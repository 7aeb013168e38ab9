//! Tells a thread that is blocked for good from one whose work is merely long.

use std::path::Path;

/// NFS wakes a thread for each retry. Waits with no more between them may last this much longer.
const PATIENCE_FOR_RETRIES: u32 = 6;
const MOST_RETRY_WAKES_A_SECOND: u64 = 2;

/// The serial number of the wait that a thread is blocked in, given its folder in `/proc`.
pub fn current_wait(thread: &Path) -> Option<u64> {
    let status = std::fs::read_to_string(thread.join("status")).ok()?;
    let field = |key| status.lines().find_map(|line| Some(line.strip_prefix(key)?.trim()));
    field("State:")?.starts_with(['D', 'S']).then_some(())?;
    field("voluntary_ctxt_switches:")?.parse().ok()
}

/// For how many seconds a thread has been blocked.
#[derive(Default)]
pub struct Stall {
    last_wait: Option<u64>,
    in_one_wait: u32,
    in_retries: u32,
}

impl Stall {
    /// `wait` is as from [`current_wait`].
    pub fn add_second(&mut self, wait: Option<u64>) {
        let wakes = wait.zip(self.last_wait).map(|(now, before)| now.wrapping_sub(before));
        let count = |seconds, most_wakes| match wakes {
            Some(wakes) if wakes <= most_wakes => seconds + 1,
            _ => 1,
        };
        self.in_one_wait = count(self.in_one_wait, 0);
        self.in_retries = count(self.in_retries, MOST_RETRY_WAKES_A_SECOND);
        self.last_wait = wait;
    }

    pub fn beyond(&self, patience: u32) -> Option<u32> {
        (self.in_one_wait >= patience || self.in_retries >= PATIENCE_FOR_RETRIES * patience)
            .then_some(self.in_retries)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_wait_or_endless_retries_are_a_stall_but_long_work_is_not() {
        let gives_up_after = |wait_at: fn(u64) -> Option<u64>| {
            let mut stall = Stall::default();
            (1..1000).find(|&second| {
                stall.add_second(wait_at(second));
                stall.beyond(5).is_some()
            })
        };
        assert_eq!(gives_up_after(|_| Some(7)), Some(5));
        assert_eq!(gives_up_after(|second| Some(second / 3)), Some(30));
        assert_eq!(gives_up_after(|second| Some(second * 20)), None);
        assert_eq!(gives_up_after(|_| None), None);
    }
}
