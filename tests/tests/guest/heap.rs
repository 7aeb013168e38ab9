//! Older kernels set the heap's probes in other ways.

use profiler_tests::{Announced, Workload};
use rustix::process::Signal;

#[test]
fn blocks_and_mappings_are_counted_exactly() {
    const MIB: u64 = 1 << 20;
    let blocks = Workload::c("heap/blocks.c", &["-fno-builtin"]);
    for (shape, sites) in [
        ("threads", &[("produce", 16)][..]),
        ("maps", &[("map_kept", 3), ("map_unmapped", 0), ("map_grown", 7), ("map_trimmed", 9)]),
    ] {
        let mut target = blocks.start(&[shape]);
        assert_eq!(target.read_line(), "ready");
        let live = Announced::start(&["--mode=heap", "--no-inline", "-p", &target.pid()]);
        target.release();
        assert_eq!(target.read_line(), "done");
        live.signal(Signal::INT);
        let held = live.finish(0).folded;
        for (site, mebibytes) in sites {
            assert_eq!(held.whole().with(site).total(), mebibytes * MIB, "{site}:\n{held}");
        }
    }
}
