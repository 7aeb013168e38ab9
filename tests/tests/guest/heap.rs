//! Older kernels set the heap's probes in other ways.

use profiler_tests::{Workload, record};

#[test]
fn blocks_and_mappings_are_counted_exactly() {
    const MIB: u64 = 1 << 20;
    let blocks = Workload::c("heap/blocks.c", &["-fno-builtin"]);
    for (shape, sites) in [
        ("threads", &[("produce", 16)][..]),
        ("maps", &[("map_kept", 3), ("map_unmapped", 0), ("map_grown", 7), ("map_trimmed", 9)]),
    ] {
        let held = record(&["--mode=heap", "--no-inline", "--", blocks.path(), shape]).folded;
        for (site, mebibytes) in sites {
            assert_eq!(held.whole().with(site).total(), mebibytes * MIB, "{site}:\n{held}");
        }
    }
}
