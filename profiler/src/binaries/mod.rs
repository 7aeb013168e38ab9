//! Where code comes from: files, the vDSO and JIT compilers. Unwinding and naming both read it.
//!
//! All of it belongs to the profiled processes, so none of it is trusted.

mod codes;
mod dynamic;
pub mod elf;
mod embedded;
mod file;
mod finder;
pub mod frames;
pub mod gopclntab;
mod jit;
mod layout;
mod mapped;
mod memory;
mod panics;
mod place;
mod root;
mod stall;
mod status;
pub mod worker;

use std::sync::Arc;

pub use codes::{CodeNews, KnownCode};
pub use dynamic::Dynamic;
pub use file::CodeFile;
pub use finder::{Backing, Finder, MovedCode, Whereabouts};
pub use jit::JitProcess;
pub use layout::Layout;
pub use mapped::Mapped;
pub use memory::LiveMemory;
pub use panics::contain_panic;
pub use place::Place;
pub use profiler_common::frame::CodeId;
pub use root::{Root, open_regular};
pub use status::{Device, Stamp, Status};

/// Code is mapped in multiples of this size, whatever the size of a page.
pub const PAGE_BYTES: u64 = 4096;

#[derive(Clone)]
pub struct Code {
    pub id: CodeId,
    pub contents: Contents,
}

impl Code {
    pub fn file(&self) -> Option<&Arc<CodeFile>> {
        if let Contents::File(file) = &self.contents { Some(file) } else { None }
    }
}

#[derive(Clone)]
pub enum Contents {
    /// A file, or the vDSO.
    File(Arc<CodeFile>),
    /// A file that was out of reach by the time it was needed. This was its path.
    Unreachable(Arc<std::path::Path>),
    /// A process's anonymous executable memory.
    Jit(Arc<JitProcess>),
}
