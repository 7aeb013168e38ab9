//! A scratch folder to run the profiler in, and readers for what it prints.

use std::path::{Path, PathBuf};
use std::process::Command;

use profiler_tests::{Folded, profiler, stderr, succeed};
use tempfile::TempDir;

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With one file, `in.folded`.
    pub fn with_folded(text: impl AsRef<[u8]>) -> Self {
        let folder = Self::new();
        folder.write("in.folded", text);
        folder
    }

    /// With one file, `v1.pb.gz`: a saved profile of format version 1.
    pub fn with_fixture() -> Self {
        let folder = Self::new();
        folder.write("v1.pb.gz", include_bytes!("../../fixtures/format-1.pb.gz"));
        folder
    }

    /// With one file, `v2.pb.gz`: a saved profile of format version 2, made by hand. It holds:
    ///
    /// - `work`: 495 calls of 1 ms, all in `parse`. 5 calls of 100 ms, each with 1 ms in `parse`,
    ///   59 ms in `compress`, and 40 ms waiting for `queue_lock`, which `flush` released four times
    ///   and `trim` once.
    /// - `fetch`: 99 calls that wait 3 ms for the condition `jobs_ready`. One of 20 ms, with 19 ms
    ///   in `load` waiting for a disk, and 1 ms stolen. One that has been in `hang` for 2 s.
    pub fn with_calls() -> Self {
        let folder = Self::new();
        folder.write("v2.pb.gz", include_bytes!("../../fixtures/format-2.pb.gz"));
        folder
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn names(&self) -> Vec<String> {
        let entries = self.0.path().read_dir().unwrap();
        let mut names: Vec<_> =
            entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The profiler, with arguments that hold no spaces.
    pub fn command(&self, args: &str) -> Command {
        let mut command = profiler();
        command.current_dir(&self.0).args(args.split_whitespace());
        command
    }

    /// Returns standard output.
    #[track_caller]
    pub fn run(&self, args: &str) -> String {
        String::from_utf8(succeed(&mut self.command(args)).stdout).unwrap()
    }

    #[track_caller]
    pub fn folded(&self, report_args: &str) -> Folded {
        Folded::parse(&self.run(&format!("report --format folded {report_args}")))
    }

    /// Asserts the exit code, and that standard error holds `message`.
    #[track_caller]
    pub fn expect(&self, args: &str, code: i32, message: &str) {
        let output = self.command(args).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{args}: {}", stderr(&output));
        assert!(stderr(&output).contains(message), "{args}: {}", stderr(&output));
    }

    /// Runs a script that must succeed, with the profiler as `$PROFILER`. Returns standard output.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        let mut bash = Command::new("bash");
        bash.args(["-eo", "pipefail", "-c", script]).current_dir(&self.0);
        let output = succeed(bash.env("PROFILER", profiler_tests::profiler_path()));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }
}

/// The words of each line of a table that is not a comment.
pub fn rows(table: &str) -> Vec<Vec<&str>> {
    let lines = table.lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| line.split_whitespace().collect()).collect()
}

#[track_caller]
pub fn row<'a>(table: &'a str, name: &str) -> Vec<&'a str> {
    let found = rows(table).into_iter().find(|row| row.contains(&name));
    found.unwrap_or_else(|| panic!("no {name} in\n{table}"))
}

#[track_caller]
pub fn number(cell: &str) -> f64 {
    cell.trim_end_matches(['%', '~']).parse().unwrap()
}

/// A box of a flame graph.
#[derive(Debug)]
pub struct Drawn {
    pub title: String,
    pub percent: f64,
    pub colour: [u8; 3],
}

/// The boxes with this name, which is as the SVG spells it.
pub fn boxes(svg: &str, name: &str) -> Vec<Drawn> {
    fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
        text.split_once(start).unwrap().1.split_once(end).unwrap().0
    }
    let drawn = |markup: &str| {
        let colour = between(markup, "rgb(", ")").split(',').map(|part| part.parse().unwrap());
        Drawn {
            title: between(markup, "<title>", "</title>").to_owned(),
            percent: number(between(markup, " width=\"", "\"")),
            colour: colour.collect::<Vec<_>>().try_into().unwrap(),
        }
    };
    let start = format!("<title>{name} (");
    svg.split("<g>").filter(|markup| markup.starts_with(&start)).map(drawn).collect()
}

impl Drawn {
    /// Red less blue.
    pub fn warmth(&self) -> i32 {
        i32::from(self.colour[0]) - i32::from(self.colour[2])
    }
}
