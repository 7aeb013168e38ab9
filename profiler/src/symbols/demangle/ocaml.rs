//! OCaml, whose symbols are `caml`, a module's path, and a function's name and number.

pub fn demangle(symbol: &str) -> Option<String> {
    let path = symbol.strip_prefix("caml")?;
    // The runtime's own C functions are `caml_…`, and a C function may be `camlInit`.
    let has_module = path.contains("__") || path.contains(['.', '$']);
    (path.starts_with(|it: char| it.is_ascii_uppercase()) && has_module).then_some(())?;
    let dotted = path.replace("__", ".");
    let mut pieces = dotted.split('$');
    let mut name = pieces.next()?.to_owned();
    for piece in pieces {
        // `$` starts the code of an operator's character. Some versions put it after the module too.
        let code = piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        match code.filter(u8::is_ascii_punctuation) {
            Some(code) => name.extend([char::from(code)].into_iter().chain(piece[2..].chars())),
            None if piece.is_empty() => name.push('.'),
            None => name.extend(['.'].into_iter().chain(piece.chars())),
        }
    }
    Some(name)
}
