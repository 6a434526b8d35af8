//! Operators that sort, or whose results have a size that depends on the data.

use graphc_ir::{Builder, Constant, Op, Result, Routine, Value};
use graphc_tensor::ScalarType::{F32, I64};
use graphc_tensor::{Dim, Number, ScalarType};

use super::scalar;
use crate::Operator;
use crate::import::Node;
use crate::registry::{many, one};

pub(super) const OPERATORS: &[Operator] = &[
    one("Compress", "axis", compress),
    one("NonMaxSuppression", "center_point_box", non_max_suppression),
    one("NonZero", "", |b, n| b.nonzero(n.input(0)?)),
    many("TopK", "axis k largest sorted", top_k),
    many("Unique", "axis sorted", unique),
];

fn top_k(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let k = if n.opset < 10 {
        Dim::from(n.required("k", Node::maybe_int)?)
    } else {
        n.size(b, n.input(1)?)?
    };
    // Any order will do where none is asked for.
    n.flag("sorted", true)?;
    Ok(b.top_k(x, n.axis(b, x, -1)?, &k, n.flag("largest", true)?)?.into())
}

/// The first input and the node's axis, or the flattened input if there is none.
fn along_axis_or_flat(b: &mut Builder, n: &Node) -> Result<(Value, usize)> {
    let x = n.input(0)?;
    match n.maybe_int("axis")? {
        Some(axis) => Ok((x, b.axis(x, axis)?)),
        None => Ok((b.merge_axes(x, 0..b.rank(x))?, 0)),
    }
}

fn compress(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, axis) = along_axis_or_flat(b, n)?;
    // Flags past the end of the axis select nothing.
    let flags = n.input(1)?;
    let flags = b.slice(flags, 0, 0, b.extent(flags, 0)?.lesser(b.extent(x, axis)?))?;
    let positions = b.nonzero_positions(flags)?;
    b.gather(x, axis, &[positions])
}

fn unique(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let (x, axis) = along_axis_or_flat(b, n)?;
    let rows = b.move_axis(x, axis, 0)?;
    let rows = b.merge_axes(rows, 1..b.rank(x))?;
    let found =
        b.add_node(Op::Call(Routine::Unique { sorted: n.flag("sorted", true)? }), &[rows])?;
    let (firsts, counts) = (b.found_part(found[0], found[3])?, b.found_part(found[2], found[3])?);
    Ok(vec![b.gather(x, axis, &[firsts])?, firsts, found[1], counts])
}

fn non_max_suppression(b: &mut Builder, n: &Node) -> Result<Value> {
    let [boxes, scores] = n.first()?;
    let [images, _, count] = b.extents(scores)?;
    let mut corners = b.broadcast(boxes, &[images, count, 4.into()])?;
    if n.flag("center_point_box", false)? {
        let [centres, sizes] = b.chunks(corners, 2)?;
        let halves = b.scale(sizes, 0.5)?;
        let opposite = [b.sub(centres, halves)?, b.add(centres, halves)?];
        corners = b.concat(&opposite, 2)?;
    }
    let mut limit = |position: usize, ty: ScalarType, default: Number| match n.optional(position)? {
        Some(limit) => scalar(b, limit),
        None => b.scalar(ty, default),
    };
    let (kept, overlap) = (limit(2, I64, 0.into())?, limit(3, F32, 0.into())?);
    let score = limit(4, F32, f32::NEG_INFINITY.into())?;
    let known = b.known_constant(kept).and_then(Constant::only_number);
    let most = known.map_or(u32::MAX, |kept| kept.to_f64() as u32);
    let routine = Op::Call(Routine::SuppressOverlaps { most });
    let found = b.add_node(routine, &[corners, scores, kept, overlap, score])?;
    b.found_part(found[0], found[1])
}
