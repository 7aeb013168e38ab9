//! The programs that walk Python's frames pass this kernel's verifier, in every mode.

use std::process::Command;

use profiler_tests::{Running, record, workloads_dir};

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
        let recording = record(&[mode, "--no-inline", "-d3", "--pid", &target.pid()]);
        for chain in chains {
            let (folded, said) = (&recording.folded, &recording.stderr);
            let whole = folded.whole().with(chain).total();
            assert!(whole * 10 > folded.total(), "{mode}: too little of {chain}\n{said}{folded}");
        }
    }
}
