//! Cases that change a whole machine, and each mode in brief. `cargo xtask vm` runs them in QEMU,
//! one at a time and with `irreversible` last.

mod calls;
mod heap;
mod irreversible;
#[cfg_attr(target_arch = "powerpc64", path = "unread_jits.rs")]
mod jits;
mod machine;
mod modes;
mod privileges;
mod python;
#[cfg(not(target_arch = "powerpc64"))]
mod scripts;

use std::fs;
use std::sync::LazyLock;

use profiler_tests::{Folded, Workload, is_emulated};

/// Built once: the compiler is slow under emulation.
static KNOWN: LazyLock<Workload> = LazyLock::new(Workload::known);

/// Under emulation, start-up takes a large share and a busy host costs the guest its ticks. So these
/// tests judge the samples in `function`, of which a few are enough.
#[track_caller]
fn assert_whole(folded: &Folded, function: &str) {
    let inside = folded.with(function);
    assert!(inside.total() >= 5, "too little of {function}:\n{folded}");
    inside.assert_at_least(95.0, &format!("_start;*;main;*;{function}"));
}

/// A kernel setting that goes back to its old value on drop.
struct Setting {
    path: String,
    old: String,
}

impl Setting {
    fn sysctl(name: &str, value: &str) -> Self {
        Self::file(&format!("/proc/sys/kernel/{name}"), value)
    }

    fn file(path: &str, value: &str) -> Self {
        let old = fs::read_to_string(path).unwrap();
        change_machine(path, value);
        Self { path: path.into(), old }
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        change_machine(&self.path, &self.old);
    }
}

fn change_machine(path: &str, value: &str) {
    assert!(is_emulated(), "run these through `cargo xtask vm`");
    fs::write(path, value).unwrap_or_else(|error| panic!("{value} to {path}: {error}"));
}
