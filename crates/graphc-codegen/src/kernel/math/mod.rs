//! The elementary functions of `f32` and `f64`, within 4 ulp over their whole range and with the
//! special values of C.
//!
//! One formula serves both types wherever it can. Each reduces its argument to a short interval, and
//! evaluates a [`Polynomial`] there. NaN is mostly left to pass through the arithmetic, which is why
//! the bound of a `Min` or `Max` is its first operand.

mod exponential;
mod fits;
mod logarithm;
mod power;
mod trigonometric;

use self::fits::Polynomial;
use super::Binary::{Add, And, Div, Max, Min, Mul, Or, ShiftLeft, Sub};
use super::Compare::Less;
use super::{Builder, Reg};

/// The layout of a float's bits.
#[derive(Clone, Copy)]
struct Format {
    is_double: bool,
    fraction_bits: u32,
    exponent_bias: u32,
}

impl Format {
    /// The first value for `f32`, and the second for `f64`.
    fn pick<T>(self, single: T, double: T) -> T {
        if self.is_double { double } else { single }
    }

    /// The least number whose last place is worth 1.
    fn first_without_fraction(self) -> f64 {
        2f64.powi(self.fraction_bits as i32)
    }

    /// Adding this rounds a small number to a whole one, which is then in the low bits of the sum.
    fn rounder(self) -> f64 {
        1.5 * self.first_without_fraction()
    }

    fn bits(self, number: f64) -> u64 {
        self.pick((number as f32).to_bits().into(), number.to_bits())
    }
}

impl Builder {
    /// The remainder with the sign of `x`, as C's `fmod`. While the quotient is a whole float, one
    /// fused multiply-add gives it exactly.
    pub(super) fn remainder(&mut self, x: Reg, y: Reg) -> Reg {
        if !self.machine.has_fma {
            return self.call("rem", [x, y]);
        }
        let (dividend, divisor) = (self.abs(x), self.abs(y));
        let quotient = self.div(dividend, divisor);
        let (whole, negated) = (self.unary(super::Unary::Trunc, quotient), self.neg(divisor));
        let rest = self.mul_add(whole, negated, dividend);
        // The division may have rounded the quotient up to the next whole number.
        let (overshot, corrected) = (self.compare_with(Less, rest, 0), self.add(rest, divisor));
        let rest = self.select(overshot, corrected, rest);
        // An infinite divisor would give 0 · ∞.
        let is_smaller = self.compare(Less, dividend, divisor);
        let rest = self.select(is_smaller, dividend, rest);
        let rest = self.with_sign_of(rest, x);
        let limit = self.number(x, self.format(x).first_without_fraction());
        let is_huge = self.compare(Less, limit, quotient);
        self.patch(rest, is_huge, [x, y], |b, operands| b.call("rem", operands))
    }

    pub(super) fn erf(&mut self, x: Reg) -> Reg {
        let (size, square) = (self.abs(x), self.mul(x, x));
        let series = self.polynomial(square, &fits::ERF);
        let small = self.mul_add(series, size, size);

        let beyond = self.with(Sub, size, 1);
        let beyond = self.at_most(beyond, self.format(x).pick(3, 5));
        let root = self.polynomial(beyond, &fits::ERFC_ROOT);
        let complement = (0..3).fold(root, |power, _| self.mul(power, power));
        let one = self.number(x, 1);
        let large = self.sub(one, complement);

        let is_small = self.compare(Less, size, one);
        let unsigned = self.select(is_small, small, large);
        self.with_sign_of(unsigned, x)
    }

    fn format(&self, x: Reg) -> Format {
        match self.ty(x).is_64_bit() {
            true => Format { is_double: true, fraction_bits: 52, exponent_bias: 1023 },
            false => Format { is_double: false, fraction_bits: 23, exponent_bias: 127 },
        }
    }

    fn polynomial(&mut self, x: Reg, polynomial: &Polynomial) -> Reg {
        self.scaled_polynomial(x, polynomial, 1.0)
    }

    /// The polynomial times `scale`, a power of two, which costs nothing and changes no digit.
    fn scaled_polynomial(&mut self, x: Reg, polynomial: &Polynomial, scale: f64) -> Reg {
        let single = polynomial.single.iter().map(|&number| number.into()).collect();
        let numbers = self.format(x).pick(single, polynomial.double.to_vec());
        let coefficients: Vec<_> =
            numbers.iter().map(|number| self.number(x, number * scale)).collect();
        coefficients[1..].iter().fold(coefficients[0], |sum, &next| self.mul_add(sum, x, next))
    }

    /// `x + x³ P(x²)`, given the square too.
    fn odd_series(&mut self, x: Reg, square: Reg, polynomial: &Polynomial) -> Reg {
        let (series, cube) = (self.polynomial(square, polynomial), self.mul(square, x));
        self.mul_add(series, cube, x)
    }

    /// `2ⁿ` for a whole float `n`, if that is a normal number.
    fn power_of_two(&mut self, n: Reg) -> Reg {
        self.raised_power_of_two(n, 0)
    }

    /// The same for the exponent `n + places`.
    fn raised_power_of_two(&mut self, n: Reg, places: u32) -> Reg {
        let (ty, format) = (self.ty(n), self.format(n));
        let biased = self.with(Add, n, format.rounder() + f64::from(format.exponent_bias + places));
        let bits = self.bitcast(biased, ty.integer());
        let bits = self.with(ShiftLeft, bits, format.fraction_bits);
        self.bitcast(bits, ty)
    }

    /// `y`, made negative if `x` is.
    fn with_sign_of(&mut self, y: Reg, x: Reg) -> Reg {
        let sign = self.with(And, x, -0.0);
        self.binary(Or, y, sign)
    }

    fn at_most(&mut self, x: Reg, bound: impl Into<f64>) -> Reg {
        let bound = self.number(x, bound);
        self.binary(Min, bound, x)
    }

    fn at_least(&mut self, x: Reg, bound: impl Into<f64>) -> Reg {
        let bound = self.number(x, bound);
        self.binary(Max, bound, x)
    }

    /// `number` where the `condition` is true, and else `x`.
    fn replace(&mut self, x: Reg, condition: Reg, number: impl Into<f64>) -> Reg {
        let number = self.number(x, number);
        self.select(condition, number, x)
    }

    /// `x * factor + addend`.
    fn scale_add(&mut self, x: Reg, factor: impl Into<f64>, addend: Reg) -> Reg {
        let factor = self.number(x, factor);
        self.mul_add(x, factor, addend)
    }

    fn add(&mut self, a: Reg, b: Reg) -> Reg {
        self.binary(Add, a, b)
    }

    fn sub(&mut self, a: Reg, b: Reg) -> Reg {
        self.binary(Sub, a, b)
    }

    fn mul(&mut self, a: Reg, b: Reg) -> Reg {
        self.binary(Mul, a, b)
    }

    fn div(&mut self, a: Reg, b: Reg) -> Reg {
        self.binary(Div, a, b)
    }
}
