//! `cargo xtask python-layouts`: writes the profiler's table of CPython's offsets from its headers.

use std::fmt::Write;
use std::fs;

use anyhow::{Result, ensure};

use super::{Build, MINORS};
use crate::shell::{Run, command, workspace};

const TABLE: &str = "profiler/src/runtimes/python/layouts.rs";
/// The version that brought both `_Py_DebugOffsets` and free threading.
const SELF_DESCRIBING: u8 = 13;

/// The lines that `layout.c` prints for one build: a field, and its numbers.
type Fields = Vec<(String, Vec<String>)>;

pub fn write() -> Result<()> {
    Ok(fs::write(workspace().join(TABLE), generate()?)?)
}

pub fn ensure_fresh() -> Result<()> {
    ensure!(
        fs::read_to_string(workspace().join(TABLE))? == generate()?,
        "{TABLE} is not what the headers give: run `cargo xtask python-layouts`"
    );
    Ok(())
}

/// A free-threaded build has the same headers, with one more definition.
fn measure(build: Build) -> Result<Fields> {
    let usual = Build::usual(build.minor);
    let headers = usual.install()?.join(format!("include/python{}", usual.name()));
    let dir = tempfile::tempdir()?;
    let program = dir.path().join("layout");
    let mut gcc = command("gcc");
    for folder in ["", "internal", "internal/mimalloc"] {
        gcc.arg("-isystem").arg(headers.join(folder));
    }
    gcc.args(build.is_free_threaded.then_some("-DPy_GIL_DISABLED=1"));
    gcc.args(["xtask/src/python/layout.c", "-o"]).arg(&program).run()?;
    let field = |line: &str| {
        let mut words = line.split(' ').map(str::to_owned);
        Some((words.next()?, words.collect()))
    };
    Ok(command(program).read()?.lines().filter_map(field).collect())
}

fn generate() -> Result<String> {
    let mut builds = Vec::new();
    for minor in MINORS {
        builds.push(Build::usual(minor));
        builds.extend((minor >= SELF_DESCRIBING).then_some(Build::free_threaded(minor)));
    }
    let measured: Vec<_> = builds.iter().map(|&build| measure(build)).collect::<Result<_>>()?;
    let first = builds.partition_point(|build| build.minor < SELF_DESCRIBING);
    let values = rows(&measured, "", "[build]", "0", |numbers| numbers.first().cloned())?;
    let entries =
        rows(&measured[first..], "read(", "[build])?", "(0, 0)", |numbers| match numbers {
            [_, position, add] => Some(format!("({position}, {add})")),
            _ => None,
        })?;
    let list: Vec<_> =
        builds.iter().map(|it| format!("({}, {})", it.minor, it.is_free_threaded)).collect();
    let list: Vec<_> = list.chunks(6).map(|some| some.join(", ")).collect();
    let (count, list) = (builds.len(), list.join(",\n    "));
    Ok(format!(
        "\
//! CPython's offsets. `cargo xtask python-layouts` writes this file from each version's headers.

use profiler_common::runtimes::python::Layout;

/// The columns of the tables: each minor version, and whether the build is free-threaded.
#[rustfmt::skip]
pub const BUILDS: [(u8, bool); {count}] = [
    {list},
];
pub const FIRST_WITH_DEBUG_OFFSETS: usize = {first};

#[rustfmt::skip]
pub fn from_headers(build: usize) -> Layout {{
    Layout {{
{values}        ..Layout::default()
    }}
}}

/// Here `build` counts from [`FIRST_WITH_DEBUG_OFFSETS`]. `read` gets the position of an entry in
/// `_Py_DebugOffsets`, and what to add to its value. Position 0 means that there is no such field.
#[rustfmt::skip]
pub fn from_debug_offsets(
    build: usize,
    from_headers: Layout,
    read: impl Fn((usize, i64)) -> Option<u16>,
) -> Option<Layout> {{
    Some(Layout {{
{entries}        ..from_headers
    }})
}}
"
    ))
}

/// A line for each field that has a `cell` in some build, with a column for each build.
fn rows(
    builds: &[Fields],
    before: &str,
    after: &str,
    missing: &str,
    cell: impl Fn(&[String]) -> Option<String>,
) -> Result<String> {
    let mut names: Vec<_> = builds.iter().flatten().map(|(name, _)| name).collect();
    names.sort();
    names.dedup();
    let mut text = String::new();
    for name in names {
        let in_build = |fields: &Fields| cell(&fields.iter().find(|field| field.0 == *name)?.1);
        let cells: Vec<_> = builds.iter().map(in_build).collect();
        if cells.iter().any(Option::is_some) {
            let cells: Vec<_> = cells.iter().map(|it| it.as_deref().unwrap_or(missing)).collect();
            writeln!(text, "        {name}: {before}[{}]{after},", cells.join(", "))?;
        }
    }
    Ok(text)
}
