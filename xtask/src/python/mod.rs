//! Installs the builds of CPython that the tests run, and that the table of layouts comes from.

pub mod layouts;

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::shell::{Run, announce, command, find_on_path, tools_dir};

pub const DEBIAN: &str = "/usr/bin/python3";
/// The 8 of 3.8, up to the newest.
const MINORS: std::ops::RangeInclusive<u8> = 8..=15;
/// The free-threaded builds that conda-forge has.
const FREE_THREADED: [u8; 2] = [13, 14];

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
        let (name, minor) = (self.name(), self.minor);
        let prefix = tools_dir().join("pythons").join(&name);
        if command(prefix.join("bin/python3")).args(["-c", "import ctypes"]).works() {
            return Ok(prefix);
        }
        ensure!(
            find_on_path("micromamba").is_some(),
            "the tests need Python {name}: install micromamba to get it from conda-forge"
        );
        announce(&format!("installing Python {name}, once"));
        let variant =
            if minor < 13 { "cpython".into() } else { format!("cp3{minor}{}", self.suffix()) };
        command("micromamba")
            .args(["create", "--quiet", "--yes", "--channel=conda-forge", "--prefix"])
            .arg(&prefix)
            .arg(format!("python=3.{minor}.*=*_{variant}"))
            .run()?;
        Ok(prefix)
    }
}

/// Installs the newest build, or all, and returns them after Debian's, separated by colons.
pub fn install_for_tests(all: bool) -> Result<String> {
    let builds: Vec<_> = if all {
        MINORS.map(Build::usual).chain(FREE_THREADED.map(Build::free_threaded)).collect()
    } else {
        vec![Build::usual(*MINORS.end())]
    };
    let mut paths = vec![DEBIAN.to_owned()];
    for build in builds {
        paths.push(build.install()?.join("bin/python3").display().to_string());
    }
    Ok(paths.join(":"))
}
