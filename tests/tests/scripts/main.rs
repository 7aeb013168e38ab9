//! The frames of Ruby, PHP and Perl, from processes that were given no flag and are never paused.
//!
//! `cargo xtask runtimes` prints the variables that choose the builds; the default is Debian's.

mod bad_input;
mod places;
mod programs;
mod shapes;
mod shares;
mod shop;
mod stacks;
mod waiting;
