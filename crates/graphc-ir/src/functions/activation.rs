//! Activation functions.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use crate::{Builder, MapFn, Result, Value};

impl Builder {
    /// `max(x, 0)`.
    pub fn relu(&mut self, x: Value) -> Result<Value> {
        self.map_with(MapFn::Max, x, 0)
    }

    /// `x · Φ(x)`, where `Φ` is the distribution function of the standard normal.
    pub fn gelu(&mut self, x: Value) -> Result<Value> {
        let scaled = self.map_with(MapFn::Mul, x, FRAC_1_SQRT_2)?;
        let erf = self.erf(scaled)?;
        let twice = self.map_with(MapFn::Add, erf, 1)?;
        let half = self.map_with(MapFn::Mul, x, 0.5)?;
        self.mul(half, twice)
    }

    /// `x · sigmoid(x)`.
    pub fn silu(&mut self, x: Value) -> Result<Value> {
        let gate = self.sigmoid(x)?;
        self.mul(x, gate)
    }

    /// The approximation of [`Builder::gelu`] by `tanh`.
    pub fn gelu_tanh(&mut self, x: Value) -> Result<Value> {
        // `(1 + tanh(u)) / 2` is `sigmoid(2u)`, which does not cancel for negative `u`.
        let twice = 2.0 * FRAC_2_PI.sqrt();
        let square = self.mul(x, x)?;
        let factor = self.affine(square, twice * 0.044715, twice)?;
        let argument = self.mul(x, factor)?;
        let gate = self.sigmoid(argument)?;
        self.mul(x, gate)
    }

    /// `x · sigmoid(alpha · x)`.
    pub fn swish(&mut self, x: Value, alpha: f64) -> Result<Value> {
        let scaled = self.scale(x, alpha)?;
        let gate = self.sigmoid(scaled)?;
        self.mul(x, gate)
    }

    /// `slope · x` where `x` is negative, and else `x`.
    pub fn prelu(&mut self, x: Value, slope: Value) -> Result<Value> {
        let (is_negative, below) = (self.map_with(MapFn::Lt, x, 0)?, self.mul(x, slope)?);
        self.select(is_negative, below, x)
    }

    /// [`Builder::prelu`] with one slope.
    pub fn leaky_relu(&mut self, x: Value, slope: f64) -> Result<Value> {
        let slope = self.scalar_like(x, slope)?;
        self.prelu(x, slope)
    }

    /// `x` where it exceeds `threshold`, and else 0.
    pub fn thresholded_relu(&mut self, x: Value, threshold: f64) -> Result<Value> {
        let (is_cut, zero) = (self.map_with(MapFn::Le, x, threshold)?, self.scalar_like(x, 0)?);
        self.select(is_cut, zero, x)
    }

    /// `alpha · (eˣ - 1)` where `x` is negative, and else `x`.
    pub fn elu(&mut self, x: Value, alpha: f64) -> Result<Value> {
        let decay = self.map(MapFn::Expm1, &[x])?;
        let (is_negative, below) = (self.map_with(MapFn::Lt, x, 0)?, self.scale(decay, alpha)?);
        self.select(is_negative, below, x)
    }

    /// `alpha · x + beta`, held between 0 and 1.
    pub fn hard_sigmoid(&mut self, x: Value, alpha: f64, beta: f64) -> Result<Value> {
        let line = self.affine(x, alpha, beta)?;
        self.clamp(line, 0, 1)
    }

    /// `x · hard_sigmoid(x, 1/6, 1/2)`.
    pub fn hard_swish(&mut self, x: Value) -> Result<Value> {
        let gate = self.hard_sigmoid(x, 1.0 / 6.0, 0.5)?;
        self.mul(x, gate)
    }

    /// `log(1 + eˣ)`, without overflow.
    pub fn softplus(&mut self, x: Value) -> Result<Value> {
        let magnitude = self.abs(x)?;
        let exponent = self.neg(magnitude)?;
        let decay = self.exp(exponent)?;
        let (line, bend) = (self.relu(x)?, self.map(MapFn::Log1p, &[decay])?);
        self.add(line, bend)
    }

    /// `x / (1 + |x|)`.
    pub fn softsign(&mut self, x: Value) -> Result<Value> {
        let magnitude = self.abs(x)?;
        let divisor = self.map_with(MapFn::Add, magnitude, 1)?;
        self.div(x, divisor)
    }

    /// `x · tanh(softplus(x))`.
    pub fn mish(&mut self, x: Value) -> Result<Value> {
        self.at_full_precision(x, |b, x| {
            // The gate is `n / (n + 2)` for `n = eˣ(eˣ + 2)`, and is 1 in any type from 20 on.
            let exponent = b.map_with(MapFn::Min, x, 20)?;
            let power = b.exp(exponent)?;
            let shifted = b.map_with(MapFn::Add, power, 2)?;
            let numerator = b.mul(power, shifted)?;
            let denominator = b.map_with(MapFn::Add, numerator, 2)?;
            let gate = b.div(numerator, denominator)?;
            b.mul(x, gate)
        })
    }
}
