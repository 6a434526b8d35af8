//! Turns the packed codes of quantised weights into floats, with no shift and no conversion.
//!
//! A code that starts at bit `k` of a float whose exponent is `23 - k` adds its own value to that float:
//!
//! ```text
//! f32((x >> k & mask) - zero_point) = from_bits(x & mask << k | 2^(23-k)) - (2^(23-k) + zero_point)
//! ```
//!
//! All codes of a byte share one instruction that sets every bit of the exponent, and each one's mask then
//! keeps those that it needs. The subtrahend changes only from block to block.

use graphc_tensor::ScalarType;

use super::Binary::{Add, And, Or, ShiftRight, ShiftRightUnsigned, Sub};
use super::{Builder, Reg, Type};

const FRACTION_BITS: u64 = 23;

impl Builder {
    /// `x` as an `F32`, if it is a few bits of a byte, perhaps less a byte.
    pub(super) fn code_as_float(&mut self, x: Reg) -> Option<Reg> {
        let (code, zero_point) = self.operands_of(Sub, x).unwrap_or_else(|| (x, self.number(x, 0)));
        let (shifted, mask) = self.with_constant(And, code)?;
        let shifts = [ShiftRight, ShiftRightUnsigned].map(|op| self.with_constant(op, shifted));
        let (byte, shift) = shifts.into_iter().flatten().next().unwrap_or((shifted, 0));
        if !self.is_byte(byte) || !self.is_byte(zero_point) || shift >= 8 || mask >= 1 << 8 {
            return None;
        }
        let base = (1 << (FRACTION_BITS - shift)) as f32;
        let marked = self.with(Or, byte, f32::INFINITY.to_bits());
        let kept = self.with(And, marked, base.to_bits() | (mask << shift) as u32);
        let subtrahend = match self.constant_of(zero_point) {
            Some(known) => self.constant(Type::F32, (base + known as f32).to_bits().into()),
            None => {
                let zero_point = self.convert(zero_point, Type::F32);
                self.with(Add, zero_point, base)
            }
        };
        let sum = self.bitcast(kept, Type::F32);
        Some(self.binary(Sub, sum, subtrahend))
    }

    fn is_byte(&self, x: Reg) -> bool {
        self.loaded_element(x) == Some(ScalarType::U8)
            || self.constant_of(x).is_some_and(|x| x < 1 << 8)
    }
}
