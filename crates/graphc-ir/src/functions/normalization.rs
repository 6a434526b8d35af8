//! Means, and the functions that scale each row by its own statistics.

use graphc_tensor::{Dim, ScalarType};

use crate::{Builder, Combine, MapFn, Op, Result, Value};

impl Builder {
    /// The mean along some axes, which stay, with size 1. That of integers is exact, and rounded
    /// towards zero.
    pub fn mean(&mut self, x: Value, axes: &[usize]) -> Result<Value> {
        let (ty, shape) = (self.scalar_type(x), self.shape(x));
        let count: Dim = axes.iter().filter_map(|&axis| shape.get(axis)).product();
        if ty.is_integer() && ty.bits() == 64 {
            return self.mean_in_halves(x, axes, &count);
        }
        let wide = if ty.is_integer() { self.cast(x, ScalarType::I64)? } else { self.widen(x)? };
        let sum = self.reduce(Combine::Sum, wide, axes)?;
        let count = self.size(self.scalar_type(sum), &count)?;
        let mean = self.div(sum, count)?;
        self.convert(mean, ty)
    }

    /// The mean of 64-bit integers, whose sum has no wider type to go to. Their high and low halves
    /// are summed apart, and divided as two digits of a long division.
    fn mean_in_halves(&mut self, x: Value, axes: &[usize], count: &Dim) -> Result<Value> {
        let ty = self.scalar_type(x);
        let (high, low) =
            (self.map_with(MapFn::Shr, x, 32)?, self.map_with(MapFn::And, x, u32::MAX)?);
        let [high, low] = [high, low].map(|half| self.reduce(Combine::Sum, half, axes));
        let (high, count) = (high?, self.size(ty, count)?);
        let carry = self.modulo(high, count)?;
        let high = self.sub(high, carry)?;
        let high = self.div(high, count)?;
        let (high, carry) =
            (self.map_with(MapFn::Shl, high, 32)?, self.map_with(MapFn::Shl, carry, 32)?);
        // This sum is under 2⁶⁴, but may be over 2⁶³.
        let low = self.add(carry, low?)?;
        let [low, count] = [low, count].map(|part| self.cast(part, ScalarType::U64));
        let (low, count) = (low?, count?);
        let (quotient, rest) = (self.div(low, count)?, self.map(MapFn::Rem, &[low, count])?);
        let quotient = self.cast(quotient, ty)?;
        let floor = self.add(high, quotient)?;
        let (is_negative, is_inexact) =
            (self.map_with(MapFn::Lt, floor, 0)?, self.map_with(MapFn::Ne, rest, 0)?);
        let rounds_up = self.and(is_negative, is_inexact)?;
        let rounds_up = self.cast(rounds_up, ty)?;
        self.add(floor, rounds_up)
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

    /// The logarithm of [`Builder::softmax`], accurate for the likeliest and the unlikeliest.
    pub fn log_softmax(&mut self, x: Value, axis: usize) -> Result<Value> {
        self.at_full_precision(x, |b, x| {
            let peak = b.reduce(Combine::Max, x, &[axis])?;
            let shifted = b.sub(x, peak)?;
            let weights = b.exp(shifted)?;
            // One peak's weight of 1 is left out of the sum, so that it can't drown the others.
            let (is_peak, zero) = (b.map_with(MapFn::Eq, shifted, 0)?, b.scalar_like(x, 0)?);
            let (peaks, lesser) =
                (b.cast(is_peak, b.scalar_type(x))?, b.select(is_peak, zero, weights)?);
            let [peaks, lesser] = [peaks, lesser].map(|part| b.reduce(Combine::Sum, part, &[axis]));
            let ties = b.map_with(MapFn::Sub, peaks?, 1)?;
            let others = b.add(ties, lesser?)?;
            let offset = b.map(MapFn::Log1p, &[others])?;
            b.sub(shifted, offset)
        })
    }

    /// `x / √(mean(x²) + epsilon)` over some axes.
    pub fn rms_norm(&mut self, x: Value, axes: &[usize], epsilon: f64) -> Result<Value> {
        self.at_full_precision(x, |b, x| {
            let scale = b.inverse_rms(x, axes, epsilon)?;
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

    /// `1 / √(mean(x²) + epsilon)` over some axes, which stay, with size 1.
    pub fn inverse_rms(&mut self, x: Value, axes: &[usize], epsilon: f64) -> Result<Value> {
        let squares = self.mul(x, x)?;
        let power = self.mean(squares, axes)?;
        let power = self.map_with(MapFn::Add, power, epsilon)?;
        let level = self.sqrt(power)?;
        self.reciprocal(level)
    }

    /// The mean and the variance along some axes, which stay, with size 1.
    pub fn moments(&mut self, x: Value, axes: &[usize]) -> Result<[Value; 2]> {
        let mean = self.mean(x, axes)?;
        let centred = self.sub(x, mean)?;
        let squares = self.mul(centred, centred)?;
        Ok([mean, self.mean(squares, axes)?])
    }

    /// `(x - mean) / √(variance + epsilon) · scale + bias`, where all four broadcast against `x`.
    /// They may be floats of another width.
    pub fn batch_norm(&mut self, x: Value, parameters: [Value; 4], epsilon: f64) -> Result<Value> {
        self.at_full_precision(x, |b, x| {
            let [scale, bias, mean, variance] =
                parameters.map(|each| b.convert(each, b.scalar_type(x)));
            let variance = b.map_with(MapFn::Add, variance?, epsilon)?;
            let deviation = b.sqrt(variance)?;
            let factor = b.div(scale?, deviation)?;
            // Folding the mean into the bias would lose the digits of an `x` that is close to it.
            let centred = b.sub(x, mean?)?;
            let scaled = b.mul(centred, factor)?;
            b.add(scaled, bias?)
        })
    }

    /// [`Builder::layer_norm`] of each group of adjacent channels of each image in a batch.
    pub fn group_norm(&mut self, x: Value, groups: &Dim, epsilon: f64) -> Result<Value> {
        let grouped = self.split_axis(x, 1, groups)?;
        let axes: Vec<_> = (2..self.rank(grouped)).collect();
        let normalized = self.layer_norm(grouped, &axes, epsilon)?;
        self.reshape(normalized, &self.shape(x))
    }

    /// `x / (bias + alpha · mean(x²))^beta`, where the mean is over `size` channels around each.
    pub fn local_response_norm(
        &mut self,
        x: Value,
        size: usize,
        [alpha, beta, bias]: [f64; 3],
    ) -> Result<Value> {
        self.at_full_precision(x, |b, x| {
            let (squares, zero) = (b.mul(x, x)?, b.scalar_like(x, 0)?);
            let margins = ((Dim::from(size) - 1) / 2, Dim::from(size) / 2);
            let padded = b.pad_axis(squares, 1, margins, zero)?;
            let window = Op::Window { axis: 1, size: size.into(), stride: 1, dilation: 1 };
            let windows = b.node(window, &[padded])?;
            let power = b.mean(windows, &[b.rank(x)])?;
            let power = b.reshape(power, &b.shape(x))?;
            let (base, beta) = (b.affine(power, alpha, bias)?, b.scalar_like(x, beta)?);
            let divisor = b.power(base, beta)?;
            b.div(x, divisor)
        })
    }

    /// `1 / x`.
    pub fn reciprocal(&mut self, x: Value) -> Result<Value> {
        let one = self.scalar_like(x, 1)?;
        self.div(one, x)
    }
}
