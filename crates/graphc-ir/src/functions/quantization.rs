//! Linear quantisation. Scales and zero points broadcast against their arrays.

use graphc_tensor::ScalarType;

use crate::{Builder, Combine, MapFn, Result, Value, ensure};

impl Builder {
    /// `round(x / scale) + zero_point` in the type `to`, saturating. Floats are not rounded to
    /// whole numbers. The division is a true one, in the type of `x` and `scale`.
    pub fn quantize(
        &mut self,
        x: Value,
        scale: Value,
        zero_point: Option<Value>,
        to: ScalarType,
    ) -> Result<Value> {
        let steps = self.quantization_steps(x, scale, zero_point, to.is_integer())?;
        self.cast_saturating(steps, to)
    }

    /// What [`Builder::quantize`] casts: a float of at least 32 bits, `whole` or not.
    pub fn quantization_steps(
        &mut self,
        x: Value,
        scale: Value,
        zero_point: Option<Value>,
        whole: bool,
    ) -> Result<Value> {
        let quotient = self.div(x, scale)?;
        let mut steps = self.widen(quotient)?;
        if whole {
            steps = self.map(MapFn::Round, &[steps])?;
        }
        let Some(zero_point) = self.unless_zero(zero_point) else { return Ok(steps) };
        let zero_point = self.convert(zero_point, self.scalar_type(steps))?;
        self.add(steps, zero_point)
    }

    /// `(x - zero_point) · scale`, in the type `to`.
    pub fn dequantize(
        &mut self,
        x: Value,
        scale: Value,
        zero_point: Option<Value>,
        to: ScalarType,
    ) -> Result<Value> {
        let working_type = if to == ScalarType::F64 { to } else { ScalarType::F32 };
        let steps = self.centred(x, zero_point)?;
        let (steps, scale) =
            (self.convert(steps, working_type)?, self.convert(scale, working_type)?);
        let real = self.mul(steps, scale)?;
        self.convert(real, to)
    }

    /// The `f32` array `x`, rounded to bytes with one scale for each run along its last axis. A run's
    /// largest magnitude becomes 127.
    pub fn round_to_bytes(&mut self, x: Value) -> Result<Value> {
        let (last, magnitudes) = (self.axis(x, -1)?, self.map(MapFn::Abs, &[x])?);
        let peak = self.reduce(Combine::Max, magnitudes, &[last])?;
        let peak = self.map_with(MapFn::Max, peak, LEAST_PEAK)?;
        let most = self.scalar_like(x, i8::MAX as i32)?;
        let (factor, scale) = (self.div(most, peak)?, self.div(peak, most)?);
        let steps = self.mul(x, factor)?;
        let steps = self.map(MapFn::Round, &[steps])?;
        let bytes = self.cast(steps, ScalarType::I8)?;
        self.dequantize(bytes, scale, None, ScalarType::F32)
    }

    /// `x - zero_point`, in `i32` if both are integers, and else in `f32`.
    pub fn centred(&mut self, x: Value, zero_point: Option<Value>) -> Result<Value> {
        let ty = self.scalar_type(x);
        ensure!(ty.bits() <= 32, "{ty} is no quantised type");
        let is_real =
            ty.is_float() || zero_point.is_some_and(|zero| self.scalar_type(zero).is_float());
        let working_type = if is_real { ScalarType::F32 } else { ScalarType::I32 };
        let x = self.convert(x, working_type)?;
        let Some(zero_point) = self.unless_zero(zero_point) else { return Ok(x) };
        let zero_point = self.convert(zero_point, working_type)?;
        self.sub(x, zero_point)
    }

    /// Drops a zero point that is a small constant of zeros, as symmetric quantisation has.
    fn unless_zero(&self, zero_point: Option<Value>) -> Option<Value> {
        zero_point.filter(|&zero_point| {
            let constant = self.known_constant(zero_point);
            let small = constant.filter(|constant| constant.shape().count() <= MAX_READ_ZEROS);
            small.is_none_or(|constant| constant.numbers().any(|number| number.to_f64() != 0.0))
        })
    }
}

/// The most zero points that are read at compile time: enough for one in each channel.
const MAX_READ_ZEROS: usize = 1 << 14;

/// A run of zeros gets this peak, whose scale and its reciprocal are normal numbers.
const LEAST_PEAK: f64 = 1e-30;
