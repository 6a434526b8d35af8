//! The elementary functions of `f32`, within 4 ulp over their whole range.
//!
//! The polynomials are minimax fits for the relative error of the function, highest power first.

use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LN_2, LOG2_E};

use graphc_ir::MapFn;

use super::Binary::{Add, And, Div, Max, Min, Mul, Or, Scale, ShiftLeft, ShiftRight, Sub, Xor};
use super::Compare::{Equal, Less};
use super::{Builder, Reg, Type};

/// `eʳ` for `|r| ≤ ln(2) / 2`.
const EXP: [f32; 7] =
    [1.3820743e-3, 8.368676e-3, 4.1668266e-2, 1.6666521e-1, 4.9999994e-1, 1.0, 1.0];

/// `(log(1 + f) - f) / f²` for `1 + f` from `√½` to `√2`.
const LOG: [f32; 8] = [
    8.740575e-2,
    -1.4309977e-1,
    1.49168e-1,
    -1.6570023e-1,
    1.9962154e-1,
    -2.5001785e-1,
    3.3333948e-1,
    -4.999999e-1,
];

/// `(tanh(x) - x) / x³` in `x²`, for `|x|` under `TANH_SMALL`.
const TANH: [f32; 5] = [-5.69578e-3, 2.0630803e-2, -5.3737137e-2, 1.333141e-1, -3.333328e-1];
const TANH_SMALL: f32 = 0.625;

/// `erf(x) / x - 1` in `x²`, for `|x| < 1`.
const ERF: [f32; 6] =
    [-5.6312163e-4, 4.917484e-3, -2.6711227e-2, 1.1280175e-1, -3.7612325e-1, 1.2837912e-1];

/// The eighth root of `1 - erf(1 + t)` for `t` from 0 to 3, past which `erf` rounds to 1.
const ERFC_ROOT: [f32; 7] = [
    1.588732e-4,
    -1.6009344e-3,
    2.8582732e-3,
    1.8616399e-2,
    -4.0440552e-2,
    -2.6177976e-1,
    7.935802e-1,
];

/// `(sin(r) - r) / r³` in `r²`, for `|r| ≤ π / 2`.
const SIN: [f32; 4] = [2.6051127e-6, -1.9809435e-4, 8.3330665e-3, -1.666666e-1];

/// Three floats whose sum is `π` closely enough for arguments under `SIN_RANGE`.
const PI_PARTS: [f32; 3] = [std::f32::consts::PI, -8.742278e-8, -3.430249e-15];
const SIN_RANGE: f32 = 65536.0;

/// The first nine bits of `ln(2)`, whose product with an exponent is exact.
const LN_2_HEAD: f64 = 355.0 / 512.0;

/// Adding this rounds a small `f32` to a whole number, and leaves that in the low bits.
const ROUNDER: f32 = (3 << 22) as f32;

impl Builder {
    pub(super) fn exp(&mut self, x: Reg) -> Reg {
        // Beyond these the result is 0 or infinite. The operands' order lets NaN through.
        let (least, most) = (self.number(x, -104), self.number(x, 89));
        let vanishes = self.compare(Less, x, least);
        let x = self.binary(Min, most, x);

        let (log2_e, rounder) = (self.number(x, LOG2_E), self.number(x, ROUNDER));
        let shifted = self.mul_add(x, log2_e, rounder);
        let exponent = self.binary(Sub, shifted, rounder);
        let (head, rest) = (self.number(x, -LN_2_HEAD), self.number(x, LN_2_HEAD - LN_2));
        let reduced = self.mul_add(exponent, head, x);
        let reduced = self.mul_add(exponent, rest, reduced);
        let fraction = self.polynomial(reduced, &EXP);

        // A product that underflows is slow on many CPUs, and masks make -∞ common.
        let zero = self.number(x, 0);
        let fraction = self.select(vanishes, zero, fraction);
        if self.machine.scales() {
            return self.binary(Scale, fraction, exponent);
        }

        // Two factors, since 2ⁿ itself may be out of range where the result is not.
        let shifted = self.select(vanishes, rounder, shifted);
        let bits = self.bitcast(shifted, Type::I32);
        let biased = self.with(Sub, bits, ROUNDER.to_bits() - 2 * 127);
        let first = self.with(ShiftRight, biased, 1);
        let second = self.binary(Sub, biased, first);
        [first, second].into_iter().fold(fraction, |product, exponent| {
            let bits = self.with(ShiftLeft, exponent, 23);
            let factor = self.bitcast(bits, Type::F32);
            self.binary(Mul, product, factor)
        })
    }

    pub(super) fn log(&mut self, x: Reg) -> Reg {
        let is_tiny = self.compare_with(Less, x, f32::MIN_POSITIVE);
        let raised = self.with(Mul, x, 1 << 23);
        let raised = self.bitcast(raised, Type::I32);
        // A subnormal's exponent goes below zero, where the bits still count on properly.
        let (lowered, bits) = (self.with(Sub, raised, 23 << 23), self.bitcast(x, Type::I32));
        let bits = self.select(is_tiny, lowered, bits);

        let root_half = (FRAC_1_SQRT_2 as f32).to_bits();
        let above = self.with(Sub, bits, root_half);
        let exponent = self.with(ShiftRight, above, 23);
        let exponent = self.convert(exponent, Type::F32);
        let fraction = self.with(And, above, (1 << 23) - 1);
        let fraction = self.with(Add, fraction, root_half);
        let fraction = self.bitcast(fraction, Type::F32);

        let f = self.with(Sub, fraction, 1);
        let (square, series) = (self.binary(Mul, f, f), self.polynomial(f, &LOG));
        let small = self.mul_add(series, square, f);
        let ln_2 = self.number(x, LN_2);
        let result = self.mul_add(exponent, ln_2, small);

        let is_finite = self.compare_with(Less, x, f32::INFINITY);
        let result = self.select(is_finite, result, x);
        let (is_negative, nan) = (self.compare_with(Less, x, 0), self.number(x, f32::NAN));
        let result = self.select(is_negative, nan, result);
        let (is_zero, lowest) = (self.compare_with(Equal, x, 0), self.number(x, f32::NEG_INFINITY));
        self.select(is_zero, lowest, result)
    }

    /// From `e^-|x|`, which can't overflow. It also serves `f64`, given its `exp`.
    pub(super) fn sigmoid(&mut self, x: Reg, exp: impl FnOnce(&mut Self, Reg) -> Reg) -> Reg {
        let size = self.abs(x);
        let negative = self.neg(size);
        let (small, one) = (exp(self, negative), self.number(x, 1));
        let is_negative = self.compare_with(Less, x, 0);
        let (top, bottom) = (self.select(is_negative, small, one), self.binary(Add, small, one));
        self.binary(Div, top, bottom)
    }

    pub(super) fn tanh(&mut self, x: Reg) -> Reg {
        let (size, square) = (self.abs(x), self.binary(Mul, x, x));
        let (series, cube) = (self.polynomial(square, &TANH), self.binary(Mul, square, size));
        let small = self.mul_add(series, cube, size);

        let twice = self.binary(Add, size, size);
        let grown = self.exp(twice);
        let (bottom, top) = (self.with(Add, grown, 1), self.number(x, -2));
        let shortfall = self.binary(Div, top, bottom);
        let large = self.with(Add, shortfall, 1);

        let is_small = self.compare_with(Less, size, TANH_SMALL);
        let unsigned = self.select(is_small, small, large);
        self.with_sign_of(unsigned, x)
    }

    pub(super) fn erf(&mut self, x: Reg) -> Reg {
        let (size, square) = (self.abs(x), self.binary(Mul, x, x));
        let series = self.polynomial(square, &ERF);
        let small = self.mul_add(series, size, size);

        let (beyond, most) = (self.with(Sub, size, 1), self.number(x, 3));
        let beyond = self.binary(Min, most, beyond);
        let root = self.polynomial(beyond, &ERFC_ROOT);
        let shortfall = (0..3).fold(root, |power, _| self.binary(Mul, power, power));
        let one = self.number(x, 1);
        let large = self.binary(Sub, one, shortfall);

        let is_small = self.compare(Less, size, one);
        let unsigned = self.select(is_small, small, large);
        self.with_sign_of(unsigned, x)
    }

    /// The sine or the cosine. Lanes beyond [`SIN_RANGE`] call the runtime, and so do all where
    /// there is no fused multiply-add to subtract the multiples of `π` exactly.
    pub(super) fn sine(&mut self, function: MapFn, x: Reg) -> Reg {
        let name = if function == MapFn::Sin { "sin_f32" } else { "cos_f32" };
        if !self.machine.has_fma {
            return self.call(name, [x, x]);
        }
        let near = self.sine_nearby(function, x);
        let (size, range) = (self.abs(x), self.number(x, SIN_RANGE));
        let is_far = self.compare(Less, range, size);
        self.patch(near, is_far, [x], |b, [x]| b.call(name, [x, x]))
    }

    /// `±sin(|x| - kπ)`, for the nearest `k` at which the function is zero.
    fn sine_nearby(&mut self, function: MapFn, x: Reg) -> Reg {
        let (size, scale, rounder) =
            (self.abs(x), self.number(x, FRAC_1_PI), self.number(x, ROUNDER));
        let shifted = if function == MapFn::Sin {
            self.mul_add(size, scale, rounder)
        } else {
            let half = self.number(x, 0.5);
            let turns = self.mul_add(size, scale, half);
            self.binary(Add, turns, rounder)
        };
        let whole = self.binary(Sub, shifted, rounder);
        let turns = if function == MapFn::Sin { whole } else { self.with(Sub, whole, 0.5) };
        let rest = PI_PARTS.into_iter().fold(size, |rest, part| {
            let part = self.number(x, -part);
            self.mul_add(turns, part, rest)
        });
        let square = self.binary(Mul, rest, rest);
        let (series, cube) = (self.polynomial(square, &SIN), self.binary(Mul, square, rest));
        let sine = self.mul_add(series, cube, rest);
        let (least, most) = (self.number(x, -1), self.number(x, 1));
        let sine = self.binary(Max, least, sine);
        let sine = self.binary(Min, most, sine);

        let count = self.bitcast(shifted, Type::I32);
        let is_odd = self.with(ShiftLeft, count, 31);
        let mut sign = self.bitcast(is_odd, Type::F32);
        if function == MapFn::Sin {
            let own = self.with(And, x, -0.0);
            sign = self.binary(Xor, sign, own);
        }
        self.binary(Xor, sine, sign)
    }

    fn polynomial(&mut self, x: Reg, coefficients: &[f32]) -> Reg {
        let highest = self.number(x, coefficients[0]);
        coefficients[1..].iter().fold(highest, |sum, &coefficient| {
            let coefficient = self.number(x, coefficient);
            self.mul_add(sum, x, coefficient)
        })
    }

    fn with_sign_of(&mut self, unsigned: Reg, x: Reg) -> Reg {
        let sign = self.with(And, x, -0.0);
        self.binary(Or, unsigned, sign)
    }
}
