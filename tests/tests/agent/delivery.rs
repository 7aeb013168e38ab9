//! Back ends that fail in each way.

use std::collections::BTreeSet;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use profiler_tests::{Running, Workload, assert_near};
use rustix::process::Signal;

use crate::agent::{self, Agent, ENDLESS, busy_process, recorded, recording};
use crate::decoded::{self, counts, folded, weight};
use crate::receiver::{OTLP, PYROSCOPE, Receiver};

#[test]
fn every_window_arrives_exactly_once_after_an_outage() {
    let (_known, target) = busy_process();
    let dir = tempfile::tempdir().unwrap();
    let mut receiver = Receiver::start(&["503", "close", "200", "502", "200"]);
    let mut agent =
        Agent::start(recording(&target).args(receiver.flags()).arg("--dir").arg(dir.path()));
    receiver.wait_for(6, PYROSCOPE);
    receiver.wait_for(6, OTLP);
    agent.wait_for_window(8);
    let log = agent.stop(0);

    let (requests, files) = (receiver.finish(), decoded::folder(dir.path()));
    assert_eq!(recorded(&log), (files.len(), folded(&files).total()), "{log}");
    assert!(log.contains("503 Service Unavailable") && !log.contains("dropped"), "{log}");
    assert_near(folded(&files).percent("main;sixty;burn"), 60.0, 15.0);
    let with_samples = files.iter().filter(|file| !file.samples.is_empty());
    let starts: Vec<_> = with_samples.map(|file| file.start_ns).collect();
    for path in [PYROSCOPE, OTLP] {
        let profiles = requests.accepted(path);
        assert_eq!(requests.to(path).len(), profiles.len() + 3, "{path}");
        assert_eq!(Vec::from_iter(profiles.iter().map(|it| it.start_ns)), starts, "{path}");
        assert_eq!(counts(&profiles), counts(&files), "{path}");
        assert_eq!(profiles[0].period_type, "cpu/nanoseconds");
        assert_near(profiles[0].period as f64, 1e9 / 499.0, 1.0);
    }
    assert_eq!(requests.accepted(PYROSCOPE)[0].types, ["samples/count", "cpu/nanoseconds"]);
    assert_eq!(weight(&requests.accepted(PYROSCOPE)), weight(&files));
    for window in requests.accepted(OTLP) {
        assert_eq!(window.types, ["samples/count"]);
        if let Some(next) = files.iter().find(|file| file.start_ns > window.start_ns) {
            let end = window.start_ns + window.duration_ns.unwrap();
            assert!(end.abs_diff(next.start_ns) < 1_000_000, "{end}, then {}", next.start_ns);
        }
    }
}

#[test]
fn retry_after_is_honoured_even_at_exit() {
    let (_known, target) = busy_process();
    let mut receiver = Receiver::start(&["429+2", "503+1d", "200"]);
    let agent = Agent::start(recording(&target).args(receiver.flags()));
    receiver.wait_for(1, OTLP);
    let log = agent.stop(0);

    let requests = receiver.finish();
    for path in [PYROSCOPE, OTLP] {
        let arrivals: Vec<_> = requests.to(path).iter().map(|it| it.arrived).collect();
        assert!(arrivals[1] - arrivals[0] >= 2.0, "{path}: {arrivals:?}");
        assert!(arrivals[2] - arrivals[1] >= 1.0, "{path}: {arrivals:?}");
        assert_eq!(folded(&requests.accepted(path)).total(), recorded(&log).1, "{log}");
    }
}

#[test]
fn refusals_are_counted_and_not_retried() {
    let (_known, target) = busy_process();
    let mut receiver = Receiver::start(&["400", "413", "500", "307", "partial", "200"]);
    let agent = Agent::start(recording(&target).args(["--otlp", &receiver.url]));
    receiver.wait_for(6, OTLP);
    let log = agent.stop(0);

    let requests = receiver.finish();
    let bodies = BTreeSet::from_iter(requests.0.iter().map(|it| &it.digest));
    assert_eq!(bodies.len(), requests.0.len(), "a request was repeated");
    let dropped = recorded(&log).1 - folded(&requests.accepted(OTLP)).total();
    for line in [
        "HTTP 400 Bad Request: not \u{fffd}[31mnow, None",
        "give the final URL",
        "over quota",
        &format!("dropped 5 profiles with {dropped} samples in all: refused"),
    ] {
        assert!(log.contains(line), "no {line:?} in:\n{log}");
    }
}

/// The attempts at a window that is the agent's only one, and which gets `answers`.
#[track_caller]
fn attempts(flag: &str, answers: &[&str], exit_code: i32) -> usize {
    let (_known, target) = busy_process();
    let receiver = Receiver::start(answers);
    let mut command = agent::command();
    command.args(["--pid", &target.pid(), "-F", "499", "-d", "0.2", "--flush-timeout", "60"]);
    let log = Agent::start(command.args([flag, &receiver.url])).exits_with(exit_code);
    assert_eq!(log.contains("in all: refused"), exit_code != 0, "{log}");
    receiver.finish().0.len()
}

#[test]
fn pyroscope_is_retried_a_few_times_unless_it_calls_the_profile_invalid() {
    assert_eq!(attempts("--pyroscope", &["outage", "500", "200"], 0), 3);
    assert_eq!(attempts("--pyroscope", &["invalid", "200"], 1), 1);
    assert_eq!(attempts("--pyroscope", &["outage"], 1), 5);
}

#[test]
fn a_request_that_met_the_limit_of_series_is_not_sent_twice() {
    for flag in ["--pyroscope", "--otlp"] {
        assert_eq!(attempts(flag, &["series", "200"], 1), 1);
    }
}

#[test]
fn a_429_between_two_services_counts_neither_twice() {
    let (known, first) = busy_process();
    let second = Running::start(Command::new(known.copy_as("second")).args(["split", ENDLESS]));
    let receiver = Receiver::start(&["limit:2"]);
    let mut command = recording(&first);
    command.args(["--pid", &second.pid(), "-d", "1", "--otlp", &receiver.url]);
    let log = Agent::start(&mut command).exits_with(0);
    assert!(log.contains("HTTP 429"), "{log}");
    assert_eq!(folded(&receiver.finish().accepted(OTLP)).total(), recorded(&log).1, "{log}");
}

#[test]
fn repeated_hang_ups_do_not_cut_the_flush_short() {
    let (_known, target) = busy_process();
    let mut receiver = Receiver::start(&["429+1", "429+1", "200"]);
    let agent = Agent::start(recording(&target).args(["--otlp", &receiver.url]));
    for requests in [1, 2] {
        receiver.wait_for(requests, OTLP);
        agent.signal(Signal::HUP);
    }
    let log = agent.exits_with(0);
    assert_eq!(folded(&receiver.finish().accepted(OTLP)).total(), recorded(&log).1, "{log}");
}

#[test]
fn back_ends_that_hang_or_are_down_do_not_stall_sampling() {
    let (_known, target) = busy_process();
    let dir = tempfile::tempdir().unwrap();
    let hung = Receiver::start(&["hang"]);
    // The near end of a connection: a port that stays ours, and where nothing listens.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let closed = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let mut command = recording(&target);
    command.args(["--otlp", &hung.url, "--metrics", "127.0.0.1:0", "--flush-timeout", "5"]);
    command.args(["--pyroscope", &format!("http://{}", closed.local_addr().unwrap())]);
    let mut agent = Agent::start(command.args(["--queue-size", "6K", "--dir"]).arg(dir.path()));
    agent.log.wait_for_many(2, "so far: the queue was full");

    let metrics = agent.metrics();
    for series in [
        "profiler_windows_total",
        "profiler_samples_total,outcome=whole",
        "profiler_delivered_samples_total,sink=dir",
        "profiler_dropped_samples_total,sink=otlp,reason=queue_full",
        "profiler_dropped_profiles_total,sink=pyroscope,reason=queue_full",
        "profiler_retries_total,sink=pyroscope",
        "profiler_bpf_memory_bytes",
        "process_cpu_seconds_total",
        "process_resident_memory_bytes",
        "process_open_fds",
    ] {
        assert!(metrics[series] > 0.0, "{series} in {metrics:#?}");
    }
    assert!(metrics["profiler_queued_bytes,sink=otlp"] <= 6144.0, "{metrics:#?}");

    let log = agent.stop(1);
    let (windows, samples) = recorded(&log);
    assert!(log.contains("Connection refused") && log.contains("nothing reached http"), "{log}");
    let files = decoded::folder(dir.path());
    assert_eq!((files.len(), folded(&files).total()), (windows, samples), "{log}");
    for path in [PYROSCOPE, OTLP] {
        let totals = log.lines().filter(|line| line.contains(path) && line.contains(" in all: "));
        let dropped = totals.map(|line| line.split(' ').nth(6).unwrap().parse::<u64>().unwrap());
        assert_eq!(dropped.sum::<u64>(), samples, "{log}");
    }
}

#[test]
fn a_second_signal_cuts_the_flush_short() {
    let (_known, target) = busy_process();
    let mut receiver = Receiver::start(&["200", "503"]);
    let flags = ["--otlp", &receiver.url, "--flush-timeout", "1h"];
    let agent = Agent::start(recording(&target).args(flags));
    receiver.wait_for(2, OTLP);
    agent.signal(Signal::INT);
    assert!(agent.stop(0).contains("still undelivered at exit"));
}

#[test]
fn waits_are_sent_in_nanoseconds() {
    let known = Workload::known();
    let target = known.start(&["wall", ENDLESS]);
    let dir = tempfile::tempdir().unwrap();
    let receiver = Receiver::start(&["200"]);
    let mut command = agent::command();
    command.args(["--mode", "off-cpu", "--pid", &target.pid(), "--interval", "1", "-d", "2"]);
    Agent::start(command.args(receiver.flags()).arg("--dir").arg(dir.path())).exits_with(0);

    let (requests, files) = (receiver.finish(), decoded::folder(dir.path()));
    let otlp = requests.accepted(OTLP);
    for profiles in [&otlp, &requests.accepted(PYROSCOPE)] {
        assert_eq!(profiles[0].types.last().unwrap(), "off_cpu/nanoseconds");
        assert_eq!(weight(profiles), weight(&files));
    }
    // One thread is stuck throughout, so each window must hold its own share of that wait.
    let last = otlp.last().unwrap();
    let stuck = folded(std::slice::from_ref(last)).with("stuck").total();
    assert_near(stuck as f64 / last.duration_ns.unwrap() as f64, 1.0, 0.1);
}
