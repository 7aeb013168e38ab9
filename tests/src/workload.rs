//! Builds and runs the programs in `workloads/`.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use tempfile::TempDir;

use crate::succeed;

pub fn workloads_dir() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("workloads")
}

/// A program built into a folder of its own, which is removed on drop.
pub struct Workload {
    dir: TempDir,
    path: String,
}

impl Workload {
    /// `known.c`, without frame pointers.
    pub fn known() -> Self {
        Self::c("known.c", &[])
    }

    /// Builds with `gcc -O2` and `flags`. The program is named after its source.
    pub fn c(source: &str, flags: &[&str]) -> Self {
        Self::build(source, |source, output| {
            let mut gcc = Command::new("gcc");
            gcc.args(["-O2", "-pthread"]).arg(source).args(flags).arg("-o").arg(output);
            // `-m32` needs the kernel's headers. Debian's link to them rules out cross compilers.
            gcc.args(["-idirafter", "/usr/include/x86_64-linux-gnu"]);
            gcc
        })
    }

    /// Builds with the command that `compiler` makes from the source and output paths.
    pub fn build(source: &str, compiler: impl FnOnce(&Path, &Path) -> Command) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let output = dir.path().join(Path::new(source).file_stem().unwrap());
        succeed(&mut compiler(&workloads_dir().join(source), &output));
        Self { path: output.to_str().unwrap().to_owned(), dir }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// A copy under another name, which is also its processes' name.
    pub fn copy_as(&self, name: &str) -> String {
        let path = self.dir().join(name);
        // A copy written by this process could be held open by a fork in another test's thread.
        succeed(Command::new("cp").arg(&self.path).arg(&path));
        path.to_str().unwrap().to_owned()
    }

    pub fn start(&self, args: &[&str]) -> Running {
        Running::start(Command::new(&self.path).args(args))
    }
}

/// A child that is killed on drop.
pub struct Running {
    pub child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub fn pid(&self) -> String {
        self.child.id().to_string()
    }

    /// Waits for the child's next line, such as `ready`.
    #[track_caller]
    pub fn read_line(&mut self) -> String {
        let mut line = String::new();
        assert!(self.stdout.read_line(&mut line).unwrap() > 0, "the child said nothing more");
        line.trim_end().to_owned()
    }

    /// Lets a child that is reading its standard input go on.
    pub fn release(&mut self) {
        self.child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
