//! A bad file costs its own names, and nothing else.

use std::ops::Range;

use profiler_tests::{Workload, record};

use crate::debug_files::{BY_ID, LINK, SPLIT};
use crate::images::record_container;
use crate::*;

/// Where a section's bytes are in `spin`.
fn section(workload: &Workload, name: &str) -> Range<usize> {
    let line = shell(workload.dir(), &format!("objdump -h spin | grep -F ' {name} '"));
    let field = |index| usize::from_str_radix(line.split_whitespace().nth(index).unwrap(), 16);
    field(5).unwrap()..field(5).unwrap() + field(2).unwrap()
}

#[test]
fn a_fifo_or_a_device_is_no_debug_file() {
    for plant in ["mkfifo", "ln -s /dev/zero"] {
        let workload = spin(&["-g", "-gsplit-dwarf"]);
        let script = format!(
            "objcopy --only-keep-debug spin spin.debug; {LINK}; cp spin whole; strip spin
            for file in spin.debug spin.dwp whole.dwp *.dwo; do rm -f $file; {plant} $file; done"
        );
        shell(workload.dir(), &script);
        assert_mostly_mentions(&record_spin(&workload, &[]).folded, "spin+0x");
        let whole = workload.dir().join("whole");
        record(&["--", whole.to_str().unwrap(), "200"]).folded.assert_at_least(MOST, NAMED);
    }
}

#[test]
fn links_do_not_lead_out_of_a_processs_root() {
    let workload = spin(&["-g", "-static"]);
    let script = format!(
        "{SPLIT}; {LINK}; {BY_ID}; install -D spin root/spin
        ln -s ../spin.debug root/spin.debug
        mkdir -p root/.debug $(dirname root/usr/lib/debug/$by_id)
        ln -s $PWD/spin.debug root/.debug/spin.debug
        mkdir root/proc; mount --bind /proc root/proc
        ln -s /proc/self/root$PWD/spin.debug root/usr/lib/debug/$by_id
        exec chroot root /spin 500"
    );
    let folded = record_container(workload.dir(), &script).folded;
    assert!(folded.mentioning("spin+0x").total() > 300, "{folded}");
    assert_no_frame(&folded, "outer");
}

#[test]
fn corrupt_dwarf_leaves_the_symbol_table() {
    let workload = spin(&["-g"]);
    let mut bytes = std::fs::read(workload.path()).unwrap();
    bytes[section(&workload, ".debug_info")][12..].fill(0xff);
    std::fs::write(workload.dir().join("bytes"), bytes).unwrap();
    shell(workload.dir(), "cat bytes >spin");
    record_spin(&workload, &[]).folded.assert_at_least(MOST, NAMED);
}

#[test]
fn binaries_with_random_damage_cost_only_their_own_names() {
    let mut random = fastrand::Rng::with_seed(4);
    let sound = spin(&["-DOUTER=sound"]);
    for flags in [&["-g"][..], &["-gdwarf-4", "-gz"]] {
        let workload = spin(flags);
        let original = std::fs::read(workload.path()).unwrap();
        // Debug info, symbols and section headers follow it, and none of them is needed to run.
        let unloaded = section(&workload, ".comment").start..original.len();
        for copy in 0..100 {
            let mut bytes = original.clone();
            for _ in 0..random.usize(1..40) {
                let values = [0, 1, 0x7f, 0x80, 0xff, random.u8(..)];
                bytes[random.usize(unloaded.clone())] = random.choice(values).unwrap();
            }
            std::fs::write(workload.dir().join(format!("{copy}.bytes")), bytes).unwrap();
        }
        shell(workload.dir(), "for file in *.bytes; do install $file $file.bin; done");
        let (dir, sound) = (workload.dir().display(), sound.path());
        let run = format!("for file in {dir}/*.bin; do $file 4; done; {sound} 200");
        let recording = record(&["--lines", "--", "bash", "-euc", &run]);
        recording.folded.with("spin").assert_at_least(MOST, "main;exported;sound");
        assert!(recording.folded.mentioning(".bytes.bin").total() > 200, "{}", recording.folded);
        assert!(!recording.stderr.contains("panicked"), "{}", recording.stderr);
    }
}

#[test]
fn a_library_that_is_truncated_or_overwritten_gets_no_wrong_name() {
    let launcher = Workload::c("names/launch.c", &[]);
    let (with_id, without_id) = ("-Wl,--build-id", "-Wl,--build-id=none");
    // The library has 1 MiB, so the size tells only the first two from it.
    for (size, id) in [("0", with_id), ("2M", with_id), ("1M", with_id), ("1M", without_id)] {
        let library = spin(&["-g", "-shared", "-fPIC", id]);
        let other = spin(&["-g", "-shared", "-fPIC", id, "-DOUTER=imposter"]);
        shell(other.dir(), &format!("truncate -s {size} spin; truncate -s 1M {}", library.path()));
        let folded =
            record(&["--", launcher.path(), "overwrite", library.path(), other.path()]).folded;
        folded.assert_at_least(35.0, "main;afterwards");
        assert_no_frame(&folded, "imposter");
    }
}

#[test]
fn a_mini_debug_info_bomb_leaves_the_exported_names() {
    let workload = spin(&["-rdynamic"]);
    let script = "head -c 100M /dev/zero | xz -0 >bomb; strip spin
        objcopy --add-section .gnu_debugdata=bomb spin";
    shell(workload.dir(), script);
    record_spin(&workload, &[]).folded.assert_at_least(MOST, "main;exported");
}
