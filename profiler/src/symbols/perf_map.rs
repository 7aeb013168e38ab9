//! Reads perf maps: the `START SIZE NAME` lines in which JIT compilers list their code.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

/// One map's entries may take this much memory. Past that, the older ones are dropped.
pub const LARGEST_BYTES: usize = 64 << 20;
/// Of a file that grew by more than this, only the end is read.
const LARGEST_READ_BYTES: u64 = 256 << 20;
const CHUNK_BYTES: usize = 64 << 10;
pub const LONGEST_NAME: usize = 1024;
const ENTRY_OVERHEAD_BYTES: usize = 96;
const TAIL_BYTES: usize = 256;

#[derive(Default)]
pub struct PerfMap {
    /// The entries, by start address. They never overlap: a later line takes its addresses from
    /// earlier ones.
    entries: BTreeMap<u64, JitSymbol>,
    bytes: usize,
    lines: u64,
    read_to: u64,
    /// The last bytes read. If the file has others there, it was written anew.
    tail: Vec<u8>,
    /// Whether `read_to` is inside a line that cannot be used.
    is_mid_line: bool,
}

#[derive(Clone)]
struct JitSymbol {
    end: u64,
    name: Rc<str>,
    line: u64,
}

impl JitSymbol {
    fn memory_bytes(&self) -> usize {
        ENTRY_OVERHEAD_BYTES + self.name.len()
    }
}

impl PerfMap {
    /// Reads what `file` gained since the last call.
    pub fn catch_up(&mut self, file: &File) -> io::Result<()> {
        let size = file.metadata()?.len();
        let mut tail = vec![0; self.tail.len()];
        let tail_start = self.read_to - tail.len() as u64;
        if file.read_exact_at(&mut tail, tail_start).is_err() || tail != self.tail {
            *self = Self::default();
        }
        if size.saturating_sub(self.read_to) > LARGEST_READ_BYTES {
            *self =
                Self { read_to: size - LARGEST_READ_BYTES, is_mid_line: true, ..Self::default() };
        }
        let mut buffer = vec![0; CHUNK_BYTES];
        while self.read_to < size {
            let length = file.read_at(&mut buffer, self.read_to)?;
            let chunk = &buffer[..length];
            let line_end = |&byte: &u8| byte == b'\n';
            // A last line without its newline may be unfinished: use it, and read it again.
            let whole_lines = chunk.iter().rposition(line_end).map(|end| end + 1);
            let taken = whole_lines.unwrap_or(if length == CHUNK_BYTES { length } else { 0 });
            let usable = &chunk[..whole_lines.unwrap_or(length)];
            let skipped = || usable.iter().position(line_end).unwrap_or(usable.len());
            self.add_lines(&usable[if self.is_mid_line { skipped() } else { 0 }..]);
            if taken == 0 {
                break;
            }
            self.is_mid_line = whole_lines.is_none();
            self.read_to += taken as u64;
            self.tail = chunk[taken.saturating_sub(TAIL_BYTES)..taken].to_vec();
        }
        Ok(())
    }

    /// Adds an entry for each line of `text`, and skips bad lines.
    pub fn add_lines(&mut self, text: &[u8]) {
        for (start, end, name) in text.split(|&byte| byte == b'\n').filter_map(parse_line) {
            self.add(start..end, &String::from_utf8_lossy(&name[..name.len().min(LONGEST_NAME)]));
        }
    }

    pub fn add(&mut self, Range { start, end }: Range<u64>, name: &str) {
        self.lines += 1;
        self.clear_range(start, end);
        self.insert(start, JitSymbol { end, name: name.into(), line: self.lines });
        if self.bytes > LARGEST_BYTES {
            self.drop_older_half();
        }
    }

    /// The entries that have any of these addresses.
    pub fn entries_in(&self, addresses: &Range<u64>) -> impl Iterator<Item = (Range<u64>, &str)> {
        let before = self.entries.range(..addresses.end).rev();
        let entries = before.map(|(&start, entry)| (start..entry.end, &*entry.name));
        entries.take_while(|(entry, _)| entry.end > addresses.start)
    }

    pub fn name_at(&self, address: u64) -> Option<&str> {
        let (_, entry) = self.entries.range(..=address).next_back()?;
        (address < entry.end).then_some(&entry.name)
    }

    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>() + self.tail.len() + self.bytes
    }

    fn insert(&mut self, start: u64, entry: JitSymbol) {
        self.bytes += entry.memory_bytes();
        self.entries.insert(start, entry);
    }

    fn clear_range(&mut self, start: u64, end: u64) {
        while let Some((&old_start, old)) = self.entries.range(..end).next_back()
            && old.end > start
            && let Some(old) = self.entries.remove(&old_start)
        {
            self.bytes -= old.memory_bytes();
            if old.end > end {
                self.insert(end, old.clone());
            }
            if old_start < start {
                self.insert(old_start, JitSymbol { end: start, ..old });
            }
        }
    }

    fn drop_older_half(&mut self) {
        let mut lines: Vec<_> = self.entries.values().map(|entry| entry.line).collect();
        let middle = lines.len() / 2;
        let median = *lines.select_nth_unstable(middle).1;
        self.entries.retain(|_, entry| entry.line > median);
        self.bytes = self.entries.values().map(JitSymbol::memory_bytes).sum();
    }
}

fn parse_line(line: &[u8]) -> Option<(u64, u64, &[u8])> {
    let (start, rest) = hex_field(line.trim_ascii())?;
    let (size, name) = hex_field(rest)?;
    (size > 0).then_some((start, start.checked_add(size)?, name))
}

fn hex_field(text: &[u8]) -> Option<(u64, &[u8])> {
    let (field, rest) = text.split_at(text.iter().position(u8::is_ascii_whitespace)?);
    let digits = field.strip_prefix(b"0x").or(field.strip_prefix(b"0X")).unwrap_or(field);
    Some((u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?, rest.trim_ascii_start()))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn the_latest_line_wins_every_address() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut map, mut expected) = (PerfMap::default(), vec![None; 300]);
        for line in 0..2000 {
            let (start, size) = (random.usize(..256), random.usize(..40));
            map.add_lines(format!("{start:#x}\t{size:x}  f {line}\r\nbad\n1 1\n").as_bytes());
            expected[start..start + size].fill(Some(format!("f {line}")));
            let address = random.usize(..300);
            assert_eq!(map.name_at(address as u64), expected[address].as_deref());
        }
        assert!(map.memory_bytes() < 300 * 128);
    }

    #[test]
    fn a_file_may_grow_mid_line_or_be_written_anew() {
        let (mut file, mut map) = (tempfile::tempfile().unwrap(), PerfMap::default());
        let long_line = format!("30 8 {} 10 8 not a line\n", "x".repeat(CHUNK_BYTES - 6));
        for (text, second) in [("10 8 one\n20 8 tw", "tw"), ("o\n", "two"), (&long_line, "two")] {
            file.write_all(text.as_bytes()).unwrap();
            map.catch_up(&file).unwrap();
            assert_eq!([map.name_at(0x10), map.name_at(0x20)], [Some("one"), Some(second)]);
        }
        assert_eq!(map.name_at(0x30).unwrap().len(), LONGEST_NAME);

        file.write_all_at("20 8 new\n".repeat(10_000).as_bytes(), 0).unwrap();
        map.catch_up(&file).unwrap();
        assert_eq!([map.name_at(0x10), map.name_at(0x20)], [None, Some("new")]);
    }

    #[test]
    fn past_the_cap_the_newest_entries_stay() {
        let (mut map, name) = (PerfMap::default(), "x".repeat(LONGEST_NAME));
        let count = (LARGEST_BYTES / LONGEST_NAME) as u64;
        for address in 0..count {
            map.add_lines(format!("{address:x} 1 {name}").as_bytes());
        }
        assert!(map.memory_bytes() < LARGEST_BYTES);
        assert_eq!([map.name_at(0), map.name_at(count - 1)], [None, Some(&*name)]);
    }
}
