//! Code is found wherever it is mapped.

use std::process::Command;

use profiler_tests::{Running, Workload, bound, by_cpu, record, succeed};

use crate::{assert_whole, at_work};

const MOVED: &str = "run;dispatch;churn";

fn moved(flags: &[&str]) -> Workload {
    Workload::c("moved.c", &[&["-fno-toplevel-reorder"], flags].concat())
}

#[track_caller]
fn attach(mut running: Running) -> profiler_tests::Recording {
    assert_eq!(running.read_line(), "ready");
    record(&["-d", "0.3", "--pid", &running.pid()])
}

#[test]
fn code_that_moves_while_we_record() {
    let workload = moved(&[]);
    for how in ["copy", "slow", "mremap", "memfd", "fork"] {
        let recording = record(&["--", workload.path(), how, "300"]);
        assert_whole(&recording, 80.0, &format!("_start;*;main;{MOVED}"));
    }
}

#[test]
fn code_that_moved_before_we_attached() {
    for flags in [&[][..], &["-static"], &["-fuse-ld=lld"]] {
        let workload = moved(flags);
        for how in ["mremap", "memfd"] {
            assert_whole(&attach(workload.start(&[how, "0"])), 90.0, &format!("main;{MOVED}"));
        }
    }
}

#[test]
fn a_librarys_code_that_moved() {
    let library = moved(&["-shared", "-fPIC"]);
    // The program is nothing but the C runtime: even `main` is the library's.
    let program = library.dir().join("program");
    succeed(Command::new("gcc").arg(library.path()).arg("-o").arg(&program));
    assert_whole(&record(&["--", program.to_str().unwrap(), "copy", "300"]), 80.0, MOVED);
    assert_whole(&attach(Running::start(Command::new(program).args(["copy", "0"]))), 90.0, MOVED);
}

#[test]
fn a_jit_at_a_files_address_does_not_get_its_names() {
    let workload = moved(&[]);
    let started = record(&["--", workload.path(), "jit", "300"]);
    for recording in [started, attach(workload.start(&["jit", "0"]))] {
        at_work(&recording.folded)
            .assert_at_least(bound(80.0, 60.0), "dispatch;[unnamed jit code]");
        assert_eq!(recording.folded.with("churn").total(), 0, "{}", recording.folded);
    }
}

#[test]
fn libraries_that_take_turns_at_one_address_keep_their_own_names() {
    let [left, right] = ["-DENTRY=left", "-DENTRY=right"]
        .map(|entry| Workload::c("swapped.c", &["-shared", "-fPIC", entry]));
    let loader = Workload::c("swapped.c", &[]);
    for rate in ["199", "997"] {
        let folded = record(&["-F", rate, "--", loader.path(), left.path(), right.path()]).folded;
        for (own, other) in [("left", "right"), ("right", "left")] {
            assert_eq!(folded.with(&format!("visit_{own};{other}")).total(), 0, "{folded}");
            folded.whole().assert_at_least(bound(20.0, 3.0), &format!("visit_{own};{own}"));
        }
    }
}

#[test]
fn libraries_inside_another_file() {
    let loader = Workload::c("archived.c", &[]);
    // What comes first is no ELF file, or is another one.
    for mut archive in [b"PK".to_vec(), std::fs::read(loader.path()).unwrap()] {
        let starts = [("first", "bfd"), ("second", "lld")].map(|(name, linker)| {
            let flags =
                format!("-shared -fPIC -nostdlib -DENTRY={name} -Wl,-e,{name} -fuse-ld={linker}");
            let library = Workload::c("archived.c", &Vec::from_iter(flags.split(' ')));
            let start = archive.len().next_multiple_of(rustix::param::page_size());
            archive.resize(start, 0);
            archive.extend(std::fs::read(library.path()).unwrap());
            start.to_string()
        });
        let path = loader.dir().join("archive");
        std::fs::write(&path, archive).unwrap();
        let recording =
            record(&["--", loader.path(), path.to_str().unwrap(), &starts[0], &starts[1]]);
        assert_whole(&recording, 35.0, "main;first;count");
        assert_whole(&recording, 35.0, "main;second;count");
    }
}

#[test]
fn a_coroutine_is_whole() {
    let in_glibc = by_cpu("__start_context", "__startcontext", "makecontext");
    // On POWER that place has no symbol.
    let in_boost = by_cpu("make_fcontext", "make_fcontext", "*");
    for (flags, root) in [
        (&[][..], in_glibc),
        (&["-static"], in_glibc),
        (&["-DBOOST", "-l:libboost_context.so.1.74.0"], in_boost),
    ] {
        let recording = record(&["--", Workload::c("coroutines.c", flags).path()]);
        assert_whole(&recording, 85.0, &format!("coroutines;{root};coroutine;burn"));
    }
}
