//! What release 0.1 offered still works. That release wrote all of `fixtures/release-0.1`, or its
//! `--help` did, so those files never change. `reports/saved.rs` opens its saved profile.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use profiler_tests::{Running, Workload, profiler, record, stderr, succeed};
use serde_json::Value;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/release-0.1").join(name)
}

fn fixture_text(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap()
}

/// The words before `--help` are still checked, and nothing runs.
fn parses(words: &[&str]) -> bool {
    profiler().args(words).arg("--help").output().unwrap().status.success()
}

#[test]
fn every_flag_and_value_is_accepted() {
    assert!(!parses(&["record", "--no-such-flag"]));
    assert!(!parses(&["record", "--mode", "no-such-mode"]));
    let mut refused = Vec::new();
    for line in fixture_text("flags.txt").lines().filter(|line| !line.starts_with('#')) {
        let [command, spellings, values @ ..] = &Vec::from_iter(line.split(' '))[..] else {
            panic!("{line}")
        };
        let values: Vec<_> =
            values.iter().map(Some).chain(values.is_empty().then_some(None)).collect();
        for flag in spellings.split(',') {
            for value in &values {
                let command = Some(*command).filter(|&command| command != "-");
                let words: Vec<_> =
                    [command, Some(flag), value.copied()].into_iter().flatten().collect();
                if !parses(&words) {
                    refused.push(words.join(" "));
                }
            }
        }
    }
    assert!(refused.is_empty(), "{refused:#?}");
}

#[test]
fn every_shell_has_completions() {
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        assert!(!succeed(profiler().args(["completions", shell])).stdout.is_empty(), "{shell}");
    }
}

fn json_type(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "fraction",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

#[test]
fn every_stats_key_keeps_its_type_in_every_mode() {
    let service = Workload::c("service.c", &[]);
    let script = format!("{} old 100; sleep 0.05", service.path());
    for mode in ["cpu", "off-cpu", "wall", "lock"] {
        let old: Value =
            serde_json::from_str(&fixture_text(&format!("stats-{mode}.json"))).unwrap();
        let new = record(&["--mode", mode, "--", "sh", "-c", &script]).stats;
        for (key, value) in old.as_object().unwrap() {
            assert_eq!(json_type(&new[key]), json_type(value), "{key} in {new}");
            // The strings name the mode, the event and the unit.
            assert!(!value.is_string() || new[key] == *value, "{key} in {new}");
        }
    }
}

#[test]
fn every_exit_code_keeps_its_meaning() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("before"), "main;a 900\nmain;b 100\n").unwrap();
    fs::write(dir.path().join("after"), "main;a 100\nmain;b 900\n").unwrap();
    for (args, code) in [
        (&["report", "before"][..], 0),
        (&["--", "true"], 0),
        (&["-d", "0.2", "--", "sleep", "600"], 0),
        (&["report", "missing"], 1),
        (&["--no-such-flag"], 2),
        (&["-o", "out.unknown", "--", "true"], 2),
        (&["diff", "before", "after", "--fail-above", "5"], 3),
        (&["--", "sh", "-c", "exit 42"], 42),
        (&["-o", "missing/out.svg", "--", "true"], 125),
        (&["--", "./before"], 126),
        (&["--", "./missing"], 127),
        (&["--", "sh", "-c", "kill -TERM $$"], 128 + 15),
    ] {
        let output = profiler().current_dir(&dir).args(args).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{args:?}: {}", stderr(&output));
    }
}

#[test]
fn every_metric_keeps_its_name_type_and_labels() {
    let (known, dir) = (Workload::known(), tempfile::tempdir().unwrap());
    let target = known.start(&["split", "600000"]);
    let mut command = profiler();
    command.args(["agent", "--pid", &target.pid(), "--metrics", "127.0.0.1:0", "--dir"]);
    let mut agent = Running::start(command.arg(dir.path()).stderr(Stdio::piped()));
    let mut log = BufReader::new(agent.child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let url = log.find(|line| line.starts_with("serving metrics at")).unwrap();

    let mut server = TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap();
    server.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    let mut page = String::new();
    server.read_to_string(&mut page).unwrap();
    for old in fixture_text("metrics.txt").lines() {
        let is_same = |line: &str| line == old || line.starts_with(&format!("{old} "));
        assert!(page.lines().any(is_same), "no {old} in\n{page}");
    }
}

fn folded_by_thread(folder: &Path) -> String {
    let flags = ["report", "--group-by", "thread", "--format", "folded"];
    String::from_utf8(succeed(profiler().args(flags).arg(folder)).stdout).unwrap()
}

#[test]
fn an_agents_folder_opens_whole() {
    assert_eq!(folded_by_thread(&fixture("agent")), fixture_text("agent.folded"));
    let table = succeed(profiler().arg("report").arg(fixture("agent"))).stdout;
    let heading = "# CPU time: pid 32687\n# 730 samples at 499 Hz over 1.50 s\n";
    assert!(table.starts_with(heading.as_bytes()), "{}", String::from_utf8_lossy(&table));
}

#[test]
fn an_agent_carries_on_in_that_folder_and_expires_its_files() {
    let (known, dir) = (Workload::known(), tempfile::tempdir().unwrap());
    let (target, folder) = (known.start(&["split", "600000"]), dir.path().join("agent"));
    succeed(Command::new("cp").arg("-r").arg(fixture("agent")).arg(&folder));
    let stacks_after_running_with = |limit: [&str; 2]| {
        let flags = ["agent", "--pid", &target.pid(), "-F", "499", "-d", "0.5", "--dir"];
        succeed(profiler().args(flags).arg(&folder).args(limit));
        folded_by_thread(&folder)
    };
    let both = stacks_after_running_with(["--keep", "36500d"]);
    assert!(both.contains(&fixture_text("agent.folded")) && both.contains(";burn"), "{both}");
    let newest = stacks_after_running_with(["--max-size", "1"]);
    assert!(!newest.contains("service") && newest.contains(";burn"), "{newest}");
}
