//! `cargo xtask dist`: the static binary in a tarball, a `.deb` and an `.rpm`, in `target/dist`.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::cpu::Cpu;
use crate::shell::{Run, announce, command, source_files, target_dir, workspace};
use crate::{cargo, ebpf, packages};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/profiler"),
    ("fish", "share/fish/vendor_completions.d/profiler.fish"),
    ("zsh", "share/zsh/vendor-completions/_profiler"),
];
const UNIT: &str = "lib/systemd/system/profiler-agent.service";

const DESCRIPTION: &str = "\
Linux profiler that unwinds and counts stacks in the kernel
 Draws flame graphs of time on and off the CPU, with no frame pointers and no
 raw data file. Includes a systemd unit for continuous profiling, which is not
 enabled.";

/// Picks up a changed unit, and restarts the agent only if it was running.
const AFTER_INSTALL: &str = "if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
    systemctl try-restart profiler-agent.service || true
fi
";
/// For a removal that is no upgrade, dpkg passes `remove` and rpm passes 0.
const BEFORE_REMOVAL: &str = r#"if { [ "$1" = remove ] || [ "$1" = 0 ]; } && [ -d /run/systemd/system ]; then
    systemctl disable --now profiler-agent.service || true
fi
"#;

pub fn build(cpus: &[Cpu]) -> Result<()> {
    ebpf::ensure_fresh()?;
    packages::install_debian(&["rpm"])?;
    let (dist, mut names) = (target_dir().join("dist"), Vec::new());
    fs::create_dir_all(&dist)?;
    for &cpu in cpus {
        names.extend(pack(cpu, &dist)?);
    }
    let sums = command("sha256sum").args(names).current_dir(&dist).read()?;
    fs::write(dist.join("SHA256SUMS"), &sums)?;
    announce(&format!("wrote SHA256SUMS and these in {}:\n{sums}", dist.display()));
    Ok(())
}

/// Returns the names of the files.
fn pack(cpu: Cpu, dist: &Path) -> Result<[String; 3]> {
    let binary = cargo::build_static_profiler(cpu)?;
    let libraries = command("readelf").arg("--dynamic").arg(&binary).read()?;
    ensure!(!libraries.contains("NEEDED"), "the binary needs a library:\n{libraries}");
    let scratch = tempfile::tempdir_in(dist)?;
    let name = format!("profiler-{VERSION}-{}-linux", cpu.name());
    let prefix = scratch.path().join(&name);
    lay_out(&binary, &prefix)?;

    let tarball = format!("{name}.tar.gz");
    let flags = ["--create", "--gzip", "--sort=name", "--owner=0", "--group=0", "--file"];
    command("tar").args(flags).arg(dist.join(&tarball)).arg(&name).current_dir(&scratch).run()?;
    let rpm = format!("profiler-{VERSION}-1.{}.rpm", cpu.name());
    pack_rpm(cpu, &prefix, scratch.path(), &dist.join(&rpm))?;
    let deb = format!("profiler_{VERSION}_{}.deb", cpu.debian_name());
    pack_deb(cpu, &prefix, &scratch.path().join("deb"), &dist.join(&deb))?;
    Ok([tarball, rpm, deb])
}

/// Fills `prefix` as `/usr` or `/usr/local` would be.
fn lay_out(binary: &Path, prefix: &Path) -> Result<()> {
    put(&prefix.join("bin/profiler"), fs::read(binary)?)?;
    // The completions and the manual come from a binary that runs here.
    let binary = &cargo::build_profiler(cargo::Profile::Release)?;
    put(&prefix.join(UNIT), fs::read(workspace().join("deploy/profiler-agent.service"))?)?;
    for (shell, path) in COMPLETIONS {
        put(&prefix.join(path), command(binary).args(["completions", shell]).read()?)?;
    }
    for doc in source_files(&["README.md", "LICENSE-*", "docs"])? {
        put(&prefix.join("share/doc/profiler").join(&doc), fs::read(workspace().join(&doc))?)?;
    }
    let glibc = prefix.join("share/doc/profiler/LICENSE-GLIBC");
    put(&glibc, fs::read("/usr/share/common-licenses/LGPL-2.1")?)?;
    let pages = prefix.join("share/man/man1");
    command(binary).arg("manual").arg(&pages).run()?;
    command("gzip").args(["-9", "--no-name", "--recursive"]).arg(pages).run()?;
    command("chmod").arg("+x").arg(prefix.join("bin/profiler")).run()?;
    ignore_umask(prefix)
}

fn pack_deb(cpu: Cpu, prefix: &Path, root: &Path, deb: &Path) -> Result<()> {
    let size = command("du").args(["--summarize", "--apparent-size", "-k"]).arg(prefix).read()?;
    let control = format!(
        "Package: profiler\nVersion: {VERSION}\nArchitecture: {}\nSection: devel\n\
         Priority: optional\nMaintainer: The profiler's contributors\nInstalled-Size: {}\n\
         Description: {DESCRIPTION}\n",
        cpu.debian_name(),
        size.split_whitespace().next().unwrap_or_default(),
    );
    put(&root.join("DEBIAN/control"), control)?;
    for (name, script) in [("DEBIAN/postinst", AFTER_INSTALL), ("DEBIAN/prerm", BEFORE_REMOVAL)] {
        put(&root.join(name), format!("#!/bin/sh\nset -e\n{script}"))?;
        command("chmod").arg("+x").arg(root.join(name)).run()?;
    }
    fs::rename(prefix, root.join("usr"))?;
    fs::copy(workspace().join("LICENSE-MIT"), root.join("usr/share/doc/profiler/copyright"))?;
    ignore_umask(root)?;
    command("dpkg-deb").args(["--root-owner-group", "-Zxz", "--build"]).args([root, deb]).run()
}

fn pack_rpm(cpu: Cpu, prefix: &Path, scratch: &Path, rpm: &Path) -> Result<()> {
    let (summary, description) = DESCRIPTION.split_once('\n').unwrap_or_default();
    let flags = [".", "-type", "f", "-not", "-path", "./share/doc/*", "-printf", "/usr/%P\n"];
    let files = command("find").args(flags).current_dir(prefix).read()?;
    let spec = format!(
        "Name: profiler\nVersion: {VERSION}\nRelease: 1\nSummary: {summary}\n\
         License: (MIT OR Apache-2.0) AND LGPL-2.1-or-later\nAutoReqProv: no\n%description\n{description}\n\
         %install\ncp -a '{}' %{{buildroot}}/usr\n%post\n{AFTER_INSTALL}%preun\n{BEFORE_REMOVAL}\
         %files\n{files}\n%doc /usr/share/doc/profiler\n",
        prefix.display()
    );
    put(&scratch.join("profiler.spec"), spec)?;
    let mut build = command("rpmbuild");
    for (name, value) in [
        ("_topdir", &*scratch.to_string_lossy()),
        ("_rpmfilename", "built.rpm"),
        // These two would strip the binary, and add files.
        ("__os_install_post", "%{nil}"),
        ("_build_id_links", "none"),
        ("_binary_payload", "w6.xzdio"),
    ] {
        build.arg(format!("--define={name} {value}"));
    }
    build
        .args(["--quiet", "--target", cpu.name(), "-bb", "profiler.spec"])
        .current_dir(scratch)
        .run()?;
    Ok(fs::rename(scratch.join("RPMS/built.rpm"), rpm)?)
}

fn put(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(path.with_file_name(""))?;
    Ok(fs::write(path, content)?)
}

fn ignore_umask(dir: &Path) -> Result<()> {
    command("chmod").args(["--recursive", "u=rwX,go=rX"]).arg(dir).run()
}
