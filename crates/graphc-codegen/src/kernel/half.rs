//! Conversions between `f32` and the bits of the 16-bit floats, which round to nearest even.

use super::Binary::{Add, And, Mul, Or, ShiftLeft, ShiftRightUnsigned, Sub};
use super::Compare::{AtMost, Less, NotEqual};
use super::{Builder, Reg, Type};

/// An `f32` has this many more fraction bits than an `f16`, and this much more exponent bias.
const EXTRA_BITS: i32 = 13;
const EXTRA_BIAS: i32 = 127 - 15;

impl Builder {
    pub(super) fn bf16_to_f32(&mut self, bits: Reg) -> Reg {
        let bits = self.with(ShiftLeft, bits, 16);
        self.bitcast(bits, Type::F32)
    }

    pub(super) fn f32_to_bf16(&mut self, x: Reg) -> Reg {
        let bits = self.bitcast(x, Type::I32);
        let rounded = self.shift_rounding(bits, 16);
        let (is_nan, nan) = (self.compare(NotEqual, x, x), self.number(bits, 0x7fc0));
        self.select(is_nan, nan, rounded)
    }

    pub(super) fn f16_to_f32(&mut self, bits: Reg) -> Reg {
        let magnitude = self.with(And, bits, 0x7fff);
        let shifted = self.with(ShiftLeft, magnitude, EXTRA_BITS);
        let normal = self.with(Add, shifted, EXTRA_BIAS << 23);
        let special = self.with(Or, shifted, 0x7f80_0000);
        let is_finite = self.compare_with(Less, magnitude, 0x7c00);
        let large = self.select(is_finite, normal, special);

        let units = self.convert(magnitude, Type::F32);
        let subnormal = self.with(Mul, units, 2f64.powi(-24));
        let subnormal = self.bitcast(subnormal, Type::I32);
        let is_subnormal = self.compare_with(Less, magnitude, 0x400);
        let unsigned = self.select(is_subnormal, subnormal, large);

        let sign = self.with(And, bits, 0x8000);
        let sign = self.with(ShiftLeft, sign, 16);
        let signed = self.binary(Or, unsigned, sign);
        self.bitcast(signed, Type::F32)
    }

    pub(super) fn f32_to_f16(&mut self, x: Reg) -> Reg {
        let bits = self.bitcast(x, Type::I32);
        let magnitude = self.with(And, bits, i32::MAX);
        let rebiased = self.with(Sub, magnitude, EXTRA_BIAS << 23);
        let normal = self.shift_rounding(rebiased, EXTRA_BITS);
        let normal = self.with(super::Binary::Min, normal, 0x7c00);

        // Next to 0.5 an `f32` steps by 2⁻²⁴, as a subnormal `f16` does, so the sum does the rounding.
        let unsigned = self.bitcast(magnitude, Type::F32);
        let aligned = self.with(Add, unsigned, 0.5);
        let aligned = self.bitcast(aligned, Type::I32);
        let subnormal = self.with(Sub, aligned, 0.5f32.to_bits());
        let is_subnormal = self.compare_with(Less, magnitude, (EXTRA_BIAS + 1) << 23);
        let number = self.select(is_subnormal, subnormal, normal);

        let (is_number, nan) =
            (self.compare_with(AtMost, magnitude, 0x7f80_0000), self.number(bits, 0x7e00));
        let unsigned = self.select(is_number, number, nan);
        let sign = self.with(ShiftRightUnsigned, bits, 16);
        let sign = self.with(And, sign, 0x8000);
        self.binary(Or, unsigned, sign)
    }

    /// The `f32` next to an `f64` whose last bit is odd, unless one is equal. Rounding that to 16
    /// bits gives what rounding the `f64` would.
    pub(super) fn f64_to_odd_f32(&mut self, x: Reg) -> Reg {
        let nearest = self.convert(x, Type::F32);
        let (bits, back) = (self.bitcast(nearest, Type::I32), self.convert(nearest, Type::F64));
        let (wanted, got) = (self.abs(x), self.abs(back));
        let (overshot, smaller) = (self.compare(Less, wanted, got), self.with(Sub, bits, 1));
        let truncated = self.select(overshot, smaller, bits);
        let (is_inexact, odd) = (self.compare(NotEqual, wanted, got), self.with(Or, truncated, 1));
        let bits = self.select(is_inexact, odd, bits);
        self.bitcast(bits, Type::F32)
    }

    /// The same for a 32-bit integer, given how to `convert` one. A large one keeps of its low byte
    /// only whether that is zero, in the bit above, and so converts exactly.
    pub(super) fn integer_to_odd_f32(
        &mut self,
        x: Reg,
        convert: impl Fn(&mut Self, Reg) -> Reg,
    ) -> Reg {
        let low = self.with(And, x, 0xff);
        let carry = self.with(Add, low, 0xff);
        let odd = self.binary(Or, x, carry);
        let odd = self.with(And, odd, !0xff);
        let [nearest, odd] = [x, odd].map(|whole| convert(self, whole));
        let size = self.abs(nearest);
        let is_exact = self.compare_with(Less, size, 1 << f32::MANTISSA_DIGITS);
        self.select(is_exact, nearest, odd)
    }

    fn shift_rounding(&mut self, bits: Reg, count: i32) -> Reg {
        let kept = self.with(ShiftRightUnsigned, bits, count);
        let is_odd = self.with(And, kept, 1);
        let nearly_half = self.with(Add, bits, (1 << (count - 1)) - 1);
        let carried = self.binary(Add, nearly_half, is_odd);
        self.with(ShiftRightUnsigned, carried, count)
    }
}
