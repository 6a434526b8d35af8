//! The `f32` elementary functions are within 4 ulp of their true values, on each instruction set.
//!
//! `GRAPHC_EVERY_F32=1 cargo test --release -p graphc-tests elementary -- --nocapture` tries all 2³²
//! inputs rather than a sample, and prints the worst error of each function.

use graphc::{CompileOptions, Function, Model, NDArrayView};

use crate::random::host_isas;

const MOST_ULPS: f64 = 4.0;

/// The sample takes bit patterns this far apart. It is prime, so that the low bits vary.
const SAMPLE_STEP: usize = 32_749;

/// The inputs in one run.
const BATCH: usize = 1 << 20;

/// Where a function has a special value, changes its formula, or leaves the range of `f32`. The
/// sample has these, their neighbours and their negatives.
const LANDMARKS: [f32; 18] = [
    0.0,
    f32::MIN_POSITIVE,
    0.625,
    std::f32::consts::FRAC_1_SQRT_2,
    1.0,
    std::f32::consts::SQRT_2,
    std::f32::consts::FRAC_PI_2,
    std::f32::consts::PI,
    4.0,
    9.01,
    17.33,
    87.33654,
    88.72284,
    103.97208,
    52516.434,
    65536.0,
    f32::MAX,
    f32::INFINITY,
];

#[test]
fn exp() {
    check("exp", libm::exp);
}

#[test]
fn log() {
    check("log", libm::log);
}

#[test]
fn erf() {
    check("erf", libm::erf);
}

#[test]
fn tanh() {
    check("tanh", libm::tanh);
}

#[test]
fn sin() {
    check("sin", libm::sin);
}

#[test]
fn cos() {
    check("cos", libm::cos);
}

#[test]
fn sigmoid() {
    check("sigmoid", |x| 1.0 / (1.0 + libm::exp(-x)));
}

fn check(name: &str, truth: fn(f64) -> f64) {
    let model = Model::parse(&format!("fn main(x: f32[n]) -> (y) {{ y = {name}(x) }}")).unwrap();
    let compile = |isa| -> Function {
        let options = CompileOptions::default().isa(isa).threads(1);
        model.compile(&options).unwrap().function("main").unwrap()
    };
    // For each instruction set, the worst error so far and its input.
    let mut contestants: Vec<_> = host_isas().map(|isa| (isa, compile(isa), (0.0, 0.0))).collect();
    let mut inputs = inputs().peekable();
    while inputs.peek().is_some() {
        let xs: Vec<_> = inputs.by_ref().take(BATCH).collect();
        let truths: Vec<_> = xs.iter().map(|&x| truth(x.into())).collect();
        for (_, main, worst) in &mut contestants {
            let ys = main.run([("x", NDArrayView::from_slice(&xs, [xs.len()]).unwrap())]).unwrap();
            for ((&x, &y), &truth) in xs.iter().zip(ys["y"].as_slice().unwrap()).zip(&truths) {
                let error = ulps(y, truth);
                if error > worst.0 {
                    *worst = (error, x);
                }
            }
        }
    }
    for (isa, _, (error, x)) in contestants {
        println!("{name} on {isa:?}: {error:.2} ulp at {x:e}");
        assert!(error <= MOST_ULPS);
    }
}

fn inputs() -> impl Iterator<Item = f32> {
    let step = if std::env::var_os("GRAPHC_EVERY_F32").is_some() { 1 } else { SAMPLE_STEP };
    let around = |x: f32| (-100..=100).map(move |offset| x.to_bits().wrapping_add_signed(offset));
    let landmarks = LANDMARKS.into_iter().flat_map(|x| [x, -x]).flat_map(around);
    (0..=u32::MAX).step_by(step).chain(landmarks).map(f32::from_bits)
}

/// The error in units of the last place of the true value. Infinity counts as 2¹²⁸.
fn ulps(found: f32, truth: f64) -> f64 {
    if !truth.is_finite() || found.is_nan() {
        let agrees = f64::from(found) == truth || found.is_nan() && truth.is_nan();
        return if agrees { 0.0 } else { f64::INFINITY };
    }
    let limit = 2f64.powi(f32::MAX_EXP);
    let [found, truth] = [found.into(), truth].map(|x: f64| x.clamp(-limit, limit));
    let size = truth.abs().clamp(f32::MIN_POSITIVE.into(), f32::MAX.into());
    let power_of_two = f64::from_bits(size.to_bits() >> 52 << 52);
    (found - truth).abs() / (power_of_two * f64::from(f32::EPSILON))
}

#[test]
fn errors_are_counted_in_last_places() {
    assert_eq!(ulps(1.5f32.next_up().next_up(), 1.5), 2.0);
    assert_eq!(ulps(0.0, f32::from_bits(5).into()), 5.0);
    assert_eq!(ulps(f32::INFINITY, 1e300), 0.0);
    assert_eq!(ulps(f32::NAN, 1.0), f64::INFINITY);
    assert_eq!(ulps(f32::MAX, f64::INFINITY), f64::INFINITY);
}
