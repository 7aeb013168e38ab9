//! Lines and qualified names, against what each interpreter's compiler says.

use std::process::Command;

use serde::Deserialize;

use super::super::lines::line;
use super::super::qualified::Scopes;
use super::{interpreters, output};

/// What the library has little of. No two scopes of one name start on the same line.
const AWKWARD: &str = r#"
def outer(default=lambda: 0, *, table={k: 1 for k in "ab"}) -> "def no(): (":
    global promoted
    def promoted():
        class Inner: method = lambda self, a, b: [
            (x for x in row)
            for row in {y for y in a}
            if (lambda: row)()
        ]
    text = '''
def inside_a_string(): \''' '''
# A comment (at the margin
    @staticmethod

    @print(lambda f: f)
    async def décoré(): return {(n := 1): lambda: 2}
    total = 1 + \
len([z for z in text])
    def after_continuation(): pass
class Tabs:
	def method(self):
		def nested(): pass
"#;

#[derive(Deserialize)]
struct File {
    path: String,
    minor: u16,
    source: String,
    codes: Vec<Code>,
}

#[derive(Deserialize)]
struct Code {
    name: String,
    qualified_name: String,
    first_line: u32,
    table: Vec<u8>,
    lines: Vec<u32>,
}

fn compile(python: &str) -> Vec<File> {
    let awkward = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&awkward, AWKWARD).unwrap();
    let script = include_str!("describe.py");
    let files = output(Command::new(python).args(["-I", "-c", script]).arg(awkward.path()));
    files.lines().map(|file| serde_json::from_str(file).unwrap()).collect()
}

/// Returns how many code units it checked.
fn check_lines(file: &File) -> usize {
    let mut checked = 0;
    for code in &file.codes {
        // An odd length marks a table as cut in every format.
        let cut = code.table.get(..(code.table.len() / 2) | 1).filter(|it| *it != code.table);
        // Each look-up starts from the top of the table, so a huge function gets a sample.
        for (unit, &truth) in code.lines.iter().enumerate().step_by(1 + code.lines.len() / 2000) {
            let decode = |table| line(file.minor, table, code.first_line, unit as u32);
            let place = (&file.path, &code.name, unit);
            assert_eq!(decode(&code.table).unwrap_or(0), truth, "{place:?}");
            assert!(cut.and_then(decode).is_none_or(|line| line == truth), "cut: {place:?}");
            checked += 1;
        }
    }
    checked
}

/// Returns how many code objects got a name.
fn check_names(file: &File) -> usize {
    let scopes = Scopes::new(&file.source);
    let is_named = |code: &&Code| {
        let name = scopes.qualified_name(&code.name, code.first_line);
        let is_right = name.as_ref().is_none_or(|name| *name == code.qualified_name);
        assert!(
            is_right,
            "{}:{}: {name:?} for {}",
            file.path, code.first_line, code.qualified_name
        );
        name.is_some()
    };
    file.codes.iter().filter(is_named).count()
}

#[test]
fn lines_and_names_are_the_compilers() {
    for python in interpreters() {
        let files = compile(&python);
        let units: usize = files.iter().map(check_lines).sum();
        assert!(units > 10_000, "{python}: {units}");
        println!("{python}: {units} code units in {} files", files.len());
        // From 3.12 comprehensions are inlined, and there are new kinds of scope.
        if files[0].minor <= 11 {
            let named: usize = files.iter().map(check_names).sum();
            let all: usize = files.iter().map(|file| file.codes.len() - 1).sum();
            println!("{python}: {named} of {all} code objects named");
            assert!(named * 100 >= all * 99, "{python}: {named} of {all}");
            assert_eq!(check_names(&files[0]), files[0].codes.len() - 1, "{python}");
        }
    }
}

#[test]
fn source_that_has_changed_gives_no_name() {
    let scopes = Scopes::new("class Till:\n    def tally(self): pass\n");
    assert_eq!(scopes.qualified_name("tally", 2).as_deref(), Some("Till.tally"));
    assert_eq!(scopes.qualified_name("tally", 1), None);
    assert_eq!(scopes.qualified_name("count", 2), None);
}

#[test]
fn two_lambdas_on_a_line_get_a_name_only_if_it_is_the_same() {
    let scopes = Scopes::new("def f():\n a = lambda: 1, lambda: 2\n b = lambda: lambda: 3\n");
    assert_eq!(scopes.qualified_name("<lambda>", 2).as_deref(), Some("f.<locals>.<lambda>"));
    assert_eq!(scopes.qualified_name("<lambda>", 3), None);
}

#[test]
fn a_byte_order_mark_and_line_endings_change_nothing() {
    for newline in ["\n", "\r\n", "\r"] {
        let source = "\u{feff}class A:\n x = \\\n1\n def f(self): pass".replace('\n', newline);
        assert_eq!(Scopes::new(&source).qualified_name("f", 4).as_deref(), Some("A.f"));
    }
}

#[test]
fn endless_nesting_overflows_no_stack() {
    for opening in ["(", "lambda: ", "lambda a=", "[x for x in "] {
        assert_eq!(Scopes::new(&opening.repeat(20_000)).qualified_name("f", 1), None);
    }
}
