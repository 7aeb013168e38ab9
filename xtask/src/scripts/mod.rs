//! Installs the builds of Ruby, PHP and Perl that the tests run, and that the layouts come from.

pub mod layouts;
pub mod lint;

use std::path::PathBuf;

use anyhow::Result;

use crate::packages;
use crate::shell::{Run, announce, command, tools_dir, workspace};

/// A language's program, the variable that lists its builds for the tests, the versions that
/// conda-forge has, and the later releases of Debian that have others.
pub struct Language {
    program: &'static str,
    variable: &'static str,
    versions: &'static [&'static str],
    releases: &'static [&'static str],
}

pub const RUBY: Language = Language {
    program: "ruby",
    variable: "PROFILER_RUBIES",
    versions: &["3.1", "3.2", "3.3", "3.4", "4.0"],
    releases: &["trixie"],
};
pub const PHP: Language = Language {
    program: "php",
    variable: "PROFILER_PHPS",
    versions: &["8.0", "8.1", "8.5"],
    releases: &["trixie"],
};
pub const PERL: Language = Language {
    program: "perl",
    variable: "PROFILER_PERLS",
    versions: &["5.32", "5.44"],
    releases: &["trixie", "forky"],
};

impl Language {
    pub fn debian(&self) -> PathBuf {
        PathBuf::from("/usr/bin").join(self.program)
    }

    /// The path of Debian's program; then, with `all`, those of conda-forge's.
    fn install(&self, all: bool) -> Result<Vec<PathBuf>> {
        let Self { program, versions, .. } = self;
        let mut paths = vec![self.debian()];
        for version in versions.iter().filter(|_| all) {
            let (folder, package) =
                (format!("{program}s/{version}"), format!("{program}={version}"));
            paths.push(packages::install_conda(&folder, &package)?.join("bin").join(program));
        }
        Ok(paths)
    }

    /// A folder for each of the later releases, with its `usr` and with a script in `bin`.
    fn unpack_releases(&self) -> Result<Vec<PathBuf>> {
        let unpack = |release: &&str| {
            let root = tools_dir().join(format!("{}s/{release}", self.program));
            if !root.exists() {
                announce(&format!("unpacking Debian {release}'s {}, once", self.program));
                std::fs::create_dir_all(root.with_file_name(""))?;
                let scratch = tempfile::tempdir_in(tools_dir())?;
                let mut script = command("sh");
                script.arg(workspace().join("xtask/src/scripts/debian_release.sh")).arg(&root);
                script.args([release, self.program]).current_dir(&scratch).run()?;
            }
            Ok(root)
        };
        self.releases.iter().map(unpack).collect()
    }
}

/// Debian's and conda-forge's builds all have threads, so this compiles one without.
fn install_unthreaded_perl() -> Result<PathBuf> {
    let prefix = tools_dir().join("perls/5.36-unthreaded");
    if !prefix.exists() {
        packages::install_debian(&["make"])?;
        announce("building Perl without threads, once");
        // Beside its destination, so that the finished folder appears in one step.
        let scratch = tempfile::tempdir_in(tools_dir())?;
        let script = workspace().join("xtask/src/scripts/unthreaded.sh");
        command("nice").arg("sh").arg(script).arg(&prefix).current_dir(&scratch).run()?;
    }
    Ok(prefix.join("bin/perl"))
}

/// Installing it would start a server on port 80.
fn unpack_nginx() -> Result<PathBuf> {
    let root = tools_dir().join("nginx");
    if !root.exists() {
        std::fs::create_dir_all(tools_dir())?;
        let scratch = tempfile::tempdir_in(tools_dir())?;
        packages::update_debian_lists();
        let script =
            "apt-get -qq -oAPT::Sandbox::User=root download nginx; dpkg-deb -x ./*.deb root";
        command("sh").args(["-ec", script]).current_dir(&scratch).run()?;
        std::fs::rename(scratch.path().join("root"), &root)?;
    }
    Ok(root.join("usr/sbin/nginx"))
}

/// Returns the variables that tell the tests of the builds.
pub fn install_for_tests(all: bool) -> Result<Vec<(&'static str, String)>> {
    let variable = |language: Language| {
        let mut paths = language.install(all)?;
        if all {
            let roots = language.unpack_releases()?;
            paths.extend(roots.iter().map(|root| root.join("bin").join(language.program)));
        }
        if all && language.program == PERL.program {
            paths.push(install_unthreaded_perl()?);
        }
        Ok((language.variable, std::env::join_paths(paths)?.display().to_string()))
    };
    let nginx = Ok(("PROFILER_NGINX", unpack_nginx()?.display().to_string()));
    [RUBY, PHP, PERL].into_iter().map(variable).chain([nginx]).collect()
}
