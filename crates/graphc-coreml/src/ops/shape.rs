//! Reshaping, joining and rearranging.

use graphc_ir::BlockOrder::{self, ChannelsFirst, ChannelsLast};
use graphc_ir::{Builder, Op, PadMode, Result, Value, ensure};
use graphc_tensor::Dim;

use super::{axis_among, pairs};
use crate::import::Node;
use crate::registry::{Operator, one};

pub(super) const OPERATORS: &[Operator] = &[
    one("batch_to_space", "x block_shape crops", batch_to_space),
    one("concat", "values axis interleave", concat),
    one("depth_to_space", "x block_size", |b, n| widen_image(b, n, "block_size", ChannelsLast)),
    one("expand_dims", "x axes", expand_dims),
    one("flatten2d", "x axis", flatten),
    one("identity", "x", |_, n| n.x()),
    one("pixel_shuffle", "x upscale_factor", |b, n| {
        widen_image(b, n, "upscale_factor", ChannelsFirst)
    }),
    one("pixel_unshuffle", "x downscale_factor", |b, n| {
        b.space_to_depth(n.x()?, &[n.get("downscale_factor")?; 2], ChannelsFirst)
    }),
    one("reshape", "x shape", reshape),
    one("reshape_like", "x ref_tensors begins ends end_masks", reshape_like),
    one("sliding_windows", "x axis size stride", sliding_windows),
    one("space_to_batch", "x block_shape paddings", space_to_batch),
    one("space_to_depth", "x block_size", |b, n| {
        b.space_to_depth(n.x()?, &[n.get("block_size")?; 2], ChannelsLast)
    }),
    one("squeeze", "x axes", squeeze),
    one("stack", "values axis", stack),
    one("tile", "x reps", |b, n| n.sizes(b, "reps").and_then(|times| b.tile(n.x()?, &times))),
    one("transpose", "x perm", transpose),
];

/// The opset from which a 0 in a shape is matched with an axis from the right.
const ZEROS_FROM_THE_RIGHT: u32 = 7;

fn reshape(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, shape) = (n.x()?, n.dims(b, "shape", -1)?);
    let (own, rank) = (b.shape(x), shape.len());
    let copied = |axis: usize| {
        let facing = match n.opset() < ZEROS_FROM_THE_RIGHT {
            true => Some(axis),
            false => (own.len() + axis).checked_sub(rank),
        };
        Some(facing.and_then(|axis| own.get(axis).cloned()).unwrap_or(Dim::ONE))
    };
    b.reshape_to_target(x, &shape, &(0..rank).map(copied).collect::<Vec<_>>())
}

fn reshape_like(b: &mut Builder, n: &Node) -> Result<Value> {
    let (likes, mut shape) = (n.list::<Value>("ref_tensors")?, Vec::new());
    let (begins, ends) = (n.each("begins", likes.len(), 0)?, n.each("ends", likes.len(), 0)?);
    let is_open = n.each("end_masks", likes.len(), false)?;
    for (at, like) in likes.into_iter().enumerate() {
        let end = if is_open[at] { b.rank(like) } else { boundary(ends[at], b.rank(like)) };
        shape.extend(b.shape(like).into_iter().take(end).skip(boundary(begins[at], b.rank(like))));
    }
    b.reshape(n.x()?, &shape)
}

/// A limit of a Python slice of `rank` axes, as counted from the first.
fn boundary(limit: i64, rank: usize) -> usize {
    let forward = if limit < 0 { limit + rank as i64 } else { limit };
    forward.clamp(0, rank as i64) as usize
}

fn flatten(b: &mut Builder, n: &Node) -> Result<Value> {
    let shape = b.shape(n.x()?);
    let (rows, columns) = shape.split_at(boundary(n.or("axis", 1)?, shape.len()));
    b.reshape(n.x()?, &[rows.iter().product(), columns.iter().product()])
}

fn expand_dims(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, axes) = (n.x()?, n.list("axes")?);
    let positions = axes.iter().map(|&axis| axis_among(axis, b.rank(x) + axes.len()));
    b.unsqueeze(x, &positions.collect::<Result<Vec<_>>>()?)
}

/// Only an axis that is declared to be of size 1 goes. A flexible one stays, whatever its size.
fn squeeze(b: &mut Builder, n: &Node) -> Result<Value> {
    let mut axes = n.axes(b, n.x()?)?;
    axes.retain(|&axis| n.declared_size("x", axis) == Some(1));
    b.squeeze(n.x()?, &axes)
}

fn transpose(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.x()?;
    let order = n.list("perm")?.into_iter().map(|axis| b.axis(x, axis));
    b.transpose(x, &order.collect::<Result<Vec<_>>>()?)
}

/// The tensors that are joined, of which there is at least one, and their rank.
fn parts(b: &Builder, n: &Node) -> Result<(Vec<Value>, usize)> {
    let parts: Vec<Value> = n.list("values")?;
    ensure!(!parts.is_empty(), "there is nothing to join");
    let rank = b.rank(parts[0]);
    Ok((parts, rank))
}

fn stack(b: &mut Builder, n: &Node) -> Result<Value> {
    let (parts, rank) = parts(b, n)?;
    b.stack(&parts, axis_among(n.get("axis")?, rank + 1)?)
}

fn concat(b: &mut Builder, n: &Node) -> Result<Value> {
    let (parts, rank) = parts(b, n)?;
    let (axis, interleaves) =
        (axis_among(n.get("axis")?, rank.max(1))?, n.or("interleave", false)?);
    if rank == 0 {
        return b.stack(&parts, 0);
    }
    if !interleaves {
        return b.concat(&parts, axis);
    }
    let side_by_side = b.stack(&parts, axis + 1)?;
    b.merge_axes(side_by_side, axis..axis + 2)
}

fn sliding_windows(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, size) = (n.x()?, n.get::<usize>("size")?.into());
    let (axis, stride) = (b.axis(x, n.get("axis")?)?, n.or("stride", 1)?);
    let windows = b.node(Op::Window { axis, size, stride, dilation: 1 }, &[x])?;
    b.move_axis(windows, b.rank(x), axis + 1)
}

fn widen_image(b: &mut Builder, n: &Node, factor: &str, order: BlockOrder) -> Result<Value> {
    b.depth_to_space(n.x()?, &[n.get(factor)?; 2], order)
}

/// The image `x` with zeros around it, or cropped if `sign` is negative.
fn with_margins(b: &mut Builder, n: &Node, x: Value, name: &str, sign: i64) -> Result<Value> {
    let margins = n.each(name, 4, 0_i64)?.into_iter().map(|margin| margin * sign);
    let (amounts, zero) = (Vec::from_iter([0; 4].into_iter().chain(margins)), b.scalar_like(x, 0)?);
    b.pad_or_crop(x, &pairs(&amounts), PadMode::Constant(zero))
}

/// It is `space_to_depth` with the batch in the place of the channels.
fn space_to_batch(b: &mut Builder, n: &Node) -> Result<Value> {
    let padded = with_margins(b, n, n.x()?, "paddings", 1)?;
    let swapped = b.swap_axes(padded, 0, 1)?;
    let deep = b.space_to_depth(swapped, &n.each("block_shape", 2, 1)?, ChannelsLast)?;
    b.swap_axes(deep, 0, 1)
}

fn batch_to_space(b: &mut Builder, n: &Node) -> Result<Value> {
    let swapped = b.swap_axes(n.x()?, 0, 1)?;
    let wide = b.depth_to_space(swapped, &n.each("block_shape", 2, 1)?, ChannelsLast)?;
    let whole = b.swap_axes(wide, 0, 1)?;
    with_margins(b, n, whole, "crops", -1)
}
