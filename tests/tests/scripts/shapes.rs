//! Each kind of frame has its name, and its true place among the native ones.

use profiler_tests::{Folded, assert_within_verifier_budget};

use crate::shop::{Build, LANGUAGES, PERL, PHP, RUBY, Shop};
use crate::stacks::*;

fn record_shapes(build: &Build, shapes: &[&str]) -> Folded {
    let run_all = |shop: &mut Shop| {
        for shape in shapes {
            shop.run(shape, 0.3);
        }
    };
    build.start().record(&[], run_all).folded
}

/// `chain` has the script functions of the shape, after the top level.
#[track_caller]
fn assert_shape(build: &Build, folded: &Folded, shape: &str, chain: &str) {
    let chain = format!("{};{chain}", build.language.top_level);
    assert_mostly_in(&of_shape(folded, shape), 85.0, &chain);
}

/// For a shape whose time is all under `inner`, whatever calls that.
#[track_caller]
fn assert_ends_with(folded: &Folded, shape: &str, inner: &str) {
    eprintln!("Expecting {inner}");
    assert_mostly(&of_shape(folded, shape), 85.0, |frames| {
        script_names(frames).join(";").ends_with(inner)
    });
}

#[test]
fn in_ruby() {
    RUBY.on_each_build(|build| {
        let shapes = ["names", "deep", "callback", "extension", "threads", "fibers", "exceptions"];
        let folded = record_shapes(build, &shapes);
        let names = "Object#names;Shop::Late#call;Shop::Till.open;Shop::Till#tally;Array#each;\
            block in Shop::Till#tally;Array#each;block (2 levels) in Shop::Till#tally;\
            Shop::Till#défini;Shop::Priced#price;Object#work";
        assert_shape(build, &folded, "names", names);
        let deep = format!("Object#deep;{}Object#work", "Object#descend;".repeat(1000));
        assert_shape(build, &folded, "deep", &deep);
        assert_ends_with(&folded, "callback", "block in Object#callback;Object#work");
        assert_shape(build, &folded, "extension", "Object#extension;Zlib::Deflate.deflate");
        of_shape(&folded, "extension")
            .assert_at_least(85.0, "Zlib::Deflate.deflate (<builtin>)_[j];*;deflate");
        assert_mostly_in(
            &folded.mentioning("Object#in_thread"),
            95.0,
            "block (2 levels) in Object#threads;Object#in_thread;Object#work",
        );
        assert_ends_with(&folded, "fibers", "block in Object#in_fiber;Object#work");
        let rescued = "Object#exceptions;rescue in Object#exceptions;Object#work";
        assert_shape(build, &folded, "exceptions", rescued);
    });
}

#[test]
fn in_php() {
    let closure = PHP.line_of("closure");
    PHP.on_each_build(|build| {
        let mut shapes = vec!["names", "deep", "callback", "extension", "generators"];
        let has_fibers = !build.version().starts_with("8.0");
        shapes.extend(has_fibers.then_some("fibers"));
        let folded = record_shapes(build, &shapes);
        let names = format!(
            r"Shop\names;class@anonymous::call;Shop\Till::open;Shop\Till::tally;Shop\Till::{{closure:{closure}}};Shop\work"
        );
        assert_shape(build, &folded, "names", &names);
        let deep = format!(r"Shop\deep;{}Shop\work", r"Shop\descend;".repeat(1000));
        assert_shape(build, &folded, "deep", &deep);
        assert_shape(build, &folded, "callback", r"Shop\callback;array_map;Shop\work");
        assert_shape(build, &folded, "extension", r"Shop\extension;hash");
        assert_shape(build, &folded, "generators", r"Shop\generators;Shop\produce;Shop\work");
        if has_fibers {
            assert_ends_with(&folded, "fibers", r"Shop\inFiber;Shop\work");
        }
    });
}

#[test]
fn in_perl() {
    let [closure, block] = ["closure", "block"].map(|comment| PERL.line_of(comment));
    PERL.on_each_build(|build| {
        let mut shapes = vec!["names", "deep", "callback", "extension", "method", "sorting"];
        let has_threads =
            build.output(["-e", "use Config; print $Config{useithreads} // ''"]) == "define";
        shapes.extend(has_threads.then_some("threads"));
        let folded = record_shapes(build, &shapes);
        let names =
            format!("main::names;Shop::Till::tally;eval;eval;main::__ANON__:{closure};main::work");
        assert_shape(build, &folded, "names", &names);
        let deep = format!("main::deep;{}main::work", "main::descend;".repeat(1000));
        assert_shape(build, &folded, "deep", &deep);
        let callback =
            format!("main::callback;List::Util::first;main::__ANON__:{block};main::work");
        assert_shape(build, &folded, "callback", &callback);
        assert_shape(build, &folded, "extension", "main::extension;List::Util::maxstr");
        assert_shape(build, &folded, "method", "main::method;List::Util::maxstr");
        assert_shape(build, &folded, "sorting", "main::sorting;sort;main::work");
        if has_threads {
            // Only libc's debug file names `start_thread`, and the later releases come without it.
            let is_main = |frames: &[String]| frames.iter().any(|it| it == "__libc_start_main");
            let in_threads = of_shape(&folded, "threads").filter(|frames| !is_main(frames));
            assert_mostly_in(&in_threads, 85.0, "main::in_thread;main::work");
        }
    });
}

#[test]
fn their_programs_are_well_within_the_verifiers_limit() {
    for language in LANGUAGES {
        let mut shop = language.debian().start();
        shop.begin("warm", 60.0);
        assert_within_verifier_budget(&shop.process.pid(), |names| {
            names.iter().any(|name| LANGUAGES.iter().any(|it| name.starts_with(it.name)))
        });
    }
}
