//! Division by a constant as multiplication, where that still gives IEEE's quotient.

use graphc_ir::{Builder, Constant, MapFn, Node, Op, Result, Value};
use graphc_tensor::ScalarType::{F32, F64, I8, U8};

use super::views::before_broadcast;
use super::{map, operands_of, small_constant, uniform};

/// Only a power of two has an exact reciprocal.
pub(super) fn by_exact_reciprocal(b: &mut Builder, node: &Node) -> Result<Option<Value>> {
    let (Op::Map(MapFn::Div), &[dividend, divisor]) = (&node.op, &node.operands[..]) else {
        return Ok(None);
    };
    let (ty, divisor) = (b.scalar_type(divisor), before_broadcast(b, divisor));
    let least_normal = match ty {
        F32 => f32::MIN_POSITIVE.into(),
        F64 => f64::MIN_POSITIVE,
        _ => return Ok(None),
    };
    let Some(divisors) = small_constant(b.graph(), divisor) else { return Ok(None) };
    let reciprocals = divisors.map(|divisor| {
        let divisor = divisor.to_f64();
        let reciprocal = ty.cast(divisor.recip().into()).to_f64();
        let is_exact = reciprocal.mul_add(divisor, -1.0) == 0.0;
        // `--flush-denormals` would read a denormal as zero.
        (is_exact && divisor.abs().min(reciprocal.abs()) >= least_normal).then_some(reciprocal)
    });
    let Some(reciprocals) = reciprocals.collect::<Option<Vec<_>>>() else { return Ok(None) };
    let shape = b.descriptor(divisor).fixed_shape().expect("a constant has a fixed shape");
    let factor = b.constant(Constant::from_numbers(ty, shape, reciprocals)?)?;
    map(b, MapFn::Mul, &[dividend, factor]).map(Some)
}

/// A byte over a constant, as in `pixel / 255`, is the sum of its products with the high and the low
/// digits of the reciprocal. That is tried on every byte, with each way to fuse a product into the sum.
pub(super) fn of_bytes(b: &mut Builder, node: &Node) -> Result<Option<Value>> {
    let (Op::Map(MapFn::Div), &[dividend, divisor]) = (&node.op, &node.operands[..]) else {
        return Ok(None);
    };
    let source = operands_of(b, dividend, MapFn::Cast(F32)).map(|source| b.scalar_type(source[0]));
    let (Some(ty @ (U8 | I8)), Some(divisor)) = (source, uniform(b, divisor)) else {
        return Ok(None);
    };
    let (divisor, (least, most)) = (divisor.to_f64(), ty.integer_range());
    // With 8 bits to spare, the product with the high digits is exact.
    let high = f32::from_bits((divisor.recip() as f32).to_bits() & !0xff);
    let low = (divisor.recip() - f64::from(high)) as f32;
    let is_exact = (least..=most).map(|byte| byte as f32).all(|x| {
        let sums = [x * high + x * low, x.mul_add(low, x * high)];
        sums.iter().all(|sum| sum.to_bits() == (x / divisor as f32).to_bits())
    });
    if !is_exact || !high.is_normal() || !low.is_normal() {
        return Ok(None);
    }
    let parts = [b.scale(dividend, high.into())?, b.scale(dividend, low.into())?];
    map(b, MapFn::Add, &parts).map(Some)
}
