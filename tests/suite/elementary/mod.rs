//! The elementary functions are within 4 ulp of their true values, on each instruction set. Those of
//! one `f32` are checked on a sample, or on every input up to the magnitude in `GRAPHC_EVERY_F32`,
//! which may be `inf`. [`samples`] checks those of `f64`, and those of two operands.

mod samples;

use std::thread;

use graphc::{CompileOptions, Context, Function, Model, NDArrayView, NDArrayViewMut};

use crate::random::host_isas;

const MOST_ULPS: f64 = 4.0;

/// The sample takes bit patterns this far apart. It is prime, so that the low bits vary.
const SAMPLE_STEP: usize = 32_749;

/// The inputs in one run, which stay in the cache.
const BATCH: usize = 1 << 15;

/// How many neighbouring inputs share a sine and a cosine in [`waves`].
const STRETCH: usize = 256;

/// Where a sum of products is smaller than this, too many of its digits have cancelled.
const LEAST_SUM: f64 = 1e-4;

/// Where a function has a special value, changes its formula, or leaves the range of `f32`. The
/// sample has these, their neighbours and their negatives.
const LANDMARKS: [f32; 22] = [
    0.0,
    f32::MIN_POSITIVE,
    std::f32::consts::LN_2 / 2.0,
    0.5,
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
    89.415985,
    103.97208,
    52516.434,
    65536.0,
    (1u64 << 60) as f32,
    f32::MAX,
    f32::INFINITY,
];

/// Defines a test for each function of one operand, and a list of their true values.
macro_rules! functions {
    ($($name:ident: $truth:expr $(, with slope $slope:expr)?;)*) => {
        const FUNCTIONS: &[(&str, Truth)] = &[$((stringify!($name), $truth)),*];

        $(#[test]
        fn $name() {
            let slope: &[Truth] = &[$($slope)?];
            check(stringify!($name), &|xs| match slope {
                &[slope] => waves(xs, $truth, slope),
                _ => each(xs, $truth),
            });
        })*
    };
}

functions! {
    exp: libm::exp;
    expm1: libm::expm1;
    log: libm::log;
    log1p: libm::log1p;
    sigmoid: true_sigmoid;
    erf: libm::erf;
    sin: libm::sin, with slope libm::cos;
    cos: libm::cos, with slope |x| -libm::sin(x);
    tan: libm::tan;
    asin: libm::asin;
    acos: libm::acos;
    atan: libm::atan;
    sinh: libm::sinh;
    cosh: libm::cosh;
    tanh: libm::tanh;
    asinh: libm::asinh;
    acosh: true_acosh;
    atanh: libm::atanh;
}

fn true_sigmoid(x: f64) -> f64 {
    let small = libm::exp(-x.abs());
    if x < 0.0 { small / (1.0 + small) } else { 1.0 / (1.0 + small) }
}

/// `libm` gives numbers for some negative operands.
fn true_acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

/// The function for one instruction set.
struct Contestant {
    context: Context,
    results: Vec<f32>,
    worst: Worst,
}

/// An error in ulp, and the input that has it.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Worst(f64, f32);

impl Worst {
    fn or(self, other: Self) -> Self {
        if other > self { other } else { self }
    }
}

type Truth = fn(f64) -> f64;
type Truths<'a> = &'a (dyn Fn(&[f32]) -> Vec<f64> + Sync);

fn check(name: &str, truths: Truths) {
    let model = Model::parse(&format!("fn main(x: f32[n]) -> (y) {{ y = {name}(x) }}")).unwrap();
    let compile = |isa| model.compile(&CompileOptions::default().isa(isa).threads(1)).unwrap();
    let functions: &Vec<_> =
        &host_isas().map(|isa| compile(isa).function("main").unwrap()).collect();
    let threads = thread::available_parallelism().unwrap().get();
    let shares: Vec<_> = thread::scope(|scope| {
        let start = |own| scope.spawn(move || measure(functions, batches(own, threads), truths));
        let running: Vec<_> = (0..threads).map(start).collect();
        running.into_iter().map(|share| share.join().unwrap()).collect()
    });
    let count: usize = shares.iter().map(|(_, count)| count).sum();
    for (position, isa) in host_isas().enumerate() {
        let Worst(error, x) = shares.iter().map(|x| x.0[position]).reduce(Worst::or).unwrap();
        println!("{name} on {isa:?}: {error:.3} ulp at {x:e}, of {count} inputs");
        assert!(count > 0 && error <= MOST_ULPS);
    }
}

/// The worst error of each function, and the number of inputs.
fn measure(
    functions: &[Function],
    batches: impl Iterator<Item = Vec<f32>>,
    truths: Truths,
) -> (Vec<Worst>, usize) {
    let contestant = |function: &Function| Contestant {
        context: function.context().unwrap(),
        results: Vec::new(),
        worst: Worst::default(),
    };
    let mut contestants: Vec<_> = functions.iter().map(contestant).collect();
    let mut count = 0;
    for xs in batches {
        let (truths, mut judged) = (truths(&xs), None::<(&[f32], Worst)>);
        for Contestant { context, results, worst } in &mut contestants {
            results.resize(xs.len(), 0.0);
            let inputs = [NDArrayView::from_slice(&xs, [xs.len()]).unwrap()];
            let output = NDArrayViewMut::from_slice(results, [xs.len()]).unwrap();
            context.run_into(&inputs, &mut [output]).unwrap();
            let own = match judged {
                Some((earlier, worst)) if have_same_bits(earlier, results) => worst,
                _ => judge(&xs, results, &truths),
            };
            judged = Some((results, own));
            *worst = worst.or(own);
        }
        count += xs.len();
    }
    (contestants.iter().map(|contestant| contestant.worst).collect(), count)
}

fn have_same_bits(a: &[f32], b: &[f32]) -> bool {
    a.iter().zip(b).fold(0, |differences, (a, b)| differences | a.to_bits() ^ b.to_bits()) == 0
}

/// The worst of the results that are not the true value rounded, and so within half an ulp.
fn judge(xs: &[f32], ys: &[f32], truths: &[f64]) -> Worst {
    let inexact = xs
        .iter()
        .zip(ys)
        .zip(truths)
        .filter(|&((_, &y), &truth)| y.to_bits() != (truth as f32).to_bits());
    let errors = inexact.map(|((&x, &y), &truth)| Worst(ulps(y, truth), x));
    errors.fold(Worst::default(), |worst, own| if own.0 > worst.0 { own } else { worst })
}

/// The inputs for one of several `threads`. The first takes all of the sample.
fn batches(thread: usize, threads: usize) -> Box<dyn Iterator<Item = Vec<f32>>> {
    if let Ok(most) = std::env::var("GRAPHC_EVERY_F32") {
        let most: f32 = most.parse().expect("GRAPHC_EVERY_F32 is a number or inf");
        let is_wanted = move |x: f32| x.abs() <= most || !x.is_finite();
        let starts = (0..=u32::MAX).step_by(BATCH).filter(move |&x| is_wanted(f32::from_bits(x)));
        return Box::new(starts.skip(thread).step_by(threads).map(neighbours));
    }
    let around = |x: f32| (-100..=100).map(move |offset| x.to_bits().wrapping_add_signed(offset));
    let landmarks = LANDMARKS.into_iter().flat_map(|x| [x, -x]).flat_map(around);
    let sample = (0..=u32::MAX).step_by(SAMPLE_STEP).chain(landmarks).map(f32::from_bits);
    Box::new((thread == 0).then(|| sample.collect()).into_iter())
}

fn neighbours(first: u32) -> Vec<f32> {
    (0..BATCH as u32).map(|at| f32::from_bits(first | at)).collect()
}

fn each(xs: &[f32], truth: impl Fn(f64) -> f64) -> Vec<f64> {
    xs.iter().map(|&x| truth(x.into())).collect()
}

/// The sine or cosine `truth`, whose derivative is `slope`. It is slow on large inputs, but
/// [`neighbours`] are evenly spaced, and `truth(x + d) = truth(x) cos d + slope(x) sin d`.
fn waves(xs: &[f32], truth: fn(f64) -> f64, slope: fn(f64) -> f64) -> Vec<f64> {
    let is_large = xs[0].is_finite() && xs[0].abs() >= 1.0;
    if !is_large || xs != neighbours(xs[0].to_bits()) {
        return each(xs, truth);
    }
    let turns: Vec<_> = xs[..STRETCH].iter().map(|x| libm::sincos((x - xs[0]).into())).collect();
    let mut truths = Vec::with_capacity(xs.len());
    for stretch in xs.chunks(STRETCH) {
        let (value, slope) = (truth(stretch[0].into()), slope(stretch[0].into()));
        truths.extend(stretch.iter().zip(&turns).map(|(&x, (sin, cos))| {
            let sum = value * cos + slope * sin;
            if sum.abs() < LEAST_SUM { truth(x.into()) } else { sum }
        }));
    }
    truths
}

/// The error in units of the last place of the true value. Infinity counts as 2¹²⁸, and signs must
/// agree, even of zeros.
fn ulps(found: f32, truth: f64) -> f64 {
    if !truth.is_finite() || found.is_nan() {
        let agrees = f64::from(found) == truth || found.is_nan() && truth.is_nan();
        return if agrees { 0.0 } else { f64::INFINITY };
    }
    if found.is_sign_negative() != truth.is_sign_negative() {
        return f64::INFINITY;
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

#[test]
fn added_angles_give_the_sines_of_neighbours() {
    for first in [3.140625_f32, -65536.0, 2f32.powi(100)] {
        let xs = neighbours(first.to_bits());
        let pairs = waves(&xs, libm::sin, libm::cos).into_iter().zip(each(&xs, libm::sin));
        assert!(pairs.into_iter().all(|(quick, truth)| (quick / truth - 1.0).abs() < 1e-10));
    }
}
