//! Division by a power of two, as multiplication by its reciprocal. No other divisor has an exact
//! reciprocal, and a quotient must be IEEE's.

use graphc_ir::{Builder, Constant, MapFn, Node, Op, Result, Value};
use graphc_tensor::ScalarType::{F32, F64};

use super::views::before_broadcast;
use super::{map, small_constant};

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
