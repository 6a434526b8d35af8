//! The graph's functions of integers and `bool`s. An integer of under 32 bits is always held
//! extended by its own signedness.

use graphc_ir::MapFn;
use graphc_tensor::ScalarType;

use super::Binary::{
    Add, And, Div, DivUnsigned, Max, Min, Mul, Or, ShiftLeft, ShiftRight, ShiftRightUnsigned, Sub,
    Xor,
};
use super::Compare::{self, Equal, Less, NotEqual};
use super::{Builder, Reg, Type};

/// Dividing whole numbers under `2ⁿ` as `f64`s never rounds the quotient up to the next whole
/// number if `n` is 52 or less, and numbers of 51 bits convert in two instructions.
const BITS_DIVIDED_AS_FLOATS: i32 = 51;

impl Builder {
    /// The result's low bits are right, and must still be [wrapped](Builder::wrap).
    pub(super) fn apply_to_integers(
        &mut self,
        function: MapFn,
        ty: ScalarType,
        a: Reg,
        b: Reg,
    ) -> Reg {
        let is_bool = ty == ScalarType::Bool;
        match function {
            MapFn::Add => self.binary(Add, a, b),
            MapFn::Sub => self.binary(Sub, a, b),
            MapFn::Mul => self.binary(Mul, a, b),
            MapFn::And => self.binary(And, a, b),
            MapFn::Or => self.binary(Or, a, b),
            MapFn::Xor => self.binary(Xor, a, b),
            MapFn::Not => self.with(Xor, a, if is_bool { 1 } else { -1 }),
            MapFn::Neg => {
                let zero = self.number(a, 0);
                self.binary(Sub, zero, a)
            }
            MapFn::Abs if ty.is_signed() => {
                let negated = self.apply_to_integers(MapFn::Neg, ty, a, a);
                self.binary(Max, a, negated)
            }
            MapFn::Abs => a,
            MapFn::Min | MapFn::Max if is_bool || uses_top_bit(ty) => {
                let is_less = self.compare_as(ty, Less, a, b);
                if function == MapFn::Min {
                    self.select(is_less, a, b)
                } else {
                    self.select(is_less, b, a)
                }
            }
            MapFn::Min => self.binary(Min, a, b),
            MapFn::Max => self.binary(Max, a, b),
            MapFn::Shl | MapFn::Shr => self.shift(function, ty, a, b),
            MapFn::Div | MapFn::Rem => {
                let mut result = self.quotient(ty, a, b);
                if function == MapFn::Rem {
                    let whole = self.binary(Mul, result, b);
                    result = self.binary(Sub, a, whole);
                }
                let by_zero = self.compare_with(Equal, b, 0);
                self.select(by_zero, b, result)
            }
            _ => unreachable!("{} is not defined for {ty}", function.name()),
        }
    }

    /// `a / b` towards zero, and any number where `b` is 0. No CPU divides vectors of integers, so
    /// they are divided as floats with enough digits.
    pub(crate) fn quotient(&mut self, ty: ScalarType, a: Reg, b: Reg) -> Reg {
        if ty.bits() == 64 {
            return self.long_quotient(ty, a, b);
        }
        let float = if ty.bits() == 32 { ScalarType::F64 } else { ScalarType::F32 };
        let [a, b] = [a, b].map(|whole| self.cast(whole, ty, float));
        let quotient = self.binary(Div, a, b);
        // It may be 2³¹ or more, which an `I32` holds only as its low bits.
        let quotient =
            if ty.bits() == 32 { self.truncate_to_small_i64(quotient) } else { quotient };
        self.convert(quotient, Type::I32)
    }

    /// Operands with too many digits for an `f64` are divided lane by lane.
    fn long_quotient(&mut self, ty: ScalarType, a: Reg, b: Reg) -> Reg {
        let [x, y] = [a, b].map(|whole| self.small_i64_to_f64(whole));
        let quotient = self.binary(Div, x, y);
        let quotient = self.truncate_to_small_i64(quotient);

        // The bias moves the small signed numbers to the range from 0 to 2⁵¹.
        let bias = if ty.is_signed() { 2f64.powi(BITS_DIVIDED_AS_FLOATS - 1) } else { 0.0 };
        let [x, y] = [a, b].map(|whole| self.with(Add, whole, bias));
        let either = self.binary(Or, x, y);
        let high_bits = self.with(ShiftRightUnsigned, either, BITS_DIVIDED_AS_FLOATS);
        let is_large = self.compare_with(NotEqual, high_bits, 0);
        self.patch(quotient, is_large, [a, b], |builder, [a, b]| builder.divide_each(ty, a, b))
    }

    /// The instruction traps on `a / 0` and on `MIN / -1`, so those lanes divide by 1.
    fn divide_each(&mut self, ty: ScalarType, a: Reg, b: Reg) -> Reg {
        let (by_zero, one) = (self.compare_with(Equal, b, 0), self.number(b, 1));
        let divisor = self.select(by_zero, one, b);
        if !ty.is_signed() {
            return self.map_lanes([a, divisor], |b, [x, y]| b.binary(DivUnsigned, x, y));
        }
        let by_minus_one = self.compare_with(Equal, b, -1);
        let divisor = self.select(by_minus_one, one, divisor);
        let quotient = self.map_lanes([a, divisor], |b, [x, y]| b.binary(Div, x, y));
        let negated = self.apply_to_integers(MapFn::Neg, ty, a, a);
        self.select(by_minus_one, negated, quotient)
    }

    fn shift(&mut self, function: MapFn, ty: ScalarType, a: Reg, count: Reg) -> Reg {
        let op = match function {
            MapFn::Shl => ShiftLeft,
            _ if ty.is_signed() => ShiftRight,
            _ => ShiftRightUnsigned,
        };
        let (top, zero) = (ty.bits() as u32 - 1, self.number(a, 0));
        let beyond = if op == ShiftRight { self.with(op, a, top) } else { zero };
        if let Some(known) = self.constant_of(count) {
            return if known <= top.into() { self.binary(op, a, count) } else { beyond };
        }
        let within = self.with(And, count, top);
        let shifted = match self.machine.shifts_lanes() {
            true => self.binary(op, a, within),
            false => self.map_lanes([a, within], |b, [a, count]| {
                let a = if ty == ScalarType::U32 { b.with(And, a, u32::MAX) } else { a };
                b.binary(op, a, count)
            }),
        };
        let is_within = self.compare(Equal, within, count);
        self.select(is_within, shifted, beyond)
    }

    /// Compares two values of `ty`, which may be any type.
    pub(super) fn compare_as(&mut self, ty: ScalarType, op: Compare, a: Reg, b: Reg) -> Reg {
        let [a, b] = [a, b].map(|x| match ty {
            ScalarType::Bool => self.encode(ty, x),
            _ if uses_top_bit(ty) => {
                let top_bit = self.constant(self.ty(x), 1 << (ty.bits() - 1));
                self.binary(Xor, x, top_bit)
            }
            _ => x,
        });
        self.compare(op, a, b)
    }

    /// The low bits of `x` as a value of `ty`.
    pub(super) fn wrap(&mut self, ty: ScalarType, x: Reg) -> Reg {
        if !ty.is_integer() || ty.bits() >= 32 {
            return x;
        }
        if !ty.is_signed() {
            return self.with(And, x, (1 << ty.bits()) - 1);
        }
        let raised = self.with(ShiftLeft, x, 32 - ty.bits() as i32);
        self.with(ShiftRight, raised, 32 - ty.bits() as i32)
    }
}

/// Whether `ty` is unsigned and fills its lane, so that signed instructions misread it.
fn uses_top_bit(ty: ScalarType) -> bool {
    matches!(ty, ScalarType::U32 | ScalarType::U64)
}
