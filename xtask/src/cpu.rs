//! The CPUs that we build for, and what each tool calls them.

use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;

use crate::packages;
use crate::shell::{Run, command};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Cpu {
    #[value(alias = "x86_64", alias = "x86-64")]
    Amd64,
    #[value(alias = "aarch64")]
    Arm64,
    #[value(alias = "ppc64el", alias = "powerpc64le")]
    Ppc64le,
}

impl Cpu {
    pub const ALL: [Self; 3] = [Self::Amd64, Self::Arm64, Self::Ppc64le];
    pub const HOST: Self = if cfg!(target_arch = "aarch64") {
        Self::Arm64
    } else if cfg!(target_arch = "powerpc64") {
        Self::Ppc64le
    } else {
        Self::Amd64
    };

    /// As `uname` and rpm have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
            Self::Ppc64le => "ppc64le",
        }
    }

    /// As `target_arch` has it.
    pub fn rust_name(self) -> &'static str {
        if self == Self::Ppc64le { "powerpc64" } else { self.name() }
    }

    /// As a target triple starts.
    fn toolchain_name(self) -> &'static str {
        if self == Self::Ppc64le { "powerpc64le" } else { self.name() }
    }

    pub fn debian_name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
            Self::Ppc64le => "ppc64el",
        }
    }

    /// Rust's name for the target, unless it is this machine.
    pub fn foreign_target(self) -> Option<String> {
        (self != Self::HOST).then(|| format!("{}-unknown-linux-gnu", self.toolchain_name()))
    }

    /// Makes a cargo command build for this CPU, and installs what that takes.
    pub fn aim(self, cargo: &mut Command) -> Result<()> {
        let Some(target) = self.foreign_target() else { return Ok(()) };
        let tools = format!("{}-linux-gnu", self.toolchain_name());
        let (compiler, library) = (
            format!("gcc-{}", tools.replace('_', "-")),
            format!("libc6-dev-{}-cross", self.debian_name()),
        );
        packages::install_debian(&[&compiler, &library])?;
        command("rustup").args(["--quiet", "target", "add", &target]).run()?;
        cargo.args([
            "--target",
            &target,
            &format!("--config=target.{target}.linker='{tools}-gcc'"),
        ]);
        Ok(())
    }
}
