//! ONNX Runtime's quantised products and embeddings.

use graphc_ir::{Builder, Constant, Error, Result, Value, ensure};
use graphc_tensor::ScalarType::{F32, U2, U4, U8};
use graphc_tensor::{Dim, ScalarType};

use super::microsoft_layers::sum;
use super::quantization::{dequantize, dynamic_quantize, integer_matmul, per_row, quantize};
use crate::Operator;
use crate::import::Node;
use crate::registry::{MICROSOFT, one};

pub(super) const OPERATORS: &[Operator] = &[
    one("DequantizeLinear", "axis", dequantize).of(MICROSOFT),
    one("DynamicQuantizeMatMul", "", dynamic_matmul).of(MICROSOFT),
    one("GatherBlockQuantized", "bits=2|4|8 block_size gather_axis quantize_axis", gather_blocks)
        .of(MICROSOFT),
    one("MatMulIntegerToFloat", "", integer_matmul_to_float).of(MICROSOFT),
    one("MatMulNBits", "K N accuracy_level bits=2|4|8 block_size", block_matmul).of(MICROSOFT),
    one("QuantizeLinear", "axis", quantize).of(MICROSOFT),
];

fn dynamic_matmul(b: &mut Builder, n: &Node) -> Result<Value> {
    let [steps, scale, zero_point] = dynamic_quantize(b, n.input(0)?)?;
    let (left, right) =
        (b.centred(steps, Some(zero_point))?, b.centred(n.input(1)?, n.optional(3)?)?);
    let sums = b.matmul(left, right)?;
    rescale(b, sums, [scale, n.input(2)?], n.optional(4)?)
}

fn integer_matmul_to_float(b: &mut Builder, n: &Node) -> Result<Value> {
    let (sums, left_scale) = (integer_matmul(b, n, [(0, 4), (1, 5)])?, per_row(b, n.input(2)?)?);
    rescale(b, sums, [left_scale, n.input(3)?], n.optional(6)?)
}

fn rescale(
    b: &mut Builder,
    sums: Value,
    [left, right]: [Value; 2],
    bias: Option<Value>,
) -> Result<Value> {
    let (left, wide_right) = (b.widen(left)?, b.widen(right)?);
    let scale = b.mul(left, wide_right)?;
    let real = b.dequantize(sums, scale, None, F32)?;
    let shifted = sum(b, real, [bias])?;
    b.cast(shifted, b.scalar_type(right))
}

/// The type of the codes that the node packs into bytes.
fn code_type(n: &Node) -> Result<ScalarType> {
    match n.int("bits", 4)? {
        2 => Ok(U2),
        4 => Ok(U4),
        8 => Ok(U8),
        bits => Err(Error::unsupported(format!("`bits` is {bits}, and none of 2, 4, 8"))),
    }
}

/// The bytes of a constant seen as codes, more of which then lie along its last axis.
fn codes(b: &mut Builder, bytes: Value, ty: ScalarType) -> Result<Value> {
    ensure!(b.scalar_type(bytes) == U8, "packed codes are u8, not {}", b.descriptor(bytes));
    let last = b.axis(bytes, -1)?;
    let constant = b
        .known_constant(bytes)
        .ok_or_else(|| Error::unsupported("packed codes must be a constant"))?;
    let mut shape = constant.shape().dimensions().to_vec();
    shape[last] *= 8 / ty.bits();
    b.constant(Constant::new(ty, shape, constant.data().clone())?)
}

/// The zero point of unsigned codes that state none.
fn middle(b: &mut Builder, ty: ScalarType) -> Result<Value> {
    b.scalar(ty, 1 << (ty.bits() - 1))
}

fn block_matmul(b: &mut Builder, n: &Node) -> Result<Value> {
    // The level allows a lower precision, and never asks for one.
    n.maybe_int("accuracy_level")?;
    let [x, packed, scales] = n.first()?;
    let [inner, outputs, block] =
        ["K", "N", "block_size"].map(|name| n.required(name, Node::count).map(Dim::from));
    let (inner, outputs, block, ty) = (inner?, outputs?, block?, code_type(n)?);
    let blocks = inner.div_ceil(&block);
    let per_block = [outputs.clone(), blocks.clone(), Dim::ONE];
    let zero_points = match n.optional(3)? {
        None => middle(b, ty)?,
        Some(unpacked) if b.scalar_type(unpacked) != U8 => b.reshape(unpacked, &per_block)?,
        Some(packed) => {
            let all = codes(b, packed, ty)?;
            let rows = b.reshape_inferring(all, &[outputs.clone(), (-1).into(), Dim::ONE])?;
            b.slice(rows, 1, 0, &blocks)?
        }
    };
    let (steps, scales) = (codes(b, packed, ty)?, b.reshape(scales, &per_block)?);
    let steps = b.reshape(steps, &[outputs, blocks, block])?;
    let weights = b.dequantize(steps, scales, Some(zero_points), b.scalar_type(x))?;
    let weights = b.merge_axes(weights, 1..3)?;
    let weights = b.slice(weights, 1, 0, inner)?;
    let product = b.project(x, weights)?;
    n.optional(5)?.map_or(Ok(product), |bias| b.add(product, bias))
}

/// Gathers first, so that only the rows that are used are dequantised.
fn gather_blocks(b: &mut Builder, n: &Node) -> Result<Value> {
    let [mut table, indices, scales] = n.first()?;
    let (mut zero_points, packed_type) = (n.optional(3)?, code_type(n)?);
    let (axis, block_axis) =
        (b.axis(table, n.int("gather_axis", 0)?)?, b.axis(table, n.int("quantize_axis", 1)?)?);
    if axis == block_axis {
        return Err(Error::unsupported("`gather_axis` and `quantize_axis` must differ"));
    }
    if b.scalar_type(table) == U8 {
        table = codes(b, table, packed_type)?;
        zero_points = Some(match zero_points {
            Some(packed) => codes(b, packed, packed_type)?,
            None => middle(b, packed_type)?,
        });
    }
    let (block, length) =
        (Dim::from(n.count("block_size")?.unwrap_or(128)), b.extent(table, block_axis)?);
    let mut gathered = |parameter: Value| {
        if b.rank(parameter) == 0 {
            return Ok(parameter);
        }
        let repeated = b.repeat_each(parameter, block_axis, &block)?;
        let repeated = b.slice(repeated, block_axis, 0, &length)?;
        b.gather(repeated, axis, &[indices])
    };
    let (row_scales, zero_points) = (gathered(scales)?, zero_points.map(gathered).transpose()?);
    let steps = b.gather(table, axis, &[indices])?;
    b.dequantize(steps, row_scales, zero_points, b.scalar_type(scales))
}
