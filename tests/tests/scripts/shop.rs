//! The builds under test, and the workload that each language has.

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::Command;

use profiler_tests::{Live, Recording, Running, succeed, verified_instructions, workloads_dir};
use tempfile::TempDir;

#[derive(PartialEq)]
pub struct Language {
    pub name: &'static str,
    variable: &'static str,
    /// The workload, as its frames show it, and the name of its top level.
    pub file: &'static str,
    pub top_level: &'static str,
    prints_version: [&'static str; 2],
}

pub const RUBY: Language = Language {
    name: "ruby",
    variable: "PROFILER_RUBIES",
    file: "ruby/shop.rb",
    top_level: "<main>",
    prints_version: ["-e", "print RUBY_VERSION"],
};
pub const PHP: Language = Language {
    name: "php",
    variable: "PROFILER_PHPS",
    file: "php/shop.php",
    top_level: "{main}",
    prints_version: ["-r", "echo PHP_VERSION;"],
};
pub const PERL: Language = Language {
    name: "perl",
    variable: "PROFILER_PERLS",
    file: "perl/shop.pl",
    top_level: "<main>",
    prints_version: ["-e", "printf '%vd', $^V"],
};
pub const LANGUAGES: [&Language; 3] = [&RUBY, &PHP, &PERL];

impl Language {
    pub fn debian(&'static self) -> Build {
        Build { language: self, path: format!("/usr/bin/{}", self.name), flags: Vec::new() }
    }

    pub fn workload(&self) -> PathBuf {
        workloads_dir().join(self.file)
    }

    /// The number of the workload's line that ends with this comment.
    pub fn line_of(&self, comment: &str) -> usize {
        let source = std::fs::read_to_string(self.workload()).unwrap();
        let marks = ["#", "--"].map(|mark| format!("{mark} {comment}"));
        source.lines().position(|line| marks.iter().any(|it| line.ends_with(it))).unwrap() + 1
    }

    /// Runs `test` on every build with its JIT off and on, also after one has failed.
    #[track_caller]
    pub fn on_each_build(&'static self, test: impl Fn(&Build)) {
        let paths = std::env::var(self.variable).unwrap_or(self.debian().path);
        let mut failed = Vec::new();
        for path in paths.split(':') {
            let plain = Build { path: path.into(), ..self.debian() };
            for flags in plain.flag_sets() {
                let flags = flags.split_whitespace().map(str::to_owned).collect();
                let build = Build { path: path.into(), flags, ..self.debian() };
                eprintln!("With {path} {:?}:", build.flags);
                if catch_unwind(AssertUnwindSafe(|| test(&build))).is_err() {
                    failed.push(format!("{path} {}", build.flags.join(" ")));
                }
            }
        }
        assert!(failed.is_empty(), "failed with {failed:#?}");
    }
}

pub struct Build {
    pub language: &'static Language,
    pub path: String,
    pub flags: Vec<String>,
}

impl Build {
    pub fn output(&self, args: [&str; 2]) -> String {
        String::from_utf8(succeed(self.command().args(args)).stdout).unwrap()
    }

    pub fn version(&self) -> String {
        self.output(self.language.prints_version)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.args(&self.flags);
        command
    }

    fn flag_sets(&self) -> Vec<String> {
        let mut sets = vec![String::new()];
        if self.language == &RUBY {
            let asks = "print defined?(RubyVM::YJIT) && RubyVM::YJIT.enabled?";
            let answer = self.command().args(["--yjit", "-e", asks]).output().unwrap();
            sets.extend(
                (answer.stdout == b"true").then(|| "--yjit --yjit-call-threshold=2".into()),
            );
        } else if self.language == &PHP {
            // It is built in from 8.5, and not every older build has it.
            let asks = "echo (int) extension_loaded('Zend OPcache');";
            let has_opcache = |flags: &&str| {
                let answer = self.command().args(flags.split(' ')).args(["-r", asks]).output();
                answer.unwrap().stdout == b"1"
            };
            let load = ["-n", "-n -dzend_extension=opcache"].into_iter().find(has_opcache);
            sets[0] = "-n".into();
            sets.extend(load.into_iter().flat_map(|load| {
                ["tracing", "function"].map(|jit| {
                    format!("{load} -dopcache.enable_cli=1 -dopcache.jit_buffer_size=32M -dopcache.jit={jit}")
                })
            }));
        }
        sets
    }

    pub fn start(&self) -> Shop {
        Shop::start(self.language, self.command().arg(self.language.workload()))
    }
}

/// The workload, waiting to be told what to run.
pub struct Shop {
    pub process: Running,
    language: &'static Language,
    _scratch: TempDir,
}

impl Shop {
    pub fn start(language: &'static Language, command: &mut Command) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let mut process = Running::start(command.env("SCRATCH", scratch.path()));
        assert_eq!(process.read_line(), "ready");
        Self { process, language, _scratch: scratch }
    }

    /// The stacks of a shape have its name as their root.
    pub fn begin(&mut self, shape: &str, cpu_seconds: f64) {
        writeln!(self.process.child.stdin.as_mut().unwrap(), "{shape} {cpu_seconds}").unwrap();
    }

    /// Returns the numbers that the workload prints next.
    pub fn run(&mut self, shape: &str, cpu_seconds: f64) -> Vec<f64> {
        self.begin(shape, cpu_seconds);
        serde_json::from_str(&self.process.read_line()).unwrap()
    }

    /// Records `act`, once the profiler has recognised the process: how soon depends on the load.
    pub fn record(&mut self, flags: &[&str], act: impl FnOnce(&mut Self)) -> Recording {
        let live = Live::start(&[&["--children", "-p", &self.process.pid()], flags].concat());
        let name = self.language.name;
        wait_until_read(&live, &[name], || drop(self.run("warm", 0.05)));
        self.run("warm", 0.15);
        act(self);
        live.finish()
    }
}

/// Repeats `work` until the profiler has loaded the programs that start with each of `names`.
pub fn wait_until_read(live: &Live, names: &[&str], mut work: impl FnMut()) {
    let is_loaded = (0..2000).any(|_| {
        work();
        let programs = verified_instructions(&live.pid());
        names.iter().all(|name| programs.keys().any(|program| program.starts_with(name)))
    });
    assert!(is_loaded, "not all of {names:?} were recognised");
}
