//! The kernel's walk, run on the host: rules from real binaries, over stacks that they recorded.

use std::process::Command;

use profiler_common::arch::Cursor;
use profiler_common::arch::Kind;
use profiler_common::frame::Frame;
use profiler_common::stack::Stack;
use profiler_common::walk::{Code, Located, Memory, Progress};

use super::*;

struct Recorded {
    file: Vec<u8>,
    cursor: Cursor,
    return_addresses: Vec<u64>,
    stack_start: u64,
    stack: Vec<u64>,
}

impl Recorded {
    fn new(flags: &[&str]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let program = dir.path().join("snapshot");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/workloads/snapshot.c");
        let gcc = Command::new("gcc")
            .args(["-static", source])
            .args(flags)
            .arg("-o")
            .arg(&program)
            .status();
        assert!(gcc.unwrap().success());
        let words: Vec<u64> =
            bytemuck::pod_collect_to_vec(&Command::new(&program).output().unwrap().stdout);
        let mut cursor: Cursor = bytemuck::Zeroable::zeroed();
        cursor.registers.copy_from_slice(&words[1..17]);
        cursor.start(words[0] - 1, false);
        let (return_addresses, stack) = words[18..].split_at(words[17] as usize);
        let file = std::fs::read(program).unwrap();
        Self {
            file,
            stack_start: cursor.sp(),
            cursor,
            return_addresses: return_addresses.into(),
            stack: stack.into(),
        }
    }

    fn walk(&mut self) -> Box<Stack> {
        let (mut cursor, mut stack) = (self.cursor, bytemuck::zeroed_box());
        while cursor.advance(&mut stack, self) == Progress::More {}
        stack
    }

    fn rule_at(&self, address: u64) -> Option<u64> {
        let layout = Layout::new(&self.file);
        let offset = layout.bytes_from(address, self.file.len())?.start as u64;
        let elf = Elf {
            bytes: &self.file,
            layout: &layout,
            frames: &FrameIndex::new(&self.file, &layout),
        };
        let start = offset / u64::from(CHUNK_BYTES) * u64::from(CHUNK_BYTES);
        let rows = RuleMaker::default().rows(elf, &Landmarks::find(&self.file), start);
        rows.into_iter().rfind(|row| row >> Rule::BITS <= offset - start)
    }
}

impl Memory for Recorded {
    fn word(&mut self, address: u64) -> Option<u64> {
        self.stack.get(address.checked_sub(self.stack_start)? as usize / 8).copied()
    }
}

impl Code for Recorded {
    fn locate(&mut self, address: u64) -> Located {
        self.rule_at(address).map_or(Located::NotCode, |rule| Located::Code(Frame(address), rule))
    }
}

#[test]
fn reaches_the_root_through_libc_a_signal_and_a_realigned_frame() {
    let debug_frame_only = ["-O2", "-g", "-fno-asynchronous-unwind-tables"];
    for flags in [&["-O0"][..], &["-O2"], &["-O2", "-Wl,--eh-frame-hdr"], &debug_frame_only] {
        let mut recorded = Recorded::new(flags);
        let stack = recorded.walk();
        assert_eq!(stack.truncation(), None, "{flags:?}");
        let mut walked = stack.frames().iter().rev();
        assert_eq!(recorded.return_addresses.len(), 5);
        for expected in &recorded.return_addresses {
            assert!(
                walked.any(|frame| expected.wrapping_sub(frame.0) <= 1),
                "{flags:?} lacks {expected:x}"
            );
        }
        let kind = |frame: &Frame| Rule::unpack(recorded.rule_at(frame.0).unwrap()).kind;
        let kinds: Vec<_> = stack.frames().iter().map(kind).collect();
        assert!([Kind::Indirect, Kind::Signal, Kind::Root].iter().all(|kind| kinds.contains(kind)));
    }
}

#[test]
fn a_stack_cut_short_gives_the_inner_frames_and_no_others() {
    let mut recorded = Recorded::new(&["-O2", "-Wl,--eh-frame-hdr"]);
    let whole = recorded.walk();
    for words in (0..recorded.stack.len() - 64).step_by(97).rev() {
        recorded.stack.truncate(words);
        let cut = recorded.walk();
        assert_eq!(cut.truncation(), Some(Reason::UnreadableStack));
        assert!(whole.frames().starts_with(cut.frames()));
    }
}
