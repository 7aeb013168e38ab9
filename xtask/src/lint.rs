//! Formatters, linters and type checkers, for every language in the workspace.

use anyhow::{Result, ensure};

use crate::cargo::{QUICK, cargo};
use crate::cpu::Cpu;
use crate::shell::{Run, announce, command, source_files, target_dir};
use crate::{ebpf, packages, runtimes};

const PYTHON_HEADERS: &str = "/usr/include/python3.11";
const JNI_HEADERS: [&str; 2] =
    ["/usr/lib/jvm/default-java/include", "/usr/lib/jvm/default-java/include/linux"];
const DENY_WARNINGS: [&str; 2] = ["--", "-Dwarnings"];

pub fn all() -> Result<()> {
    announce("linting");
    crate::scripts::lint::all()?;
    [c_and_cpp, go, shell, python, java, javascript, rust].iter().try_for_each(|lint| lint())
}

fn rust() -> Result<()> {
    cargo().args(["fmt", "--all", "--check"]).run()?;
    for workload in source_files(&["tests/workloads/*.rs"])? {
        command("rustfmt").args(["--check", &workload]).run()?;
        let flags = ["--edition=2021", "--emit=metadata", "-Dwarnings", &workload, "--out-dir"];
        command("clippy-driver").args(flags).arg(target_dir().join("workload-lints")).run()?;
    }
    let everything = ["--workspace", "--exclude=profiler-ebpf", "--all-targets", "--test=guest"];
    let mut clippy = cargo();
    clippy.args(["clippy", "--locked", "--no-default-features"]).args(everything);
    clippy.args(DENY_WARNINGS).arg("--cfg=fuzzing").run()?;
    Cpu::ALL.into_iter().try_for_each(|cpu| ebpf::clippy(cpu, &DENY_WARNINGS))
}

/// Clippy on the user-space code for another CPU. That needs a cross build of the C libraries,
/// which takes too long for `all`.
pub fn foreign(cpu: Cpu) -> Result<()> {
    let mut clippy = cargo();
    clippy.args(["clippy", "--locked", "--package=profiler", "--package=profiler-tests"]);
    cpu.aim(clippy.args(["--lib", "--bins", "--test=guest", "--test=unwinding"]))?;
    clippy.args(["--release", QUICK]).args(DENY_WARNINGS).run()
}

fn c_and_cpp() -> Result<()> {
    for (compiler, patterns) in [("gcc", &["*.c"][..]), ("g++", &["*.cc", "*.cpp"])] {
        for file in source_files(patterns)? {
            let flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-S", "-o", "/dev/null"];
            let headers =
                JNI_HEADERS.iter().chain([&PYTHON_HEADERS]).flat_map(|it| ["-isystem", it]);
            command(compiler).args(flags).args(headers).arg(file).run()?;
        }
    }
    Ok(())
}

/// Each Go file is a program of its own.
fn go() -> Result<()> {
    for file in source_files(&["*.go"])? {
        let changes = command("gofmt").args(["-d", &file]).read()?;
        ensure!(changes.is_empty(), "run `gofmt -w {file}`:\n{changes}");
        command("go").args(["vet", &file]).run()?;
    }
    Ok(())
}

fn shell() -> Result<()> {
    command("shellcheck").args(source_files(&["*.sh", ".ci/run"])?).run()
}

fn python() -> Result<()> {
    let bin = packages::install_python_linters()?;
    let ruff = |action: &[&str], files: &[String]| {
        let flags = ["--quiet", "--no-cache", "--line-length=100"];
        command(bin.join("ruff")).args(action).args(flags).args(files).run()
    };
    let files = source_files(&["*.py"])?;
    ruff(&["format", "--check"], &files)?;
    // Workloads need no types, and must run on the oldest Python that we read.
    let (workloads, typed): (Vec<_>, _) =
        files.into_iter().partition(|file| file.starts_with("tests/workloads/"));
    ruff(&["check", "--extend-select=B,I,UP", "--target-version=py38"], &workloads)?;
    for file in typed {
        ruff(&["check", "--extend-select=ANN,B,I,UP"], std::slice::from_ref(&file))?;
        let flags = ["--strict", "--ignore-missing-imports", "--no-error-summary", &file];
        let cache = target_dir().join("mypy");
        command(bin.join("mypy")).args(flags).env("MYPY_CACHE_DIR", cache).run()?;
    }
    Ok(())
}

fn java() -> Result<()> {
    let (flags, classes) = (["-Xlint:all", "-Werror", "-d"], target_dir().join("workload-lints"));
    command(runtimes::JAVAC).args(flags).arg(classes).args(source_files(&["*.java"])?).run()
}

/// Each npm project's `lint` script runs its linter and type checker.
fn javascript() -> Result<()> {
    for dir in packages::install_npm()? {
        command("npm").args(["run", "--silent", "--if-present", "lint"]).current_dir(dir).run()?;
    }
    let config = "--config=profiler/page/eslint.workloads.js";
    let workloads = source_files(&["tests/workloads/*.js"])?;
    command("profiler/page/node_modules/.bin/eslint").arg(config).args(workloads).run()
}
