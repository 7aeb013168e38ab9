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
}

impl Cpu {
    pub const ALL: [Self; 2] = [Self::Amd64, Self::Arm64];
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::Amd64 };

    /// As Rust, QEMU and rpm have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    pub fn debian_name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    /// Rust's name for the target, unless it is this machine.
    pub fn foreign_target(self) -> Option<String> {
        (self != Self::HOST).then(|| format!("{}-unknown-linux-gnu", self.name()))
    }

    /// Makes a cargo command build for this CPU, and installs what that takes.
    pub fn aim(self, cargo: &mut Command) -> Result<()> {
        let Some(target) = self.foreign_target() else { return Ok(()) };
        let tools = format!("{}-linux-gnu", self.name());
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
