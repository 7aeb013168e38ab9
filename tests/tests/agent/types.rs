//! Each mode's sample type, as Pyroscope takes it.

use profiler_tests::Workload;

use crate::agent::{self, Agent};
use crate::decoded::weight;
use crate::receiver::{OTLP, PYROSCOPE, Receiver};

const MANUAL: &str = include_str!("../../../docs/continuous.md");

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
            let start = format!("| `{}` | `", mode.replace('=', " "));
            let row = MANUAL.lines().rfind(|line| line.starts_with(&start)).unwrap();
            let documented = row.split('|').nth(column).unwrap().trim_matches([' ', '`']);
            assert_eq!(profiles[0].type_id, documented);
        }
    }
}
