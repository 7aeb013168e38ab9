//! Each function of each allocator counts once, whatever it calls.

use crate::support::*;

const SITES: [&str; 8] = [
    "by_malloc",
    "by_calloc",
    "by_new_realloc",
    "by_realloc",
    "by_reallocarray",
    "by_memalign",
    "by_aligned_alloc",
    "by_posix_memalign",
];
const JEMALLOC: &str = "-l:libjemalloc.so.2";
const TCMALLOC: &str = "-l:libtcmalloc_minimal.so.4";
const MIMALLOC: &str = "-l:libmimalloc.so.2";

/// Half of the small blocks are chosen, so an outer and an inner call often draw differently.
#[track_caller]
fn assert_each_function_counts_once(compiler: &str, flags: &[&str]) {
    let (program, saved) = (built(compiler, "heap/blocks.c", flags), Saved::new());
    let held = saved.attach(&["-c8192"], program.start(&["functions"])).folded;
    let allocated = saved.read("alloc_space");
    let own =
        |folded: &profiler_tests::Folded| folded.filter(|it| !it.contains(&"too_small".into()));
    for site in SITES {
        assert_within(8, &held, site, 24 * MIB);
        assert_within(6, &own(&allocated), site, 48 * MIB);
    }
    assert_exact(&held, "too_small", 0);
    assert_within(3, &held, "blocks", 8 * 24 * MIB);
    assert_within(3, &allocated, "blocks", (8 * 48 + 16) * MIB);
}

#[test]
fn glibc() {
    assert_each_function_counts_once("gcc", &[]);
    assert_each_function_counts_once("gcc", &["-static"]);
}

#[test]
fn musl() {
    assert_each_function_counts_once("musl-gcc", &[]);
    assert_each_function_counts_once("musl-gcc", &["-static"]);
}

#[test]
fn jemalloc() {
    assert_each_function_counts_once("gcc", &[JEMALLOC]);
    assert_each_function_counts_once("gcc", &["-l:libjemalloc_pic.a", "-lm"]);
}

#[test]
fn tcmalloc() {
    assert_each_function_counts_once("gcc", &[TCMALLOC]);
    assert_each_function_counts_once("gcc", &["-l:libtcmalloc_minimal.a", "-lstdc++", "-lm"]);
}

#[test]
fn mimalloc() {
    assert_each_function_counts_once("gcc", &[MIMALLOC]);
}

#[test]
fn an_allocator_s_own_new_is_counted_and_can_still_throw() {
    // Debian builds mimalloc as C, where `new` aborts in place of throwing.
    for (library, throws) in [(JEMALLOC, true), (TCMALLOC, true), (MIMALLOC, false)] {
        let program = built("g++", "heap/objects.cpp", &["-Wl,--no-as-needed", library]);
        let saved = Saved::new();
        let command = [program.path(), "16384", "throw"];
        let recording = saved.launch(&["-c16384"], &command[..2 + usize::from(throws)]);
        assert_eq!(recording.stdout == "caught\n", throws, "{library}");
        assert_exact(&recording.folded, "leak", 100 * MIB);
        assert_exact(&recording.folded, "harmless", 0);
        assert_exact(&recording.folded, "other_forms", 0);
        let allocated = saved.read("alloc_space");
        assert_exact(&allocated, "harmless", 1000 * MIB);
        assert_exact(&allocated, "other_forms", 2 * MIB);
    }
}
