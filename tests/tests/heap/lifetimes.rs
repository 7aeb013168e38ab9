//! Who frees a block, and what else ends it.

use std::fs;
use std::time::Duration;

use profiler_tests::Running;

use crate::support::*;

/// The profiler does not say when it has dealt with a new process.
#[track_caller]
fn wait_until(is_met: impl Fn() -> bool) {
    let pause = |_: &u32| std::thread::sleep(Duration::from_millis(10));
    assert!((0..3000).inspect(pause).any(|_| is_met()), "it never happened");
}

/// Whether the code that the process has from `file` differs from the file, as breakpoints make it.
fn is_probed(pid: &str, file: &str) -> bool {
    use std::os::unix::fs::FileExt;
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let line = maps.lines().find(|it| it.contains(" r-xp ") && it.contains(file)).unwrap();
    let fields = Vec::from_iter(line.split([' ', '-']).filter(|it| !it.is_empty()));
    let [start, end, offset] = [0, 1, 4].map(|at| u64::from_str_radix(fields[at], 16).unwrap());
    let read = |path: &str, at| {
        let mut code = vec![0; (end - start) as usize];
        fs::File::open(path).unwrap().read_exact_at(&mut code, at).unwrap();
        code
    };
    read(&format!("/proc/{pid}/mem"), start) != read(&line[line.find('/').unwrap()..], offset)
}

#[test]
fn a_block_that_another_thread_frees_is_freed() {
    let (program, saved) = (blocks(), Saved::new());
    let held = saved.attach(&[], program.start(&["threads"])).folded;
    assert_exact(&held, "produce", 16 * MIB);
    assert_exact(&saved.read("alloc_space"), "produce", 64 * MIB);
}

#[test]
fn a_child_frees_only_its_own_copy_and_is_left_alone_unless_it_is_a_target() {
    let (program, saved) = (blocks(), Saved::new());
    let mut target = ready(program.start(&["fork"]));
    let live = saved.start(&[], &target);
    target.release();
    let child = target.read_line();
    assert!(is_probed(&target.pid(), "/libc.so"));
    work(&mut target);
    let held = stop(live).folded;
    assert_exact(&held, "produce", 64 * MIB);
    assert_exact(&held, "in_child", 0);
    assert!(!is_probed(&target.pid(), "/libc.so"));
    drop(child);
}

#[test]
fn exec_frees_everything_and_the_new_program_s_allocator_is_found() {
    let (first, second) = (blocks(), built("gcc", "heap/blocks.c", &["-static"]));
    let saved = Saved::new();
    let mut target: Running = ready(first.start(&["exec", second.path(), "threads"]));
    let live = saved.start(&[], &target);
    target.release();
    let mut target = ready(target);
    wait_until(|| is_probed(&target.pid(), second.path()));
    work(&mut target);
    let held = stop(live).folded;
    // The exec can come before the first program's mappings are read, so its leak may have no name.
    assert_eq!([held.total(), saved.read("alloc_space").total()].map(|it| it / MIB), [16, 16 + 64]);
    assert_exact(&held, "produce", 16 * MIB);
}

#[test]
fn anonymous_mappings_are_followed_through_every_change() {
    let (program, saved) = (blocks(), Saved::new());
    let held = saved.attach(&[], program.start(&["maps"])).folded;
    let (allocated, objects) = (saved.read("alloc_space"), saved.read("inuse_objects"));
    for (site, once, left) in [
        ("map_kept", 3, 3),
        ("map_reserved", 0, 0),
        ("map_unmapped", 5, 0),
        ("map_small", 1, 0),
        ("map_grown", 8, 7),
        ("map_trimmed", 16, 9),
        ("map_cut_then_unmapped", 16, 0),
    ] {
        assert_exact(&allocated, site, once * MIB);
        assert_exact(&held, site, left * MIB);
        assert_exact(&objects, site, left.min(1));
    }
}

#[test]
fn a_full_table_is_accounted_for_and_is_no_leak() {
    let (program, saved) = (blocks(), Saved::new());
    let recording = saved.attach(&["-c4096", "--buffer-size=2M"], program.start(&["burst"]));
    assert_eq!(recording.folded.total(), 0, "{}", recording.folded);
    let lost = recording.stats["reasons"]["heap table full"].as_u64().unwrap();
    assert!(lost > 16_384, "{}", recording.stats);
    let allocated = saved.read("alloc_space");
    assert_exact(&allocated, "[lost: heap table full]", lost * 4096);
    assert_eq!(allocated.total(), 128 * MIB);
    let warning = recording.stderr.lines().find(|line| line.contains("heap table full"));
    assert!(warning.is_some_and(|it| it.contains("--buffer-size")), "{}", recording.stderr);
}
