//! An object's own forms of the [functions](graphc_runtime::math) that kernels call for rare arguments,
//! so that it needs no libm. They take no fused multiply-add.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4};

use cranelift_codegen::ir::types::{F64, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value};
use cranelift_module::{DataId, FuncId};
use graphc_ir::Result;
use graphc_runtime::math::NAMES;

use super::Unit;
use super::clif::{Function, Operand, Prototype};

const PROTOTYPE: Prototype = Prototype::local(&[F64; 2], &[F64]);

/// The turns in a radian, `1 / 2π`: a word of zeros for the whole part, and then 1,216 bits after the
/// point. The largest `f64` needs those up to the 1,163rd.
const TURNS: [u64; 20] = [
    0,
    0x28be_60db_9391_054a,
    0x7f09_d5f4_7d4d_3770,
    0x36d8_a566_4f10_e410,
    0x7f94_58ea_f7ae_f158,
    0x6dc9_1b8e_9093_74b8,
    0x0192_4bba_8274_6487,
    0x3f87_7ac7_2c4a_69cf,
    0xba20_8d7d_4bae_d121,
    0x3a67_1c09_ad17_df90,
    0x4e64_758e_60d4_ce7d,
    0x2721_17e2_ef7e_4a0e,
    0xc7fe_25ff_f781_6603,
    0xfbcb_c462_d682_9b47,
    0xdb4d_9fb3_c9f2_c26d,
    0xd3d1_8fd9_a797_fa8b,
    0x5d49_eeb1_faf9_7c5e,
    0xcf41_ce7d_e294_a4ba,
    0x9afe_d7ec_47e3_5742,
    0x1580_cc11_bf1e_daea,
];

/// Within `π/4` of zero, the terms of the two Taylor series after this many are under 2⁻⁶⁰.
const TERMS: u32 = 9;

const TWO_TO_MINUS_64: f64 = 1.0 / (1u128 << 64) as f64;

/// Adds the functions with these names, and returns them at their positions in the kernels' table.
pub(super) fn define(unit: &mut Unit, wanted: &[&str]) -> Result<Vec<Option<FuncId>>> {
    let is_periodic = wanted.iter().any(|name| *name != "rem");
    let bytes = || TURNS.iter().flat_map(|word| word.to_le_bytes()).collect();
    let turns = is_periodic.then(|| unit.constant("turns", bytes())).transpose()?;
    let function = |name: &&str| {
        let build = |f: &mut Function, x: &[Value]| match (name.trim_end_matches("_f32"), turns) {
            ("rem", _) => vec![remainder(f, x[0], x[1])],
            (periodic, Some(turns)) => vec![trigonometric(f, periodic, x[0], turns)],
            _ => unreachable!("an object has no `{name}`"),
        };
        wanted.contains(name).then(|| unit.function(name, PROTOTYPE, build)).transpose()
    };
    NAMES.iter().map(function).collect()
}

/// C's `fmod`, by long division in which every step is exact.
fn remainder(f: &mut Function, x: Value, y: Value) -> Value {
    let (size, divisor) = (f.b.ins().fabs(x), f.b.ins().fabs(y));
    let (is_finite, is_positive) = (f.less(size, f64::INFINITY), f.less(0.0, divisor));
    let is_defined = f.and(is_finite, is_positive);
    let result = f.variable(f64::NAN);
    f.when(is_defined, |f| {
        let (rest, multiple) = (f.variable(size), f.variable(divisor));
        let scale = |f: &mut Function, factor: f64| {
            let scaled = f.mul(multiple, factor);
            f.assign(multiple, scaled);
        };
        let fits_twice = |f: &mut Function| {
            let twice = f.mul(multiple, 2.0);
            f.at_most(twice, size)
        };
        f.repeat_while(fits_twice, |f| scale(f, 2.0));
        f.repeat_while(
            |f| f.at_most(divisor, rest),
            |f| {
                let (fits, less) = (f.at_most(multiple, rest), f.sub(rest, multiple));
                let next = f.select(fits, less, rest);
                f.assign(rest, next);
                scale(f, 0.5);
            },
        );
        let rest = rest.value(f);
        let signed = f.b.ins().fcopysign(rest, x);
        f.assign(result, signed);
    });
    result.value(f)
}

/// `sin`, `cos` or `tan`.
fn trigonometric(f: &mut Function, name: &str, x: Value, turns: DataId) -> Value {
    let size = f.b.ins().fabs(x);
    let (quarters, angle, is_large) = (f.variable(0), f.variable(size), f.less(FRAC_PI_4, size));
    f.when(is_large, |f| {
        let (whole, rest) = reduce(f, size, turns);
        // Infinity has no angle, and gets NaN from this.
        let nothing = f.sub(size, size);
        let rest = f.add(rest, nothing);
        f.assign(quarters, whole);
        f.assign(angle, rest);
    });
    let angle = angle.value(f);
    let (sine, cosine) = (series(f, angle, 1), series(f, angle, 0));
    let turned = |f: &mut Function, more: i64| {
        let count = f.add(quarters, more);
        let (is_odd, is_negative) = (f.and(count, 1), f.and(count, 2));
        let unsigned = f.select(is_odd, cosine, sine);
        let negated = f.b.ins().fneg(unsigned);
        f.select(is_negative, negated, unsigned)
    };
    let (sine, cosine, one) = (turned(f, 0), turned(f, 1), 1.0.value(f));
    let sign = f.b.ins().fcopysign(one, x);
    let sine = f.mul(sine, sign);
    match name {
        "sin" => sine,
        "cos" => cosine,
        _ => f.div(sine, cosine),
    }
}

/// Taylor's series of the sine, whose `first` power is 1, or of the cosine, where it is 0.
fn series(f: &mut Function, x: Value, first: u32) -> Value {
    let coefficient = |term: u32| {
        (-1f64).powi(term as i32) / (1..=2 * term + first).map(f64::from).product::<f64>()
    };
    let (square, leading) = (f.mul(x, x), if first == 1 { x } else { 1.0.value(f) });
    let others = (1..=TERMS).rev().fold(0.0.value(f), |sum, term| {
        let sum = f.add(sum, coefficient(term));
        f.mul(sum, square)
    });
    let others = f.mul(others, leading);
    f.add(leading, others)
}

/// The nearest count of quarter turns in `size`, but for whole turns, and the angle that is left, after
/// Payne and Hanek. `size` is `digits · 2ᵉ`, so only the bits of [`TURNS`] after the `e`th count.
fn reduce(f: &mut Function, size: Value, turns: DataId) -> (Value, Value) {
    let bits = f.b.ins().bitcast(I64, MemFlagsData::new(), size);
    let (fraction, biased) = (f.and(bits, (1 << 52) - 1), f.shift_right(bits, 52));
    let (digits, exponent) = (f.or(fraction, 1 << 52), f.min(biased, 2046));
    let skipped = f.add(exponent, 64 - 1075);
    let (table, first) = (f.data_address(turns), f.shift_right(skipped, 6));
    let (words, shift) = (f.element(I64, table, first), f.and(skipped, 63));
    let [high, middle, low] = [0, 1, 2].map(|position| {
        let (own, next, back) =
            (f.word(words, position), f.word(words, position + 1), f.sub(63, shift));
        let (own, next) = (f.shift_left(own, shift), f.shift_right_unsigned(next, 1));
        let next = f.shift_right_unsigned(next, back);
        f.or(own, next)
    });

    // The product's first 128 bits after the point.
    let (from_middle, from_low) = (f.mul(digits, middle), f.high_product(digits, low));
    let (lower, carry) = f.b.ins().uadd_overflow(from_middle, from_low);
    let parts = [f.mul(digits, high), f.high_product(digits, middle), f.extended(carry)];
    let upper = parts.into_iter().reduce(|a, b| f.add(a, b)).expect("there are three");

    // Read as signed, the bits after the first two are the distance to the nearest quarter.
    let rounded = f.add(upper, 1 << 61);
    let quarters = f.shift_right_unsigned(rounded, 62);
    let (raised, moved_up) = (f.shift_left(upper, 2), f.shift_right_unsigned(lower, 62));
    let (upper, lower) = (f.or(raised, moved_up), f.shift_left(lower, 2));
    let (upper, lower) =
        (f.b.ins().fcvt_from_sint(F64, upper), f.b.ins().fcvt_from_uint(F64, lower));
    let lower = f.mul(lower, TWO_TO_MINUS_64);
    let rest = f.add(upper, lower);
    (quarters, f.mul(rest, FRAC_PI_2 * TWO_TO_MINUS_64))
}
