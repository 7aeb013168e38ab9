//! Where code comes from: files, the vDSO and JIT compilers. Unwinding and naming both read it.
//!
//! All of it belongs to the profiled processes, so none of it is trusted.

mod device;
pub mod elf;
mod file;
pub mod frames;
pub mod gopclntab;
mod jit;
mod layout;
mod mapped;
mod root;
mod status;
pub mod watchdog;

use std::sync::Arc;

pub use device::Device;
pub use file::CodeFile;
pub use jit::JitProcess;
pub use layout::Layout;
pub use mapped::Mapped;
pub use root::{Root, open_regular};
pub use status::{Stamp, Status};

/// Never reused within a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CodeId(pub u32);

#[derive(Clone)]
pub struct Code {
    pub id: CodeId,
    pub source: Source,
}

#[derive(Clone)]
pub enum Source {
    /// A file, or the vDSO.
    File(Arc<CodeFile>),
    /// A file that was out of reach by the time it was needed. This was its path.
    Unreachable(Arc<std::path::Path>),
    /// A process's anonymous executable memory.
    Jit(Arc<JitProcess>),
}
