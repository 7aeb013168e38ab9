//! What a process holds is never trusted: a wrong name is worse than none.

use std::fs;
use std::process::Command;

use profiler_tests::{record, succeed};
use serde_json::json;

use crate::shop::{LANGUAGES, Language, PERL, PHP, RUBY, Shop};
use crate::stacks::*;

/// Records two processes whose copy of `file` has been through `edit`. It is their program, unless
/// it is a library.
fn assert_unknown(
    language: &'static Language,
    file: &str,
    version: &str,
    edit: impl Fn(&mut [u8]),
) {
    let dir = tempfile::tempdir().unwrap();
    let (mut bytes, name) = (fs::read(file).unwrap(), file.rsplit('/').next().unwrap());
    edit(&mut bytes);
    fs::write(dir.path().join("bytes"), bytes).unwrap();
    succeed(Command::new("install").args(["bytes", name]).current_dir(&dir));
    let program =
        if name.starts_with("lib") { language.debian().path.into() } else { dir.path().join(name) };
    let shops = [(); 2].map(|()| {
        let mut command = Command::new(&program);
        command
            .env("LD_LIBRARY_PATH", dir.path())
            .env("RUBYOPT", "--disable-gems")
            .arg(language.workload());
        let mut shop = Shop::start(language, &mut command);
        shop.begin("warm", 60.0);
        shop
    });

    let pids = shops.each_ref().map(|shop| shop.process.pid());
    let recording = record(&["-q", "-d0.5", "-p", &pids[0], "-p", &pids[1]]);
    let warnings = recording.stderr.lines().filter(|line| line.contains(version));
    assert_eq!(warnings.count(), 1, "{}", recording.stderr);
    let runtime = json!({ "name": language.name, "version": version, "supported": false });
    assert_eq!(recording.stats["runtimes"], json!([runtime]));
    assert_mostly(&recording.folded, 97.0, |frames| script_frames(frames).is_empty());
}

/// Where an exported constant is in its file.
fn position_of(symbol: &str, file: &str) -> usize {
    let flags = ["--file-offsets", "--section=.rodata", &format!("--disassemble={symbol}"), file];
    let listing = String::from_utf8(succeed(Command::new("objdump").args(flags)).stdout).unwrap();
    let offset = listing.split_once("(File Offset: 0x").unwrap().1.split_once(')').unwrap().0;
    usize::from_str_radix(offset, 16).unwrap()
}

#[test]
fn an_unknown_ruby_gets_native_frames_and_one_warning() {
    let asks = "print File.read('/proc/self/maps')[%r{/.*libruby.*}].sub(/\\.\\d+$/, '')";
    let (library, version) = (RUBY.debian().output(["-e", asks]), RUBY.debian().version());
    let position = position_of("ruby_version", &library);
    assert_unknown(&RUBY, &library, &format!("9{}", &version[1..]), |it| it[position] = b'9');
}

#[test]
fn an_unknown_php_gets_native_frames_and_one_warning() {
    const HEADER: &[u8] = b"X-Powered-By: PHP/";
    let build = PHP.debian();
    assert_unknown(&PHP, &build.path, &format!("9{}", &build.version()[1..]), |bytes| {
        let position = bytes.windows(HEADER.len()).position(|it| it == HEADER).unwrap();
        bytes[position + HEADER.len()] = b'9';
    });
}

#[test]
fn an_unknown_perl_gets_native_frames_and_one_warning() {
    let build = PERL.debian();
    let (position, version) = (position_of("PL_revision", &build.path), build.version());
    assert_unknown(&PERL, &build.path, &format!("9{}", &version[1..]), |it| it[position] = 9);
}

/// The workloads call each function that they make from `odd` or from `even`, as its number is.
#[test]
fn code_that_is_freed_never_lends_its_name() {
    let numbers = |frames: &[String]| -> Vec<u32> {
        let made = script_frames(frames).into_iter().filter(|it| !it.file.contains("shop."));
        let texts = made.flat_map(|it| [it.name.rsplit('_').next(), it.file.rsplit('/').next()]);
        texts.filter_map(|text| text?.split('.').next()?.parse().ok()).collect()
    };
    for language in LANGUAGES {
        language.on_each_build(|build| {
            let recording = build.start().record(&[], |shop| drop(shop.run("churn", 1.0)));
            let made = recording.folded.filter(|frames| !numbers(frames).is_empty());
            let seen = std::collections::BTreeSet::from_iter(
                made.stacks.iter().flat_map(|(frames, _)| numbers(frames)),
            );
            assert!(seen.len() >= 50, "{}", show(&recording.folded));
            assert_never(&made, |frames| {
                let (numbers, names) = (numbers(frames), script_names(frames));
                let wrong_caller = ["odd", "even"][numbers[0] as usize % 2];
                numbers.iter().any(|&it| it != numbers[0])
                    || names.iter().any(|name| name.ends_with(wrong_caller))
            });
        });
    }
}

#[test]
fn names_are_bounded_and_stay_text() {
    for language in LANGUAGES {
        let recording =
            language.debian().start().record(&[], |shop| drop(shop.run("hostile", 0.3)));
        let folded = of_shape(&recording.folded, "hostile");
        assert_never(&folded, |frames| {
            frames.iter().any(|it| it.len() > 2000 || it.contains('\x1b'))
        });
        assert_mostly(&folded, 85.0, |frames| {
            frames.iter().any(|it| it.contains("a:b�[31m<c>") && it.contains("longlong"))
        });
        assert!(!recording.stderr.contains('\x1b'), "{}", recording.stderr);
    }
}
