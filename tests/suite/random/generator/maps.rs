//! Steps that work on each element.

use graphc::builder::MapFn::{self, *};
use graphc::{Builder, ScalarType, Value};
use graphc_ir::{Result, ensure};

use super::{Accuracy, Generator, Operand};

/// A bound on the roundings in an elementary function or an activation.
const FUNCTION_ROUNDINGS: usize = 16;

impl Generator {
    pub(super) fn unary(&mut self, x: Operand) -> Result<Operand> {
        let function = self.pick(&[Neg, Neg, Abs, Abs, Not, Not, Floor, Ceil, Round, Trunc]);
        if !matches!(function, Neg | Abs) {
            self.need_exact(x)?;
        }
        Ok(x.moved(self.b.map(function, &[x.value])?))
    }

    pub(super) fn binary(&mut self, x: Operand) -> Result<Operand> {
        let function = match self.ty(x).is_float() {
            true => self.pick(&[Add, Add, Add, Add, Sub, Mul, Mul, Mul, Min, Max, Rem]),
            false => self.pick(&[Add, Sub, Mul, Div, Rem, Min, Max, And, Or, Xor, Shl, Shr]),
        };
        let mut sides = [x, self.partner(x, self.ty(x))?];
        self.rng.shuffle(&mut sides);
        if function == Rem {
            sides.iter().try_for_each(|&side| self.need_exact(side))?;
        }
        self.combine(function, sides)
    }

    pub(super) fn combine(&mut self, function: MapFn, [a, b]: [Operand; 2]) -> Result<Operand> {
        let accuracy = match function {
            Add | Sub => a.accuracy.plus(b.accuracy),
            Mul => a.accuracy.times(b.accuracy),
            _ => a.accuracy.or(b.accuracy),
        };
        let value = self.b.map(function, &[a.value, b.value])?;
        Ok(self.computed(value, accuracy, 1))
    }

    pub(super) fn select(&mut self, x: Operand) -> Result<Operand> {
        let y = self.partner(x, self.ty(x))?;
        let condition = match self.need_exact(x).and(self.need_exact(y)) {
            Ok(()) if !self.one_in(3) => {
                let comparison = self.pick(&[Eq, Ne, Lt, Le]);
                self.combine(comparison, [x, y])?
            }
            _ => self.partner(x, ScalarType::Bool)?,
        };
        self.keep(condition)?;
        let value = self.b.select(condition.value, x.value, y.value)?;
        Ok(Operand { value, accuracy: x.accuracy.or(y.accuracy) })
    }

    pub(super) fn cast(&mut self, x: Operand) -> Result<Operand> {
        let (from, to) = (self.ty(x), self.pick(ScalarType::ALL));
        if from.is_integer() && to.is_integer() && from.bits() == to.bits() {
            return Ok(x.moved(self.b.map(Bitcast(to), &[x.value])?));
        }
        let to = self.any_type();
        self.converted(x, to)
    }

    pub(super) fn converted(&mut self, mut x: Operand, to: ScalarType) -> Result<Operand> {
        let from = self.ty(x);
        if !to.is_float() || to.is_storage_only() {
            self.need_exact(x)?;
        }
        if to.is_float() && from.is_integer() {
            if from.bits() > 4 {
                x.value = self.b.map_with(And, x.value, 15)?;
            }
            x.accuracy = Accuracy::exact(15.0);
        }
        let value = self.b.cast(x.value, to)?;
        // Zero is no power of two.
        let accuracy = if to == ScalarType::F8E8M0 { Accuracy::AWKWARD } else { x.accuracy };
        Ok(self.computed(value, accuracy, 1))
    }

    /// A function whose slope is at most 2 and whose results are no larger than 1 or the operands.
    pub(super) fn smooth(&mut self, x: Operand) -> Result<Operand> {
        ensure!(self.ty(x).is_float(), "no float");
        let functions: &[fn(&mut Builder, Value) -> Result<Value>] = &[
            Builder::tanh,
            Builder::sigmoid,
            Builder::erf,
            Builder::gelu,
            Builder::silu,
            Builder::softsign,
            |b, x| b.map(Sin, &[x]),
            |b, x| b.map(Cos, &[x]),
            |b, x| b.map(Atan, &[x]),
            |b, x| b.scale(x, 0.3),
            |b, x| b.map_with(Div, x, 3),
            |b, x| b.abs(x).and_then(|x| b.neg(x)).and_then(|x| b.exp(x)),
            |b, x| b.abs(x).and_then(|x| b.map_with(Add, x, 1)).and_then(|x| b.log(x)),
            |b, x| b.abs(x).and_then(|x| b.map_with(Max, x, 1)).and_then(|x| b.sqrt(x)),
        ];
        let value = self.pick(functions)(&mut self.b, x.value)?;
        let accuracy = Accuracy { error: 2.0 * x.accuracy.error, ..x.accuracy };
        Ok(self.rounded(value, accuracy, FUNCTION_ROUNDINGS))
    }

    /// Adds an axis's size, or each element's position on it.
    pub(super) fn add_positions(&mut self, x: Operand) -> Result<Operand> {
        let ((axis, dim), shape, ty) = (self.axis(x)?, self.shape(x), self.ty(x));
        let value = match self.one_in(3) {
            true => self.b.size(ty, &dim)?,
            false => self.b.positions(ty, &shape, axis)?,
        };
        let positions = Operand { value, accuracy: Accuracy::exact(self.size(&dim) as f64) };
        self.combine(Add, [x, positions])
    }

    /// Arithmetic on the shape of `x`, which the compiler does on symbols as far as it can.
    pub(super) fn measure(&mut self, x: Operand) -> Result<Operand> {
        let shape = self.shape(x);
        let mut value = self.b.sizes(&shape)?;
        for _ in 0..self.rng.usize(..4) {
            let (dim, number) = (self.any_dim(40), self.pick(&[-7, -2, -1, 0, 1, 3, 1 << 20]));
            let mut sides = [value, self.b.size(ScalarType::I64, &(dim * number))?];
            self.rng.shuffle(&mut sides);
            let function = self.pick(&[Add, Sub, Sub, Mul, Div, Rem, Min, Max]);
            value = self.b.map(function, &sides)?;
        }
        Ok(self.computed(value, x.accuracy, 0))
    }
}
