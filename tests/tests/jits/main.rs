//! Java's and Node's frames, from processes that were given no flag and are never paused.
//!
//! `cargo xtask runtimes` prints the variables that choose the versions; the default is the
//! machine's own.

mod java;
mod node;
mod shares;
mod support;
