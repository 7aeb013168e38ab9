//! Writes a profile in each format.

pub mod annotated;
mod callers;
pub mod calls;
mod destination;
pub mod diff;
mod embed;
mod folded;
mod format;
pub mod html;
mod outputs;
pub mod pprof;
pub mod rescue;
pub mod source;
mod speedscope;
pub mod svg;
pub mod text;
pub mod waits;

pub use destination::{Destination, check_room};
pub use format::Format;
pub use outputs::{OutputRequest, Outputs};
