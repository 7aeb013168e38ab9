//! What the targets in `fuzz/` call: each parser, used as the profiler uses it.

use std::hint::black_box;
use std::io;

use profiler_common::cache::CHUNK_BYTES;

use crate::arch::Probing;
use crate::binaries::Layout;
use crate::binaries::frames::FrameIndex;
use crate::binaries::gopclntab::{GoTable, TableLocation};
use crate::bpf::{self, records};
use crate::input;
use crate::output::{Format, diff};
use crate::probes::sweep::Sweep;
use crate::probes::{self, usdt};
use crate::procfs;
use crate::profile::compare::{Basis, Comparison};
use crate::profile::span::{Moment, Span};
use crate::runtimes::{self, hotspot, python, v8};
use crate::symbols::jitdump::JitDump;
use crate::symbols::perf_map::PerfMap;
use crate::unwind::rules::{Elf, Landmarks, RuleMaker};

/// `data` is a bare table, or an ELF file that holds one.
pub fn gopclntab(data: &[u8]) {
    let in_file = || TableLocation::find(data)?.table(data);
    let Some(table) = GoTable::parse(data, 0x40_1000).or_else(in_file) else { return };
    for function in table.functions_in(0..u64::MAX).take(64) {
        black_box((function.is_top_frame(), function.frame_sizes().count()));
        black_box(table.function_at(function.addresses.start));
        black_box(table.frames_at(&function, function.addresses.start.saturating_add(5)));
    }
}

/// Any format that `report` reads: the content decides. Whatever is accepted must convert and compare.
pub fn saved_profile(data: &[u8]) {
    let options = input::Options {
        lines: data.len().is_multiple_of(2),
        drops_addresses: data.len().is_multiple_of(5),
        side: data.len().is_multiple_of(7).then_some(input::Side::After),
        sample_type: None,
    };
    let Ok(profile) = input::read(data, &options) else { return };
    for format in Format::ALL {
        format.write(&profile, &mut io::sink()).expect("a sink takes everything");
    }
    let (mut part, second) = (profile.clone(), std::time::Duration::from_secs(1));
    let span = Span {
        since: Some(Moment::AfterStart(second / 8)),
        until: Some(Moment::AfterStart(second)),
    };
    if let Ok(Some(fit)) = span.fit(&part) {
        span.apply(fit, &mut part).expect("a span that fits applies");
    }
    let basis = if data.len().is_multiple_of(3) { Basis::Time } else { Basis::Share };
    if let Ok(comparison) = Comparison::new([(profile, "a"), (part, "b")], basis, None) {
        for format in diff::FORMATS {
            diff::write(&comparison, format, 20, &mut io::sink()).expect("as above");
        }
    }
}

/// `bytes` is an ELF file.
pub fn unwind_rules(bytes: &[u8]) {
    let layout = Layout::new(bytes);
    let frames = FrameIndex::new(bytes, &layout);
    let (elf, landmarks) =
        (Elf { bytes, layout: &layout, frames: &frames }, Landmarks::find(bytes));
    let mut maker = RuleMaker::default();
    for start in [0, CHUNK_BYTES.into()] {
        assert!(!maker.rows(elf, &landmarks, start).is_empty());
    }
    for address in
        (0..bytes.len() as u64).step_by(512).filter_map(|offset| layout.address_of(offset))
    {
        assert!(frames.function_start(bytes, address).is_none_or(|start| start <= address));
    }
}

pub fn perf_map(data: &[u8]) {
    let mut map = PerfMap::default();
    let (first, second) = data.split_at(data.len() / 2);
    for text in [first, second] {
        map.add_lines(text);
        black_box([0, 0x1000, 0x1018, u64::MAX].map(|address| map.name_at(address)));
    }
}

pub fn perf_records(data: &[u8]) {
    for record in records::parse(data) {
        if let records::Change::Map { region, .. } = record.change {
            assert!(region.start < region.end);
        }
    }
}

/// `data` is read as an ELF file, as one USDT note, and as a function's machine code.
pub fn probes(data: &[u8]) {
    const ADDRESS: u64 = 0x1000;
    black_box((usdt::notes(data), usdt::parse(data, Some(ADDRESS))));
    black_box(probes::variable_at(data, ADDRESS));
    let Ok(sweep) = Sweep::new(data, ADDRESS) else { return };
    assert_eq!(
        sweep.instructions.iter().map(|it| usize::from(it.length)).sum::<usize>(),
        data.len()
    );
    for start in
        [ADDRESS, sweep.after_stack_check()].into_iter().filter_map(|at| sweep.start(at, |_| true))
    {
        assert!(sweep.is_boundary(start.instruction.address));
        assert_ne!(start.instruction.probing, Probing::Refused);
    }
}

pub fn proc_maps(data: &[u8]) {
    procfs::parse_maps(data).for_each(|region| assert!(region.start < region.end));
}

/// `data` is read as an ELF file, as a line table of each format, and as source.
pub fn python(data: &[u8]) {
    black_box((python::detect::detect(data), python::detect::copies(data)));
    for minor in [9, 10, 11] {
        black_box([0, 7, 300, u32::MAX].map(|unit| python::lines::line(minor, data, 5, unit)));
    }
    let scopes = python::qualified::Scopes::new(&String::from_utf8_lossy(data));
    for (name, line) in ["f", "<lambda>", "<listcomp>"].into_iter().cycle().zip(1..32) {
        assert!(scopes.qualified_name(name, line).is_none_or(|found| found.ends_with(name)));
    }
}

/// `data` is read as an ELF file, as each of HotSpot's and V8's tables, as source and as a jitdump.
pub fn jits(data: &[u8]) {
    runtimes::languages().iter().for_each(|language| drop(black_box(language.detect(data))));
    for (major, offset) in [(17, 3), (25, 300)] {
        black_box(hotspot::stream::line(data.iter().copied(), major, offset));
        black_box(
            v8::positions::at(data, major, offset).map(|it| (it.inlining(), it.script_offset())),
        );
    }
    let outline = v8::outline::Outline::new(String::from_utf8_lossy(data).encode_utf16());
    black_box((outline.line(40), outline.class_of(20)));
    let mut dump = JitDump::default();
    for length in [data.len() / 2, data.len()] {
        black_box((dump.catch_up(io::Cursor::new(&data[..length]), 1).ok(), dump.name_at(0x1008)));
    }
}

pub fn btf(data: &[u8]) {
    let Ok(btf) = bpf::btf::of_kernel(data) else { return };
    black_box((bpf::btf::offsets(&btf).ok(), btf.parameters("btf_trace_sched_switch")));
}
