//! Imports between the modules of `profiler/src` point one way.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A module may import only those after it, so there can be no cycle.
const LAYERS: &[&str] = &[
    "fuzz",
    "commands",
    "cli",
    "top",
    "agent",
    "session",
    "assemble",
    "collect",
    "attach",
    "unwind",
    "batch",
    "plan",
    "sources",
    "probes",
    "symbols",
    "runtimes",
    "processes",
    "binaries",
    "bpf",
    "procfs",
    "clock",
    "arch",
    "preflight",
    "input",
    "output",
    "pprof",
    "config",
    "profile",
    "terminal",
    "signals",
    "limits",
    "name_service",
    "sudo",
    "tls",
    "usage",
    "text",
];

/// What some source code refers to.
#[derive(Default)]
struct Imports {
    /// The top-level modules of this crate.
    modules: BTreeSet<String>,
    /// The first word of every other path, which for another crate is its name.
    crates: BTreeSet<String>,
}

impl Imports {
    fn of_module(name: &str) -> Self {
        let mut imports = Self::default();
        let file = src().join(name).with_extension("rs");
        [src().join(name), file].iter().for_each(|path| imports.read(path, 1));
        imports.modules.remove(name);
        imports
    }

    /// `depth` is the number of `super`s from the module at `path` to the crate's root.
    fn read(&mut self, path: &Path, depth: usize) {
        if path.is_dir() {
            for entry in entries(path) {
                self.read(&entry, depth + usize::from(!entry.ends_with("mod.rs")));
            }
        } else if path.is_file() && path.extension().is_some_and(|it| it == "rs") {
            self.scan(fs::read_to_string(path).unwrap().parse().unwrap(), depth);
        }
    }

    /// Comments and strings hold no words as tokens, so what they mention does not count.
    fn scan(&mut self, stream: TokenStream, depth: usize) {
        let tokens = Vec::from_iter(stream);
        let is = |at: usize, text: &str| tokens.get(at).is_some_and(|it| it.to_string() == text);
        let has_colons = |at: usize| is(at, ":") && is(at + 1, ":");
        for (at, token) in tokens.iter().enumerate() {
            if let TokenTree::Group(group) = token {
                let is_module = at >= 2 && is(at - 2, "mod");
                self.scan(group.stream(), depth + usize::from(is_module));
            } else if has_colons(at + 1) && !(at >= 2 && has_colons(at - 2)) {
                // Each step of a path is three tokens: a word and two colons.
                let supers = (0..).take_while(|step| is(at + 3 * step, "super")).count();
                if is(at, "crate") {
                    self.add_modules(&tokens[at + 3]);
                } else if supers == depth {
                    self.add_modules(&tokens[at + 3 * supers]);
                } else {
                    self.crates.insert(token.to_string());
                }
            }
        }
    }

    /// `token` follows the crate's root in a path: a name, or a list such as `{a, b::c}`.
    fn add_modules(&mut self, token: &TokenTree) {
        match token {
            TokenTree::Group(list) if list.delimiter() == Delimiter::Brace => {
                let tokens = Vec::from_iter(list.stream());
                let paths = tokens.split(|token| token.to_string() == ",");
                paths.filter_map(<[_]>::first).for_each(|first| self.add_modules(first));
            }
            name => drop(self.modules.insert(name.to_string())),
        }
    }
}

fn src() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../profiler/src")
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

#[test]
fn every_module_has_a_layer() {
    let mut modules: Vec<_> = entries(&src())
        .map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned())
        .filter(|name| name != "lib" && name != "main")
        .collect();
    let mut layers = LAYERS.to_vec();
    modules.sort_unstable();
    modules.dedup();
    layers.sort_unstable();
    assert_eq!(modules, layers);
}

#[test]
fn modules_import_only_the_layers_below() {
    let mut upward = Vec::new();
    for (at, module) in LAYERS.iter().enumerate() {
        let imported = Imports::of_module(module).modules.into_iter();
        let misplaced = imported.filter(|other| !LAYERS[at..].contains(&other.as_str()));
        upward.extend(misplaced.map(|other| format!("{module} imports {other}")));
    }
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn only_the_command_line_knows_clap() {
    let uses_clap =
        |module: &&str| Imports::of_module(module).crates.iter().any(|it| it.starts_with("clap"));
    assert_eq!(Vec::from_iter(LAYERS.iter().copied().filter(uses_clap)), ["commands", "cli"]);
}

#[test]
fn the_profile_knows_no_terminal() {
    let Imports { modules, crates } = Imports::of_module("profile");
    assert!(!modules.contains("terminal"));
    for name in ["indicatif", "ratatui"] {
        assert!(!crates.contains(name), "profile uses {name}");
    }
}

#[test]
fn each_spelling_of_an_import_is_seen() {
    let source = r#"
        use crate::a::X;
        use crate::{b, c::{Y, Z}};
        use super::sibling;
        use super::super::d;
        /// crate::in_a_comment
        pub(crate) fn f() { println!("crate::in_a_string {}", crate::e::g()); }
        mod tests { use super::super::sibling; use super::super::super::f::*; }
    "#;
    let mut imports = Imports::default();
    imports.scan(source.parse().unwrap(), 2);
    assert_eq!(Vec::from_iter(imports.modules), ["a", "b", "c", "d", "e", "f"]);
}
