//! Shapes of stack, against the stack that Python itself reports.

use profiler_tests::{Announced, Folded, Running};

use crate::interpreter::{Python, attach, on_each_python};
use crate::stacks::{
    ScriptFrame, assert_mostly, assert_mostly_in, assert_never, outline, script_frames,
    script_names, show,
};

const FLAGS: [&str; 2] = ["--lines", "--group-by=thread"];
const THREAD: &str = "Thread._bootstrap;Thread._bootstrap_inner;Thread.run";

/// What a thread said of itself when it was ready.
struct Truth {
    thread: String,
    /// Each function's plain name, its file's name, and its line, outermost first.
    stack: Vec<(String, String, usize)>,
}

impl Truth {
    #[track_caller]
    fn read(target: &mut Running) -> Self {
        let line = target.read_line();
        let (thread, stack) = line.strip_prefix("ready ").unwrap().split_once(' ').unwrap();
        Self { thread: thread.into(), stack: serde_json::from_str(stack).unwrap() }
    }

    /// The innermost function moves from line to line.
    fn matches(&self, frames: &[String]) -> bool {
        let frames = script_frames(frames);
        frames.len() == self.stack.len()
            && frames.iter().zip(&self.stack).enumerate().all(|(at, (ours, (name, file, line)))| {
                ours.name.rsplit('.').next() == Some(name)
                    && ours.file.rsplit('/').next() == Some(file)
                    && (ours.line == Some(*line) || at + 1 == self.stack.len())
            })
    }

    /// Returns this thread's stacks, having checked that most are as it said, and that none reaches
    /// its innermost function by another way.
    #[track_caller]
    fn check(&self, python: &Python, folded: &Folded) -> Folded {
        eprintln!("Thread {} says: {:.1000}", self.thread, format!("{:?}", self.stack));
        let own = folded.filter(|frames| frames[1].ends_with(&format!("-{}", self.thread)));
        assert_mostly(python, &own, 90.0, |frames| self.matches(frames));
        let innermost = self.stack.last().map(|(name, ..)| name.as_str());
        let inside = own.filter(|frames| script_names(frames).last().copied() == innermost);
        assert_never(&python.whole(&inside), |frames| !self.matches(frames));
        inside
    }
}

/// Records a shape in which `count` threads run, and returns each one's checked stacks.
#[track_caller]
fn record_threads(python: &Python, shape: &str, count: usize) -> Vec<Folded> {
    let mut target = python.spawn("shapes.py", &[shape]);
    let truths: Vec<_> = (0..count).map(|_| Truth::read(&mut target)).collect();
    let folded = attach(&target, &FLAGS).folded;
    truths.iter().map(|truth| truth.check(python, &folded)).collect()
}

#[track_caller]
fn record_shape(python: &Python, shape: &str) -> Folded {
    record_threads(python, shape, 1).remove(0)
}

/// The native frames between two Python functions, apart from the evaluation loop.
fn between<'a>(frames: &'a [String], caller: &str, callee: &str) -> Vec<&'a String> {
    let is = |frame: &String, name| ScriptFrame::parse(frame).is_some_and(|it| it.name == name);
    let after = frames.iter().skip_while(|frame| !is(frame, caller)).skip(1);
    let run = after.take_while(|frame| !is(frame, callee));
    run.filter(|frame| !frame.starts_with("_PyEval_EvalFrameDefault") && !frame.ends_with("_[i]"))
        .collect()
}

#[test]
fn python_calls_the_interpreters_c_which_calls_python() {
    on_each_python(|python| {
        let folded = record_shape(python, "sorting");
        assert_mostly(python, &folded, 95.0, |frames| {
            // From 3.11, one evaluation loop runs a function and those that it calls directly.
            let direct =
                [("<module>", "sorting"), ("outer_key", "sort_again"), ("inner_key", "spin")];
            let through_c = [("sorting", "outer_key"), ("sort_again", "inner_key")];
            let is_adjacent = |&(caller, callee)| between(frames, caller, callee).is_empty();
            !through_c.iter().any(is_adjacent)
                && (python.minor < 11 || direct.iter().all(is_adjacent))
        });
    });
}

#[test]
fn python_calls_libc_which_calls_python() {
    let with_ctypes = std::cell::Cell::new(0);
    on_each_python(|python| {
        if !python.has_ctypes {
            return;
        }
        with_ctypes.set(with_ctypes.get() + 1);
        assert_mostly(python, &record_shape(python, "qsort"), 95.0, |frames| {
            let holds = |run: Vec<&String>, name| run.iter().any(|frame| frame.contains(name));
            holds(between(frames, "qsort", "compare"), "ffi_call")
                && holds(between(frames, "qsort", "compare"), "qsort_r")
                && holds(
                    frames.iter().take_while(|it| !it.ends_with("_[j]")).collect(),
                    "Py_RunMain",
                )
        });
    });
    assert!(with_ctypes.get() > 0, "none of these Pythons has ctypes");
}

#[test]
fn each_thread_has_its_own_stack() {
    on_each_python(|python| {
        for folded in record_threads(python, "threads", 3) {
            outline(&folded).assert_at_least(100.0, THREAD);
            assert!(folded.mentioning("Thread.run (threading.py:").total() > 0, "{folded}");
        }
    });
}

#[test]
fn a_thread_in_c_without_the_gil_beside_one_that_holds_it() {
    on_each_python(|python| drop(record_threads(python, "extension", 2)));
}

#[test]
fn generators() {
    on_each_python(|python| {
        let chain = "<module>;generators;generators.<locals>.<genexpr>;relay;produce;spin";
        assert_mostly_in(python, &record_shape(python, "generators"), 95.0, chain);
    });
}

#[test]
fn coroutines() {
    on_each_python(|python| {
        let tasks = "coroutines.<locals>.serve;coroutines.<locals>.fetch;spin";
        let chain = format!("BaseEventLoop._run_once;Handle._run;*;{tasks}");
        outline(&record_shape(python, "coroutines")).assert_at_least(95.0, &chain);
    });
}

#[test]
fn a_constructor_and_a_property() {
    on_each_python(|python| {
        let chain = "<module>;constructor;Basket.__init__;Basket.total;spin";
        assert_mostly_in(python, &record_shape(python, "constructor"), 95.0, chain);
    });
}

#[test]
fn a_thousand_frames_of_recursion() {
    on_each_python(|python| {
        let chain = format!("<module>;recursion;{}left;spin", "descend;".repeat(1000));
        assert_mostly_in(python, &record_shape(python, "recursion"), 99.0, &chain);
    });
}

#[test]
fn workers_forked_before_and_during_the_recording() {
    on_each_python(|python| {
        let mut target = python.spawn("shapes.py", &["forks"]);
        let early = Truth::read(&mut target);
        let pid = target.pid();
        let recording =
            Announced::start(&[&["-p", &pid, "--children", "-d2"], &FLAGS[..]].concat());
        target.release();
        let late = Truth::read(&mut target);
        let folded = recording.finish(0).folded;
        for worker in [early, late] {
            worker.check(python, &folded);
        }
    });
}

#[test]
fn numpy_shows_python_above_blas() {
    let folded = attach(&Python::debian().start("shapes.py", &["multiply"]), &[]).folded;
    // OpenBLAS's hand-written loops have no unwind rules, so these stacks need not be whole.
    let is_right = |frames: &[String]| {
        let blas = frames.iter().position(|it| it.contains("dgemm") || it.contains("openblas"));
        blas.is_some_and(|blas| script_names(&frames[..blas]) == ["<module>", "multiply"])
    };
    let right = folded.filter(is_right).total();
    assert!(right > 100 && right * 10 >= folded.total() * 8, "{}", show(&folded));
}

#[test]
fn greenlets_never_take_each_others_frames() {
    let folded = attach(&Python::debian().start("shapes.py", &["greenlets"]), &[]).folded;
    let chains = ["ping", "pong"]
        .map(|it| format!(";greenlets.<locals>.{it}er;greenlets.<locals>.{it};spin;"));
    assert_never(&folded, |frames| {
        let names = script_names(frames);
        let names = format!(";{};", names.join(";")).replace(";announce;", ";");
        names != ";;" && !chains.iter().any(|chain| chain.contains(&names))
    });
    for chain in chains {
        outline(&folded).assert_at_least(30.0, chain.trim_matches(';'));
    }
}
