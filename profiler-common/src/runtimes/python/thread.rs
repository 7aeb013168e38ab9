//! Finds the current thread's `PyThreadState`.
//!
//! Each interpreter lists its threads' states, and each state has its thread's `pthread_self`. So
//! the search needs nothing of the C library's own layout, and works without the GIL.

use bytemuck::{Pod, Zeroable};

use super::Instance;
use crate::arch::is_pthread;
use crate::mix;
use crate::runtimes::{Process, Workspace, read_word};
use crate::stack::Stack;

const REMEMBERED_THREADS: usize = 64;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Search {
    /// The state to look at next, or 0 to go on to `next_interpreter`.
    state: u64,
    next_interpreter: u64,
    interpreters_searched: u64,
    /// Tells this thread, with these interpreters, from any other.
    tag: u64,
    /// The states that were found lately, each after its tag.
    remembered: [[u64; 2]; REMEMBERED_THREADS],
}

impl Search {
    #[inline(always)]
    fn slot(&mut self) -> &mut [u64; 2] {
        &mut self.remembered[self.tag as usize % REMEMBERED_THREADS]
    }
}

#[inline(always)]
pub fn start(workspace: &mut Workspace, process: &mut impl Process) -> bool {
    let (instance, search) =
        (Instance::of(&workspace.description.words), &mut workspace.python.search);
    let Some(newest) = read_word(process, instance.runtime, instance.layout.runtime_interpreters)
    else {
        return false;
    };
    search.tag = mix(mix(workspace.report.program.key, workspace.thread_pointer), newest);
    let [tag, state] = *search.slot();
    search.state = if tag == search.tag { state } else { 0 };
    (search.next_interpreter, search.interpreters_searched) = (newest, 0);
    true
}

/// A state that led to a bad frame may have been freed.
#[inline(always)]
pub fn forget(workspace: &mut Workspace) {
    *workspace.python.search.slot() = [0, 0];
}

/// Looks at one interpreter or one state. Returns false if there are no more.
#[inline(never)]
pub fn search(workspace: &mut Workspace, stack: &mut Stack, process: &mut impl Process) -> bool {
    let (instance, cursor) = (Instance::of(&workspace.description.words), &mut workspace.python);
    let (layout, search, fields) = (&instance.layout, &mut cursor.search, &mut cursor.fields);
    let state = core::mem::take(&mut search.state);
    if state == 0 {
        let interpreter = search.next_interpreter;
        if interpreter == 0 {
            return false;
        }
        search.state = read_word(process, interpreter, layout.interpreter_threads).unwrap_or(0);
        search.next_interpreter =
            read_word(process, interpreter, layout.interpreter_next).unwrap_or(0);
        search.interpreters_searched += 1;
        return true;
    }
    if fields.read(process, state, instance.thread_bytes).is_err() {
        return true;
    }
    // A state that was only remembered may be in no list by now.
    if search.interpreters_searched != 0 {
        search.state = fields.at(layout.thread_next);
    }
    if !is_pthread(fields.at(layout.thread_id), workspace.thread_pointer) {
        return true;
    }

    // With several interpreters, a thread can be in a different one at each sample.
    if search.interpreters_searched == 1 && search.next_interpreter == 0 {
        *search.slot() = [search.tag, state];
    }
    let (first, has_c_frame) = (fields.at(layout.thread_frame), matches!(layout.minor, 11 | 12));
    cursor.frame = if has_c_frame {
        read_word(process, first, layout.cframe_frame).unwrap_or(0)
    } else {
        first
    };
    cursor.lacks_anchor = (!has_c_frame).into();
    if has_c_frame && cursor.frame != 0 {
        stack.set_anchor(first);
    }
    true
}
