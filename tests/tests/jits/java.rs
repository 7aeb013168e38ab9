//! HotSpot.

use std::process::Command;
use std::sync::LazyLock;

use profiler_tests::{
    Folded, Running, Workload, assert_within_verifier_budget, profiler, record, succeed,
    workloads_dir,
};
use serde_json::json;

use crate::shares::{CLOCKS, assert_shares, line_of, record_shares};
use crate::support::*;

const DEBIAN_HOME: &str = "/usr/lib/jvm/default-java";
const DEBIAN: &str = "/usr/lib/jvm/default-java/bin/java";
const METHODS: [&str; 3] = ["shop.Shares$Till.sixty", "shop.Shares.thirty", "shop.Shares.ten"];
const INLINED: [&str; 2] = ["-XX:CompileCommand=quiet", "-XX:CompileCommand=inline,shop.*::*"];

static CLASSES: LazyLock<Workload> = LazyLock::new(|| {
    Workload::build("java", |_, output| {
        let mut javac = Command::new(format!("{DEBIAN_HOME}/bin/javac"));
        javac.args(["--release=8", "-Xlint:-options", "-d"]).arg(output);
        javac.args(["Shares.java", "Shapes.java", "Churn.java"]);
        javac.current_dir(workloads_dir().join("java"));
        javac
    })
});

fn on_each_java(test: impl Fn(&str)) {
    on_each("PROFILER_JAVAS", DEBIAN, test);
}

#[track_caller]
fn run(java: &str, flags: &[&str], class_and_args: &[&str]) -> Running {
    start(Command::new(java).args(flags).args(["-cp", CLASSES.path()]).args(class_and_args))
}

/// As `--stats` has it.
fn version(java: &str) -> String {
    let banner = output_of(java, "-version");
    let stated = banner.split('"').nth(1).unwrap().split('-').next().unwrap();
    stated.replace("1.8.0_", "8u")
}

/// The samples of the thread that runs `main`, which has the process's name.
fn record_main(java: &str, flags: &[&str], args: &[&str], kept: &[&str]) -> Folded {
    let target = run(java, flags, &[&["shop.Shapes"], args].concat());
    let folded = attach("1", &target, &["--group-by=thread"]).folded;
    outline(&folded.filter(|frames| frames[1].starts_with("java-")), kept)
}

#[test]
fn sixty_thirty_ten_with_default_flags() {
    on_each_java(|java| {
        let (recording, clocks) = record_shares("3", &mut run(java, &[], &["shop.Shares"]), &[]);
        let chain = |method| format!("shop.Shares.rounds_[j];shop.Shares.round_[j];{method}_[j]");
        assert_shares(&recording.folded, METHODS.map(chain), clocks);
        assert_mostly(&recording.folded, 98.0, "start_thread");
        assert_mostly(&recording.folded, 90.0, "start_thread;*;shop.Shares.main_[j]");
        let runtime = json!({ "name": "hotspot", "version": version(java), "supported": true });
        assert_eq!(recording.stats["runtimes"], json!([runtime]));
        assert!(recording.stat_percent("counted_in_kernel") >= 90.0, "{}", recording.stats);
    });
}

#[test]
fn each_tier_has_the_same_shares_and_lines() {
    let frame = |method: &str, comment| {
        format!("{method} (Shares.java:{})_[j]", line_of("java/Shares.java", comment))
    };
    on_each_java(|java| {
        for flags in [&["-Xint"][..], &["-XX:TieredStopAtLevel=1"], &["-XX:-Inline"], &INLINED] {
            let mut target = run(java, flags, &["shop.Shares"]);
            let (recording, clocks) = record_shares("1.5", &mut target, &["--lines"]);
            let mut chains = [0, 1, 2].map(|index| frame(METHODS[index], CLOCKS[index]));
            chains[0] = format!("{};{}", frame("shop.Shares.round", "calls sixty"), chains[0]);
            let main = recording.folded.mentioning("shop.Shares.main");
            assert_shares(&main, chains, clocks);
            assert_mostly(&outline(&recording.folded, &["start_thread"]), 97.0, "start_thread");
        }
    });
}

#[test]
fn loops_recursion_and_lambdas() {
    let deep = format!("{}shop.Shapes.spin", "shop.Shapes.descend;".repeat(1000));
    let lambda = "shop.Shapes.lambda;shop.Shapes$$Lambda.applyAsLong;shop.Shapes.lambda$lambda$0";
    on_each_java(|java| {
        for (shape, chain) in
            [("endless", "shop.Shapes.endless"), ("deep", &deep), ("lambda", lambda)]
        {
            let folded = record_main(java, &[], &[shape], &[]);
            assert_mostly(&folded, 93.0, &format!("shop.Shapes.main;*;{chain}"));
            let depth =
                |frames: &[String]| frames.iter().filter(|it| it.ends_with("descend")).count();
            assert_eq!(folded.filter(|frames| depth(frames) > 1000).total(), 0);
        }
    });
}

#[test]
fn prologues_epilogues_and_stubs_keep_their_callers() {
    on_each_java(|java| {
        for flags in [&[][..], &["-Xint"], &["-XX:TieredStopAtLevel=3"]] {
            // The JVM records no position at a call of a stub, so an inlined caller would not show.
            let whole =
                ["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,shop.Shapes::count"];
            let folded = record_main(java, &[&whole, flags].concat(), &["stubs"], &[]);
            assert_mostly(&folded, 96.0, "shop.Shapes.main;shop.Shapes.repeat;*;shop.Shapes.count");
            if flags.is_empty() {
                folded.assert_at_least(1.0, "shop.Shapes.count;shop.Shapes$$Lambda.value");
                assert!(folded.mentioning("table ").total() > 0, "{folded}");
                assert!(folded.mentioning("Stub").total() > 0, "{folded}");
            }
        }
    });
}

#[test]
fn java_calls_c_which_calls_java() {
    let include = format!("-I{DEBIAN_HOME}/include");
    let flags = ["-shared", "-fPIC", &include, &format!("{include}/linux")];
    let library = Workload::c("java/bridge.c", &flags);
    on_each_java(|java| {
        for flags in [&[][..], &["-Xint"]] {
            let kept = ["Java_shop_Shapes_intoC", "grind"];
            let folded = record_main(java, flags, &["jni", library.path()], &kept);
            let into_c = "shop.Shapes.main;*;shop.Shapes.intoC;Java_shop_Shapes_intoC";
            assert_mostly(&folded, 96.0, into_c);
            folded.assert_at_least(3.0, &format!("{into_c};grind"));
            folded.assert_at_least(3.0, &format!("{into_c};*;shop.Shapes.fromC;shop.Shapes.spin"));
        }
    });
}

#[test]
fn a_virtual_thread_is_on_its_carrier_and_the_collector_is_native() {
    on_each_java(|java| {
        let target = run(java, &["-XX:+UseParallelGC"], &["shop.Shapes", "litter"]);
        let folded = attach("1", &target, &[]).folded;
        let collector = folded.filter(|frames| !frames.iter().any(|it| it.ends_with("_[j]")));
        assert_mostly(&collector, 97.0, "start_thread");
        assert!(collector.mentioning("Compact").total() * 4 > collector.total(), "{collector}");

        if version(java).split(['.', 'u']).next().unwrap().parse::<u32>().unwrap() >= 21 {
            let target = run(java, &[], &["shop.Shapes", "virtual"]);
            let folded = outline(&attach("1", &target, &[]).folded, &["start_thread"]);
            let carried = "start_thread;*;java.lang.VirtualThread.runContinuation;*";
            folded.assert_at_least(
                85.0,
                &format!("{carried};shop.Shapes.onVirtualThread;shop.Shapes.spin"),
            );
        }
    });
}

#[test]
fn threads_that_were_parked_before_the_recording() {
    on_each_java(|java| {
        let target = run(java, &[], &["shop.Shapes", "blocked"]);
        for flags in [&["--mode=off-cpu"][..], &["--mode=lock"], &["--mode=wall", "--hide-idle"]] {
            let recording = attach("1", &target, flags);
            let lock = "shop.Shapes.wantsLock;java.util.concurrent.locks.ReentrantLock.lock";
            for chain in ["shop.Shapes.wantsMonitor", lock] {
                assert_one_thread(&recording, &format!("java.lang.Thread.run;*;{chain}"));
            }
            assert_one_thread(
                &recording,
                "shop.Shapes.main;shop.Shapes.blocked;java.lang.Thread.sleep",
            );
            if flags.contains(&"--hide-idle") {
                assert_eq!(recording.folded.mentioning("wantsWork").total(), 0);
            } else {
                assert_one_thread(&recording, "shop.Shapes.wantsWork");
            }
        }
    });
}

#[test]
fn code_that_is_unloaded_never_lends_its_name() {
    on_each_java(|java| {
        let flags = ["-XX:ReservedCodeCacheSize=4m", "-XX:+UseSerialGC", "-Xmx32m"];
        let dir = tempfile::tempdir().unwrap();
        let [saved, later] = ["all.pb.gz", "later.folded"].map(|name| dir.path().join(name));
        attach("4", &run(java, &flags, &["shop.Churn"]), &["-o", saved.to_str().unwrap()]);
        // The first samples are walked late, from copies, which cannot show that a class has gone.
        succeed(profiler().args(["report", "--since=+500ms", "-o"]).args([&later, &saved]));
        let folded = Folded::parse(&std::fs::read_to_string(later).unwrap());
        let classes = |frames: &[String]| numbers_after(&["shop.Churn$Gen"], frames);
        let generated = folded.filter(|frames| !classes(frames).is_empty());
        let wrong = generated.filter(|frames| {
            let (classes, caller) = (classes(frames), numbers_after(&["shop.Churn.call"], frames));
            classes
                .iter()
                .any(|&it| it != classes[0] || caller.iter().any(|&caller| it % 3 != caller))
        });
        assert_eq!(wrong.total(), 0, "{wrong}");
        let seen = generated.stacks.iter().map(|(frames, _)| classes(frames)[0]);
        let seen = std::collections::BTreeSet::from_iter(seen);
        assert!(seen.len() >= 30, "{seen:?}");
    });
}

#[test]
fn launched_as_the_command_and_with_a_perf_map() {
    let command = ["-cp", CLASSES.path(), "shop.Shares", "300"];
    let folded = record(&[&["--", DEBIAN][..], &command].concat()).folded;
    // The class's initialiser runs before `main`, for as long as loading its classes takes.
    let in_main = folded.filter(|frames| !frames.iter().any(|it| it.contains("Shares.<clinit>")));
    assert_mostly(&in_main.mentioning("shop.Shares."), 97.0, "start_thread;*;shop.Shares.main_[j]");
    folded.assert_at_least(10.0, "shop.Shares$Till.sixty_[j]");

    let flags = ["--", DEBIAN, "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"];
    let folded = record(&[&flags[..], &["-XX:-Inline"], &command].concat()).folded;
    folded.assert_at_least(10.0, "long shop.Shares$Till.sixty(long, long)_[j]");
    assert_eq!(folded.with("shop.Shares$Till.sixty_[j]").total(), 0);
}

#[test]
fn its_programs_are_well_within_the_verifiers_limit() {
    let target = run(DEBIAN, &[], &["shop.Shares"]);
    assert_within_verifier_budget(&target.pid(), |names| {
        names.iter().any(|it| it.starts_with("jvm"))
    });
}

#[test]
fn an_unknown_version_gets_native_frames_and_one_warning() {
    let (dir, release) = (tempfile::tempdir().unwrap(), version(DEBIAN));
    let (home, future) = (dir.path().join("jdk"), format!("99{}", &release[2..]));
    // The launcher finds its libraries from its own real path.
    let script = "cp -as \"$(realpath $0)\" $1 && cd $1 && rm lib/server/* &&
        for file in bin/java lib/libjli.so; do cp --remove-destination $0/$file $file; done";
    succeed(Command::new("sh").args(["-c", script, DEBIAN_HOME]).arg(&home));
    let [from, to] =
        [DEBIAN_HOME, home.to_str().unwrap()].map(|it| format!("{it}/lib/server/libjvm.so"));
    copy_with(&from, &to, &format!(" VM ({release}"), &format!(" VM ({future}"));
    let target = run(home.join("bin/java").to_str().unwrap(), &[], &["shop.Shares"]);
    assert_unknown(&attach("0.5", &target, &["-q"]), "hotspot", &future);
}
