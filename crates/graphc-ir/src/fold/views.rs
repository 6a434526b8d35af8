//! Canonical forms of the nodes that move elements.

use graphc_tensor::{Dim, NDArrayDescriptor, ScalarType};

use super::is_small;
use crate::{Builder, MapFn, Op, Relation, Requirement, Result, Value};

/// The most operands of a concatenation that a slice looks through. Without a limit, taking a long
/// one apart again would take quadratic time.
const MAX_SEARCHED_PARTS: usize = 64;

/// The positions `start, start + step, …` along an axis.
#[derive(Clone)]
struct Range {
    start: Dim,
    step: i64,
    count: Dim,
}

pub(super) fn fold(
    b: &mut Builder,
    op: &Op,
    operands: &[Value],
    result: &NDArrayDescriptor,
) -> Result<Option<Value>> {
    let Some(&x) = operands.first() else { return Ok(None) };
    let producer = b.graph().producer(x);
    let source = producer.operands.first().copied().unwrap_or(x);
    let same_shape = b.graph().shape(x) == result.shape();
    let simpler = match (op, &producer.op) {
        (Op::Reshape(_) | Op::Broadcast(_) | Op::Pad(_), _) if same_shape => Some(x),
        (Op::Reduce { axes, .. }, _) if axes.is_empty() => Some(x),
        (Op::Map(MapFn::Cast(to) | MapFn::Bitcast(to)), _) if *to == b.scalar_type(x) => Some(x),
        (Op::Transpose(order), _) if order.is_sorted() => Some(x),
        (Op::Reshape(_), Op::Reshape(_)) => Some(source),
        (Op::Broadcast(shape), Op::Broadcast(_)) => Some(b.broadcast(source, shape)?),
        (Op::Transpose(outer), Op::Transpose(inner)) => {
            let order: Vec<_> = outer.iter().map(|&axis| inner[axis]).collect();
            Some(b.transpose(source, &order)?)
        }
        (Op::Slice { axis, start, step, count }, _) => {
            slice(b, x, *axis, Range { start: start.clone(), step: *step, count: count.clone() })?
        }
        (Op::Concat(axis), _) => concat(b, operands, *axis)?,
        (Op::Gather(axis), _) if operands.len() == 2 => gather(b, x, *axis, operands[1])?,
        _ => None,
    };
    // Sizes that are only required to be equal may be spelled differently.
    simpler.map(|value| b.reshape(value, result.shape())).transpose()
}

fn slice(b: &mut Builder, x: Value, axis: usize, range: Range) -> Result<Option<Value>> {
    if range.start == 0 && range.step == 1 && range.count == b.graph().shape(x)[axis] {
        return Ok(Some(x));
    }
    let producer = b.graph().producer(x);
    let simpler = match &producer.op {
        Op::Slice { axis: own, start, step, .. } if *own == axis => {
            let start = (start + &range.start * *step).compact();
            let joint = step.checked_mul(range.step).map(|step| Range { start, step, ..range });
            joint.map(|joint| (producer.operands[0], joint))
        }
        Op::Concat(own) if *own == axis => part_with(b, &producer.operands, axis, &range),
        _ => None,
    };
    simpler.map_or(Ok(None), |(source, range)| range.cut(b, source, axis))
}

/// The part of a concatenation that holds all of `range`, and the range within that part.
fn part_with(b: &Builder, parts: &[Value], axis: usize, range: &Range) -> Option<(Value, Range)> {
    let (low, high) = range.ends();
    let mut offset = Dim::ZERO;
    for &part in parts.iter().take(MAX_SEARCHED_PARTS) {
        let end = &offset + &b.graph().shape(part)[axis];
        if offset.is_at_most(&low) && (&high + 1).is_at_most(&end) {
            return Some((part, Range { start: &range.start - offset, ..range.clone() }));
        }
        offset = end;
    }
    None
}

fn concat(b: &mut Builder, parts: &[Value], axis: usize) -> Result<Option<Value>> {
    let filled: Vec<_> = parts.iter().copied().filter(|&x| b.graph().shape(x)[axis] != 0).collect();
    match filled[..] {
        [] => Ok(Some(parts[0])),
        [only] => Ok(Some(only)),
        _ if filled.len() < parts.len() => b.concat(&filled, axis).map(Some),
        _ => Ok(None),
    }
}

/// A slice, if the indices are evenly spaced and all count from the same end.
fn gather(b: &mut Builder, x: Value, axis: usize, indices: Value) -> Result<Option<Value>> {
    let Some(mut range) = progression(b, indices) else { return Ok(None) };
    let ((low, high), size) = (range.ends(), &b.graph().shape(x)[axis]);
    if high.is_at_most(&Dim::constant(-1)) {
        range.start = range.start + size;
    } else if !Dim::ZERO.is_at_most(&low) && !(size - 1).is_at_most(&low) {
        // `size - 1` is negative only for an empty axis, where it fails from either end.
        return Ok(None);
    }
    range.cut(b, x, axis)
}

/// The elements of `indices`, in row-major order, if they are known to be evenly spaced.
fn progression(b: &Builder, indices: Value) -> Option<Range> {
    let count = b.descriptor(indices).count();
    if is_iota(b, indices) {
        return Some(Range { start: Dim::ZERO, step: 1, count });
    }
    let known = is_small(b.descriptor(indices)).then(|| b.known_sizes(indices))??;
    let step = match &known[..] {
        [first, second, ..] => (second - first).as_constant().filter(|&step| step != 0)?,
        _ => 1,
    };
    let is_even = known.windows(2).all(|pair| &pair[1] - &pair[0] == step);
    is_even.then_some(Range { start: known.first()?.clone(), step, count })
}

/// Whether `x` is an iota, perhaps reshaped or of the other index type.
fn is_iota(b: &Builder, x: Value) -> bool {
    let keeps_order = |op: &Op| {
        matches!(op, Op::Reshape(_) | Op::Map(MapFn::Cast(ScalarType::I32 | ScalarType::I64)))
    };
    let chain = std::iter::successors(Some(b.graph().producer(x)), |node| {
        keeps_order(&node.op).then(|| b.graph().producer(node.operands[0]))
    });
    chain.take(3).any(|node| matches!(node.op, Op::Iota { .. }))
}

impl Range {
    /// The lowest and the highest position.
    fn ends(&self) -> (Dim, Dim) {
        let (first, last) = (self.start.clone(), &self.start + (&self.count - 1) * self.step);
        if self.step > 0 { (first, last) } else { (last, first) }
    }

    /// The slice of `x`, unless it is sure to leave the axis, which is for the run to report.
    fn cut(self, b: &mut Builder, x: Value, axis: usize) -> Result<Option<Value>> {
        let ((low, high), size) = (self.ends(), &b.graph().shape(x)[axis]);
        let fails = |a: &Dim, b: &Dim| Requirement::verdict(a, Relation::AtMost, b) == Some(false);
        if fails(&Dim::ZERO, &low) || fails(&(high + 1), size) {
            return Ok(None);
        }
        let Self { start, step, count } = self;
        b.node(Op::Slice { axis, start, step, count }, &[x]).map(Some)
    }
}
