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

impl ProductPlan {
    /// Whether the tile widens or dequantises an operand for plain multiply-adds.
    pub fn widens_in_tile(self) -> bool {
        self.dot.is_none() && self.decodes.contains(&true)
    }
}

/// A dot-product instruction, by what each 32-bit lane of its operands holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dot {
    /// Four `u8` in the first, and four `i8` in the second.
    Bytes,
    /// Four `i8`.
    SignedBytes,
    /// Two `i16`.
    Shorts,
    /// Two `bf16`.
    Bf16,
}

impl Dot {
    /// The steps of the sum in one lane.
    pub fn steps(self) -> usize {
        if matches!(self, Self::Bytes | Self::SignedBytes) { 4 } else { 2 }
    }
}

impl fmt::Display for Dot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bytes => "4 u8 by 4 i8",
            Self::SignedBytes => "4 i8",
            Self::Shorts => "2 i16",
            Self::Bf16 => "2 bf16",
        })
    }
}

/// The dot product of a short run of signed bytes with as many unsigned codes, added to a number.
///
/// Its operands are `i32`: that number, the words with the bytes, and the words with the codes. Each
/// byte of the latter holds `n` codes, low bits first. Those at place `p` in the bytes of word `w`
/// face the four bytes of word `w * n + p`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dots {
    /// The number of products: 16 or 32.
    pub terms: u8,
    /// The width of a code: 2, 4 or 8.
    pub bits: u8,
}

impl Dots {
    /// The number of words with bytes.
    pub fn words(self) -> usize {
        usize::from(self.terms) / 4
    }

    /// The number of words with codes.
    pub fn code_words(self) -> usize {
        self.words() / self.codes_per_byte()
    }

    /// How many codes share a byte.
    pub fn codes_per_byte(self) -> usize {
        8 / usize::from(self.bits)
    }

    /// The word and the shift of the codes that face this word of bytes.
    pub fn facing(self, word: usize) -> (usize, u32) {
        let place = word % self.codes_per_byte();
        (word / self.codes_per_byte(), place as u32 * u32::from(self.bits))
    }

    /// The result for these operands.
    pub(crate) fn apply(self, operands: &[u32]) -> i32 {
        let (bytes, codes) = operands[1..].split_at(self.words());
        let products = bytes.iter().enumerate().flat_map(|(word, bytes)| {
            let (facing, shift) = self.facing(word);
            let pairs = bytes.to_le_bytes().into_iter().zip(codes[facing].to_le_bytes());
            let mask = u8::MAX >> (8 - self.bits);
            pairs.map(move |(byte, code)| i32::from(byte as i8) * i32::from(code >> shift & mask))
        });
        products.fold(operands[0] as i32, i32::wrapping_add)
    }
}
