//! `profiler events`, and the names that `-e` refuses.

use std::process::{Command, Stdio};

use profiler_tests::{PublicProfiler, Running, Workload, profiler, record, stderr, succeed};

fn listed(mut profiler: Command, args: &[&str]) -> Vec<String> {
    let output = succeed(profiler.arg("events").args(args));
    String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
}

#[track_caller]
fn assert_fails(args: &[&str], code: i32, words: &str) {
    let dir = tempfile::tempdir().unwrap();
    let output = profiler().current_dir(&dir).args(args).output().unwrap();
    let message = stderr(&output);
    assert_eq!(output.status.code(), Some(code), "{args:?}: {message}");
    assert!(message.contains(words) && message.lines().count() <= 3, "{args:?}: {message}");
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}

#[track_caller]
fn assert_refused(event: &str, code: i32, words: &str) {
    assert_fails(&["-e", event, "-d", "0.1"], code, words);
}

fn places() -> Workload {
    Workload::c("probes/places.c", &["-g"])
}

fn start(workload: &Workload) -> Running {
    let mut running = workload.start(&[]);
    assert_eq!(running.read_line(), "ready");
    running
}

#[test]
fn each_kind_of_name_is_listed_with_its_flag() {
    let all = listed(profiler(), &[]);
    for line in [
        "-e cpu-clock",
        "-e L1-dcache-load-misses",
        "-e sched:sched_switch",
        "-e syscalls:sys_enter_newstat",
        "--call sys:fsync",
    ] {
        assert!(all.iter().any(|it| it == line), "{line}");
    }
    assert_eq!(listed(profiler(), &["SYS:*datasync"]), ["--call sys:fdatasync"]);
    assert_fails(&["events", "no(such"], 1, "nothing matches no(such");
    assert_fails(&["events", "-p", "4194400"], 1, "no process 4194400");
}

#[test]
fn without_root_tracepoints_have_no_subsystem_and_processes_are_closed() {
    let public = PublicProfiler::install();
    let found = listed(public.command(&[], &[]), &[":sched_switch"]);
    assert_eq!(found, ["-e tracepoint:sched_switch"]);

    let workload = places();
    let running = start(&workload);
    let output = public.command(&[], &[]).args(["events", "-p", &running.pid()]).output().unwrap();
    assert!(!output.status.success() && stderr(&output).contains("use sudo"), "{output:?}");
}

#[test]
fn listing_leaves_no_mount_behind() {
    let count = || std::fs::read_to_string("/proc/self/mounts").unwrap().matches("tracefs").count();
    let before = count();
    assert_eq!(listed(profiler(), &[":sched_switch"]), ["-e sched:sched_switch"]);
    assert_eq!(count(), before);
}

#[test]
fn a_process_adds_its_probes_and_functions_even_once_its_file_is_gone() {
    let workload = places();
    let (running, path) = (start(&workload), workload.path());
    std::fs::remove_file(path).unwrap();
    let all = listed(profiler(), &["-p", &running.pid()]);
    let count = |end: &str| all.iter().filter(|line| line.ends_with(end)).count();
    assert_eq!(count(&format!("-e usdt:{path}:shop:sale")), 1);
    assert_eq!(count("/libc.so.6:malloc"), 1);
    let functions = ["cloned", "with_cold_part", "only_inlined", "chosen", "queue"];
    assert_eq!(functions.map(|name| count(&format!("--call {path}:{name}"))), [1, 1, 0, 0, 0]);
}

#[test]
fn names_are_quoted_for_a_shell_and_stay_text() {
    let workload = Workload::build("probes/overloads.cpp", |source, output| {
        let mut compiler = Command::new("g++");
        compiler.arg(source).arg("-o").arg(output);
        compiler
    });
    let rename = ["--redefine-sym", "main=evil\x1b[2J\n$(name)", workload.path()];
    succeed(Command::new("objcopy").args(rename));
    let running = start(&workload);
    for (pattern, name) in [
        ("Till<int>::tally", "shop::Till<int>::tally"),
        (":evil", "evil\u{fffd}[2J\u{fffd}$(name)"),
    ] {
        let [line] = &listed(profiler(), &[pattern, "-p", &running.pid()])[..] else { panic!() };
        let words = succeed(Command::new("sh").args(["-c", &format!("printf '%s|' {line}")]));
        assert_eq!(words.stdout, format!("--call|{}:{name}|", workload.path()).as_bytes());
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = succeed(profiler().arg("events").stdout(Stdio::from(writer)));
    assert_eq!(stderr(&output), "");
}

#[test]
fn help_and_completions_offer_the_usual_events() {
    for args in [["record", "--help"], ["completions", "bash"]] {
        let text = String::from_utf8(succeed(profiler().args(args)).stdout).unwrap();
        assert!(
            ["cpu-clock", "branch-misses", "cpu-migrations"].iter().all(|it| text.contains(it))
        );
    }
}

#[test]
fn a_new_counter_counts_and_an_alias_takes_the_usual_name() {
    let lifetimes = Workload::c("lifetimes.c", &[]);
    for (event, name) in [("minor-faults", "minor-faults"), ("faults", "page-faults")] {
        let recording = record(&["-e", event, "--", lifetimes.path(), "touch", "5000"]);
        assert_eq!(recording.stats["event"], name);
        assert!((5000..5500).contains(&recording.stat("samples")), "{}", recording.stats);
    }
}

#[test]
fn an_unknown_event_gets_the_nearest() {
    assert_refused("cyclez", 2, "the nearest: cycles");
    assert_refused("sched_switch", 2, "the nearest: sched:sched_switch");
    assert_refused("block:sched_switch", 2, "the nearest: sched:sched_switch");
    assert_refused("sched:sched_swich", 2, "the nearest: sched:sched_switch");
    assert_refused("syscalls:sys_enter_fsynk", 2, "the nearest: syscalls:sys_enter_fsync");
    assert_refused("cycles:u", 2, "no modifiers");
    assert_refused("uretprobe:libc:malloc", 2, "use --call");
    assert_refused("uprobe:", 2, "there is no event");
    if std::path::Path::new("/sys/bus/event_source/devices/kprobe").exists() {
        assert_refused("kprobe:vfs_reed", 2, "vfs_read");
    } else {
        assert_refused("kprobe:vfs_read", 1, "this kernel has no kprobes");
    }
}

#[test]
fn a_function_or_probe_that_cannot_be_used_says_why() {
    let workload = places();
    let path = workload.path();
    assert_refused(&format!("uprobe:{path}:with_swich"), 2, "the nearest: with_switch");
    assert_refused(&format!("uprobe:{path}:only_inlined"), 2, "exists only inlined");
    assert_refused(&format!("uprobe:{path}:chosen"), 1, "that a profile shows: leaf");
    assert_refused(&format!("uprobe:{path}:traps"), 1, "the kernel cannot probe");
    assert_refused(&format!("uprobe:{path}:"), 2, "name is empty");
    assert_refused(&format!("usdt:{path}:shop:sail"), 2, "the nearest: shop:sale");
    assert_refused("usdt:sale", 2, "usdt:PATH:PROVIDER:NAME");
    assert_refused("uprobe:leaf", 2, "uprobe:PATH:leaf");
    assert_fails(&["-e", "uprobe:leef", "--", path], 2, "the nearest: leaf");
}

#[test]
fn a_file_that_is_no_program_is_refused() {
    let workload = places();
    let [fifo, text, cut] = ["fifo", "text", "cut"].map(|name| workload.dir().join(name));
    succeed(Command::new("mkfifo").arg(&fifo));
    std::fs::write(&text, "words").unwrap();
    std::fs::write(&cut, &std::fs::read(workload.path()).unwrap()[..5000]).unwrap();
    for (path, words) in [
        (fifo, "not a regular file"),
        (workload.dir().to_owned(), "not a regular file"),
        (text, "not an ELF program"),
        (cut, "not an ELF program"),
        (workload.dir().join("absent"), "No such file"),
        ("libabsent".into(), "no program or library libabsent"),
    ] {
        assert_refused(&format!("uprobe:{}:leaf", path.display()), 1, words);
    }
}

#[test]
fn a_usdt_note_that_points_beside_its_nop_is_refused() {
    let workload = places();
    let mut bytes = std::fs::read(workload.path()).unwrap();
    let names = bytes.windows(10).position(|text| text == b"shop\0sale\0").unwrap();
    // The site's address is the first of three before the names.
    bytes[names - 24] ^= 1;
    std::fs::write(workload.path(), bytes).unwrap();
    assert_refused(&format!("usdt:{}:shop:sale", workload.path()), 1, "not on a nop");
}

#[test]
fn a_path_is_looked_up_inside_the_targets_root() {
    let workload = Workload::c("probes/places.c", &["-static"]);
    workload.copy_as("unmapped");
    let mut running = Running::start(Command::new("chroot").arg(workload.dir()).arg("/places"));
    assert_eq!(running.read_line(), "ready");
    assert_eq!(
        listed(profiler(), &["usdt:*shop", "-p", &running.pid()]),
        ["-e usdt:/places:shop:sale"]
    );
    let refused =
        |event, code, words| assert_fails(&["-e", event, "-p", &running.pid()], code, words);
    refused("uprobe:/unmapped:leef", 2, "the nearest: leaf");
    refused("uprobe:/bin/sh:leef", 1, "No such file");
}

#[test]
fn a_call_that_cannot_be_timed_says_why() {
    let refused =
        |call: &str, code, words| assert_fails(&["--call", call, "-d", "0.1"], code, words);
    let workload = places();
    let path = workload.path();
    refused("sys:fsynk", 2, "the nearest: fsync");
    refused("leaf", 2, "PATH:leaf");
    refused(&format!("{path}:only_inlined"), 2, "exists only inlined");
    refused(&format!("{path}:reads_itself"), 1, "has data among its instructions");
    refused(&format!("{path}:garbled"), 1, "does not decode cleanly");
    refused(&format!("{path}:many_returns"), 1, "returns from 65 places");
    let go = Workload::build("chain.go", |source, output| {
        let mut go = Command::new("go");
        go.args(["build", "-o"]).args([output, source]);
        go
    });
    refused(&format!("{}:main.main", go.path()), 1, "goroutines move between threads");
}

#[test]
fn an_exit_that_cannot_be_followed_gets_one_warning() {
    let workload = places();
    for (name, warnings) in [("leaves_by_plt", 1), ("tail_caller", 0)] {
        let message = record(&["--call", name, "--", workload.path(), "now"]).stderr;
        assert_eq!(message.matches("only to within a tick").count(), warnings, "{message}");
    }
}
