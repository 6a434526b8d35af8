//! A product of a one-hot array and weights, as a gather of the weights' rows.

use graphc_ir::{Builder, Constant, Contraction, MapFn, Node, Op, Result, Value};
use graphc_tensor::ScalarType::{I32, I64};
use graphc_tensor::{Dim, Number};

use super::{add, map, operands_of};

/// An array that is 1 where its position along `axis` equals an index, and else 0.
struct OneHot {
    /// Of size 1 along `axis`, once broadcast to the array's rank.
    indices: Value,
    axis: usize,
}

pub(super) fn as_gather(b: &mut Builder, node: &Node) -> Result<Option<Value>> {
    let Op::Contraction(Contraction { left, right, output }) = &node.op else { return Ok(None) };
    let sides = [(node.operands[0], &left[..]), (node.operands[1], &right[..])];
    for [(hot, hot_labels), (weights, weight_labels)] in [sides, [sides[1], sides[0]]] {
        let Some(OneHot { indices, axis }) = one_hot(b, hot) else { continue };
        let Some(rows) = weight_labels.iter().position(|&label| label == hot_labels[axis]) else {
            continue;
        };
        let gathered_labels = [
            &weight_labels[..rows],
            &hot_labels[..axis],
            &hot_labels[axis + 1..],
            &weight_labels[rows + 1..],
        ];
        if let Some(order) = permutation(&gathered_labels.concat(), output)
            && b.graph().shape(weights)[rows] == b.graph().shape(hot)[axis]
            && b.known_constant(weights).is_some_and(is_finite)
        {
            let mut shape = b.shape(hot);
            shape.remove(axis);
            let indices = b.reshape(indices, &shape)?;
            let gathered = rows_or_zeros(b, weights, rows, indices)?;
            return b.transpose(gathered, &order).map(Some);
        }
    }
    Ok(None)
}

fn one_hot(b: &Builder, x: Value) -> Option<OneHot> {
    let flags = operands_of(b, x, MapFn::Cast(b.scalar_type(x)))?[0];
    let &[left, right] = operands_of(b, flags, MapFn::Eq)? else { return None };
    [(left, right), (right, left)].into_iter().find_map(|(indices, classes)| {
        let count = b.descriptor(classes).count();
        let from_end = b.graph().shape(classes).iter().rev().position(|size| *size == count)?;
        let opposite = b.graph().shape(indices).iter().rev().nth(from_end);
        let suits = matches!(b.scalar_type(indices), I32 | I64)
            && count.as_size().is_some_and(|count| count > 1)
            && opposite.is_none_or(|size| *size == 1)
            && counts_from_zero(b, classes);
        suits.then(|| OneHot { indices, axis: b.rank(x) - 1 - from_end })
    })
}

/// Whether the elements are 0, 1, 2, … in row-major order.
fn counts_from_zero(b: &Builder, classes: Value) -> bool {
    let mut node = b.graph().producer(classes);
    while matches!(node.op, Op::Reshape(_) | Op::Map(MapFn::Cast(I32 | I64))) {
        node = b.graph().producer(node.operands[0]);
    }
    match &node.op {
        Op::Iota { .. } => true,
        Op::Constant(constant) => constant.numbers().zip(0..).all(|(x, at)| x == Number::Int(at)),
        _ => false,
    }
}

/// The order of axes that turns the labels `from` into `to`, if they are the same labels.
fn permutation(from: &[usize], to: &[usize]) -> Option<Vec<usize>> {
    let order = to.iter().map(|label| from.iter().position(|own| own == label));
    order.collect::<Option<Vec<_>>>().filter(|order| order.len() == from.len())
}

/// In a product, zero times infinity would have given NaN.
fn is_finite(weights: &Constant) -> bool {
    weights.numbers().all(|number| number.to_f64().is_finite())
}

/// A gather along `axis` that gives zeros for an index that is negative or past the end.
fn rows_or_zeros(b: &mut Builder, weights: Value, axis: usize, indices: Value) -> Result<Value> {
    let last = b.size(b.scalar_type(indices), &(&b.graph().shape(weights)[axis] - 1))?;
    let first = b.scalar_like(indices, 0)?;
    let raised = map(b, MapFn::Max, &[indices, first])?;
    let clamped = map(b, MapFn::Min, &[raised, last])?;
    let exists = map(b, MapFn::Eq, &[clamped, indices])?;
    let clamped = map(b, MapFn::Cast(I32), &[clamped])?;
    let rows = add(b, Op::Gather(axis), &[weights, clamped])?;

    let mut shape = b.shape(indices);
    shape.resize(b.rank(rows) - axis, Dim::ONE);
    let (exists, zero) = (b.reshape(exists, &shape)?, b.scalar_like(weights, 0)?);
    map(b, MapFn::Select, &[exists, rows, zero])
}
