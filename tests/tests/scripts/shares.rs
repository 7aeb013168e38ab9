//! Shares of functions and lines, against the workloads' own clocks.

use profiler_tests::{Folded, Recording, assert_near, record};
use serde_json::json;

use crate::shop::{Build, LANGUAGES, Language, PERL, PHP, RUBY};
use crate::stacks::*;

const CLOCKS: [&str; 3] = ["sixty", "thirty", "ten"];

/// The names of `shares`, and of the three functions that it calls.
pub fn functions(language: &Language) -> [&'static str; 4] {
    match language.name {
        "ruby" => ["Object#shares", "Shop::Till#sixty", "Shop.thirty", "Object#ten"],
        "php" => [r"Shop\shares", r"Shop\Till::sixty", r"Shop\Till::thirty", r"Shop\ten"],
        _ => ["main::shares", "Shop::Till::sixty", "Shop::thirty", "main::ten"],
    }
}

/// Also returns the percentage that each of the workload's clocks gained.
fn record_shares(build: &Build, flags: &[&str]) -> (Recording, Folded, Vec<f64>) {
    let mut clocks = Vec::new();
    let recording = build.start().record(flags, |shop| clocks = shop.run("shares", 2.5));
    let folded = of_shape(&recording.folded, "shares");
    (recording, folded, clocks.iter().map(|it| 100.0 * it / clocks.iter().sum::<f64>()).collect())
}

#[track_caller]
fn assert_share(folded: &Folded, expected: f64, counts: impl Fn(&[String]) -> bool) {
    let actual = 100.0 * folded.filter(counts).total() as f64 / folded.total() as f64;
    eprintln!("{actual:.1}%, and {expected:.1}% by its own clock");
    if (actual - expected).abs() > 4.0 {
        eprintln!("{}", show(folded));
    }
    assert_near(actual, expected, 4.0);
}

fn sixty_thirty_ten(build: &Build) {
    let (recording, folded, expected) = record_shares(build, &[]);
    let (language, [shares, callees @ ..]) = (build.language, functions(build.language));
    for (callee, expected) in callees.into_iter().zip(expected) {
        let chain = [language.top_level, shares, callee];
        let chain = chain.map(|name| format!("{name} ({})_[j]", language.file));
        assert_share(&folded, expected, |frames| {
            frames.iter().filter(|frame| frame.ends_with("_[j]")).eq(&chain)
        });
    }
    assert_mostly(&folded, 99.0, |frames| {
        frames[1] == "_start" && script_names(frames).starts_with(&[language.top_level])
    });
    let runtime = json!({ "name": language.name, "version": build.version(), "supported": true });
    assert_eq!(recording.stats["runtimes"], json!([runtime]));
    assert!(recording.stat_percent("counted_in_kernel") >= 90.0, "{}", recording.stats);
}

#[test]
fn in_ruby() {
    RUBY.on_each_build(sixty_thirty_ten);
}

#[test]
fn in_php() {
    PHP.on_each_build(sixty_thirty_ten);
}

#[test]
fn in_perl() {
    PERL.on_each_build(sixty_thirty_ten);
}

#[test]
fn lines() {
    for language in LANGUAGES {
        let source = std::fs::read_to_string(language.workload()).unwrap();
        let source = Vec::from_iter(source.lines());
        let build = language.debian();
        let (_, folded, expected) = record_shares(&build, &["--lines"]);
        for (clock, expected) in CLOCKS.into_iter().zip(expected) {
            let comments = ["serves".to_owned(), format!("calls {clock}"), clock.to_owned()];
            assert_share(&folded, expected, |frames| {
                let lines = script_frames(frames).into_iter().map(|frame| frame.line);
                let texts = Vec::from_iter(lines.map(|line| source.get(line?.checked_sub(1)?)));
                let has_comment = |(text, comment): (&Option<&&str>, &String)| {
                    text.is_some_and(|text| text.ends_with(comment))
                };
                texts.len() == 3 && texts.iter().zip(&comments).all(has_comment)
            });
        }
    }
}

#[test]
fn launched_as_the_command() {
    for language in LANGUAGES {
        let (build, script) = (language.debian(), language.workload());
        let folded = record(&["--", &build.path, script.to_str().unwrap(), "1000"]).folded;
        // The rest is the interpreter's start, and the moment until it is recognised.
        assert_mostly(&folded, 70.0, |frames| {
            let names = script_names(frames);
            names.first() == Some(&language.top_level)
                && names.iter().filter(|name| name.ends_with("descend")).count() == 40
        });
    }
}
