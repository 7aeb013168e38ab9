//! D, as its ABI's section on name mangling defines it. No crate reads it.

use super::cursor::Cursor;
use crate::binaries::elf::LONGEST_NAME;

/// The types whose codes are `a` to `w`.
const BASIC_TYPES: [&str; 23] = [
    "char",
    "bool",
    "creal",
    "double",
    "real",
    "float",
    "byte",
    "ubyte",
    "int",
    "ireal",
    "uint",
    "long",
    "ulong",
    "typeof(null)",
    "ifloat",
    "idouble",
    "cfloat",
    "cdouble",
    "short",
    "ushort",
    "wchar",
    "void",
    "dchar",
];
const CONVENTIONS: [&str; 5] = ["F", "U", "W", "R", "Y"];
const ATTRIBUTES: [&str; 10] = ["Na", "Nb", "Nc", "Nd", "Ne", "Nf", "Ni", "Nj", "Nl", "Nm"];

pub fn demangle(symbol: &str) -> Option<String> {
    if symbol == "_Dmain" {
        return Some("D main".to_owned());
    }
    let mut cursor = Cursor::new(symbol);
    let c = &mut cursor;
    // A thunk adjusts `this` by some bytes, and then is the function.
    if c.eat("_DTi") {
        c.number()?;
    }
    if c.eat("_DThn") {
        c.number().and_then(|_| c.expect("_"))?;
    } else {
        c.expect("_D")?;
    }
    let name = qualified_name(c)?;
    // Only a type can follow, which keeps C's `_D2x` from passing for D.
    (c.eat("Z") || a_type(c).is_some())
        .then_some(name)
        .filter(|_| c.rest().is_empty() || c.eat("."))
}

fn bounded(text: String) -> Option<String> {
    (text.len() <= LONGEST_NAME).then_some(text)
}

/// Reads a back-reference, and gives the position that it stands for.
fn referred(c: &mut Cursor<'_>) -> Option<usize> {
    let start = c.at;
    c.expect("Q")?;
    let high = c.take_while(u8::is_ascii_uppercase).bytes().map(|digit| digit - b'A');
    let low = c.take(1)?.bytes().next().filter(u8::is_ascii_lowercase)? - b'a';
    let distance = (high.chain([low]))
        .try_fold(0usize, |sum, digit| sum.checked_mul(26)?.checked_add(digit.into()))?;
    start.checked_sub(distance).filter(|_| distance > 0)
}

fn follow<'a, T>(c: &mut Cursor<'a>, rule: impl FnOnce(&mut Cursor<'a>) -> Option<T>) -> Option<T> {
    let target = referred(c)?;
    let after = std::mem::replace(&mut c.at, target);
    let result = c.nested(rule);
    c.at = after;
    result
}

fn is_at_name(c: &mut Cursor<'_>) -> bool {
    let start = c.at;
    let is_name = c.is_at_digit()
        || c.eat_any(&["__T", "__U"])
        || follow(c, |c| Some(c.is_at_digit())) == Some(true);
    c.at = start;
    is_name
}

fn qualified_name(c: &mut Cursor<'_>) -> Option<String> {
    let mut name = String::new();
    loop {
        let part = c.nested(symbol_name)?;
        if !part.is_empty() {
            name = bounded(if name.is_empty() { part } else { name + "." + &part })?;
        }
        // A function has its parameters here, and they are not shown.
        let start = c.at;
        if c.eat("M") {
            while c.eat_any(&["x", "y", "O", "Ng"]) {}
        }
        let after_this = c.at;
        if parameters(c).is_none() {
            c.at = if c.text[after_this..].starts_with('Q') { after_this } else { start };
        }
        if !is_at_name(c) {
            return Some(name);
        }
    }
}

fn symbol_name(c: &mut Cursor<'_>) -> Option<String> {
    if c.rest().starts_with(b"Q") {
        return follow(c, symbol_name);
    }
    if c.eat("0") {
        return Some(String::new());
    }
    let length = c.number();
    if c.eat_any(&["__T", "__U"]) {
        let template = c.nested(symbol_name)?;
        return bounded(format!("{template}!({})", list(c.until("Z", argument)?)));
    }
    let name = c.take(length?)?;
    // This only tells apart two declarations of one name.
    let is_counter = name.strip_prefix("__S").is_some_and(|it| it.parse::<u32>().is_ok());
    Some(
        match name {
            "__ctor" => "this",
            "__dtor" => "~this",
            "__postblit" => "this(this)",
            _ if is_counter => "",
            name => name,
        }
        .to_owned(),
    )
}

fn list(items: Vec<String>) -> String {
    items.join(", ")
}

fn argument(c: &mut Cursor<'_>) -> Option<String> {
    c.eat("H");
    match c.take(1)? {
        "T" => a_type(c),
        "V" => a_type(c).and_then(|kind| value(c, &kind)),
        "S" => symbol(c),
        "X" => c.identifier().map(str::to_owned),
        _ => None,
    }
}

fn symbol(c: &mut Cursor<'_>) -> Option<String> {
    let has_type = c.eat("_D");
    let name = qualified_name(c)?;
    (!has_type || c.eat("Z") || a_type(c).is_some()).then_some(name)
}

fn value(c: &mut Cursor<'_>, kind: &str) -> Option<String> {
    let digits = |c: &mut Cursor<'_>| c.take_while(u8::is_ascii_digit).to_owned();
    let values = |c: &mut Cursor<'_>, per_item: usize| {
        let count = c.number()?.checked_mul(per_item)?;
        bounded(list((0..count).map(|_| c.nested(|c| value(c, ""))).collect::<Option<_>>()?))
    };
    Some(match c.take(1)? {
        "n" => "null".to_owned(),
        "i" if kind == "bool" => (digits(c) != "0").to_string(),
        "i" => digits(c),
        "N" => format!("-{}", digits(c)),
        "e" => {
            let start = c.at;
            if !c.eat_any(&["NAN", "INF", "NINF"]) {
                c.eat("N");
                c.take_while(u8::is_ascii_hexdigit);
                c.eat_any(&["PN", "P"]);
                c.number()?;
            }
            format!("0x{}", &c.text[start..c.at])
        }
        "a" | "w" | "d" => {
            let length = c.number()?;
            c.expect("_")?;
            let bytes = (0..length).map(|_| u8::from_str_radix(c.take(2)?, 16).ok());
            format!("{:?}", String::from_utf8_lossy(&bytes.collect::<Option<Vec<_>>>()?))
        }
        "A" => {
            let has_keys =
                kind.strip_suffix(']').is_some_and(|it| it.ends_with(char::is_alphabetic));
            format!("[{}]", values(c, 1 + usize::from(has_keys))?)
        }
        "S" => format!("{kind}({})", values(c, 1)?),
        "f" => symbol(c)?,
        _ => return None,
    })
}

/// A function's type, short of what it returns.
fn parameters(c: &mut Cursor<'_>) -> Option<String> {
    c.eat_any(&CONVENTIONS).then_some(())?;
    while c.eat_any(&ATTRIBUTES) {}
    let mut types = Vec::new();
    while !c.eat_any(&["X", "Y", "Z"]) {
        while c.eat_any(&["M", "Nk", "I", "J", "K", "L"]) {}
        types.push(a_type(c)?);
    }
    bounded(list(types))
}

fn a_type(c: &mut Cursor<'_>) -> Option<String> {
    c.nested(|c| {
        let wrappers = [
            ("x", "const"),
            ("y", "immutable"),
            ("O", "shared"),
            ("Ng", "inout"),
            ("Nh", "__vector"),
        ];
        if let Some((_, word)) = wrappers.iter().find(|it| c.eat(it.0)) {
            return bounded(format!("{word}({})", a_type(c)?));
        }
        let others = [("Nn", "noreturn"), ("zi", "cent"), ("zk", "ucent")];
        if let Some((_, word)) = others.iter().find(|it| c.eat(it.0)) {
            return Some((*word).to_owned());
        }
        match *c.rest().first()? {
            b'Q' => return follow(c, a_type),
            b'F' | b'U' | b'W' | b'R' | b'Y' => {
                let parameters = parameters(c)?;
                return bounded(format!("{} function({parameters})", a_type(c)?));
            }
            _ => {}
        }
        bounded(match c.take(1)?.as_bytes()[0] {
            b'A' => a_type(c)? + "[]",
            b'G' => c.number().and_then(|length| Some(format!("{}[{length}]", a_type(c)?)))?,
            b'H' => a_type(c).and_then(|key| Some(format!("{}[{key}]", a_type(c)?)))?,
            b'P' if matches!(c.rest(), [b'F' | b'U' | b'W' | b'R' | b'Y', ..]) => a_type(c)?,
            b'P' => a_type(c)? + "*",
            b'D' => a_type(c)?.replacen(" function(", " delegate(", 1),
            b'C' | b'S' | b'E' | b'T' | b'I' => qualified_name(c)?,
            b'B' => {
                let types = (0..c.number()?).map(|_| a_type(c)).collect::<Option<_>>()?;
                format!("AliasSeq!({})", list(types))
            }
            code => (*BASIC_TYPES.get(usize::from(code.checked_sub(b'a')?))?).to_owned(),
        })
    })
}
