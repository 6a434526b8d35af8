//! The dot products of one step of a product whose operands are quantised in blocks.
//!
//! All rows of the tile take each word in turn, so its codes are unpacked once, and the rows' chains of
//! additions overlap.

use graphc_ir::{Dot, Dots};
use graphc_schedule::fused::ExprId;

use super::{Point, Tile};
use crate::kernel::{Binary, Reg};
use crate::lower::indices::Code;

/// With codes of up to this many bits, 16 products with bytes add up in 16 bits.
const SMALL_CODE_BITS: u8 = 4;

impl Tile<'_> {
    /// The result for each of these points, which lie in one column.
    pub(super) fn dots(
        &mut self,
        code: &mut Code,
        dots: Dots,
        operands: &[ExprId],
        points: &[Point],
    ) -> Vec<Reg> {
        let (bytes, codes) = operands[1..].split_at(dots.words());
        // The codes that face one word, or `bits` bits of each from the `lowest` on.
        let facing = |tile: &mut Self, code: &mut Code, word: usize, (lowest, bits): (u8, u8)| {
            let (own, shift) = dots.facing(word);
            let packed = tile.value(code, codes[own], points[0]);
            let shifted =
                code.b.with(Binary::ShiftRightUnsigned, packed, shift + u32::from(lowest));
            match bits {
                8 => shifted,
                _ => code.b.with(Binary::And, shifted, 0x0101_0101 * ((1 << bits) - 1)),
            }
        };
        let mut sums: Vec<Option<Reg>> = vec![None; points.len()];
        let mut so_far =
            |tile: &mut Self, code: &mut Code, row: usize, next: &dyn Fn(&mut Code, Reg) -> Reg| {
                let sum = sums[row].unwrap_or_else(|| tile.value(code, operands[0], points[row]));
                sums[row] = Some(next(code, sum));
            };
        if code.b.machine.byte_dots {
            for (word, &bytes) in bytes.iter().enumerate() {
                let codes = facing(self, code, word, (0, dots.bits));
                for (row, &point) in points.iter().enumerate() {
                    let bytes = self.value(code, bytes, point);
                    so_far(self, code, row, &|code, sum| code.b.dot(Dot::Bytes, codes, bytes, sum));
                }
            }
            return sums.into_iter().flatten().collect();
        }
        for lowest in (0..dots.bits).step_by(SMALL_CODE_BITS.into()) {
            let mut pairs: Vec<Option<Reg>> = vec![None; points.len()];
            for (word, &bytes) in bytes.iter().enumerate() {
                let codes = facing(self, code, word, (lowest, dots.bits.min(SMALL_CODE_BITS)));
                for (pairs, &point) in pairs.iter_mut().zip(points) {
                    let own = self.value(code, bytes, point);
                    let new = code.b.binary(Binary::BytePairs, codes, own);
                    *pairs =
                        Some(pairs.map_or(new, |old| code.b.binary(Binary::AddPairs, old, new)));
                }
            }
            for (row, pairs) in pairs.into_iter().flatten().enumerate() {
                so_far(self, code, row, &|code, sum| {
                    code.b.add_both_halves(pairs, 1 << lowest, sum)
                });
            }
            // The other half of a byte's bits loads all again, as there are no registers to keep it.
            self.values.retain(|(id, _), _| !operands.contains(id));
            code.b.forget_loads();
        }
        sums.into_iter().flatten().collect()
    }
}
