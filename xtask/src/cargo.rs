//! Builds the profiler and its tests.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde_json::Value;

use crate::cpu::Cpu;
use crate::shell::{Run, command, target_dir};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Profile {
    Dev,
    Release,
    /// Nothing is optimised, which makes a cross build much shorter
    Quick,
}

/// With `--release`, this reuses that profile's build scripts and macros.
pub const QUICK: &str = "--config=profile.release.opt-level=0";

pub struct Executable {
    pub name: String,
    pub path: PathBuf,
    pub package_dir: PathBuf,
    is_test: bool,
}

pub fn cargo() -> Command {
    command(std::env::var_os("CARGO").unwrap_or("cargo".into()))
}

pub fn build_profiler(profile: Profile) -> Result<PathBuf> {
    build_profiler_for(Cpu::HOST, profile)
}

pub fn build_profiler_for(cpu: Cpu, profile: Profile) -> Result<PathBuf> {
    let mut build = cargo();
    cpu.aim(build.args(["build", "--bin", "profiler"]))?;
    let built = executables(profile, &mut build)?;
    Ok(built.into_iter().next().context("cargo built no binary")?.path)
}

/// The release binary, linked statically. Only its last step differs, so the rest is not built again.
pub fn build_static_profiler(cpu: Cpu) -> Result<PathBuf> {
    let mut build = cargo();
    cpu.aim(build.args(["rustc", "--release", "--package=profiler", "--bin=profiler"]))?;
    build.args(["--", "-Ctarget-feature=+crt-static"]).run()?;
    let built =
        target_dir().join(cpu.foreign_target().unwrap_or_default()).join("release/profiler");
    let copy = built.with_file_name("profiler-static");
    std::fs::copy(built, &copy)?;
    Ok(copy)
}

/// The test programs that cargo's `selection` flags name.
pub fn build_tests(cpu: Cpu, profile: Profile, selection: &[&str]) -> Result<Vec<Executable>> {
    let mut build = cargo();
    cpu.aim(build.args(["test", "--no-run"]).args(selection))?;
    if profile == Profile::Release {
        // Reuse the release build of the dependencies, but keep the checks in our own code.
        for package in ["profiler", "profiler-common", "profiler-tests", "xtask"] {
            for setting in ["opt-level=0", "debug-assertions=true", "overflow-checks=true"] {
                build.arg(format!("--config=profile.release.package.{package}.{setting}"));
            }
        }
    }
    // Cargo also builds a package's programs when it has integration tests.
    Ok(executables(profile, &mut build)?.into_iter().filter(|built| built.is_test).collect())
}

fn executables(profile: Profile, build: &mut Command) -> Result<Vec<Executable>> {
    build.args(match profile {
        Profile::Dev => &[][..],
        Profile::Release => &["--release"],
        Profile::Quick => &["--release", QUICK],
    });
    let messages = build.arg("--message-format=json-render-diagnostics").read()?;
    let executable = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        Some(Executable {
            name: message["target"]["name"].as_str()?.to_owned(),
            path: message["executable"].as_str()?.into(),
            package_dir: PathBuf::from(message["manifest_path"].as_str()?).parent()?.into(),
            is_test: message["profile"]["test"] == true,
        })
    };
    let mut built: Vec<_> = messages.lines().filter_map(executable).collect();
    built.sort_by(|a, b| (&a.package_dir, &a.name).cmp(&(&b.package_dir, &b.name)));
    Ok(built)
}
