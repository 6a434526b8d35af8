//! How a loop's values pass from one iteration to the next.
//!
//! Exporters write a list that a loop appends to as a carried value that grows. If the body does
//! nothing else with it, each iteration can start from an empty one, and the pieces be stacked.

use graphc_ir::{Builder, Error, Relation, Result, Value};
use graphc_tensor::Dim;

use crate::import::Item;
use crate::order::reads;
use crate::proto::{GraphProto, NodeProto};

pub(super) enum Carried {
    /// A tensor that keeps its shape, and its first value.
    State(Value),
    /// A tensor that only grows at the end of an axis.
    Tensor { first: Value, axis: i64 },
    /// A sequence that starts empty, and only grows at its end.
    Sequence,
}

impl Carried {
    /// What the body does with its carried value at this position.
    pub fn of(body: &GraphProto, position: usize, first: &Item) -> Result<Self> {
        let appender = appender(body, position);
        let is = |operator: &str| appender.filter(|node| node.operator_name() == operator);
        let axis = is("Concat").and_then(|node| node.attribute.first());
        let is_appended = is("SequenceInsert").is_some_and(|node| node.input.len() == 2);
        match (first, axis.filter(|axis| axis.ref_attr_name.is_empty())) {
            (Item::Tensor(first), Some(axis)) => Ok(Self::Tensor { first: *first, axis: axis.i }),
            (Item::Tensor(first), None) => Ok(Self::State(*first)),
            (Item::Sequence(elements), _) if elements.is_empty() && is_appended => {
                Ok(Self::Sequence)
            }
            _ => Err(Error::unsupported("the loop carries a sequence or an optional")),
        }
    }

    pub fn state(&self) -> Option<Value> {
        if let Self::State(first) = self { Some(*first) } else { None }
    }

    /// What the body gets. A state becomes its next input.
    pub fn argument(&self, b: &mut Builder) -> Result<Item> {
        Ok(match *self {
            Self::State(first) => b.input("", b.descriptor(first).clone())?.into(),
            Self::Tensor { first, .. } => b.filled(b.scalar_type(first), &[Dim::ZERO], 0)?.into(),
            Self::Sequence => Item::Sequence([].into()),
        })
    }

    /// The next state, or the piece to stack, from what the body gave.
    pub fn yielded(&self, b: &mut Builder, result: &Item) -> Result<Value> {
        match (self, result) {
            (Self::Sequence, Item::Sequence(elements)) => Ok(elements[0]),
            (&Self::Tensor { first, axis }, &Item::Tensor(piece))
                if b.rank(first) == b.rank(piece) =>
            {
                // The other axes must agree, and so can't vary from piece to piece.
                let (axis, mut shape) = (b.axis(piece, axis)?, b.shape(first));
                shape[axis] = b.extent(piece, axis)?;
                b.broadcast(piece, &shape)
            }
            (&Self::State(first), &Item::Tensor(next)) if b.shape(first) != b.shape(next) => {
                in_shape_of(b, first, next)
            }
            _ => result.tensor(),
        }
    }

    /// The loop's result, from the last state or the stacked pieces.
    pub fn finished(&self, b: &mut Builder, result: Value) -> Result<Item> {
        Ok(match *self {
            Self::State(_) => result.into(),
            Self::Sequence => Item::Stacked(result),
            Self::Tensor { first, axis } => {
                let axis = super::distinct_axes(&[axis], b.rank(result) - 1)?[0];
                let pieces = super::sequence::join_stacked(b, result, axis)?;
                if b.shape(first) == [Dim::ZERO] {
                    pieces
                } else {
                    b.concat(&[first, pieces], axis)?
                }
                .into()
            }
        })
    }
}

/// `next` in the shape of `first`, if broadcasting is all that may have changed it. The run then
/// checks that it has not.
fn in_shape_of(b: &mut Builder, first: Value, mut next: Value) -> Result<Value> {
    let why = format!("{} becomes {}", b.descriptor(first), b.descriptor(next));
    let sizes: Vec<_> = b.shape(first).into_iter().zip(b.shape(next)).collect();
    if b.rank(first) != b.rank(next) || !sizes.iter().all(|(old, new)| b.is_joint_of(new, old)) {
        return Err(Error::unsupported(why));
    }
    for (axis, (old, new)) in sizes.into_iter().enumerate() {
        b.require(old.clone(), Relation::Equal, new, &why)?;
        next = b.slice(next, axis, 0, old)?;
    }
    Ok(next)
}

/// The node that makes a carried value's successor from it, if nothing else reads either.
fn appender(body: &GraphProto, position: usize) -> Option<&NodeProto> {
    let (before, after) =
        (&body.input.get(2 + position)?.name, &body.output.get(1 + position)?.name);
    let outputs = body.output.iter().map(|output| output.name.as_str());
    let uses = body.node.iter().flat_map(reads).chain(outputs);
    let is_private = uses.filter(|name| name == before || name == after).count() == 2;
    let appends = |node: &&NodeProto| {
        node.input.first() == Some(before) && node.output.first() == Some(after)
    };
    body.node.iter().find(appends).filter(|_| is_private)
}
