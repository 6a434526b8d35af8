//! Layers that work along the middle axis of `x[outer, length, inner]`.

use fastrand::Rng;
use graphc::NDArray;

use super::data::{array, length, reals};
use super::{Layer, Truth};

const MOST_ELEMENTS: usize = 3_000_000;

/// The default of the norms.
const EPSILON: f64 = 1e-5;

struct Lines {
    shape: [usize; 3],
    elements: Vec<f32>,
}

impl Lines {
    fn draw(rng: &mut Rng) -> Self {
        let (outer, inner) =
            (rng.choice([1, 1, 2, 5]).unwrap(), rng.choice([1, 1, 3, 16, 37]).unwrap());
        let shape = [outer, length(rng, MOST_ELEMENTS / outer / inner), inner];
        Self { shape, elements: reals(rng, shape.iter().product()) }
    }

    fn map(self, function: impl Fn(f32) -> f32) -> Self {
        Self { elements: self.elements.into_iter().map(function).collect(), ..self }
    }

    /// The layer whose results along each line are `truths` of it.
    fn layer(self, body: &str, truths: impl Fn(&[f64]) -> Vec<Truth>) -> Layer {
        let ([_, length, inner], mut all) = (self.shape, Vec::new());
        for plane in self.elements.chunks(length * inner) {
            let line =
                |at| plane[at..].iter().step_by(inner).map(|&x| x.into()).collect::<Vec<_>>();
            let lines: Vec<_> = (0..inner).map(|at| truths(&line(at))).collect();
            (0..lines[0].len()).for_each(|at| all.extend(lines.iter().map(|line| line[at])));
        }
        let inputs = vec![("x", array(&self.elements, &self.shape))];
        Layer { body: body.into(), inputs, weights: Vec::new(), truths: all }
    }
}

fn total(terms: impl Iterator<Item = f64>) -> Truth {
    terms.fold(Truth::default(), |mut total, term| total.add(term))
}

fn average(terms: impl ExactSizeIterator<Item = f64>) -> Truth {
    let count = terms.len() as f64;
    total(terms).times(count.recip())
}

pub fn sum(rng: &mut Rng) -> Layer {
    Lines::draw(rng).layer("y = sum(x, 1)", |line| vec![total(line.iter().copied())])
}

pub fn mean(rng: &mut Rng) -> Layer {
    let mut lines = Lines::draw(rng);
    // Slicing keeps the two axes of the sum from being taken as one.
    let [outer, length, inner] = lines.shape;
    let planes = lines.elements.chunks(length * inner);
    let truths = planes.map(|plane| average(plane.iter().map(|&x| x.into()))).collect();
    lines.elements =
        lines.elements.chunks(inner).flat_map(|row| [row, &[f32::NAN]].concat()).collect();
    let inputs = vec![("x", array(&lines.elements, &[outer, length, inner + 1]))];
    let body = format!("y = mean(slice(x, axis = 2, start = 0, count = {inner}), [1, 2])");
    Layer { body, inputs, weights: Vec::new(), truths }
}

pub fn running_sum(rng: &mut Rng) -> Layer {
    Lines::draw(rng).layer("y = scan(x, sum, 1)", |line| {
        line.iter().scan(Truth::default(), |total, &term| Some(total.add(term))).collect()
    })
}

pub fn product_of_factors(rng: &mut Rng) -> Layer {
    let lines = Lines::draw(rng).map(|x| 1.0 + x.sin() * 1e-5);
    lines.layer("y = product(x, 1)", |line| vec![Truth::of(line.iter().product())])
}

pub fn softmax(rng: &mut Rng) -> Layer {
    Lines::draw(rng).layer("y = softmax(x, 1)", |line| {
        let peak = line.iter().copied().fold(f64::MIN, f64::max);
        let total: f64 = line.iter().map(|x| (x - peak).exp()).sum();
        line.iter().map(|x| Truth::of((x - peak).exp() / total)).collect()
    })
}

pub fn layer_norm(rng: &mut Rng) -> Layer {
    Lines::draw(rng).layer("y = layer_norm(x, 1)", |line| {
        let mean = average(line.iter().copied());
        let variance = average(line.iter().map(|x| (x - mean.value).powi(2))).value;
        let centred = |x: &f64| Truth {
            value: x - mean.value,
            // The mean is a plain sum, whose blocks are a quarter as long as those of a product.
            magnitude: (x - mean.value).abs() + mean.magnitude / 4.0,
        };
        line.iter().map(|x| centred(x).times((variance + EPSILON).sqrt().recip())).collect()
    })
}

pub fn rms_norm(rng: &mut Rng) -> Layer {
    Lines::draw(rng).layer("y = rms_norm(x, 1)", |line| {
        let level = (average(line.iter().map(|x| x * x)).value + EPSILON).sqrt();
        line.iter().map(|x| Truth::of(x / level)).collect()
    })
}

pub fn scattered_sum(rng: &mut Rng) -> Layer {
    const BINS: usize = 3;
    let lines = Lines::draw(rng);
    let [outer, length, inner] = lines.shape;
    let body =
        format!("y = scatter(zeros([{outer}, {BINS}, {inner}]), x, bins, axis = 1, combine = sum)");
    let bin = |bin| move |line: &[f64]| total(line.iter().copied().skip(bin).step_by(BINS));
    let mut layer = lines.layer(&body, |line| (0..BINS).map(|each| bin(each)(line)).collect());
    let bins: Vec<_> = (0..length).map(|position| (position % BINS) as i32).collect();
    layer.inputs.push(("bins", NDArray::from_elements(&bins, [length]).unwrap()));
    layer
}
