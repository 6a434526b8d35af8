//! The graph's scalar functions, with their exact meaning for every type, in kernel instructions.
//!
//! A 16-bit float is held as an `f32`, and is rounded only where it is stored or cast to.

use graphc_ir::MapFn;
use graphc_runtime::math;
use graphc_tensor::ScalarType;

use super::Binary::{self, Add, And, Max, Min, Mul, Sub, Xor};
use super::Compare::{AtMost, Equal, Less, NotEqual};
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
            MapFn::Rem => self.remainder(a, b),
            MapFn::Pow => self.pow(a, b),
            MapFn::Exp => self.exp(a),
            MapFn::Expm1 => self.expm1(a),
            MapFn::Log => self.log(a),
            MapFn::Log1p => self.log1p(a),
            MapFn::Sigmoid => self.sigmoid(a),
            MapFn::Erf => self.erf(a),
            MapFn::Sin | MapFn::Cos | MapFn::Tan => self.periodic(function, a),
            MapFn::Asin | MapFn::Acos => self.arcsine(function, a),
            MapFn::Atan => self.atan(a),
            MapFn::Sinh | MapFn::Cosh => self.hyperbolic(function, a),
            MapFn::Tanh => self.tanh(a),
            MapFn::Asinh => self.asinh(a),
            MapFn::Acosh => self.acosh(a),
            MapFn::Atanh => self.atanh(a),
            _ => unreachable!("{} is not defined for floats", function.name()),
        }
    }

    /// Calls the runtime's function of this name on each lane of two floats.
    pub(super) fn call(&mut self, name: &str, operands: [Reg; 2]) -> Reg {
        let position = math::NAMES.iter().position(|&own| own == name);
        let position = position.expect("the runtime has each function that kernels lack");
        self.callees.insert(name.into());
        let entry = Address::at(self.argument(0), 8 * position as i32);
        let callee = self.push(Type::INDEX, Inst::Load(ScalarType::I64, entry, Span::One));
        let doubles = operands.map(|operand| self.convert(operand, Type::F64));
        let result =
            self.map_lanes(doubles, |b, [x, y]| b.push(Type::INDEX, Inst::Call(callee, x, y)));
        self.convert(result, self.ty(operands[0]))
    }

    /// `Min` or `Max` that propagates NaN. The instruction yields its second operand if either is NaN.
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
                let nan = self.constant(self.ty(b), u64::MAX);
                self.select(is_nan, nan, extreme)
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
}
