//! The qualified name in a C++ symbol that `cpp_demangle` cannot read, such as one with C++20's
//! constraints or modules.
//!
//! This follows the Itanium ABI's grammar only far enough to find where types and expressions end.
//! Template arguments are shown as `<...>`, so no substitution has to be resolved.

use super::cpp;
use super::cursor::Cursor;

const UNARY: [&str; 19] = [
    "ps", "ng", "ad", "de", "co", "nt", "pp_", "mm_", "pp", "mm", "sz", "az", "te", "nx", "sp",
    "tw", "dl", "da", "aw",
];
const BINARY: [&str; 36] = [
    "pl", "mi", "ml", "dv", "rm", "an", "or", "eo", "aS", "pL", "mI", "mL", "dV", "rM", "aN", "oR",
    "eO", "ls", "rs", "lS", "rS", "eq", "ne", "lt", "gt", "le", "ge", "ss", "aa", "oo", "cm", "pm",
    "ix", "ds", "dt", "pt",
];

/// `encoding` is what follows `_Z`.
pub fn qualified_name(encoding: &str) -> Option<String> {
    let mut cursor = Cursor::new(encoding);
    let c = &mut cursor;
    if c.eat("GI") {
        return Some(format!("initializer for module {}", modules(c)?.join(".")));
    }
    let kinds = [
        ("Th", "non-virtual thunk to ", 1),
        ("Tv", "virtual thunk to ", 2),
        ("TH", "TLS init function for ", 0),
        ("TW", "TLS wrapper function for ", 0),
    ];
    let (_, prefix, offsets) = kinds.into_iter().find(|it| c.eat(it.0)).unwrap_or_default();
    for _ in 0..offsets {
        c.eat("n");
        c.number().and_then(|_| c.expect("_"))?;
    }
    Some(prefix.to_owned() + &name(c)?)
}

fn name(c: &mut Cursor<'_>) -> Option<String> {
    c.nested(|c| {
        if c.eat("Z") {
            let function = encoding(c)?;
            if c.eat("d") {
                c.number();
                c.expect("_")?;
            }
            let entity = if c.eat("s") { "string literal".to_owned() } else { name(c)? };
            discriminator(c);
            return Some(format!("{function}::{entity}"));
        }
        let mut parts = Vec::new();
        if c.eat("N") {
            c.take_while(|byte| b"rVKROH".contains(byte));
            while !c.eat("E") {
                c.nested(|c| component(c, &mut parts))?;
            }
        } else {
            if c.eat("St") {
                parts.push("std".to_owned());
            }
            component(c, &mut parts)?;
            if c.rest().starts_with(b"I") {
                component(c, &mut parts)?;
            }
        }
        Some(parts.join("::"))
    })
}

/// A function's name and types, up to and including the `E` after them.
fn encoding(c: &mut Cursor<'_>) -> Option<String> {
    let function = name(c)?;
    c.until("E", |c| if c.eat("Q") { expression(c) } else { a_type(c) })?;
    Some(function)
}

fn discriminator(c: &mut Cursor<'_>) {
    match c.rest() {
        [b'_', b'_', b'0'..=b'9', ..] => _ = (c.take(2), c.number(), c.eat("_")),
        [b'_', b'0'..=b'9', ..] => _ = c.take(2),
        _ => {}
    }
}

fn modules<'a>(c: &mut Cursor<'a>) -> Option<Vec<&'a str>> {
    let mut names = Vec::new();
    while c.eat_any(&["WP", "W"]) {
        names.push(c.identifier()?);
    }
    Some(names)
}

/// Adds one step of a qualified name to `parts`.
fn component(c: &mut Cursor<'_>, parts: &mut Vec<String>) -> Option<()> {
    modules(c)?;
    c.eat_any(&["L", "F"]);
    let class = || {
        let last = parts.last()?.rsplit("::").next()?;
        last.split(['<', '[']).next()
    };
    let part = match *c.rest() {
        [b'I', ..] => {
            arguments(c)?;
            parts.last_mut()?.push_str("<...>");
            return Some(());
        }
        [b'M', ..] => return c.expect("M"),
        [b'0'..=b'9', ..] => match c.identifier()? {
            name if name.starts_with("_GLOBAL__N") => "(anonymous namespace)".to_owned(),
            name => name.to_owned(),
        },
        [b'S', b't', ..] => c.take(2).map(|_| "std".to_owned())?,
        [b'S', letter @ b'a'..=b'z', ..] => {
            c.take(2)?;
            let names = ["allocator", "basic_string", "string", "istream", "ostream", "iostream"];
            format!("std::{}", names[b"absiod".iter().position(|&it| it == letter)?])
        }
        [b'S' | b'T', ..] => {
            reference(c)?;
            // It may stand for a module, which is not shown.
            if c.is_at_digit() && !parts.is_empty() {
                return Some(());
            }
            "...".to_owned()
        }
        [b'D', b't' | b'T', ..] => a_type(c).map(|()| "...".to_owned())?,
        [b'C', b'I', ..] => c.take(3).and_then(|_| a_type(c)).and(class())?.to_owned(),
        [b'C', b'1'..=b'5', ..] => c.take(2).and(class())?.to_owned(),
        [b'D', b'0'..=b'5', ..] => format!("~{}", c.take(2).and(class())?),
        [b'D', b'C', ..] => {
            c.take(2)?;
            format!("[{}]", c.until("E", Cursor::identifier)?.join(", "))
        }
        [b'U', kind @ (b'l' | b't'), ..] => {
            c.take(2)?;
            if kind == b'l' {
                c.until("E", argument)?;
            }
            let number = c.number().map_or(1, |number| number.saturating_add(2));
            c.expect("_")?;
            format!("{{{}#{number}}}", if kind == b'l' { "lambda" } else { "unnamed type" })
        }
        _ => operator(c)?,
    };
    parts.push(part);
    while c.eat("B") {
        parts.last_mut()?.push_str(&format!("[abi:{}]", c.identifier()?));
    }
    Some(())
}

fn operator(c: &mut Cursor<'_>) -> Option<String> {
    let start = c.at;
    match c.take(2)? {
        "aw" => Some("operator co_await".to_owned()),
        "li" => Some(format!("operator\"\" {}", c.identifier()?)),
        "cv" => {
            a_type(c)?;
            let known = cpp::in_full(&format!("_Z{}v", &c.text[start..c.at]));
            Some(known.unwrap_or_else(|| "operator ...".to_owned()))
        }
        code if code.starts_with(|it: char| it.is_ascii_lowercase()) => {
            cpp::in_full(&format!("_Z{code}v"))
        }
        _ => None,
    }
}

/// A substitution, or a template's parameter.
fn reference(c: &mut Cursor<'_>) -> Option<()> {
    if c.eat("TL") {
        c.number().and_then(|_| c.expect("_"))?;
    } else {
        c.take(1)?;
    }
    c.take_while(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
    c.expect("_")
}

/// Template arguments, if there are any.
fn arguments(c: &mut Cursor<'_>) -> Option<()> {
    if c.eat("I") { c.until("E", argument).map(drop) } else { Some(()) }
}

/// A template's argument, the declaration of a parameter, or a constraint.
fn argument(c: &mut Cursor<'_>) -> Option<()> {
    if c.eat("X") {
        expression(c).and_then(|()| c.expect("E"))
    } else if c.eat("Q") || c.rest().starts_with(b"L") {
        expression(c)
    } else if c.eat_any(&["J", "I", "Tt"]) {
        c.until("E", argument).map(drop)
    } else if c.eat_any(&["Ty", "Tp"]) {
        Some(())
    } else {
        c.eat_any(&["Tk", "Tn"]);
        a_type(c)
    }
}

fn a_type(c: &mut Cursor<'_>) -> Option<()> {
    c.nested(|c| {
        let prefixes = [
            "r", "V", "K", "P", "R", "O", "C", "G", "Dp", "Do", "Dx", "Dk", "DK", "Ts", "Tu", "Te",
        ];
        while c.eat_any(&prefixes) {}
        match *c.rest() {
            [b'u', ..] => c.take(1).and_then(|_| c.identifier()).and_then(|_| arguments(c)),
            [b'a'..=b'z', ..] => c.take(1).map(drop),
            [b'U', b'0'..=b'9', ..] => {
                c.take(1).and_then(|_| c.identifier()).and_then(|_| arguments(c))?;
                a_type(c)
            }
            [b'F', ..] => {
                c.eat_any(&["FY", "F"]);
                while !c.eat_any(&["E", "RE", "OE"]) {
                    a_type(c)?;
                }
                Some(())
            }
            [b'A', ..] | [b'D', b'v', ..] => {
                c.eat_any(&["A", "Dv_", "Dv"]);
                if c.number().is_none() && !c.rest().starts_with(b"_") {
                    expression(c)?;
                }
                c.expect("_").and_then(|()| a_type(c))
            }
            [b'M', ..] => c.take(1).and_then(|_| a_type(c)).and_then(|()| a_type(c)),
            [b'D', kind @ (b't' | b'T' | b'O'), ..] => {
                c.take(2).and_then(|_| expression(c)).and_then(|()| c.expect("E"))?;
                if kind == b'O' { a_type(c) } else { Some(()) }
            }
            [b'D', b'F' | b'B' | b'U', ..] => {
                c.take(2).and_then(|_| c.number()).and_then(|_| c.take(1)).map(drop)
            }
            [b'D', ..] => c.take(2).map(drop),
            _ => name(c).map(drop),
        }
    })
}

fn expressions(c: &mut Cursor<'_>, count: usize) -> Option<()> {
    (0..count).try_for_each(|_| expression(c))
}

fn expression(c: &mut Cursor<'_>) -> Option<()> {
    c.nested(|c| {
        c.eat("gs");
        if c.eat_any(&["L_Z", "LZ"]) {
            encoding(c).map(drop)
        } else if c.eat("L") {
            a_type(c)?;
            c.take_while(|&byte| byte != b'E');
            c.expect("E")
        } else if c.rest().starts_with(b"T") {
            reference(c).and_then(|()| arguments(c))
        } else if c.eat_any(&["fpT", "tr"]) {
            Some(())
        } else if matches!(c.rest(), [b'f', b'p', ..] | [b'f', b'L', b'0'..=b'9', ..]) {
            c.take_while(|&byte| byte != b'_');
            c.expect("_")
        } else if c.eat_any(&["fl", "fr"]) {
            c.take(2).and_then(|_| expressions(c, 1))
        } else if c.eat_any(&["fL", "fR"]) {
            c.take(2).and_then(|_| expressions(c, 2))
        } else if c.eat_any(&UNARY) || c.eat("sZ") {
            expressions(c, 1)
        } else if c.eat_any(&BINARY) || c.eat_any(&["di", "dx"]) {
            expressions(c, 2)
        } else if c.eat_any(&["qu", "dX"]) {
            expressions(c, 3)
        } else if c.eat_any(&["st", "at", "ti"]) {
            a_type(c)
        } else if c.eat_any(&["dc", "sc", "cc", "rc"]) {
            a_type(c).and_then(|()| expression(c))
        } else if c.eat("cv") {
            a_type(c)?;
            if c.eat("_") { c.until("E", expression).map(drop) } else { expression(c) }
        } else if c.eat_any(&["cl", "cp", "il"]) {
            c.until("E", expression).map(drop)
        } else if c.eat("tl") {
            a_type(c).and_then(|()| c.until("E", expression)).map(drop)
        } else if c.eat_any(&["nw", "na"]) {
            c.until("_", expression).and_then(|_| a_type(c))?;
            c.eat_any(&["pi", "il"]);
            c.until("E", expression).map(drop)
        } else if c.eat("sP") || (c.eat("u") && c.identifier().is_some()) {
            c.until("E", argument).map(drop)
        } else if c.eat("rq") || (c.eat("rQ") && c.until("_", a_type).is_some()) {
            c.until("E", requirement).map(drop)
        } else {
            unresolved_name(c)
        }
    })
}

fn requirement(c: &mut Cursor<'_>) -> Option<()> {
    match c.take(1)? {
        "T" => a_type(c),
        "Q" => expression(c),
        "X" => {
            expression(c)?;
            c.eat("N");
            if c.eat("R") { a_type(c) } else { Some(()) }
        }
        _ => None,
    }
}

fn unresolved_name(c: &mut Cursor<'_>) -> Option<()> {
    let simple = |c: &mut Cursor<'_>| c.identifier().and_then(|_| arguments(c));
    if c.eat("sr") {
        let start = c.at;
        // Clang ends a list of scopes with `E`. GCC writes one type, which may start the same way.
        if !(c.is_at_digit() && c.until("E", simple).is_some() && is_at_base_name(c)) {
            c.at = start;
            a_type(c)?;
        }
    }
    if c.eat("on") {
        operator(c).and_then(|_| arguments(c))
    } else if c.eat("dn") {
        a_type(c)
    } else {
        simple(c)
    }
}

fn is_at_base_name(c: &Cursor<'_>) -> bool {
    matches!(c.rest(), [b'0'..=b'9', ..] | [b'o' | b'd', b'n', ..])
}
