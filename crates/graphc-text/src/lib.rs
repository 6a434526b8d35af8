//! The two forms in which graphc writes a graph down, and reads it back: [`text`] for people, and
//! [`json`] for programs. Both are stored formats, which every later release must read.

pub mod json;
mod literal;
pub mod text;

/// Tells this build of the crate from any other, for stored machine code.
pub const SOURCE_DIGEST: u64 = graphc_digest::of_sources!();
