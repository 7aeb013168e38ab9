//! What the two sides share about each language runtime.

pub mod python;
