//! Means, and the functions that scale each row by its own statistics.

use graphc_tensor::{Dim, ScalarType};

use crate::{Builder, Combine, MapFn, Result, Value};

impl Builder {
    /// The mean along some axes, which stay, with size 1.
    pub fn mean(&mut self, x: Value, axes: &[usize]) -> Result<Value> {
        self.at_full_precision(x, |b, x| {
            let sum = b.reduce(Combine::Sum, x, axes)?;
            let shape = b.shape(x);
            let count: Dim = axes.iter().map(|&axis| &shape[axis]).product();
            let count = b.size(b.scalar_type(x), &count)?;
            b.div(sum, count)
        })
    }

    /// `eˣ` over its sum along an axis. A row that is all -∞ gives NaN.
    pub fn softmax(&mut self, x: Value, axis: usize) -> Result<Value> {
        self.at_full_precision(x, |b, x| {
            let peak = b.reduce(Combine::Max, x, &[axis])?;
            let shifted = b.sub(x, peak)?;
            let weights = b.exp(shifted)?;
            let total = b.reduce(Combine::Sum, weights, &[axis])?;
            let share = b.reciprocal(total)?;
            b.mul(weights, share)
        })
    }

    /// The logarithm of [`Builder::softmax`], without its underflow.
    pub fn log_softmax(&mut self, x: Value, axis: usize) -> Result<Value> {
        self.at_full_precision(x, |b, x| {
            let peak = b.reduce(Combine::Max, x, &[axis])?;
            let shifted = b.sub(x, peak)?;
            let weights = b.exp(shifted)?;
            let total = b.reduce(Combine::Sum, weights, &[axis])?;
            let offset = b.log(total)?;
            b.sub(shifted, offset)
        })
    }

    /// `x / √(mean(x²) + epsilon)` over some axes.
    pub fn rms_norm(&mut self, x: Value, axes: &[usize], epsilon: f64) -> Result<Value> {
        self.at_full_precision(x, |b, x| {
            let squares = b.mul(x, x)?;
            let power = b.mean(squares, axes)?;
            let power = b.map_with(MapFn::Add, power, epsilon)?;
            let level = b.sqrt(power)?;
            let scale = b.reciprocal(level)?;
            b.mul(x, scale)
        })
    }

    /// `x` shifted and scaled to mean 0 and variance 1 over some axes.
    pub fn layer_norm(&mut self, x: Value, axes: &[usize], epsilon: f64) -> Result<Value> {
        self.at_full_precision(x, |b, x| {
            let mean = b.mean(x, axes)?;
            let centred = b.sub(x, mean)?;
            b.rms_norm(centred, axes, epsilon)
        })
    }

    /// `1 / x`.
    pub fn reciprocal(&mut self, x: Value) -> Result<Value> {
        let one = self.scalar_like(x, 1)?;
        self.div(one, x)
    }

    /// Applies `function` in `f32` if `x` is a 16-bit float, and rounds once, at the end.
    pub fn at_full_precision(
        &mut self,
        x: Value,
        function: impl FnOnce(&mut Self, Value) -> Result<Value>,
    ) -> Result<Value> {
        let ty = self.scalar_type(x);
        if !matches!(ty, ScalarType::F16 | ScalarType::BF16) {
            return function(self, x);
        }
        let wide = self.cast(x, ScalarType::F32)?;
        let result = function(self, wide)?;
        self.cast(result, ty)
    }
}
