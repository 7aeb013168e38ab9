//! Other people's programs: a web server as the target, and py-spy as a second opinion.

use std::fs;

use profiler_tests::{Folded, Running, succeed};

use crate::interpreter::{Python, attach_for, command, ready, workload};
use crate::shares::FUNCTIONS;
use crate::stacks::{assert_mostly, outline, script_names, show};
use crate::views::functions_in;

#[test]
fn the_summary_names_the_slow_handler_of_flask_under_gunicorn() {
    // The workers die with the namespace's first process.
    let mut gunicorn = command("unshare");
    gunicorn.args([
        "--pid",
        "--kill-child",
        "/usr/bin/gunicorn",
        "-c",
        "gunicorn_config.py",
        "shop:app",
    ]);
    let mut server = ready(Running::start(gunicorn.current_dir(workload(""))));
    let port = server.read_line().replace("ready ", "");
    let _load = ["basket", "search"].map(|path| {
        let url = format!("http://127.0.0.1:{port}/{path}");
        Running::start(command("wrk").args([
            "--threads=1",
            "--connections=2",
            "--duration=60s",
            &url,
        ]))
    });

    let recording = attach_for("2", &server, &[]);
    let first = functions_in(&recording.stderr).into_iter().next();
    assert_eq!(first, Some("search"), "{}{}", recording.stderr, show(&recording.folded));
    assert_mostly(&Python::debian(), &recording.folded, 97.0, |frames| {
        script_names(frames).contains(&"Arbiter.spawn_worker")
    });
    let chain = "Flask.wsgi_app (flask/app.py)_[j];*;search (python/shop.py)_[j]";
    recording.folded.assert_at_least(50.0, chain);
}

#[test]
fn shares_agree_with_py_spy() {
    let py_spy = std::env::var("PROFILER_PY_SPY");
    let py_spy = py_spy.expect("no py-spy: set the variables that `cargo xtask runtimes` prints");
    let (target, dir) = (Python::debian().start("shares.py", &[]), tempfile::tempdir().unwrap());
    let flags = ["record", "--nonblocking", "--format=raw", "--rate=499", "--duration=4"];
    succeed(command(py_spy).args(flags).args(["-p", &target.pid(), "-o", "raw"]).current_dir(&dir));
    let theirs = Folded::parse(&fs::read_to_string(dir.path().join("raw")).unwrap());
    let ours = outline(&attach_for("3", &target, &[]).folded);

    // py-spy also counts the time that the program waits for a CPU, mostly after system calls.
    let samples = FUNCTIONS.map(|(name, _)| theirs.mentioning(&format!("{name} (")).total());
    let total: u64 = samples.iter().sum();
    for ((_, function), samples) in FUNCTIONS.into_iter().zip(samples) {
        let difference = ours.percent(function) - 100.0 * samples as f64 / total as f64;
        assert!(difference.abs() <= 6.0, "{function}. Ours:\n{ours}py-spy's:\n{theirs}");
    }
}
