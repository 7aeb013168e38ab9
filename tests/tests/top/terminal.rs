//! `profiler top` in a pseudo-terminal, with tmux as the terminal emulator.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use profiler_tests::{profiler_path, succeed};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// Outlives the profiler, so that the state it left the terminal in can be seen.
const SCRIPT: &str = r#"
unset SUDO_UID SUDO_GID SUDO_USER DEBUGINFOD_URLS
export TMPDIR="$PWD"
echo "was here before"
stty -g > modes
sh -c 'echo $$ > pid; exec "$@"' sh "$@"
echo "exit status $?"
read -r _
"#;

pub struct Terminal {
    dir: TempDir,
}

impl Terminal {
    pub fn top(args: &[&str]) -> Self {
        let terminal = Self { dir: tempfile::tempdir().unwrap() };
        let mut tmux = terminal.tmux();
        tmux.args(["new-session", "-d", "-x", "100", "-y", "30", "sh", "-c", SCRIPT, "sh"]);
        succeed(tmux.arg(profiler_path()).arg("top").args(args));
        terminal
    }

    /// The profiler's working folder.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    fn tmux(&self) -> Command {
        let mut tmux = Command::new("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.dir().join("socket"));
        tmux.current_dir(self.dir()).env("LC_ALL", "C.UTF-8");
        tmux
    }

    pub fn ask(&self, args: &[&str]) -> String {
        String::from_utf8(succeed(self.tmux().args(args)).stdout).unwrap()
    }

    /// Key names, such as `Down`, or text.
    pub fn press(&self, keys: &[&str]) {
        succeed(self.tmux().arg("send-keys").args(keys));
    }

    pub fn pid(&self) -> Pid {
        let text = fs::read_to_string(self.dir().join("pid")).unwrap();
        Pid::from_raw(text.trim().parse().unwrap()).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn screen(&self) -> String {
        self.ask(&["capture-pane", "-p"])
    }

    /// Returns the first screen that passes `test`.
    #[track_caller]
    pub fn wait_until(&self, test: impl Fn(&str) -> bool) -> String {
        let found = eventually(|| Some(self.screen()).filter(|screen| test(screen)));
        let Some(screen) = found else { panic!("the screen stayed:\n{}", self.screen()) };
        screen
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        self.wait_until(|screen| screen.contains(text))
    }

    /// Whether the screen, the cursor and the line discipline are as they were.
    pub fn is_restored(&self) -> bool {
        let tty = self.ask(&["display", "-p", "#{pane_tty}"]);
        let modes = succeed(Command::new("stty").args(["-g", "-F", tty.trim()])).stdout;
        modes == fs::read(self.dir().join("modes")).unwrap()
            && self.ask(&["display", "-p", "#{alternate_on} #{cursor_flag}"]) == "0 1\n"
    }

    /// Waits for the exit, checks the terminal, and returns what is left on it.
    #[track_caller]
    pub fn finish(&self, status: u8) -> String {
        let screen = self.wait_for("exit status");
        assert!(screen.contains(&format!("exit status {status}\n")), "{screen}");
        assert!(self.is_restored(), "{screen}");
        self.ask(&["capture-pane", "-p", "-J", "-S", "-"])
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.tmux().arg("kill-server").output();
    }
}

/// Polls, since a terminal emulator tells nobody when it has drawn.
pub fn eventually<T>(poll: impl Fn() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + Duration::from_secs(60);
    while Instant::now() < deadline {
        if let Some(found) = poll() {
            return Some(found);
        }
        std::thread::sleep(Duration::from_millis(40));
    }
    None
}
