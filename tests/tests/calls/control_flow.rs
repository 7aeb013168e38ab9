//! Functions that are hard to find, or that do not simply return. None behaves differently.

use std::process::Command;

use profiler_tests::{Recording, Workload, succeed};

use crate::support::*;
use crate::truth::Truth;

struct Control {
    program: Workload,
    library: Workload,
}

impl Control {
    fn build() -> Self {
        let library = Workload::c("calls/library.c", &["-shared", "-fPIC"]);
        let program = Workload::build("calls/control.cpp", |source, output| {
            let mut compiler = Command::new("g++");
            compiler.arg("-O2").arg(source).args([library.path(), "-o"]).arg(output);
            compiler
        });
        Self { program, library }
    }

    /// Records `mode`, and asserts that its result is what it is with no profiler.
    #[track_caller]
    fn record(&self, call: &str, mode: &str) -> (Recording, Truth) {
        let alone = succeed(Command::new(self.program.path()).arg(mode)).stdout;
        let alone = Truth::parse(&String::from_utf8(alone).unwrap());
        let (recording, truth) = launch(&["--call", call], &self.program, &[mode]);
        assert_eq!(truth.all("result"), alone.all("result"), "{mode}");
        (recording, truth)
    }
}

#[test]
fn a_method_by_its_demangled_name() {
    let name = "shop::Till::tally";
    let (recording, truth) = Control::build().record(name, "method");
    truth.assert_stats(&recording, name);
    assert_about(&recording.folded.mentioning(name), "main;play", truth.total(name));
}

#[test]
fn a_function_in_a_shared_library_with_or_without_its_path() {
    let control = Control::build();
    let with_path = format!("{}:look_up", control.library.path());
    for (name, (recording, truth)) in [
        ("look_up", control.record("look_up", "library")),
        (&with_path, control.record(&with_path, "library")),
        ("look_up", attach(&["--call=look_up"], control.program.start(&["library"]))),
    ] {
        assert_calls(&recording, name, truth.all("look_up").len() as u32);
        assert_about(&recording.folded, "_start;*;main;play;look_up", truth.total("look_up"));
    }
}

#[test]
fn recursion_counts_once() {
    let (recording, truth) = Control::build().record("recurse", "recurse");
    truth.assert_stats(&recording, "recurse");
    assert_about(&recording.folded, "main;play;recurse", truth.total("recurse"));
    assert_absent(&recording.folded, "afterwards");
}

#[test]
fn a_call_left_by_an_exception_or_longjmp_ends_there() {
    let control = Control::build();
    for (name, mode) in [("thrower", "throw"), ("jumper", "jump")] {
        let (recording, truth) = control.record(name, mode);
        assert_calls(&recording, name, 20);
        assert_eq!(call_stat(&recording, name, "running"), 0.0, "{}", show(&recording));
        let inside = truth.total(name);
        assert_between(&recording.folded, &format!("play;{name}"), 0.8 * inside, 1.2 * inside);
        // Ten calls are left, each before 20 ms of other work. Each may run on for two ticks.
        assert_between(&recording.folded, "afterwards", 0.0, 20_000.0);
        assert!(
            call_stat(&recording, name, "total_us") < inside + 50_000.0,
            "{}",
            show(&recording)
        );
    }
}

#[test]
fn swapcontext_and_backtrace_are_unchanged() {
    let control = Control::build();
    let (traced, _) = control.record("tracer", "backtrace");
    assert_calls(&traced, "tracer", 20);
    // The last call is never resumed, so it may still be running.
    let (swapped, _) = control.record("yielder", "swap");
    assert!((19.0..=20.0).contains(&call_stat(&swapped, "yielder", "count")), "{}", show(&swapped));
    assert_between(&swapped.folded, "run_coroutine;yielder;burn", 25_000.0, f64::MAX);
}
