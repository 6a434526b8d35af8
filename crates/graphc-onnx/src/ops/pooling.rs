//! Pooling.

use graphc_ir::{Builder, Combine, Pooling, Result, ShortImage, Value, ensure};
use graphc_tensor::dim::check_product;
use graphc_tensor::{Dim, ScalarType};

use super::convolution::{sliding, spatial_rank};
use crate::Operator;
use crate::import::Node;
use crate::registry::{many, one, widening};

pub(super) const OPERATORS: &[Operator] = &[
    widening(
        "AveragePool",
        "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER \
         ceil_mode count_include_pad dilations kernel_shape pads strides",
        |b, n| b.average_pool(n.input(0)?, &pooling(n)?, n.flag("count_include_pad", false)?),
    ),
    widening("GlobalAveragePool", "", |b, n| b.mean(n.input(0)?, &spatial_axes(b, n)?)),
    widening("GlobalLpPool", "p", |b, n| b.lp_norm(n.input(0)?, &spatial_axes(b, n)?, order(n)?)),
    one("GlobalMaxPool", "", |b, n| b.reduce(Combine::Max, n.input(0)?, &spatial_axes(b, n)?)),
    widening(
        "LpPool",
        "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER \
         ceil_mode dilations kernel_shape p pads strides",
        |b, n| b.lp_pool(n.input(0)?, &pooling(n)?, order(n)?),
    ),
    many(
        "MaxPool",
        "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER \
         ceil_mode dilations kernel_shape pads storage_order strides",
        max_pool,
    ),
    one("MaxUnpool", "kernel_shape pads strides", max_unpool),
];

pub(super) fn pooling(n: &Node) -> Result<Pooling> {
    let kernel: Vec<_> = n.required("kernel_shape", Node::counts)?.iter().map(Dim::from).collect();
    Ok(Pooling {
        sliding: sliding(n, kernel.len())?,
        kernel,
        ceil_mode: n.flag("ceil_mode", false)?,
        // ONNX Runtime has another kernel for AveragePool from this opset on.
        short_image: if n.opset < 19 { ShortImage::Padded } else { ShortImage::Clipped },
    })
}

fn spatial_axes(b: &Builder, n: &Node) -> Result<Vec<usize>> {
    Ok((2..b.rank(n.input(0)?)).collect())
}

/// The `p` of a norm.
pub(super) fn order(n: &Node) -> Result<usize> {
    Ok(n.count("p")?.unwrap_or(2))
}

fn max_pool(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let (x, pooling) = (n.input(0)?, pooling(n)?);
    let (greatest, is_column_major) =
        (b.pool(Combine::Max, x, &pooling)?, n.flag("storage_order", false)?);
    if !n.wants(1) {
        return Ok(vec![greatest]);
    }
    let mut positions = b.max_pool_positions(x, &pooling)?;
    if is_column_major {
        let order: Vec<_> = [0, 1].into_iter().chain((2..b.rank(x)).rev()).collect();
        let (mirrored, count) = (b.transpose(x, &order)?, b.descriptor(x).count());
        let table = b.iota(ScalarType::I32, &count)?;
        let table = b.reshape(table, &b.shape(mirrored))?;
        let table = b.transpose(table, &order)?;
        let table = b.reshape(table, &[count])?;
        positions = b.gather(table, 0, &[positions])?;
    }
    Ok(vec![greatest, b.cast(positions, ScalarType::I64)?])
}

fn max_unpool(b: &mut Builder, n: &Node) -> Result<Value> {
    let ([x, positions], Pooling { kernel, sliding, .. }) = (n.first()?, pooling(n)?);
    ensure!(kernel.len() == spatial_rank(b, x)?, "the kernel doesn't fit {}", b.descriptor(x));
    let mut shape = b.shape(x);
    for (axis, size) in shape[2..].iter_mut().enumerate() {
        let (before, after) = sliding.padding.split(axis, Dim::ZERO);
        *size = (&*size - 1) * sliding.strides[axis] + &kernel[axis] - before - after;
    }
    if let Some(stated) = n.optional(2)? {
        shape = n.sizes(b, stated)?;
    }
    check_product(&shape)?;
    let zeros = b.filled(b.scalar_type(x), &[shape.iter().product()], 0)?;
    let flat = b.scatter(zeros, 0, &[positions], x, None)?;
    b.reshape(flat, &shape)
}
