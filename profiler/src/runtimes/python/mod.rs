//! CPython.

mod code_ranges;
pub mod detect;
mod layouts;
pub mod lines;
pub mod qualified;
mod symbols;
#[cfg(test)]
mod tests;
mod tokens;
mod version;
