//! The dot products of one step of a product whose operands are quantised in blocks.
//!
//! All rows of the tile take each word in turn, so its codes are unpacked once, and the rows' chains of
//! additions overlap.

use std::ops::Range;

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
        let terms =
            (0..dots.words()).flat_map(|word| (0..points.len()).map(move |row| (word, row)));
        if !code.b.machine.adds_bytes_in_pairs() {
            let fits_signed = code.b.machine.signed_byte_dots && dots.bits < 8;
            let dot = if fits_signed { Dot::SignedBytes } else { Dot::Bytes };
            let mut sums: Vec<_> =
                points.iter().map(|&at| self.value(code, operands[0], at)).collect();
            for (word, row) in terms {
                let [codes, bytes] =
                    self.factors(code, (dots, operands), word, 0..dots.bits, points[row]);
                sums[row] = code.b.dot(dot, codes, bytes, sums[row]);
            }
            return sums;
        }
        let mut sums = None;
        for lowest in (0..dots.bits).step_by(SMALL_CODE_BITS.into()) {
            let (bits, mut pairs) = (lowest..dots.bits.min(lowest + SMALL_CODE_BITS), Vec::new());
            for (word, row) in terms.clone() {
                let [codes, bytes] =
                    self.factors(code, (dots, operands), word, bits.clone(), points[row]);
                let products = code.b.binary(Binary::BytePairs, codes, bytes);
                match pairs.get_mut(row) {
                    Some(so_far) => *so_far = code.b.binary(Binary::AddPairs, *so_far, products),
                    None => pairs.push(products),
                }
            }
            for (row, pairs) in pairs.iter_mut().enumerate() {
                let sum = sums.as_ref().map(|sums: &Vec<Reg>| sums[row]);
                let sum = sum.unwrap_or_else(|| self.value(code, operands[0], points[row]));
                *pairs = code.b.add_both_halves(*pairs, 1 << lowest, sum);
            }
            sums = Some(pairs);
            // The upper half of a code of 8 bits loads all again, as there are no registers to keep it.
            self.values.retain(|(id, _), _| !operands.contains(id));
            code.b.forget_loads();
        }
        sums.expect("a code has bits")
    }

    /// Some `bits` of each of the codes that face a word, moved to the bottom of their bytes, and that word.
    fn factors(
        &mut self,
        code: &mut Code,
        (dots, operands): (Dots, &[ExprId]),
        word: usize,
        bits: Range<u8>,
        point: Point,
    ) -> [Reg; 2] {
        let (own, shift) = dots.facing(word);
        let packed = self.value(code, operands[1 + dots.words() + own], point);
        let mut codes =
            code.b.with(Binary::ShiftRightUnsigned, packed, shift + u32::from(bits.start));
        if bits.len() < 8 {
            codes = code.b.with(Binary::And, codes, 0x0101_0101 * ((1 << bits.len()) - 1));
        }
        [codes, self.value(code, operands[1 + word], point)]
    }
}
