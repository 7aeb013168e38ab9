//! Help, completions and man pages.

use std::process::Command;

use profiler_tests::{profiler, succeed};

const COMMANDS: [&str; 9] =
    ["record", "top", "report", "annotate", "diff", "agent", "events", "doctor", "completions"];

fn stdout(command: &mut Command) -> String {
    String::from_utf8(succeed(command).stdout).unwrap()
}

#[test]
fn message_flags_go_before_a_command_too() {
    let plain = stdout(profiler().args(["completions", "bash"]));
    for flag in ["-q", "-v", "-vv", "-vvv", "--verbose"] {
        assert_eq!(stdout(profiler().args([flag, "completions", "bash"])), plain);
    }
}

#[test]
fn every_example_in_the_help_parses() {
    for command in COMMANDS {
        let help = stdout(profiler().args([command, "--help"]));
        let (_, examples) =
            help.split_once("Examples:").unwrap_or_else(|| panic!("{command} has none"));
        let lines = examples.lines().map(|line| line.trim().trim_start_matches("sudo "));
        let lines: Vec<_> = lines.filter_map(|line| line.strip_prefix("profiler ")).collect();
        assert!(!lines.is_empty(), "{help}");
        for line in lines {
            // Flags before --help are still checked, and nothing runs.
            succeed(
                profiler()
                    .args(
                        line.split_whitespace()
                            .take_while(|word| !matches!(*word, "--" | ">" | "|")),
                    )
                    .arg("--help"),
            );
        }
    }
}

#[test]
fn bash_completes_a_flag_value() {
    let script = stdout(profiler().args(["completions", "bash"]))
        + r#"COMP_WORDS=(profiler record --mode of); COMP_CWORD=3
        _profiler profiler of --mode; echo "${COMPREPLY[*]}""#;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, script).unwrap();
    assert_eq!(stdout(Command::new("bash").arg(file.path())), "off-cpu\n");
}

#[test]
fn each_command_has_a_man_page() {
    let dir = tempfile::tempdir().unwrap();
    succeed(profiler().arg("manual").arg(dir.path()));
    let page = |name: &str| std::fs::read_to_string(dir.path().join(name)).unwrap();
    assert!(page("profiler.1").contains(r"\-\-duration"));
    for command in COMMANDS {
        assert!(page(&format!("profiler-{command}.1")).contains(".SH SYNOPSIS"));
    }
}
