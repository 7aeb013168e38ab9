//! Assembles a [`Profile`], storing each distinct entry once.

use std::hash::Hash;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::{
    Accounting, Binary, BinaryId, FrameKind, Function, FunctionId, Line, Location, LocationId,
    Meta, Profile, Sample, Slice, SliceId, StackId, Tally, Thread, ThreadId,
};

type Interner<T> = IndexSet<T, RandomState>;

#[derive(Default)]
pub struct ProfileBuilder {
    binaries: Interner<Binary>,
    functions: Interner<Function>,
    locations: Interner<Location>,
    stacks: Interner<Box<[LocationId]>>,
    threads: Interner<Thread>,
    slices: Interner<Slice>,
    samples: IndexMap<(StackId, ThreadId, SliceId), Tally, RandomState>,
}

fn intern<T: Hash + Eq>(table: &mut Interner<T>, entry: T) -> u32 {
    table.insert_full(entry).0 as u32
}

fn intern_copy<T: Hash + Eq + Clone>(table: &mut Interner<T>, entry: &T) -> u32 {
    table.get_index_of(entry).map_or_else(|| intern(table, entry.clone()), |index| index as u32)
}

impl ProfileBuilder {
    pub fn binary(&mut self, binary: Binary) -> BinaryId {
        BinaryId(intern(&mut self.binaries, binary))
    }

    pub fn function(&mut self, function: Function) -> FunctionId {
        FunctionId(intern(&mut self.functions, function))
    }

    pub fn location(&mut self, location: Location) -> LocationId {
        LocationId(intern(&mut self.locations, location))
    }

    /// As [`Self::function`], but copies it only if it is new.
    pub fn copy_function(&mut self, function: &Function) -> FunctionId {
        FunctionId(intern_copy(&mut self.functions, function))
    }

    /// As [`Self::location`], but copies it only if it is new.
    pub fn copy_location(&mut self, location: &Location) -> LocationId {
        LocationId(intern_copy(&mut self.locations, location))
    }

    pub fn location_at(&self, id: LocationId) -> &Location {
        &self.locations[id.0 as usize]
    }

    pub fn binary_at(&self, id: BinaryId) -> &Binary {
        &self.binaries[id.0 as usize]
    }

    pub fn thread_at(&self, id: ThreadId) -> &Thread {
        &self.threads[id.0 as usize]
    }

    pub fn functions_at(&self, id: LocationId) -> impl Iterator<Item = &Function> {
        self.location_at(id).lines.iter().map(|line| &self.functions[line.function.0 as usize])
    }

    /// A location that is a name and nothing else.
    pub fn bare_location(&mut self, name: &str, kind: FrameKind) -> LocationId {
        let function =
            self.function(Function { name: name.to_owned(), kind, source_file: String::new() });
        self.location(Location { lines: vec![Line { function, number: 0 }], ..Location::default() })
    }

    pub fn stack(&mut self, outermost_first: &[LocationId]) -> StackId {
        StackId(match self.stacks.get_index_of(outermost_first) {
            Some(index) => index as u32,
            None => intern(&mut self.stacks, outermost_first.into()),
        })
    }

    /// As [`Self::stack`], for a stack that is probably new.
    pub fn own_stack(&mut self, outermost_first: Vec<LocationId>) -> StackId {
        StackId(intern(&mut self.stacks, outermost_first.into()))
    }

    pub fn thread(&mut self, thread: Thread) -> ThreadId {
        ThreadId(intern(&mut self.threads, thread))
    }

    pub fn slice(&mut self, slice: Slice) -> SliceId {
        SliceId(intern(&mut self.slices, slice))
    }

    pub fn add(&mut self, sample: Sample) {
        *self.samples.entry((sample.stack, sample.thread, sample.slice)).or_default() +=
            sample.tally;
    }

    pub fn sample_count(&self) -> usize {
        self.samples.len()
    }

    pub fn stack_count(&self) -> usize {
        self.stacks.len()
    }

    pub fn tallies_mut(&mut self) -> impl Iterator<Item = &mut Tally> {
        self.samples.values_mut()
    }

    /// Replaces each slice with what `moved` makes of it, and adds up the samples that then meet.
    pub fn move_slices(&mut self, moved: impl Fn(Slice) -> Slice) {
        let slices = std::mem::take(&mut self.slices);
        let ids: Vec<_> = slices.into_iter().map(|slice| self.slice(moved(slice))).collect();
        for ((stack, thread, slice), tally) in std::mem::take(&mut self.samples) {
            self.add(Sample { stack, thread, slice: ids[slice.0 as usize], tally });
        }
    }

    /// Each thread, with the weight of its samples.
    pub fn thread_weights(&self) -> Vec<(&Thread, u64)> {
        let mut sums = vec![Tally::default(); self.threads.len()];
        self.samples.iter().for_each(|(&(_, thread, _), &tally)| sums[thread.0 as usize] += tally);
        self.threads.iter().zip(sums.into_iter().map(|sum| sum.weight)).collect()
    }

    /// As [`Self::move_slices`], for threads.
    pub fn move_threads(&mut self, moved: impl Fn(&Thread) -> Thread) {
        let threads = std::mem::take(&mut self.threads);
        let ids: Vec<_> = threads.iter().map(|thread| self.thread(moved(thread))).collect();
        for ((stack, thread, slice), tally) in std::mem::take(&mut self.samples) {
            self.add(Sample { stack, thread: ids[thread.0 as usize], slice, tally });
        }
    }

    pub fn finish(self, meta: Meta, accounting: Accounting) -> Profile {
        Profile {
            meta,
            accounting,
            binaries: self.binaries.into_iter().collect(),
            functions: self.functions.into_iter().collect(),
            locations: self.locations.into_iter().collect(),
            stacks: self.stacks.into_iter().collect(),
            threads: self.threads.into_iter().collect(),
            slices: self.slices.into_iter().collect(),
            samples: (self.samples.into_iter())
                .map(|((stack, thread, slice), tally)| Sample { stack, thread, slice, tally })
                .collect(),
        }
    }
}
