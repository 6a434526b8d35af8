//! Identities that hold for every operand, NaN, infinities and the sign of zero included.

use graphc_ir::{Builder, MapFn, Node, Op, Result, Value};
use graphc_tensor::ScalarType;

use super::{is_all, map, operands_of, uniform};

/// `x * 1`, `x / 1`, `x - 0` and the like are `x`. For floats `x + 0` is not, as it loses -0.
pub(super) fn drop_neutral_operand(b: &mut Builder, node: &Node) -> Result<Option<Value>> {
    let (&Op::Map(function), &[left, right]) = (&node.op, &node.operands[..]) else {
        return Ok(None);
    };
    let (neutral, commutes) = match function {
        MapFn::Mul => (1.0, true),
        MapFn::Div => (1.0, false),
        MapFn::Add => (-0.0, true),
        MapFn::Sub | MapFn::Shl | MapFn::Shr => (0.0, false),
        MapFn::Or | MapFn::Xor => (0.0, true),
        MapFn::And if b.scalar_type(left) == ScalarType::Bool => (1.0, true),
        _ => return Ok(None),
    };
    Ok(match is_all(b, right, neutral) {
        true => Some(left),
        false => (commutes && is_all(b, left, neutral)).then_some(right),
    })
}

/// Small constant powers as products, quotients and square roots.
pub(super) fn expand_power(b: &mut Builder, node: &Node) -> Result<Option<Value>> {
    let (Op::Map(MapFn::Pow), &[x, exponent]) = (&node.op, &node.operands[..]) else {
        return Ok(None);
    };
    let Some(exponent) = uniform(b, exponent) else { return Ok(None) };
    Ok(Some(match exponent.to_f64() {
        1.0 => x,
        2.0 => map(b, MapFn::Mul, &[x, x])?,
        3.0 => {
            let square = map(b, MapFn::Mul, &[x, x])?;
            map(b, MapFn::Mul, &[square, x])?
        }
        -1.0 => reciprocal(b, x)?,
        0.5 => half_power(b, x)?,
        -0.5 => {
            let root = half_power(b, x)?;
            reciprocal(b, root)?
        }
        _ => return Ok(None),
    }))
}

fn reciprocal(b: &mut Builder, x: Value) -> Result<Value> {
    let one = b.scalar_like(x, 1)?;
    map(b, MapFn::Div, &[one, x])
}

/// The square root, except that -0 gives +0 and -inf gives +inf.
fn half_power(b: &mut Builder, x: Value) -> Result<Value> {
    let (lowest, highest) = (b.scalar_like(x, -f64::INFINITY)?, b.scalar_like(x, f64::INFINITY)?);
    let root = map(b, MapFn::Sqrt, &[x])?;
    let root = map(b, MapFn::Abs, &[root])?;
    let is_lowest = map(b, MapFn::Eq, &[x, lowest])?;
    map(b, MapFn::Select, &[is_lowest, highest, root])
}

/// A selection whose outcome is known, whose condition is negated, or that only turns it into 1 or 0.
pub(super) fn decide_select(b: &mut Builder, node: &Node) -> Result<Option<Value>> {
    let (Op::Map(MapFn::Select), &[condition, yes, no]) = (&node.op, &node.operands[..]) else {
        return Ok(None);
    };
    Ok(Some(if yes == no || is_all(b, condition, 1.0) {
        yes
    } else if is_all(b, condition, 0.0) {
        no
    } else if is_all(b, yes, 1.0) && is_all(b, no, 0.0) {
        map(b, MapFn::Cast(b.scalar_type(yes)), &[condition])?
    } else if let Some(&[opposite]) = operands_of(b, condition, MapFn::Not)
        && operands_of(b, opposite, MapFn::Not).is_none()
    {
        map(b, MapFn::Select, &[opposite, no, yes])?
    } else {
        return Ok(None);
    }))
}
