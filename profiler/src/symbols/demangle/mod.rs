//! Turns a linker's symbol into the name that the programmer wrote.

mod cpp;
mod cpp_outline;
mod cursor;
mod dlang;
mod java;
mod ocaml;

use std::fmt::{self, Write};

use crate::binaries::elf::LONGEST_NAME;

/// Compilers append one of these, and a number, to the copies and pieces that they make of a
/// function. Without the number it is a name like any other, as in Zig's `ledger.clone`.
const NUMBERED_SUFFIXES: [&str; 10] = [
    "part",
    "isra",
    "constprop",
    "lto_priv",
    "llvm",
    "specialized",
    "__uniq",
    "__part",
    "org",
    "clone",
];
/// These need no number.
const BARE_SUFFIXES: [&str; 3] = ["cold", "warm", "localalias"];
/// The functions that construct and destroy a file's variables are named after its first symbol.
const INITIALISERS: [&str; 2] = ["_GLOBAL__sub_I_", "_GLOBAL__sub_D_"];

/// Demangles `symbol`, without hashes, parameters, return types, versions or clone suffixes.
pub fn demangle(symbol: &str) -> String {
    let bare = without_suffixes(symbol);
    // glibc gives this prefix to the aliases by which it calls itself.
    let bare = bare.strip_prefix("__GI_").unwrap_or(bare);
    let prefix = INITIALISERS.into_iter().find(|it| bare.starts_with(it)).unwrap_or_default();
    by_language(&bare[prefix.len()..]).map_or_else(|| bare.to_owned(), |it| prefix.to_owned() + &it)
}

/// A perf map's names are free text, which stays as it is unless it is one mangled name.
pub fn demangle_jit(name: &str) -> String {
    let symbol = Some(name).filter(|name| !name.contains(' '));
    let demangled =
        symbol.and_then(|it| java::demangle(it).or_else(|| by_language(without_suffixes(it))));
    demangled.unwrap_or_else(|| name.to_owned())
}

fn by_language(symbol: &str) -> Option<String> {
    let languages = [rust, cpp::demangle, dlang::demangle, ocaml::demangle];
    languages.iter().find_map(|read| read(symbol)).filter(|name| !name.is_empty())
}

pub fn is_mangled(symbol: &str) -> bool {
    symbol.starts_with("_Z")
        || symbol.starts_with("_R")
        || dlang::demangle(symbol).or_else(|| ocaml::demangle(symbol)).is_some()
}

/// The function that `symbol` is a piece of, where only that function's existence can show it:
/// `parse.cold` may be a piece of `parse`, or the function `cold` in Zig's `parse.zig`.
pub fn possible_parent(symbol: &str) -> Option<&str> {
    let (parent, suffix) = symbol.rsplit_once('.')?;
    let is_plain = !is_mangled(parent) && without_suffixes(parent) == parent;
    (BARE_SUFFIXES.contains(&suffix) && is_plain).then_some(parent)
}

fn without_suffixes(symbol: &str) -> &str {
    let symbol = symbol.split_once('@').map_or(symbol, |(name, _)| name);
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
    let (mut bare, mut rest, mut has_number) = (symbol, symbol, false);
    while let Some((head, part)) = rest.rsplit_once('.').filter(|(head, _)| !head.is_empty()) {
        if BARE_SUFFIXES.contains(&part) || has_number && NUMBERED_SUFFIXES.contains(&part) {
            bare = head;
        } else if !is_number(part) {
            break;
        }
        (rest, has_number) = (head, is_number(part));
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
            ("ledger.clone", "ledger.clone"),
            ("ledger.part.isra.0", "ledger.part"),
            ("_GLOBAL__sub_I__ZN2ns4spinEv", "_GLOBAL__sub_I_ns::spin"),
            ("_ZN2nsli2_mEy", "ns::operator\"\" _m"),
            ("_ZZNKR2ns1AclEPFviEENKUlvE_clEv", "ns::A::operator()::{lambda()#1}::operator()"),
            ("_ZZN12_GLOBAL__N_11fEiEN1B1gEv", "(anonymous namespace)::f::B::g"),
            ("_ZZN2ns1fITkSt8integraliEEvT_ENKUlvE0_clEv", "ns::f<...>::{lambda#2}::operator()"),
            ("_ZN2ns1AIiEC2IlQrqXplcvT__ELi1EEEES2_", "ns::A<...>::A<...>"),
            ("_ZN2nsW3geoWP4part1A4areaEv", "ns::A::area"),
            ("_ZW3geo4areav", "area"),
            ("_D3geo__T4GridTAyaVii3ZQo4areaMxFNaZd", "geo.Grid!(immutable(char)[], 3).Grid.area"),
            ("_D2x", "_D2x"),
            ("camlStdlib__List__map_482", "Stdlib.List.map_482"),
            ("camlGeo.$2b$2b_17", "Geo.++_17"),
            ("caml_alloc", "caml_alloc"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }

    #[test]
    fn a_perf_maps_text_changes_only_if_it_is_mangled() {
        assert_eq!(demangle_jit("Ljava/lang/String;charAt(I)C"), "java.lang.String.charAt");
        assert_eq!(demangle_jit("_ZN2ns4spinEv"), "ns::spin");
        for text in ["LazyCompile:~f a;b.js:1", "py::f:/a@b.part.1", "int Shop.tally(int)"] {
            assert_eq!(demangle_jit(text), text);
        }
    }

    #[test]
    fn damaged_symbols_cause_no_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        let seeds = [
            "_ZZN2ns1AIiEC2IlQrqXplcvT__ELi1EEEES2_ENKUlTyvE0_clB1xEv",
            "_D3geo__T4GridTAyaVAyaa1_41S_D1a1fFZvZQBh4areaMxFNaPFHiQdZvZd",
            "camlGeo__$2b$2b_17",
        ];
        for seed in seeds.iter().cycle().take(30_000) {
            let mut symbol = Vec::from_iter(seed.chars());
            for _ in 0..random.usize(1..4) {
                let other = if random.u8(..20) == 0 { 'é' } else { random.alphanumeric() };
                symbol[random.usize(2..seed.len())] = other;
            }
            assert!(!demangle(&String::from_iter(symbol)).is_empty());
        }
        for endless in ["_ZN1fITn", "_ZZ", "_D1fF"] {
            demangle(&(endless.to_owned() + &endless[endless.len() - 1..].repeat(LONGEST_NAME)));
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
