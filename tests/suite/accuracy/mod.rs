//! Seeded layers on real-valued data, against plain loops in `f64`. See `docs/testing.md`.

mod data;
mod lines;
mod products;

use std::ops::Range;

use fastrand::Rng;
use graphc::{CompileOptions, Model, NDArray};

use crate::random::{host_isas, seeds};

/// Two of each family.
const QUICK_SEEDS: Range<u64> = 0..2 * FAMILIES.len() as u64;

/// What docs/numbers.md promises, as a share of the sum of the terms' magnitudes.
const TOLERANCE: f64 = 2e-5;

const FAMILIES: &[fn(&mut Rng) -> Layer] = &[
    lines::sum,
    lines::mean,
    lines::running_sum,
    lines::product_of_factors,
    lines::softmax,
    lines::layer_norm,
    lines::rms_norm,
    lines::scattered_sum,
    products::matrices,
    products::attention,
    products::image_convolution,
    products::line_convolution,
];

/// A function with the result `y`, and what that should be.
struct Layer {
    /// The statements of the function.
    body: String,
    inputs: Vec<Named>,
    weights: Vec<Named>,
    truths: Vec<Truth>,
}

type Named = (&'static str, NDArray);

/// A sum in `f64`.
#[derive(Clone, Copy, Debug, Default)]
struct Truth {
    value: f64,
    /// The sum of its terms' magnitudes.
    magnitude: f64,
}

impl Truth {
    fn of(value: f64) -> Self {
        Self { value, magnitude: value.abs() }
    }

    fn add(&mut self, term: f64) -> Self {
        (self.value, self.magnitude) = (self.value + term, self.magnitude + term.abs());
        *self
    }

    fn times(self, factor: f64) -> Self {
        Self { value: self.value * factor, magnitude: self.magnitude * factor.abs() }
    }

    /// The error of `found`, as a share of the magnitude. What is exactly zero, infinite or NaN must
    /// be so, and a denormal may lose its last digits.
    fn error(self, found: f32) -> f64 {
        let found = f64::from(found);
        if found == self.value || found.is_nan() && self.value.is_nan() {
            return 0.0;
        }
        let floor = if self.magnitude == 0.0 { 0.0 } else { f32::MIN_POSITIVE.into() };
        let error = (found - self.value).abs() / self.magnitude.max(floor);
        if error.is_nan() { f64::INFINITY } else { error }
    }
}

#[test]
fn layers_are_within_their_bound_of_f64() {
    let mut worst = [0f64; FAMILIES.len()];
    for seed in seeds(QUICK_SEEDS) {
        let (family, mut rng) = (seed as usize % FAMILIES.len(), Rng::with_seed(seed));
        let layer = FAMILIES[family](&mut rng);
        let error = layer.check(&mut rng).unwrap_or_else(|why| panic!("seed {seed}: {why}"));
        worst[family] = worst[family].max(error);
    }
    println!("the worst error of each family: {:?}", worst.map(|error| format!("{error:.1e}")));
}

/// A corner with few pixels, and a spike that meets a small weight.
#[test]
fn images_that_do_not_suit_winograds_form_are_convolved_directly() {
    for seed in [478, 563] {
        let mut rng = Rng::with_seed(seed);
        let layer = FAMILIES[seed as usize % FAMILIES.len()](&mut rng);
        assert!(layer.body.contains("conv("));
        layer.check(&mut rng).unwrap_or_else(|why| panic!("seed {seed}: {why}"));
    }
}

#[test]
fn a_plain_running_total_is_caught() {
    let (mut truth, mut total) = (Truth::default(), 0f32);
    for _ in 0..100_000 {
        total += 0.1;
        truth.add(0.1f32.into());
    }
    assert!(truth.error(total) > TOLERANCE && truth.error(truth.value as f32) < 1e-7);
    assert!(
        Truth::default().error(1e-40) > TOLERANCE && Truth::of(1.0).error(f32::NAN) > TOLERANCE
    );
}

impl Layer {
    /// The worst error on any instruction set. `rng` picks the sizes that are symbolic.
    fn check(&self, rng: &mut Rng) -> Result<f64, String> {
        let (model, text) = self.model();
        let mut options = CompileOptions::default();
        for (name, array) in self.inputs.iter().filter(|_| rng.bool()) {
            options = options.shape(name, array.shape());
        }
        let shapes: Vec<_> = self.inputs.iter().map(|(_, array)| array.dimensions()).collect();
        let mut worst = 0f64;
        for isa in host_isas() {
            let program = model.compile(&options.clone().isa(isa)).unwrap();
            let [alone, shared] = [1, 3].map(|threads| {
                let main = program.with_threads(threads).function("main").unwrap();
                let outputs = main.run(self.inputs.iter().map(|(name, x)| (*name, x.view())));
                outputs.unwrap()["y"].to_vec::<f32>().unwrap()
            });
            assert_eq!(alone.len(), self.truths.len(), "{text}");
            for (at, (&found, truth)) in alone.iter().zip(&self.truths).enumerate() {
                worst = worst.max(truth.error(found));
                if worst > TOLERANCE || found.to_bits() != shared[at].to_bits() {
                    let both = format!("{found} on one thread and {} on three", shared[at]);
                    return Err(format!(
                        "{text}\n{shapes:?}, {isa:?}: {truth:?} at {at} is {both}"
                    ));
                }
            }
        }
        Ok(worst)
    }

    /// Every size of an input is symbolic, but for a convolution's channels.
    fn model(&self) -> (Model, String) {
        let declare = |(name, array): &Named| {
            let size = |(axis, size): (usize, &usize)| match axis == 1 && !self.weights.is_empty() {
                true => size.to_string(),
                false => format!("{name}{axis}"),
            };
            let sizes: Vec<_> = array.dimensions().iter().enumerate().map(size).collect();
            format!("{name}: {}[{}]", array.scalar_type(), sizes.join(", "))
        };
        let (folder, inputs) = (tempfile::tempdir().unwrap(), self.inputs.iter().map(declare));
        let mut text = format!("fn main({}) -> (y) {{\n", inputs.collect::<Vec<_>>().join(", "));
        for (name, array) in &self.weights {
            let file = format!("{name}.npy");
            graphc::file::write_array(&folder.path().join(&file), &array.view()).unwrap();
            text += &format!("{name} = load(\"{file}\")\n");
        }
        text += &format!("{}\n}}", self.body);
        let path = folder.path().join("layer.graph");
        std::fs::write(&path, &text).unwrap();
        (Model::load(path).unwrap(), text)
    }
}
