//! What cannot be probed, or makes no sense, is refused with the reason.

use profiler_tests::{profiler, stderr};

use crate::support::*;

#[track_caller]
fn assert_refused(args: &[&str], words: &[&str]) {
    let output = profiler().args(["-o", "-", "--format=folded"]).args(args).output().unwrap();
    let message = stderr(&output);
    assert!(
        matches!(output.status.code(), Some(1 | 2 | 125)),
        "{args:?}: {}: {message}",
        output.status
    );
    assert!(words.iter().all(|word| message.contains(word)), "{args:?}: {words:?}: {message}");
    assert!(!message.contains("unexpected argument"), "{args:?}: {message}");
    assert!(output.stdout.is_empty(), "{args:?}: the command ran: {message}");
}

#[test]
fn a_go_function() {
    assert_refused(&["--call=main.descend", "--", growing().path()], &["Go", "main.descend"]);
}

#[test]
fn a_function_that_exists_only_inlined() {
    let latency = latency();
    assert_refused(&["--call=only_inlined", "--", latency.path(), "rare"], &[" inlined"]);
}

#[test]
fn places_that_do_not_exist() {
    let hits = hits();
    let path = hits.path();
    for flag in [
        "--call=missing".to_owned(),
        "--call=sys:missing".to_owned(),
        "-esched:missing".to_owned(),
        format!("--call={path}:missing"),
        format!("--call={path}-missing:hit"),
        format!("-euprobe:{path}:missing"),
        format!("-eusdt:{path}:shop:missing"),
    ] {
        assert_refused(&[&flag, "--", path, "count"], &["missing"]);
    }
}

#[test]
fn flags_that_make_no_sense() {
    for (flags, word) in [
        (&["--slower-than=10ms"][..], "--call"),
        (&["--call=write", "--slower-than=10"], "--slower-than"),
        (&["--call=write", "--slower-than=p101"], "--slower-than"),
        (&["--mode=cpu", "--wakers"], "--wakers"),
    ] {
        assert_refused(&[flags, &["--", "echo", "ran"]].concat(), &[word]);
    }
}
