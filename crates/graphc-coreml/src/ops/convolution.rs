//! Convolutions and pooling.

use graphc_ir::{Builder, Combine, Padding, Pooling, Result, ShortImage, Sliding, Value, ensure};
use graphc_tensor::Dim;

use super::pairs;
use crate::import::Node;
use crate::registry::{Operator, widening};

pub(super) const OPERATORS: &[Operator] = &[
    widening(
        "avg_pool",
        "x kernel_sizes strides pad pad_type=valid|custom|same|same_lower ceil_mode \
         exclude_padding_from_average",
        |b, n| {
            let counts_padding = !n.or("exclude_padding_from_average", false)?;
            b.average_pool(n.x()?, &pooling(b, n)?, counts_padding)
        },
    ),
    widening(
        "conv",
        "x weight bias strides dilations groups pad pad_type=valid|custom|same|same_lower",
        conv,
    ),
    widening(
        "conv_transpose",
        "x weight bias strides dilations groups pad pad_type=valid|custom|same output_shape",
        conv_transpose,
    ),
    widening("l2_pool", POOL, |b, n| b.lp_pool(n.x()?, &pooling(b, n)?, 2)),
    widening("max_pool", POOL, |b, n| b.pool(Combine::Max, n.x()?, &pooling(b, n)?)),
];

const POOL: &str = "x kernel_sizes strides pad pad_type=valid|custom|same|same_lower ceil_mode";

fn sliding(b: &Builder, n: &Node) -> Result<Sliding> {
    let image = b.descriptor(n.x()?);
    ensure!(image.rank() > 2, "{image} has no spatial axis");
    let rank = image.rank() - 2;
    // coremltools writes `pad` for every type, and only `custom` heeds it.
    let custom = Padding::Explicit(pairs(&n.each("pad", 2 * rank, 0_i64)?));
    let paddings = [
        ("valid", &Padding::Explicit(vec![(Dim::ZERO, Dim::ZERO); rank])),
        ("custom", &custom),
        ("same", &Padding::SameUpper),
        ("same_lower", &Padding::SameLower),
    ];
    Ok(Sliding {
        strides: n.each("strides", rank, 1)?,
        dilations: n.each("dilations", rank, 1)?,
        padding: n.choice("pad_type", &paddings)?.clone(),
    })
}

fn pooling(b: &Builder, n: &Node) -> Result<Pooling> {
    let kernel = n.list::<usize>("kernel_sizes")?.iter().map(Dim::from).collect();
    Ok(Pooling {
        kernel,
        sliding: sliding(b, n)?,
        ceil_mode: n.or("ceil_mode", false)?,
        short_image: ShortImage::Refused,
    })
}

fn conv(b: &mut Builder, n: &Node) -> Result<Value> {
    let sums = b.conv(n.x()?, n.get("weight")?, &sliding(b, n)?, n.or("groups", 1)?)?;
    n.optional("bias")?.map_or(Ok(sums), |bias| b.add_per_channel(sums, bias))
}

/// It undoes the convolution that would make `x` of an image of the result's shape, so the padding
/// before each axis is that convolution's, and the padding after it is what remains.
fn conv_transpose(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, weights, mut sliding) = (n.x()?, n.get("weight")?, sliding(b, n)?);
    let (image, rank) = (b.shape(x), sliding.strides.len());
    let kernel = b.image_shape(weights, rank)?;
    let wanted =
        n.has("output_shape").then(|| n.each("output_shape", rank + 2, 0_i64)).transpose()?;
    let amounts = |axis: usize| {
        let (size, stride) = (&image[2 + axis], sliding.strides[axis]);
        let whole = (size - 1) * stride + sliding.span(axis, &kernel[2 + axis]);
        let wanted = wanted.as_ref().map(|shape| Dim::from(shape[2 + axis]));
        let (before, result) = match &sliding.padding {
            Padding::Explicit(amounts) => {
                let (before, after) = &amounts[axis];
                (before.clone(), wanted.unwrap_or(&whole - before - after))
            }
            _ => {
                let result = wanted.unwrap_or(size * stride);
                ((&whole - &result).greater(0) / 2, result)
            }
        };
        (before.clone(), whole - before - result)
    };
    sliding.padding = Padding::Explicit((0..rank).map(amounts).collect());
    let sums = b.conv_transpose(x, weights, &sliding, n.or("groups", 1)?)?;
    n.optional("bias")?.map_or(Ok(sums), |bias| b.add_per_channel(sums, bias))
}
