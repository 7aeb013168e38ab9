//! Interpreters are found in containers, and beside every other runtime.

use std::process::Command;

use profiler_tests::{Cgroup, Live, Running, Workload, workloads_dir};

use crate::shares::functions;
use crate::shop::{LANGUAGES, Shop, wait_until_read};
use crate::stacks::*;

/// The program has another name there, and the script is not at the same path outside.
#[test]
fn in_a_container() {
    const ENTER: &str = r#"mount -t tmpfs root "$1"; cd "$1"
        mkdir -p usr proc srv/shop; ln -s usr/lib usr/lib64 .
        mount --bind -o ro /usr usr; mount -t proc proc proc; cp "$2" checkout; cp "$3" srv/shop
        exec chroot . /checkout "/srv/shop/${3##*/}""#;
    for language in LANGUAGES {
        let root = tempfile::tempdir().unwrap();
        let mut unshare = Command::new("unshare");
        unshare.args(["--mount", "--pid", "--kill-child", "bash", "-euc", ENTER, "bash"]);
        unshare.arg(root.path()).arg(language.debian().path).arg(language.workload());
        let mut shop = Shop::start(language, &mut unshare);
        let folded = shop.record(&[], |shop| drop(shop.run("shares", 0.5))).folded;
        let file = language.file.replacen(language.name, "shop", 1);
        let frame = format!("{} ({file})_[j]", functions(language)[0]);
        assert_mostly(&of_shape(&folded, "shares"), 95.0, |frames| frames.contains(&frame));
    }
}

#[test]
fn one_cgroup_with_six_runtimes_go_and_c() {
    let (group, known) = (Cgroup::create(), Workload::known());
    let go = Workload::build("chain.go", |source, output| {
        let mut go = Command::new("go");
        go.args(["build", "-o"]).arg(output).arg(source);
        go
    });
    let start = |program: &str, args: &[&str]| {
        let mut command = group.command(program);
        command.args(args).env("PYTHONDONTWRITEBYTECODE", "1").current_dir(workloads_dir());
        Running::start(&mut command)
    };
    let mut others = [
        start("/usr/bin/python3", &["python/shares.py"]),
        start("java", &["java/Shares.java"]),
        start("node", &["node/shares.js"]),
    ];
    others.iter_mut().for_each(|it| assert_eq!(it.read_line(), "ready"));
    let _c = start(known.path(), &["split", "60000"]);
    let mut shops = LANGUAGES.map(|language| {
        Shop::start(language, group.command(&language.debian().path).arg(language.workload()))
    });

    let live = Live::start(&["--cgroup", &group.name]);
    let mut run_shops = |shape, seconds| {
        shops.iter_mut().for_each(|shop| shop.begin(shape, seconds));
        shops.iter_mut().for_each(|shop| drop(shop.process.read_line()));
    };
    let programs = ["python", "jvm", "v8", "ruby", "php", "perl"];
    wait_until_read(&live, &programs, || run_shops("warm", 0.05));
    let mut go = start(go.path(), &[]);
    run_shops("shares", 0.5);
    assert!(go.child.wait().unwrap().success());
    let recording = live.finish();

    let runtimes = recording.stats["runtimes"].as_array().unwrap();
    assert_eq!(runtimes.iter().filter(|it| it["supported"] == true).count(), 6, "{runtimes:?}");
    let own = LANGUAGES.map(|it| format!("{} ({})_[j]", functions(it)[1], it.file));
    let others = [
        "Till.sixty (python/shares.py)_[j]",
        "shop.Shares$Till.sixty_[j]",
        "Till.sixty (node/shares.js)_[j]",
        "main.outer;main.leaf",
        "main;*;sixty;burn",
    ];
    for chain in own.iter().map(String::as_str).chain(others) {
        let samples = recording.folded.whole().with(chain).total();
        assert!(samples >= 30, "{chain} has {samples}. {}", show(&recording.folded));
    }
}
