//! Functions of each element. Those with steps, such as comparisons, see `f16` rounded.

use graphc_ir::{Builder, MapFn, Result, Value};
use graphc_tensor::ScalarType::{F32, I16, I32, U16};

use crate::import::Node;
use crate::registry::{Operator, one, widening};

pub(super) const OPERATORS: &[Operator] = &[
    widening("abs", "x", |b, n| n.map(b, MapFn::Abs)),
    widening("acos", "x", |b, n| n.map(b, MapFn::Acos)),
    widening("add", "x y", |b, n| n.map(b, MapFn::Add)),
    widening("asin", "x", |b, n| n.map(b, MapFn::Asin)),
    widening("atan", "x", |b, n| n.map(b, MapFn::Atan)),
    widening("atanh", "x", |b, n| n.map(b, MapFn::Atanh)),
    one("cast", "x dtype=bool|fp16|fp32|int8|int16|int32|uint8|uint16", cast),
    one("ceil", "x", |b, n| n.map(b, MapFn::Ceil)),
    widening("clip", "x alpha beta", |b, n| {
        b.clamp(n.x()?, n.get::<f64>("alpha")?, n.get::<f64>("beta")?)
    }),
    widening("cos", "x", |b, n| n.map(b, MapFn::Cos)),
    widening("cosh", "x", |b, n| n.map(b, MapFn::Cosh)),
    one("equal", "x y", |b, n| n.map(b, MapFn::Eq)),
    widening("erf", "x", |b, n| n.map(b, MapFn::Erf)),
    widening("exp", "x", |b, n| n.map(b, MapFn::Exp)),
    widening("exp2", "x", exp2),
    one("floor", "x", |b, n| n.map(b, MapFn::Floor)),
    one("floor_div", "x y", floor_div),
    one("greater", "x y", |b, n| b.lt(n.get("y")?, n.x()?)),
    one("greater_equal", "x y", |b, n| b.le(n.get("y")?, n.x()?)),
    widening("inverse", "x epsilon", |b, n| nudged(b, n, 1e-4).and_then(|x| b.reciprocal(x))),
    one("less", "x y", |b, n| n.map(b, MapFn::Lt)),
    one("less_equal", "x y", |b, n| n.map(b, MapFn::Le)),
    widening("log", "x epsilon", |b, n| nudged(b, n, 1e-45).and_then(|x| b.log(x))),
    one("logical_and", "x y", |b, n| n.map(b, MapFn::And)),
    one("logical_not", "x", |b, n| n.map(b, MapFn::Not)),
    one("logical_or", "x y", |b, n| n.map(b, MapFn::Or)),
    one("logical_xor", "x y", |b, n| n.map(b, MapFn::Xor)),
    widening("maximum", "x y", |b, n| n.map(b, MapFn::Max)),
    widening("minimum", "x y", |b, n| n.map(b, MapFn::Min)),
    one("mod", "x y", |b, n| b.modulo(n.x()?, n.get("y")?)),
    widening("mul", "x y", |b, n| n.map(b, MapFn::Mul)),
    one("not_equal", "x y", |b, n| n.map(b, MapFn::Ne)),
    widening("pow", "x y", |b, n| b.power(n.x()?, n.get("y")?)),
    widening("real_div", "x y", |b, n| n.map(b, MapFn::Div)),
    one("round", "x", |b, n| n.map(b, MapFn::Round)),
    widening("rsqrt", "x epsilon", rsqrt),
    widening("select", "cond a b", |b, n| b.select(n.get("cond")?, n.get("a")?, n.get("b")?)),
    one("sign", "x", |b, n| b.sign(n.x()?)),
    widening("sin", "x", |b, n| n.map(b, MapFn::Sin)),
    widening("sinh", "x", |b, n| n.map(b, MapFn::Sinh)),
    widening("sqrt", "x", |b, n| n.map(b, MapFn::Sqrt)),
    widening("square", "x", |b, n| b.mul(n.x()?, n.x()?)),
    widening("sub", "x y", |b, n| n.map(b, MapFn::Sub)),
    widening("tan", "x", |b, n| n.map(b, MapFn::Tan)),
    widening("tanh", "x", |b, n| n.map(b, MapFn::Tanh)),
    widening("threshold", "x alpha", |b, n| b.max(n.x()?, n.get("alpha")?)),
];

fn cast(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, to) = (n.x()?, n.scalar_type("dtype", F32)?);
    // The importer narrows these results itself, unless they are sizes.
    let is_left = b.scalar_type(x) == I32 && matches!(to, I16 | U16);
    if is_left { Ok(x) } else { b.cast(x, to) }
}

fn exp2(b: &mut Builder, n: &Node) -> Result<Value> {
    let two = b.scalar_like(n.x()?, 2)?;
    b.power(two, n.x()?)
}

fn floor_div(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, divisor) = (n.x()?, n.get("y")?);
    if b.scalar_type(x).is_float() {
        return b.at_full_precision(x, |b, x| {
            let divisor = b.widen(divisor)?;
            let quotient = b.div(x, divisor)?;
            b.floor(quotient)
        });
    }
    // Sizes divide as they are, and stay symbolic.
    let (quotient, truncated) = (b.div(x, divisor)?, b.map(MapFn::Rem, &[x, divisor])?);
    let floored = b.modulo(x, divisor)?;
    if floored == truncated {
        return Ok(quotient);
    }
    let was_rounded_up = b.ne(floored, truncated)?;
    let excess = b.cast(was_rounded_up, b.scalar_type(x))?;
    b.sub(quotient, excess)
}

/// `x + epsilon`.
fn nudged(b: &mut Builder, n: &Node, default: f64) -> Result<Value> {
    b.affine(n.x()?, 1.0, n.or("epsilon", default)?)
}

fn rsqrt(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = nudged(b, n, 1e-12)?;
    let root = b.sqrt(x)?;
    b.reciprocal(root)
}
