//! Reading an image between its pixels, at points that are data.

use graphc_ir::{Border, Builder, Curve, MapFn, Result, Value, ensure};
use graphc_tensor::Dim;
use graphc_tensor::ScalarType::I32;

use crate::import::Node;
use crate::registry::{Operator, widening};

pub(super) const OPERATORS: &[Operator] = &[
    widening(
        "affine",
        "x transform_matrix output_height output_width sampling_mode=bilinear \
         padding_mode=constant padding_value coordinates_mode=normalized_minus_one_to_one \
         align_corners",
        affine,
    ),
    widening(
        "crop_resize",
        "x roi boxes box_indices target_height target_width normalized_coordinates spatial_scale \
         box_coordinate_mode=CORNERS_HEIGHT_FIRST|CORNERS_WIDTH_FIRST \
         sampling_mode=ALIGN_CORNERS|STRICT_ALIGN_CORNERS pad_value",
        crop_resize,
    ),
    widening(
        "resample",
        "x coordinates sampling_mode=bilinear|nearest \
         padding_mode=constant|border|reflection|symmetric padding_value \
         coordinates_mode=unnormalized|normalized_minus_one_to_one|normalized_zero_to_one \
         align_corners",
        resample,
    ),
];

fn resample(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.x()?;
    let points = b.cast(n.get("coordinates")?, b.scalar_type(x))?;
    let [_, height, width, _] = b.extents(points)?;
    let points = b.reshape(points, &[b.extent(x, 0)?, height, width, 2.into()])?;
    // A point lists its column before its row.
    let coordinates = [b.pick(points, 3, 1)?, b.pick(points, 3, 0)?];
    sample(b, n, coordinates)
}

/// Each row of the matrix is `[a0, a1, a2, b0, b1, b2]`. The result's pixel at `(x, y)` is read from
/// `(a0·x + a1·y + a2, b0·x + b1·y + b2)`.
fn affine(b: &mut Builder, n: &Node) -> Result<Value> {
    let (matrices, aligns) = (n.get("transform_matrix")?, n.get("align_corners")?);
    let matrices = b.broadcast(matrices, &[b.extent(n.x()?, 0)?, 6.into()])?;
    let matrices = b.unsqueeze(matrices, &[1, 2])?;
    let [xs, ys] = [("output_width", 2), ("output_height", 1)].map(|(size, axis)| {
        let size = n.get::<usize>(size)?.into();
        let coordinates = b.pixel_coordinates(b.scalar_type(matrices), &size, aligns)?;
        b.along_axis(coordinates, axis, 3)
    });
    let (xs, ys) = (xs?, ys?);
    let [rows, columns] = [3, 0].map(|first| -> Result<_> {
        let mut sum = b.pick(matrices, 3, first + 2)?;
        for (entry, coordinates) in [(first, xs), (first + 1, ys)] {
            let factor = b.pick(matrices, 3, entry)?;
            let term = b.mul(factor, coordinates)?;
            sum = b.add(sum, term)?;
        }
        Ok(sum)
    });
    sample(b, n, [rows?, columns?])
}

/// `x` at these rows and columns, each `[batch, height, width]`, by the operation's modes.
fn sample(b: &mut Builder, n: &Node, coordinates: [Value; 2]) -> Result<Value> {
    type ToPixels = fn(&mut Builder, Value, &Dim, bool) -> Result<Value>;
    let ranges: [(_, ToPixels); 3] = [
        ("unnormalized", |_, position, _, _| Ok(position)),
        ("normalized_minus_one_to_one", Builder::in_pixels),
        ("normalized_zero_to_one", Builder::share_in_pixels),
    ];
    let borders = [
        ("constant", Border::Constant(n.or("padding_value", 0.0)?)),
        ("border", Border::Edge),
        ("reflection", Border::Reflect),
        ("symmetric", Border::Symmetric),
    ];
    let curves = [("bilinear", Some(Curve::Linear)), ("nearest", None)];
    let (to_pixels, curve) =
        (n.choice("coordinates_mode", &ranges)?, n.choice("sampling_mode", &curves)?);

    let (x, aligns) = (n.x()?, n.get("align_corners")?);
    let image = b.image_shape(x, 2)?;
    let [rows, columns] = [0, 1].map(|axis| {
        let position = to_pixels(b, coordinates[axis], &image[2 + axis], aligns)?;
        if curve.is_some() { Ok(position) } else { round_half_up(b, position) }
    });
    let images = b.positions(I32, &b.shape(coordinates[0]), 0)?;
    let pixels =
        b.sample(x, images, &[rows?, columns?], curve, n.choice("padding_mode", &borders)?)?;
    b.move_axis(pixels, 3, 1)
}

/// It is not `floor(x + ½)`, whose sum is rounded: that takes 0.49999997 to 1.
fn round_half_up(b: &mut Builder, x: Value) -> Result<Value> {
    let below = b.floor(x)?;
    let (fraction, above) = (b.sub(x, below)?, b.affine(below, 1.0, 1.0)?);
    let is_nearer_below = b.map_with(MapFn::Lt, fraction, 0.5)?;
    b.select(is_nearer_below, below, above)
}

/// A point outside the image gives `pad_value`, which is never blended with a pixel.
fn crop_resize(b: &mut Builder, n: &Node) -> Result<Value> {
    // The default, DEFAULT, is defined only for a whole axis.
    ensure!(n.has("sampling_mode"), "`sampling_mode` must be one that aligns corners");
    let lone_share =
        n.choice("sampling_mode", &[("ALIGN_CORNERS", 0.5), ("STRICT_ALIGN_CORNERS", 0.0)])?;
    let orders = [("CORNERS_HEIGHT_FIRST", [0, 1]), ("CORNERS_WIDTH_FIRST", [1, 0])];
    let (x, order) = (n.x()?, n.choice("box_coordinate_mode", &orders)?);
    let (image, ty) = (b.image_shape(x, 2)?, b.scalar_type(x));

    let (corners, images) = boxes(b, n)?;
    let corners = b.scale(corners, n.or("spatial_scale", 1.0)?)?;
    let mut positions = Vec::new();
    for (axis, size) in ["target_height", "target_width"].into_iter().enumerate() {
        let mut corners = corners;
        if n.or("normalized_coordinates", false)? {
            let last = b.size(ty, &(&image[2 + axis] - 1))?;
            corners = b.mul(corners, last)?;
        }
        let ends = [b.pick(corners, 4, order[axis])?, b.pick(corners, 4, 2 + order[axis])?];
        let shares = match n.or(size, 1_usize)? {
            1 => b.filled(ty, &[Dim::ONE], lone_share)?,
            size => b.iota(ty, size).and_then(|i| b.map_with(MapFn::Div, i, size as f64 - 1.0))?,
        };
        let shares = b.along_axis(shares, 2 + axis, 4)?;
        positions.push(between(b, ends, shares)?);
    }
    let mut pixels = b.sample(x, images, &positions, Some(Curve::Linear), Border::Edge)?;
    for (position, length) in positions.into_iter().zip(&image[2..]) {
        let position = b.unsqueeze(position, &[4])?;
        pixels = b.where_inside(position, length, pixels, n.or("pad_value", 0.0)?)?;
    }
    let crops = b.move_axis(pixels, 4, 2)?;
    if n.has("roi") { Ok(crops) } else { b.squeeze(crops, &[1]) }
}

/// The corners of each box, `[boxes, 1, 1, 1, 4]`, and the images that it is cut from, which
/// broadcast to `[boxes, images, 1, 1]`.
fn boxes(b: &mut Builder, n: &Node) -> Result<(Value, Value)> {
    let listed = n.optional("roi")?.map_or_else(|| n.get("boxes"), Ok)?;
    let (listed, count) = (b.cast(listed, b.scalar_type(n.x()?))?, b.extent(listed, 0)?);
    let listed = b.merge_axes(listed, 1..b.rank(listed))?;
    let (corners, images, axis) = match b.extent(listed, 1)?.as_size() {
        Some(5) if n.has("roi") => (b.slice(listed, 1, 1, 4)?, b.pick(listed, 1, 0)?, 0),
        Some(4) if n.has("roi") => (listed, b.iota(I32, b.extent(n.x()?, 0)?)?, 1),
        _ => (listed, n.optional("box_indices")?.map_or_else(|| b.iota(I32, &count), Ok)?, 0),
    };
    let images = b.cast(images, I32)?;
    let shape = [count, Dim::ONE, Dim::ONE, Dim::ONE, 4.into()];
    Ok((b.reshape(corners, &shape)?, b.along_axis(images, axis, 4)?))
}

/// The point at this share of the way. Rounding can't take it past either end, where it might
/// leave the image.
fn between(b: &mut Builder, [start, end]: [Value; 2], share: Value) -> Result<Value> {
    let rest = b.affine(share, -1.0, 1.0)?;
    let (from_start, from_end) = (b.mul(start, rest)?, b.mul(end, share)?);
    let (point, least, most) =
        (b.add(from_start, from_end)?, b.min(start, end)?, b.max(start, end)?);
    let raised = b.max(point, least)?;
    b.min(raised, most)
}
