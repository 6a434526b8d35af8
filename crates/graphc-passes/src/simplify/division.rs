//! Division by a constant, as multiplication by its reciprocal.

use graphc_ir::{Builder, Constant, Graph, MapFn, Op, Result, Value};
use graphc_tensor::ScalarType::{self, F16, F32, F64};

use super::views::before_broadcast;
use super::{map, small_constant};

/// The product for a quotient of floats, if it is exact, or if its last bit may differ.
pub(super) fn as_product(
    b: &mut Builder,
    operands: &[Value],
    is_delicate: bool,
) -> Result<Option<Value>> {
    let (ty, divisor) = (b.scalar_type(operands[1]), before_broadcast(b, operands[1]));
    let Some(divisors) = small_constant(b.graph(), divisor) else { return Ok(None) };
    let is_run_often = !b.graph().producer(operands[0]).is_invariant;
    let may_round = is_run_often && !is_delicate && matches!(ty, F32 | F64);
    let reciprocals = divisors.map(|divisor| {
        let divisor = divisor.to_f64();
        let reciprocal = ty.cast(divisor.recip().into()).to_f64();
        let is_exact = reciprocal.mul_add(divisor, -1.0) == 0.0;
        let suits = is_normal(ty, divisor) && is_normal(ty, reciprocal) && (is_exact || may_round);
        suits.then_some(reciprocal)
    });
    let Some(reciprocals) = reciprocals.collect::<Option<Vec<_>>>() else { return Ok(None) };
    let shape = b.descriptor(divisor).fixed_shape().expect("a constant has a fixed shape");
    let factor = b.constant(Constant::from_numbers(ty, shape, reciprocals)?)?;
    let factor = b.broadcast(factor, &b.shape(operands[1]))?;
    map(b, MapFn::Mul, &[operands[0], factor]).map(Some)
}

fn is_normal(ty: ScalarType, number: f64) -> bool {
    let least = match ty {
        F16 => 2f64.powi(-14),
        F64 => f64::MIN_POSITIVE,
        _ => f32::MIN_POSITIVE.into(),
    };
    number.is_finite() && number.abs() >= least
}

/// For each node, whether its result reaches one at which a change in the last bit can become a
/// large one. What leaves a body, enters one or is kept as a state is assumed to.
pub(super) fn delicate_nodes(graph: &Graph, is_outermost: bool) -> Vec<bool> {
    let mut is_delicate = vec![false; graph.node_count()];
    for output in graph.outputs() {
        is_delicate[output.value.node().index()] = !is_outermost;
    }
    for state in graph.states() {
        is_delicate[graph.outputs()[state.output].value.node().index()] = true;
    }
    for (id, node) in graph.nodes().rev() {
        if is_delicate[id.index()] || magnifies(&node.op) {
            node.operands.iter().for_each(|x| is_delicate[x.node().index()] = true);
        }
    }
    is_delicate
}

fn magnifies(op: &Op) -> bool {
    use MapFn::{Acos, Acosh, Asin, Atanh, Bitcast, Cast, Ceil, Floor, Rem, Round, Trunc};
    match *op {
        Op::Map(Floor | Ceil | Round | Trunc | Rem | Bitcast(_)) => true,
        // Their domains end at 1, which is what `c / c` is and `c * (1 / c)` may miss.
        Op::Map(Acos | Acosh | Asin | Atanh) => true,
        Op::Map(Cast(to)) => !to.is_float() || to.is_storage_only(),
        Op::Map(function) => function.is_comparison(),
        Op::Call(_) | Op::If(_) | Op::Loop(_) => true,
        _ => false,
    }
}
