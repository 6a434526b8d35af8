//! Worst-case bounds on how far compiled floats may be from the interpreter's.

use graphc::builder::MapFn;
use graphc::{ScalarType, Value};
use graphc_ir::{Result, ensure};

use super::{Generator, Operand};

/// A value whose error may pass this share of its bound could hide a fault, and is not used.
const VAGUEST: f64 = 0.01;

/// What is known of a value's finite elements. It says nothing of integers, which are always exact.
#[derive(Clone, Copy, Debug)]
pub struct Accuracy {
    /// None is larger in magnitude. It is infinite only for [`Accuracy::AWKWARD`].
    pub bound: f64,
    /// None is further from the interpreter's. If this is 0, all are whole numbers.
    pub error: f64,
}

impl Accuracy {
    /// Of floats that equal the interpreter's, but may be anything: denormals, fractions, extremes.
    /// They can be moved, compared and cast, and take part in arithmetic only once they are
    /// [tamed](Generator::tamed).
    pub const AWKWARD: Self = Self { bound: f64::INFINITY, error: 0.0 };

    const UNKNOWN: Self = Self { bound: f64::INFINITY, error: f64::INFINITY };

    pub fn exact(bound: f64) -> Self {
        Self { bound, error: 0.0 }
    }

    /// Of elements that come from this value or from the other.
    pub fn or(self, other: Self) -> Self {
        Self { bound: self.bound.max(other.bound), error: self.error.max(other.error) }
    }

    pub fn plus(self, other: Self) -> Self {
        Self::of_arithmetic(self.bound + other.bound, self.error + other.error)
    }

    pub fn times(self, other: Self) -> Self {
        let error = self.error * (other.bound + other.error) + other.error * self.bound;
        Self::of_arithmetic(self.bound * other.bound, error)
    }

    fn of_arithmetic(bound: f64, error: f64) -> Self {
        if bound.is_finite() { Self { bound, error } } else { Self::UNKNOWN }
    }

    /// Of a sum of `count` elements.
    pub fn summed(self, count: usize) -> Self {
        self.times(Self::exact(count.max(1) as f64))
    }
}

/// The distance from 1 to the next float.
pub fn epsilon(ty: ScalarType) -> f64 {
    ty.decode(ty.encode(1.into()) + 1).to_f64() - 1.0
}

impl Generator {
    /// The result of arithmetic that is exact on whole numbers, and otherwise rounds this often.
    pub(super) fn computed(&self, value: Value, accuracy: Accuracy, roundings: usize) -> Operand {
        let roundings = if accuracy.error == 0.0 { 0 } else { roundings };
        self.rounded(value, accuracy, roundings)
    }

    /// The result of arithmetic that always rounds this often.
    pub(super) fn rounded(&self, value: Value, accuracy: Accuracy, roundings: usize) -> Operand {
        let ty = self.b.scalar_type(value);
        if !ty.is_float() {
            return Operand { value, accuracy: Accuracy::exact(1.0) };
        }
        let bound = accuracy.bound.max(1.0);
        let added = if roundings == 0 { 0.0 } else { roundings as f64 * epsilon(ty) * bound };
        Operand { value, accuracy: Accuracy { bound, error: accuracy.error + added } }
    }

    /// Declines a value of which the accuracy is untrue, or says too little.
    pub(super) fn vouch_for(&self, x: Operand) -> Result<()> {
        let (ty, Accuracy { bound, error }) = (self.ty(x), x.accuracy);
        if bound.is_infinite() {
            return self.need_exact(x);
        }
        ensure!(!ty.is_float() || bound * epsilon(ty) <= 2.0, "whole numbers would be rounded");
        ensure!(error <= VAGUEST * bound.min(100.0), "too vague");
        ensure!(error == 0.0 || !self.has_infinities, "rounding would meet infinities");
        Ok(())
    }

    pub(super) fn need_exact(&self, x: Operand) -> Result<()> {
        ensure!(x.accuracy.error == 0.0, "not exact");
        Ok(())
    }

    /// `x` with floats clamped to `-bound..=bound` if they may be larger, and awkward ones rounded.
    pub(super) fn tamed(&mut self, x: Operand, bound: f64) -> Result<Operand> {
        if !self.ty(x).is_float() || x.accuracy.bound <= bound {
            return Ok(x);
        }
        let mut value = self.b.clamp(x.value, -bound, bound)?;
        if x.accuracy.bound.is_infinite() {
            value = self.b.map(MapFn::Round, &[value])?;
        }
        Ok(Operand { value, accuracy: Accuracy { bound, ..x.accuracy } })
    }
}
