//! What differs between versions of Ruby.
//!
//! These are from `vm_core.h` and `internal/class.h`, which Ruby does not install. The tests hold
//! each version to its own backtraces.

use profiler_common::runtimes::ruby::Layout;

pub fn of(major: &str, minor: &str) -> Option<Layout> {
    let (version, thread_context, frame_bytes, body_lines, class, singleton_bit) =
        match (major, minor) {
            ("3", "1") => (31, 40, 64, 120, (0, 0), 12),
            ("3", "2") => (32, 48, 64, 112, (0, 0), 12),
            ("3", "3") => (33, 48, 56, 112, (152, 128), 12),
            ("3", "4") => (34, 48, 56, 112, (152, 128), 13),
            ("4", "0") => (40, 48, 56, 112, (152, 136), 13),
            _ => return None,
        };
    Some(Layout {
        version,
        thread_context,
        frame_bytes,
        body_lines,
        class_path: class.0,
        class_attached: class.1,
        singleton_flag: 1 << singleton_bit,
        padding: 0,
    })
}
