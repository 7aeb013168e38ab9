//! Builds the committed eBPF object, and knows when it is stale.

mod tools;

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection};
use sha2::{Digest, Sha256};

use crate::cargo::cargo;
use crate::cpu::Cpu;
use crate::packages;
use crate::shell::{Run, announce, command, find_on_path, target_dir, user_dir, workspace};
use tools::Tools;

const OBJECTS: &str = "profiler/ebpf";
const HASH: &str = "profiler/ebpf/sources.sha256";
const TARGET: &str = "bpfel-unknown-none";
const RUSTFLAGS: [&str; 4] = [
    "-Cdebuginfo=2",
    "-Clink-arg=--btf",
    // Without this, zeroing a few words calls a `memset` that goes byte by byte.
    "-Clink-arg=--disable-expand-memcpy-in-order",
    "-Ctarget-cpu=v3",
];

pub fn build_if_stale() -> Result<()> {
    if is_fresh()? { Ok(()) } else { build(false) }
}

pub fn ensure_fresh() -> Result<()> {
    ensure!(
        is_fresh()?,
        "the objects in {OBJECTS} are older than their sources: run `cargo xtask build-ebpf`, and commit the result"
    );
    Ok(())
}

/// An object that `keeps_lines` is for reading the verifier's log, and counts as stale.
pub fn build(keeps_lines: bool) -> Result<()> {
    let hash = sources_hash()?;
    announce("building the eBPF objects");
    if find_on_path("llvm-objcopy").is_none() {
        packages::install_debian(&["llvm"])?;
    }
    for cpu in Cpu::ALL {
        cargo_for_bpf("build", Some(cpu))?.run()?;
        // BTF is made from DWARF. The DWARF itself is most of the object, and the loader would read
        // it at every start.
        let built = build_folder(Some(cpu)).join(TARGET).join("ebpf/profiler-ebpf");
        command("llvm-objcopy").arg("--strip-debug").arg(built).arg(object(cpu)).run()?;
        if !keeps_lines {
            drop_source_lines(&object(cpu))?;
        }
    }
    Ok(fs::write(workspace().join(HASH), if keeps_lines { String::new() } else { hash + "\n" })?)
}

fn object(cpu: Cpu) -> PathBuf {
    workspace().join(OBJECTS).join(format!("{}.bpf.o", cpu.rust_name()))
}

/// Each CPU has other flags, so in one folder each build would undo the last.
fn build_folder(cpu: Option<Cpu>) -> PathBuf {
    target_dir().join(format!("ebpf-{}", cpu.map_or("lints", Cpu::rust_name)))
}

/// The flag that chooses a CPU's `arch` modules.
fn cpu_flag(cpu: Cpu) -> String {
    format!("--cfg=bpf_target_arch=\"{}\"", cpu.rust_name())
}

/// Only our own crates get the CPU's flag, so `core` and aya are checked once for all CPUs.
pub fn clippy(cpu: Cpu, flags: &[&str]) -> Result<()> {
    cargo_for_bpf("clippy", None)?.args(flags).arg(cpu_flag(cpu)).run()
}

/// aya copies the whole table of lines for each function, which took a sixth of our start-up. That
/// table and its relocations, which aya reads and does not use, are half of the file.
fn drop_source_lines(path: &Path) -> Result<()> {
    /// Where the header has its own length, the offset of the lines, and the fields after that.
    const HEADER_LENGTH: usize = 4;
    const LINES_OFFSET: usize = 16;
    const LATER_FIELDS: Range<usize> = 20..32;
    let bytes = fs::read(path)?;
    let file = object::File::parse(&*bytes)?;
    let section = file.section_by_name(".BTF.ext").context("the eBPF object has no .BTF.ext")?;
    let whole = section.data()?;
    let field = |at: usize| anyhow::Ok(u32::from_le_bytes(whole[at..][..4].try_into()?) as usize);
    let mut kept = whole[..field(HEADER_LENGTH)? + field(LINES_OFFSET)?].to_vec();
    kept[LATER_FIELDS].fill(0);
    let replacement = tempfile::NamedTempFile::new()?;
    fs::write(&replacement, kept)?;
    let update = format!("--update-section=.BTF.ext={}", replacement.path().display());
    command("llvm-objcopy").args(["--remove-section=.rel.BTF.ext", &update]).arg(path).run()
}

/// A cargo `subcommand` on the eBPF crate, for the BPF target. Installs the tools if need be.
fn cargo_for_bpf(subcommand: &str, cpu: Option<Cpu>) -> Result<Command> {
    let tools = Tools::install()?;
    let mut flags = RUSTFLAGS.map(str::to_owned).to_vec();
    flags.extend(cpu.map(cpu_flag));
    flags.push(format!("-Clinker={}", tools.linker.display()));

    // The object is committed, so it must hold no path of the machine that built it.
    let mut remap =
        |from: &Path, to| flags.push(format!("--remap-path-prefix={}={to}", from.display()));
    remap(workspace(), ".");
    remap(&target_dir(), "target");
    remap(&tools.library, "library");
    let registries = user_dir("CARGO_HOME", ".cargo").join("registry/src");
    for registry in fs::read_dir(registries).into_iter().flatten().flatten() {
        remap(&registry.path(), "crates");
    }

    let mut command = cargo();
    command
        .args([subcommand, "--package=profiler-ebpf", "--profile=ebpf", "--target", TARGET])
        .arg("-Zbuild-std=core")
        .env("CARGO_TARGET_DIR", build_folder(cpu))
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", &tools.library)
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    Ok(command)
}

fn is_fresh() -> Result<bool> {
    let recorded = fs::read_to_string(workspace().join(HASH)).unwrap_or_default();
    Ok(Cpu::ALL.into_iter().all(|cpu| object(cpu).exists()) && recorded.trim() == sources_hash()?)
}

/// Covers the two crates' sources, the versions that they use, and the build settings.
fn sources_hash() -> Result<String> {
    let mut files = Vec::new();
    for package in ["profiler-common", "profiler-ebpf"] {
        files.push(Path::new(package).join("Cargo.toml"));
        list_rust_files(&Path::new(package).join("src"), &mut files)?;
    }
    files.sort();

    let mut hash = Sha256::new();
    for file in files {
        let text = fs::read_to_string(workspace().join(&file))?;
        hash.update(format!("{}\0{text}\0", file.display()));
    }
    hash.update(dependency_versions()?.join("\n"));
    hash.update(profile_settings()?);
    hash.update(RUSTFLAGS.join(" "));
    Ok(format!("{:x}", hash.finalize()))
}

fn list_rust_files(dir: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(workspace().join(dir))? {
        let path = dir.join(entry?.file_name());
        if workspace().join(&path).is_dir() {
            list_rust_files(&path, files)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    Ok(())
}

fn dependency_versions() -> Result<Vec<String>> {
    let flags = ["--package=profiler-ebpf", "--edges=normal", "--prefix=none", "--target", TARGET];
    let tree = cargo().args(["tree", "--quiet", "--color=never"]).args(flags).read()?;
    let name_and_version = |line: &str| line.split(' ').take(2).collect::<Vec<_>>().join(" ");
    let mut versions: Vec<_> = tree.lines().map(name_and_version).collect();
    versions.sort();
    versions.dedup();
    Ok(versions)
}

fn profile_settings() -> Result<String> {
    let manifest = fs::read_to_string(workspace().join("Cargo.toml"))?;
    let (_, rest) = manifest.split_once("[profile.ebpf]").context("no [profile.ebpf]")?;
    Ok(rest.split("\n[").next().unwrap_or(rest).trim().to_owned())
}
