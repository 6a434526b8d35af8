//! Means, and the functions that scale each row by its own statistics.

use graphc_tensor::{Dim, ScalarType};

use crate::{Builder, Combine, MapFn, Op, Result, Value};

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
                parameters.map(|each| b.cast(each, b.scalar_type(x)));
            let variance = b.map_with(MapFn::Add, variance?, epsilon)?;
            let deviation = b.sqrt(variance)?;
            let factor = b.div(scale?, deviation)?;
            let scaled_mean = b.mul(mean?, factor)?;
            let (scaled, offset) = (b.mul(x, factor)?, b.sub(bias?, scaled_mean)?);
            b.add(scaled, offset)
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

    /// Applies `function` in `f32` if `x` is a 16-bit float, and rounds once, at the end.
    pub fn at_full_precision(
        &mut self,
        x: Value,
        function: impl FnOnce(&mut Self, Value) -> Result<Value>,
    ) -> Result<Value> {
        let wide = self.widen(x)?;
        let result = function(self, wide)?;
        if wide == x { Ok(result) } else { self.cast(result, self.scalar_type(x)) }
    }

    /// `x` as `f32` if it is a 16-bit float, and else as it is.
    pub fn widen(&mut self, x: Value) -> Result<Value> {
        match self.scalar_type(x) {
            ScalarType::F16 | ScalarType::BF16 => self.cast(x, ScalarType::F32),
            _ => Ok(x),
        }
    }
}
