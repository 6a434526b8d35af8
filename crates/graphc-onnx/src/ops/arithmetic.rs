//! Arithmetic, comparisons and logic on each element.

use graphc_ir::{Builder, MapFn, Relation, Result, Value, ensure};
use graphc_tensor::{Dim, ScalarType};

use crate::Operator;
use crate::import::Node;
use crate::registry::{one, widening};

pub(super) const OPERATORS: &[Operator] = &[
    widening("Abs", "", |b, n| n.map(b, MapFn::Abs)),
    widening("Acos", "", |b, n| n.map(b, MapFn::Acos)),
    widening("Acosh", "", |b, n| n.map(b, MapFn::Acosh)),
    widening("Add", "", |b, n| n.map(b, MapFn::Add)),
    one("And", "", |b, n| n.map(b, MapFn::And)),
    widening("Asin", "", |b, n| n.map(b, MapFn::Asin)),
    widening("Asinh", "", |b, n| n.map(b, MapFn::Asinh)),
    widening("Atan", "", |b, n| n.map(b, MapFn::Atan)),
    widening("Atanh", "", |b, n| n.map(b, MapFn::Atanh)),
    one("BitShift", "direction=LEFT|RIGHT", bit_shift),
    one("BitwiseAnd", "", |b, n| n.map(b, MapFn::And)),
    one("BitwiseNot", "", |b, n| n.map(b, MapFn::Not)),
    one("BitwiseOr", "", |b, n| n.map(b, MapFn::Or)),
    one("BitwiseXor", "", |b, n| n.map(b, MapFn::Xor)),
    one("Ceil", "", |b, n| round(b, n, MapFn::Ceil)),
    widening("Clip", "max min", clip),
    widening("Cos", "", |b, n| n.map(b, MapFn::Cos)),
    widening("Cosh", "", |b, n| n.map(b, MapFn::Cosh)),
    widening("Div", "", divide),
    one("Equal", "", |b, n| n.map(b, MapFn::Eq)),
    widening("Erf", "", |b, n| through_floats(b, n.input(0)?, Builder::erf)),
    widening("Exp", "", |b, n| n.map(b, MapFn::Exp)),
    widening("Expm1", "", |b, n| n.map(b, MapFn::Expm1)),
    one("Floor", "", |b, n| round(b, n, MapFn::Floor)),
    one("Greater", "", |b, n| b.lt(n.input(1)?, n.input(0)?)),
    one("GreaterOrEqual", "", |b, n| b.le(n.input(1)?, n.input(0)?)),
    one("IsInf", "detect_negative detect_positive", is_infinite),
    one("IsNaN", "", is_nan),
    one("Less", "", |b, n| n.map(b, MapFn::Lt)),
    one("LessOrEqual", "", |b, n| n.map(b, MapFn::Le)),
    widening("Log", "", |b, n| n.map(b, MapFn::Log)),
    widening("Log1p", "", |b, n| n.map(b, MapFn::Log1p)),
    widening("Max", "", |b, n| join(b, n, MapFn::Max)),
    widening("Mean", "", mean),
    widening("Min", "", |b, n| join(b, n, MapFn::Min)),
    one("Mod", "fmod", modulo),
    widening("Mul", "", |b, n| n.map(b, MapFn::Mul)),
    widening("Neg", "", |b, n| n.map(b, MapFn::Neg)),
    one("Not", "", |b, n| n.map(b, MapFn::Not)),
    one("Or", "", |b, n| n.map(b, MapFn::Or)),
    widening("Pow", "", |b, n| b.power(n.input(0)?, n.input(1)?)),
    widening("Reciprocal", "", |b, n| b.reciprocal(n.input(0)?)),
    one("Round", "", |b, n| round(b, n, MapFn::Round)),
    one("Sign", "", |b, n| b.sign(n.input(0)?)),
    widening("Sin", "", |b, n| n.map(b, MapFn::Sin)),
    widening("Sinh", "", |b, n| n.map(b, MapFn::Sinh)),
    widening("Sqrt", "", |b, n| n.map(b, MapFn::Sqrt)),
    widening("Sub", "", |b, n| n.map(b, MapFn::Sub)),
    widening("Sum", "", |b, n| join(b, n, MapFn::Add)),
    widening("Tan", "", |b, n| n.map(b, MapFn::Tan)),
    one("Where", "", |b, n| n.map(b, MapFn::Select)),
    one("Xor", "", |b, n| n.map(b, MapFn::Xor)),
];

/// Applies a function of floats to `x`. Integers go through `f64`, and are cut back.
pub(super) fn through_floats(
    b: &mut Builder,
    x: Value,
    function: impl FnOnce(&mut Builder, Value) -> Result<Value>,
) -> Result<Value> {
    let ty = b.scalar_type(x);
    let real = if ty.is_integer() { b.cast(x, ScalarType::F64)? } else { x };
    let result = function(b, real)?;
    b.cast(result, ty)
}

fn join(b: &mut Builder, n: &Node, function: MapFn) -> Result<Value> {
    let inputs = n.inputs()?;
    inputs[1..].iter().try_fold(inputs[0], |joined, &next| b.map(function, &[joined, next]))
}

/// A size over another is a size too, given that the divisor is not 0.
fn divide(b: &mut Builder, n: &Node) -> Result<Value> {
    let quotient = n.map(b, MapFn::Div)?;
    let is_open = b.descriptor(quotient).count() == 1 && b.known_sizes(quotient).is_none();
    let sizes = n.first()?.map(|x| is_open.then(|| b.known_sizes(x)?.pop()).flatten());
    let [Some(dividend), Some(divisor)] = sizes else { return Ok(quotient) };
    if !Dim::ZERO.is_at_most(&divisor) {
        return Ok(quotient);
    }
    b.require(Dim::ONE, Relation::AtMost, divisor.clone(), &format!("the divisor {divisor} is 0"))?;
    // The operator rounds towards zero, and a `Dim` rounds down.
    let positive = b.positive_part(&dividend)?;
    let truncated = &positive / &divisor - (&positive - dividend) / divisor;
    let size = b.size(b.scalar_type(quotient), &truncated)?;
    b.reshape(size, &b.shape(quotient))
}

fn mean(b: &mut Builder, n: &Node) -> Result<Value> {
    let sum = join(b, n, MapFn::Add)?;
    b.map_with(MapFn::Div, sum, n.inputs()?.len() as u64)
}

fn round(b: &mut Builder, n: &Node, rounding: MapFn) -> Result<Value> {
    let x = n.input(0)?;
    if b.scalar_type(x).is_integer() { Ok(x) } else { b.map(rounding, &[x]) }
}

fn bit_shift(b: &mut Builder, n: &Node) -> Result<Value> {
    n.required("direction", Node::text)?;
    n.map(b, n.choice("direction", &[("LEFT", MapFn::Shl), ("RIGHT", MapFn::Shr)])?)
}

fn clip(b: &mut Builder, n: &Node) -> Result<Value> {
    let mut x = n.input(0)?;
    let limits = [("min", 1, MapFn::Max, f32::MIN), ("max", 2, MapFn::Min, f32::MAX)];
    for (name, position, function, default) in limits {
        if n.opset < 11 {
            x = b.map_with(function, x, n.float(name, default)?)?;
        } else if let Some(limit) = n.optional(position)? {
            let limit = super::scalar(b, limit)?;
            x = b.map(function, &[x, limit])?;
        }
    }
    Ok(x)
}

fn modulo(b: &mut Builder, n: &Node) -> Result<Value> {
    let [x, divisor] = n.first()?;
    if n.flag("fmod", false)? { n.map(b, MapFn::Rem) } else { b.modulo(x, divisor) }
}

/// The input in a float type that can be compared.
fn comparable(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    ensure!(b.scalar_type(x).is_float(), "{} holds no floats", b.descriptor(x));
    if b.scalar_type(x).is_storage_only() { b.cast(x, ScalarType::F32) } else { Ok(x) }
}

fn is_nan(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = comparable(b, n)?;
    b.ne(x, x)
}

fn is_infinite(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = comparable(b, n)?;
    let candidate = match (n.flag("detect_negative", true)?, n.flag("detect_positive", true)?) {
        (true, true) => b.abs(x)?,
        (true, false) => b.neg(x)?,
        (false, true) => x,
        (false, false) => return b.filled(ScalarType::Bool, &b.shape(x), false),
    };
    b.map_with(MapFn::Eq, candidate, f64::INFINITY)
}
