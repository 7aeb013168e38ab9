//! Judges folded stacks by the same rules, whichever tool wrote them.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::Result;

/// Frames at the bottom of a thread or of the dynamic loader.
const ROOTS: [&str; 8] = [
    "_start",
    "__libc_start_main",
    "__libc_start_main_impl",
    "__libc_start_call_main",
    "start_thread",
    "__clone3",
    "_dl_start",
    "_dl_start_user",
];
/// Under these the process has no user stack to find.
const BETWEEN_PROGRAMS: [&str; 3] = ["do_exit", "bprm_execve", "ret_from_fork"];

pub struct Stack<'a>(&'a str);

impl Stack<'_> {
    fn frames(&self) -> impl Iterator<Item = &str> {
        self.0.split(';').skip(1).map(|frame| frame.split(['@', '(']).next().unwrap_or(frame)).map(
            |frame| {
                ["_[k]", "_[i]", "_k"]
                    .iter()
                    .find_map(|tag| frame.strip_suffix(tag))
                    .unwrap_or(frame)
            },
        )
    }

    pub fn count(&self, names: &[&str]) -> usize {
        self.frames().filter(|frame| names.contains(frame)).count()
    }

    pub fn count_in_script(&self, function: &str, file: &str) -> usize {
        let wanted = format!("{function} ({file})_[j]");
        self.0.split(';').filter(|&frame| frame == wanted).count()
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.0.contains(text)
    }

    pub fn is_of(&self, comm: &str) -> bool {
        self.0.starts_with(comm)
    }

    pub fn reaches_root(&self) -> bool {
        self.count(&ROOTS) + self.count(&BETWEEN_PROGRAMS) > 0 && !self.0.contains("[truncated")
    }

    pub fn is_named(&self) -> bool {
        !self.frames().any(|frame| frame.contains("+0x") || frame.starts_with(['[', '0']))
    }
}

/// The percentage of the samples `among` some stacks that are `good`; zero if there are none.
pub fn percent(
    folded: &Path,
    among: impl Fn(&Stack) -> bool,
    good: impl Fn(&Stack) -> bool,
) -> Result<f64> {
    let (mut all, mut passing) = (0.0, 0.0);
    for line in BufReader::new(File::open(folded)?).split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        let Some((frames, count)) = line.rsplit_once(' ') else { continue };
        let (stack, count) = (Stack(frames), count.parse::<f64>()?);
        if among(&stack) {
            all += count;
            passing += if good(&stack) { count } else { 0.0 };
        }
    }
    Ok(if all > 0.0 { 100.0 * passing / all } else { 0.0 })
}
