//! Reads folded text, as our tools, other tools and editors leave it.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, bail, ensure};
use foldhash::HashMap;
use indicatif::HumanBytes;

use super::labels;
use super::limits::{self, Budget};
use crate::profile::{
    Accounting, FrameKind, GroupBy, Line, Location, LocationId, Meta, Profile, ProfileBuilder,
    Sample, Slice, Tally, Thread,
};

pub fn read(mut source: impl BufRead) -> Result<Profile> {
    let mut reader = Reader::default();
    let (mut bytes, mut number) = (Vec::new(), 0u64);
    loop {
        bytes.clear();
        let length = source.by_ref().take(limits::LINE_BYTES + 1).read_until(b'\n', &mut bytes)?;
        if length == 0 {
            return reader.finish();
        }
        let limit = HumanBytes(limits::LINE_BYTES);
        ensure!(length as u64 <= limit.0, "line {}: longer than the limit of {limit}", number + 1);
        let text =
            str::from_utf8(&bytes).map_or_else(|_| String::from_utf8_lossy(&bytes), Into::into);
        // A carriage return ends a line by itself, too.
        for line in text.trim_end_matches(['\r', '\n']).split('\r') {
            number += 1;
            reader.line(line).with_context(|| format!("line {number}"))?;
        }
    }
}

#[derive(Default)]
struct Reader {
    builder: ProfileBuilder,
    budget: Budget,
    locations: HashMap<Box<str>, LocationId>,
    stack: Vec<LocationId>,
    distinct_stacks: u32,
    lines: u64,
    lines_with_two_counts: u64,
    rounded_counts: u64,
}

impl Reader {
    fn line(&mut self, line: &str) -> Result<()> {
        // Concatenated files have a byte-order mark in the middle, and DOS ended them with Ctrl-Z.
        let line = line.trim_matches(|c: char| c.is_whitespace() || "\u{feff}\u{1a}".contains(c));
        if line.is_empty() || line.starts_with('#') {
            return Ok(());
        }
        // py-spy and others write a count alone for samples that have no frames.
        let (frames, count) = line.rsplit_once(char::is_whitespace).unwrap_or(("", line));
        let count = self.count(count)?;
        self.lines += 1;
        let before_count = frames.rsplit_once(char::is_whitespace);
        self.lines_with_two_counts +=
            u64::from(before_count.is_some_and(|(_, word)| word.parse::<u64>().is_ok()));

        self.stack.clear();
        for label in frames.split(';').map(str::trim).filter(|label| !label.is_empty()) {
            let location = self.location(label)?;
            self.stack.push(location);
            limits::check_depth(self.stack.len())?;
        }
        if self.stack.is_empty() {
            self.stack.push(self.builder.bare_location("[unknown]", FrameKind::User));
        }
        let stack = self.builder.stack(&self.stack);
        if stack.0 == self.distinct_stacks {
            self.distinct_stacks += 1;
            self.budget.spend_frames(self.stack.len())?;
        }
        self.budget.spend_weight(count)?;
        let thread = self.builder.thread(Thread::default());
        let slice = self.builder.slice(Slice::default());
        if count > 0 {
            let tally = Tally { count, weight: count, longest_ns: 0 };
            self.builder.add(Sample { stack, thread, slice, tally });
        }
        Ok(())
    }

    fn count(&mut self, word: &str) -> Result<u64> {
        if let Ok(count) = word.parse() {
            return Ok(count);
        }
        match word.parse::<f64>() {
            Ok(count) if count < 0.0 => bail!("the count {word:.40} is negative"),
            Ok(count) if count.is_finite() => {
                self.rounded_counts += u64::from(count.fract() != 0.0);
                Ok(count.round() as u64)
            }
            _ => {
                bail!("it ends in `{word:.40}`; expected frames and a count, as in `main;work 12`")
            }
        }
    }

    fn location(&mut self, label: &str) -> Result<LocationId> {
        if let Some(&known) = self.locations.get(label) {
            return Ok(known);
        }
        let limit = limits::ENTRIES;
        ensure!(self.locations.len() < limit, "more than the limit of {limit} distinct frames");
        self.budget.spend_name(label.len())?;
        let (function, number) = labels::parse(label);
        let lines = vec![Line { function: self.builder.function(function), number }];
        let location = self.builder.location(Location { lines, ..Location::default() });
        self.locations.insert(label.into(), location);
        Ok(location)
    }

    fn finish(self) -> Result<Profile> {
        if self.rounded_counts > 0 {
            log::warn!("{} counts with a fraction were rounded", self.rounded_counts);
        }
        if self.lines > 1 && self.lines_with_two_counts == self.lines {
            log::warn!("every line ends in two numbers; the first is read as part of a name");
        }
        let meta = Meta { group_by: GroupBy::None, ..Meta::default() };
        let mut profile = self.builder.finish(meta, Accounting::default());
        labels::mark_interpreter(&mut profile);
        profile.meta.measure = labels::measure(&profile);
        if profile.meta.measure.is_wait() {
            let mut budget = Budget::default();
            for sample in &mut profile.samples {
                let weight = sample.tally.weight.saturating_mul(1000);
                budget.spend_weight(weight)?;
                sample.tally = Tally { weight, ..Tally::default() };
            }
        }
        profile.recount();
        Ok(profile)
    }
}
