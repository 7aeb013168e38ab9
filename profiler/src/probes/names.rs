//! Matches the name that a user typed against symbols.

use crate::symbols::demangle::{demangle, is_mangled};

/// Splits `PATH:FUNCTION`. The colons of `a::b` and of `f[abi:cxx11]` belong to the function.
pub fn split_path(text: &str) -> (Option<&str>, &str) {
    let is_single = |&at: &usize| !text[..at].ends_with(':') && !text[at + 1..].starts_with(':');
    let colon = text.match_indices(':').map(|(at, _)| at).find(is_single);
    match colon.map(|at| (&text[..at], &text[at + 1..])) {
        Some((path, function)) if !path.ends_with("[abi") => (Some(path), function),
        _ => (None, text),
    }
}

/// Whether the compiler split this off a function, so that calls do not begin there.
pub fn is_fragment(symbol: &str) -> bool {
    let is_rust = is_mangled(symbol) && symbol.contains("..");
    let suffixes = if is_rust { symbol.rsplit('E').next().unwrap_or(symbol) } else { symbol };
    suffixes.split('.').skip(1).any(|part| matches!(part, "cold" | "warm" | "part" | "__part"))
}

/// The symbol that `symbol` is the cold part of.
pub fn owner_of_cold_part(symbol: &str) -> Option<&str> {
    let (owner, rest) = symbol.rsplit_once(".cold")?;
    (rest.is_empty() || rest.starts_with('.')).then_some(owner)
}

pub struct Pattern<'a> {
    text: &'a str,
    compact: String,
    /// Every symbol that matches holds this, which spares demangling the others.
    word: String,
}

impl<'a> Pattern<'a> {
    pub fn new(text: &'a str) -> Self {
        let plain = without_generics(text);
        let before_parameters = plain.split('(').next().unwrap_or_default();
        let last = before_parameters.trim().rsplit([':', '.']).next().unwrap_or_default();
        // Operators and some of the standard library have abbreviations in symbols.
        let is_spelled_out = last.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && !plain.contains("operator")
            && !plain.starts_with("std::");
        Self { text, compact: compact(text), word: if is_spelled_out { last } else { "" }.into() }
    }

    pub fn matches(&self, symbol: &str) -> bool {
        if !symbol.contains(&self.word) {
            return false;
        }
        let has_only_suffixes = |rest: &str| {
            rest.is_empty() || rest.starts_with('@') || is_mangled(symbol) && rest.starts_with('.')
        };
        symbol.strip_prefix(self.text).is_some_and(has_only_suffixes)
            || self.matches_demangled(&demangle(symbol))
            || self.text.contains('(')
                && with_parameters(symbol).is_some_and(|full| {
                    let unqualified = full.rfind(')').map_or(&*full, |end| &full[..=end]);
                    self.matches_demangled(&full) || self.matches_demangled(unqualified)
                })
    }

    pub fn matches_demangled(&self, name: &str) -> bool {
        compact(name) == self.compact || compact(&without_generics(name)) == self.compact
    }
}

fn compact(name: &str) -> String {
    name.replace(' ', "")
}

fn with_parameters(symbol: &str) -> Option<String> {
    /// Back-references let a short symbol stand for gigabytes.
    struct Bounded(String);

    impl std::fmt::Write for Bounded {
        fn write_str(&mut self, text: &str) -> std::fmt::Result {
            let fits = self.0.len() + text.len() <= crate::binaries::elf::LONGEST_NAME;
            fits.then(|| self.0.push_str(text)).ok_or(std::fmt::Error)
        }
    }

    let bare = symbol.split(['.', '@']).next().filter(|bare| bare.starts_with("_Z"))?;
    let (options, mut name) =
        (cpp_demangle::DemangleOptions::new().no_return_type(), Bounded(String::new()));
    cpp_demangle::Symbol::new(bare).ok()?.structured_demangle(&mut name, &options).ok()?;
    Some(name.0)
}

/// Drops what tells the instances of one function apart, and what the source does not spell out.
pub fn without_generics(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "").replace("[abi:cxx11]", "");
    let (mut plain, mut depth, mut previous) = (String::new(), 0usize, ' ');
    for c in name.chars() {
        let is_operator = || plain.trim_end_matches('<').ends_with("operator");
        match c {
            '<' if depth > 0 || !plain.is_empty() && !is_operator() => depth += 1,
            '>' if depth > 0 && previous != '-' => {
                depth -= 1;
                plain.truncate(plain.strip_suffix("::").unwrap_or(&plain).len());
            }
            _ if depth == 0 => plain.push(c),
            _ => {}
        }
        previous = c;
    }
    // Rust writes a method as `<Type>::method`.
    match plain.strip_prefix('<') {
        Some(method) if !method.contains(" as ") => method.replacen('>', "", 1),
        _ => plain,
    }
}
