//! Works out qualified names from source, for 3.8 to 3.10, whose code objects hold only plain ones.
//!
//! The rules are those of `compiler_set_qualname` in CPython's `Python/compile.c`.

use foldhash::{HashMap, HashSet};

use super::tokens::{Kind, LogicalLines, Token};

/// Expressions nested more deeply than this are not searched.
const DEEPEST_EXPRESSION: usize = 64;
/// Python's own limit on levels of indentation.
const DEEPEST_BLOCK: usize = 100;

/// An index into `Scopes::scopes`, or `None` for the module.
type ScopeId = Option<usize>;

struct Scope {
    name: Box<str>,
    parent: ScopeId,
    /// What is defined in a function or a lambda has `<locals>` in its name.
    is_function: bool,
}

/// The functions, classes, lambdas and comprehensions of one source file.
#[derive(Default)]
pub struct Scopes {
    scopes: Vec<Scope>,
    by_first_line: HashMap<u32, Vec<usize>>,
}

impl Scopes {
    pub fn new(source: &str) -> Self {
        let source =
            source.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let mut this = Self::default();
        // The definitions around the current line, each with its indentation.
        let mut open: Vec<(usize, ScopeId)> = Vec::new();
        let mut globals = HashSet::default();
        let mut first_decorator = None;
        for line in LogicalLines::new(&source) {
            open.truncate(open.partition_point(|&(indent, _)| indent < line.indent));
            let mut scope = open.last().and_then(|&(_, scope)| scope);
            let first_line = first_decorator.take().unwrap_or(line.tokens[0].line);
            let mut tokens = &line.tokens[usize::from(line.tokens[0].word() == "async")..];
            match tokens {
                [first, ..] if first.word() == "@" => first_decorator = Some(first_line),
                [keyword, name, ..] if matches!(keyword.word(), "def" | "class") => {
                    if open.len() == DEEPEST_BLOCK {
                        break;
                    }
                    // Defaults, annotations and base classes belong to the scope outside.
                    let header;
                    (header, tokens) = split_before(tokens, &[":"]);
                    this.add_expressions(header, scope, 0);
                    let parent = scope.filter(|_| !globals.contains(&(scope, name.word())));
                    scope = this.add(name.word(), first_line, parent, keyword.word() == "def");
                    open.push((line.indent, scope));
                }
                _ => {}
            }
            for statement in tokens.split(|token| matches!(token.word(), ";" | ":")) {
                if statement.first().is_some_and(|first| first.word() == "global") {
                    globals.extend(statement.iter().map(|name| (scope, name.word())));
                }
            }
            this.add_expressions(tokens, scope, 0);
        }
        this
    }

    /// The `co_qualname` of the code object with this `co_name` and `co_firstlineno`. `None` if the
    /// source has no such thing there, or has two whose qualified names differ.
    pub fn qualified_name(&self, name: &str, first_line: u32) -> Option<String> {
        let on_line = self.by_first_line.get(&first_line)?.iter().map(|&id| &self.scopes[id]);
        let mut named = on_line.filter(|scope| &*scope.name == name);
        let found = named.next()?;
        if named.any(|other| other.parent != found.parent) {
            return None;
        }
        let (mut parts, mut parent) = (vec![name], found.parent);
        while let Some(scope) = parent.map(|id| &self.scopes[id]) {
            parts.extend(scope.is_function.then_some("<locals>"));
            parts.push(&scope.name);
            parent = scope.parent;
        }
        parts.reverse();
        Some(parts.join("."))
    }

    fn add(&mut self, name: &str, first_line: u32, parent: ScopeId, is_function: bool) -> ScopeId {
        let id = self.scopes.len();
        self.scopes.push(Scope { name: name.into(), parent, is_function });
        self.by_first_line.entry(first_line).or_default().push(id);
        Some(id)
    }

    fn add_expressions(&mut self, mut tokens: &[Token<'_>], scope: ScopeId, depth: usize) {
        while depth < DEEPEST_EXPRESSION
            && let Some((token, rest)) = tokens.split_first()
        {
            tokens = rest;
            match &token.kind {
                Kind::Word("lambda") => {
                    let (parameters, rest) = split_before(rest, &[":"]);
                    let body;
                    (body, tokens) = split_before(rest.get(1..).unwrap_or(rest), &[",", ";", ":"]);
                    self.add_expressions(parameters, scope, depth + 1);
                    let lambda = self.add("<lambda>", token.line, scope, true);
                    self.add_expressions(body, lambda, depth + 1);
                }
                Kind::Group(bracket, inside) => {
                    self.add_group(*bracket, token.line, inside, scope, depth + 1);
                }
                _ => {}
            }
        }
    }

    fn add_group(
        &mut self,
        bracket: u8,
        line: u32,
        inside: &[Token<'_>],
        scope: ScopeId,
        depth: usize,
    ) {
        let (element, clauses) = split_before(inside, &["for"]);
        if clauses.is_empty() {
            return self.add_expressions(inside, scope, depth);
        }
        let name = match bracket {
            b'(' => "<genexpr>",
            b'[' => "<listcomp>",
            _ if split_before(element, &[":"]).1.is_empty() => "<setcomp>",
            _ => "<dictcomp>",
        };
        let comprehension = self.add(name, line, scope, false);
        // The first iterable is evaluated outside the comprehension.
        let (first_iterable, rest) = split_before(&clauses[1..], &["for", "if"]);
        self.add_expressions(first_iterable, scope, depth);
        self.add_expressions(element, comprehension, depth);
        self.add_expressions(rest, comprehension, depth);
    }
}

/// Splits before the first of `words` that is not part of a lambda's `lambda a, b:`.
fn split_before<'t, 'a>(
    tokens: &'t [Token<'a>],
    words: &[&str],
) -> (&'t [Token<'a>], &'t [Token<'a>]) {
    let mut open_lambdas = 0;
    let found = tokens.iter().position(|token| {
        match token.word() {
            "lambda" => open_lambdas += 1,
            ":" if open_lambdas > 0 => open_lambdas -= 1,
            word => return open_lambdas == 0 && words.contains(&word),
        }
        false
    });
    tokens.split_at(found.unwrap_or(tokens.len()))
}
