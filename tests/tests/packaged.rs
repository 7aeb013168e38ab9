//! The static binary that the packages hold.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::Command;

use profiler_tests::*;

/// The static binary, in a mount namespace where `script` has run. Its path is `$0`.
fn after(script: &str) -> Command {
    let binary = std::env::var("PROFILER_STATIC_BIN").expect("run this through `cargo xtask test`");
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-ec", script, &binary]);
    command
}

#[test]
fn it_records_in_a_root_that_holds_nothing_else() {
    let (known, root) = (Workload::known(), tempfile::tempdir().unwrap());
    let target = known.start(&["split", "600000"]);
    let script = r#"cp "$0" profiler; mkdir proc sys; mount --rbind /proc proc; mount --rbind /sys sys
        exec chroot . /profiler "$@""#;
    let flags = ["-p", &target.pid(), "-d1", "--format=folded", "-o-"];
    let output = succeed(after(script).args(flags).current_dir(&root));
    let folded = Folded::parse(str::from_utf8(&output.stdout).unwrap());
    assert!(folded.total() >= 100, "{folded}");
    folded.assert_at_least(95.0, "_start;*;main;*;burn");
}

/// What a command that the user with this id starts through sudo knows of itself.
fn identity_after(script: &str, uid: &str) -> String {
    let dir = tempfile::tempdir().unwrap();
    let mut profiler = after(&format!("{script}\nexec \"$0\" \"$@\""));
    profiler.envs([("SUDO_UID", uid), ("SUDO_GID", uid), ("SUDO_USER", "someone")]);
    profiler.args([
        "-q",
        "--format=folded",
        "-o-",
        "--",
        "sh",
        "-c",
        "echo $USER $HOME; grep Groups /proc/self/status",
    ]);
    stderr(&succeed(profiler.current_dir(&dir)))
}

#[test]
fn it_finds_users_in_files_and_in_a_directory() {
    let identity = identity_after("", "65534");
    assert!(identity.contains("nobody /nonexistent"), "{identity}");

    let directory = r#"printf '#!/bin/sh\necho remote:x:4242:4242::/home/remote:/bin/sh' >getent
        printf '#!/bin/sh\necho 4242 77' >id; chmod 755 getent id
        for program in getent id; do mount --bind $program /usr/bin/$program; done"#;
    let identity = identity_after(directory, "4242");
    assert!(identity.contains("remote /home/remote") && identity.contains("77 4242"), "{identity}");
}

#[test]
fn it_finds_hosts_without_the_machines_plugins() {
    let (dir, server) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let script = r#"echo '127.0.0.1 collector.test' >hosts; echo 'hosts: systemd [!UNAVAIL=return] absent' >nsswitch.conf
        for file in hosts nsswitch.conf; do mount --bind $file /etc/$file; done; exec "$0" "$@""#;
    let known = Workload::known();
    let target = known.start(&["split", "600000"]);
    let url = format!("http://collector.test:{}", server.local_addr().unwrap().port());
    let mut agent = after(script);
    agent.args(["agent", "-p", &target.pid(), "--interval=400ms", "--otlp", &url]);
    let _agent = Running::start(agent.env("NO_PROXY", "*").current_dir(&dir));

    let patience = rustix::event::Timespec { tv_sec: 30, tv_nsec: 0 };
    let mut waiting = [rustix::event::PollFd::new(&server, rustix::event::PollFlags::IN)];
    assert_eq!(rustix::event::poll(&mut waiting, Some(&patience)), Ok(1), "it never connected");
    let request = BufReader::new(server.accept().unwrap().0).lines().next().unwrap().unwrap();
    assert!(request.starts_with("POST /"), "{request}");
}
