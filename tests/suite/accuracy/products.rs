//! Matrix products, attention and convolutions.

use fastrand::Rng;

use super::data::{array, length, reals};
use super::{Layer, Truth};

/// The most multiplications in the reference for a product, which is not optimised.
const MOST_TERMS: usize = 12_000_000;

fn dot(pairs: impl Iterator<Item = (f32, f32)>) -> Truth {
    pairs.fold(Truth::default(), |mut sum, (a, b)| sum.add(f64::from(a) * f64::from(b)))
}

pub fn matrices(rng: &mut Rng) -> Layer {
    let [rows, columns] = [0; 2].map(|_| rng.choice([1, 3, 3, 7, 16, 50]).unwrap());
    let depth = length(rng, MOST_TERMS / (rows * columns).max(4));
    let (a, b) = (reals(rng, rows * depth), reals(rng, columns * depth));
    // Each operand has the axis of the sum first or last.
    let mut operand = |elements: &[f32], own: &str, count: usize| match rng.bool() {
        true => (format!("k{own}"), array(elements, &[depth, count]), (1, count)),
        false => (format!("{own}k"), array(elements, &[count, depth]), (depth, 1)),
    };
    let (left, right) = (operand(&a, "i", rows), operand(&b, "j", columns));
    let truth = |at: usize| {
        let row = a[at / columns * left.2.0..].iter().step_by(left.2.1).take(depth);
        let column = b[at % columns * right.2.0..].iter().step_by(right.2.1);
        dot(row.copied().zip(column.copied()))
    };
    let truths = (0..rows * columns).map(truth).collect();
    let body = format!("y = contract(a, b, \"{},{}->ij\")", left.0, right.0);
    let (mut inputs, mut weights) = (vec![("a", left.1)], Vec::new());
    if rng.bool() { &mut inputs } else { &mut weights }.push(("b", right.1));
    Layer { body, inputs, weights, truths }
}

pub fn attention(rng: &mut Rng) -> Layer {
    let (queries, features) = (rng.choice([1, 5, 30]).unwrap(), rng.choice([4, 16, 24]).unwrap());
    let keys = length(rng, MOST_TERMS / 2 / queries.max(2) / features);
    // The rounding of a score is an error of its weight, so scores stay small.
    let mut small =
        |count| reals(rng, count).into_iter().map(|x| x.sin() / 2.0).collect::<Vec<_>>();
    let (q, k) = (small(queries * features), small(keys * features));
    let v = reals(rng, keys * features);
    let mut truths = Vec::new();
    for query in q.chunks(features) {
        let weight = |key: &[f32]| dot(query.iter().copied().zip(key.iter().copied())).value.exp();
        let weights: Vec<_> = k.chunks(features).map(weight).collect();
        let (mut sums, total) = (vec![Truth::default(); features], weights.iter().sum::<f64>());
        for (weight, value) in weights.iter().zip(v.chunks(features)) {
            sums.iter_mut().zip(value).for_each(|(sum, &x)| _ = sum.add(weight * f64::from(x)));
        }
        truths.extend(sums.into_iter().map(|sum| sum.times(total.recip())));
    }
    let inputs = [("q", &q), ("k", &k), ("v", &v)];
    let inputs = inputs.map(|(name, x)| (name, array(x, &[x.len() / features, features]))).into();
    Layer { body: "y = softmax(q @ transpose(k)) @ v".into(), inputs, weights: Vec::new(), truths }
}

pub fn image_convolution(rng: &mut Rng) -> Layer {
    let sizes = [rng.usize(14..20), rng.usize(14..20)];
    convolution(rng, rng.clone().choice([48, 64]).unwrap(), sizes, [3, 3], 1)
}

pub fn line_convolution(rng: &mut Rng) -> Layer {
    let (length, taps, dilation) = (rng.usize(64..100), rng.usize(3..12), rng.usize(1..4));
    convolution(rng, 128, [1, length], [1, taps], dilation)
}

/// One with enough channels for Winograd's form, on an image that may or may not suit it.
fn convolution(
    rng: &mut Rng,
    channels: usize,
    [height, width]: [usize; 2],
    taps: [usize; 2],
    dilation: usize,
) -> Layer {
    let (pixels, window) = (height * width, taps[0] * taps[1]);
    let (x, w) = (image(rng, channels, pixels), filters(rng, channels, window));
    let padding = taps.map(|taps| (taps - 1) * dilation);
    let truth = |at: usize| {
        let (filter, row, column) = (at / pixels, at % pixels / width, at % width);
        let pixel = |tap: usize| {
            let row = (row + tap / taps[1] * dilation).checked_sub(padding[0])?;
            Some(row * width + (column + tap % taps[1] * dilation).checked_sub(padding[1])?)
        };
        let mut sum = Truth::default();
        for (tap, pixel) in (0..window).filter_map(|tap| Some((tap, pixel(tap)?))) {
            for channel in 0..channels {
                let weight = w[(filter * channels + channel) * window + tap];
                sum.add(f64::from(x[channel * pixels + pixel]) * f64::from(weight));
            }
        }
        sum
    };
    let [above, before] = padding;
    Layer {
        body: format!(
            "y = conv(x, w, dilations = {dilation}, padding = [[{above}, 0], [{before}, 0]])"
        ),
        truths: (0..channels * pixels).map(truth).collect(),
        inputs: vec![("x", array(&x, &[1, channels, height, width]))],
        weights: vec![("w", array(&w, &[channels, channels, taps[0], taps[1]]))],
    }
}

fn image(rng: &mut Rng, channels: usize, pixels: usize) -> Vec<f32> {
    let mut x = reals(rng, channels * pixels);
    let (place, loudness) = (rng.usize(..pixels), 10f32.powf(3.0 * rng.f32().powi(2)));
    let is_sparse = rng.u8(..3) == 0;
    for (channel, plane) in x.chunks_mut(pixels).enumerate() {
        if is_sparse && channel > 0 {
            plane.fill(0.0);
        }
    }
    let planes = x.chunks_mut(pixels);
    match rng.u8(..6) {
        0 => planes.for_each(|plane| plane[place..].fill(0.0)),
        1 => planes.for_each(|plane| plane[place..].iter_mut().for_each(|x| *x *= loudness)),
        2 => planes.for_each(|plane| plane[place] *= loudness),
        3 => x[place] = rng.choice([f32::INFINITY, f32::NAN, -1e30]).unwrap(),
        _ => {}
    }
    x
}

fn filters(rng: &mut Rng, channels: usize, window: usize) -> Vec<f32> {
    let (kind, hidden_tap) = (rng.u8(..6), rng.usize(..window));
    let weight = |at: usize| match kind {
        0 => rng.i8(-2..3).into(),
        1 if at % window == hidden_tap => 0.0,
        _ => rng.f32() - 0.5,
    };
    (0..channels * channels * window).map(weight).collect()
}
