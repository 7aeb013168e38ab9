//! Detection, against what each interpreter and binutils say.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::super::detect::{Copies, Found, Supported, copies, detect};
use super::{interpreters, output};

const DEBIAN: &str = "/usr/bin/python3";
const ARCHIVE: &str = "/usr/lib/python3.11/config-3.11-x86_64-linux-gnu/libpython3.11.a";
const EMBEDDER: &str = "
    #include <python3.11/Python.h>
    __attribute__((noipa)) static int own_static(PyObject *it) { return PyUnicode_CheckExact(it); }
    __attribute__((noipa)) int own_global(void) { return own_static(PySys_GetObject(\"path\")); }
    int main(void) { Py_Initialize(); return own_global(); }";

fn found(path: impl AsRef<Path>) -> Option<Found> {
    detect(&fs::read(path).unwrap())
}

fn supported(path: impl AsRef<Path>) -> Supported {
    found(path).unwrap().supported.unwrap()
}

/// What `nm` lists. A stripped file has only its exports.
fn symbols(path: impl AsRef<Path>) -> Vec<(String, Range<u64>)> {
    let list =
        |flags| output(Command::new("nm").args([flags, "--defined-only"]).arg(path.as_ref()));
    let symbol = |line: &str| {
        let [start, size, _, name] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let [start, size] = [start, size].map(|hex| u64::from_str_radix(hex, 16).unwrap());
        Some((name.to_owned(), start..start + size))
    };
    (list("-S") + &list("-SD")).lines().filter_map(symbol).collect()
}

fn symbol(symbols: &[(String, Range<u64>)], name: &str) -> Option<Range<u64>> {
    symbols.iter().find(|symbol| symbol.0 == name).map(|symbol| symbol.1.clone())
}

fn build(dir: &TempDir, source: &str, flags: &[&str]) -> PathBuf {
    let (program, file) = (dir.path().join("program"), dir.path().join("program.c"));
    fs::write(&file, source).unwrap();
    output(Command::new("gcc").args(["-O2", "-o"]).args([&program, &file]).args(flags));
    program
}

fn stripped(dir: &TempDir, path: impl AsRef<Path>) -> PathBuf {
    let copy = dir.path().join("stripped");
    output(Command::new("strip").arg("-o").arg(&copy).arg(path.as_ref()));
    copy
}

#[test]
fn each_interpreter_is_recognised_with_and_without_its_symbols() {
    let dir = TempDir::new().unwrap();
    for python in interpreters() {
        let ask = "import sys; print(sys.version.split()[0] + sys.abiflags, end='')";
        let version = output(Command::new(&python).args(["-c", ask]));
        assert_eq!(found(&python).unwrap().version, version);
        let (it, symbols) = (supported(&python), symbols(&python));
        let variables = ["_PyRuntime", "PyCode_Type", "PyUnicode_Type"];
        let addresses = variables.map(|name| symbol(&symbols, name).unwrap().start);
        assert_eq!([it.runtime, it.code_type, it.string_type], addresses, "{python}");
        assert_eq!(it.foreign_code, [], "{python}");
        assert_eq!(it.eval_loop.first(), symbol(&symbols, "_PyEval_EvalFrameDefault").as_ref());
        let cold = symbol(&symbols, "_PyEval_EvalFrameDefault.cold");
        // Debian's build is stripped, so `nm` does not show its cold part.
        assert_eq!(
            it.eval_loop.len(),
            1 + usize::from(python == DEBIAN || cold.is_some()),
            "{python}"
        );
        assert!(python == DEBIAN || it.eval_loop.get(1) == cold.as_ref(), "{python}");
        assert_eq!(found(stripped(&dir, &python)), found(&python), "{python}");
    }
}

#[test]
fn a_static_embedders_own_code_is_told_from_the_interpreters() {
    let dir = TempDir::new().unwrap();
    let program = build(&dir, EMBEDDER, &["-no-pie", ARCHIVE, "-lm", "-lz", "-lexpat"]);
    let (it, symbols) = (supported(&program), symbols(&program));
    let is_foreign = |code: &Range<u64>| it.foreign_code.iter().any(|it| it.contains(&code.start));
    for name in ["own_static", "own_global", "main"] {
        assert!(is_foreign(&symbol(&symbols, name).unwrap()), "{name}: {:x?}", it.foreign_code);
    }
    let archive = output(Command::new("nm").args(["--defined-only", "-j", ARCHIVE]));
    let archive: std::collections::HashSet<_> = archive.lines().collect();
    let mistaken =
        symbols.iter().filter(|(name, code)| is_foreign(code) && archive.contains(&**name));
    assert_eq!(mistaken.collect::<Vec<_>>(), [] as [&(String, Range<u64>); 0]);

    let nameless = Found { version: "unknown".into(), supported: None };
    assert_eq!(found(stripped(&dir, &program)), Some(nameless));
}

#[test]
fn a_program_that_links_the_library_is_no_interpreter_but_may_hold_its_variables() {
    let library = supported("/usr/lib/x86_64-linux-gnu/libpython3.11.so.1.0");
    assert_eq!((library.layout.minor, library.foreign_code), (11, vec![]));
    let dir = TempDir::new().unwrap();
    for hash_table in ["-Wl,--hash-style=gnu", "-Wl,--hash-style=sysv"] {
        let program = build(&dir, EMBEDDER, &["-lpython3.11", hash_table]);
        assert_eq!(found(&program), None);
        let string_type = Some(symbol(&symbols(&program), "PyUnicode_Type").unwrap().start);
        assert_eq!(
            copies(&fs::read(program).unwrap()),
            Copies { string_type, ..Copies::default() }
        );
    }
}

#[test]
fn other_versions_and_builds_are_named_but_not_supported() {
    let dir = TempDir::new().unwrap();
    let common = "void Py_GetVersion(void) {} void _PyEval_EvalFrameDefault(void) {}
                  long PyCode_Type[9] = {1, 0, 0, 0, 184}, PyUnicode_Type[9] = {1};";
    let runtime = "long _PyRuntime[9] = {1};";
    let usual = format!("{runtime} long PyBytes_Type[9] = {{1, 0, 0, 0, 33}};");
    let trace_refs = format!("{runtime} long PyBytes_Type[9] = {{0, 0, 1, 0, 0, 0, 49}};");
    let stated = |hex| format!("const long Py_Version = {hex};");
    let cookie = "struct { char c[8]; long v, t; } _PyRuntime = {\"xdebugpy\", 0x031001f0, 1};";
    for (version, is_supported, source, bits) in [
        ("3.11.4", true, usual.clone() + &stated("0x030b04f0"), "-m64"),
        ("3.11.4", false, usual.clone() + &stated("0x030b04f0"), "-m32"),
        ("3.11.4", false, trace_refs + &stated("0x030b04f0"), "-m64"),
        ("3.11.0b2", false, usual.clone() + &stated("0x030b00b2"), "-m64"),
        ("3.16.1t", false, cookie.into(), "-m64"),
        ("3.9", true, usual.clone() + "int Py_GenericAliasType = 1;", "-m64"),
        ("3.7.3", false, usual.clone() + "char *PyContext_Type = \"/opt/3.7.3\";", "-m64"),
        ("2.7.18", false, "char *PyString_Type = \"/2.7.18\";".into(), "-m64"),
    ] {
        let it = found(build(&dir, &format!("{common}{source}"), &["-shared", "-fPIC", bits]));
        let it = it.map(|it| (it.version, it.supported.is_some()));
        assert_eq!(it, Some((version.to_owned(), is_supported)), "{source}");
    }
}

#[test]
fn other_files_are_not_python() {
    assert_eq!(found("/bin/sh"), None);
    assert_eq!(detect(b"#!/usr/bin/python3"), None);
}
