//! Sequences and optionals, which are resolved during the import: their lengths and the positions
//! in them must be known then.

use std::rc::Rc;

use graphc_ir::{Builder, Error, ErrorKind, Result, Value, ensure};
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
    one("SequenceLength", "", |b, n| b.size(ScalarType::I64, &sequence(n)?.len().into())),
    items("SequenceMap", "body", map),
    items("SplitToSequence", "axis keepdims", split),
];

/// The most tensors that an axis is split into.
const MAX_PARTS: usize = 10_000;

fn sequence(n: &Node) -> Result<Rc<[Value]>> {
    match n.item(0) {
        Item::Sequence(elements) => Ok(elements),
        _ => Err(Error::invalid("the first input must be a sequence")),
    }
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
    let (elements, position) = (sequence(n)?, n.input(1)?);
    let is_fixed = b.known_constant(position).is_some();
    let are_alike = elements.windows(2).all(|pair| b.descriptor(pair[0]) == b.descriptor(pair[1]));
    if is_fixed || !are_alike {
        return Ok(elements[place(b, n, 1, elements.len(), elements.len())?]);
    }
    let (stacked, position) = (b.stack(&elements, 0)?, super::scalar(b, position)?);
    b.take(stacked, 0, position)
}

fn insert(b: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    let mut elements = sequence(n)?.to_vec();
    elements.insert(place(b, n, 2, elements.len(), elements.len() + 1)?, n.input(1)?);
    result(elements)
}

fn erase(b: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    let mut elements = sequence(n)?.to_vec();
    elements.remove(place(b, n, 1, elements.len(), elements.len())?);
    result(elements)
}

fn concat(b: &mut Builder, n: &Node) -> Result<Value> {
    let (elements, axis) = (sequence(n)?, n.required("axis", Node::maybe_int)?);
    ensure!(!elements.is_empty(), "the sequence is empty");
    let is_new = n.flag("new_axis", false)?;
    let axis = distinct_axes(&[axis], b.rank(elements[0]) + usize::from(is_new))?[0];
    if is_new { b.stack(&elements, axis) } else { b.concat(&elements, axis) }
}

fn split(b: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    let (x, keeps_axis) = (n.input(0)?, n.flag("keepdims", true)?);
    let (axis, given) = (n.axis(b, x, 0)?, n.optional(1)?);
    let sizes = match given {
        Some(sizes) if b.rank(sizes) > 0 => n.sizes(b, sizes)?,
        _ => {
            let size = given.map(|size| n.number(b, size)).transpose()?.map_or(1, |x| x.to_i64());
            equal_parts(n.fixed(b, &b.extent(x, axis)?)?, size)?
        }
    };
    let parts = split_into(b, x, axis, &sizes)?;
    if keeps_axis || given.is_some() {
        return result(parts);
    }
    result(parts.into_iter().map(|part| b.squeeze(part, &[axis])).collect::<Result<_>>()?)
}

/// The sizes of parts of this size, but for a smaller last one.
fn equal_parts(length: usize, size: i64) -> Result<Vec<Dim>> {
    ensure!(size > 0, "a part can't have the size {size}");
    let starts = (0..length).step_by(size as usize);
    if starts.len() > MAX_PARTS {
        let message = format!("{} parts are past the limit of {MAX_PARTS}", starts.len());
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(starts.map(|start| Dim::from(length - start).lesser(size)).collect())
}

fn map(b: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    let (body, length) = (n.required("body", Node::graph)?, sequence(n)?.len());
    let (inputs, mut results) = (n.items_from(0), vec![Vec::new(); body.output.len()]);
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
