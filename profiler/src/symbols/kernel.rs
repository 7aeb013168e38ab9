//! Names kernel addresses, by asking the kernel for each.
//!
//! Asking takes microseconds and is right for modules and BPF programs too, whenever they were
//! loaded. Reading all of `/proc/kallsyms` takes longer than the rest of a short recording.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::sync::Arc;

use super::demangle::demangle;
use super::{KERNEL, Named, stand_in};
use crate::profile::FrameKind;

/// A kernel runs far fewer functions than this. Only endless new BPF programs could reach it.
const MOST_SYMBOLS: usize = 1 << 16;

/// Describes an address as the kernel's `%pS` does: `name+0x12/0x40 [module]`.
pub type Describe = Box<dyn FnMut(u64) -> Option<String> + Send>;

pub struct KernelSymbols {
    describe: Describe,
    /// The symbols that the kernel has described so far, by start address.
    known: BTreeMap<u64, KernelSymbol>,
    is_hidden: Option<bool>,
}

struct KernelSymbol {
    end: u64,
    named: Arc<Named>,
}

impl KernelSymbols {
    pub fn new(describe: Describe) -> Self {
        Self { describe, known: BTreeMap::new(), is_hidden: None }
    }

    /// Names each address. The results omit addresses, which would tell whoever gets the profile
    /// where the kernel is.
    pub fn name(&mut self, addresses: &[u64]) -> Vec<Arc<Named>> {
        let unnamed =
            Named::single(&stand_in(KERNEL), 0, "[unnamed kernel code]".into(), FrameKind::Unnamed);
        addresses
            .iter()
            .map(|&address| self.find(address).unwrap_or_else(|| unnamed.clone()))
            .collect()
    }

    pub fn variable(&mut self, address: u64) -> Option<String> {
        Some(self.find(address)?.frames.first()?.name.clone())
    }

    fn find(&mut self, address: u64) -> Option<Arc<Named>> {
        if *self.is_hidden.get_or_insert_with(warn_if_hidden) {
            return None;
        }
        let known =
            self.known.range(..=address).next_back().filter(|(_, symbol)| address < symbol.end);
        let known = known.map(|(_, symbol)| symbol.named.clone());
        // The kernel's own image never changes. Other code may have been replaced, or be gone by now.
        if known.as_ref().is_some_and(|named| named.binary.path == KERNEL) {
            return known;
        }
        let Some((start, symbol)) = (self.describe)(address).and_then(|text| parse(&text, address))
        else {
            return known;
        };
        if self.known.len() >= MOST_SYMBOLS {
            self.known.clear();
        }
        self.known.extract_if(start..symbol.end, |_, _| true).for_each(drop);
        Some(self.known.entry(start).or_insert(symbol).named.clone())
    }
}

fn parse(text: &str, address: u64) -> Option<(u64, KernelSymbol)> {
    let (place, module) = text.split_once(' ').unwrap_or((text, ""));
    let (name, extent) = place.rsplit_once("+0x")?;
    let (offset, size) = extent.split_once("/0x")?;
    let start = address.checked_sub(u64::from_str_radix(offset, 16).ok()?)?;
    let end = start.checked_add(u64::from_str_radix(size, 16).ok()?)?;
    let is_generated = ["bpf_prog_", "bpf_trampoline_"].iter().any(|prefix| {
        // The image has functions such as `bpf_prog_load`; a program's name goes on with its tag.
        let rest = name.strip_prefix(prefix).unwrap_or_default();
        rest.bytes().take_while(u8::is_ascii_hexdigit).count() >= 8
    });
    let owner = match module {
        "" if is_generated => "[bpf]",
        "" => KERNEL,
        module => module,
    };
    let named = Named::single(&stand_in(owner), 0, demangle(name), FrameKind::Kernel);
    Some((start, KernelSymbol { end, named }))
}

/// Returns whether `/proc/kallsyms` hides its addresses. If so, we respect that and name nothing.
fn warn_if_hidden() -> bool {
    let lines =
        File::open("/proc/kallsyms").into_iter().flat_map(|file| BufReader::new(file).lines());
    let first_code = lines.map_while(Result::ok).find(|line| line.contains(" T "));
    let is_hidden = first_code.is_none_or(|line| line.starts_with("0000000000000000"));
    if is_hidden {
        log::warn!(
            "kernel frames have no names: /proc/kallsyms hides its addresses. \
             Set kernel.kptr_restrict to 0 or 1, and run as root or with CAP_SYSLOG"
        );
    }
    is_hidden
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Asks for each address in turn, of a kernel that gives `answers` in turn.
    fn names(answers: &'static [&str], addresses: &[u64]) -> Vec<String> {
        let mut answers = answers.iter();
        let mut symbols =
            KernelSymbols::new(Box::new(move |_| Some(answers.next().unwrap().to_string())));
        symbols.is_hidden = Some(false);
        symbols
            .name(addresses)
            .iter()
            .map(|it| format!("{} {}", it.frames[0].name, it.binary.path))
            .collect()
    }

    #[test]
    fn the_image_is_asked_once_for_each_function() {
        let found = names(&["bpf_prog_load+0x10/0x20", "0x120"], &[0x110, 0x100, 0x11f, 0x120]);
        assert_eq!(found[..3], ["bpf_prog_load [kernel]"; 3]);
        assert_eq!(found[3], "[unnamed kernel code] [kernel]");
    }

    #[test]
    fn loaded_code_keeps_its_name_once_gone_until_other_code_takes_its_place() {
        let answers =
            &["bpf_prog_0123456789abcdef_x+0x0/0x20", "0x108", "read+0x18/0x40 [ext4]", "0x108"];
        let (program, module) = ("bpf_prog_0123456789abcdef_x [bpf]", "read [ext4]");
        assert_eq!(
            names(answers, &[0x100, 0x108, 0x108, 0x108]),
            [program, program, module, module]
        );
    }
}
