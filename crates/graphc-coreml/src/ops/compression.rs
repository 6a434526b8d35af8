//! Quantised, palettised and sparse weights, and quantised activations.
//!
//! Weights are expanded by ordinary nodes, which compiled code runs once or inside a product.

use graphc_ir::{Builder, Combine, Constant, Error, Result, Value, ensure};
use graphc_tensor::ScalarType::{Bool, F32, I8, I32};
use graphc_tensor::{Dim, Shape};

use crate::import::Node;
use crate::registry::{Operator, many, one, widening};
use crate::weights::unpack;

pub(super) const OPERATORS: &[Operator] = &[
    widening("constexpr_affine_dequantize", "quantized_data scale zero_point axis", |b, n| {
        dequantize(b, n, "quantized_data")
    }),
    widening("constexpr_blockwise_shift_scale", "data scale offset", |b, n| {
        dequantize_blocks(b, n, n.get("data")?)
    }),
    one("constexpr_cast", "source_val output_dtype=fp32", |b, n| {
        b.cast(n.get("source_val")?, n.scalar_type("output_dtype", F32)?)
    }),
    one("constexpr_lut_to_dense", "indices lut shape vector_axis", palettized),
    many(
        "constexpr_lut_to_sparse",
        "indices_mask indices_nonzero_data lut vector_axis",
        sparse_palettized,
    ),
    many(
        "constexpr_sparse_blockwise_shift_scale",
        "data_mask nonzero_data scale offset",
        sparse_quantized,
    )
    .widened(),
    one("constexpr_sparse_to_dense", "nonzero_data mask shape", sparse),
    widening("dequantize", "input scale zero_point axis", |b, n| dequantize(b, n, "input")),
    widening("quantize", "input scale zero_point axis output_dtype=int8|uint8", quantize),
];

/// The scale and the zero point, shaped to broadcast against `x`.
fn along_axis(b: &mut Builder, n: &Node, x: Value) -> Result<(Value, Option<Value>)> {
    let axis = n.optional("axis")?;
    let mut spread = |parameter: Value| match axis {
        Some(axis) if b.rank(parameter) > 0 => b.along_axis(parameter, b.axis(x, axis)?, b.rank(x)),
        _ => b.reshape(parameter, &[]),
    };
    Ok((spread(n.get("scale")?)?, n.optional("zero_point")?.map(spread).transpose()?))
}

fn quantize(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.get("input")?;
    let (scale, zero_point) = along_axis(b, n, x)?;
    b.quantize(x, scale, zero_point, n.scalar_type("output_dtype", I8)?)
}

fn dequantize(b: &mut Builder, n: &Node, operand: &str) -> Result<Value> {
    let steps = n.get(operand)?;
    let (scale, zero_point) = along_axis(b, n, steps)?;
    b.dequantize(steps, scale, zero_point, F32)
}

fn dequantize_blocks(b: &mut Builder, n: &Node, steps: Value) -> Result<Value> {
    let (shape, scale) = (b.shape(steps), n.get("scale")?);
    let (blocks, per_block) = block_shapes(&shape, &b.shape(scale))?;
    let offset = n.optional("offset")?.map(|offset| b.reshape(offset, &per_block)).transpose()?;
    let (steps, scale) = (b.reshape(steps, &blocks)?, b.reshape(scale, &per_block)?);
    let real = b.dequantize(steps, scale, offset, F32)?;
    b.reshape(real, &shape)
}

/// For an array whose axes are cut into `counts` blocks: its shape with an axis for the blocks in
/// front of each axis that needs one, and the shape in which one element a block broadcasts to that.
fn block_shapes(shape: &[Dim], counts: &[Dim]) -> Result<(Vec<Dim>, Vec<Dim>)> {
    let fits = shape.len() == counts.len() && shape.iter().zip(counts).all(|(a, b)| a % b == 0);
    ensure!(fits, "the shape {shape:?} can't be cut into {counts:?} blocks");
    let (mut blocks, mut per_block) = (Vec::new(), Vec::new());
    for (size, count) in shape.iter().zip(counts) {
        per_block.push(count.clone());
        if *count == 1 || count == size {
            blocks.push(size.clone());
        } else {
            blocks.extend([count.clone(), size / count]);
            per_block.push(Dim::ONE);
        }
    }
    Ok((blocks, per_block))
}

/// Before iOS 18, narrow numbers are a vector of bytes, and their shape is a parameter.
fn from_bytes(b: &mut Builder, n: &Node, name: &str, bits: usize) -> Result<Value> {
    let shape = Shape::from(n.list::<usize>("shape")?);
    unpack(b, n.get::<Constant>(name)?.data().clone(), bits, shape)
}

fn palettized(b: &mut Builder, n: &Node) -> Result<Value> {
    if !n.has("shape") {
        return look_up(b, n, n.get("indices")?);
    }
    let table = n.get("lut")?;
    let entries = b.descriptor(table).count();
    let bits = [1, 2, 4, 6, 8].into_iter().find(|bits| entries == 1_i64 << bits);
    let bits =
        bits.ok_or_else(|| Error::invalid(format!("a table can't have {entries} entries")))?;
    let codes = from_bytes(b, n, "indices", bits)?;
    let codes = b.cast(codes, I32)?;
    b.gather(table, 0, &[codes])
}

/// Each block of `codes` has a table of its own in `lut`, which is `[blocks…, entries, vector]`.
fn look_up(b: &mut Builder, n: &Node, codes: Value) -> Result<Value> {
    let (shape, tables) = (b.shape(codes), n.get("lut")?);
    let (rank, counts) = (shape.len(), b.shape(tables));
    ensure!(counts.len() == rank + 2, "`lut` must have 2 more axes than the indices");
    let (blocks, per_block) = block_shapes(&shape, &counts[..rank])?;
    let tables = b.merge_axes(tables, 0..rank)?;
    let (which, codes) = (b.iota(I32, b.extent(tables, 0)?)?, b.cast(codes, I32)?);
    let indices = [b.reshape(which, &per_block)?, b.reshape(codes, &blocks)?];
    let vectors = b.gather(tables, 0, &indices)?;
    let Some(axis) = vector_axis(b, n, codes)? else { return b.reshape(vectors, &shape) };
    let vectors = b.reshape(vectors, &[&shape, &counts[rank + 1..]].concat())?;
    let vectors = b.move_axis(vectors, rank, axis + 1)?;
    b.merge_axes(vectors, axis..axis + 2)
}

fn vector_axis(b: &Builder, n: &Node, codes: Value) -> Result<Option<usize>> {
    n.optional("vector_axis")?.map(|axis| b.axis(codes, axis)).transpose()
}

fn sparse(b: &mut Builder, n: &Node) -> Result<Value> {
    let mask = if n.has("shape") { from_bytes(b, n, "mask", 1)? } else { n.get("mask")? };
    expand(b, n.get("nonzero_data")?, mask)
}

fn sparse_palettized(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let (mut mask, codes) = (n.get("indices_mask")?, n.get("indices_nonzero_data")?);
    let all_codes = expand(b, codes, mask)?;
    let dense = look_up(b, n, all_codes)?;
    let vector = b.extent(n.get("lut")?, b.rank(mask) + 1)?;
    if let Some(axis) = vector_axis(b, n, mask)? {
        mask = b.repeat_each(mask, axis, &vector)?;
    }
    Ok(vec![mask, compact(b, dense, mask, b.descriptor(codes).count() * vector)?])
}

fn sparse_quantized(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let (mask, steps) = (n.get("data_mask")?, n.get("nonzero_data")?);
    let all_steps = expand(b, steps, mask)?;
    let dense = dequantize_blocks(b, n, all_steps)?;
    Ok(vec![mask, compact(b, dense, mask, b.descriptor(steps).count())?])
}

/// For each bit of `mask`, which of the set ones it is, counted from 1, or else 0.
fn places(b: &mut Builder, mask: Value) -> Result<Value> {
    let flat = b.reshape(mask, &[b.descriptor(mask).count()])?;
    let is_set = b.cast(flat, Bool)?;
    let ones = b.cast(is_set, I32)?;
    let so_far = b.scan(Combine::Sum, ones, 0)?;
    let places = b.mul(so_far, ones)?;
    b.reshape(places, &b.shape(mask))
}

/// An array with the elements of the vector `kept` where `mask` is set, and zeros elsewhere.
fn expand(b: &mut Builder, kept: Value, mask: Value) -> Result<Value> {
    let (zero, places) = (b.scalar_like(kept, 0)?, places(b, mask)?);
    let after_zero = b.pad(kept, &[(Dim::ONE, Dim::ZERO)], zero)?;
    b.gather(after_zero, 0, &[places])
}

/// The inverse of [`expand`], for a mask with `count` set bits.
fn compact(b: &mut Builder, dense: Value, mask: Value, count: Dim) -> Result<Value> {
    let (room, places) = (b.filled(b.scalar_type(dense), &[&count + 1], 0)?, places(b, mask)?);
    let after_spare = b.scatter(room, 0, &[places], dense, None)?;
    b.slice(after_spare, 0, 1, count)
}
