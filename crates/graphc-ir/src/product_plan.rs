//! How a matrix product or a convolution is computed. The layout pass decides that once, packs the
//! operands to match, and leaves the plan on the node for fusion and scheduling to follow.

use std::fmt;

/// The register tile of one product, and how it reads its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProductPlan {
    /// The tile's width in vectors, which is also that of a panel of the packed operand.
    pub vectors: usize,
    /// The most rows for which the tile has registers.
    pub most_rows: usize,
    /// The instruction that takes several steps of the sum at once, if the operands are packed for it.
    pub dot: Option<Dot>,
    /// For each operand, whether it is stored narrow or quantised. The tile then computes the maps
    /// between the stored array and the product.
    pub decodes: [bool; 2],
}

/// A dot-product instruction, by what each 32-bit lane of its operands holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dot {
    /// Four `u8` in the first, and four `i8` in the second.
    Bytes,
    /// Two `i16`.
    Shorts,
    /// Two `bf16`.
    Bf16,
}

impl Dot {
    /// The steps of the sum in one lane.
    pub fn steps(self) -> usize {
        if self == Self::Bytes { 4 } else { 2 }
    }
}

impl fmt::Display for Dot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bytes => "4 u8 by 4 i8",
            Self::Shorts => "2 i16",
            Self::Bf16 => "2 bf16",
        })
    }
}
