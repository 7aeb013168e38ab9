//! C++, in the Itanium ABI's mangling.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

use super::{BoundedString, cpp_outline};

const RECURSION_LIMIT: u32 = 192;
const QUALIFIERS: [&str; 4] = [" &&", " &", " volatile", " const"];

pub fn demangle(symbol: &str) -> Option<String> {
    let encoding = symbol.strip_prefix("_Z")?;
    in_full(symbol).or_else(|| cpp_outline::qualified_name(encoding))
}

pub fn in_full(symbol: &str) -> Option<String> {
    let parsing = ParseOptions::default().recursion_limit(RECURSION_LIMIT);
    let (parsed, _clone_suffix) = Symbol::with_tail_and_options(symbol, &parsing).ok()?;
    let options = DemangleOptions::new()
        .no_params()
        .no_return_type()
        .hide_expression_literal_types()
        .recursion_limit(RECURSION_LIMIT);
    let name = BoundedString::collect(|out| parsed.structured_demangle(out, &options))?;
    Some(with_literal_operators_mended(without_scopes_parameters(without_qualifiers(&name))))
}

/// A method's qualifiers go with its parameters.
fn without_qualifiers(name: &str) -> &str {
    QUALIFIERS.iter().fold(name, |name, qualifier| name.strip_suffix(qualifier).unwrap_or(name))
}

/// The crate keeps the parameters of a function that encloses a lambda or a local class.
fn without_scopes_parameters(name: &str) -> String {
    let (mut kept, mut opened) = (String::with_capacity(name.len()), Vec::new());
    let mut rest = name;
    while let Some(at) = rest.find(['(', ')']) {
        let is_opening = rest[at..].starts_with('(');
        kept += &rest[..=at];
        rest = &rest[at + 1..];
        if is_opening {
            opened.push(kept.len() - 1);
        } else if let Some(start) = opened.pop() {
            let after = (QUALIFIERS.iter().rev()).fold(rest, |rest, it| {
                rest.strip_prefix(it).filter(|it| !it.starts_with('&')).unwrap_or(rest)
            });
            let is_scope_itself = kept[start..] == *"(anonymous namespace)"
                || kept.ends_with("::operator()")
                || kept[..start].trim_end().ends_with("decltype");
            if after.starts_with("::") && !is_scope_itself {
                kept.truncate(start);
                rest = after;
            }
        }
    }
    kept + rest
}

/// The crate writes `operator"" _km` as `operator_km::operator ""`.
fn with_literal_operators_mended(name: String) -> String {
    let mend = |(before, after): (&str, &str)| {
        let scope = before.trim_end_matches(|it: char| it.is_alphanumeric() || it == '_');
        let suffix = before[scope.len()..].strip_prefix("operator")?;
        Some(format!("{scope}operator\"\" {suffix}{after}"))
    };
    let mended = name.split_once("::operator \"\"").and_then(mend);
    mended.map_or(name, with_literal_operators_mended)
}
