//! TLS and the token.

use std::fs;

use profiler_tests::make_certificates;

use crate::agent::{Agent, busy_process, recording};
use crate::receiver::{OTLP, PYROSCOPE, Receiver};

#[test]
fn tls_trusts_a_private_authority_only_when_told_to() {
    let (_known, target) = busy_process();
    let dir = tempfile::tempdir().unwrap();
    make_certificates(dir.path());
    let [ca, certificate, key] = ["ca.pem", "server.pem", "server.key"]
        .map(|name| dir.path().join(name).to_str().unwrap().to_owned());
    let mut receiver = Receiver::start(&["200", "--tls", &certificate, &key]);

    let wrong_name = receiver.url.replace("127.0.0.1", "localhost");
    for (flags, complaint) in [
        (&["--otlp", &receiver.url][..], "use --ca-file"),
        (&["--otlp", &wrong_name, "--ca-file", &ca], "not valid for name"),
    ] {
        let mut agent =
            Agent::start(recording(&target).args(flags).args(["--flush-timeout", "0.1"]));
        agent.log.wait_for(complaint);
        agent.stop(1);
    }

    let by_flag =
        Agent::start(recording(&target).args(["--otlp", &receiver.url, "--ca-file", &ca]));
    let mut command = recording(&target);
    let by_variable =
        Agent::start(command.args(["--pyroscope", &receiver.url]).env("SSL_CERT_FILE", &ca));
    for (agent, path) in [(by_flag, OTLP), (by_variable, PYROSCOPE)] {
        receiver.wait_for(1, path);
        agent.stop(0);
    }
    receiver.finish();
}

#[test]
fn the_token_is_sent_and_rotated_but_never_logged() {
    let (_known, target) = busy_process();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "\u{feff}first-s3cret\r\n").unwrap();
    let mut receiver = Receiver::start(&["401"]);
    let mut command = recording(&target);
    command.args(receiver.flags()).args(["-v", "--header", "X-Scope-OrgID: team-s3cret"]);
    let agent = Agent::start(command.arg("--token-file").arg(file.path()));
    receiver.wait_for(2, "Bearer first-s3cret");
    fs::write(&file, "second-s3cret").unwrap();
    receiver.wait_for(2, "Bearer second-s3cret");

    let log = agent.stop(1);
    assert!(log.contains("Bearer [hidden] (check the token"), "{log}");
    // A dump of the request would have the token in hex, or across lines.
    assert!(!log.contains("s3cret") && !log.contains("HTTP/1.1"), "{log}");
    for request in receiver.finish().0 {
        assert_eq!(request.headers["x-scope-orgid"], "team-s3cret");
    }
}

#[test]
fn basic_authentication_from_the_environment() {
    let (_known, target) = busy_process();
    let mut receiver = Receiver::start(&["403", "200"]);
    let mut command = recording(&target);
    command.args(["--pyroscope", &format!("{}/prefix/?key=k3y-in-the-url", receiver.url)]);
    let agent =
        Agent::start(command.args(["--basic-user", "1234"]).env("PROFILER_TOKEN", "s3cret"));
    receiver.wait_for(2, "/prefix/ingest");
    let log = agent.stop(0);

    assert!(log.contains("Basic [hidden] [hidden]"), "{log}");
    assert!(!log.contains("s3cret") && !log.contains("k3y"), "{log}");
    let request = &receiver.finish().0[0];
    assert_eq!(request.headers["authorization"], "Basic MTIzNDpzM2NyZXQ=");
    assert_eq!(request.query["key"], "k3y-in-the-url");
}
