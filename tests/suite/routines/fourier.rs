//! The oracle is the transform's defining sum, in `f64`.

use std::f64::consts::TAU;

use fastrand::Rng;
use graphc::Number;
use graphc::ScalarType::{self, BF16, F16, F32, F64};

use super::{Node, Plain, for_each_seed, shape_around};

type Complex = [f64; 2];

/// Each type, with the error that it allows as a share of the sum of the terms' magnitudes: one
/// rounding of the result, and for `f64` those of the oracle's own sum.
const TYPES: [(ScalarType, f64); 4] = [(F64, 1e-13), (F32, 1e-7), (F16, 5e-4), (BF16, 4e-3)];

/// Powers of 2 and 3, their products, primes whose predecessor has small factors and primes whose
/// predecessor has not. Each kind has an algorithm of its own.
const LONG: [usize; 12] = [64, 81, 97, 107, 128, 210, 243, 257, 359, 400, 512, 667];

/// `Σ x[t] · exp(sign · 2πi · t · k / n)`, for each `k`.
fn transform(signal: &[Complex], sign: f64) -> Vec<Complex> {
    let n = signal.len();
    let turns: Vec<_> = (0..n).map(|at| (sign * TAU * at as f64 / n as f64).sin_cos()).collect();
    let bin = |k: usize| {
        signal.iter().enumerate().fold([0.0; 2], |[real, imaginary], (t, [a, b])| {
            let (sin, cos) = turns[t * k % n];
            [real + a * cos - b * sin, imaginary + a * sin + b * cos]
        })
    };
    (0..n).map(bin).collect()
}

/// The lines along `axis` of an array whose last axis holds one or both parts of each number.
fn complex_lines(x: &Plain, axis: usize) -> Vec<Vec<Complex>> {
    let line = |parts: &[Vec<Number>]| {
        let part = |which: usize, at: usize| parts.get(which).map_or(0.0, |own| own[at].to_f64());
        (0..x.shape[axis]).map(|at| [part(0, at), part(1, at)]).collect()
    };
    x.lines(axis).chunks(x.shape[x.shape.len() - 1]).map(line).collect()
}

fn any_length(rng: &mut Rng) -> usize {
    if rng.u8(0..3) == 0 { rng.choice(LONG).unwrap() } else { rng.usize(1..40) }
}

/// Real values around an offset, so that the first bin is far larger than the others.
fn signal(rng: &mut Rng, ty: ScalarType, shape: Vec<usize>) -> Plain {
    let offset = rng.choice([0.0, 20.0]).unwrap();
    Plain::drawn(ty, shape, || (offset + 2.0 * rng.f64() - 1.0).into())
}

fn magnitude(signal: &[Complex]) -> f64 {
    signal.iter().map(|[a, b]| a.hypot(*b)).sum()
}

#[track_caller]
fn assert_near(found: &[Complex], expected: &[Complex], allowed: f64) {
    assert_eq!(found.len(), expected.len());
    for (at, (a, b)) in found.as_flattened().iter().zip(expected.as_flattened()).enumerate() {
        assert!((a - b).abs() <= allowed, "bin {} of {} has {a} for {b}", at / 2, found.len());
    }
}

#[test]
fn a_transform_of_any_length_is_its_sum() {
    for_each_seed(80, |rng| {
        let ((ty, tolerance), own) = (rng.choice(TYPES).unwrap(), any_length(rng));
        let (inverse, one_sided) = (rng.bool(), rng.u8(0..3) == 0);
        let (mut shape, axis) = shape_around(rng, own);
        shape.push(if one_sided { 1 + usize::from(inverse) } else { rng.usize(1..=2) });
        let (x, length) = (signal(rng, ty, shape), if rng.bool() { own } else { any_length(rng) });
        let attributes =
            &[("axis", axis as i64), ("inverse", inverse.into()), ("onesided", one_sided.into())];
        let node =
            Node { operator: "DFT", attributes, constants: &[Some((length, &[]))], results: 1 };
        let y = node.run(rng, &x).remove(0);

        let (lines, found) = (complex_lines(&x, axis), complex_lines(&y, axis));
        assert_eq!((y.ty, found.len()), (ty, lines.len()));
        for (mut line, found) in lines.into_iter().zip(found) {
            line.resize(length, [0.0; 2]);
            if inverse && one_sided {
                // The spectrum of a real signal is its own conjugate, mirrored.
                for k in length / 2 + 1..length {
                    line[k] = [line[length - k][0], -line[length - k][1]];
                }
            }
            let (sign, divisor) = if inverse { (1.0, length as f64) } else { (-1.0, 1.0) };
            let scaled = |[a, b]: Complex| {
                [a, if inverse && one_sided { 0.0 } else { b }].map(|x| x / divisor)
            };
            let mut expected: Vec<_> = transform(&line, sign).into_iter().map(scaled).collect();
            expected.truncate(if one_sided && !inverse { length / 2 + 1 } else { length });
            // The least step of a type does not shrink with a result that is denormal in it.
            let least_step = ty.decode(1).to_f64();
            assert_near(&found, &expected, tolerance * magnitude(&line) / divisor + least_step);
        }
    });
}

#[test]
fn a_frame_that_is_not_finite_spoils_only_itself() {
    for_each_seed(20, |rng| {
        let ((ty, tolerance), size) = (rng.choice(TYPES).unwrap(), any_length(rng));
        let (hop, frames) = (rng.usize(size.div_ceil(2)..=size), rng.usize(3..6));
        let mut x = signal(rng, ty, vec![2, size + hop * (frames - 1), 1]);
        x.numbers[rng.usize(0..size)] = rng.choice([f64::NAN, f64::INFINITY]).unwrap().into();
        let node = Node {
            operator: "STFT",
            attributes: &[("onesided", 0)],
            constants: &[Some((hop, &[])), None, Some((size, &[]))],
            results: 1,
        };
        let y = node.run(rng, &x).remove(0);
        assert_eq!(y.shape, [2, frames, size, 2]);

        let lines = complex_lines(&x, 1);
        let windows = lines.iter().flat_map(|line| line.windows(size).step_by(hop));
        for (window, found) in windows.zip(complex_lines(&y, 2)) {
            if magnitude(window).is_finite() {
                assert_near(&found, &transform(window, -1.0), tolerance * magnitude(window));
            } else {
                assert!(found.iter().all(|bin| !magnitude(&[*bin]).is_finite()), "{found:?}");
            }
        }
    });
}
