//! Operators that read or write an image at computed positions.

use graphc_ir::{Border, Builder, Combine, Curve, Pooling, Result, ShortImage, Value, ensure};
use graphc_tensor::Dim;
use graphc_tensor::ScalarType::I32;
use graphc_tensor::dim::check_product;

use super::convolution::{kernel, sliding, spatial_rank};
use crate::Operator;
use crate::import::Node;
use crate::registry::{one, widening};

pub(super) const OPERATORS: &[Operator] = &[
    widening("AffineGrid", "align_corners", affine_grid),
    one("Col2Im", "dilations pads strides", columns_to_image),
    widening(
        "DeformConv",
        "dilations group kernel_shape offset_group pads strides",
        deformable_conv,
    ),
    one(
        "GridSample",
        "align_corners mode=linear|bilinear|nearest|cubic|bicubic \
         padding_mode=zeros|border|reflection",
        grid_sample,
    ),
];

/// The coefficient of the cubic that GridSample interpolates with.
const CUBIC: Option<Curve> = Some(Curve::Cubic(-0.75));

fn grid_sample(b: &mut Builder, n: &Node) -> Result<Value> {
    let [x, grid] = n.first()?;
    let (rank, align_corners) = (spatial_rank(b, x)?, n.flag("align_corners", false)?);
    let mirror = if align_corners { Border::Reflect } else { Border::Symmetric };
    let border = n.choice(
        "padding_mode",
        &[("zeros", Border::Constant(0.0)), ("border", Border::Edge), ("reflection", mirror)],
    )?;
    let linear = Some(Curve::Linear);
    let curves = [
        ("linear", linear),
        ("bilinear", linear),
        ("nearest", None),
        ("cubic", CUBIC),
        ("bicubic", CUBIC),
    ];
    let curve = n.choice("mode", &curves)?;
    let (sizes, mut shape) = (b.shape(x), b.image_shape(grid, rank)?);
    (shape[0], shape[rank + 1]) = (sizes[0].clone(), rank.into());
    let grid = b.reshape(grid, &shape)?;
    let grid = b.widen(grid)?;
    // A point lists its coordinates from the last axis to the first.
    let position = |axis: usize| {
        let coordinate = b.pick(grid, rank + 1, rank - 1 - axis)?;
        b.in_pixels(coordinate, &sizes[2 + axis], align_corners)
    };
    let positions = (0..rank).map(position).collect::<Result<Vec<_>>>()?;
    let images = b.positions(I32, &shape[..=rank], 0)?;
    let pixels = match curve {
        Some(_) if !b.scalar_type(x).is_float() => b.convert(x, b.scalar_type(grid))?,
        _ => b.widen(x)?,
    };
    let samples = b.sample(pixels, images, &positions, curve, border)?;
    let samples = b.move_axis(samples, rank + 1, 1)?;
    b.convert(samples, b.scalar_type(x))
}

fn affine_grid(b: &mut Builder, n: &Node) -> Result<Value> {
    let [matrices, shape] = n.first()?;
    let (shape, align_corners) = (n.sizes(b, shape)?, n.flag("align_corners", false)?);
    ensure!(matches!(shape.len(), 4 | 5), "a grid is for an image of rank 4 or 5");
    let rank = shape.len() - 2;
    let mut layout = vec![Dim::ONE; rank + 3];
    (layout[0], layout[rank + 1], layout[rank + 2]) =
        (shape[0].clone(), rank.into(), (rank + 1).into());
    let matrices = b.reshape(matrices, &layout)?;
    let mut points = b.pick(matrices, rank + 2, rank)?;
    for axis in 0..rank {
        let coordinates =
            b.pixel_coordinates(b.scalar_type(matrices), &shape[2 + axis], align_corners)?;
        let coordinates = b.along_axis(coordinates, 1 + axis, rank + 2)?;
        let column = b.pick(matrices, rank + 2, rank - 1 - axis)?;
        let moved = b.mul(coordinates, column)?;
        points = b.add(points, moved)?;
    }
    Ok(points)
}

/// Samples each tap of each window where its offset puts it, and multiplies by the weights.
fn deformable_conv(b: &mut Builder, n: &Node) -> Result<Value> {
    let [x, weights, offsets] = n.first()?;
    let rank = spatial_rank(b, x)?;
    let (kernel, sliding) = (kernel(b, n, weights, rank)?, sliding(n, rank)?);
    let (shape, windows) = (b.shape(x), b.image_shape(offsets, rank)?.split_off(2));
    let offset_groups = n.count("offset_group")?.unwrap_or(1);
    let images = b.split_axis(x, 1, offset_groups)?;
    let images = b.merge_axes(images, 0..2)?;
    let points = [&[&shape[0] * offset_groups], &kernel[..], &windows[..]].concat();
    let offsets = b.reshape(offsets, &[&points[..=rank], &[rank.into()], &windows].concat())?;
    let mut positions = Vec::new();
    for (axis, (before, _)) in sliding.amounts(&shape[2..], &kernel)?.iter().enumerate() {
        let ty = b.scalar_type(offsets);
        let (taps, starts) =
            (b.positions(ty, &points, 1 + axis)?, b.positions(ty, &points, 1 + rank + axis)?);
        let taps = b.affine(taps, sliding.dilations[axis] as f64, -(n.fixed(b, before)? as f64))?;
        let starts = b.scale(starts, sliding.strides[axis] as f64)?;
        let (regular, offset) = (b.add(starts, taps)?, b.pick(offsets, 1 + rank, axis)?);
        positions.push(b.add(regular, offset)?);
    }
    let which = b.positions(I32, &points, 0)?;
    let mut samples =
        b.sample(images, which, &positions, Some(Curve::Linear), Border::Constant(0.0))?;
    if let Some(mask) = n.optional(4)? {
        let mask = b.reshape(mask, &[&points[..], &[Dim::ONE]].concat())?;
        samples = b.mul(samples, mask)?;
    }
    let (groups, outputs) = (n.count("group")?.unwrap_or(1), b.extent(weights, 0)?);
    let rows = b.merge_axes(weights, 1..rank + 2)?;
    let (inner, rows) = (b.extent(rows, 1)?, b.split_axis(rows, 0, groups)?);
    let columns = b.move_axis(samples, points.len(), 1)?;
    let columns =
        b.reshape(columns, &[shape[0].clone(), groups.into(), inner, windows.iter().product()])?;
    let y = b.matmul(rows, columns)?;
    let y = b.reshape(y, &[vec![shape[0].clone(), outputs], windows].concat())?;
    n.optional(3)?.map_or(Ok(y), |bias| b.add_per_channel(y, bias))
}

/// Adds each element to the pixel that it would be read from. The padding's go to a spare pixel.
fn columns_to_image(b: &mut Builder, n: &Node) -> Result<Value> {
    let [columns, sizes, kernel] = n.first()?;
    let (sizes, kernel) = (n.sizes(b, sizes), n.sizes(b, kernel)?);
    let sizes = sizes?;
    check_product(sizes.iter().chain(&kernel))?;
    let taps = kernel.iter().product::<Dim>();
    let ([batch, rows, count], area) = (b.extents(columns)?, sizes.iter().product::<Dim>());
    let pooling = Pooling {
        sliding: sliding(n, kernel.len())?,
        kernel,
        ceil_mode: false,
        short_image: ShortImage::Refused,
    };
    let (pixels, spare) = (b.iota(I32, &area)?, b.size(I32, &area)?);
    let pixels = b.reshape(pixels, &[&[Dim::ONE, Dim::ONE], &sizes[..]].concat())?;
    let sources = b.windows(pixels, &pooling, spare)?;
    let sources = b.reshape(sources, &[count, taps.clone()])?;
    let sources = b.transpose(sources, &[1, 0])?;
    let channels = rows / taps;
    let updates = b.split_axis(columns, 1, &channels)?;
    let zeros =
        b.filled(b.scalar_type(columns), &[batch.clone(), channels.clone(), &area + 1], 0)?;
    let sums = b.scatter(zeros, 2, &[sources], updates, Some(Combine::Sum))?;
    let image = b.slice(sums, 2, 0, area)?;
    b.reshape(image, &[vec![batch, channels], sizes].concat())
}
