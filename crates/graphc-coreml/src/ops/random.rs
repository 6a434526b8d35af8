//! Random operators, which give new numbers in each run and in each iteration of a loop.

use graphc_ir::{Builder, MapFn, RandomStream, Result, Value};
use graphc_tensor::ScalarType::{self, F32};

use crate::import::Node;
use crate::registry::{Operator, one};

pub(super) const OPERATORS: &[Operator] = &[
    one("random_bernoulli", "shape prob seed", bernoulli),
    one("random_categorical", "x mode=logits|probs size seed", categorical),
    one("random_normal", "shape mean stddev seed", normal),
    one("random_uniform", "shape low high seed", uniform),
];

/// The default of `seed`, which stands for none.
const NO_SEED: i64 = -1;

fn stream(n: &Node) -> Result<RandomStream> {
    let seed = n.or("seed", NO_SEED)?;
    Ok(n.random_stream().with_seed((seed != NO_SEED).then_some(seed as u64)))
}

/// A result has the type of its distribution's parameters.
fn type_of(b: &Builder, n: &Node, parameter: &str) -> Result<ScalarType> {
    Ok(n.optional(parameter)?.map_or(F32, |x| b.scalar_type(x)))
}

fn bernoulli(b: &mut Builder, n: &Node) -> Result<Value> {
    let shape = n.sizes(b, "shape")?;
    let draws = b.draw_fractions(&stream(n)?, &shape)?;
    let is_one = b.map_with(MapFn::Lt, draws, n.or("prob", 0.5)?)?;
    b.cast(is_one, type_of(b, n, "prob")?)
}

fn categorical(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.x()?;
    let mut weights = b.cast(x, F32)?;
    if n.choice("mode", &[("logits", true), ("probs", false)])? {
        weights = b.softmax(weights, b.axis(x, -1)?)?;
    }
    let classes = b.draw_classes(&stream(n)?, weights, n.or("size", 1)?)?;
    b.cast(classes, b.scalar_type(x))
}

fn normal(b: &mut Builder, n: &Node) -> Result<Value> {
    let (shape, moments) = (n.sizes(b, "shape")?, (n.or("mean", 0.0)?, n.or("stddev", 1.0)?));
    b.draw_normal(&stream(n)?, &shape, type_of(b, n, "mean")?, moments)
}

fn uniform(b: &mut Builder, n: &Node) -> Result<Value> {
    let (shape, range) = (n.sizes(b, "shape")?, (n.or("low", 0.0)?, n.or("high", 1.0)?));
    b.draw_uniform(&stream(n)?, &shape, type_of(b, n, "low")?, range)
}
