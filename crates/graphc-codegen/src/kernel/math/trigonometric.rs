//! The sine, the cosine, the tangent and their inverses.

use std::f64::consts::{FRAC_1_PI, FRAC_2_PI};

use graphc_ir::MapFn;

use super::fits;
use crate::kernel::Binary::{And, Max, Min, ShiftLeft, Sub, Xor};
use crate::kernel::Compare::{Less, NotEqual};
use crate::kernel::{Builder, Reg, Unary};

/// Up to here, the rounded `1 / π` finds the nearest multiple of `π` closely enough for the
/// polynomials' intervals, in `f32` and in `f64`.
const REDUCED_RANGE: (f64, f64) = ((1 << 16) as f64, (1u64 << 32) as f64);

impl Builder {
    /// `sin`, `cos` or `tan`. Lanes beyond [`REDUCED_RANGE`] call the runtime, and so do all where
    /// there is no fused multiply-add to subtract the multiples of `π` exactly.
    pub(in crate::kernel) fn periodic(&mut self, function: MapFn, x: Reg) -> Reg {
        let format = self.format(x);
        let name = format!("{}{}", function.name(), format.pick("_f32", ""));
        if !self.machine.has_fma {
            return self.call(&name, [x, x]);
        }
        let near = if function == MapFn::Tan { self.tangent(x) } else { self.sine(function, x) };
        let range = self.number(x, format.pick(REDUCED_RANGE.0, REDUCED_RANGE.1));
        let size = self.abs(x);
        let is_far = self.compare(Less, range, size);
        self.patch(near, is_far, [x], |b, [x]| b.call(&name, [x, x]))
    }

    /// `±sin(|x| - kπ)`, for the nearest `k` at which the function is zero.
    fn sine(&mut self, function: MapFn, x: Reg) -> Reg {
        let (size, rounder) = (self.abs(x), self.number(x, self.format(x).rounder()));
        let in_low_bits = if function == MapFn::Sin {
            self.scale_add(size, FRAC_1_PI, rounder)
        } else {
            let half = self.number(x, 0.5);
            let turns = self.scale_add(size, FRAC_1_PI, half);
            self.add(turns, rounder)
        };
        let whole = self.sub(in_low_bits, rounder);
        let turns = if function == MapFn::Sin { whole } else { self.with(Sub, whole, 0.5) };
        let rest = self.minus_multiple_of_pi(size, turns, 1.0);
        let square = self.mul(rest, rest);
        let sine = self.odd_series(rest, square, &fits::SIN);
        let sine = self.at_least(sine, -1);
        let sine = self.at_most(sine, 1);

        let mut sign = self.lowest_bit_as_sign(in_low_bits);
        if function == MapFn::Sin {
            let own = self.with(And, x, -0.0);
            sign = self.binary(Xor, sign, own);
        }
        self.binary(Xor, sine, sign)
    }

    /// `tan(r)` for `r = |x| - kπ/2` and an even `k`, and `-1 / tan(r)` for an odd one.
    fn tangent(&mut self, x: Reg) -> Reg {
        let (size, rounder) = (self.abs(x), self.number(x, self.format(x).rounder()));
        let in_low_bits = self.scale_add(size, FRAC_2_PI, rounder);
        let quarters = self.sub(in_low_bits, rounder);
        let rest = self.minus_multiple_of_pi(size, quarters, 0.5);
        let square = self.mul(rest, rest);
        let tangent = self.odd_series(rest, square, &fits::TAN);

        let count = self.bitcast(in_low_bits, self.ty(x).integer());
        let parity = self.with(And, count, 1);
        let (is_odd, minus_one) = (self.compare_with(NotEqual, parity, 0), self.number(x, -1));
        let inverted = self.div(minus_one, tangent);
        let (result, sign) = (self.select(is_odd, inverted, tangent), self.with(And, x, -0.0));
        self.binary(Xor, result, sign)
    }

    /// `asin` or `acos`. Above ½ the series converges slowly, so there the angle comes from
    /// `acos(x) = 2 asin(√((1 - x) / 2))`.
    pub(in crate::kernel) fn arcsine(&mut self, function: MapFn, x: Reg) -> Reg {
        let (size, half) = (self.abs(x), self.number(x, 0.5));
        let is_small = self.compare(Less, size, half);
        let (own_square, other_square) = (self.mul(x, x), self.scale_add(size, -0.5, half));
        let square = self.select(is_small, own_square, other_square);
        let root = self.unary(Unary::Sqrt, other_square);
        let sine = self.select(is_small, size, root);
        let angle = self.odd_series(sine, square, &fits::ASIN);
        let twice = self.add(angle, angle);
        if function == MapFn::Asin {
            let large = self.fraction_of_pi_minus(0.5, twice);
            let unsigned = self.select(is_small, angle, large);
            return self.with_sign_of(unsigned, x);
        }
        let signed = self.with_sign_of(angle, x);
        let small = self.fraction_of_pi_minus(0.5, signed);
        let (is_negative, obtuse) =
            (self.compare_with(Less, x, 0), self.fraction_of_pi_minus(1.0, twice));
        let large = self.select(is_negative, obtuse, twice);
        self.select(is_small, small, large)
    }

    /// Above 1, `π/2 - atan(1 / x)`.
    pub(in crate::kernel) fn atan(&mut self, x: Reg) -> Reg {
        let (size, one) = (self.abs(x), self.number(x, 1));
        let (top, bottom) = (self.binary(Min, one, size), self.binary(Max, one, size));
        let ratio = self.div(top, bottom);
        let square = self.mul(ratio, ratio);
        let angle = self.odd_series(ratio, square, &fits::ATAN);
        let (is_large, large) =
            (self.compare(Less, one, size), self.fraction_of_pi_minus(0.5, angle));
        let unsigned = self.select(is_large, large, angle);
        self.with_sign_of(unsigned, x)
    }

    /// `x - count · unit · π`, where `unit` is a power of two.
    fn minus_multiple_of_pi(&mut self, x: Reg, count: Reg, unit: f64) -> Reg {
        let parts = self.format(x).pick(fits::PI.single(), fits::PI.double);
        parts.into_iter().fold(x, |rest, part| self.scale_add(count, -unit * part, rest))
    }

    /// `fraction · π - angle`, where `fraction` is a power of two.
    fn fraction_of_pi_minus(&mut self, fraction: f64, angle: Reg) -> Reg {
        let parts = self.format(angle).pick(fits::PI.single(), fits::PI.double);
        let [high, low] = [parts[0], parts[1]].map(|part| self.number(angle, fraction * part));
        let difference = self.sub(high, angle);
        self.add(difference, low)
    }

    /// -0 where the last bit of `x` is set, and else 0.
    fn lowest_bit_as_sign(&mut self, x: Reg) -> Reg {
        let ty = self.ty(x);
        let bits = self.bitcast(x, ty.integer());
        let bits = self.with(ShiftLeft, bits, ty.lane_bits() as u32 - 1);
        self.bitcast(bits, ty)
    }
}
