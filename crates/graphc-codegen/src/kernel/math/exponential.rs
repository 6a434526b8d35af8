//! The exponential, and the functions that are made from it.

use std::f64::consts::{LN_2, LOG2_E};

use graphc_ir::MapFn;

use super::fits;
use crate::kernel::Binary::{Add, Mul, Or, Scale, ShiftLeft, ShiftRightUnsigned, Sub};
use crate::kernel::Compare::Less;
use crate::kernel::{Builder, Reg};

/// Beside `2ⁿ` for this `n`, both 1 and `2⁻ⁿ` vanish in either type, and `2⁻ⁿ` is still normal. So a
/// larger power can be split off and applied last, which avoids an early overflow.
pub(super) const DOMINANT_POWER: i32 = 64;

/// Under this, `eˣ` is less than half an ulp of 1 in either type.
const NEGLIGIBLE_EXPONENT: i32 = -40;

/// The multiple of `ln(2)` that is nearest to an argument.
#[derive(Clone, Copy)]
pub(super) struct Multiple {
    /// As a whole float.
    pub(super) count: Reg,
    /// That plus the format's rounder, so that it is in the low bits.
    in_low_bits: Reg,
}

impl Builder {
    pub(in crate::kernel) fn exp(&mut self, x: Reg) -> Reg {
        let (least, most) = self.exp_range(x);
        let vanishes = self.compare_with(Less, x, least);
        let x = self.at_most(x, most);
        let (multiple, rest) = self.reduce_by_ln_2(x);
        let fraction = self.polynomial(rest, &fits::EXP);
        self.scale(fraction, multiple, vanishes)
    }

    /// `2ⁿ (eʳ - 1) + (2ⁿ - 1)`, which for `n = 0` is the polynomial alone.
    pub(in crate::kernel) fn expm1(&mut self, x: Reg) -> Reg {
        let bounded = self.at_most(x, self.exp_range(x).1);
        let bounded = self.at_least(bounded, NEGLIGIBLE_EXPONENT);
        let (multiple, rest) = self.reduce_by_ln_2(bounded);
        let (count, excess) = self.split_off_excess(multiple.count);
        let result = self.expm1_of_reduced(count, rest);
        let result = self.mul(result, excess);
        self.with_sign_of(result, x)
    }

    /// From `e^-|x|`, which can't overflow.
    pub(in crate::kernel) fn sigmoid(&mut self, x: Reg) -> Reg {
        let negative = self.with(Or, x, -0.0);
        let (small, one) = (self.exp_of_negative(negative), self.number(x, 1));
        let is_negative = self.compare_with(Less, x, 0);
        let (top, bottom) = (self.select(is_negative, small, one), self.add(small, one));
        self.div(top, bottom)
    }

    /// `sinh` or `cosh` of `n ln(2) + r` by the addition theorems, which need no division.
    pub(in crate::kernel) fn hyperbolic(&mut self, function: MapFn, x: Reg) -> Reg {
        // The functions are half of `eˣ`, so they overflow up to `ln(2)` later.
        let size = self.abs(x);
        let size = self.at_most(size, self.exp_range(x).1 + 1);
        let (multiple, rest) = self.reduce_by_ln_2(size);
        let (count, excess) = self.split_off_excess(multiple.count);
        let minus_one = self.number(x, -1);
        let exponents = [self.add(minus_one, count), self.sub(minus_one, count)];
        let [rising, falling] = exponents.map(|exponent| self.power_of_two(exponent));
        let (sinh, cosh) = (self.sub(rising, falling), self.add(rising, falling));
        let (own, other) = if function == MapFn::Sinh { (sinh, cosh) } else { (cosh, sinh) };

        let square = self.mul(rest, rest);
        let sinh_rest = self.odd_series(rest, square, &fits::SINH);
        let series = self.polynomial(square, &fits::COSH);
        let cosh_rest_minus_one = self.mul(series, square);
        let change = self.mul(own, cosh_rest_minus_one);
        let change = self.mul_add(other, sinh_rest, change);
        let result = self.add(own, change);
        let result = self.mul(result, excess);
        if function == MapFn::Sinh { self.with_sign_of(result, x) } else { result }
    }

    pub(in crate::kernel) fn tanh(&mut self, x: Reg) -> Reg {
        let size = self.abs(x);
        let twice = self.add(size, size);
        let twice = self.at_most(twice, -NEGLIGIBLE_EXPONENT);
        let (multiple, rest) = self.reduce_by_ln_2(twice);
        let unsigned = if self.format(x).is_double {
            // `t / (t + 2)` for `t = e²ˣ - 1` needs one long polynomial rather than two.
            let top = self.expm1_of_reduced(multiple.count, rest);
            let bottom = self.with(Add, top, 2);
            self.div(top, bottom)
        } else {
            let square = self.mul(x, x);
            let small = self.odd_series(size, square, &fits::TANH);
            let (fraction, power) =
                (self.polynomial(rest, &fits::EXP), self.power_of_two(multiple.count));
            let grown = self.mul(fraction, power);
            let (bottom, top) = (self.with(Add, grown, 1), self.number(x, -2));
            let shortfall = self.div(top, bottom);
            let large = self.with(Add, shortfall, 1);
            let is_small = self.compare_with(Less, size, fits::TANH_RANGE);
            self.select(is_small, small, large)
        };
        self.with_sign_of(unsigned, x)
    }

    /// `eˣ` for `x ≤ 0`, where one power of two can cover the whole range. It is raised by as many
    /// places as a float has digits, and the polynomial is lowered by as many. At the lowest argument
    /// the power's bits are all zero, so the result is 0 without a slow underflow.
    pub(crate) fn exp_of_negative(&mut self, x: Reg) -> Reg {
        self.exp_by_one_power(x, self.format(x).fraction_bits + 1)
    }

    /// The same with no raised power, so that nearly all denormal results are 0 instead.
    pub(crate) fn normal_exp_of_negative(&mut self, x: Reg) -> Reg {
        self.exp_by_one_power(x, 0)
    }

    fn exp_by_one_power(&mut self, x: Reg, digits: u32) -> Reg {
        let format = self.format(x);
        let x = self.at_least(x, -f64::from(format.exponent_bias + digits) * LN_2);
        let (multiple, rest) = self.reduce_by_ln_2(x);
        let fraction = self.scaled_polynomial(rest, &fits::EXP, 0.5f64.powi(digits as i32));
        let power = self.raised_power_of_two(multiple.count, digits);
        self.mul(fraction, power)
    }

    /// The whole numbers beyond which `eˣ` is 0 or infinite.
    pub(super) fn exp_range(&self, x: Reg) -> (i32, i32) {
        self.format(x).pick((-104, 89), (-746, 710))
    }

    pub(super) fn nearest_multiple_of_ln_2(&mut self, x: Reg) -> Multiple {
        let rounder = self.number(x, self.format(x).rounder());
        let in_low_bits = self.scale_add(x, LOG2_E, rounder);
        Multiple { count: self.sub(in_low_bits, rounder), in_low_bits }
    }

    /// `n` and `r` in `x = n ln(2) + r`, where `|r| ≤ ln(2) / 2`.
    fn reduce_by_ln_2(&mut self, x: Reg) -> (Multiple, Reg) {
        let multiple = self.nearest_multiple_of_ln_2(x);
        let parts = self.format(x).pick(fits::LN_2_SHORT.single(), fits::LN_2_SHORT.double);
        (
            multiple,
            parts.into_iter().fold(x, |rest, part| self.scale_add(multiple.count, -part, rest)),
        )
    }

    /// `fraction · 2ⁿ`, or 0 where it `vanishes`.
    pub(super) fn scale(&mut self, fraction: Reg, n: Multiple, vanishes: Reg) -> Reg {
        // A product that underflows is slow on many CPUs, and masks make -∞ common.
        let fraction = self.replace(fraction, vanishes, 0);
        if self.machine.scales() {
            return self.binary(Scale, fraction, n.count);
        }

        // Two factors, since 2ⁿ itself may be out of range where the result is not.
        let (ty, format) = (self.ty(fraction), self.format(fraction));
        let in_low_bits = self.replace(n.in_low_bits, vanishes, format.rounder());
        let bits = self.bitcast(in_low_bits, ty.integer());
        let offset = format.bits(format.rounder()) - 2 * u64::from(format.exponent_bias);
        let offset = self.constant(ty.integer(), offset);
        let both = self.sub(bits, offset);
        let first = self.with(ShiftRightUnsigned, both, 1);
        let second = self.binary(Sub, both, first);
        [first, second].into_iter().fold(fraction, |product, biased_exponent| {
            let bits = self.with(ShiftLeft, biased_exponent, format.fraction_bits);
            let factor = self.bitcast(bits, ty);
            self.binary(Mul, product, factor)
        })
    }

    /// `eˣ - 1` for `x = count · ln(2) + rest`.
    fn expm1_of_reduced(&mut self, count: Reg, rest: Reg) -> Reg {
        let (series, square) = (self.polynomial(rest, &fits::EXPM1), self.mul(rest, rest));
        let (small, power) = (self.mul_add(series, square, rest), self.power_of_two(count));
        let power_minus_one = self.with(Sub, power, 1);
        self.mul_add(power, small, power_minus_one)
    }

    /// The exponent up to [`DOMINANT_POWER`], and 2 to the power of the remainder.
    fn split_off_excess(&mut self, exponent: Reg) -> (Reg, Reg) {
        let kept = self.at_most(exponent, DOMINANT_POWER);
        let excess = self.sub(exponent, kept);
        (kept, self.power_of_two(excess))
    }
}
