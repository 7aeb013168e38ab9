//! `cargo xtask script-layouts`: writes the profiler's tables of PHP's and Perl's offsets from
//! their headers. Ruby installs no header for what we read.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use super::{PERL, PHP};
use crate::packages;
use crate::shell::{Run, command, workspace};

/// Each file prints the rows of a table for the version whose headers it is built with.
const PHP_PROGRAM: &str = "xtask/src/scripts/php_layout.h";
const PERL_PROGRAM: &str = "xtask/src/scripts/perl_layout.h";

pub fn write() -> Result<()> {
    generate()?.iter().try_for_each(|(path, text)| Ok(fs::write(workspace().join(path), text)?))
}

pub fn ensure_fresh() -> Result<()> {
    for (path, text) in generate()? {
        ensure!(
            fs::read_to_string(workspace().join(path))? == text,
            "{path} is not what the headers give: run `cargo xtask script-layouts`"
        );
    }
    Ok(())
}

fn generate() -> Result<[(&'static str, String); 2]> {
    packages::install_debian(&["php-dev"])?;
    let mut php = Vec::new();
    for program in PHP.install(true)? {
        let includes = command(program.with_file_name("php-config")).arg("--includes").read()?;
        php.push(measure(PHP_PROGRAM, &includes)?);
    }
    for root in PHP.unpack_releases()? {
        let top = found(&root, "*/include/php/*/Zend")?;
        let includes = ["", "/..", "/../main", "/../TSRM"].map(|it| format!("-I{top}{it} "));
        php.push(measure(PHP_PROGRAM, &includes.concat())?);
    }
    let (mut perl, mut variables, mut headers) = (Vec::new(), Vec::new(), Vec::new());
    for program in PERL.install(true)? {
        headers.push(config(&program, "archlibexp")? + "/CORE");
    }
    for root in PERL.unpack_releases()? {
        headers.push(found(&root, "*/perl/*/CORE")?);
    }
    for folder in headers {
        let flags = format!("-I{folder}");
        perl.push(measure(PERL_PROGRAM, &flags)?);
        perl.push(measure(PERL_PROGRAM, &format!("{flags} -DWITHOUT_THREADS"))?);
        variables.push(measure(PERL_PROGRAM, &format!("{flags} -DVARIABLES"))?);
    }
    let php = heading("PHP", "php::Layout") + &table("LAYOUTS", "Layout", php)?;
    let perl = heading("Perl", "perl::{Layout, Variables}")
        + &table("LAYOUTS", "Layout", perl)?
        + &table("VARIABLES", "Variables", variables)?;
    Ok([
        ("profiler/src/runtimes/php/layouts.rs", php),
        ("profiler/src/runtimes/perl/layouts.rs", perl),
    ])
}

fn found(root: &Path, pattern: &str) -> Result<String> {
    command("find").arg(root).args(["-path", pattern, "-printf", "%p", "-quit"]).read()
}

fn config(perl: &Path, key: &str) -> Result<String> {
    command(perl).args(["-MConfig", "-e", &format!("print $Config{{{key}}}")]).read()
}

/// Returns the lines that the program prints: a version, and then its fields.
fn measure(source: &str, flags: &str) -> Result<Vec<String>> {
    let dir = tempfile::tempdir()?;
    let program = dir.path().join("layout");
    let mut gcc = command("gcc");
    gcc.args(["-O1", "-Wall", "-Werror", "-D_GNU_SOURCE", "-xc", source, "-o"]).arg(&program);
    gcc.args(flags.split_whitespace().map(|flag| flag.replacen("-I", "-isystem", 1))).run()?;
    Ok(command(program).read()?.lines().map(str::to_owned).collect())
}

fn heading(language: &str, imports: &str) -> String {
    format!(
        "//! {language}'s offsets. `cargo xtask script-layouts` writes this file from each version's headers.\n\n\
         use profiler_common::runtimes::{imports};\n"
    )
}

fn table(name: &str, kind: &str, mut rows: Vec<Vec<String>>) -> Result<String> {
    rows.sort();
    let mut text = format!("\n#[rustfmt::skip]\npub const {name}: &[((u8, u8), {kind})] = &[\n");
    for (version, fields) in rows.iter().filter_map(|row| row.split_first()) {
        writeln!(text, "    (({version}), {kind} {{")?;
        for some in fields.chunks(3) {
            writeln!(text, "        {},", some.join(", "))?;
        }
        writeln!(text, "    }}),")?;
    }
    Ok(text + "];\n")
}
