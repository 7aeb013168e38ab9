//! Symbol tables, the PLT, the vDSO and the kernel.

use profiler_tests::{HIGH_RATE, Workload, record};

use crate::*;

#[test]
fn a_stripped_function_is_one_frame_and_never_its_neighbour() {
    let workload = spin(&["-rdynamic"]);
    let start =
        shell(workload.dir(), "nm spin | sed -n 's/^0*\\(.*\\) t outer$/\\1/p'; strip spin");
    let recording = record_spin(&workload, &[]);
    recording.folded.assert_at_least(MOST, &format!("main;exported;spin+0x{start}"));
    assert_no_frame(&recording.folded, "outer");

    let advice = recording.stderr.lines().find(|line| line.contains("has unnamed frames"));
    let advice = advice.unwrap_or_else(|| panic!("no advice in:\n{}", recording.stderr));
    assert!(advice.contains(workload.path()) && advice.contains("--debug-dir"), "{advice}");
}

#[test]
fn a_symbol_without_a_size_ends_at_the_next_function() {
    let workload = Workload::c("names/sizeless.c", &[]);
    let script =
        "nm sizeless | sed -n 's/^0*\\(.*\\) t local$/\\1/p'; strip --discard-all sizeless";
    let local = format!("main;sizeless+0x{}", shell(workload.dir(), script));
    let folded = record(&["--", workload.path()]).folded;
    folded.assert_at_least(20.0, "main;sizeless");
    folded.assert_at_least(20.0, &local);
}

#[test]
fn inlined_frames_are_on_by_default_and_lines_on_request() {
    let workload = spin(&["-g"]);
    record_spin(&workload, &[]).folded.assert_at_least(MOST, INLINED);

    let flat = record_spin(&workload, &["--no-inline"]).folded;
    flat.assert_at_least(MOST, NAMED);
    assert_no_frame(&flat, "_[i]");

    let [call, hot] = ["the inlined call", "the hot line"].map(|at| line_of("names/spin.c", at));
    let inner = format!(";inner (spin.c:{hot})_[i]");
    for (flags, inner) in [(&["--lines"][..], &*inner), (&["--lines", "--no-inline"], "")] {
        let folded = record_spin(&workload, flags).folded;
        // A CPU may run one copy of the loop several times as fast as the other.
        let shares =
            [call, call + 1].map(|line| folded.percent(&format!("outer (spin.c:{line}){inner}")));
        assert!(shares[0] + shares[1] >= MOST && !shares.contains(&0.0), "{shares:?}: {folded}");
    }
}

#[test]
fn the_vdso_and_each_linkers_plt_stubs_have_names() {
    let variants: [&[&str]; 5] = [
        &["-fuse-ld=bfd"],
        &["-fuse-ld=bfd", "-fcf-protection", "-Wl,-z,ibtplt"],
        &["-fuse-ld=gold"],
        &["-fuse-ld=lld"],
        &["-fuse-ld=mold"],
    ];
    for flags in variants {
        println!("linked with {flags:?}");
        let workload = Workload::c("names/stubs.c", &[flags, &["-fno-builtin"]].concat());
        let folded = record(&["-F", HIGH_RATE, "--", workload.path()]).folded;
        folded.assert_at_least(20.0, "main;clock_gettime;*;__vdso_clock_gettime");
        folded.assert_at_least(3.0, "main;labs@plt");
        folded.assert_at_least(3.0, "main;strlen@plt");
        assert_eq!(folded.with("main").mentioning("stubs+0x").total(), 0, "{flags:?}:\n{folded}");
    }
}

#[test]
fn the_code_that_binds_a_stub_has_a_name() {
    let folded = everywhere::record(&Workload::c("names/stubs.c", &[]), ".plt", &[]).folded;
    assert_eq!(folded.with("labs@plt;*;.plt;.plt;visit").total(), 1, "{folded}");
}

#[test]
fn bpf_programs_have_names_whenever_they_are_loaded() {
    let workload = Workload::c("names/bpf.c", &[]);
    let folded = record(&["--", workload.path()]).folded;
    for name in ["_early_[k]", "_late_[k]"] {
        let is_program = |frame: &String| frame.starts_with("bpf_prog_") && frame.ends_with(name);
        let inside = folded.filter(|frames| frames.iter().any(is_program));
        assert!(inside.total() * 4 > folded.total(), "{name} is missing from:\n{folded}");
    }
}
