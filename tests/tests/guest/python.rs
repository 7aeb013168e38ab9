//! The programs that walk Python's frames pass this kernel's verifier, in every mode.

use std::process::Command;

use profiler_tests::{Running, assert_within_verifier_budget, record, workloads_dir};

#[test]
fn running_and_blocked_threads_have_their_python_frames() {
    let mut python = Command::new("/usr/bin/python3");
    python.arg("-B").arg(workloads_dir().join("python/shapes.py")).arg("threads");
    let mut target = Running::start(&mut python);
    for _thread in 0..3 {
        target.read_line();
    }
    let running = "Thread.run (threading.py)_[j];*;spin (python/common.py)_[j]";
    let blocked = "_start;*;start_and_join (python/shapes.py)_[j];*;Thread.join (threading.py)_[j]";
    let contending = format!("{running};*;[waiting for the GIL]");
    for (mode, chains) in [
        ("--mode=cpu", &[running][..]),
        ("--mode=wall", &[blocked, &contending]),
        ("--mode=lock", &[blocked, &contending]),
    ] {
        // How soon the process is recognised depends on the emulator's speed.
        let shows_each_chain = |duration| {
            let recording = record(&[mode, "--no-inline", duration, "--pid", &target.pid()]);
            let folded = &recording.folded;
            eprintln!("{mode} {duration}: {}{folded}", recording.stderr);
            chains.iter().all(|chain| folded.whole().with(chain).total() * 10 > folded.total())
        };
        assert!(["-d2", "-d8", "-d32"].into_iter().any(shows_each_chain), "{mode}: {chains:#?}");
    }
    assert_within_verifier_budget(&target.pid(), |names| {
        // On POWER the walk is part of each program.
        cfg!(target_arch = "powerpc64") || names.iter().any(|it| it.starts_with("python"))
    });
}
