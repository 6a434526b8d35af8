//! What a folding [`Builder`] works out instead of adding a node.

mod sizes;
#[cfg(test)]
mod tests;
mod views;

use graphc_tensor::NDArrayDescriptor;

pub(crate) use sizes::is_size_of_type;

use crate::interpreter::evaluate;
use crate::{Builder, Constant, Op, Result, Value};

/// The most elements in an array that is read or made at compile time. Shapes, axes and small
/// tables fit; weights don't, and are left to compiled code.
pub const MAX_FOLDED_ELEMENTS: usize = 1024;

/// Values that can stand for the results of `op`: constants, symbolic sizes or a simpler node.
pub(crate) fn fold(
    b: &mut Builder,
    op: &Op,
    operands: &[Value],
    results: &[NDArrayDescriptor],
) -> Result<Option<Vec<Value>>> {
    if matches!(op, Op::Constant(_) | Op::Relayout(_)) {
        return Ok(None);
    }
    if let Some(constants) = constants(b, op, operands, results) {
        return constants.into_iter().map(|x| b.constant(x)).collect::<Result<_>>().map(Some);
    }
    let [result] = results else { return Ok(None) };
    let value = match sizes::fold(b, op, operands, result)? {
        Some(value) => Some(value),
        None => views::fold(b, op, operands, result)?,
    };
    Ok(value.map(|value| vec![value]))
}

/// The results of a node on constants. One that fails is left for the run, which may never reach it.
fn constants(
    b: &Builder,
    op: &Op,
    operands: &[Value],
    results: &[NDArrayDescriptor],
) -> Option<Vec<Constant>> {
    let constants = operands.iter().map(|&x| b.known_constant(x)).collect::<Option<Vec<_>>>()?;
    let is_cheap = matches!(op, Op::Reshape(_))
        || operands.iter().map(|&x| b.descriptor(x)).chain(results).all(is_small);
    (is_cheap && op.symbolic_dims().is_empty()).then(|| evaluate(op, &constants, results).ok())?
}

fn is_small(descriptor: &NDArrayDescriptor) -> bool {
    descriptor.fixed_shape().is_some_and(|shape| shape.count() <= MAX_FOLDED_ELEMENTS)
}
