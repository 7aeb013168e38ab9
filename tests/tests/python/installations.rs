//! Python is found by what its file holds, wherever and however it is installed.

use std::fs;

use profiler_tests::{Folded, Running, Workload, succeed};

use crate::interpreter::{
    DEBIAN, DEBIAN_HEADERS, Python, attach, command, on_each_python, ready, workload,
};
use crate::shares::is_in_a_share;
use crate::stacks::assert_mostly;

/// Records a `shares.py` that is starting, whose frames should show it as `file`.
#[track_caller]
fn record_shares(python: &Python, target: Running, file: &str) -> Folded {
    let folded = attach(&ready(target), &[]).folded;
    let main = format!("main ({file})_[j]");
    assert_mostly(python, &folded, 95.0, |frames| is_in_a_share(frames) && frames.contains(&main));
    folded
}

#[test]
fn renamed_and_stripped() {
    on_each_python(|python| {
        let dir = tempfile::tempdir().unwrap();
        let copy = dir.path().join("checkout");
        // Without its build id, no debug file gives the symbols back.
        let removed = ["--remove-section=.note.gnu.build-id", "--remove-section=.gnu_debuglink"];
        succeed(command("strip").args(removed).arg(&python.path).arg("-o").arg(&copy));
        let mut renamed = command(copy);
        renamed.env("PYTHONHOME", &python.prefix);
        renamed.env("LD_LIBRARY_PATH", format!("{}/lib", python.prefix));
        record_shares(
            python,
            Running::start(renamed.arg(workload("shares.py"))),
            "python/shares.py",
        );
    });
}

#[test]
fn in_a_virtual_environment() {
    let dir = tempfile::tempdir().unwrap();
    succeed(command(DEBIAN).args(["-m", "venv", "--without-pip"]).arg(dir.path()));
    let package = dir.path().join("lib/python3.11/site-packages/shop/till");
    fs::create_dir_all(&package).unwrap();
    for file in ["common.py", "shares.py"] {
        fs::copy(workload(file), package.join(file)).unwrap();
    }
    let target =
        Running::start(command(dir.path().join("bin/python")).arg(package.join("shares.py")));
    record_shares(&Python::debian(), target, "shop/till/shares.py");
}

#[test]
fn embedded_in_a_c_program() {
    for flags in [&["-fPIC"][..], &["-fno-pie", "-no-pie"]] {
        let host =
            Workload::c("python/embed.c", &[flags, &[DEBIAN_HEADERS, "-lpython3.11"]].concat());
        let mut embed = command(host.path());
        embed.env("PYTHONHOME", "/usr").env("PYTHONPATH", workload(""));
        let target = Running::start(embed.arg(workload("shares.py")));
        record_shares(&Python::debian(), target, "python/shares.py")
            .assert_at_least(95.0, "_start;*;main;run_script;*;<module> (python/shares.py)_[j]");
    }
}

/// Neither the interpreter nor the source is at the same path outside.
#[test]
fn in_a_container() {
    const ENTER: &str = r#"mount -t tmpfs root "$1"; cd "$1"
        mkdir -p usr opt/python srv/shop; ln -s usr/lib usr/lib64 .
        mount --bind -o ro /usr usr; mount --bind -o ro "$2" opt/python; cp "$3"/*.py srv/shop
        exec chroot . /opt/python/bin/python3 /srv/shop/shares.py"#;
    on_each_python(|python| {
        let root = tempfile::tempdir().unwrap();
        let mut unshare = command("unshare");
        unshare.args(["--mount", "--pid", "--kill-child", "bash", "-euc", ENTER, "bash"]);
        unshare.arg(root.path()).arg(&python.prefix).arg(workload(""));
        record_shares(python, Running::start(&mut unshare), "shop/shares.py");
    });
}
