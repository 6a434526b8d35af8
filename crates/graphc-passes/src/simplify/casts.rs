//! Chains of casts.

use graphc_ir::{Builder, MapFn, Node, Op, Result, Value};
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
