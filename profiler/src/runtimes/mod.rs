//! Language runtimes, whose functions appear among the native frames.

pub mod python;
