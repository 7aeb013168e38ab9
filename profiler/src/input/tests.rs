//! Seeded properties of the readers and writers together. A failure names its seed.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Read;
use std::time::{Duration, SystemTime};

use fastrand::Rng;

use super::{Options, read};
use crate::output::{Format, pprof};
use crate::profile::{
    Accounting, Binary, Call, CallStats, FlatProfile, FrameKind, FrameView, Function, GroupBy,
    Line, Location, Measure, Merger, Meta, Profile, ProfileBuilder, RowKey, Runtime, Sample, Slice,
    Tally, Thread,
};

const SEEDS: std::ops::Range<u64> = 0..150;

const PRINTABLE: &[&str] = &[
    "main", "a", "b", ";", " ", " 1", " 2.5", "#", "<&>", "\"", "é", "_[k]", "_[w]", "[u8; 2]",
    "/", "\u{a0}",
];
const HOSTILE: &[&str] =
    &["main", ";", " 1", "\n", "\r", "\t", "\0", "\x1b[2J", "\u{202e}", "\u{feff}", "]]>", "# "];

fn text(rng: &mut Rng, pieces: &[&str]) -> String {
    (0..rng.usize(..4)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

fn random_location(rng: &mut Rng, builder: &mut ProfileBuilder, pieces: &[&str]) -> Location {
    use FrameKind::{Inlined, Jit, Kernel, Marker, Script, Unnamed, User, Wait};
    let binary = Binary { path: text(rng, pieces), build_id: format!("{:x}", rng.u8(..3)) };
    let binary = rng.bool().then(|| builder.binary(binary));
    let lines = (0..rng.usize(1..4)).map(|_| {
        let kind = rng.choice([User, Inlined, Kernel, Jit, Script, Unnamed, Marker, Wait]).unwrap();
        let function = Function { name: text(rng, pieces), kind, source_file: text(rng, pieces) };
        Line { function: builder.function(function), number: rng.u32(..3) }
    });
    Location { binary, lines: lines.collect(), address: rng.u64(..), is_interpreter: rng.bool() }
}

fn random_profile(seed: u64, pieces: &[&str]) -> Profile {
    let rng = &mut Rng::with_seed(seed);
    let measures = [
        Measure::CpuTime,
        Measure::OffCpuTime,
        Measure::WallTime,
        Measure::LockTime,
        Measure::Count,
        Measure::Event("page-faults".into()),
        Measure::Other { name: "inuse_space".into(), unit: "bytes".into() },
    ];
    let measure = rng.choice(measures).unwrap();
    let has_period = matches!(measure, Measure::CpuTime | Measure::Event(_));
    let meta = Meta {
        subject: text(rng, pieces),
        period: if has_period { rng.u64(1..10_000_000) } else { 0 },
        start: Some(SystemTime::UNIX_EPOCH + Duration::from_nanos(rng.u64(1..1 << 62))),
        duration: Duration::from_secs(3),
        gaps: Duration::ZERO,
        ledger: None,
        runs: 0,
        group_by: rng.choice(GroupBy::ALL).unwrap(),
        runtimes: vec![Runtime {
            name: text(rng, pieces),
            version: "3.12".into(),
            supported: rng.bool(),
        }],
        measure,
        calls: vec![CallStats {
            name: text(rng, pieces),
            buckets: (0..rng.usize(..9)).map(|_| (rng.u16(..704), rng.u64(..))).collect(),
            total_ns: rng.u64(..),
            max_ns: rng.u64(..),
            running: rng.u64(..3),
            longest_running_ns: rng.u64(..),
        }],
        slower_than: rng.bool().then(|| text(rng, pieces)),
    };

    let mut builder = ProfileBuilder::default();
    let locations: Vec<_> = (0..12).map(|_| random_location(rng, &mut builder, pieces)).collect();
    let locations: Vec<_> = locations.into_iter().map(|it| builder.location(it)).collect();
    for _ in 0..rng.usize(..40) {
        let mut stack: Vec<_> = (0..rng.usize(1..8)).map(|_| locations[rng.usize(..12)]).collect();
        stack.extend(
            rng.bool().then(|| builder.bare_location(&text(rng, pieces), FrameKind::Waker)),
        );
        let [comm, name, cgroup, lock] = [(); 4].map(|()| text(rng, pieces).into());
        let call =
            Call { name: text(rng, pieces).into(), bucket: rng.u16(..704), is_running: rng.bool() };
        let call = Some(call).filter(|call| !call.name.is_empty());
        let thread = Thread {
            pid: rng.u32(..3),
            tid: rng.u32(..3),
            comm,
            name,
            cgroup,
            call,
            lock,
            flow: None,
        };
        let start = Duration::from_secs(rng.u64(..3));
        let count = rng.u64(1..1000);
        let (weight, longest_ns) = match meta.measure {
            Measure::Count => (count, 0),
            _ if has_period => (count * meta.period, 0),
            _ => (rng.u64(1000..1 << 40), rng.u64(..1000)),
        };
        let sample = Sample {
            stack: builder.stack(&stack),
            thread: builder.thread(thread),
            slice: builder.slice(Slice { start, end: start + Duration::from_secs(1) }),
            tally: Tally { count, weight, longest_ns },
        };
        builder.add(sample);
    }
    let reasons = [(text(rng, pieces), rng.u64(..))].into();
    builder.finish(meta, Accounting { missed: rng.u64(..), reasons, ..Accounting::default() })
}

/// Everything that a profile's samples say, free of its ids.
fn content(profile: &Profile) -> BTreeMap<String, Tally> {
    let location = |location: &Location| {
        let lines: Vec<_> =
            location.lines.iter().map(|it| (&profile[it.function], it.number)).collect();
        let binary = location.binary.map(|id| &profile[id]);
        format!("{:?}", (binary, location.address, lines, location.is_interpreter))
    };
    let sample = |sample: &Sample| {
        let stack: Vec<_> =
            profile[sample.stack].iter().map(|&id| location(&profile[id])).collect();
        (format!("{:?}", (&profile[sample.thread], profile[sample.slice], stack)), sample.tally)
    };
    profile.samples.iter().map(sample).collect()
}

fn written(profile: &Profile, format: Format) -> String {
    let mut bytes = Vec::new();
    format.write(profile, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn reread(bytes: &[u8]) -> Profile {
    read(bytes, &Options::default()).unwrap()
}

fn unpacked_pprof(profile: &Profile) -> Vec<u8> {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(&pprof::encode(profile)[..]).read_to_end(&mut bytes).unwrap();
    bytes
}

fn folded_counts(text: &str) -> BTreeMap<&str, u64> {
    let mut counts = BTreeMap::new();
    for (stack, count) in text.lines().map(|line| line.rsplit_once(' ').unwrap()) {
        *counts.entry(stack).or_default() += count.parse::<u64>().unwrap();
    }
    counts
}

#[test]
fn pprof_keeps_everything() {
    for seed in SEEDS {
        let profile = random_profile(seed, PRINTABLE);
        for bytes in [pprof::encode(&profile), unpacked_pprof(&profile)] {
            let copy = reread(&bytes);
            assert_eq!(copy.meta, profile.meta, "seed {seed}");
            assert_eq!(copy.accounting, profile.accounting, "seed {seed}");
            assert_eq!(content(&copy), content(&profile), "seed {seed}");
        }
    }
}

#[test]
fn dropping_addresses_loses_nothing_else() {
    for seed in SEEDS {
        let mut profile = random_profile(seed, PRINTABLE);
        profile.locations[1] = Location { address: 1, ..profile.locations[0].clone() };
        let options = Options { drops_addresses: true, ..Options::default() };
        let copy = read(&pprof::encode(&profile)[..], &options).unwrap();
        profile.locations.iter_mut().for_each(|location| location.address = 0);
        let [expected, copy] = [profile, copy].map(|part| {
            let mut merger = Merger::default();
            merger.add(part, "a part").unwrap();
            content(&merger.finish())
        });
        assert_eq!(copy, expected, "seed {seed}");
    }
}

#[test]
fn folded_text_survives_both_formats_whatever_the_names() {
    for (seed, pieces) in SEEDS.zip([PRINTABLE, HOSTILE].into_iter().cycle()) {
        let profile = random_profile(seed, pieces);
        let folded = written(&profile, Format::Folded);
        let saved = written(&reread(&pprof::encode(&profile)), Format::Folded);
        assert_eq!(saved, folded, "seed {seed}");
        let again = written(&reread(folded.as_bytes()), Format::Folded);
        assert_eq!(folded_counts(&again), folded_counts(&folded), "seed {seed}");
    }
}

#[test]
fn no_format_passes_on_a_control_character() {
    for seed in SEEDS.step_by(5) {
        let profile = random_profile(seed, HOSTILE);
        for format in [Format::Svg, Format::Folded, Format::Text, Format::Speedscope] {
            let text = written(&profile, format);
            assert!(!text.contains(['\0', '\r', '\x1b', '\u{202e}']), "seed {seed}: {format:?}");
        }
    }
}

#[test]
fn a_script_function_stays_one_frame_whatever_it_is_called() {
    let mut builder = ProfileBuilder::default();
    let (name, source_file) = ("a;b 7\n<i>\x1b".to_owned(), "/x/y;\r/<&>.py".to_owned());
    let function = builder.function(Function { name, kind: FrameKind::Script, source_file });
    let lines = vec![Line { function, number: 9 }];
    let location = builder.location(Location { lines, ..Location::default() });
    let (stack, thread) = (builder.stack(&[location]), builder.thread(Thread::default()));
    let (slice, tally) =
        (builder.slice(Slice::default()), Tally { count: 3, weight: 3, longest_ns: 0 });
    builder.add(Sample { stack, thread, slice, tally });
    let recorded = builder.finish(Meta::default(), Accounting::default());

    for profile in [&recorded, &reread(&pprof::encode(&recorded))] {
        let folded = written(profile, Format::Folded);
        assert_eq!(folded, "a:b 7�<i>� (y:�/<&>.py:9)_[j] 3\n");
        assert!(reread(folded.as_bytes()).has_script_frames());
        for (format, text) in [
            (Format::Svg, "<title>a;b 7�&lt;i&gt;� (y;�/&lt;&amp;&gt;.py:9) (3 samples"),
            (Format::Text, "  a;b 7�<i>�  y;�/<&>.py\n"),
            (Format::Speedscope, r#"{"name":"a;b 7�<i>� (y;�/<&>.py:9)_[j]"}"#),
        ] {
            assert!(written(profile, format).contains(text), "{format:?}");
        }
        assert!(!written(profile, Format::Html).contains("<i>"));
    }
}

#[test]
fn self_shares_add_up_and_no_total_passes_the_whole() {
    for seed in SEEDS {
        let profile = random_profile(seed, PRINTABLE);
        for key in [
            RowKey::Function,
            RowKey::Line,
            RowKey::File,
            RowKey::Comm,
            RowKey::Pid,
            RowKey::Thread,
        ] {
            let FlatProfile { rows, total } = FlatProfile::new(&profile, key);
            assert_eq!(rows.iter().map(|row| row.own).sum::<Tally>(), total, "seed {seed}");
            let is_ordered =
                |own: Tally, through: Tally| (own.weight..=total.weight).contains(&through.weight);
            assert!(rows.iter().all(|row| is_ordered(row.own, row.total)), "seed {seed}");
        }
    }
}

#[test]
fn every_view_keeps_every_sample_and_survives_saving() {
    for seed in SEEDS {
        let profile = random_profile(seed, PRINTABLE);
        let saved = reread(&pprof::encode(&profile));
        for view in [FrameView::Mixed, FrameView::Script, FrameView::Native, FrameView::All] {
            let shown = profile.view(view);
            assert_eq!(shown.total(), profile.total(), "seed {seed}");
            assert_eq!((&shown.meta, &shown.accounting), (&profile.meta, &profile.accounting));
            let [direct, through_file] = [shown, saved.view(view)].map(|it| content(&it));
            assert_eq!(through_file, direct, "seed {seed}: {view:?}");
        }
    }
}

#[test]
fn a_profile_with_no_script_frame_is_not_copied() {
    let profile = reread(b"python3;main;_PyEval_EvalFrameDefault 1");
    for view in [FrameView::Mixed, FrameView::Native, FrameView::All] {
        assert!(matches!(profile.view(view), Cow::Borrowed(_)), "{view:?}");
    }
}

#[test]
fn merged_runtimes_are_sorted_and_distinct() {
    let runtime = |version: &str| Runtime {
        name: "cpython".into(),
        version: version.into(),
        supported: true,
    };
    let mut merger = Merger::default();
    for version in ["3.9", "3.8", "3.9"] {
        let meta = Meta { runtimes: vec![runtime(version)], ..Meta::default() };
        merger.add(Profile { meta, ..Profile::default() }, version).unwrap();
    }
    assert_eq!(merger.finish().meta.runtimes, [runtime("3.8"), runtime("3.9")]);
}

#[test]
fn merging_the_halves_gives_the_whole() {
    for seed in SEEDS {
        let whole = random_profile(seed, PRINTABLE);
        let (mut first, mut second) = (whole.clone(), whole.clone());
        second.meta.calls.clear();
        second.samples = first.samples.split_off(whole.samples.len() / 2);
        let mut merger = Merger::default();
        merger.add(first, "first").unwrap();
        merger.add(second, "second").unwrap();
        let merged = merger.finish();
        assert_eq!(merged.meta, whole.meta, "seed {seed}");
        assert_eq!(content(&merged), content(&whole), "seed {seed}");
    }
}

#[test]
fn damaged_files_are_refused_or_can_be_written_again() {
    let (mut refused, mut accepted) = (0, 0);
    for seed in SEEDS {
        let profile = random_profile(seed, PRINTABLE);
        let rng = &mut Rng::with_seed(seed);
        for mut bytes in [unpacked_pprof(&profile), written(&profile, Format::Folded).into_bytes()]
        {
            for _ in 0..bytes.len().min(3) {
                let index = rng.usize(..bytes.len());
                bytes[index] = rng.u8(..);
            }
            match read(&bytes[..], &Options::default()) {
                Err(_) => refused += 1,
                Ok(damaged) => {
                    accepted += 1;
                    for format in Format::ALL {
                        format.write(&damaged, &mut Vec::new()).unwrap();
                    }
                }
            }
        }
    }
    assert!(refused > 30 && accepted > 30, "{refused} refused, {accepted} accepted");
}

#[test]
fn no_number_in_another_tools_file_is_too_odd() {
    let odd =
        ["0", "-1", "1e308", "1e-9", "4294967295", "9223372036854775807", "18446744073709551615"];
    let digits = regex::Regex::new("[0-9]+").unwrap();
    for file in [
        include_str!("../../../fuzz/seeds/cpuprofile/samples"),
        include_str!("../../../fuzz/seeds/folded/marks"),
        include_str!("../../../fuzz/seeds/perf_script/stacks"),
        include_str!("../../../fuzz/seeds/speedscope/both-kinds"),
    ] {
        let mut accepted = 0;
        for (number, odd) in digits.find_iter(file).flat_map(|it| odd.map(|odd| (it, odd))) {
            let text = [&file[..number.start()], odd, &file[number.end()..]].concat();
            let options = Options { lines: accepted % 2 == 0, ..Options::default() };
            let Ok(profile) = read(text.as_bytes(), &options) else { continue };
            accepted += 1;
            for format in Format::ALL {
                format.write(&profile, &mut Vec::new()).unwrap();
            }
        }
        assert!(accepted > 0, "{file}");
    }
}
