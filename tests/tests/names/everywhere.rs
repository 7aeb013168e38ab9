//! Records stacks through instructions from all over a program, the same ones in every run.

use std::process::Command;

use profiler_tests::{Recording, Workload, succeed};

const MOST_ADDRESSES: usize = 30_000;
const PADDING: [&str; 3] = ["nop", "xchg   %ax,%ax", "int3"];

pub fn record(workload: &Workload, section: &str, flags: &[&str]) -> Recording {
    let listing = ["--disassemble", "--no-show-raw-insn", "--section", section, workload.path()];
    let listing = String::from_utf8(succeed(Command::new("objdump").args(listing)).stdout).unwrap();
    let instructions = listing.lines().filter_map(|line| line.split_once(":\t"));
    let instructions = instructions.filter(|(_, text)| !PADDING.iter().any(|it| text.contains(it)));
    let addresses = Vec::from_iter(instructions.map(|(address, _)| address));
    let spread = addresses.iter().step_by(addresses.len().div_ceil(MOST_ADDRESSES)).copied();
    let list = workload.dir().join("addresses");
    std::fs::write(&list, Vec::from_iter(spread).join("\n")).unwrap();

    let visitor =
        Workload::c("names/everywhere.c", &["-shared", "-fPIC", "-fno-omit-frame-pointer"]);
    let preload = format!("LD_PRELOAD={}", visitor.path());
    let list = format!("ADDRESSES={}", list.display());
    let command = ["--", "env", &preload, &list, workload.path()];
    let each_fault = ["-e", "page-faults", "-c", "1", "--unwind=fp"];
    profiler_tests::record(&[&each_fault, flags, &command].concat())
}
