//! Debian's kernels, unpacked into the tools folder.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::foreign::apt;
use crate::cpu::Cpu;
use crate::packages;
use crate::shell::{Run, announce, command, tools_dir};

pub const SERIES: [&str; 2] = ["6.1", "6.12"];

/// The series that can be profiled. Debian's 6.1 for POWER has no BTF.
pub fn series_for(cpu: Cpu) -> &'static [&'static str] {
    if cpu == Cpu::Ppc64le { &SERIES[1..] } else { &SERIES }
}

/// In the order of their dependencies. A kernel may have some of them built in.
const MODULES: [&str; 13] = [
    "drivers/virtio/virtio_ring",
    "drivers/virtio/virtio",
    "drivers/virtio/virtio_pci_legacy_dev",
    "drivers/virtio/virtio_pci_modern_dev",
    "drivers/virtio/virtio_pci",
    "drivers/char/virtio_console",
    "fs/fuse/fuse",
    "fs/fuse/virtiofs",
    "fs/netfs/netfs",
    "net/9p/9pnet",
    "net/9p/9pnet_virtio",
    "fs/9p/9p",
    "fs/overlayfs/overlay",
];

pub struct Kernel {
    pub cpu: Cpu,
    pub series: String,
    pub image: PathBuf,
    /// The modules that a guest loads, named so that they sort in loading order.
    pub modules: PathBuf,
}

impl Kernel {
    pub fn fetch(cpu: Cpu, series: &str) -> Result<Self> {
        let dir = tools_dir().join("kernels").join(format!("{series}-{}", cpu.debian_name()));
        if !dir.exists() {
            announce(&format!("fetching Debian's {series} kernel, once"));
            let kernels = dir.with_file_name("");
            fs::create_dir_all(&kernels)?;
            let scratch = tempfile::tempdir_in(kernels)?;
            let release = download(cpu, series, scratch.path()).or_else(|_| {
                packages::update_debian_lists();
                download(cpu, series, scratch.path())
            })?;
            fs::rename(unpack(cpu, &release, scratch.path())?, &dir)?;
        }
        Ok(Self {
            cpu,
            series: series.into(),
            image: dir.join("vmlinuz"),
            modules: dir.join("modules"),
        })
    }
}

/// Downloads the newest package of `series` as `dir/kernel.deb`, and returns its release.
fn download(cpu: Cpu, series: &str, dir: &Path) -> Result<String> {
    let names =
        apt("apt-cache", cpu)?.args(["pkgnames", &format!("linux-image-{series}.")]).read()?;
    let numbers = |name: &&str| -> Vec<u32> {
        name.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect()
    };
    let flavour = match cpu {
        Cpu::Ppc64le => "-powerpc64le-64k".into(),
        _ => format!("-cloud-{}", cpu.debian_name()),
    };
    let newest = names.lines().filter(|name| name.ends_with(&flavour)).max_by_key(numbers);
    let package = newest.with_context(|| {
        format!(
            "apt has no {series}{flavour} kernel; Debian 12 has its newest in bookworm-security"
        )
    })?;
    let flags = ["download", "-qq", "-oAPT::Sandbox::User=root", package];
    apt("apt-get", cpu)?.args(flags).current_dir(dir).run()?;
    let file = fs::read_dir(dir)?.next().context("apt-get downloaded nothing")??;
    fs::rename(file.path(), dir.join("kernel.deb"))?;
    Ok(package.trim_start_matches("linux-image-").to_owned())
}

/// Returns a folder with the image and the modules that guests need.
fn unpack(cpu: Cpu, release: &str, dir: &Path) -> Result<PathBuf> {
    command("dpkg-deb").args(["--extract", "kernel.deb", "all"]).current_dir(dir).run()?;
    let kept = dir.join("kept");
    fs::create_dir_all(kept.join("modules"))?;
    let image = if cpu == Cpu::Ppc64le { "vmlinux" } else { "vmlinuz" };
    fs::copy(dir.join(format!("all/boot/{image}-{release}")), kept.join("vmlinuz"))?;
    for (order, name) in MODULES.iter().enumerate() {
        let module = dir.join(format!("all/lib/modules/{release}/kernel/{name}.ko"));
        let compressed = module.with_extension("ko.xz");
        if compressed.exists() {
            command("unxz").arg(compressed).run()?;
        }
        if module.exists() {
            fs::copy(module, kept.join(format!("modules/{order:02}.ko")))?;
        }
    }
    Ok(kept)
}
