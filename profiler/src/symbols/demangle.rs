//! Turns a linker's symbol into the name that the programmer wrote.

use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

use crate::binaries::elf::LONGEST_NAME;

/// Compilers append these suffixes to the copies and pieces that they make of a function.
const CLONE_SUFFIXES: [&str; 13] = [
    "cold",
    "warm",
    "part",
    "isra",
    "constprop",
    "lto_priv",
    "localalias",
    "llvm",
    "specialized",
    "__uniq",
    "__part",
    "org",
    "clone",
];

const RECURSION_LIMIT: u32 = 192;

/// Demangles `symbol`, without hashes, parameters, return types, versions or clone suffixes.
pub fn demangle(symbol: &str) -> String {
    let bare = without_suffixes(symbol);
    // glibc gives this prefix to the aliases by which it calls itself.
    let bare = bare.strip_prefix("__GI_").unwrap_or(bare);
    rust(bare).or_else(|| cpp(bare)).unwrap_or_else(|| bare.to_owned())
}

pub fn is_mangled(symbol: &str) -> bool {
    symbol.starts_with("_Z") || symbol.starts_with("_R")
}

fn without_suffixes(symbol: &str) -> &str {
    let symbol = symbol.split_once('@').map_or(symbol, |(name, _)| name);
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
    let (mut bare, mut rest) = (symbol, symbol);
    while let Some((head, part)) = rest.rsplit_once('.').filter(|(head, _)| !head.is_empty()) {
        if CLONE_SUFFIXES.contains(&part) {
            bare = head;
        } else if !is_number(part) {
            break;
        }
        rest = head;
    }
    bare
}

fn rust(symbol: &str) -> Option<String> {
    // A legacy Rust symbol is valid C++ too. Only its hash tells it apart.
    let has_hash = || symbol.rsplit_once("17h").is_some_and(|(_, rest)| rest.len() >= 17);
    if !(symbol.starts_with("_R") || symbol.starts_with("_ZN") && has_hash()) {
        return None;
    }
    let demangled = rustc_demangle::try_demangle(symbol).ok()?;
    BoundedString::collect(|out| write!(out, "{demangled:#}"))
}

fn cpp(symbol: &str) -> Option<String> {
    if !symbol.starts_with("_Z") {
        return None;
    }
    let parsing = ParseOptions::default().recursion_limit(RECURSION_LIMIT);
    let (parsed, _clone_suffix) = Symbol::with_tail_and_options(symbol, &parsing).ok()?;
    let options = DemangleOptions::new()
        .no_params()
        .no_return_type()
        .hide_expression_literal_types()
        .recursion_limit(RECURSION_LIMIT);
    let mut name = BoundedString::collect(|out| parsed.structured_demangle(out, &options))?;
    // A method's qualifiers go with its parameters.
    for qualifier in [" &&", " &", " volatile", " const"] {
        name.truncate(name.strip_suffix(qualifier).unwrap_or(&name).len());
    }
    Some(name)
}

/// A string that stops growing, since back-references let a short symbol stand for gigabytes.
struct BoundedString {
    text: String,
    is_full: bool,
}

impl BoundedString {
    fn collect(write: impl FnOnce(&mut Self) -> fmt::Result) -> Option<String> {
        let mut out = Self { text: String::new(), is_full: false };
        let written = write(&mut out).is_ok();
        out.text.shrink_to_fit();
        (written || out.is_full).then_some(out.text)
    }
}

impl Write for BoundedString {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if !self.is_full {
            self.is_full = self.text.len() + text.len() > LONGEST_NAME;
            self.text.push_str(if self.is_full { "..." } else { text });
        }
        if self.is_full { Err(fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_as_in_the_source() {
        for (symbol, name) in [
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write"),
            ("_RNvCs1234_7mycrate4spin", "mycrate::spin"),
            ("_ZN2ns4spinIiEET_S1_", "ns::spin<int>"),
            ("_ZN2ns4spinEv.constprop.0.isra.0", "ns::spin"),
            ("_ZZ4mainENKUliE_clEi", "main::{lambda(int)#1}::operator()"),
            ("parse.part.0.cold", "parse"),
            ("__GI_putwc.cold", "putwc"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("main._omp_fn.0", "main._omp_fn.0"),
            ("_Znot_mangled", "_Znot_mangled"),
            (".cold", ".cold"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }

    #[test]
    fn a_symbol_that_expands_without_end_is_cut() {
        let mut symbol = "_Z1fI1AIiiE".to_owned();
        for previous in "123456789ABCDEFGHIJKLMNOPQRSTUVWXY".chars() {
            symbol += &format!("S0_IS{previous}_S{previous}_E");
        }
        let name = demangle(&(symbol + "Evv"));
        assert!(name.starts_with("f<A<int, int>, A<A<int, int>, A<int, int> >"), "{name:.80}");
        assert!(name.ends_with("...") && name.len() <= LONGEST_NAME + 3);
    }
}
