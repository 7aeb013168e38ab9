//! Programs that others wrote.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use profiler_tests::{Live, Running, record, succeed};

use crate::shop::{PERL, PHP, RUBY, wait_until_read};
use crate::stacks::*;

#[test]
fn rdoc_on_ruby_s_own_library() {
    let library = RUBY.debian().output(["-e", "print RbConfig::CONFIG['rubylibdir']"]);
    let dir = tempfile::tempdir().unwrap();
    let (output, sources) = (dir.path().join("doc"), format!("{library}/net"));
    let rdoc = ["--", "/usr/bin/rdoc", "--quiet", "--op", output.to_str().unwrap(), &sources];
    let folded = record(&rdoc).folded;
    assert_mostly(&folded, 50.0, |frames| script_names(frames).contains(&"RDoc::RDoc#document"));
    let document = folded.mentioning("RDoc::RDoc#document (");
    assert_mostly(&document, 99.0, |frames| script_names(frames)[0] == "<main>");
    document.assert_at_least(10.0, "RDoc::Parser::Ruby#scan (rdoc/parser/ruby.rb)_[j]");
}

#[test]
fn pod2man() {
    let dir = tempfile::tempdir().unwrap();
    let [input, output] = ["in.pod", "out.1"].map(|it| dir.path().join(it).display().to_string());
    let manual = PERL.debian().output(["-e", "require Test::More; print $INC{'Test/More.pm'}"]);
    fs::write(&input, fs::read(manual).unwrap().repeat(40)).unwrap();
    let folded = record(&["--", "/usr/bin/pod2man", "--errors=none", &input, &output]).folded;
    let parsing = |frames: &[String]| script_names(frames).contains(&"Pod::Simple::parse_file");
    assert_mostly(&folded, 50.0, parsing);
    assert_mostly(&folded.filter(parsing), 99.0, |frames| script_names(frames)[0] == "<main>");
    folded.assert_at_least(10.0, "Pod::Man::_handle_element_end (Pod/Man.pm)_[j]");
}

/// Without opcache, each request compiles its page into the memory that the last one had.
#[test]
fn php_fpm_behind_nginx() {
    let dir = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(dir.path().join(name), text).unwrap();
    let (root, pages) = (dir.path().display(), ["left", "right"]);
    for page in pages {
        let work =
            "for ($n = 0; $n < 200000; $n++) $sum = ($sum * 31 + $n) % 1000003; return $sum;";
        let text = format!("<?php function {page}($sum) {{ {work} }} echo {page}(time());");
        write(&format!("{page}.php"), &text);
    }
    let pool = format!("listen = {root}/socket\nuser = root\npm = static\npm.max_children = 2");
    write("fpm.conf", &format!("error_log = {root}/fpm.log\n[shop]\n{pool}"));
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let scratch = ["client_body", "fastcgi", "proxy", "scgi", "uwsgi"];
    let scratch = scratch.map(|kind| format!("{kind}_temp_path {root}/{kind};")).concat();
    write(
        "nginx.conf",
        &format!(
            "daemon off; master_process off; pid {root}/pid; events {{}}
            http {{ access_log off; {scratch} server {{ listen {address}; location / {{
                fastcgi_pass unix:{root}/socket;
                fastcgi_param REQUEST_METHOD GET; fastcgi_param SCRIPT_FILENAME {root}$uri;
            }} }} }}"
        ),
    );
    let nginx = std::env::var("PROFILER_NGINX");
    let mut nginx =
        Command::new(nginx.expect("set the variables that `cargo xtask runtimes` prints"));
    let _nginx =
        Running::start(nginx.args(["-e", "log", "-c", "nginx.conf", "-p"]).arg(dir.path()));
    let fpm = PHP.debian().output(["-r", "echo PHP_MAJOR_VERSION, '.', PHP_MINOR_VERSION;"]);

    let with_jit =
        "-dzend_extension=opcache -dopcache.jit_buffer_size=32M -dopcache.file_update_protection=0";
    for flags in ["", with_jit] {
        // The workers die with the namespace's first process.
        let mut command = Command::new("unshare");
        command.args(["--pid", "--kill-child", &format!("/usr/sbin/php-fpm{fpm}"), "-nFR"]);
        command.args(flags.split_whitespace()).arg("-y").arg(dir.path().join("fpm.conf"));
        let _ = fs::remove_file(dir.path().join("socket"));
        let server = Running::start(&mut command);
        let is_up = |_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            dir.path().join("socket").exists() && TcpStream::connect(address).is_ok()
        };
        assert!((0..3000).any(is_up), "the servers did not start");
        let load = |page: &str| {
            let url = format!("http://{address}/{page}.php");
            let mut wrk = Command::new("wrk");
            let said = succeed(wrk.args(["--threads=1", "--connections=2", "--duration=1s", &url]));
            assert!(!String::from_utf8_lossy(&said.stdout).contains("Non-2xx"), "{said:?}");
        };
        let live = Live::start(&["--children", "-p", &server.pid()]);
        wait_until_read(&live, &["php"], || load("left"));
        std::thread::scope(|scope| pages.map(|page| scope.spawn(move || load(page))).len());
        let folded = live.finish().folded;

        assert_mostly(&folded, 60.0, |frames| script_names(frames).len() == 2);
        for page in pages {
            let own = folded.mentioning(&format!("{page}.php)"));
            assert_mostly_in(&own, 85.0, &format!("{{main}};{page}"));
            assert_never(&own, |frames| {
                let is_own = |it: &ScriptFrame| {
                    it.file == "<builtin>"
                        || it.file.ends_with(&format!("{page}.php"))
                            && ["{main}", page].contains(&it.name)
                };
                !script_frames(frames).iter().all(is_own)
            });
        }
    }
}
