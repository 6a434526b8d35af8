//! Chains of casts.

use graphc_ir::{Builder, Graph, MapFn, Node, Op, Result, Value};
use graphc_tensor::ScalarType::{self, BF16, Bool, F16, F32, F64};

use super::{map, operands_of};

/// Skips a cast that loses nothing, on the way to another.
pub(super) fn shorten_chain(b: &mut Builder, node: &Node) -> Result<Option<Value>> {
    let Op::Map(MapFn::Cast(to)) = node.op else { return Ok(None) };
    let through = b.scalar_type(node.operands[0]);
    let Some(&[x]) = operands_of(b, node.operands[0], MapFn::Cast(through)) else {
        return Ok(None);
    };
    let from = b.scalar_type(x);
    // An integer that doesn't fit wraps, but saturates if it was a float on the way.
    let would_wrap = !from.is_float() && through.is_float() && to.is_integer() && !holds(to, from);
    if holds(through, from) && !would_wrap {
        return map(b, MapFn::Cast(to), &[x]).map(Some);
    }
    Ok(None)
}

/// The float that `value` is widened from, if each iteration of the loop `body` also widens one of
/// that type. Converters to `f16` leave a loop's values in `f32`, and cast them whole at each step.
pub(super) fn narrow_carried(
    graph: &Graph,
    value: Value,
    (body, position): (&Graph, usize),
) -> Option<Value> {
    let (own, next) = (widened(graph, value)?, widened(body, body.outputs()[position].value)?);
    (graph.scalar_type(own) == body.scalar_type(next)).then_some(own)
}

/// The 16-bit float that `value` is a lossless cast of.
fn widened(graph: &Graph, value: Value) -> Option<Value> {
    let Node { op: Op::Map(MapFn::Cast(F32 | F64)), operands, .. } = graph.producer(value) else {
        return None;
    };
    matches!(graph.scalar_type(operands[0]), F16 | BF16).then_some(operands[0])
}

/// Whether every value of the type `narrow` is one of `wide`.
fn holds(wide: ScalarType, narrow: ScalarType) -> bool {
    if narrow.is_float() {
        return matches!(wide, F32 | F64) && narrow.bits() <= wide.bits();
    }
    let whole_numbers = |significant_bits: u32| (-1 << significant_bits, 1 << significant_bits);
    let (least, most) = match wide {
        BF16 => whole_numbers(8),
        F16 => whole_numbers(11),
        F32 => whole_numbers(f32::MANTISSA_DIGITS),
        F64 => whole_numbers(f64::MANTISSA_DIGITS),
        _ if wide.is_integer() || wide == Bool => wide.integer_range(),
        _ => return false,
    };
    least <= narrow.integer_range().0 && narrow.integer_range().1 <= most
}
