//! Conversions between `f32` and the bits of the 16-bit floats, which round to nearest even.

use graphc_tensor::ScalarType;

use super::Binary::{Add, And, Min, Mul, Or, ShiftLeft, ShiftRightUnsigned, Sub};
use super::Compare::{AtMost, Less, NotEqual};
use super::{Builder, Inst, Reg, Type, Unary};

/// An `f32` has this many more fraction bits than an `f16`, and this much more exponent bias.
const EXTRA_BITS: i32 = 13;
const EXTRA_BIAS: i32 = 127 - 15;

impl Builder {
    /// The `f16` or `bf16` that is nearest to an `F32`, as an `F32`.
    pub(super) fn round_to_16_bits(&mut self, ty: ScalarType, x: Reg) -> Reg {
        let rounded = if ty == ScalarType::F16 && self.machine.converts_f16() {
            self.unary(Unary::RoundToF16, x)
        } else {
            let bits = self.encode(ty, x);
            self.decode(ty, bits)
        };
        if !self.is_variable(x) {
            self.unrounded.insert((rounded, ty), x);
        }
        rounded
    }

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
        if self.machine.converts_f16() {
            return self.push(Type::F32, Inst::Unary(Unary::DecodeF16, bits));
        }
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
        if self.machine.converts_f16() {
            return self.push(Type::I32, Inst::Unary(Unary::EncodeF16, x));
        }
        let bits = self.bitcast(x, Type::I32);
        let magnitude = self.with(And, bits, i32::MAX);
        let rebiased = self.with(Sub, magnitude, EXTRA_BIAS << 23);
        let normal = self.shift_rounding(rebiased, EXTRA_BITS);
        let normal = self.with(Min, normal, 0x7c00);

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

    /// `bits >> count`, rounded to nearest even.
    fn shift_rounding(&mut self, bits: Reg, count: i32) -> Reg {
        let kept = self.with(ShiftRightUnsigned, bits, count);
        let is_odd = self.with(And, kept, 1);
        let nearly_half = self.with(Add, bits, (1 << (count - 1)) - 1);
        let carried = self.binary(Add, nearly_half, is_odd);
        self.with(ShiftRightUnsigned, carried, count)
    }
}
