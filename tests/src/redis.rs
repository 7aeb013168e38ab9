//! A real server to record.

use std::process::Command;

use tempfile::TempDir;

use crate::{Running, succeed};

/// It listens only on a socket in its own folder.
pub struct Redis {
    pub server: Running,
    dir: TempDir,
}

impl Redis {
    pub fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut command = Command::new("redis-server");
        command.current_dir(&dir).args(["--port", "0", "--unixsocket", "socket", "--save", ""]);
        let mut server = Running::start(command.args(["--enable-debug-command", "yes"]));
        while !server.read_line().to_lowercase().contains("ready to accept") {}
        Self { server, dir }
    }

    pub fn client(&self, program: &str, args: &str) -> Command {
        let mut client = Command::new(program);
        client.current_dir(&self.dir).args(["-s", "socket"]).args(args.split(' '));
        client
    }

    pub fn ask(&self, command: &str) -> String {
        String::from_utf8(succeed(&mut self.client("redis-cli", command)).stdout).unwrap()
    }
}
