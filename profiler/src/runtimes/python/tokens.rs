//! Splits Python source into logical lines, with just the tokens that show where scopes are.

/// Python's own limit on open brackets.
const DEEPEST_BRACKETS: usize = 200;

pub struct Token<'a> {
    pub line: u32,
    pub kind: Kind<'a>,
}

pub enum Kind<'a> {
    /// A name, a keyword, a number, or one of `@ : , ;`.
    Word(&'a str),
    /// An opening bracket, and all up to its partner.
    Group(u8, Vec<Token<'a>>),
    Other,
}

impl<'a> Token<'a> {
    /// Empty for anything but a word.
    pub fn word(&self) -> &'a str {
        if let Kind::Word(word) = self.kind { word } else { "" }
    }
}

pub struct LogicalLine<'a> {
    pub indent: usize,
    pub tokens: Vec<Token<'a>>,
}

/// It ends early at a bracket or a string that is not closed.
pub struct LogicalLines<'a> {
    rest: &'a str,
    line: u32,
}

impl<'a> LogicalLines<'a> {
    /// Every line of `source` must end in `\n` alone.
    pub fn new(source: &'a str) -> Self {
        Self { rest: source, line: 1 }
    }

    fn take(&mut self, bytes: usize) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(bytes)?;
        let newlines = taken.bytes().filter(|&byte| byte == b'\n').count();
        self.line = self.line.saturating_add(newlines as u32);
        Some(taken)
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> Option<&'a str> {
        self.take(self.rest.bytes().take_while(|&byte| wanted(byte)).count())
    }

    /// A backslash hides the next character even in a raw string, so the prefix does not matter.
    fn skip_string(&mut self) -> Option<()> {
        let bytes = self.rest.as_bytes();
        let is_triple = bytes.starts_with(&[bytes[0]; 3]);
        let quotes = &bytes[..if is_triple { 3 } else { 1 }];
        let mut at = quotes.len();
        while !bytes.get(at..)?.starts_with(quotes) {
            at += match bytes.get(at)? {
                b'\\' => 2,
                b'\n' if !is_triple => return None,
                _ => 1,
            };
        }
        self.take(at + quotes.len()).map(drop)
    }

    /// The tokens up to the end of the line or, inside `depth` brackets, to the closing one.
    fn tokens(&mut self, depth: usize) -> Option<Vec<Token<'a>>> {
        let is_in_word =
            |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii();
        let mut tokens = Vec::new();
        loop {
            let line = self.line;
            let kind = match *self.rest.as_bytes() {
                [] => return (depth == 0).then_some(tokens),
                [b'\n', ..] if depth == 0 => return self.take(1).map(|_| tokens),
                [b')' | b']' | b'}', ..] => {
                    return self.take(1).filter(|_| depth > 0).map(|_| tokens);
                }
                [b'(' | b'[' | b'{', ..] if depth == DEEPEST_BRACKETS => return None,
                [bracket @ (b'(' | b'[' | b'{'), ..] => {
                    self.take(1)?;
                    Some(Kind::Group(bracket, self.tokens(depth + 1)?))
                }
                [b' ' | b'\t' | b'\x0c' | b'\n', ..] => self.take(1).map(|_| None)?,
                [b'\\', b'\n', ..] => self.take(2).map(|_| None)?,
                [b'#', ..] => self.take_while(|byte| byte != b'\n').map(|_| None)?,
                [b'"' | b'\'', ..] => self.skip_string().map(|()| Some(Kind::Other))?,
                [b':', b'=', ..] => self.take(2).map(|_| Some(Kind::Other))?,
                [b'@' | b':' | b',' | b';', ..] => Some(Kind::Word(self.take(1)?)),
                [first, ..] if is_in_word(first) => Some(Kind::Word(self.take_while(is_in_word)?)),
                _ => self.take(1).map(|_| Some(Kind::Other))?,
            };
            tokens.extend(kind.map(|kind| Token { line, kind }));
        }
    }
}

impl<'a> Iterator for LogicalLines<'a> {
    type Item = LogicalLine<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.rest.is_empty() {
            // Python 3 refuses a file in which the width of a tab would matter.
            let margin = self.take_while(|byte| matches!(byte, b' ' | b'\t' | b'\x0c'))?;
            let indent = margin.rsplit('\x0c').next().map_or(0, str::len);
            let tokens = self.tokens(0)?;
            if !tokens.is_empty() {
                return Some(LogicalLine { indent, tokens });
            }
        }
        None
    }
}
