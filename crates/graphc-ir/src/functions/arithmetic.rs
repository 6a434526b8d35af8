//! Arithmetic on each element that takes a few nodes.

use graphc_tensor::{MAX_ELEMENTS, Number, ScalarType};

use crate::{Builder, Constant, MapFn, Result, Value, ensure};

/// Whole powers of floats up to this one are products. Their error stays within 4 ulp.
const MAX_MULTIPLIED_POWER: f64 = 4.0;

impl Builder {
    /// `factor · x`.
    pub fn scale(&mut self, x: Value, factor: f64) -> Result<Value> {
        if factor == 1.0 { Ok(x) } else { self.map_with(MapFn::Mul, x, factor) }
    }

    /// `factor · x + offset`.
    pub fn affine(&mut self, x: Value, factor: f64, offset: f64) -> Result<Value> {
        let scaled = self.scale(x, factor)?;
        if offset == 0.0 { Ok(scaled) } else { self.map_with(MapFn::Add, scaled, offset) }
    }

    /// `x` held between two numbers.
    pub fn clamp(
        &mut self,
        x: Value,
        least: impl Into<Number>,
        most: impl Into<Number>,
    ) -> Result<Value> {
        let raised = self.map_with(MapFn::Max, x, least)?;
        self.map_with(MapFn::Min, raised, most)
    }

    /// 1 where `x` is positive, -1 where it is negative, and else `x`.
    pub fn sign(&mut self, x: Value) -> Result<Value> {
        let [zero, one, minus_one] = [0, 1, -1].map(|number| self.scalar_like(x, number));
        let zero = zero?;
        let (is_positive, is_negative) = (self.lt(zero, x)?, self.lt(x, zero)?);
        let unless_positive = self.select(is_negative, minus_one?, x)?;
        self.select(is_positive, one?, unless_positive)
    }

    /// The remainder with the sign of the divisor, as Python's `%`.
    pub fn modulo(&mut self, x: Value, divisor: Value) -> Result<Value> {
        let remainder = self.map(MapFn::Rem, &[x, divisor])?;
        let is_positive =
            |x| self.known_sizes(x).is_some_and(|all| all.iter().all(|size| size.bounds().0 >= 0));
        if is_positive(x) && is_positive(divisor) {
            return Ok(remainder);
        }
        if self.known_constant(remainder).is_none()
            && self.known_sizes(remainder).is_some()
            && self.known_sizes(divisor).is_some_and(|all| {
                all.iter().all(|size| size.bounds().0 >= 1 && size.bounds().1 <= MAX_ELEMENTS / 2)
            })
        {
            // This folds, and a comparison of sizes would not.
            let raised = self.add(remainder, divisor)?;
            return self.map(MapFn::Rem, &[raised, divisor]);
        }
        let own_sign = self.map_with(MapFn::Lt, remainder, 0)?;
        let wanted_sign = self.map_with(MapFn::Lt, divisor, 0)?;
        let (differs, is_left) =
            (self.ne(own_sign, wanted_sign)?, self.map_with(MapFn::Ne, remainder, 0)?);
        let (wraps, wrapped) = (self.and(differs, is_left)?, self.add(remainder, divisor)?);
        self.select(wraps, wrapped, remainder)
    }

    /// `base` to the power of `exponent`, in the type of `base`. The exponent may be of any type.
    pub fn power(&mut self, base: Value, exponent: Value) -> Result<Value> {
        let (ty, exponent_type) = (self.scalar_type(base), self.scalar_type(exponent));
        ensure!(ty != ScalarType::Bool, "pow is not defined for bool");
        let known = self.known_constant(exponent).and_then(Constant::only_number);
        match known.filter(|_| self.rank(exponent) <= self.rank(base)).map(Number::to_f64) {
            Some(0.5) if ty.is_float() => self.sqrt(base),
            Some(power)
                if power.fract() == 0.0 && (1.0..=MAX_MULTIPLIED_POWER).contains(&power) =>
            {
                (1..power as usize).try_fold(base, |product, _| self.mul(product, base))
            }
            Some(power @ (-0.5 | -1.0 | -2.0)) if ty.is_float() => {
                let opposite = self.scalar_like(base, -power)?;
                let divisor = self.power(base, opposite)?;
                self.reciprocal(divisor)
            }
            _ if ty.is_integer() && exponent_type.is_integer() => self.whole_power(base, exponent),
            _ => {
                let is_exact = ty.is_float() && exponent_type.is_float();
                let working = match is_exact && ty.bits().max(exponent_type.bits()) <= 32 {
                    true => ScalarType::F32,
                    false => ScalarType::F64,
                };
                let operands = [self.convert(base, working)?, self.convert(exponent, working)?];
                let power = self.map(MapFn::Pow, &operands)?;
                self.convert(power, ty)
            }
        }
    }

    /// A power of integers, by repeated squaring, which is exact where `f64` is not.
    fn whole_power(&mut self, base: Value, exponent: Value) -> Result<Value> {
        /// From 2⁶ on, the powers of every base but 0, 1 and -1 overflow.
        const BITS: u32 = 6;
        let (ty, one) = (self.scalar_type(base), self.scalar_like(base, 1)?);
        let (mut product, mut square) = (one, base);
        for bit in 0..BITS {
            let masked = self.map_with(MapFn::And, exponent, 1 << bit)?;
            let is_set = self.map_with(MapFn::Ne, masked, 0)?;
            let factor = self.select(is_set, square, one)?;
            (product, square) = (self.mul(product, factor)?, self.mul(square, square)?);
        }
        let reals = [self.cast(base, ScalarType::F64)?, self.cast(exponent, ScalarType::F64)?];
        let rough = self.map(MapFn::Pow, &reals)?;
        let rough = self.cast(rough, ty)?;
        let high_bits = self.map_with(MapFn::Shr, exponent, BITS)?;
        let is_small = self.map_with(MapFn::Eq, high_bits, 0)?;
        self.select(is_small, product, rough)
    }

    /// Like [`Builder::cast`], but what overflows an 8-bit float becomes its largest finite value.
    pub fn cast_saturating(&mut self, x: Value, to: ScalarType) -> Result<Value> {
        let largest = match to {
            ScalarType::F8E4M3FN => 448,
            ScalarType::F8E4M3FNUZ => 240,
            ScalarType::F8E5M2 | ScalarType::F8E5M2FNUZ => 57344,
            _ => return self.cast(x, to),
        };
        let is_double = self.scalar_type(x) == ScalarType::F64;
        let real = if is_double { x } else { self.cast(x, ScalarType::F32)? };
        let held = self.clamp(real, -largest, largest)?;
        self.cast(held, to)
    }
}
