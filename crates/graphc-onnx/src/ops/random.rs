//! Random operators. A node gives the same numbers on every run: those of its seed, or else of its
//! name. Each iteration of a loop gets its own.

use graphc_ir::{Builder, Combine, MapFn, Result, Value};
use graphc_tensor::{Dim, ScalarType};

use super::scalar;
use crate::Operator;
use crate::import::Node;
use crate::registry::{many, one};

pub(super) const OPERATORS: &[Operator] = &[
    one("Bernoulli", "dtype seed", bernoulli),
    many("Dropout", "ratio seed", dropout),
    one("Multinomial", "dtype sample_size seed", multinomial),
    one("RandomNormal", "dtype mean scale seed shape", |b, n| stated(b, n, normal)),
    one("RandomNormalLike", "dtype mean scale seed", |b, n| like(b, n, normal)),
    one("RandomUniform", "dtype high low seed shape", |b, n| stated(b, n, uniform)),
    one("RandomUniformLike", "dtype high low seed", |b, n| like(b, n, uniform)),
];

/// Draws `f32`s of a shape.
type Draw = fn(&mut Builder, &Node, &[Dim]) -> Result<Value>;

fn key(n: &Node) -> Result<Vec<Dim>> {
    Ok(n.random_key(n.maybe_float("seed")?.map(|seed| (seed as f32).to_bits())))
}

fn stated(b: &mut Builder, n: &Node, draw: Draw) -> Result<Value> {
    let shape: Vec<_> = n.required("shape", Node::ints)?.into_iter().map(Dim::from).collect();
    let numbers = draw(b, n, &shape)?;
    b.cast(numbers, n.scalar_type("dtype")?.unwrap_or(ScalarType::F32))
}

fn like(b: &mut Builder, n: &Node, draw: Draw) -> Result<Value> {
    let x = n.input(0)?;
    let numbers = draw(b, n, &b.shape(x))?;
    b.cast(numbers, n.scalar_type("dtype")?.unwrap_or(b.scalar_type(x)))
}

fn uniform(b: &mut Builder, n: &Node, shape: &[Dim]) -> Result<Value> {
    let (low, high) = (n.float("low", 0.0)?, n.float("high", 1.0)?);
    let fractions = b.random_uniform(&key(n)?, shape)?;
    b.affine(fractions, high - low, low)
}

fn normal(b: &mut Builder, n: &Node, shape: &[Dim]) -> Result<Value> {
    let standard = b.random_normal(&key(n)?, shape)?;
    b.affine(standard, n.float("scale", 1.0)?, n.float("mean", 0.0)?)
}

fn bernoulli(b: &mut Builder, n: &Node) -> Result<Value> {
    like(b, n, |b, n, shape| {
        let (draws, chances) =
            (b.random_uniform(&key(n)?, shape)?, b.cast(n.input(0)?, ScalarType::F32)?);
        b.lt(draws, chances)
    })
}

/// Counts the classes whose running total of probability a draw has passed.
fn multinomial(b: &mut Builder, n: &Node) -> Result<Value> {
    let logits = b.cast(n.input(0)?, ScalarType::F32)?;
    let ([batch, classes], samples) = (b.extents(logits)?, n.count("sample_size")?.unwrap_or(1));
    let chances = b.softmax(logits, 1)?;
    let totals = b.scan(Combine::Sum, chances, 1)?;
    let totals = b.unsqueeze(totals, &[1])?;
    let whole = b.slice(totals, 2, classes - 1, 1)?;
    let draws = b.random_uniform(&key(n)?, &[batch, samples.into(), Dim::ONE])?;
    let draws = b.mul(draws, whole)?;
    let is_passed = b.le(totals, draws)?;
    let passed = b.cast(is_passed, n.scalar_type("dtype")?.unwrap_or(ScalarType::I32))?;
    let classes = b.reduce(Combine::Sum, passed, &[2])?;
    b.squeeze(classes, &[2])
}

fn dropout(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let (x, seed) = (n.input(0)?, n.maybe_int("seed")?);
    let ratio = match n.optional(1)? {
        Some(ratio) => scalar(b, ratio)?,
        None => b.scalar(ScalarType::F32, n.float("ratio", 0.5)?)?,
    };
    let may_train = |&flag: &Value| b.known_sizes(flag).is_none_or(|flag| flag != [Dim::ZERO]);
    let Some(is_training) = n.optional(2)?.filter(may_train) else {
        let mask_type = if n.opset < 10 { b.scalar_type(x) } else { ScalarType::Bool };
        return Ok(vec![x, b.filled(mask_type, &b.shape(x), 1)?]);
    };
    let (ratio, never) = (b.cast(ratio, ScalarType::F32)?, b.scalar(ScalarType::F32, 0)?);
    let is_training = scalar(b, is_training)?;
    let ratio = b.select(is_training, ratio, never)?;
    let draws = b.random_uniform(&n.random_key(seed.map(|seed| seed as u32)), &b.shape(x))?;
    let (is_kept, share) = (b.le(ratio, draws)?, b.affine(ratio, -1.0, 1.0)?);
    let (share, zero) = (b.cast(share, b.scalar_type(x))?, b.scalar_like(x, 0)?);
    let raised = b.map(MapFn::Div, &[x, share])?;
    Ok(vec![b.select(is_kept, raised, zero)?, is_kept])
}
