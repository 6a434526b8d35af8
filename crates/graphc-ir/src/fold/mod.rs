//! What a folding [`Builder`] works out instead of adding a node.

mod sizes;
#[cfg(test)]
mod tests;
mod views;

use graphc_tensor::{NDArrayDescriptor, ScalarType};

pub(crate) use sizes::is_size_of_type;

use crate::interpreter::evaluate;
use crate::{Builder, Constant, MapFn, Op, Result, Value};

/// The most elements in an array that is read or made at compile time. Shapes, axes and small
/// tables fit; weights don't, and are left to compiled code.
pub const MAX_FOLDED_ELEMENTS: usize = 1024;

/// Fewer weights than this fill no register tile.
const FEWEST_QUANTIZED_WEIGHTS: usize = 128;

/// Values that can stand for the results of `op`: constants, symbolic sizes or a simpler node.
pub(crate) fn fold(
    b: &mut Builder,
    op: &Op,
    operands: &[Value],
    results: &[NDArrayDescriptor],
) -> Result<Option<Vec<Value>>> {
    if matches!(op, Op::Constant(_) | Op::Relayout(_)) || widens_weights(b, op, operands) {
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

/// Whether the node widens a matrix of bytes. Folded, small quantised weights would lose their type,
/// and their products the quick path for integers.
fn widens_weights(b: &Builder, op: &Op, operands: &[Value]) -> bool {
    let Op::Map(MapFn::Cast(ScalarType::I32 | ScalarType::F32)) = op else { return false };
    let bytes = b.descriptor(operands[0]);
    matches!(bytes.scalar_type(), ScalarType::I8 | ScalarType::U8)
        && bytes.shape().iter().filter(|size| **size != 1).count() >= 2
        && bytes.count().as_size() >= Some(FEWEST_QUANTIZED_WEIGHTS)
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
