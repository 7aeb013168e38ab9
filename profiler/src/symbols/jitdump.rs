//! Reads jitdump files, in which JIT compilers record each piece of code as they make or move it.

use std::io::{self, Read, Seek, SeekFrom};

use super::perf_map::{LONGEST_NAME, PerfMap};

/// Code whose addresses held another function's during the same profile. Samples have no times
/// here, so either name could be wrong.
const REPLACED: &str = "[replaced jit code]";

const MAGIC: u32 = 0x4a69_5444;
const HEADER_BYTES: usize = 40;
/// With this flag, times are not those of the monotonic clock.
const HAS_CPU_TIMES: u64 = 1;
const RECORD_HEADER_BYTES: usize = 16;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
/// A load has five words before its name.
const LOAD_BYTES: usize = 40;
/// One call reads no more than this, and leaves the rest to the next.
const MOST_RECORDS: usize = 4 << 20;

#[derive(Default)]
pub struct JitDump {
    names: PerfMap,
    replaced: PerfMap,
    read_to: u64,
    has_cpu_times: bool,
}

fn word(bytes: &[u8], index: usize) -> Option<u64> {
    bytes.as_chunks().0.get(index).copied().map(u64::from_ne_bytes)
}

impl JitDump {
    /// Reads what `file` gained since the last call. No sample is from before `first_sample_ns`.
    pub fn catch_up(&mut self, file: impl Read + Seek, first_sample_ns: u64) -> io::Result<()> {
        let mut file = io::BufReader::new(file);
        let size = file.seek(SeekFrom::End(0))?;
        self.replaced = PerfMap::default();
        if self.read_to == 0 || size < self.read_to {
            let mut header = [0; HEADER_BYTES];
            file.rewind().and_then(|()| file.read_exact(&mut header))?;
            let [magic, _, header_bytes, ..] = bytemuck::cast::<_, [u32; 10]>(header);
            if magic != MAGIC {
                return Err(io::Error::other("not a jitdump"));
            }
            let has_cpu_times = word(&header, 4).is_some_and(|flags| flags & HAS_CPU_TIMES != 0);
            *self = Self { read_to: header_bytes.into(), has_cpu_times, ..Self::default() };
        }
        file.seek(SeekFrom::Start(self.read_to))?;
        let (mut header, mut body) = ([0; RECORD_HEADER_BYTES], Vec::new());
        for _ in 0..MOST_RECORDS {
            // The last record may be unfinished.
            if file.read_exact(&mut header).is_err() {
                break;
            }
            let [kind, bytes, ..] = bytemuck::cast::<_, [u32; 4]>(header);
            let body_bytes = (bytes as usize).checked_sub(RECORD_HEADER_BYTES);
            let end = self.read_to + u64::from(bytes);
            let Some(body_bytes) = body_bytes.filter(|_| end <= size) else { break };
            body.resize(body_bytes.min(LOAD_BYTES + LONGEST_NAME), 0);
            file.read_exact(&mut body)?;
            file.seek_relative((body_bytes - body.len()) as i64)?;
            self.add(kind, &body, self.has_cpu_times || word(&header, 1) >= Some(first_sample_ns));
            self.read_to = end;
        }
        Ok(())
    }

    fn add(&mut self, kind: u32, body: &[u8], is_after_samples: bool) -> Option<()> {
        let (start, bytes, name) = match kind {
            CODE_LOAD => {
                let name = body.get(LOAD_BYTES..)?.split(|&byte| byte == 0).next()?;
                (word(body, 2)?, word(body, 3)?, String::from_utf8_lossy(name).into_owned())
            }
            CODE_MOVE => {
                (word(body, 3)?, word(body, 4)?, self.names.name_at(word(body, 2)?)?.into())
            }
            _ => return None,
        };
        let addresses = start..start.checked_add(bytes).filter(|_| bytes > 0)?;
        for (old, old_name) in self.names.entries_in(&addresses).filter(|_| is_after_samples) {
            if old_name != name {
                self.replaced.add(old.start.max(start)..old.end.min(addresses.end), REPLACED);
            }
        }
        self.names.add(addresses, &name);
        Some(())
    }

    pub fn name_at(&self, address: u64) -> Option<&str> {
        self.replaced.name_at(address).or_else(|| self.names.name_at(address))
    }

    pub fn memory_bytes(&self) -> usize {
        self.names.memory_bytes() + self.replaced.memory_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(kind: u32, time_ns: u64, words: &[u64], rest: &[u8]) -> Vec<u8> {
        let bytes = (RECORD_HEADER_BYTES + size_of_val(words) + rest.len()) as u64;
        let header = [u64::from(kind) | bytes << 32, time_ns];
        [bytemuck::cast_slice(&header), bytemuck::cast_slice(words), rest].concat()
    }

    fn load(time_ns: u64, start: u64, name: &str) -> Vec<u8> {
        record(
            CODE_LOAD,
            time_ns,
            &[0, start, start, 16, 0],
            &[name.as_bytes(), &[0; 3000]].concat(),
        )
    }

    #[test]
    fn code_that_is_moved_keeps_its_name_and_code_that_is_replaced_lends_none() {
        let header: [u8; HEADER_BYTES] = bytemuck::cast([MAGIC, 1, 40, 0, 0, 0, 0, 0, 0, 0]);
        let file = [
            header.to_vec(),
            load(1, 0x100, "gone before the samples"),
            load(2, 0x100, "first"),
            record(2, 3, &[7; 9], b"debug information"),
            load(4, 0x200, "second"),
            record(CODE_MOVE, 11, &[0, 0x300, 0x100, 0x300, 16, 0], b""),
            load(12, 0x208, "third"),
            load(13, 0x400, "unfinished"),
        ]
        .concat();
        let mut dump = JitDump::default();
        let mut names_after = |length| {
            dump.catch_up(io::Cursor::new(&file[..length]), 10).unwrap();
            [0x100, 0x200, 0x208, 0x210, 0x300, 0x400]
                .map(|at| dump.name_at(at).unwrap_or("").to_owned())
        };
        assert_eq!(
            names_after(file.len() - 1),
            ["first", "second", REPLACED, "third", "first", ""]
        );
        assert_eq!(
            names_after(file.len()),
            ["first", "second", "third", "third", "first", "unfinished"]
        );
    }
}
