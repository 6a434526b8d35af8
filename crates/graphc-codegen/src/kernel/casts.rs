//! Conversions between types. What a machine has no instruction for is spelled out in simpler ones.

use graphc_tensor::ScalarType;

use super::Binary::{Add, And, Max, Min, Mul, Or, ShiftLeft, ShiftRightUnsigned, Sub, Xor};
use super::Compare::{Less, NotEqual};
use super::{Builder, Inst, Reg, Type, Unary};

/// The last place of an `f64` near this is worth 1. So the sum of this and a whole number under
/// `2⁵¹` in size has that number in its low bits, in two's complement.
const WHOLE_IN_LOW_BITS: f64 = (3u64 << 51) as f64;

/// The same for an `f32` and a number under `2²²`.
const WHOLE_IN_LOW_BITS_F32: f32 = (3u32 << 22) as f32;

const TWO_TO_32: f64 = (1u64 << 32) as f64;

impl Builder {
    /// The same number as a `to`, with integers signed. A float is rounded towards zero, and must be
    /// in the integer's range. An `INDEX` is made from the first lane, and fills all lanes.
    pub(crate) fn convert(&mut self, x: Reg, to: Type) -> Reg {
        let (from, is_vector) = (self.ty(x), self.machine.lanes > 1);
        match (from, to, self.constant_of(x)) {
            _ if from == to => x,
            (Type::INDEX, Type::I32 | Type::I64, Some(bits)) => self.constant(to, bits),
            (Type::I32, Type::F32, _) if let Some(float) = self.code_as_float(x) => float,
            (Type::I64, Type::F32, _) => self.long_to_f32(x, ScalarType::I64),
            (Type::F32, Type::I64, _) => {
                let double = self.convert(x, Type::F64);
                self.convert(double, to)
            }
            (Type::F64, Type::I32, _) if is_vector => {
                let long = self.truncate_to_small_i64(x);
                self.convert(long, to)
            }
            (Type::I64, Type::F64, _) if !self.machine.converts_i64() => {
                self.long_to_f64(x, ScalarType::I64)
            }
            (Type::F64, Type::I64, _) if !self.machine.converts_i64() => self.f64_to_i64(x),
            _ => self.push(to, Inst::Unary(Unary::Convert, x)),
        }
    }

    /// The graph's cast, by the rules of [`ScalarType::encode`].
    pub(super) fn cast(&mut self, x: Reg, from: ScalarType, to: ScalarType) -> Reg {
        use ScalarType::{BF16, Bool, F16, F32, F64, I64, U32, U64};
        let held = Type::of(to);
        match (from, to) {
            _ if from == to => x,
            (_, Bool) => self.compare_with(NotEqual, x, 0),
            (Bool, _) => {
                let [one, zero] = [1, 0].map(|number| self.literal(to, to.encode(number.into())));
                self.select(x, one, zero)
            }
            (_, F16 | BF16) => {
                let single = if from.bits() == 64 {
                    let double = self.cast(x, from, F64);
                    self.f64_to_odd_f32(double)
                } else if to == BF16 && from.is_integer() && from.bits() == 32 {
                    self.integer_to_odd_float(x, |b, x| b.cast(x, from, F32))
                } else {
                    self.cast(x, from, F32)
                };
                self.round_to_16_bits(to, single)
            }
            _ if from.is_float() && to.is_integer() => self.float_to_integer(x, to),
            (U32, F32) => {
                let parts = [self.with(ShiftRightUnsigned, x, 16), self.with(And, x, 0xffff)];
                let [high, low] = parts.map(|part| self.convert(part, held));
                let scale = self.number(high, 1 << 16);
                self.mul_add(high, scale, low)
            }
            (U32, F64) => {
                let lowered = self.with(Xor, x, i32::MIN);
                let lowered = self.convert(lowered, held);
                self.with(Sub, lowered, i32::MIN)
            }
            (U32, I64 | U64) => {
                let extended = self.convert(x, held);
                self.with(And, extended, u32::MAX)
            }
            (U64, F32) => self.long_to_f32(x, from),
            (U64, F64) => self.long_to_f64(x, from),
            _ => {
                let converted = self.convert(x, held);
                self.wrap(to, converted)
            }
        }
    }

    /// `cast(round(x / step) + zero_point, to)` for an `F32`, a byte `to` and a step of an ordinary size.
    ///
    /// It is the same number without a division. A product with the rounded reciprocal, corrected once
    /// by its exact remainder, is IEEE's quotient (Brisebarre, Muller and Raina, 2004).
    pub(crate) fn quantize(&mut self, x: Reg, step: f32, zero_point: i32, to: ScalarType) -> Reg {
        let (least, most) = to.integer_range();
        let input_for = |result: i128| (result as f64 - f64::from(zero_point)) * f64::from(step);
        let x = self.raised(x, input_for(least), input_for(0));
        let x = self.with(Min, x, input_for(most));
        let (reciprocal, negated_step) = (self.number(x, step.recip()), self.number(x, -step));
        let estimate = self.binary(Mul, x, reciprocal);
        let remainder = self.mul_add(estimate, negated_step, x);
        let quotient = self.mul_add(remainder, reciprocal, estimate);
        let rounded = self.with(Add, quotient, WHOLE_IN_LOW_BITS_F32);
        let bits = self.bitcast(rounded, Type::I32);
        self.with(Add, bits, zero_point - WHOLE_IN_LOW_BITS_F32.to_bits() as i32)
    }

    /// `x`, raised to `least`, and with `for_nan` in the place of NaN.
    fn raised(&mut self, mut x: Reg, least: f64, for_nan: f64) -> Reg {
        if for_nan != least {
            let (is_nan, for_nan) = (self.compare(NotEqual, x, x), self.number(x, for_nan));
            x = self.select(is_nan, for_nan, x);
        }
        self.with(Max, x, least)
    }

    /// Rounds towards zero and saturates. NaN gives 0.
    fn float_to_integer(&mut self, x: Reg, to: ScalarType) -> Reg {
        let (held, (least, most)) = (Type::of(to), to.integer_range());
        let (x, zero) = (self.raised(x, least as f64, 0.0), self.number(x, 0));
        if to.bits() < 32 {
            let x = self.with(Min, x, most as f64);
            return self.convert(x, held);
        }
        let is_in_range = self.compare_with(Less, x, (most + 1) as f64);
        let x = self.select(is_in_range, x, zero);
        let converted = if to.is_signed() {
            self.convert(x, held)
        } else {
            // The upper half of the range is moved to the negative numbers, which have its bits.
            let is_low = self.compare_with(Less, x, (most / 2 + 1) as f64);
            let moved = self.with(Sub, x, (most + 1) as f64);
            let whole = self.unary(Unary::Floor, moved);
            let signed = self.select(is_low, x, whole);
            self.convert(signed, held)
        };
        let most = self.constant(held, most as u64);
        self.select(is_in_range, converted, most)
    }

    /// An `I64` under `2⁵¹` in size as an `F64`.
    pub(super) fn small_i64_to_f64(&mut self, x: Reg) -> Reg {
        let offset = self.constant(Type::I64, WHOLE_IN_LOW_BITS.to_bits());
        let bits = self.binary(Add, x, offset);
        let sum = self.bitcast(bits, Type::F64);
        self.with(Sub, sum, WHOLE_IN_LOW_BITS)
    }

    /// The whole part of an `F64` under `2⁵¹` in size, as an `I64`.
    pub(super) fn truncate_to_small_i64(&mut self, x: Reg) -> Reg {
        let whole = self.unary(Unary::Trunc, x);
        self.whole_to_small_i64(whole)
    }

    fn whole_to_small_i64(&mut self, whole: Reg) -> Reg {
        let sum = self.with(Add, whole, WHOLE_IN_LOW_BITS);
        let bits = self.bitcast(sum, Type::I64);
        let offset = self.constant(Type::I64, WHOLE_IN_LOW_BITS.to_bits());
        self.binary(Sub, bits, offset)
    }

    /// Converts the upper and the lower 32 bits apart, which is exact.
    fn f64_to_i64(&mut self, x: Reg) -> Reg {
        let whole = self.unary(Unary::Trunc, x);
        let upper = self.with(Mul, whole, 1.0 / TWO_TO_32);
        let (upper, scale) = (self.unary(Unary::Floor, upper), self.number(x, -TWO_TO_32));
        let lower = self.mul_add(upper, scale, whole);
        let [upper, lower] = [upper, lower].map(|part| self.whole_to_small_i64(part));
        let upper = self.with(ShiftLeft, upper, 32);
        self.binary(Or, upper, lower)
    }

    /// An `i64` or a `u64` as an `F64`. The upper and the lower 32 bits are converted exactly, so
    /// only their sum rounds.
    fn long_to_f64(&mut self, x: Reg, from: ScalarType) -> Reg {
        // Flipping the sign bit adds 2⁶³, which makes a signed number unsigned.
        let added = if from.is_signed() { 1u64 << 63 } else { 0 };
        let sign = self.constant(Type::I64, added);
        let unsigned = self.binary(Xor, x, sign);
        let upper = self.with(ShiftRightUnsigned, unsigned, 32);
        let lower = self.with(And, x, u32::MAX);
        // The last places of these powers are worth 2³² and 1.
        let (upper_base, lower_base) = (2f64.powi(84), 2f64.powi(52));
        let [upper, lower] = [(upper, upper_base), (lower, lower_base)].map(|(bits, base)| {
            let base = self.constant(Type::I64, base.to_bits());
            let sum = self.binary(Or, bits, base);
            self.bitcast(sum, Type::F64)
        });
        let upper = self.with(Sub, upper, upper_base + added as f64 + lower_base);
        self.binary(Add, upper, lower)
    }

    fn long_to_f32(&mut self, x: Reg, from: ScalarType) -> Reg {
        let double = self.integer_to_odd_float(x, |b, x| b.cast(x, from, ScalarType::F64));
        self.convert(double, Type::F32)
    }

    /// An `F64` as an `F32`, rounded to odd: of the two neighbours of an inexact result, the one
    /// whose last bit is set. Rounding that again, to 16 bits, gives what one rounding would.
    fn f64_to_odd_f32(&mut self, x: Reg) -> Reg {
        let nearest = self.convert(x, Type::F32);
        let (bits, back) = (self.bitcast(nearest, Type::I32), self.convert(nearest, Type::F64));
        let (wanted, got) = (self.abs(x), self.abs(back));
        let (overshot, smaller) = (self.compare(Less, wanted, got), self.with(Sub, bits, 1));
        let truncated = self.select(overshot, smaller, bits);
        let (is_inexact, odd) = (self.compare(NotEqual, wanted, got), self.with(Or, truncated, 1));
        let bits = self.select(is_inexact, odd, bits);
        self.bitcast(bits, Type::F32)
    }

    /// An integer as the float of its own width, rounded to odd, given how to `convert` it to
    /// nearest. If it has too many digits, its low bits are cleared, and the bit above them is set
    /// if any of them was. What remains converts exactly.
    fn integer_to_odd_float(&mut self, x: Reg, convert: impl Fn(&mut Self, Reg) -> Reg) -> Reg {
        let bits = self.ty(x).lane_bits() as u32;
        let digits = if bits == 64 { f64::MANTISSA_DIGITS } else { f32::MANTISSA_DIGITS };
        let low_bits: i32 = (1 << (bits - digits)) - 1;
        let low = self.with(And, x, low_bits);
        let carry = self.with(Add, low, low_bits);
        let odd = self.binary(Or, x, carry);
        let odd = self.with(And, odd, !low_bits);
        let [nearest, odd] = [x, odd].map(|whole| convert(self, whole));
        let size = self.abs(nearest);
        let is_exact = self.compare_with(Less, size, (1u64 << digits) as f64);
        self.select(is_exact, nearest, odd)
    }
}
