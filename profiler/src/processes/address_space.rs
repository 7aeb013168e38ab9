//! A program's executable mappings, and those that they lately replaced.

use std::sync::{Arc, OnceLock};

use crate::binaries::Backing;
use crate::procfs::{MappedFile, Region, Regions};

/// Beyond the kernel's default limit on mappings.
const MAX_MAPPINGS: usize = 1 << 16;
const MAX_RELATIVES: usize = 4;
/// Code that has stayed this long in the place of other code is taken to stay.
const SETTLING_NS: u64 = 1_000_000_000;

#[derive(Clone)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub origin: Arc<Origin>,
}

/// One `mmap` call. Its pieces share this, in the process and in its forks.
pub struct Origin {
    pub region: Region,
    /// 0 if it was made before we looked.
    pub since_ns: u64,
    /// Whether it took the place of a file's code, as a reloaded plugin does.
    is_swap: bool,
    pub backing: OnceLock<Backing>,
    /// The mappings of files that it replaced or lies between. It may hold a copy of their code.
    pub relatives: OnceLock<Box<[Region]>>,
}

/// A clone is cheap, and stays as it was.
#[derive(Clone, Default)]
pub struct AddressSpace {
    /// Sorted and disjoint. Forks share it until one of them changes.
    current: Arc<Vec<Mapping>>,
    /// Each comes with the time at which it was replaced. A sample may be read after that.
    replaced: Arc<Vec<(Mapping, u64)>>,
}

impl Origin {
    /// Only the first call that has any files among `regions` counts.
    fn relate_to<'a>(&self, regions: impl Iterator<Item = &'a Region>) {
        let mut files: Vec<Region> = Vec::new();
        for region in regions.filter(|it| it.file.inode != 0 && it.file != self.region.file) {
            if files.len() < MAX_RELATIVES && !files.contains(region) {
                files.push(region.clone());
            }
        }
        if !files.is_empty() {
            let _ = self.relatives.set(files.into());
        }
    }

    /// Whether it may soon be swapped again. The kernel hears of that too late, so it is not told
    /// of such code.
    pub fn is_unsettled(&self, time_ns: u64) -> bool {
        self.is_swap && !self.holds_moved_code() && time_ns < self.since_ns + SETTLING_NS
    }

    fn is_swapped_for(&self, new: &Region) -> bool {
        let bias = |region: &Region| region.start.wrapping_sub(region.offset);
        match self.region.file.inode {
            0 => self.is_swap && new.file.inode != 0,
            _ => self.region.file != new.file || bias(&self.region) != bias(new),
        }
    }

    fn holds_moved_code(&self) -> bool {
        matches!(self.backing.get(), Some(Backing::Moved(_)))
    }
}

impl Mapping {
    fn new(region: Region, since_ns: u64, is_swap: bool) -> Self {
        let Region { start, end, offset, .. } = region;
        let (backing, relatives) = Default::default();
        Self {
            start,
            end,
            offset,
            origin: Arc::new(Origin { region, since_ns, is_swap, backing, relatives }),
        }
    }

    fn part(&self, start: u64, end: u64) -> Option<Self> {
        let (start, end) = (start.max(self.start), end.min(self.end));
        let offset = self.offset.wrapping_add(start - self.start);
        (start < end).then(|| Self { start, end, offset, origin: self.origin.clone() })
    }

    fn is_same_code(&self, region: &Region) -> bool {
        let is_anonymous = |file: &MappedFile| file.inode == 0 && !file.is_vdso();
        is_anonymous(&self.origin.region.file)
            && is_anonymous(&region.file)
            && self.start <= region.start
            && region.end <= self.end
            // What was a copy of a file's code may be a JIT's by now.
            && !self.origin.holds_moved_code()
    }

    pub fn region(&self) -> Region {
        let Self { start, end, offset, .. } = *self;
        Region { start, end, offset, file: self.origin.region.file.clone() }
    }
}

/// The nearest mapping of another file on each side of `region`. `files` is in order. There are none
/// for what is plainly no copy: the kernel's own code, and a file's code beside its data.
fn neighbours<'a>(files: &[&'a Region], region: &Region) -> impl Iterator<Item = &'a Region> {
    let (before, rest) = files.split_at(files.partition_point(|it| it.start < region.start));
    let after = &rest[rest.partition_point(|it| it.start < region.end)..];
    let is_other = |it: &&&Region| it.file != region.file;
    let is_beside_data = !before.last().iter().chain(&after.first()).all(is_other);
    let is_kernels = region.file.is_vdso() || region.start >= 1 << 63;
    let before = before.iter().rev().take(MAX_RELATIVES).find(is_other);
    let both = before.into_iter().chain(after.iter().take(MAX_RELATIVES).find(is_other));
    let may_be_copy = !is_kernels && (!is_beside_data || region.file.is_deleted());
    both.copied().filter(move |_| may_be_copy)
}

impl AddressSpace {
    pub fn forked(&self) -> Self {
        Self { current: self.current.clone(), replaced: Arc::default() }
    }

    /// Whether no mapping has changed since `earlier` was cloned from this.
    pub fn is_still(&self, earlier: &Self) -> bool {
        Arc::ptr_eq(&self.current, &earlier.current)
    }

    pub fn mappings(&self) -> &[Mapping] {
        &self.current
    }

    pub fn at(&self, address: u64, time_ns: u64) -> Option<&Mapping> {
        let held = |mapping: &Mapping| {
            (mapping.start..mapping.end).contains(&address) && mapping.origin.since_ns <= time_ns
        };
        let current =
            self.current.get(self.current.partition_point(|mapping| mapping.end <= address));
        current.filter(|mapping| held(mapping)).or_else(|| {
            self.replaced
                .iter()
                .find(|(mapping, until)| time_ns < *until && held(mapping))
                .map(|old| &old.0)
        })
    }

    fn overlapping(&self, start: u64, end: u64) -> std::ops::Range<usize> {
        self.current.partition_point(|old| old.end <= start)
            ..self.current.partition_point(|old| old.start < end)
    }

    /// Puts `region` over whatever is there: there is no record of unmapping. Returns false if
    /// nothing changed, as when a JIT makes its own code executable again.
    pub fn map(&mut self, region: Region, time_ns: u64) -> bool {
        let (start, end) = (region.start, region.end);
        let covered = self.overlapping(start, end);
        let old = &self.current[covered.clone()];
        if old.first().is_some_and(|old| old.is_same_code(&region))
            || (old.is_empty() && self.current.len() >= MAX_MAPPINGS)
        {
            return false;
        }
        let is_swap = old.iter().any(|old| old.origin.is_swapped_for(&region));
        let new = Mapping::new(region, time_ns, is_swap);
        let inherited = old.iter().filter_map(|old| old.origin.relatives.get()).flatten();
        new.origin.relate_to(old.iter().map(|old| &old.origin.region).chain(inherited));
        Arc::make_mut(&mut self.replaced)
            .extend(old.iter().filter_map(|old| Some((old.part(start, end)?, time_ns))));
        let before = old.first().and_then(|old| old.part(0, start));
        let after = old.last().and_then(|old| old.part(end, u64::MAX));
        let pieces = [before, Some(new), after];
        Arc::make_mut(&mut self.current).splice(covered, pieces.into_iter().flatten());
        true
    }

    /// Adds what `/proc` shows wherever no record says otherwise, since records carry their time.
    pub fn fill_gaps(&mut self, Regions { code, data }: Regions) {
        let mut added = Vec::new();
        let mut files = Vec::from_iter(code.iter().chain(&data).filter(|it| it.file.inode != 0));
        files.sort_by_key(|region| region.start);
        for whole in code.iter().map(|region| Mapping::new(region.clone(), 0, false)) {
            let relate =
                |origin: &Origin| origin.relate_to(neighbours(&files, &whole.origin.region));
            relate(&whole.origin);
            let mut start = whole.start;
            for known in &self.current[self.overlapping(whole.start, whole.end)] {
                added.extend(whole.part(start, known.start));
                start = known.end;
                relate(&known.origin);
            }
            added.extend(whole.part(start, whole.end));
        }
        // The file is read a page at a time, so a process that is changing can give overlaps.
        added.sort_by_key(|mapping| mapping.start);
        added.dedup_by(|later, earlier| later.start < earlier.end);
        let current = Arc::make_mut(&mut self.current);
        current.append(&mut added);
        current.sort_by_key(|mapping| mapping.start);
    }

    /// Retires each mapping of a file of which `/proc` showed no part at `read_ns`. `shown` is in order.
    /// Anonymous code stays: a JIT's is not executable while it is being written.
    pub fn retire_unmapped(&mut self, shown: &[Region], read_ns: u64, time_ns: u64) {
        let is_gone = |mapping: &mut Mapping| {
            let next = shown.get(shown.partition_point(|region| region.end <= mapping.start));
            mapping.origin.region.file.inode != 0
                && mapping.origin.since_ns < read_ns
                && next.is_none_or(|region| region.start >= mapping.end)
        };
        let gone = Arc::make_mut(&mut self.current).extract_if(.., is_gone);
        Arc::make_mut(&mut self.replaced).extend(gone.map(|mapping| (mapping, time_ns)));
    }

    pub fn forget_replaced_before(&mut self, time_ns: u64) {
        Arc::make_mut(&mut self.replaced).retain(|(_, until)| *until >= time_ns);
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn region(start: u64, end: u64, inode: u64) -> Region {
        let file =
            MappedFile { device: (1, 1), inode, generation: 0, path: Path::new("/f").into() };
        Region { start, end, offset: 0, file }
    }

    fn inode_and_offset(space: &AddressSpace, address: u64, time_ns: u64) -> Option<(u64, u64)> {
        space
            .at(address, time_ns)
            .map(|it| (it.origin.region.file.inode, address - it.start + it.offset))
    }

    #[test]
    fn an_address_means_what_was_there_at_the_time() {
        let mut space = AddressSpace::default();
        space.map(region(100, 200, 1), 10);
        space.map(region(120, 150, 2), 20);
        let at = |address, time_ns| inode_and_offset(&space, address, time_ns);
        assert_eq!([at(130, 5), at(130, 15), at(130, 25)], [None, Some((1, 30)), Some((2, 10))]);
        assert_eq!([at(110, 25), at(160, 25), at(200, 25)], [Some((1, 10)), Some((1, 60)), None]);
    }

    #[test]
    fn only_code_that_lately_replaced_other_code_is_unsettled() {
        let mut space = AddressSpace::default();
        let unsettled = [0, 1, 1, 2, 0, 1].map(|inode| {
            space.map(region(100, 200, inode), 10);
            let origin = &space.mappings()[0].origin;
            assert!(!origin.is_unsettled(10 + SETTLING_NS));
            origin.is_unsettled(11)
        });
        assert_eq!(unsettled, [false, false, false, true, true, true]);
    }

    #[test]
    fn unmapped_code_still_serves_earlier_samples() {
        let mut space = AddressSpace::default();
        space.map(region(100, 200, 1), 10);
        space.map(region(200, 300, 2), 10);
        space.retire_unmapped(&[region(50, 100, 3), region(250, 300, 2)], 19, 20);
        let at = |address, time_ns| inode_and_offset(&space, address, time_ns);
        assert_eq!([at(130, 15), at(130, 25), at(210, 25)], [Some((1, 30)), None, Some((2, 10))]);
    }

    #[test]
    fn a_late_look_at_proc_does_not_rewrite_the_past() {
        let mut space = AddressSpace::default();
        space.map(region(120, 150, 2), 20);
        space.fill_gaps(Regions { code: vec![region(100, 200, 2)], data: Vec::new() });
        assert_eq!(inode_and_offset(&space, 130, 15), None);
        assert_eq!(inode_and_offset(&space, 160, 15), Some((2, 60)));
    }
}
