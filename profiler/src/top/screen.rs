//! Takes the terminal over, and gives it back however the program ends.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Stdout};
use std::mem::ManuallyDrop;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event};
use ratatui::crossterm::terminal::{self as tty, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use ratatui::{Frame, Terminal};
use rustix::process::{Signal, getpid, kill_process};
use tokio::sync::mpsc;

use crate::terminal;

/// Whether the terminal is ours. A panic on any thread gives it back.
static IS_TAKEN: Mutex<bool> = Mutex::new(false);

/// Whether there is a screen to draw on, and a keyboard to go with it.
pub fn has_terminal() -> bool {
    io::stdout().is_terminal()
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
        && (io::stdin().is_terminal() || File::open("/dev/tty").is_ok())
}

/// Returns a channel of key presses and resizes. The channel closes if the terminal does.
pub fn events() -> io::Result<mpsc::UnboundedReceiver<Event>> {
    let (sender, receiver) = mpsc::unbounded_channel();
    std::thread::Builder::new().spawn(move || {
        while let Ok(event) = event::read()
            && sender.send(event).is_ok()
        {}
    })?;
    Ok(receiver)
}

pub struct Screen {
    /// ratatui's `drop` panics if the terminal has closed, so `give_back` does that work instead.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
}

impl Screen {
    pub fn enter() -> io::Result<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                give_back();
                report(panic);
            }));
        });
        let terminal = Terminal::new(CrosstermBackend::new(BufWriter::new(io::stdout())))?;
        let screen = Self { terminal: ManuallyDrop::new(terminal) };
        take()?;
        Ok(screen)
    }

    pub fn draw(&mut self, render: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        // A panic on another thread gave the terminal back, and the program has survived it.
        if !*is_taken() {
            take()?;
            self.clear()?;
        }
        self.terminal.draw(render).map(drop)
    }

    /// Makes the next drawing a full one.
    pub fn clear(&mut self) -> io::Result<()> {
        // `Terminal::clear` asks where the cursor is, and the thread that reads keys would take
        // the answer.
        let size = self.terminal.size()?;
        self.terminal.resize(size.into())
    }

    /// Stops the process, as Ctrl-Z does. Once it resumes, the next drawing takes the terminal.
    pub fn suspend(&mut self) -> io::Result<()> {
        give_back();
        Ok(kill_process(getpid(), Signal::STOP)?)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

fn is_taken() -> MutexGuard<'static, bool> {
    IS_TAKEN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn take() -> io::Result<()> {
    *is_taken() = true;
    terminal::hold_messages();
    tty::enable_raw_mode()?;
    execute!(io::stdout(), EnterAlternateScreen, tty::Clear(tty::ClearType::All))
}

fn give_back() {
    if std::mem::take(&mut *is_taken()) {
        // These calls fail only if the terminal has closed.
        let _ = execute!(io::stdout(), LeaveAlternateScreen, cursor::Show);
        let _ = tty::disable_raw_mode();
        terminal::release_messages();
    }
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    const IN_TERMINAL: &str = "PROFILER_TEST_IN_TERMINAL";

    /// No input makes the real binary panic, so this test runs itself in a pseudo-terminal.
    #[test]
    fn a_panic_restores_the_terminal_before_it_speaks() {
        if std::env::var_os(IN_TERMINAL).is_some() {
            let _screen = Screen::enter().unwrap();
            panic!("on purpose");
        }
        let name = std::thread::current().name().unwrap().to_owned();
        let mut script = Command::new("script")
            .args(["-qc", r#""$TEST" --exact "$NAME" --nocapture; stty -a"#, "/dev/null"])
            .envs([(IN_TERMINAL, "1"), ("NAME", &name), ("SHELL", "/bin/sh")])
            .env("TEST", std::env::current_exe().unwrap())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let _open_keyboard = script.stdin.take();
        let output = String::from_utf8(script.wait_with_output().unwrap().stdout).unwrap();
        let mut rest = output.as_str();
        for expected in ["\x1b[?1049h", "\x1b[?1049l", "\x1b[?25h", "on purpose", " icanon"] {
            rest =
                rest.split_once(expected).unwrap_or_else(|| panic!("{expected:?}: {output:?}")).1;
        }
    }
}
