//! Installs the builds of CPython that the tests run, and that the table of layouts comes from.

pub mod layouts;

use std::path::PathBuf;

use anyhow::Result;

use crate::packages;
use crate::shell::{Run, announce, command, tools_dir, workspace};

pub const DEBIAN: &str = "/usr/bin/python3";
/// The 8 of 3.8, up to the newest.
const MINORS: std::ops::RangeInclusive<u8> = 8..=15;
/// The free-threaded builds that conda-forge has.
const FREE_THREADED: [u8; 2] = [13, 14];
const PY_SPY_VERSION: &str = "0.4.2";

#[derive(Clone, Copy)]
struct Build {
    minor: u8,
    is_free_threaded: bool,
}

impl Build {
    fn usual(minor: u8) -> Self {
        Self { minor, is_free_threaded: false }
    }

    fn free_threaded(minor: u8) -> Self {
        Self { minor, is_free_threaded: true }
    }

    fn suffix(self) -> &'static str {
        if self.is_free_threaded { "t" } else { "" }
    }

    fn name(self) -> String {
        format!("3.{}{}", self.minor, self.suffix())
    }

    /// Returns the folder that it is installed in.
    fn install(self) -> Result<PathBuf> {
        let minor = self.minor;
        let variant =
            if minor < 13 { "cpython".into() } else { format!("cp3{minor}{}", self.suffix()) };
        let package = format!("python=3.{minor}.*=*_{variant}");
        packages::install_conda(&format!("pythons/{}", self.name()), &package)
    }
}

/// conda-forge has no build for musl, so this compiles one. Returns the folder that it is in.
fn install_musl() -> Result<PathBuf> {
    let prefix = tools_dir().join("pythons/3.11-musl");
    if !prefix.exists() {
        packages::install_debian(&["make", "musl-tools"])?;
        announce("building Python for musl, once");
        // Beside its destination, so that the finished folder appears in one step.
        let scratch = tempfile::tempdir_in(tools_dir())?;
        let mut build = command("nice");
        build.arg("sh").arg(workspace().join("xtask/src/python/musl.sh")).arg(&prefix);
        build.current_dir(&scratch).run()?;
    }
    Ok(prefix)
}

/// The peer that tests and benchmarks compare with. Returns the path of the program.
pub fn install_py_spy() -> Result<PathBuf> {
    let environment = tools_dir().join(format!("py-spy-{PY_SPY_VERSION}"));
    let program = environment.join("bin/py-spy");
    if !program.exists() {
        packages::install_debian(&["python3-venv"])?;
        announce("installing py-spy, once");
        command(DEBIAN).args(["-m", "venv"]).arg(&environment).run()?;
        let release = format!("py-spy=={PY_SPY_VERSION}");
        command(environment.join("bin/pip")).args(["install", "--quiet", &release]).run()?;
    }
    Ok(program)
}

/// Installs the newest build, or all, and returns the variables that tell the tests of them.
pub fn install_for_tests(all: bool) -> Result<Vec<(&'static str, String)>> {
    let builds: Vec<_> = if all {
        MINORS.map(Build::usual).chain(FREE_THREADED.map(Build::free_threaded)).collect()
    } else {
        vec![Build::usual(*MINORS.end())]
    };
    let mut prefixes: Vec<_> = builds.into_iter().map(Build::install).collect::<Result<_>>()?;
    prefixes.extend(all.then(install_musl).transpose()?);
    let mut paths = vec![DEBIAN.to_owned()];
    paths.extend(prefixes.iter().map(|prefix| prefix.join("bin/python3").display().to_string()));
    Ok(vec![
        ("PROFILER_PYTHONS", paths.join(":")),
        ("PROFILER_PY_SPY", install_py_spy()?.display().to_string()),
    ])
}
