//! Reads folded text, as our tools, other tools and editors leave it.

use std::io::BufRead;

use anyhow::{Result, bail, ensure};
use foldhash::HashMap;

use super::counts::{Count, Counts, Unit};
use super::lines::{self, Skipped};
use super::stacks::Stacks;
use super::{Side, Warnings, labels, limits};
use crate::profile::{GroupBy, LocationId, Meta, Profile, Thread};

const STACK: &str = "a stack with a count, as in `main;work 12`";
const PAIR: &str = "give it alone to `profiler diff`";
pub const NO_PAIR: &str = "it holds one profile; give a second one, or --before and --after";

/// With a `side`, each line has two counts, as `diff` writes them, and that side's is read.
pub fn read(source: impl BufRead, side: Option<Side>, warnings: &mut Warnings) -> Result<Profile> {
    let mut reader = Reader { side, ..Reader::default() };
    lines::for_each(source, |number, line| reader.line(number, line.trim_start()))?;
    reader.finish(warnings)
}

#[derive(Default)]
struct Reader {
    side: Option<Side>,
    stacks: Stacks,
    counts: Counts,
    skipped: Skipped,
    locations: HashMap<Box<str>, LocationId>,
    stack: Vec<LocationId>,
    lines: u64,
    lines_with_two_counts: u64,
    has_callers: bool,
    /// The first line that could be a banner which ends in a number, as `Tracing pid 42` does.
    possible_banner: Option<(u64, String)>,
}

impl Reader {
    fn line(&mut self, number: u64, line: &str) -> Result<()> {
        if line.is_empty() || line.starts_with('#') {
            return Ok(());
        }
        let (mut frames, word) = split_last_word(line);
        let Some(mut count) = parse_count(word)? else {
            let problem = || format!("it ends in `{word:.40}`; expected {STACK}");
            ensure!(is_remark(line, word), problem());
            return self.skipped.add(number, line, problem);
        };
        let (before_both, word) = split_last_word(frames);
        let first_count = parse_count(word).ok().flatten().filter(|_| !before_both.is_empty());
        self.lines += 1;
        self.lines_with_two_counts += u64::from(first_count.is_some());
        if let Some(side) = self.side {
            let Some(first_count) = first_count else { bail!(NO_PAIR) };
            (frames, count) = (before_both, if side == Side::Before { first_count } else { count });
        }
        self.has_callers |= frames.contains(';');
        if !self.has_callers && frames.contains(' ') && !frames.starts_with('[') {
            self.possible_banner.get_or_insert_with(|| (number, format!("{line:.60}")));
        }

        self.stack.clear();
        for label in frames.split(';').map(str::trim).filter(|label| !label.is_empty()) {
            let location = self.location(label)?;
            self.stack.push(location);
            limits::check_depth(self.stack.len())?;
        }
        let (stack, thread) =
            (self.stacks.stack(&self.stack)?, self.stacks.thread(Thread::default())?);
        self.counts.add(stack, thread, count)
    }

    fn location(&mut self, label: &str) -> Result<LocationId> {
        if let Some(&known) = self.locations.get(label) {
            return Ok(known);
        }
        let location = self.stacks.location(None, [labels::parse(label)])?;
        self.locations.insert(label.into(), location);
        Ok(location)
    }

    fn finish(self, warnings: &mut Warnings) -> Result<Profile> {
        // Any text has lines that end in a number, as do stacks that are printed a frame to a line.
        let most_skipped = if self.has_callers { limits::SKIPPED_LINES } else { self.lines / 2 };
        self.skipped.finish(STACK, most_skipped, warnings)?;
        if self.side.is_none() && self.lines_with_two_counts == self.lines {
            ensure!(
                self.lines < 2,
                "each line has two counts, so it is a pair of profiles; {PAIR}"
            );
            // One function's name may well end in a number.
            let doubt =
                || format!("its line may have two counts; if it is a pair of profiles, {PAIR}");
            warnings.extend((self.lines == 1).then(doubt));
        }
        if let Some((number, line)) = self.possible_banner.filter(|_| self.has_callers) {
            warnings.push(format!(
                "line {number}, `{line}`, is read as a stack; if it is none, put a # before it"
            ));
        }
        let meta = Meta { group_by: GroupBy::None, runs: 1, ..Meta::default() };
        self.counts.finish(self.stacks, meta, Unit::Unstated, warnings)
    }
}

/// py-spy and others write a count alone for samples that have no frames.
fn split_last_word(line: &str) -> (&str, &str) {
    line.rsplit_once(char::is_whitespace).map_or(("", line), |(rest, word)| (rest.trim_end(), word))
}

fn parse_count(word: &str) -> Result<Option<Count>> {
    match word.parse() {
        Ok(count) => Ok(Some(Count::whole(count))),
        Err(_) => word.parse().ok().filter(|it: &f64| it.is_finite()).map(Count::new).transpose(),
    }
}

/// Whether a line with no count is prose. A stack that lost its count, or whose count we cannot
/// read, must not be dropped.
fn is_remark(line: &str, last_word: &str) -> bool {
    let is_number = last_word.starts_with(|c: char| c.is_ascii_digit())
        && last_word.ends_with(|c: char| c.is_ascii_digit())
        && !last_word.contains([':', '-', '/']);
    !is_number && !line.contains('\0') && !line.replace("; ", "").contains(';')
}
