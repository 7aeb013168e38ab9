//! The share of each source line of one function.

use std::collections::BTreeMap;

use super::{FrameKind, Function, Profile, Tally};

/// Line 0 holds the samples whose line is not known.
#[derive(Debug, Default)]
pub struct SourceLines {
    pub whole: Shares,
    pub by_number: BTreeMap<u32, Shares>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Shares {
    /// The samples whose innermost code is here.
    pub own: Tally,
    /// The samples that pass through here, each counted once.
    pub total: Tally,
}

/// The lines of the functions that `is_wanted` picks, by the function's name and its source file.
pub fn of_functions(
    profile: &Profile,
    is_wanted: impl Fn(&Function) -> bool,
) -> BTreeMap<(&str, &str), SourceLines> {
    let is_wanted: Vec<_> =
        profile.functions.iter().map(|it| it.kind != FrameKind::Waker && is_wanted(it)).collect();
    let mut found = BTreeMap::<_, SourceLines>::new();
    let stacks = profile.stacks.iter().zip(profile.tallies_by_stack());
    for (stack, tally) in stacks.filter(|&(_, tally)| tally != Tally::default()) {
        let own = profile.own_frame(stack);
        let mut seen = BTreeMap::<_, BTreeMap<u32, bool>>::new();
        let lines = stack.iter().flat_map(|&id| &profile[id].lines).enumerate();
        for (depth, line) in lines.filter(|(_, line)| is_wanted[line.function.0 as usize]) {
            let Function { name, source_file, .. } = &profile[line.function];
            let numbers = seen.entry((name.as_str(), source_file.as_str())).or_default();
            *numbers.entry(line.number).or_default() |= Some(depth) == own;
        }
        for (key, numbers) in seen {
            let lines = found.entry(key).or_default();
            lines.whole.add(tally, numbers.values().any(|&is_own| is_own));
            for (number, is_own) in numbers {
                lines.by_number.entry(number).or_default().add(tally, is_own);
            }
        }
    }
    found
}

impl Shares {
    fn add(&mut self, tally: Tally, is_own: bool) {
        self.total += tally;
        if is_own {
            self.own += tally;
        }
    }
}
