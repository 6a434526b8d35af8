//! Reductions that take a few nodes, and running totals.

use graphc_tensor::{Dim, ScalarType};

use crate::{Builder, Combine, MapFn, Op, Relation, Result, Value};

impl Builder {
    /// Each element combined with all before it along an axis.
    pub fn scan(&mut self, combine: Combine, x: Value, axis: usize) -> Result<Value> {
        self.node(Op::Scan { combine, axis }, &[x])
    }

    /// `(Σ |x|ᵖ)^(1/p)` along some axes, which stay, with size 1.
    pub fn lp_norm(&mut self, x: Value, axes: &[usize], p: usize) -> Result<Value> {
        self.at_full_precision(x, |b, x| {
            let magnitudes = if p.is_multiple_of(2) { x } else { b.abs(x)? };
            let exponent = b.scalar(ScalarType::F32, p as f64)?;
            let powers = b.power(magnitudes, exponent)?;
            let total = b.reduce(Combine::Sum, powers, axes)?;
            let root = b.scalar_like(x, 1.0 / p as f64)?;
            b.power(total, root)
        })
    }

    /// `log(Σ eˣ)` along some axes, which stay, with size 1. It doesn't overflow.
    pub fn log_sum_exp(&mut self, x: Value, axes: &[usize]) -> Result<Value> {
        self.at_full_precision(x, |b, x| {
            let peak = b.reduce(Combine::Max, x, axes)?;
            let offset = b.finite_or_zero(peak)?;
            let shifted = b.sub(x, offset)?;
            let weights = b.exp(shifted)?;
            let total = b.reduce(Combine::Sum, weights, axes)?;
            let logarithm = b.log(total)?;
            b.add(logarithm, offset)
        })
    }

    /// `x` with 0 in place of infinities and NaN.
    pub fn finite_or_zero(&mut self, x: Value) -> Result<Value> {
        let (magnitude, zero) = (self.abs(x)?, self.scalar_like(x, 0)?);
        let is_finite = self.map_with(MapFn::Lt, magnitude, f64::INFINITY)?;
        self.select(is_finite, x, zero)
    }

    /// The `i32` position along an axis of the first, or the `last`, element that is the
    /// [`Combine::Min`] or [`Combine::Max`]. NaN beats every number. The axis stays, with size 1.
    pub fn arg_extreme(
        &mut self,
        extreme: Combine,
        x: Value,
        axis: usize,
        last: bool,
    ) -> Result<Value> {
        let why = "an empty axis has no least or greatest element";
        let (length, mut others) = (self.extent(x, axis)?, self.shape(x));
        others.remove(axis);
        let any_result = others.iter().fold(Dim::ONE, |least, size| least.lesser(size));
        self.require(any_result, Relation::AtMost, length, why)?;
        self.extreme_position(extreme, x, axis, last)
    }

    /// As [`Builder::arg_extreme`], but an empty axis gives a position outside it.
    #[doc(hidden)]
    pub fn extreme_position(
        &mut self,
        extreme: Combine,
        x: Value,
        axis: usize,
        last: bool,
    ) -> Result<Value> {
        let is_best = self.is_extreme(extreme, x, &[axis])?;
        let choice = if last { Combine::Max } else { Combine::Min };
        let positions = self.positions(ScalarType::I32, &self.shape(x), axis)?;
        let never = self.scalar(ScalarType::I32, choice.identity(ScalarType::I32))?;
        let candidates = self.select(is_best, positions, never)?;
        self.reduce(choice, candidates, &[axis])
    }

    /// Whether each element is the least or the greatest along some axes, or is NaN.
    pub(super) fn is_extreme(
        &mut self,
        extreme: Combine,
        x: Value,
        axes: &[usize],
    ) -> Result<Value> {
        let best = self.reduce(extreme, x, axes)?;
        let mut is_best = self.eq(x, best)?;
        if self.scalar_type(x).is_float() {
            let is_nan = self.ne(x, x)?;
            is_best = self.or(is_best, is_nan)?;
        }
        Ok(is_best)
    }
}
