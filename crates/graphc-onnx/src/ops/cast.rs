//! Conversions between types.

use graphc_ir::{Builder, MapFn, Result, Value};
use graphc_tensor::ScalarType;

use crate::Operator;
use crate::import::Node;
use crate::registry::one;

pub(super) const OPERATORS: &[Operator] = &[
    one("BitCast", "to", bit_cast),
    one("Cast", "round_mode=up|down|nearest saturate to", |b, n| {
        cast(b, n, n.required("to", Node::scalar_type)?)
    }),
    one("CastLike", "round_mode=up|down|nearest saturate", |b, n| {
        cast(b, n, b.scalar_type(n.input(1)?))
    }),
];

fn bit_cast(b: &mut Builder, n: &Node) -> Result<Value> {
    let (mut x, to) = (n.input(0)?, n.required("to", Node::scalar_type)?);
    if b.scalar_type(x) == ScalarType::Bool {
        x = b.cast(x, ScalarType::U8)?;
    }
    let stored = if to == ScalarType::Bool { ScalarType::U8 } else { to };
    let bits = b.map(MapFn::Bitcast(stored), &[x])?;
    b.cast(bits, to)
}

#[derive(Clone, Copy)]
enum Rounding {
    Up,
    Down,
    Nearest,
}

fn cast(b: &mut Builder, n: &Node, to: ScalarType) -> Result<Value> {
    let (x, saturate) = (n.input(0)?, n.flag("saturate", true)?);
    let roundings =
        [("up", Rounding::Up), ("down", Rounding::Down), ("nearest", Rounding::Nearest)];
    let (from, rounding) = (b.scalar_type(x), n.choice("round_mode", &roundings)?);
    match to {
        _ if from == to => b.cast(x, to),
        ScalarType::F8E8M0 => to_exponent(b, x, rounding, saturate),
        // Out of range is undefined by the specification, and 0 in ONNX's reference.
        _ if to.is_integer() && to.is_storage_only() && from.is_float() => {
            let (whole, (least, most)) = (b.cast(x, ScalarType::I32)?, to.integer_range());
            let (held, zero) =
                (b.clamp(whole, least as i32, most as i32)?, b.scalar_like(whole, 0)?);
            let fits = b.eq(held, whole)?;
            let kept = b.select(fits, whole, zero)?;
            b.cast(kept, to)
        }
        _ if saturate => b.cast_saturating(x, to),
        _ => b.cast(x, to),
    }
}

/// `x` as a power of two. Adding to an `f32`'s fraction carries into its exponent to round up.
fn to_exponent(b: &mut Builder, x: Value, rounding: Rounding, saturate: bool) -> Result<Value> {
    const FRACTION_BITS: u32 = 23;
    const NAN: u32 = 0xff;
    let carry: u32 = match rounding {
        Rounding::Up => (1 << FRACTION_BITS) - 1,
        Rounding::Down => 0,
        Rounding::Nearest => 1 << (FRACTION_BITS - 1),
    };
    let x = b.cast(x, ScalarType::F32)?;
    let magnitude = b.abs(x)?;
    let bits = b.map(MapFn::Bitcast(ScalarType::U32), &[magnitude])?;
    let carried = b.map_with(MapFn::Add, bits, carry)?;
    let exponent = b.map_with(MapFn::Shr, carried, FRACTION_BITS)?;
    let exponent = b.map_with(MapFn::Min, exponent, if saturate { NAN - 1 } else { NAN })?;
    let (is_nan, nan) = (b.ne(x, x)?, b.scalar_like(exponent, NAN)?);
    let exponent = b.select(is_nan, nan, exponent)?;
    let byte = b.cast(exponent, ScalarType::U8)?;
    b.map(MapFn::Bitcast(ScalarType::F8E8M0), &[byte])
}
