//! The functions of `f64`, and `pow` and `rem` of both types, against `libm` on samples.
//!
//! `libm`'s `f64` functions are off by up to an ulp themselves, and its hyperbolic ones by two. So an
//! `f64` result may be [`MOST_STEPS`] from theirs. Powers are compared with the platform's, since
//! `libm`'s is off by hundreds of ulp for a base near 1 and an exponent over 2³¹.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2, SQRT_2};

use fastrand::Rng;
use graphc::{CompileOptions, Model, NDArrayView, NDArrayViewMut};

use super::{FUNCTIONS, ulps};
use crate::random::host_isas;

/// How many `f64`s may lie between a result and `libm`'s, counting one end.
const MOST_STEPS: f64 = 3.0;

/// The inputs of each kind, unless `GRAPHC_SAMPLES` gives another count.
const SAMPLES: usize = 5_000;

/// Where a function has a special value, changes its formula, or leaves the range of its type.
const LANDMARKS: [f64; 19] = [
    0.0,
    f64::MIN_POSITIVE,
    LN_2 / 2.0,
    0.5,
    FRAC_1_SQRT_2,
    1.0,
    SQRT_2,
    2.0,
    3.0,
    6.0,
    20.0,
    709.782712893384,
    710.475860073944,
    745.1332191019411,
    (1u64 << 32) as f64,
    (1u64 << 53) as f64,
    (1u64 << 60) as f64,
    f64::MAX,
    f64::INFINITY,
];

#[test]
fn functions_of_f64() {
    let mut rng = Rng::with_seed(1);
    let mut xs = landmarks(20);
    for _ in 0..samples() {
        let quarter_turns = f64::from(rng.u32(..) >> rng.u32(..32)) * FRAC_PI_2;
        let near_one = 1.0 + number(&mut rng, -53..0);
        let any = f64::from_bits(rng.u64(..));
        xs.extend([any, number(&mut rng, -60..64), number(&mut rng, -4..10)]);
        xs.extend([number(&mut rng, -2..1), near_one, -near_one, quarter_turns]);
    }
    let mut is_within = true;
    for &(name, truth) in FUNCTIONS {
        let truths: Vec<_> = xs.iter().map(|&x| truth(x)).collect();
        is_within &= worst_error(name, false, [&xs, &xs], &truths) <= MOST_STEPS;
    }
    assert!(is_within);
}

#[test]
fn pow() {
    for is_single in [true, false] {
        let (mut rng, mut pairs) = (Rng::with_seed(2), special_pairs());
        let (range, digits) = if is_single { (105.0, 24) } else { (750.0, 53) };
        for _ in 0..samples() {
            let any = number(&mut rng, if is_single { -149..128 } else { -1074..1024 }).abs();
            for x in [any, 1.0 + number(&mut rng, -digits..-1), number(&mut rng, -1..1).abs()] {
                // The results cover the whole range, where the logarithm's error counts most.
                pairs.push((x, (2.0 * rng.f64() - 1.0) * range / x.ln()));
            }
            pairs.push((number(&mut rng, -4..4), rng.i32(-30..30).into()));
        }
        assert!(worst_error_of_pairs("pow", is_single, pairs, f64::powf) <= 2.0);
    }
}

#[test]
fn powers_that_a_float_holds_are_exact() {
    for (is_single, digits) in [(true, 24), (false, 53)] {
        let powers = (2u64..200).flat_map(|base| (1..53).map(move |power| (base, power)));
        let held = powers.filter_map(|(base, power)| {
            let result = base.checked_pow(power).filter(|&result| result < 1 << digits)?;
            let (base, power) = (base as f64, f64::from(power));
            Some([(base, power), (result as f64, 1.0), (base * base, power / 2.0)])
        });
        assert_eq!(
            worst_error_of_pairs("pow", is_single, held.flatten().collect(), f64::powf),
            0.0
        );
    }
}

#[test]
fn remainders_are_exact() {
    for is_single in [true, false] {
        let (mut rng, mut pairs) = (Rng::with_seed(3), special_pairs());
        for _ in 0..samples() {
            let y = number(&mut rng, if is_single { -149..60 } else { -1074..900 });
            let whole = number(&mut rng, 0..56).trunc();
            pairs.extend([(y * number(&mut rng, -3..66), y), (y * whole, y)]);
        }
        assert_eq!(worst_error_of_pairs("rem", is_single, pairs, libm::fmod), 0.0);
    }
}

fn samples() -> usize {
    std::env::var("GRAPHC_SAMPLES").map_or(SAMPLES, |count| count.parse().unwrap())
}

/// A number of either sign, whose binary exponent is in the range.
fn number(rng: &mut Rng, exponents: std::ops::Range<i32>) -> f64 {
    let size = libm::ldexp(1.0 + rng.f64(), rng.i32(exponents));
    if rng.bool() { size } else { -size }
}

/// The landmarks, their negatives, and their neighbours up to this `distance`, which include NaN.
fn landmarks(distance: i64) -> Vec<f64> {
    let around = |x: f64| (-distance..=distance).map(move |by| x.to_bits().wrapping_add_signed(by));
    LANDMARKS.into_iter().flat_map(|x| [x, -x]).flat_map(around).map(f64::from_bits).collect()
}

fn special_pairs() -> Vec<(f64, f64)> {
    let numbers = landmarks(1);
    numbers.iter().flat_map(|&x| numbers.iter().map(move |&y| (x, y))).collect()
}

fn worst_error_of_pairs(
    name: &str,
    is_single: bool,
    pairs: Vec<(f64, f64)>,
    truth: fn(f64, f64) -> f64,
) -> f64 {
    // The product makes NaN quiet: for a signalling one, C's special cases of `pow` need not hold.
    let round =
        |x: f64| if is_single { f64::from(x as f32) } else { x * std::hint::black_box(1.0) };
    let (xs, ys): (Vec<_>, Vec<_>) = pairs.into_iter().map(|(x, y)| (round(x), round(y))).unzip();
    let truths: Vec<_> = xs.iter().zip(&ys).map(|(&x, &y)| truth(x, y)).collect();
    worst_error(name, is_single, [&xs, &ys], &truths)
}

/// The worst error on any instruction set: of an `f32` in ulp, and of an `f64` in steps.
fn worst_error(name: &str, is_single: bool, [xs, ys]: [&[f64]; 2], truths: &[f64]) -> f64 {
    let ty = if is_single { "f32" } else { "f64" };
    let operands = if matches!(name, "pow" | "rem") { "a, b" } else { "a" };
    let source = format!(
        "fn main(x: f64[n], y: f64[n]) -> (z) {{
            a = cast(x, {ty})
            b = cast(y, {ty})
            z = cast({name}({operands}), f64)
        }}"
    );
    let model = Model::parse(&source).unwrap();
    let on = |isa| {
        let program = model.compile(&CompileOptions::default().isa(isa).threads(1)).unwrap();
        let mut results = vec![0.0; xs.len()];
        let inputs = [xs, ys].map(|input| NDArrayView::from_slice(input, [xs.len()]).unwrap());
        let output = NDArrayViewMut::from_slice(&mut results, [xs.len()]).unwrap();
        let mut context = program.function("main").unwrap().context().unwrap();
        context.run_into(&inputs, &mut [output]).unwrap();
        let errors = results.iter().zip(truths).map(|(&found, &truth)| match is_single {
            true => ulps(found as f32, truth),
            false => steps(found, truth),
        });
        let (at, error) = errors.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
        let (x, y, count) = (xs[at], ys[at], xs.len());
        println!("{name} of {ty} on {isa:?}: {error:.3} at {x:e}, {y:e}, of {count} inputs");
        error
    };
    host_isas().map(on).fold(0.0, f64::max)
}

/// How many steps from one `f64` to the next lead from `found` to `truth`. Signs must agree.
fn steps(found: f64, truth: f64) -> f64 {
    match (found.is_nan(), truth.is_nan()) {
        (true, true) => 0.0,
        (false, false) => found.to_bits().abs_diff(truth.to_bits()) as f64,
        _ => f64::INFINITY,
    }
}
