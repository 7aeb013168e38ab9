//! CPython.

mod layout;

pub use layout::Layout;
