//! Sequences and optionals, which are resolved during the import. A [stacked](Item::Stacked)
//! sequence of any length can be measured, indexed and joined. All else needs a known length.

use std::rc::Rc;

use graphc_ir::{Builder, Error, Result, Value, ensure};
use graphc_tensor::{Dim, ScalarType};

use super::distinct_axes;
use super::slicing::split_into;
use crate::Operator;
use crate::import::{Item, Node};
use crate::proto::AttributeType;
use crate::registry::{items, one};

pub(super) const OPERATORS: &[Operator] = &[
    one("ConcatFromSequence", "axis new_axis", concat),
    items("Optional", "type", optional),
    items("OptionalGetElement", "", optional_element),
    one("OptionalHasElement", "", |b, n| {
        b.scalar(ScalarType::Bool, !matches!(n.item(0), Item::Absent))
    }),
    one("SequenceAt", "", element),
    items("SequenceConstruct", "", |_, n| result(n.inputs()?)),
    items("SequenceEmpty", "dtype", |_, n| n.scalar_type("dtype").and_then(|_| result(Vec::new()))),
    items("SequenceErase", "", erase),
    items("SequenceInsert", "", insert),
    one("SequenceLength", "", length),
    items("SequenceMap", "body", map),
    items("SplitToSequence", "axis keepdims", split),
];

/// The most tensors that an axis is split into.
const MAX_PARTS: usize = 10_000;

/// The elements of the input at this position.
fn sequence(b: &mut Builder, n: &Node, position: usize) -> Result<Rc<[Value]>> {
    match n.item(position) {
        Item::Sequence(elements) => Ok(elements),
        Item::Stacked(all) => {
            let count = equal_parts(n.fixed(b, &b.extent(all, 0)?)?, 1)?.len();
            (0..count).map(|index| b.pick(all, 0, index)).collect()
        }
        _ => Err(Error::invalid(format!("input {position} must be a sequence"))),
    }
}

fn length(b: &mut Builder, n: &Node) -> Result<Value> {
    let length = match n.item(0) {
        Item::Stacked(all) => b.extent(all, 0)?,
        _ => sequence(b, n, 0)?.len().into(),
    };
    b.size(ScalarType::I64, &length)
}

/// The elements of a stacked sequence, joined along one of their axes.
pub(super) fn join_stacked(b: &mut Builder, all: Value, axis: usize) -> Result<Value> {
    let adjacent = b.move_axis(all, 0, axis)?;
    b.merge_axes(adjacent, axis..axis + 2)
}

fn result(elements: Vec<Value>) -> Result<Vec<Item>> {
    Ok(vec![Item::Sequence(elements.into())])
}

/// One of `count` places in a sequence of this length: the one that an input names, or the last.
fn place(b: &Builder, n: &Node, input: usize, length: usize, count: usize) -> Result<usize> {
    let named = n.optional(input)?.map(|position| n.number(b, position)).transpose()?;
    let position = named.map_or(count as i64 - 1, |position| position.to_i64());
    let place = if position < 0 { position + length as i64 } else { position };
    ensure!(
        (0..count as i64).contains(&place),
        "a sequence of {length} has no position {position}"
    );
    Ok(place as usize)
}

fn element(b: &mut Builder, n: &Node) -> Result<Value> {
    let position = super::scalar(b, n.input(1)?)?;
    if let Item::Stacked(all) = n.item(0) {
        return b.take(all, 0, position);
    }
    let elements = sequence(b, n, 0)?;
    let is_fixed = b.known_constant(position).is_some();
    let are_alike = elements.windows(2).all(|pair| b.descriptor(pair[0]) == b.descriptor(pair[1]));
    if is_fixed || !are_alike {
        return Ok(elements[place(b, n, 1, elements.len(), elements.len())?]);
    }
    let stacked = b.stack(&elements, 0)?;
    b.take(stacked, 0, position)
}

fn insert(b: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    let mut elements = sequence(b, n, 0)?.to_vec();
    elements.insert(place(b, n, 2, elements.len(), elements.len() + 1)?, n.input(1)?);
    result(elements)
}

fn erase(b: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    let mut elements = sequence(b, n, 0)?.to_vec();
    elements.remove(place(b, n, 1, elements.len(), elements.len())?);
    result(elements)
}

fn concat(b: &mut Builder, n: &Node) -> Result<Value> {
    let (axis, is_new) = (n.required("axis", Node::maybe_int)?, n.flag("new_axis", false)?);
    if let Item::Stacked(all) = n.item(0) {
        let axis = distinct_axes(&[axis], b.rank(all) - usize::from(!is_new))?[0];
        return if is_new { b.move_axis(all, 0, axis) } else { join_stacked(b, all, axis) };
    }
    let elements = sequence(b, n, 0)?;
    ensure!(!elements.is_empty(), "the sequence is empty");
    let axis = distinct_axes(&[axis], b.rank(elements[0]) + usize::from(is_new))?[0];
    if is_new { b.stack(&elements, axis) } else { b.concat(&elements, axis) }
}

fn split(b: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    let (x, keeps_axis) = (n.input(0)?, n.flag("keepdims", true)?);
    let axis = n.axis(b, x, 0)?;
    let Some(given) = n.optional(1)? else {
        let all = b.move_axis(x, axis, 0)?;
        return Ok(vec![Item::Stacked(if keeps_axis {
            b.unsqueeze(all, &[axis + 1])?
        } else {
            all
        })]);
    };
    let sizes = match b.rank(given) {
        0 => equal_parts(n.fixed(b, &b.extent(x, axis)?)?, n.number(b, given)?.to_i64())?,
        _ => n.sizes(b, given)?,
    };
    result(split_into(b, x, axis, &sizes)?)
}

/// The sizes of parts of this size, but for a smaller last one.
fn equal_parts(length: usize, size: i64) -> Result<Vec<Dim>> {
    ensure!(size > 0, "a part can't have the size {size}");
    let starts = (0..length).step_by(size as usize);
    if starts.len() > MAX_PARTS {
        let message = format!("{} parts are past the limit of {MAX_PARTS}", starts.len());
        return Err(Error::limit(message));
    }
    Ok(starts.map(|start| Dim::from(length - start).lesser(size)).collect())
}

fn map(b: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    let (body, length) = (n.required("body", Node::graph)?, sequence(b, n, 0)?.len());
    let (mut inputs, mut results) = (n.items_from(0), vec![Vec::new(); body.output.len()]);
    for (position, input) in inputs.iter_mut().enumerate() {
        if let Item::Stacked(_) = input {
            *input = Item::Sequence(sequence(b, n, position)?);
        }
    }
    for index in 0..length {
        let argument = |input: &Item| match input {
            Item::Sequence(elements) if elements.len() == length => Ok(elements[index].into()),
            Item::Sequence(_) => Err(Error::invalid("the sequences differ in length")),
            shared => Ok(shared.clone()),
        };
        let arguments = inputs.iter().map(argument).collect::<Result<Vec<_>>>()?;
        let values = Item::tensors(&n.inline(b, body, &arguments, Some(&index.into()))?)?;
        results.iter_mut().zip(values).for_each(|(result, value)| result.push(value));
    }
    Ok(results.into_iter().map(|elements| Item::Sequence(elements.into())).collect())
}

fn optional(_: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    // An empty optional has no type here, since nothing can be done with its content.
    n.attribute("type", AttributeType::Type)?;
    Ok(vec![n.item(0)])
}

fn optional_element(_: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    ensure!(!matches!(n.item(0), Item::Absent), "the optional is empty");
    Ok(vec![n.item(0)])
}
