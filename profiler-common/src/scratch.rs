//! Decides which program gets which of a CPU's scratch spaces.
//!
//! A program can be interrupted in two ways. One that starts *inside* it, in the same task, may have
//! fired within the locks of our own rings and maps, and would deadlock on them: it is turned away.
//! One that runs because the first was *preempted* is safe, since no spinlock is held across a
//! switch: it takes another space.

use crate::word::Word;

/// Room for two preempted programs, the switch away from a third, and that third itself.
pub const MOST_PER_CPU: usize = 4;

/// Who holds a scratch space. It is never 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holder(u64);

impl Holder {
    const HELD: u64 = 1;
    const SWITCH: u64 = 2;

    /// `is_switch` says that the scheduler is taking the task off the CPU, wherever it was.
    #[inline(always)]
    pub const fn new(global_tid: u32, is_switch: bool) -> Self {
        Self((global_tid as u64) << 2 | if is_switch { Self::SWITCH } else { 0 } | Self::HELD)
    }
}

/// The state of one CPU's scratch spaces.
#[derive(Default)]
#[repr(C)]
pub struct Spaces {
    /// A [`Holder`], or 0. A program takes a space before it reads the
    /// [`Phase`](crate::control::Phase). So once user space has flipped the phase, and has then
    /// seen each space free or released, the old count map is complete.
    pub holders: [Word; MOST_PER_CPU],
    pub releases: [Word; MOST_PER_CPU],
}

impl Spaces {
    /// Takes one of the first `count` spaces, and returns its index. One is enough where no program
    /// can be preempted, and `holder` then need not name its task.
    #[inline(always)]
    pub fn take(&self, holder: Holder, count: usize) -> Option<usize> {
        if count > 1 && holder.0 & Holder::SWITCH == 0 {
            let is_same_task = |held: &Word| held.get() & !Holder::SWITCH == holder.0;
            if self.holders.iter().any(is_same_task) {
                return None;
            }
        }
        (0..MOST_PER_CPU)
            .find(|&index| index < count && self.holders[index].exchange_if(0, holder.0) == 0)
    }

    #[inline(always)]
    pub fn release(&self, index: usize) {
        let index = index % MOST_PER_CPU;
        self.releases[index].set(self.releases[index].get().wrapping_add(1));
        self.holders[index].set(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_preempted_program_keeps_its_space_and_holds_up_no_other() {
        let spaces = Spaces::default();
        let take = |tid, is_switch| spaces.take(Holder::new(tid, is_switch), MOST_PER_CPU);
        assert_eq!(take(7, false), Some(0));
        assert_eq!(take(7, true), Some(1), "the switch that preempts it");
        spaces.release(1);
        assert_eq!(take(8, false), Some(1), "a probe in the next task");
        // The first task runs again, and finishes.
        spaces.release(0);
        assert_eq!(take(8, false), None, "a lock inside the second task's probe");
        assert_eq!(take(0, false), Some(0), "a tick in the idle task");
    }

    #[test]
    fn no_space_has_two_holders_and_no_program_runs_inside_another() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in 1..=MOST_PER_CPU {
            let spaces = Spaces::default();
            let mut tasks = [None::<u32>; MOST_PER_CPU];
            for _ in 0..2000 {
                let (tid, is_switch) = (random.u32(..6), random.u8(..4) == 0);
                let is_inside = !is_switch && tasks.contains(&Some(tid));
                let is_full = tasks[..count].iter().all(Option::is_some);
                let taken = spaces.take(Holder::new(tid, is_switch), count);
                assert_eq!(taken.is_none(), is_inside || is_full);
                if let Some(index) = taken {
                    assert_eq!(tasks[index].replace(tid), None);
                }
                let index = random.usize(..2 * count);
                if tasks.get_mut(index).and_then(Option::take).is_some() {
                    spaces.release(index);
                }
            }
        }
    }
}
