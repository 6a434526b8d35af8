//! `xʸ`, as `e^(y log x)`.
//!
//! The exponent may be several hundred, and its absolute error becomes the result's relative one.
//! So it is carried as the sum of two floats, whose rounding errors fused multiply-adds recover. The
//! result is off by less than half an ulp before it is rounded, unless it is near the ends of the
//! type's range. So a power that a float can hold, such as `3⁵`, is exact.

use super::fits;
use super::logarithm::Decomposed;
use crate::kernel::Binary::{Add, And, Mul, Or};
use crate::kernel::Compare::{Equal, Less, NotEqual};
use crate::kernel::{Builder, Reg, Unary};

/// The number `high + low`, where `low` is about as small as an ulp of `high`.
#[derive(Clone, Copy)]
struct Precise {
    high: Reg,
    low: Reg,
}

impl Builder {
    pub(in crate::kernel) fn pow(&mut self, x: Reg, y: Reg) -> Reg {
        if !self.machine.has_fma {
            return self.call("pow", [x, y]);
        }
        let size = self.abs(x);
        let log = self.precise_log(size);
        let log_high = self.with_infinite_logs(log.high, size);
        // The largest float is even, as C takes ∞ to be, and its product with `log(1)` is 0.
        let largest = self.format(x).pick(f32::MAX.into(), f64::MAX);
        let bounded = self.at_most(y, largest);
        let bounded = self.at_least(bounded, -largest);
        let exponent = self.exact_product(bounded, log_high);
        let low = self.mul_add(bounded, log.low, exponent.low);
        let unsigned = self.precise_exp(Precise { low, ..exponent });
        self.with_special_powers(unsigned, x, y)
    }

    /// Adds C's rules for a negative base, and for `1ʸ` and `x⁰`, which are 1 even beside NaN.
    fn with_special_powers(&mut self, unsigned: Reg, x: Reg, y: Reg) -> Reg {
        let half = self.with(Mul, y, 0.5);
        let [is_fractional, is_not_even] = [y, half].map(|number| {
            let whole = self.unary(Unary::Trunc, number);
            self.compare(NotEqual, whole, number)
        });
        let zero = self.number(x, 0);
        let sign_mask = self.replace(zero, is_not_even, -0.0);
        let sign_mask = self.select(is_fractional, zero, sign_mask);
        let sign = self.binary(And, x, sign_mask);
        let result = self.binary(Or, unsigned, sign);

        let lowest = self.number(x, f64::NEG_INFINITY);
        let (is_negative, is_finite) = (self.compare(Less, x, zero), self.compare(Less, lowest, x));
        let is_complex = self.binary(And, is_negative, is_finite);
        let is_complex = self.binary(And, is_complex, is_fractional);
        let result = self.replace(result, is_complex, f64::NAN);

        let (is_base_one, is_power_zero) =
            (self.compare_with(Equal, x, 1), self.compare(Equal, y, zero));
        let is_one = self.binary(Or, is_base_one, is_power_zero);
        self.replace(result, is_one, 1)
    }

    /// `n ln(2) + 2 (s + s³ (1/3 + s² P(s²)))` for `x = 2ⁿ (1 + f)` and `s = f / (2 + f)`.
    fn precise_log(&mut self, x: Reg) -> Precise {
        let (Decomposed { exponent, fraction: f }, format) = (self.decompose(x), self.format(x));
        let (bottom, one) = (self.with(Add, f, 2), self.number(x, 1));
        let reciprocal = self.div(one, bottom);
        let s = self.mul(f, reciprocal);
        let (residual, minus_f) = (self.scale_add(s, -2, f), self.neg(f));
        let residual = self.mul_add(s, minus_f, residual);
        let s_low = self.mul(residual, reciprocal);

        let square = self.exact_product(s, s);
        let cube = self.exact_product(square.high, s);
        let cube_low = self.mul_add(square.low, s, cube.low);
        let [third, third_low] =
            format.pick(fits::THIRD.single(), fits::THIRD.double).map(|part| self.number(x, part));
        let series = self.polynomial(square.high, &fits::ATANH_TAIL);
        let factor = self.precise_mul_add(series, square.high, third);
        let factor_low = self.add(factor.low, third_low);
        let atanh = self.precise_mul_add(cube.high, factor.high, s);

        // Each low part counts by the derivative. That of `atanh(s)` is `1 + s² + s⁴ + ...`.
        let slope = self.mul_add(square.high, square.high, square.high);
        let low = self.mul_add(s_low, slope, s_low);
        let low = self.mul_add(cube_low, factor.high, low);
        let low = self.mul_add(cube.high, factor_low, low);
        let low = self.add(low, atanh.low);

        let [ln_2, ln_2_low] = format.pick(fits::LN_2.single(), fits::LN_2.double);
        let small = self.add(atanh.high, atanh.high);
        let high = self.scale_add(exponent, ln_2, small);
        let minus_high = self.neg(high);
        let error = self.scale_add(exponent, ln_2, minus_high);
        let error = self.add(error, small);
        let error = self.scale_add(exponent, ln_2_low, error);
        Precise { high, low: self.scale_add(low, 2, error) }
    }

    fn precise_exp(&mut self, Precise { high, low }: Precise) -> Reg {
        let (least, most) = self.exp_range(high);
        let vanishes = self.compare_with(Less, high, least);
        // Where the result overflows, the low part may be anything.
        let (is_in_range, zero) = (self.compare_with(Less, high, most), self.number(high, 0));
        let (high, low) = (self.at_most(high, most), self.select(is_in_range, low, zero));

        let multiple = self.nearest_multiple_of_ln_2(high);
        let [ln_2, ln_2_low] = self.format(high).pick(fits::LN_2.single(), fits::LN_2.double);
        let rest = self.scale_add(multiple.count, -ln_2, high);
        let rest_low = self.scale_add(multiple.count, -ln_2_low, low);

        // `1 + r`, then its rounding error, and the higher terms.
        let one = self.number(high, 1);
        let linear = self.add(one, rest);
        let error = self.sub(one, linear);
        let error = self.add(error, rest);
        let (series, square) = (self.polynomial(rest, &fits::EXPM1), self.mul(rest, rest));
        let others = self.mul_add(series, square, error);
        let slope = self.add(linear, others);
        let others = self.mul_add(rest_low, slope, others);
        let fraction = self.add(linear, others);
        self.scale(fraction, multiple, vanishes)
    }

    fn exact_product(&mut self, a: Reg, b: Reg) -> Precise {
        let high = self.mul(a, b);
        let minus_high = self.neg(high);
        Precise { high, low: self.mul_add(a, b, minus_high) }
    }

    /// `a * b + c`, where `c` is by far the larger term.
    fn precise_mul_add(&mut self, a: Reg, b: Reg, c: Reg) -> Precise {
        let high = self.mul_add(a, b, c);
        let difference = self.sub(c, high);
        Precise { high, low: self.mul_add(a, b, difference) }
    }
}
