//! Each mode's sample type, as Pyroscope takes it.

use profiler_tests::Workload;

use crate::agent::{self, Agent};
use crate::decoded::weight;
use crate::receiver::{OTLP, PYROSCOPE, Receiver};

const MANUAL: &str = include_str!("../../../docs/continuous.md");

fn documented(mode: &str, column: usize) -> &'static str {
    let start = format!("| `{}` | `", mode.replace('=', " "));
    let row = MANUAL.lines().rfind(|line| line.starts_with(&start)).unwrap();
    row.split('|').nth(column).unwrap().trim_matches([' ', '`'])
}

#[test]
fn every_mode_arrives_under_the_name_that_the_manual_gives() {
    let waits = Workload::c("waits.c", &[]);
    let target = waits.start(&["mappings", "1000000000"]);
    let receiver = Receiver::start(&["200"]);
    let modes =
        ["--mode=cpu", "--mode=off-cpu", "--mode=wall", "--mode=lock", "--event=context-switches"];
    for mode in modes {
        let mut command = agent::command();
        command.args([mode, "--pid", &target.pid(), "-d", "0.5", &format!("--service={mode}")]);
        Agent::start(command.args(receiver.flags())).exits_with(0);
    }

    let requests = receiver.finish();
    for (path, key, column) in [(PYROSCOPE, "service_name", 2), (OTLP, "service.name", 3)] {
        for mode in modes {
            let mut profiles = requests.accepted(path);
            profiles.retain(|profile| profile.labels[key] == mode);
            assert!(weight(&profiles) > 0, "nothing of {mode} reached {path}");
            assert_eq!(profiles[0].type_id, documented(mode, column));
        }
    }
}

#[test]
fn the_heap_arrives_as_the_bytes_that_are_held() {
    let blocks = Workload::c("heap/blocks.c", &["-fno-builtin"]);
    let (mut target, receiver) = (blocks.start(&["threads"]), Receiver::start(&["200"]));
    assert_eq!(target.read_line(), "ready");
    let mut command = agent::command();
    command.args(["--mode=heap", "--interval=1h", "--pid", &target.pid()]);
    let agent = Agent::start(command.args(receiver.flags()));
    target.release();
    assert_eq!(target.read_line(), "done");
    agent.stop(0);

    let requests = receiver.finish();
    for (path, column) in [(PYROSCOPE, 2), (OTLP, 3)] {
        let profiles = requests.accepted(path);
        assert_eq!(weight(&profiles) >> 20, 16, "{path}");
        assert_eq!(profiles[0].type_id, documented("--mode=heap", column));
    }
}
