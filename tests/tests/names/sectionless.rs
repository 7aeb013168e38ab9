//! Files without section headers, which the loader does not need.

use std::os::unix::fs::FileExt;

use profiler_tests::{HIGH_RATE, Workload, record};

use crate::*;

/// A copy with `e_shoff`, `e_shnum` and `e_shstrndx` zeroed.
fn without_sections(workload: &Workload) -> String {
    let file = std::fs::File::options().write(true).open(workload.path()).unwrap();
    file.write_all_at(&[0; 8], 0x28).and_then(|()| file.write_all_at(&[0; 4], 0x3c)).unwrap();
    workload.copy_as("bare")
}

#[test]
fn exports_are_named() {
    for hashes in ["-Wl,--hash-style=gnu", "-Wl,--hash-style=sysv"] {
        let workload = spin(&["-rdynamic", hashes]);
        let folded = record(&["--", &without_sections(&workload), "200"]).folded;
        folded.assert_at_least(MOST, "bare;_start;*;main;exported");
    }
}

#[test]
fn plt_stubs_are_named_and_walked() {
    for linker in ["-fuse-ld=bfd", "-Wl,-z,ibtplt", "-fuse-ld=lld", "-fuse-ld=mold"] {
        println!("linked with {linker}");
        let workload = Workload::c("names/stubs.c", &[linker, "-rdynamic", "-fno-builtin"]);
        let folded = record(&["-F", HIGH_RATE, "--", &without_sections(&workload)]).folded;
        folded.assert_at_least(3.0, "main;labs@plt");
        folded.assert_at_least(3.0, "main;strlen@plt");
    }
}

#[test]
fn a_static_programs_stacks_are_whole() {
    let workload = spin(&["-static"]);
    let recording = record(&["--", &without_sections(&workload), "200"]);
    assert!(recording.stat_percent("whole") >= 95.0, "{}", recording.folded);
}
