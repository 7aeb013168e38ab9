//! The instructions and fields that the decoders share.

pub use crate::arch::words::{placed, signed_field, words};

pub const NOP: u32 = 0xd503_201f;
pub const LANDING_MARK: u32 = 0xd503_245f;
