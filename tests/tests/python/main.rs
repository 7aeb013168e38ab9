//! Python's frames, from processes that were given no flag and are never paused.
//!
//! `cargo xtask runtimes` prints the variables that choose the Pythons; the default is Debian's.

mod bad_input;
mod installations;
mod interpreter;
mod names;
mod peers;
mod shapes;
mod shares;
mod stacks;
mod views;
mod waiting;
