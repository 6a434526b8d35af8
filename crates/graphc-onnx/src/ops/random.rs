//! Random operators, which give new numbers in each run and in each iteration of a loop. As in ONNX
//! Runtime, nodes that have one `seed` give the same numbers as one another.

use graphc_ir::{Builder, MapFn, RandomStream, Result, Value};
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

/// Draws numbers of a shape and a type.
type Draw = fn(&mut Builder, &Node, &[Dim], ScalarType) -> Result<Value>;

fn stream(n: &Node) -> Result<RandomStream> {
    Ok(n.random_stream().with_seed(n.maybe_float("seed")?.map(f64::to_bits)))
}

fn stated(b: &mut Builder, n: &Node, draw: Draw) -> Result<Value> {
    let shape: Vec<_> = n.required("shape", Node::ints)?.into_iter().map(Dim::from).collect();
    draw(b, n, &shape, n.scalar_type("dtype")?.unwrap_or(ScalarType::F32))
}

fn like(b: &mut Builder, n: &Node, draw: Draw) -> Result<Value> {
    let x = n.input(0)?;
    let (shape, ty) = (b.shape(x), n.scalar_type("dtype")?.unwrap_or(b.scalar_type(x)));
    draw(b, n, &shape, ty)
}

fn uniform(b: &mut Builder, n: &Node, shape: &[Dim], ty: ScalarType) -> Result<Value> {
    b.draw_uniform(&stream(n)?, shape, ty, (n.float("low", 0.0)?, n.float("high", 1.0)?))
}

fn normal(b: &mut Builder, n: &Node, shape: &[Dim], ty: ScalarType) -> Result<Value> {
    b.draw_normal(&stream(n)?, shape, ty, (n.float("mean", 0.0)?, n.float("scale", 1.0)?))
}

fn bernoulli(b: &mut Builder, n: &Node) -> Result<Value> {
    like(b, n, |b, n, shape, ty| {
        let draws = b.draw_fractions(&stream(n)?, shape)?;
        let chances = b.cast(n.input(0)?, ScalarType::F32)?;
        let is_one = b.lt(draws, chances)?;
        b.cast(is_one, ty)
    })
}

fn multinomial(b: &mut Builder, n: &Node) -> Result<Value> {
    let logits = b.cast(n.input(0)?, ScalarType::F32)?;
    let [_batch, _classes] = b.extents(logits)?;
    let chances = b.softmax(logits, 1)?;
    let classes = b.draw_classes(&stream(n)?, chances, n.count("sample_size")?.unwrap_or(1))?;
    b.cast(classes, n.scalar_type("dtype")?.unwrap_or(ScalarType::I32))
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
    let stream = n.random_stream().with_seed(seed.map(|seed| seed as u64));
    let draws = b.draw_fractions(&stream, &b.shape(x))?;
    let (is_kept, share) = (b.le(ratio, draws)?, b.affine(ratio, -1.0, 1.0)?);
    let (share, zero) = (b.convert(share, b.scalar_type(x))?, b.scalar_like(x, 0)?);
    let raised = b.map(MapFn::Div, &[x, share])?;
    Ok(vec![b.select(is_kept, raised, zero)?, is_kept])
}
