//! Reads a mangled name from left to right, with a bound on depth and on work.

const MOST_DEPTH: u32 = 192;
/// Back-references and second tries can make a short symbol take for ever.
const MOST_STEPS: u32 = 100_000;

pub struct Cursor<'a> {
    pub text: &'a str,
    pub at: usize,
    depth: u32,
    steps: u32,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, depth: 0, steps: 0 }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    pub fn eat(&mut self, prefix: &str) -> bool {
        let is_next = self.rest().starts_with(prefix.as_bytes());
        self.at += if is_next { prefix.len() } else { 0 };
        is_next
    }

    pub fn eat_any(&mut self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.eat(prefix))
    }

    pub fn expect(&mut self, prefix: &str) -> Option<()> {
        self.eat(prefix).then_some(())
    }

    pub fn take(&mut self, bytes: usize) -> Option<&'a str> {
        let taken = self.text.get(self.at..self.at.checked_add(bytes)?)?;
        self.at += bytes;
        Some(taken)
    }

    pub fn take_while(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a str {
        self.take(self.rest().iter().take_while(|byte| wanted(byte)).count()).unwrap_or_default()
    }

    pub fn is_at_digit(&self) -> bool {
        self.rest().first().is_some_and(u8::is_ascii_digit)
    }

    pub fn number(&mut self) -> Option<usize> {
        self.take_while(u8::is_ascii_digit).parse().ok()
    }

    /// A length, and then that many bytes.
    pub fn identifier(&mut self) -> Option<&'a str> {
        let length = self.number()?;
        self.take(length)
    }

    /// Runs a rule of the grammar that may recurse.
    pub fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        (self.depth < MOST_DEPTH && self.steps < MOST_STEPS).then_some(())?;
        (self.depth, self.steps) = (self.depth + 1, self.steps + 1);
        let result = rule(self);
        self.depth -= 1;
        result
    }

    /// Runs `rule` again and again, up to and including `end`.
    pub fn until<T>(&mut self, end: &str, rule: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(self.nested(&rule)?);
        }
        Some(items)
    }
}
