//! [`ScalarType::decode`] and [`ScalarType::encode`] as arithmetic on `i32` lanes.

use graphc_ir::MapFn::{self, Add, And, Eq, Le, Lt, Max, Min, Mul, Or, Shl, Shr, Sub, Xor};
use graphc_ir::{Builder, Result, Value};
use graphc_tensor::ScalarType::{F8E8M0, F32, F64, I32, I64, U8};
use graphc_tensor::{Number, ScalarType, SmallFloat};

use super::packing::mask;

/// A magnitude that overflows every small float. Larger ones are cut down to it.
const OVERFLOWING: f64 = 1e6;

/// `f32` or `f64`, as a way to reach its bits.
struct WideFloat {
    float: ScalarType,
    integer: ScalarType,
    fraction_bits: i32,
    bias: i32,
}

const SINGLE: WideFloat = WideFloat { float: F32, integer: I32, fraction_bits: 23, bias: 127 };
const DOUBLE: WideFloat = WideFloat { float: F64, integer: I64, fraction_bits: 52, bias: 1023 };

/// The cast between two types, where a storage-only one is held as patterns in `u8`.
pub(super) fn cast(b: &mut Builder, x: Value, from: ScalarType, to: ScalarType) -> Result<Value> {
    if from == to {
        return Ok(x);
    }
    let numbers = decode(b, x, from)?;
    let patterns = match to {
        _ if !to.is_storage_only() => return b.cast(numbers, to),
        F8E8M0 => encode_exponent(b, numbers)?,
        _ if to.is_float() => encode_float(b, numbers, &SmallFloat::of(to))?,
        _ => encode_integer(b, numbers, to)?,
    };
    b.cast(patterns, U8)
}

/// The exact numbers that `x` stands for, in a type that has arithmetic.
pub(super) fn decode(b: &mut Builder, x: Value, ty: ScalarType) -> Result<Value> {
    if !ty.is_storage_only() {
        return Ok(x);
    }
    let patterns = b.cast(x, I32)?;
    match ty {
        F8E8M0 => decode_exponent(b, patterns),
        _ if ty.is_float() => decode_float(b, patterns, &SmallFloat::of(ty)),
        _ if ty.is_signed() => {
            let sign = 1 << (ty.bits() - 1);
            chain(b, patterns, [(Xor, sign), (Sub, sign)])
        }
        _ => Ok(patterns),
    }
}

fn encode_integer(b: &mut Builder, x: Value, ty: ScalarType) -> Result<Value> {
    let mut integers = b.cast(x, I32)?;
    if b.scalar_type(x).is_float() {
        let (least, most) = ty.integer_range();
        integers = chain(b, integers, [(Max, least as i32), (Min, most as i32)])?;
    }
    b.map_with(And, integers, mask(ty))
}

fn decode_exponent(b: &mut Builder, patterns: Value) -> Result<Value> {
    // The pattern 0 is 2⁻¹²⁷, which is the highest bit of a subnormal's fraction.
    let least = 1 << (SINGLE.fraction_bits - 1);
    let bits = chain(b, patterns, [(Shl, SINGLE.fraction_bits), (Max, least)])?;
    let powers = b.map(MapFn::Bitcast(F32), &[bits])?;
    let is_nan = b.map_with(Eq, patterns, mask(F8E8M0))?;
    replace(b, powers, is_nan, f64::NAN)
}

fn encode_exponent(b: &mut Builder, x: Value) -> Result<Value> {
    // A 64-bit integer is rounded twice, first to `f64`.
    let x = if b.scalar_type(x).bits() == 64 { b.cast(x, F64)? } else { x };
    let single = b.cast(x, F32)?;
    let bits = b.map(MapFn::Bitcast(I32), &[single])?;
    chain(b, bits, [(Shr, SINGLE.fraction_bits), (And, mask(F8E8M0))])
}

fn decode_float(b: &mut Builder, patterns: Value, format: &SmallFloat) -> Result<Value> {
    let &SmallFloat { sign, fraction_bits, bias, largest, has_infinity, nan } = format;
    let magnitude = b.map_with(And, patterns, sign - 1)?;

    let rebias = (SINGLE.bias - bias) << SINGLE.fraction_bits;
    let bits = chain(b, magnitude, [(Shl, SINGLE.fraction_bits - fraction_bits), (Add, rebias)])?;
    let normal = b.map(MapFn::Bitcast(F32), &[bits])?;
    let units = b.cast(magnitude, F32)?;
    let subnormal = b.map_with(Mul, units, 2f64.powi(1 - bias - fraction_bits))?;
    let is_subnormal = b.map_with(Lt, magnitude, 1 << fraction_bits)?;
    let mut value = b.select(is_subnormal, subnormal, normal)?;

    if let Some(nan) = nan {
        let is_nan = match nan == sign {
            true => b.map_with(Eq, patterns, nan)?,
            false => exceeds(b, magnitude, largest)?,
        };
        value = replace(b, value, is_nan, f64::NAN)?;
    }
    if has_infinity {
        let is_infinite = b.map_with(Eq, magnitude, largest + 1)?;
        value = replace(b, value, is_infinite, f64::INFINITY)?;
    }
    let (is_positive, negated) = (b.map_with(Lt, patterns, sign)?, b.neg(value)?);
    b.select(is_positive, value, negated)
}

fn encode_float(b: &mut Builder, x: Value, format: &SmallFloat) -> Result<Value> {
    let &SmallFloat { sign, largest, has_infinity, nan, .. } = format;
    // An integer that `f32` rounds overflows either way, but an `f64` must be rounded only once.
    let wide = if b.scalar_type(x) == F64 { DOUBLE } else { SINGLE };
    let x = b.cast(x, wide.float)?;

    let magnitude = rounded_magnitude(b, x, &wide, format)?;
    let overflows = exceeds(b, magnitude, largest)?;
    let overflow = if has_infinity { largest + 1 } else { nan.unwrap_or(largest) };
    let magnitude = replace(b, magnitude, overflows, overflow)?;

    let bits = b.map(MapFn::Bitcast(wide.integer), &[x])?;
    let mut is_negative = b.map_with(Lt, bits, 0)?;
    if nan == Some(sign) {
        let has_sign = exceeds(b, magnitude, 0)?;
        is_negative = b.and(is_negative, has_sign)?;
    }
    let negated = b.map_with(Or, magnitude, sign)?;
    let patterns = b.select(is_negative, negated, magnitude)?;
    let is_nan = b.ne(x, x)?;
    replace(b, patterns, is_nan, nan.unwrap_or(sign))
}

/// The pattern of `|x|` in the format, as if its exponent had no upper limit.
fn rounded_magnitude(
    b: &mut Builder,
    x: Value,
    wide: &WideFloat,
    &SmallFloat { fraction_bits, bias, .. }: &SmallFloat,
) -> Result<Value> {
    let size = b.abs(x)?;
    let size = b.map_with(Min, size, OVERFLOWING)?;
    let bits = b.map(MapFn::Bitcast(wide.integer), &[size])?;
    let exponent = chain(b, bits, [(Shr, wide.fraction_bits), (Sub, wide.bias), (Max, 1 - bias)])?;

    // Scaling by 2^(fraction_bits - exponent) makes the last place of the result 1.
    let opposite = b.neg(exponent)?;
    let scale = chain(b, opposite, [(Add, fraction_bits + wide.bias), (Shl, wide.fraction_bits)])?;
    let scale = b.map(MapFn::Bitcast(wide.float), &[scale])?;
    let scaled = b.mul(size, scale)?;
    let significand = b.map(MapFn::Round, &[scaled])?;

    let (significand, exponent) = (b.cast(significand, I32)?, b.cast(exponent, I32)?);
    let below = chain(b, exponent, [(Add, bias - 1), (Shl, fraction_bits)])?;
    b.add(below, significand)
}

/// Applies functions in turn, each with a number as its second operand.
fn chain<const STEPS: usize>(
    b: &mut Builder,
    x: Value,
    steps: [(MapFn, i32); STEPS],
) -> Result<Value> {
    steps.into_iter().try_fold(x, |x, (function, number)| b.map_with(function, x, number))
}

fn exceeds(b: &mut Builder, x: Value, limit: u64) -> Result<Value> {
    let least = b.scalar_like(x, limit + 1)?;
    b.map(Le, &[least, x])
}

/// `x` with `number` wherever `condition` holds.
fn replace(
    b: &mut Builder,
    x: Value,
    condition: Value,
    number: impl Into<Number>,
) -> Result<Value> {
    let number = b.scalar_like(x, number)?;
    b.select(condition, number, x)
}
