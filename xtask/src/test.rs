//! `cargo xtask test`: everything that must pass before a change is merged.

use std::time::Instant;

use anyhow::{Result, ensure};

use crate::cargo::{self, Profile};
use crate::cpu::Cpu;
use crate::shell::{Run, announce, command, env_as_root, workspace};
use crate::{ebpf, lint, packages, python, runtimes, vm};

pub fn run(all_versions: bool) -> Result<()> {
    let start = Instant::now();
    ebpf::ensure_fresh()?;
    packages::install_for_tests()?;
    let mut variables = runtimes::install_for_tests(all_versions)?;
    if all_versions {
        python::layouts::ensure_fresh()?;
        crate::scripts::layouts::ensure_fresh()?;
        variables.push(("PROFILER_TEST_ALL", "1".into()));
    }
    lint::all()?;
    on_this_kernel(&variables)?;
    vm::short_pass()?;
    announce(&format!("all passed in {} s", start.elapsed().as_secs()));
    Ok(())
}

fn on_this_kernel(variables: &[(&str, String)]) -> Result<()> {
    announce("building");
    // These first, so that no unoptimised build of the binary can take the release one's place.
    let tests = cargo::build_tests(Cpu::HOST, Profile::Release, &[])?;
    let static_profiler = cargo::build_static_profiler(Cpu::HOST)?;
    let profiler = cargo::build_profiler(Profile::Release)?;
    let mut failed = Vec::new();
    for test in tests {
        announce(&format!("testing {}", test.name));
        let mut run = command(&test.path);
        if test.package_dir == workspace().join("tests") {
            // One at a time: each test measures shares of a CPU.
            run = env_as_root();
            // Under `nohup`, the profiler would rightly ignore the signals that tests send it.
            run.arg("--default-signal=HUP,INT,QUIT");
            run.arg(format!("PROFILER_BIN={}", profiler.display()));
            run.arg(format!("PROFILER_STATIC_BIN={}", static_profiler.display()));
            run.arg(&test.path).arg("--test-threads=1");
        }
        run.envs(variables.iter().cloned());
        if run.current_dir(&test.package_dir).run().is_err() {
            failed.push(test.name);
        }
    }
    ensure!(failed.is_empty(), "tests failed in: {}", failed.join(", "));
    Ok(())
}
