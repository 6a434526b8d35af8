//! Pooling over regions of interest.

use graphc_ir::{Border, Builder, Combine, Curve, MapFn, Result, Value};
use graphc_tensor::ScalarType::I64;
use graphc_tensor::{Dim, MAX_ELEMENTS};

use crate::Operator;
use crate::import::Node;
use crate::registry::widening;

pub(super) const OPERATORS: &[Operator] = &[widening(
    "RoiAlign",
    "coordinate_transformation_mode=half_pixel|output_half_pixel mode=avg|max \
     output_height output_width sampling_ratio spatial_scale",
    roi_align,
)];

/// Samples are `[region, row of bins, row in a bin, column of bins, column in a bin, channel]`.
const RANK: usize = 6;
const WITHIN_A_BIN: [usize; 2] = [2, 4];

/// Where the samples lie along one axis of the image.
struct Samples {
    positions: Value,
    /// How many a bin of each region has. There is room for the most that any has.
    counts: Value,
    /// Whether each is among those.
    is_used: Value,
    /// Whether each lies within a pixel of the image.
    is_near: Value,
}

fn roi_align(b: &mut Builder, n: &Node) -> Result<Value> {
    let [x, _, images] = n.first()?;
    let (rows, columns) = (samples(b, n, 0)?, samples(b, n, 1)?);
    let images = b.along_axis(images, 0, RANK - 1)?;
    let positions =
        [b.squeeze(rows.positions, &[RANK - 1])?, b.squeeze(columns.positions, &[RANK - 1])?];
    let terms = b.weighted_neighbours(x, images, &positions, Some(Curve::Linear), Border::Edge)?;
    // The specification's maximum is over the weighted neighbours, and not over their sums.
    let combine = n.choice("mode", &[("avg", Combine::Sum), ("max", Combine::Max)])?;
    let values = terms[1..]
        .iter()
        .try_fold(terms[0], |all, &term| b.map(combine.function(), &[all, term]))?;
    let (zero, nothing) =
        (b.scalar_like(x, 0)?, b.scalar_like(x, combine.identity(b.scalar_type(x)))?);
    let (is_near, is_used) =
        (b.and(rows.is_near, columns.is_near)?, b.and(rows.is_used, columns.is_used)?);
    let values = b.select(is_near, values, zero)?;
    let values = b.select(is_used, values, nothing)?;
    let (mut pooled, counts) =
        (b.reduce(combine, values, &WITHIN_A_BIN)?, b.mul(rows.counts, columns.counts)?);
    if combine == Combine::Sum {
        pooled = b.div(pooled, counts)?;
    }
    let is_empty = b.eq(counts, zero)?;
    let pooled = b.select(is_empty, zero, pooled)?;
    let pooled = b.squeeze(pooled, &WITHIN_A_BIN)?;
    b.move_axis(pooled, 3, 1)
}

fn samples(b: &mut Builder, n: &Node, axis: usize) -> Result<Samples> {
    let (x, bins) = (n.input(0)?, n.count(["output_height", "output_width"][axis])?.unwrap_or(1));
    let (ty, (start, size)) = (b.scalar_type(x), extent(b, n, axis)?);
    let bin_size = b.map_with(MapFn::Div, size, bins as u64)?;
    let (counts, room) = match n.int("sampling_ratio", 0)? {
        stated @ 1.. => (b.scalar(ty, stated)?, Dim::from(stated)),
        _ => one_for_each_pixel(b, bin_size)?,
    };
    let mut shape = vec![Dim::ONE; RANK];
    (shape[1 + 2 * axis], shape[2 + 2 * axis]) = (bins.into(), room);
    let (bin, sample) =
        (b.positions(ty, &shape, 1 + 2 * axis)?, b.positions(ty, &shape, 2 + 2 * axis)?);
    let (middle, divisor) = (b.affine(sample, 1.0, 0.5)?, b.map_with(MapFn::Max, counts, 1)?);
    let share = b.div(middle, divisor)?;
    let bins_passed = b.add(bin, share)?;
    let distance = b.mul(bins_passed, bin_size)?;
    let (positions, length) = (b.add(start, distance)?, b.size(ty, &b.extent(x, 2 + axis)?)?);
    let (raised, is_used) = (b.map_with(MapFn::Max, positions, -1)?, b.lt(sample, counts)?);
    let held = b.min(raised, length)?;
    let is_near = b.eq(held, positions)?;
    let (inside, last) = (b.relu(positions)?, b.affine(length, 1.0, -1.0)?);
    Ok(Samples { positions: b.min(inside, last)?, counts, is_used, is_near })
}

/// Where each region starts along an axis, and its size, in pixels.
fn extent(b: &mut Builder, n: &Node, axis: usize) -> Result<(Value, Value)> {
    let mut modes = [("half_pixel", true), ("output_half_pixel", false)];
    if n.opset < 16 {
        modes.reverse();
    }
    let is_centred = n.choice("coordinate_transformation_mode", &modes)?;
    let (scale, shift) = (n.float("spatial_scale", 1.0)?, if is_centred { -0.5 } else { 0.0 });
    let [start, end] = [1 - axis, 3 - axis].map(|column| {
        let coordinates = b.pick(n.input(1)?, 1, column)?;
        let coordinates = b.along_axis(coordinates, 0, RANK)?;
        b.affine(coordinates, scale, shift)
    });
    let start = start?;
    let size = b.sub(end?, start)?;
    Ok((start, if is_centred { size } else { b.map_with(MapFn::Max, size, 1)? }))
}

/// The samples in a bin of each region, and the most of these.
fn one_for_each_pixel(b: &mut Builder, bin_size: Value) -> Result<(Value, Dim)> {
    let counts = b.map(MapFn::Ceil, &[bin_size])?;
    let counts = b.relu(counts)?;
    let most = b.reduce(Combine::Max, counts, &[0])?;
    let most = b.map_with(MapFn::Max, most, 1)?;
    let most = b.cast(most, I64)?;
    Ok((counts, b.bind(most, "samples", (1, MAX_ELEMENTS))?))
}
