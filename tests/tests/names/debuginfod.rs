//! Debug info from a server on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::time::Duration;

use profiler_tests::{
    Announced, Recording, Running, Workload, make_certificates, profiler, record_with,
};
use rustix::process::Signal;

use crate::debug_files::{BY_ID, SPLIT};
use crate::*;

/// A stripped `spin`, with its debug file in `served/`.
fn stripped(flags: &[&str]) -> Workload {
    let workload = spin(&[&["-g"], flags].concat());
    shell(workload.dir(), &format!("{SPLIT}; mkdir served; mv spin.debug served"));
    workload
}

fn profiler_with(urls: &str, workload: &Workload, settings: &[(&str, &str)]) -> Command {
    let mut profiler = profiler();
    profiler
        .env("DEBUGINFOD_URLS", urls)
        .env("DEBUGINFOD_CACHE_PATH", workload.dir().join("cache"));
    profiler.env("NO_PROXY", "*").envs(settings.iter().copied());
    profiler
}

fn record_from(urls: &str, workload: &Workload, settings: &[(&str, &str)]) -> Recording {
    record_with(profiler_with(urls, workload, settings), &["--", workload.path(), "200"])
}

fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

/// A server that answers each request with `respond`.
fn serve(respond: impl Fn(&mut TcpStream) -> std::io::Result<()> + Send + 'static) -> String {
    serve_by_request(move |_, stream| respond(stream))
}

/// As [`serve`], where `respond` also gets the request's lines.
fn serve_by_request(
    mut respond: impl FnMut(&[String], &mut TcpStream) -> std::io::Result<()> + Send + 'static,
) -> String {
    let (listener, url) = listen();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let _ = respond(&request, &mut stream);
        }
    });
    url
}

#[test]
fn debians_server_gives_names_and_the_cache_keeps_them() {
    let workload = stripped(&[]);
    // debuginfod listens on every address, so it gets a network that has only loopback.
    let script = "ip link set lo up
        DEBUGINFOD_URLS= debuginfod -p 8002 -d :memory: -F served >&2 &
        until debuginfod-find debuginfo ./spin >&2; do rm -rf probe; kill -0 $!; sleep 0.05; done
        echo ready; read -r";
    let mut server = Command::new("unshare");
    server.args([
        "--net",
        "--pid",
        "--fork",
        "--kill-child",
        "timeout",
        "300",
        "bash",
        "-ec",
        script,
    ]);
    server.env("DEBUGINFOD_URLS", "http://127.0.0.1:8002").env("DEBUGINFOD_CACHE_PATH", "probe");
    let server: Running = start_ready(server.current_dir(workload.dir()).stderr(Stdio::null()));

    let mut beside_server = Command::new("nsenter");
    beside_server.args(["--net", "--target", &server.pid()]).arg(profiler_tests::profiler_path());
    beside_server.env("DEBUGINFOD_URLS", "http://127.0.0.1:8002").env("NO_PROXY", "*");
    beside_server.env("DEBUGINFOD_CACHE_PATH", workload.dir().join("cache"));
    let folded = record_with(beside_server, &["--", workload.path(), "200"]).folded;
    folded.assert_at_least(MOST, INLINED);
    drop(server);

    shell(workload.dir(), &format!("{BY_ID}; cmp served/spin.debug cache/$id/debuginfo"));
    let has_nothing = serve(|stream| stream.write_all(b"HTTP/1.0 404 Not Found\r\n\r\n"));
    record_from(&has_nothing, &workload, &[]).folded.assert_at_least(MOST, INLINED);
}

#[test]
fn a_silent_or_endless_server_is_given_up_on() {
    let (_silent, silent_url) = listen();
    let dripping = serve(|stream| {
        stream.write_all(b"HTTP/1.0 200 OK\r\n\r\n")?;
        loop {
            stream.write_all(b"x")?;
            std::thread::sleep(Duration::from_millis(20));
        }
    });
    let urls = format!("{} {dripping}", silent_url.replace("//", "//user:secret@"));
    let limits = [("DEBUGINFOD_TIMEOUT", "1"), ("DEBUGINFOD_MAXTIME", "2")];
    let recording = record_from(&urls, &stripped(&[]), &limits);
    assert_mostly_mentions(&recording.folded, "spin+0x");
    for url in [silent_url, dripping] {
        let warning = format!("no debug info from {url} ");
        assert_eq!(recording.stderr.matches(&warning).count(), 1, "{}", recording.stderr);
    }
    assert!(!recording.stderr.contains("secret"), "{}", recording.stderr);
}

#[test]
fn ctrl_c_abandons_a_download() {
    let workload = stripped(&[]);
    let target = workload.start(&["600000"]);
    for again in [None, Some(Signal::TERM)] {
        let (silent, url) = listen();
        let no_limits = [("DEBUGINFOD_TIMEOUT", "0"), ("DEBUGINFOD_MAXTIME", "0")];
        let command = profiler_with(&url, &workload, &no_limits);
        let mut recording = Announced::start_with(command, &["--pid", &target.pid()]);
        let _download = silent.accept().unwrap();
        recording.signal(Signal::INT);
        // Another signal than the first, with which it could merge.
        again.into_iter().for_each(|signal| recording.signal(signal));
        recording.wait_for("Skipping debug info");
        assert_mostly_mentions(&recording.finish(0).folded, "spin+0x");
    }
}

#[test]
fn a_wrong_or_oversized_download_is_refused() {
    let other = stripped(&["-DOUTER=imposter"]);
    let bytes = std::fs::read(other.dir().join("served/spin.debug")).unwrap();
    let url =
        serve(move |stream| stream.write_all(&[b"HTTP/1.0 200 OK\r\n\r\n", &*bytes].concat()));

    let wrong = record_from(&url, &stripped(&[]), &[]);
    assert_no_frame(&wrong.folded, "imposter");
    assert!(wrong.stderr.contains("is for another build"), "{}", wrong.stderr);

    let oversized = record_from(&url, &other, &[("DEBUGINFOD_MAXSIZE", "1000")]);
    assert_no_frame(&oversized.folded, "imposter");
    assert!(oversized.stderr.contains("DEBUGINFOD_MAXSIZE"), "{}", oversized.stderr);
    assert_mostly_mentions(&record_from(&url, &other, &[]).folded, "imposter");
}

/// Lays the debug file out as a server does, under `served/`, and returns its path there.
fn publish(workload: &Workload) -> String {
    let script = "cd served; mkdir -p buildid/$id; cp spin.debug buildid/$id/debuginfo
        echo /buildid/$id/debuginfo";
    shell(workload.dir(), &format!("{BY_ID}; {script}"))
}

fn answer_with_debug_file(workload: &Workload) -> Vec<u8> {
    let bytes = std::fs::read(workload.dir().join("served/spin.debug")).unwrap();
    [b"HTTP/1.0 200 OK\r\n\r\n", &*bytes].concat()
}

#[test]
fn a_folder_can_stand_for_a_server() {
    let workload = stripped(&[]);
    publish(&workload);
    let urls = format!("file://{0}/empty file://{0}/%73erved/", workload.dir().display());
    let recording = record_from(&urls, &workload, &[]);
    recording.folded.assert_at_least(MOST, INLINED);
    assert!(!recording.stderr.contains("no debug info from"), "{}", recording.stderr);
}

#[test]
fn the_headers_file_is_sent_and_never_shown() {
    let workload = stripped(&[]);
    let answer = answer_with_debug_file(&workload);
    let url = serve_by_request(move |request, stream| {
        let is_known = request.iter().any(|line| line.eq_ignore_ascii_case("X-Key: a:secret"));
        stream.write_all(if is_known { &answer } else { b"HTTP/1.0 401 Unauthorized\r\n\r\n" })
    });
    let path = workload.dir().join("headers");
    std::fs::write(&path, " \nanother secret\nX-Key: a:secret\r\n").unwrap();
    let recording =
        record_from(&url, &workload, &[("DEBUGINFOD_HEADERS_FILE", path.to_str().unwrap())]);
    recording.folded.assert_at_least(MOST, INLINED);
    let said = recording.stderr;
    assert!(said.contains("skipped line 2") && !said.contains("secret"), "{said}");
}

#[test]
fn the_systems_authorities_are_trusted() {
    let workload = stripped(&[]);
    publish(&workload);
    make_certificates(workload.dir());
    let mut openssl = Command::new("openssl");
    openssl.args(["s_server", "-accept", "127.0.0.1:0", "-WWW", "-no_dhe"]);
    openssl.args(["-cert", "../server.pem", "-key", "../server.key"]).stderr(Stdio::null());
    let mut server = Running::start(openssl.current_dir(workload.dir().join("served")));
    let url = server.read_line().replace("ACCEPT ", "https://");

    let record = |setup: &str| {
        let mut unshare = Command::new("unshare");
        unshare.args(["--mount", "sh", "-ec", &format!(r#"{setup}; exec "$@""#), "sh"]);
        unshare.arg(profiler_tests::profiler_path()).current_dir(workload.dir());
        unshare.env("DEBUGINFOD_URLS", &url).env("DEBUGINFOD_CACHE_PATH", "cache");
        unshare.env("NO_PROXY", "*").env_remove("SSL_CERT_FILE");
        record_with(unshare, &["--", workload.path(), "200"])
    };
    let untrusted = record("true").stderr;
    assert!(untrusted.contains("UnknownIssuer"), "{untrusted}");
    let trusted = record("mount --bind ca.pem /etc/ssl/certs/ca-certificates.crt");
    trusted.folded.assert_at_least(MOST, INLINED);
}

#[test]
fn one_slow_file_does_not_suspend_the_server() {
    let (slow, quick) = (stripped(&["-DOUTER=slow"]), stripped(&[]));
    let (slow_path, quick_path) = (publish(&slow), publish(&quick));
    let (answer, mut unanswered) = (answer_with_debug_file(&quick), Vec::new());
    let url = serve_by_request(move |request, stream| {
        if request[0].contains(&slow_path) {
            return stream.try_clone().map(|kept| unanswered.push(kept));
        }
        let is_quick = request[0].contains(&quick_path);
        stream.write_all(if is_quick { &answer } else { b"HTTP/1.0 404 Not Found\r\n\r\n" })
    });
    let command = profiler_with(&url, &quick, &[("DEBUGINFOD_TIMEOUT", "1")]);
    let script = r#""$0" 200; "$1" 200"#;
    let recording = record_with(command, &["--", "sh", "-c", script, slow.path(), quick.path()]);
    assert!(recording.stderr.contains(&format!("for {}: ", slow.path())), "{}", recording.stderr);
    recording.folded.assert_at_least(30.0, INLINED);
}

#[test]
fn a_server_may_take_more_than_ten_seconds_to_unpack_a_file() {
    let workload = stripped(&[]);
    let (path, answer) = (publish(&workload), answer_with_debug_file(&workload));
    let url = serve_by_request(move |request, stream| {
        if !request[0].contains(&path) {
            return stream.write_all(b"HTTP/1.0 404 Not Found\r\n\r\n");
        }
        std::thread::sleep(Duration::from_secs(11));
        stream.write_all(&answer)
    });
    record_from(&url, &workload, &[]).folded.assert_at_least(MOST, INLINED);
}

#[test]
fn the_cache_is_pruned_by_age_and_by_size() {
    let workload = stripped(&[]);
    publish(&workload);
    // The large files are sparse.
    let script = "mkdir -p cache/{0a,0b,0c,0d,other} outside; ln -s ../outside cache/0e
        touch -d '8 days ago' cache/{0a,other,0e}/debuginfo
        truncate -s 10G cache/{0b,0c}/debuginfo; echo small >cache/0d/debuginfo
        touch -d '2 days ago' cache/0b/debuginfo; touch -d '3 days ago' cache/0c/debuginfo
        touch -d '6 days ago' cache/0d/debuginfo";
    shell(workload.dir(), script);
    let url = format!("file://{}/served", workload.dir().display());
    let left = || {
        record_from(&url, &workload, &[]).folded.assert_at_least(MOST, INLINED);
        shell(workload.dir(), "cd cache; echo 0? {0e,other}/*")
    };
    assert_eq!(left(), "0b 0d 0e 0e/debuginfo other/debuginfo");

    // A file that is used stays, however old it is.
    let script = "rm -r served; cd cache; echo 86400 >max_unused_age_s
        touch -d '2 days ago' cache_clean_interval_s */debuginfo";
    shell(workload.dir(), script);
    assert_eq!(left(), "0e 0e/debuginfo other/debuginfo");
    shell(workload.dir(), &format!("{BY_ID}; test -s cache/$id/debuginfo"));
}
