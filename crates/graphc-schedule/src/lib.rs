//! Decides in what order a graph's work is done, for a [`Target`].
//!
//! [`fuse()`] groups the nodes of a graph into the kernels of a [`fused`] graph. Once their arrays have
//! places in memory they are [`flat`] kernels, and [`schedule()`] turns each into a loop [`tree`].

pub mod flat;
mod fuse;
pub mod fused;
pub mod key_split;
mod product;
mod rewrites;
mod target;
pub mod tree;
mod typical;

pub use fuse::fuse;
pub use product::{Product, block_plan};
pub use rewrites::{Rewrite, schedule};
pub use target::{Isa, Target};
pub use typical::{typical, typical_side};

/// Tells this build of the crate from any other, for stored machine code.
pub const SOURCE_DIGEST: u64 = graphc_digest::of_sources!();

/// The most terms that an `f32` accumulator takes one after another. Each adds a relative error of
/// up to 2⁻²⁴, so this many leave a quarter of the promised 2e-5 for combining accumulators.
pub const LONGEST_CHAIN: usize = 256;

/// An operand that changes from run to run is packed only if this many rows read it.
pub const ROWS_WORTH_PACKING: usize = 12;

/// The largest stride at which whole vectors are loaded and picked apart. Beyond it a gather is quicker.
pub const LARGEST_PICKED_STRIDE: i64 = 4;
