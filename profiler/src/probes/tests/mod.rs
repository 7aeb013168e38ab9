//! Checks the places that are found against binutils' view of programs that are built here.

mod files;
mod kernel;
mod naming;
mod places;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{CallTarget, Entry, Site, resolve_calls};
use crate::config::Targets;

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim().trim_start_matches("0x").trim_end_matches(','), 16).unwrap()
}

fn function(name: &str, targets: &Targets) -> anyhow::Result<(Vec<Entry>, Vec<Site>)> {
    match resolve_calls(&[name.to_owned()], targets)?.remove(0).1 {
        CallTarget::Function { entries, returns } => Ok((entries, returns)),
        CallTarget::SystemCall(_) => panic!("{name} is a system call"),
    }
}

/// For each symbol, its instructions by their offset in the file, as objdump has them.
type Disassembly = BTreeMap<String, BTreeMap<u64, String>>;

fn disassemble(path: &Path) -> Disassembly {
    let text = output(Command::new("objdump").args(["-dF", "--no-show-raw-insn"]).arg(path));
    let (mut all, mut symbol, mut shift) = (Disassembly::new(), "", 0);
    for line in text.lines() {
        if let Some((address, instruction)) = line.split_once(":\t") {
            let words = Vec::from_iter(instruction.split_whitespace()).join(" ");
            all.entry(symbol.to_owned()).or_default().insert(hex(address) - shift, words);
        } else if let Some((head, offset)) = line.split_once("> (File Offset: ") {
            let (address, name) = head.split_once(" <").unwrap();
            (symbol, shift) = (name, hex(address) - hex(offset.trim_end_matches("):")));
        }
    }
    all
}

struct Program {
    folder: TempDir,
    path: PathBuf,
}

impl Program {
    fn build(compiler: &[&str], source: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("program");
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/workloads").join(source);
        output(Command::new(compiler[0]).args(&compiler[1..]).arg("-o").arg(&path).arg(source));
        Self { folder, path }
    }

    /// Its addresses differ from its offsets, so that one cannot pass for the other.
    fn places() -> Self {
        Self::build(&["gcc", "-O2", "-g", "-no-pie"], "probes/places.c")
    }

    fn function(&self, name: &str) -> anyhow::Result<(Vec<Entry>, Vec<Site>)> {
        function(&format!("{}:{name}", self.path.display()), &Targets::default())
    }

    fn refusal(&self, name: &str) -> String {
        format!("{:#}", self.function(name).unwrap_err())
    }

    fn address_of(&self, symbol: &str) -> u64 {
        let symbols = output(Command::new("nm").arg(&self.path));
        let line = symbols.lines().find(|line| line.ends_with(&format!(" {symbol}"))).unwrap();
        hex(&line[..16])
    }
}
