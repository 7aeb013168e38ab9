//! Builds a profile from the frames and stacks of a text format, within the limits.

use anyhow::{Result, ensure};

use super::limits::{self, Budget};
use crate::profile::{
    Accounting, Binary, FrameKind, Function, Line, Location, LocationId, Meta, Profile,
    ProfileBuilder, Sample, Slice, StackId, Tally, Thread, ThreadId,
};

#[derive(Default)]
pub struct Stacks {
    builder: ProfileBuilder,
    budget: Budget,
    /// The number of frames that each location stands for.
    depths: Vec<usize>,
    threads: u32,
}

impl Stacks {
    /// `frames` are a function and those inlined into it, outermost first, each with its line.
    pub fn location(
        &mut self,
        binary: Option<&str>,
        frames: impl IntoIterator<Item = (Function, u32)>,
    ) -> Result<LocationId> {
        let mut name_bytes = binary.map_or(0, str::len);
        let binary = binary
            .map(|path| self.builder.binary(Binary { path: path.into(), build_id: String::new() }));
        let line = |(function, number): (Function, u32)| {
            name_bytes += function.name.len() + function.source_file.len();
            Line { function: self.builder.function(function), number }
        };
        let lines: Vec<_> = frames.into_iter().map(line).collect();
        let depth = lines.len();
        let id = self.builder.location(Location { binary, lines, ..Location::default() });
        if id.0 as usize == self.depths.len() {
            self.depths.push(depth);
            self.spend_entry(name_bytes)?;
        }
        Ok(id)
    }

    pub fn stack(&mut self, outermost_first: &[LocationId]) -> Result<StackId> {
        if outermost_first.is_empty() {
            let (name, source_file) = ("[unknown]".to_owned(), String::new());
            let unknown =
                self.location(None, [(Function { name, kind: FrameKind::User, source_file }, 0)])?;
            return self.stack(&[unknown]);
        }
        let known = self.builder.stack_count();
        let stack = self.builder.stack(outermost_first);
        if self.builder.stack_count() > known {
            let depth = outermost_first.iter().map(|id| self.depths[id.0 as usize]).sum();
            limits::check_depth(depth)?;
            self.budget.spend_frames(depth)?;
        }
        Ok(stack)
    }

    pub fn thread(&mut self, thread: Thread) -> Result<ThreadId> {
        let name_bytes = thread.comm.len() + thread.name.len();
        let id = self.builder.thread(thread);
        if id.0 == self.threads {
            self.threads += 1;
            self.spend_entry(name_bytes)?;
        }
        Ok(id)
    }

    pub fn add(
        &mut self,
        stack: StackId,
        thread: ThreadId,
        slice: Slice,
        tally: Tally,
    ) -> Result<()> {
        self.budget.spend_weight(tally.weight.max(tally.count))?;
        if tally != Tally::default() {
            let slice = self.builder.slice(slice);
            self.builder.add(Sample { stack, thread, slice, tally });
        }
        Ok(())
    }

    pub fn finish(self, meta: Meta) -> Profile {
        let mut profile = self.builder.finish(meta, Accounting::default());
        profile.recount();
        profile
    }

    fn spend_entry(&mut self, name_bytes: usize) -> Result<()> {
        let (entries, limit) = (self.depths.len() + self.threads as usize, limits::ENTRIES);
        ensure!(entries <= limit, "more than the limit of {limit} distinct frames");
        self.budget.spend_name(name_bytes)
    }
}
