//! Activation functions.

use std::f64::consts::FRAC_1_SQRT_2;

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
}
