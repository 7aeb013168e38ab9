//! Debian's packages for another CPU. They are only unpacked, so none of their code runs here.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use sha2::{Digest, Sha256};

use crate::cpu::Cpu;
use crate::shell::{Run, announce, command, tools_dir};

/// What a guest needs to build and run a C program.
pub const FEW_PACKAGES: &str = "base-passwd bash busybox-static coreutils dash gcc libc6-dev";
/// What the guests' other tests run.
pub const ALL_PACKAGES: &str = "base-passwd bash binutils bpftool busybox-static coreutils dash \
    default-jre-headless gcc golang-go grep libboost-context1.74.0 libc6-dbg libc6-dev linux-perf \
    lld mold mount nodejs perl php-cli python3 ruby sed systemtap-sdt-dev util-linux xz-utils";
/// What the packages' own scripts would have done, as far as the tests need it.
const CONFIGURE: &str = "mkdir -p dev proc run sys tmp root; chmod 1777 tmp
    cp usr/share/base-passwd/passwd.master etc/passwd; cp usr/share/base-passwd/group.master etc/group
    for php in usr/bin/php[0-9]*; do [ ! -e $php ] || ln -s /$php usr/bin/php; done";

/// One of apt's programs, with its lists for `cpu` kept apart from this machine's.
pub fn apt(program: &str, cpu: Cpu) -> Result<Command> {
    let (name, state) = (cpu.debian_name(), tools_dir().join("apt").join(cpu.debian_name()));
    let aimed = |program: &str| {
        let mut apt = command(program);
        for option in [
            format!("APT::Architecture={name}"),
            format!("APT::Architectures::={name}"),
            format!("Dir::State::Lists={}/lists", state.display()),
            format!("Dir::State::status={}/status", state.display()),
            format!("Dir::Cache={}/cache", state.display()),
            "APT::Sandbox::User=root".into(),
            "Debug::NoLocking=1".into(),
        ] {
            apt.args((cpu != Cpu::HOST).then(|| format!("-o{option}")));
        }
        apt
    };
    if cpu != Cpu::HOST && !state.join("status").exists() {
        for folder in ["lists/partial", "cache/archives/partial"] {
            fs::create_dir_all(state.join(folder))?;
        }
        // One unreachable source fails an update, though the others may have all that we need.
        if let Err(error) = aimed("apt-get").args(["-qq", "update"]).run() {
            eprintln!("warning: {error}");
        }
        fs::write(state.join("status"), "")?;
    }
    Ok(aimed(program))
}

/// The folder that a guest with this CPU has as its root.
pub fn root(cpu: Cpu, packages: &str) -> Result<PathBuf> {
    if cpu == Cpu::HOST {
        return Ok("/".into());
    }
    let hash = format!("{:x}", Sha256::digest(packages));
    let root = tools_dir().join("roots").join(format!("{}-{hash:.8}", cpu.debian_name()));
    if !root.exists() {
        announce(&format!("unpacking Debian for {}, once", cpu.debian_name()));
        fs::create_dir_all(root.with_file_name(""))?;
        let scratch = tempfile::tempdir_in(root.with_file_name(""))?;
        unpack(cpu, packages, scratch.path())?;
        fs::rename(scratch.path().join("root"), &root)?;
    }
    Ok(root)
}

fn unpack(cpu: Cpu, packages: &str, dir: &Path) -> Result<()> {
    let (archives, root) = (dir.join("archives"), dir.join("root"));
    fs::create_dir_all(archives.join("partial"))?;
    apt("apt-get", cpu)?
        .args(["install", "-qq", "--download-only", "--no-install-recommends"])
        .arg(format!("-oDir::Cache::Archives={}", archives.display()))
        .args(packages.split_whitespace())
        .run()?;
    for entry in fs::read_dir(archives)? {
        let package = entry?.path();
        if package.extension().is_some_and(|it| it == "deb") {
            command("dpkg-deb").arg("--extract").args([&package, &root]).run()?;
        }
    }
    command("sh").args(["-ec", CONFIGURE]).current_dir(root).run()
}
