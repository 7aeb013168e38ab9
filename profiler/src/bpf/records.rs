//! Parses the records in which perf reports forks, execs, exits and new code.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use perf_event_open_sys::bindings as perf;

use crate::procfs::{MappedFile, Region};

#[derive(Debug, PartialEq, Eq)]
pub struct Record {
    pub time_ns: u64,
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Fork { pid: u32, parent: u32 },
    Exec { pid: u32 },
    Exit { pid: u32, tid: u32 },
    Map { pid: u32, region: Region },
    Throttle,
    Lost,
}

const HEADER_BYTES: usize = 8;

/// The records that matter, up to the first malformed one. Each ends in its time.
pub fn parse(mut bytes: &[u8]) -> impl Iterator<Item = Record> {
    let split = move || {
        let size = u16::from_ne_bytes(field(bytes, 6)?).into();
        bytes.split_off(..size).filter(|record| record.len() >= HEADER_BYTES)
    };
    std::iter::from_fn(split).filter_map(parse_record)
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

fn parse_record(record: &[u8]) -> Option<Record> {
    let (body, time) = record[HEADER_BYTES..].split_last_chunk()?;
    let half = |offset| field(body, offset).map(u32::from_ne_bytes);
    let word = |offset| field(body, offset).map(u64::from_ne_bytes);
    let is_exec =
        u32::from(u16::from_ne_bytes(field(record, 4)?)) & perf::PERF_RECORD_MISC_COMM_EXEC != 0;
    // A task outside our pid namespace has the pid 0, and one that is being reaped has -1.
    let pid = || half(0).filter(|&pid| pid as i32 > 0);
    let change = match u32::from_ne_bytes(field(record, 0)?) {
        perf::PERF_RECORD_FORK if half(0) == half(8) => {
            Change::Fork { pid: pid()?, parent: half(4)? }
        }
        perf::PERF_RECORD_COMM if is_exec => Change::Exec { pid: pid()? },
        perf::PERF_RECORD_EXIT => Change::Exit { pid: pid()?, tid: half(8)? },
        perf::PERF_RECORD_MMAP2 => {
            let path = body.get(64..)?.split(|&byte| byte == 0).next()?;
            let file = MappedFile {
                device: (half(32)?, half(36)?),
                inode: word(40)?,
                generation: word(48)?,
                path: Path::new(OsStr::from_bytes(path)).into(),
            };
            let (start, offset) = (word(8)?, word(24)?);
            let end = start.checked_add(word(16).filter(|&bytes| bytes > 0)?)?;
            Change::Map { pid: pid()?, region: Region { start, end, offset, file } }
        }
        perf::PERF_RECORD_THROTTLE => Change::Throttle,
        perf::PERF_RECORD_LOST => Change::Lost,
        _ => return None,
    };
    Some(Record { time_ns: u64::from_ne_bytes(*time), change })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(kind: u32, body: &[u32], time_ns: u64) -> Vec<u8> {
        let header = [kind, (16 + 4 * body.len() as u32) << 16];
        [bytemuck::cast_slice(&header), bytemuck::cast_slice(body), &time_ns.to_ne_bytes()].concat()
    }

    #[test]
    fn a_new_thread_is_not_a_fork() {
        let thread = record(perf::PERF_RECORD_FORK, &[7, 7, 8, 7, 0, 0], 1);
        let process = record(perf::PERF_RECORD_FORK, &[9, 7, 9, 8, 0, 0], 2);
        let parsed: Vec<_> = parse(&[thread, process].concat()).collect();
        assert_eq!(parsed, [Record { time_ns: 2, change: Change::Fork { pid: 9, parent: 7 } }]);
    }

    #[test]
    fn stops_at_a_malformed_size() {
        let exit = record(perf::PERF_RECORD_EXIT, &[7, 1, 7, 1, 0, 0], 1);
        assert_eq!(parse(&[&exit[..], &[0; 8], &exit].concat()).count(), 1);
        assert_eq!(parse(&exit[..exit.len() - 1]).count(), 0);
    }
}
