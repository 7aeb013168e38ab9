//! One program in one process: from a fork or an exec to the next exec, or the exit.

use std::sync::Arc;

use super::address_space::AddressSpace;
use crate::binaries::{JitProcess, KnownCode};

#[derive(Default)]
pub struct Program {
    /// 0 if it began before we looked.
    pub born_ns: u64,
    pub ended_ns: Option<u64>,
    /// 0 if unknown.
    pub parent: u32,
    /// The kernel's name for it, once it has been sampled.
    pub key: Option<u64>,
    pub space: AddressSpace,
    /// Whether `space` has every mapping, rather than only those made while we looked.
    pub is_complete: bool,
    pub next_proc_read_ns: u64,
    /// How many mappings it had when they were last checked against `/proc`.
    pub checked_mappings: usize,
    /// How many of its walks user space has finished.
    pub walks: u64,
    pub anonymous_code: AnonymousCode,
}

#[derive(Clone, Default)]
pub struct AnonymousCode {
    pub process: Option<Arc<JitProcess>>,
    /// The code id of each 4 GiB that holds some, by the upper half of its addresses.
    pub spans: Vec<(u32, KnownCode)>,
}

/// The programs that a pid has had lately, oldest first.
#[derive(Default)]
pub struct History(pub Vec<Program>);

impl History {
    pub fn current(&mut self) -> Option<&mut Program> {
        self.0.last_mut().filter(|program| program.ended_ns.is_none())
    }

    /// The index of the program that a sample belongs to. Records may have been lost, so the
    /// kernel's key has the last word: a program never stands for two keys.
    pub fn find_or_add(&mut self, key: u64, started_ns: u64, time_ns: u64) -> usize {
        let was_running = |program: &Program| {
            program.born_ns <= time_ns && program.ended_ns.is_none_or(|end| time_ns < end)
        };
        let is_unclaimed = |program: &Program| {
            program.key.is_none() && (program.born_ns == 0 || program.born_ns >= started_ns)
        };
        let fits = |program: &Program| {
            was_running(program) && (program.key == Some(key) || is_unclaimed(program))
        };
        let index = self.0.iter().rposition(fits).unwrap_or_else(|| {
            let index = self.0.partition_point(|program| program.born_ns <= time_ns);
            let ended_ns = self.0.get(index).map(|next| next.born_ns);
            let mut born_ns = 0;
            if let Some(previous) = self.0[..index].last_mut() {
                born_ns = time_ns.min(*previous.ended_ns.get_or_insert(time_ns));
            }
            self.0.insert(index, Program { born_ns, ended_ns, ..Program::default() });
            index
        });
        self.0[index].key = Some(key);
        index
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_from_before_an_exec_is_not_the_new_programs() {
        let mut history = History(vec![Program { born_ns: 50, ..Program::default() }]);
        assert_eq!(history.find_or_add(1, 5, 40), 0);
        assert_eq!(history.0[0].ended_ns, Some(50));
        assert_eq!(history.find_or_add(2, 5, 60), 1);
        assert_eq!(history.0.len(), 2);
    }

    #[test]
    fn a_new_key_is_a_new_program_even_without_a_record() {
        let mut history = History::default();
        assert_eq!([1, 1, 2].map(|key| history.find_or_add(key, 5, 40 + key)), [0, 0, 1]);
        assert_eq!(history.0[0].ended_ns, Some(42));
    }
}
