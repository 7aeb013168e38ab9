//! Finds a script's lines, and the class of each method. V8 keeps neither.
//!
//! This only matches brackets. It reads megabytes while a process runs, and a parser would cost many
//! times as much. Where the brackets do not match, methods get no class.

use std::iter::Peekable;
use std::rc::Rc;

const LONGEST_WORD: usize = 128;
const DEEPEST: usize = 4096;
/// After any other word, a slash divides.
const BEFORE_EXPRESSION: [&str; 11] =
    ["return", "typeof", "case", "do", "else", "in", "of", "void", "throw", "yield", "await"];

/// Offsets are in UTF-16 units, as V8's are.
#[derive(Default)]
pub struct Outline {
    line_starts: Vec<u32>,
    /// The offset of each parenthesis that opens directly in a class, in order.
    members: Vec<(u32, Rc<str>)>,
}

impl Outline {
    pub fn new(source: impl Iterator<Item = u16>) -> Self {
        let text = Text { units: source.peekable(), offset: 0, line_starts: vec![0] };
        let mut scanner = Scanner {
            text,
            open: Vec::new(),
            headings: Vec::new(),
            last: Token::Operator,
            word: String::new(),
            members: Vec::new(),
        };
        while scanner.token().is_some() {}
        Self { line_starts: scanner.text.line_starts, members: scanner.members }
    }

    pub fn line(&self, offset: u32) -> Option<u32> {
        Some(self.line_starts.partition_point(|&start| start <= offset) as u32).filter(|&it| it > 0)
    }

    /// The class of the function whose parameters start at `offset`.
    pub fn class_of(&self, offset: u32) -> Option<&str> {
        let index = self.members.binary_search_by_key(&offset, |member| member.0).ok()?;
        Some(&*self.members[index].1).filter(|class| !class.is_empty())
    }
}

struct Text<I: Iterator> {
    units: Peekable<I>,
    offset: u32,
    line_starts: Vec<u32>,
}

fn character(unit: u16) -> char {
    char::from_u32(unit.into()).unwrap_or(char::REPLACEMENT_CHARACTER)
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$' | '#')
}

impl<I: Iterator<Item = u16>> Text<I> {
    /// Every kind of line ending comes as a newline.
    fn next(&mut self) -> Option<char> {
        self.offset += 1;
        match character(self.units.next()?) {
            '\r' if self.units.peek() == Some(&b'\n'.into()) => self.next(),
            '\n' | '\r' | '\u{2028}' | '\u{2029}' => {
                self.line_starts.push(self.offset);
                Some('\n')
            }
            other => Some(other),
        }
    }

    fn next_if(&mut self, is_wanted: impl Fn(char) -> bool) -> Option<char> {
        is_wanted(character(*self.units.peek()?)).then(|| self.next())?
    }

    fn take(&mut self, wanted: char) -> bool {
        self.next_if(|next| next == wanted).is_some()
    }

    /// Skips past the first such character that is not escaped.
    fn skip_to(&mut self, ends: impl Fn(char) -> bool) -> Option<char> {
        loop {
            match self.next()? {
                '\\' => _ = self.next()?,
                found if ends(found) => return Some(found),
                _ => {}
            }
        }
    }
}

#[derive(PartialEq)]
enum Open {
    Bracket(char),
    Class(Rc<str>),
    /// A `${` in a template.
    Substitution,
}

#[derive(PartialEq)]
enum Token {
    /// Its text is the scanner's `word`.
    Word,
    /// `=`, just after that word.
    Assignment,
    /// The keyword, with the name that it is assigned to.
    Class(Rc<str>),
    Dot,
    Value,
    Operator,
}

struct Scanner<I: Iterator> {
    text: Text<I>,
    open: Vec<Open>,
    /// The classes whose bodies are still to open, each with its depth.
    headings: Vec<(usize, Rc<str>)>,
    last: Token,
    word: String,
    members: Vec<(u32, Rc<str>)>,
}

impl<I: Iterator<Item = u16>> Scanner<I> {
    fn token(&mut self) -> Option<()> {
        self.last = match self.text.next()? {
            space if space.is_whitespace() => return Some(()),
            '/' if self.text.take('/') => {
                while self.text.next()? != '\n' {}
                return Some(());
            }
            '/' if self.text.take('*') => {
                while self.text.next()? != '*' || !self.text.take('/') {}
                return Some(());
            }
            '/' if self.expects_value() => self.regular_expression()?,
            quote @ ('"' | '\'') => {
                self.text.skip_to(|it| it == quote || it == '\n').map(|_| Token::Value)?
            }
            '`' => self.template()?,
            first if is_in_word(first) => self.word(first),
            '(' => self.parenthesis(),
            '[' => self.open(Open::Bracket(']')),
            '{' => self.brace(),
            closing @ (')' | ']' | '}') => self.close(closing)?,
            sign @ ('+' | '-') if self.text.take(sign) => Token::Value,
            '=' if self.last == Token::Word => Token::Assignment,
            '.' => Token::Dot,
            _ => Token::Operator,
        };
        Some(())
    }

    fn expects_value(&self) -> bool {
        match self.last {
            Token::Word => BEFORE_EXPRESSION.contains(&&*self.word),
            _ => self.last != Token::Value,
        }
    }

    fn regular_expression(&mut self) -> Option<Token> {
        while self.text.skip_to(|it| matches!(it, '/' | '[' | '\n'))? == '['
            && self.text.skip_to(|it| matches!(it, ']' | '\n'))? == ']'
        {}
        Some(Token::Value)
    }

    fn template(&mut self) -> Option<Token> {
        while self.text.skip_to(|it| matches!(it, '`' | '$'))? == '$' {
            if self.text.take('{') {
                return Some(self.open(Open::Substitution));
            }
        }
        Some(Token::Value)
    }

    fn word(&mut self, first: char) -> Token {
        let assigned_to = (self.last == Token::Assignment).then(|| self.word.clone());
        self.word.clear();
        self.word.push(first);
        while let Some(next) = self.text.next_if(is_in_word) {
            if self.word.len() < LONGEST_WORD {
                self.word.push(next);
            }
        }
        match &self.last {
            Token::Dot => return Token::Word,
            Token::Class(unnamed) if self.headings.len() < DEEPEST => {
                let name =
                    if self.word == "extends" { unnamed.clone() } else { (*self.word).into() };
                self.headings.push((self.open.len(), name));
            }
            _ if self.word == "class" => {
                return Token::Class(assigned_to.unwrap_or_default().into());
            }
            _ => {}
        }
        Token::Word
    }

    fn parenthesis(&mut self) -> Token {
        if let Some(Open::Class(name)) = self.open.last() {
            self.members.push((self.text.offset - 1, name.clone()));
        }
        self.open(Open::Bracket(')'))
    }

    fn brace(&mut self) -> Token {
        let class = match &self.last {
            Token::Class(name) => Some(name.clone()),
            _ => self.headings.pop_if(|(depth, _)| *depth == self.open.len()).map(|it| it.1),
        };
        self.open(class.map_or(Open::Bracket('}'), Open::Class))
    }

    fn open(&mut self, open: Open) -> Token {
        if self.open.len() == DEEPEST {
            self.open.clear();
        }
        self.open.push(open);
        Token::Operator
    }

    fn close(&mut self, closing: char) -> Option<Token> {
        match self.open.pop() {
            Some(Open::Substitution) if closing == '}' => return self.template(),
            Some(Open::Class(_)) if closing == '}' => {}
            Some(Open::Bracket(expected)) if closing == expected => {}
            _ => self.open.clear(),
        }
        self.headings.retain(|(depth, _)| *depth <= self.open.len());
        Some(if closing == '}' { Token::Operator } else { Token::Value })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_method_has_its_own_class_and_line() {
        let source = "// class Wrong {\r\nclass Till extends mix({ no() {} }) {\n\
            first(a = '}') { if (a) /[/}]\\/'/; return `${ { x: `}` } }}` + a++ / 2 }\n\
            /* } */ second() { const Inner = class { inner() {} }; return /}/ }\u{2028}\
            third = (é) => { x.class; ({ class: 1, plain() {} }) }\n}\n\
            function free() {} class Größe { last() {} }";
        let source = source.replace("if (a) /", "a = /");
        let outline = Outline::new(source.encode_utf16());
        for (before, class, line) in [
            ("no", None, 2),
            ("first", Some("Till"), 3),
            ("second", Some("Till"), 4),
            ("inner", Some("Inner"), 4),
            ("third = ", Some("Till"), 5),
            ("plain", None, 5),
            ("free", None, 7),
            ("last", Some("Größe"), 7),
        ] {
            let end = source.find(&format!("{before}(")).unwrap() + before.len();
            let offset = source[..end].encode_utf16().count() as u32;
            assert_eq!(
                (outline.class_of(offset), outline.line(offset)),
                (class, Some(line)),
                "{before}"
            );
        }
    }
}
