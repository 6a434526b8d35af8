//! The logarithm, and the inverse hyperbolic functions, which are made from it.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use super::exponential::DOMINANT_POWER;
use super::fits;
use crate::kernel::Binary::{Add, And, Mul, Or, ShiftRightUnsigned, Sub};
use crate::kernel::Compare::{Equal, Less};
use crate::kernel::{Builder, Reg, Unary};

/// From here on, `asinh(x)` and `acosh(x)` are `log(2x)` in either type. Its square is still finite.
const HUGE: f64 = (1u64 << 60) as f64;

/// A positive number as `2ⁿ (1 + f)`, with `1 + f` from `√½` to `√2`.
#[derive(Clone, Copy)]
pub(super) struct Decomposed {
    /// `n`, as a whole float.
    pub(super) exponent: Reg,
    /// `f`.
    pub(super) fraction: Reg,
}

impl Builder {
    pub(in crate::kernel) fn log(&mut self, x: Reg) -> Reg {
        let decomposed = self.decompose(x);
        let result = self.log_of_decomposed(decomposed);
        self.with_special_logs(result, x)
    }

    pub(in crate::kernel) fn log1p(&mut self, x: Reg) -> Reg {
        let result = self.log_of_one_plus(x, None);
        self.with_sign_of(result, x)
    }

    /// `log(1 + x + x² / (1 + √(1 + x²)))`, in which nothing cancels.
    pub(in crate::kernel) fn asinh(&mut self, x: Reg) -> Reg {
        let (size, one) = (self.abs(x), self.number(x, 1));
        let (square, radicand) = (self.mul(x, x), self.mul_add(x, x, one));
        let root = self.unary(Unary::Sqrt, radicand);
        let bottom = self.add(root, one);
        let root_minus_one = self.div(square, bottom);
        let argument = self.add(size, root_minus_one);
        let result = self.log1p_unless_huge(argument, size);
        self.with_sign_of(result, x)
    }

    /// `log(1 + t + √(t² + 2t))` for `t = x - 1`.
    pub(in crate::kernel) fn acosh(&mut self, x: Reg) -> Reg {
        let above = self.with(Sub, x, 1);
        let twice = self.add(above, above);
        let radicand = self.mul_add(above, above, twice);
        let root = self.unary(Unary::Sqrt, radicand);
        let argument = self.add(above, root);
        let (result, is_outside) =
            (self.log1p_unless_huge(argument, x), self.compare_with(Less, x, 1));
        self.replace(result, is_outside, f64::NAN)
    }

    /// `log(1 + 2x / (1 - x)) / 2`.
    pub(in crate::kernel) fn atanh(&mut self, x: Reg) -> Reg {
        let (size, one) = (self.abs(x), self.number(x, 1));
        let (top, bottom) = (self.add(size, size), self.sub(one, size));
        let argument = self.div(top, bottom);
        let twice = self.log_of_one_plus(argument, None);
        let result = self.with(Mul, twice, 0.5);
        self.with_sign_of(result, x)
    }

    /// `log(1 + argument)`, or `log(2x)` where `x` is [`HUGE`].
    fn log1p_unless_huge(&mut self, argument: Reg, x: Reg) -> Reg {
        let [huge, one] = [HUGE, 1.0].map(|number| self.number(x, number));
        let (is_huge, zero) = (self.compare(Less, huge, x), self.number(x, 0));
        let (argument, doublings) =
            (self.select(is_huge, x, argument), self.select(is_huge, one, zero));
        self.log_of_one_plus(argument, Some(doublings))
    }

    /// `log(2ᵈ (1 + x))` for `d` doublings. What the sum `1 + x` loses is added to its fraction.
    fn log_of_one_plus(&mut self, x: Reg, doublings: Option<Reg>) -> Reg {
        let sum = self.with(Add, x, 1);
        let kept = self.with(Sub, sum, 1);
        let lost = self.sub(x, kept);
        let Decomposed { exponent, fraction } = self.decompose_normal(sum, None);
        let shift = self.at_most(exponent, DOMINANT_POWER);
        let shift = self.neg(shift);
        let factor = self.power_of_two(shift);
        let fraction = self.mul_add(lost, factor, fraction);
        let exponent = doublings.map_or(exponent, |doublings| self.add(exponent, doublings));
        let result = self.log_of_decomposed(Decomposed { exponent, fraction });
        self.with_special_logs(result, sum)
    }

    pub(super) fn decompose(&mut self, x: Reg) -> Decomposed {
        let format = self.format(x);
        let least_normal = format.pick(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE);
        let is_subnormal = self.compare_with(Less, x, least_normal);
        let raised = self.with(Mul, x, format.first_without_fraction());
        let normal = self.select(is_subnormal, raised, x);
        self.decompose_normal(normal, Some(is_subnormal))
    }

    /// Where `is_raised`, `x` is a subnormal number that was shifted left by all its fraction's bits.
    fn decompose_normal(&mut self, x: Reg, is_raised: Option<Reg>) -> Decomposed {
        let (ty, format) = (self.ty(x), self.format(x));
        let (root_half, whole) = (format.bits(FRAC_1_SQRT_2), format.first_without_fraction());
        let [to_one, root_half, fraction_mask, whole_bits] = [
            format.bits(1.0) - root_half,
            root_half,
            (1 << format.fraction_bits) - 1,
            format.bits(whole),
        ]
        .map(|bits| self.constant(ty.integer(), bits));

        // This carries into the exponent at `√2` rather than at 2.
        let bits = self.bitcast(x, ty.integer());
        let moved = self.add(bits, to_one);
        let fraction = self.binary(And, moved, fraction_mask);
        let fraction = self.add(fraction, root_half);
        let fraction = self.bitcast(fraction, ty);

        let biased = self.with(ShiftRightUnsigned, moved, format.fraction_bits);
        let biased = self.binary(Or, biased, whole_bits);
        let biased = self.bitcast(biased, ty);
        let bias = whole + f64::from(format.exponent_bias);
        let mut offset = self.number(x, bias);
        if let Some(is_raised) = is_raised {
            offset = self.replace(offset, is_raised, bias + f64::from(format.fraction_bits));
        }
        Decomposed { exponent: self.sub(biased, offset), fraction: self.with(Sub, fraction, 1) }
    }

    fn log_of_decomposed(&mut self, Decomposed { exponent, fraction: f }: Decomposed) -> Reg {
        let small = if self.format(f).is_double {
            // `log(1 + f) = 2 atanh(s)` for `s = f / (2 + f)`, whose series is far shorter than one
            // in `f`. As `2s = f - sf`, the rounding of `s` reaches only the smaller term.
            let bottom = self.with(Add, f, 2);
            let s = self.div(f, bottom);
            let square = self.mul(s, s);
            let (series, twice) = (self.polynomial(square, &fits::ATANH), self.add(square, square));
            let minus_f = self.neg(f);
            let factor = self.mul_add(series, twice, minus_f);
            self.mul_add(s, factor, f)
        } else {
            let (square, series) = (self.mul(f, f), self.polynomial(f, &fits::LOG));
            self.mul_add(series, square, f)
        };
        self.scale_add(exponent, LN_2, small)
    }

    /// `result`, but the logarithm of `x` where that is not positive and finite.
    fn with_special_logs(&mut self, result: Reg, x: Reg) -> Reg {
        let is_negative = self.compare_with(Less, x, 0);
        let result = self.replace(result, is_negative, f64::NAN);
        self.with_infinite_logs(result, x)
    }

    /// `result`, but the logarithm of `x` where that is 0, ∞ or NaN.
    pub(super) fn with_infinite_logs(&mut self, result: Reg, x: Reg) -> Reg {
        let is_finite = self.compare_with(Less, x, f64::INFINITY);
        let (result, is_zero) = (self.select(is_finite, result, x), self.compare_with(Equal, x, 0));
        self.replace(result, is_zero, f64::NEG_INFINITY)
    }
}
