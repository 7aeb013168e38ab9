//! The name of the file that each process runs. The process's own name is no guide: it is cut at 15
//! bytes, comes from the link or script that was run, and can be changed.

use std::fs;
use std::sync::Arc;

use foldhash::HashMap;

use crate::profile::{Profile, StackId, Thread, file_name};

/// The key is a pid and a process's name, since one pid can run several programs in a window.
pub struct Executables(HashMap<(u32, Arc<str>), String>);

impl Executables {
    pub fn of(window: &Profile) -> Self {
        let mut names = HashMap::default();
        // The stacks come first, since they outlast the process.
        for sample in &window.samples {
            let thread = &window[sample.thread];
            if thread.pid == thread.tid
                && let Some(name) = entry_file(window, sample.stack)
            {
                names.entry(key(thread)).or_insert_with(|| name.to_owned());
            }
        }
        for thread in &window.threads {
            names.entry(key(thread)).or_insert_with(|| running_file(thread).unwrap_or_default());
        }
        Self(names)
    }

    /// The name is empty for a kernel thread, and where it is not known.
    pub fn name(&self, thread: &Thread) -> &str {
        self.0.get(&key(thread)).map_or("", String::as_str)
    }
}

fn key(thread: &Thread) -> (u32, Arc<str>) {
    (thread.pid, thread.comm.clone())
}

/// A main thread's whole stack starts in the executable, unless the loader is still at work.
fn entry_file(window: &Profile, stack: StackId) -> Option<&str> {
    let path = &window[window[*window[stack].first()?].binary?].path;
    Some(file_name(path)).filter(|name| path.starts_with('/') && !name.contains(".so"))
}

fn running_file(thread: &Thread) -> Option<String> {
    let path = fs::read_link(format!("/proc/{}/exe", thread.pid)).ok()?;
    // The name is read second, so that an exec or a new holder of the pid shows.
    let comm = fs::read(format!("/proc/{}/comm", thread.pid)).ok()?;
    let is_same = String::from_utf8_lossy(&comm).strip_suffix('\n') == Some(&thread.comm);
    let name = path.file_name().filter(|_| is_same)?.to_string_lossy();
    Some(name.strip_suffix(" (deleted)").unwrap_or(&name).to_owned())
}
