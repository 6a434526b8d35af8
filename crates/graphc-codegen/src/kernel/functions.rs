//! The graph's scalar functions, with their exact meaning for every type, in kernel instructions.
//!
//! A narrow integer is always held extended by its own signedness. A 16-bit float is held as an
//! `f32`, and is rounded only where it is stored or cast to.

use graphc_ir::MapFn;
use graphc_runtime::math;
use graphc_tensor::ScalarType;

use super::Binary::{
    self, Add, And, Max, Min, Mul, Or, ShiftLeft, ShiftRight, ShiftRightUnsigned, Sub, Xor,
};
use super::Compare::{self, AtMost, Equal, Less, NotEqual};
use super::memory::stored_as;
use super::{Address, Builder, Inst, Reg, Span, Type, Unary};

impl Builder {
    /// The number with these bits in `ty`.
    pub(crate) fn literal(&mut self, ty: ScalarType, bits: u64) -> Reg {
        let held = match Type::of(ty) {
            Type::F32 if ty.bits() < 32 => ScalarType::F32.encode(ty.decode(bits)),
            Type::I32 => ScalarType::I32.encode(ty.decode(bits)),
            _ => bits,
        };
        self.constant(Type::of(ty), held)
    }

    /// `function` of `operands`, the last of which has the type `ty`.
    pub(crate) fn apply(&mut self, function: MapFn, ty: ScalarType, operands: &[Reg]) -> Reg {
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        match function {
            MapFn::Select => self.select(a, operands[1], b),
            MapFn::Cast(to) => self.cast(a, ty, to),
            MapFn::Bitcast(to) => {
                let bits = self.encode(ty, a);
                let bits = self.bitcast(bits, Type::of(stored_as(to)));
                let bits = self.wrap(stored_as(to), bits);
                self.decode(to, bits)
            }
            MapFn::Eq => self.compare_as(ty, Equal, a, b),
            MapFn::Ne => self.compare_as(ty, NotEqual, a, b),
            MapFn::Lt => self.compare_as(ty, Less, a, b),
            MapFn::Le => self.compare_as(ty, AtMost, a, b),
            _ if ty.is_float() => self.apply_to_floats(function, a, b),
            _ => {
                let result = self.apply_to_integers(function, ty, a, b);
                self.wrap(ty, result)
            }
        }
    }

    /// `a * b + c` for elements of `ty`.
    pub(crate) fn multiply_add(&mut self, ty: ScalarType, a: Reg, b: Reg, c: Reg) -> Reg {
        let sum = self.mul_add(a, b, c);
        self.wrap(ty, sum)
    }

    fn apply_to_floats(&mut self, function: MapFn, a: Reg, b: Reg) -> Reg {
        let is_single = self.ty(a) == Type::F32;
        match function {
            MapFn::Add => self.binary(Add, a, b),
            MapFn::Sub => self.binary(Sub, a, b),
            MapFn::Mul => self.binary(Mul, a, b),
            MapFn::Div => self.binary(Binary::Div, a, b),
            MapFn::Min => self.extreme_of_floats(Min, a, b),
            MapFn::Max => self.extreme_of_floats(Max, a, b),
            MapFn::Neg => self.neg(a),
            MapFn::Abs => self.abs(a),
            MapFn::Sqrt => self.unary(Unary::Sqrt, a),
            MapFn::Floor => self.unary(Unary::Floor, a),
            MapFn::Ceil => self.unary(Unary::Ceil, a),
            MapFn::Round => self.unary(Unary::Round, a),
            MapFn::Trunc => self.unary(Unary::Trunc, a),
            MapFn::Sigmoid => self.sigmoid(a, |b, x| b.apply_to_floats(MapFn::Exp, x, x)),
            MapFn::Exp if is_single => self.exp(a),
            MapFn::Log if is_single => self.log(a),
            MapFn::Tanh if is_single => self.tanh(a),
            MapFn::Erf if is_single => self.erf(a),
            MapFn::Sin | MapFn::Cos if is_single => self.sine(function, a),
            _ => self.call(function, a, b),
        }
    }

    /// The address of the runtime's scalar function of this name.
    pub(super) fn callee(&mut self, name: &str) -> Reg {
        let position = math::NAMES.iter().position(|&own| own == name);
        let position = position.expect("the runtime has each function that kernels lack");
        let entry = Address::at(self.argument(0), 8 * position as i32);
        self.push(Type::I64, Inst::Load(ScalarType::I64, entry, Span::One))
    }

    fn call(&mut self, function: MapFn, a: Reg, b: Reg) -> Reg {
        let callee = self.callee(function.name());
        let (x, y) = (self.convert(a, Type::F64), self.convert(b, Type::F64));
        let result = self.push(Type::F64, Inst::Call(callee, x, y));
        self.convert(result, self.ty(a))
    }

    /// The instruction yields its second operand if either is NaN.
    fn extreme_of_floats(&mut self, op: Binary, a: Reg, b: Reg) -> Reg {
        let is_number = |reg| match (self.constant_of(reg), self.ty(reg)) {
            (Some(bits), Type::F32) => !f32::from_bits(bits as u32).is_nan(),
            (bits, _) => bits.is_some_and(|bits| !f64::from_bits(bits).is_nan()),
        };
        match (is_number(a), is_number(b)) {
            (true, _) => self.binary(op, a, b),
            (_, true) => self.binary(op, b, a),
            _ => {
                let (extreme, is_nan) = (self.binary(op, b, a), self.compare(NotEqual, b, b));
                self.select(is_nan, b, extreme)
            }
        }
    }

    pub(super) fn neg(&mut self, x: Reg) -> Reg {
        self.with(Xor, x, -0.0)
    }

    pub(super) fn abs(&mut self, x: Reg) -> Reg {
        let all_but_sign = if self.ty(x).is_64_bit() { i64::MAX as u64 } else { i32::MAX as u64 };
        let mask = self.constant(self.ty(x), all_but_sign);
        self.binary(And, x, mask)
    }

    fn apply_to_integers(&mut self, function: MapFn, ty: ScalarType, a: Reg, b: Reg) -> Reg {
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
            MapFn::Div => self.divide(ty, a, b),
            MapFn::Rem => {
                let quotient = self.divide(ty, a, b);
                let whole = self.binary(Mul, quotient, b);
                let (rest, by_zero) = (self.binary(Sub, a, whole), self.compare_with(Equal, b, 0));
                self.select(by_zero, b, rest)
            }
            _ => unreachable!("{} is not defined for {ty}", function.name()),
        }
    }

    /// Divides by 1 where the instruction would trap, and mends the result.
    fn divide(&mut self, ty: ScalarType, a: Reg, b: Reg) -> Reg {
        let (by_zero, one) = (self.compare_with(Equal, b, 0), self.number(b, 1));
        let divisor = self.select(by_zero, one, b);
        let quotient = match ty {
            ScalarType::U64 => self.binary(Binary::DivUnsigned, a, divisor),
            ScalarType::I64 => {
                let by_minus_one = self.compare_with(Equal, b, -1);
                let divisor = self.select(by_minus_one, one, divisor);
                let (quotient, negated) =
                    (self.binary(Binary::Div, a, divisor), self.binary(Mul, a, b));
                self.select(by_minus_one, negated, quotient)
            }
            _ => self.map_lanes([a, divisor], |builder, operands| {
                let [a, b] = operands
                    .map(|x| if ty.is_signed() { x } else { builder.with(And, x, u32::MAX) });
                builder.binary(Binary::Div, a, b)
            }),
        };
        self.select(by_zero, b, quotient)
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
                let a = if ty.is_signed() { a } else { b.with(And, a, u32::MAX) };
                b.binary(op, a, count)
            }),
        };
        let is_within = self.compare(Equal, within, count);
        self.select(is_within, shifted, beyond)
    }

    fn compare_as(&mut self, ty: ScalarType, op: Compare, a: Reg, b: Reg) -> Reg {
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
    fn wrap(&mut self, ty: ScalarType, x: Reg) -> Reg {
        if !ty.is_integer() || ty.bits() >= 32 {
            return x;
        }
        if !ty.is_signed() {
            return self.with(And, x, (1 << ty.bits()) - 1);
        }
        let raised = self.with(ShiftLeft, x, 32 - ty.bits() as i32);
        self.with(ShiftRight, raised, 32 - ty.bits() as i32)
    }

    fn cast(&mut self, x: Reg, from: ScalarType, to: ScalarType) -> Reg {
        let held = Type::of(to);
        match (from, to) {
            _ if from == to => x,
            (_, ScalarType::Bool) => self.compare_with(NotEqual, x, 0),
            (ScalarType::Bool, _) => {
                let [one, zero] = [1, 0].map(|number| self.literal(to, to.encode(number.into())));
                self.select(x, one, zero)
            }
            (_, ScalarType::F16 | ScalarType::BF16) => {
                let single = match self.ty(x) {
                    Type::I64 | Type::F64 => {
                        let double = self.cast(x, from, ScalarType::F64);
                        self.f64_to_odd_f32(double)
                    }
                    _ if to == ScalarType::BF16 && from.is_integer() && from.bits() == 32 => {
                        self.integer_to_odd_f32(x, |b, x| b.cast(x, from, ScalarType::F32))
                    }
                    _ => self.cast(x, from, ScalarType::F32),
                };
                let bits = self.encode(to, single);
                self.decode(to, bits)
            }
            _ if from.is_float() && to.is_integer() => self.float_to_integer(x, to),
            (ScalarType::U32, ScalarType::F32) => {
                let halves = [self.with(ShiftRightUnsigned, x, 16), self.with(And, x, 0xffff)];
                let [high, low] = halves.map(|half| self.convert(half, held));
                let scale = self.number(high, 1 << 16);
                self.mul_add(high, scale, low)
            }
            _ if uses_top_bit(from) && (to.is_float() || to.bits() > from.bits()) => {
                self.push(held, Inst::Unary(Unary::ConvertUnsigned, x))
            }
            _ => {
                let converted = self.convert(x, held);
                self.wrap(to, converted)
            }
        }
    }

    /// Rounds towards zero and saturates. NaN gives 0.
    fn float_to_integer(&mut self, x: Reg, to: ScalarType) -> Reg {
        let (held, (least, most)) = (Type::of(to), to.integer_range());
        let (is_nan, zero) = (self.compare(NotEqual, x, x), self.number(x, 0));
        let x = self.select(is_nan, zero, x);
        let x = self.with(Max, x, least as f64);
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
}

/// Whether `ty` is unsigned and fills its register, so that signed instructions misread it.
fn uses_top_bit(ty: ScalarType) -> bool {
    matches!(ty, ScalarType::U32 | ScalarType::U64)
}
