//! A profile's numbers agree with the workload's own clocks, or say how they do not.

use std::process::Command;

use profiler_tests::*;

const SMALLEST: &str = "--buffer-size=64K";

fn clocks() -> Workload {
    Workload::c("clocks.c", &[])
}

fn printed<const N: usize>(recording: &Recording) -> [f64; N] {
    let numbers = recording.stdout.split_whitespace().map(|number| number.parse().unwrap());
    Vec::from_iter(numbers).try_into().unwrap()
}

fn duration_micros(recording: &Recording) -> f64 {
    recording.stats["duration_seconds"].as_f64().unwrap() * 1e6
}

#[track_caller]
fn assert_total(recording: &Recording, expected_micros: f64, percent: f64) {
    let total = recording.folded.total() as f64;
    println!("{total} µs is {:+.2}% off", 100.0 * (total / expected_micros - 1.0));
    assert_near(total, expected_micros, expected_micros * percent / 100.0);
    let weights = ["whole", "truncated", "lost"].map(|key| recording.stats["weight"][key].as_f64());
    // Each folded line is rounded.
    let rounding = recording.folded.stacks.len() as f64;
    assert_near(weights.into_iter().map(Option::unwrap).sum(), total, rounding);
}

fn crowd(clocks: &Workload, threads: &str) -> Running {
    let mut crowd = clocks.start(&["crowd", threads]);
    crowd.read_line();
    crowd
}

#[test]
fn threads_that_the_table_has_no_room_for_keep_their_time() {
    let clocks = clocks();
    let crowd = crowd(&clocks, "3000");
    for mode in ["--mode=off-cpu", "--mode=wall", "--mode=lock"] {
        let recording = record(&[mode, SMALLEST, "-d1", "--pid", &crowd.pid()]);
        assert_total(&recording, 3000.0 * duration_micros(&recording), 1.0);
        let lost = recording.folded.percent("[lost: thread table full]");
        assert!(lost > 50.0, "{}", recording.folded);
        let summary = format!("{lost:.1}% lost");
        assert!(recording.stderr.contains(&summary), "{summary}: {}", recording.stderr);
    }
}

#[test]
fn a_storm_of_switches_adds_up_in_every_mode_with_any_buffers() {
    let clocks = clocks();
    for buffers in [&[SMALLEST][..], &[]] {
        for mode in ["off-cpu", "wall", "lock"] {
            let recording = record(
                &[buffers, &["--mode", mode, "--", clocks.path(), "rally", "2000"]].concat(),
            );
            let [elapsed, on_cpu, queued, _] = printed(&recording);
            let expected = match mode {
                "wall" => elapsed,
                "off-cpu" => elapsed - on_cpu,
                _ => elapsed - on_cpu - queued,
            };
            println!("{mode} {buffers:?}");
            assert_total(&recording, expected, 2.0);
        }
    }
}

#[test]
fn a_long_wait_in_a_storm_has_its_stack() {
    let recording = record(&["--mode=off-cpu", "--", clocks().path(), "rally", "2000"]);
    let [.., paused] = printed::<4>(&recording);
    let folded = &recording.folded;
    assert_near(folded.with("main;*;play;take_a_breath").total() as f64, paused, paused / 20.0);
    assert!(folded.whole().total() * 100 >= folded.total() * 99, "{folded}");
}

#[test]
fn ticks_do_not_lock_to_a_workloads_period() {
    let clocks = clocks();
    for (rate, period_ns, millis) in
        [("-F1000", "1000000", "2000"), ("-F100", "10000000", "5000"), ("-F997", "1003009", "2000")]
    {
        let recording = record(&[rate, "--", clocks.path(), "beat", period_ns, millis]);
        println!("{rate}: {:.1}%", recording.folded.percent("upbeat"));
        assert_near(recording.folded.percent("upbeat"), 30.0, 5.0);
    }
}

#[test]
fn a_workload_that_sleeps_in_step_with_the_ticks_is_still_sampled() {
    let recording = record(&["-F1000", "--", clocks().path(), "beat", "1000000", "2000", "rest"]);
    let [on_cpu] = printed(&recording);
    assert_near(recording.stat("samples") as f64, on_cpu / 1000.0, on_cpu / 1000.0 / 5.0);
    assert!(recording.stat_percent("missed") < 5.0, "{}", recording.stats);
}

#[test]
fn an_idle_cpu_is_neither_throttled_nor_missed() {
    let clocks = clocks();
    // At this rate, a tickless CPU would reach the kernel's limit within one of these rests.
    let recording =
        record(&["-F", HIGH_RATE, "--", clocks.path(), "beat", "500000000", "2000", "rest"]);
    assert_eq!(recording.stat("throttled"), 0, "{}", recording.stderr);
    assert!(recording.stat_percent("missed") < 20.0, "{}", recording.stats);
}

#[test]
fn a_minimum_in_wall_mode_says_what_it_keeps() {
    let recording = record(&["--mode=wall", "--min-wait=10ms", "--", "true"]);
    assert!(recording.stderr.contains("all time on a CPU is still kept"), "{}", recording.stderr);
}

#[test]
fn a_recording_ends_before_every_blocked_thread_is_read() {
    let clocks = clocks();
    let crowd = crowd(&clocks, "20000");
    let recording = record(&["--mode=off-cpu", "-d0.001", "--pid", &crowd.pid()]);
    assert!(
        recording.folded.with("[truncated: recording ended]").total() > 0,
        "{}",
        recording.folded
    );
    assert_total(&recording, 20_000.0 * duration_micros(&recording), 1.0);
    assert!(recording.stderr.contains("record for longer"), "{}", recording.stderr);
}

#[test]
fn what_was_recorded_is_written_when_the_collector_fails() {
    let (dir, known) = (tempfile::tempdir().unwrap(), Workload::known());
    let target = known.start(&["split", "60000"]);
    // Each thread has its own count of calls, and only the collector polls this often.
    let mut strace = Command::new("strace");
    strace.args([
        "-fqqo/dev/null",
        "--trace=poll,ppoll",
        "--inject=poll,ppoll:error=ENOMEM:when=40+",
    ]);
    strace.arg(profiler_path()).args(Recording::output_args(dir.path()));
    let output = strace.args(["-d60", "--pid", &target.pid()]).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{}", stderr(&output));
    let recording = Recording::read(dir.path(), &output);
    assert!(recording.stderr.contains("stopped early"), "{}", recording.stderr);
    recording.folded.assert_at_least(95.0, "_start;*;main;*;burn");
}
