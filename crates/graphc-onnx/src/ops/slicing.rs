//! Operators that cut, join and pad.

use graphc_ir::{Builder, Error, PadMode, Relation, Result, Value, ensure};
use graphc_tensor::dim::List;
use graphc_tensor::{Dim, MAX_ELEMENTS};

use super::{axis_positions, distinct_axes, scalar, with_length};
use crate::Operator;
use crate::import::Node;
use crate::registry::{many, one};

pub(super) const OPERATORS: &[Operator] = &[
    one("CenterCropPad", "axes", center_crop_pad),
    one("Concat", "axis", concat),
    one("Pad", "mode=constant|reflect|edge|wrap pads value", pad),
    one("Slice", "axes ends starts", slice),
    many("Split", "axis num_outputs split", split),
];

/// The bounds of a position or an amount, which may be negative.
const SIGNED: (i64, i64) = (-MAX_ELEMENTS, MAX_ELEMENTS);

fn concat(b: &mut Builder, n: &Node) -> Result<Value> {
    let (mut parts, axis) = (n.inputs()?, n.required("axis", Node::maybe_int)?);
    // Exporters start lists from an empty tensor, whatever the shape of the rest.
    let adds = |&part: &Value| {
        b.axis(part, axis).map_or(b.shape(part) != [Dim::ZERO], |axis| b.shape(part)[axis] != 0)
    };
    if parts.iter().any(adds) {
        parts.retain(adds);
    }
    let axis = b.axis(parts[0], axis)?;
    if parts.len() == 1 { Ok(parts[0]) } else { b.concat(&parts, axis) }
}

fn slice(b: &mut Builder, n: &Node) -> Result<Value> {
    let mut x = n.input(0)?;
    // All four are read before any may fail, so that one guard asks for them all.
    let (axes, steps) = (n.integer_list(b, ("axes", 3), 10), n.integer_list(b, ("steps", 4), 10));
    let forward_axis = match (&axes, &steps) {
        (Ok(Some(axes)), Ok(steps))
            if axes.len() == 1 && steps.iter().flatten().all(|&step| step > 0) =>
        {
            Some(b.axis(x, axes[0])?)
        }
        _ => None,
    };
    let count = [&axes, &steps].into_iter().flatten().flatten().map(Vec::len).next();
    let [starts, ends] =
        [("starts", 1), ("ends", 2)].map(|which| limits(b, n, which, count, forward_axis));
    let (starts, ends, steps) = (starts?, ends?, steps?);
    let axes = axes?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = steps.unwrap_or_else(|| vec![1; starts.len()]);
    let agree = [ends.len(), axes.len(), steps.len()] == [starts.len(); 3];
    ensure!(agree, "the starts, ends, axes and steps differ in number");
    for (at, axis) in distinct_axes(&axes, b.rank(x))?.into_iter().enumerate() {
        x = b.slice_clamped(x, axis, &starts[at], &ends[at], steps[at])?;
    }
    Ok(x)
}

/// The starts or the ends, of which there are `count`. `forward_axis` is the axis, if only one is cut and that forwards.
fn limits(
    b: &mut Builder,
    n: &Node,
    (name, position): (&str, usize),
    count: Option<usize>,
    forward_axis: Option<usize>,
) -> Result<Vec<Dim>> {
    if n.opset < 10 {
        return Ok(n.required(name, Node::ints)?.into_iter().map(Dim::from).collect());
    }
    let limits = with_length(b, n.input(position)?, count)?;
    let Some(axis) = forward_axis.filter(|_| b.known_sizes(limits).is_none()) else {
        return n.dims(b, limits, (i64::MIN, i64::MAX));
    };
    // A limit that is bound with its sign settled keeps the sizes after it simple.
    let wrapped = b.wrap_negative(limits, &b.extent(n.input(0)?, axis)?)?;
    let held = b.clamp(wrapped, 0, MAX_ELEMENTS)?;
    n.sizes(b, held)
}

fn split(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let axis = n.axis(b, x, 0)?;
    let count = n.count("num_outputs")?.unwrap_or(n.output_count());
    ensure!(count == n.output_count() && count > 0, "there are not {count} outputs");
    let listed = match n.opset {
        ..13 => n.ints("split")?.map(|sizes| sizes.into_iter().map(Dim::from).collect()),
        _ => n.optional(1)?.map(|sizes| n.sizes(b, sizes)).transpose()?,
    };
    let length = &b.shape(x)[axis];
    let sizes = match listed.filter(|sizes: &Vec<Dim>| !sizes.is_empty()) {
        Some(sizes) => sizes,
        None if n.opset < 18 => vec![length / count; count],
        None => {
            let size = length.div_ceil(count);
            let end = |part: usize| (&size * part).lesser(length);
            let last = |part: usize| if part + 1 == count { length.clone() } else { end(part + 1) };
            (0..count).map(|part| last(part) - end(part)).collect()
        }
    };
    ensure!(sizes.len() == count, "{} sizes don't make {count} outputs", sizes.len());
    split_into(b, x, axis, &sizes)
}

/// Parts of these sizes, which must add up to the axis.
pub(super) fn split_into(
    b: &mut Builder,
    x: Value,
    axis: usize,
    sizes: &[Dim],
) -> Result<Vec<Value>> {
    let why = format!("axis {axis} of {} doesn't split into {}", b.descriptor(x), List(sizes));
    b.require(sizes.iter().sum(), Relation::Equal, b.shape(x)[axis].clone(), &why)?;
    let mut start = Dim::ZERO;
    let part = |size: &Dim| {
        let part = b.slice(x, axis, &start, size);
        start = (&start + size).compact();
        part
    };
    sizes.iter().map(part).collect()
}

fn pad(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    // Of an axis that is listed twice, the later amounts count.
    let axes = match n.integer_list(b, ("axes", 3), 18)? {
        Some(axes) => axis_positions(&axes, b.rank(x))?,
        None => (0..b.rank(x)).collect(),
    };
    let (listed, fill) = if n.opset < 11 {
        let listed = n.required("pads", Node::ints)?.into_iter().map(Dim::from).collect();
        (listed, b.scalar_like(x, n.float("value", 0.0)?)?)
    } else {
        let fill = match n.optional(2)?.filter(|&fill| b.descriptor(fill).count() != 0) {
            Some(fill) => scalar(b, fill)?,
            None => b.scalar_like(x, 0)?,
        };
        let listed = with_length(b, n.input(1)?, Some(2 * axes.len()))?;
        (n.dims(b, listed, SIGNED)?, fill)
    };
    ensure!(listed.len() == 2 * axes.len(), "{} doesn't pad {} axes", List(&listed), axes.len());
    let mut amounts = vec![(Dim::ZERO, Dim::ZERO); b.rank(x)];
    for (at, &axis) in axes.iter().enumerate() {
        amounts[axis] = (listed[at].clone(), listed[axes.len() + at].clone());
    }
    let modes = [
        ("constant", PadMode::Constant(fill)),
        ("reflect", PadMode::Reflect),
        ("edge", PadMode::Edge),
        ("wrap", PadMode::Wrap),
    ];
    b.pad_or_crop(x, &amounts, n.choice("mode", &modes)?)
}

fn center_crop_pad(b: &mut Builder, n: &Node) -> Result<Value> {
    let [x, target] = n.first()?;
    let (shape, target) = (b.shape(x), n.sizes(b, target)?);
    let axes = axes_or_all(n.ints("axes")?, shape.len())?;
    if axes.len() != target.len() {
        return Err(Error::invalid(format!("{} doesn't fit {} axes", List(&target), axes.len())));
    }
    let mut amounts = vec![(Dim::ZERO, Dim::ZERO); shape.len()];
    for (axis, size) in axes.into_iter().zip(target) {
        let growth = size - &shape[axis];
        let before = growth.greater(0) / 2 - (-&growth).greater(0) / 2;
        amounts[axis] = (before.clone(), growth - before);
    }
    let zero = b.scalar_like(x, 0)?;
    b.pad_or_crop(x, &amounts, PadMode::Constant(zero))
}

pub(super) fn axes_or_all(axes: Option<Vec<i64>>, rank: usize) -> Result<Vec<usize>> {
    axes.map_or_else(|| Ok((0..rank).collect()), |axes| distinct_axes(&axes, rank))
}
