//! A cgroup of the test's own.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

/// It has one below it, in which its processes run. Both are removed on drop.
pub struct Cgroup {
    pub name: String,
    pub path: PathBuf,
}

impl Cgroup {
    pub fn create() -> Self {
        let mounts = fs::read_to_string("/proc/self/mounts").unwrap();
        let mount = mounts.lines().find(|line| line.contains(" cgroup2 ")).unwrap();
        let name = format!("/profiler-test-{}", std::process::id());
        let path = PathBuf::from(format!("{}{name}", mount.split(' ').nth(1).unwrap()));
        fs::create_dir_all(path.join("inner")).unwrap();
        Self { name, path }
    }

    pub fn add(&self, pid: &str) {
        fs::write(self.path.join("inner/cgroup.procs"), pid).unwrap();
    }

    /// `program`, started inside.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-ec", r#"echo $$ >"$0/inner/cgroup.procs"; exec "$@""#]);
        command.arg(&self.path).arg(program);
        command
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(self.path.join("inner"));
        let _ = fs::remove_dir(&self.path);
    }
}
