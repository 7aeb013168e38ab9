//! Installs the Debian, conda, npm and pip packages that tests and linters need.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::shell::{
    Run, announce, command, env_as_root, find_on_path, source_files, target_dir, tools_dir,
    workspace,
};

/// Everything in `tests/packages.txt`.
pub fn install_for_tests() -> Result<()> {
    let list = fs::read_to_string(workspace().join("tests/packages.txt"))?;
    let lines = list.lines().filter_map(|line| line.split('#').next());
    let mut names: Vec<_> = lines.flat_map(str::split_whitespace).collect();
    // Node.js from its makers brings its own npm, which conflicts with Debian's.
    names.retain(|&name| !matches!(name, "nodejs" | "npm") || find_on_path("npm").is_none());
    install_debian(&names)
}

pub fn install_debian(names: &[&str]) -> Result<()> {
    if find_on_path("dpkg-query").is_none() {
        eprintln!("This is not Debian. Install the equivalents of: {}", names.join(" "));
        return Ok(());
    }
    let format = "--showformat=${db:Status-Status} ${Package}\n";
    let known = command("dpkg-query").args(["--show", format]).read()?;
    let installed: Vec<_> = known.lines().filter_map(|l| l.strip_prefix("installed ")).collect();
    let missing: Vec<_> = names.iter().copied().filter(|name| !installed.contains(name)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    announce(&format!("installing {}", missing.join(" ")));
    update_debian_lists();
    apt_get(&[&["install", "--yes", "--no-install-recommends"], &missing[..]].concat())
}

/// One unreachable source fails an update, though the others may have all that we need.
pub fn update_debian_lists() {
    if let Err(error) = apt_get(&["update"]) {
        eprintln!("warning: {error}");
    }
}

fn apt_get(args: &[&str]) -> Result<()> {
    let apt_get = ["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-oDPkg::Lock::Timeout=300"];
    env_as_root().args(apt_get).args(args).run()
}

/// Installs a conda-forge package in a folder among our tools, and returns that folder.
pub fn install_conda(folder: &str, package: &str) -> Result<PathBuf> {
    let prefix = tools_dir().join(folder);
    // It is written last.
    if !fs::metadata(prefix.join("conda-meta/history")).is_ok_and(|history| history.len() > 0) {
        let needs =
            format!("the tests need {package}: install micromamba to get it from conda-forge");
        ensure!(find_on_path("micromamba").is_some(), needs);
        announce(&format!("installing {package}, once"));
        let flags = ["create", "--quiet", "--yes", "--channel=conda-forge", "--prefix"];
        command("micromamba").args(flags).arg(&prefix).arg(package).run()?;
    }
    Ok(prefix)
}

/// Installs each npm project in the workspace, and returns their folders.
pub fn install_npm() -> Result<Vec<PathBuf>> {
    let mut projects = Vec::new();
    for lock in source_files(&["*package-lock.json"])? {
        let lock = workspace().join(lock);
        let dir = lock.with_file_name("");
        let installed = dir.join("node_modules/.installed-lock.json");
        if fs::read(&installed).ok() != Some(fs::read(&lock)?) {
            let flags = ["ci", "--no-audit", "--no-fund", "--ignore-scripts"];
            command("npm").args(flags).current_dir(&dir).run()?;
            fs::copy(&lock, installed)?;
        }
        projects.push(dir);
    }
    Ok(projects)
}

/// Installs the Python linters, and returns the folder that holds them.
pub fn install_python_linters() -> Result<PathBuf> {
    let bin = target_dir().join("python-linters/bin");
    if !bin.join("pip").exists() {
        command("python3").args(["-m", "venv"]).arg(bin.with_file_name("")).run()?;
    }
    command(bin.join("pip")).args(["install", "--quiet", "-r", "xtask/requirements.txt"]).run()?;
    Ok(bin)
}
