//! ONNX Runtime's products and embeddings with weights that are quantised in blocks.

use graphc_ir::{Builder, Constant, Error, MapFn, Op, Result, Value, ensure};
use graphc_tensor::ScalarType::{F32, I32, U2, U4, U8};
use graphc_tensor::{Dim, ScalarType};

use crate::Operator;
use crate::import::Node;
use crate::registry::{MICROSOFT, one};

pub(super) const OPERATORS: &[Operator] = &[
    one("GatherBlockQuantized", "bits=2|4|8 block_size gather_axis quantize_axis", gather_blocks)
        .of(MICROSOFT),
    one("MatMulBnb4", "K N block_size quant_type=0|1 training_mode=0 transB=1", table_matmul)
        .of(MICROSOFT),
    one("MatMulNBits", "K N accuracy_level bits=2|4|8 block_size weight_prepacked=0", block_matmul)
        .of(MICROSOFT),
];

/// The `accuracy_level` that allows rounding the input to 8 bits. The others allow 16 bits or more,
/// and get `f32`.
const BYTE_ACCURACY: i64 = 4;

/// What the codes of bitsandbytes' FP4 stand for, in twelfths of a block's largest magnitude. The next
/// eight are their negatives.
const FP4_TWELFTHS: [f32; 8] = [0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0];

/// The same for its NF4, as shares of that magnitude: quantiles of the normal distribution (Dettmers and
/// others, QLoRA, 2023).
#[rustfmt::skip]
const NF4: [f32; 16] = [
    -1.0, -0.696_192_8, -0.525_073_05, -0.394_917_5, -0.284_441_38, -0.184_773_43, -0.091_050_036, 0.0,
    0.079_580_3, 0.160_930_2, 0.246_112_3, 0.337_915_24, 0.440_709_83, 0.562_617, 0.722_956_84, 1.0,
];

/// The type of codes of this width.
pub(super) fn code_type(bits: i64) -> Result<ScalarType> {
    match bits {
        2 => Ok(U2),
        4 => Ok(U4),
        8 => Ok(U8),
        bits => Err(Error::unsupported(format!("`bits` is {bits}, and none of 2, 4, 8"))),
    }
}

/// The codes of type `ty` in these bytes, low bits first, along the last axis. Those of a constant
/// stay packed, and others are `i32`.
pub(super) fn codes(b: &mut Builder, bytes: Value, ty: ScalarType) -> Result<Value> {
    ensure!(b.scalar_type(bytes) == U8, "packed codes are u8, not {}", b.descriptor(bytes));
    let (last, per_byte) = (b.axis(bytes, -1)?, 8 / ty.bits());
    let mut source = bytes;
    while let Op::Reshape(_) = b.graph().producer(source).op {
        source = b.graph().producer(source).operands[0];
    }
    let sizes: Option<Vec<_>> = b.graph().shape(bytes).iter().map(Dim::as_size).collect();
    if let Some((constant, mut shape)) = b.known_constant(source).zip(sizes) {
        shape[last] *= per_byte;
        return b.constant(Constant::new(ty, shape, constant.data().clone())?);
    }
    let words = b.cast(bytes, I32)?;
    fields(b, words, ty, per_byte)
}

/// The zero point of unsigned codes that state none.
fn middle(b: &mut Builder, ty: ScalarType) -> Result<Value> {
    b.scalar(ty, 1 << (ty.bits() - 1))
}

/// A matrix that is quantised in blocks along its rows.
pub(super) struct BlockWeights {
    /// `[outputs, blocks, block]`.
    codes: Value,
    /// `[outputs, blocks, 1]`, or one number.
    scales: Value,
    zero_points: Value,
}

impl BlockWeights {
    /// From bytes with codes of type `ty`. Zero points are packed likewise, or are floats.
    pub(super) fn new(
        b: &mut Builder,
        (packed, ty): (Value, ScalarType),
        shape: [Dim; 3],
        scales: Value,
        zero_points: Option<Value>,
    ) -> Result<Self> {
        let per_block = [shape[0].clone(), shape[1].clone(), Dim::ONE];
        let zero_points = match zero_points {
            None => middle(b, ty)?,
            Some(unpacked) if b.scalar_type(unpacked) != U8 => b.reshape(unpacked, &per_block)?,
            Some(packed) => {
                let all = codes(b, packed, ty)?;
                let rows = b.reshape_inferring(all, &[shape[0].clone(), (-1).into(), Dim::ONE])?;
                b.slice(rows, 1, 0, &shape[1])?
            }
        };
        let (codes, scales) = (codes(b, packed, ty)?, b.reshape(scales, &per_block)?);
        Ok(Self { codes: b.reshape(codes, &shape)?, scales, zero_points })
    }

    /// With a group for each column, which may be any, each column is a block of its own.
    fn regrouped(self, b: &mut Builder, groups: Value, inner: &Dim) -> Result<Self> {
        let (groups, columns) = (b.slice(groups, 0, 0, inner)?, b.merge_axes(self.codes, 1..3)?);
        let columns = b.slice(columns, 1, 0, inner)?;
        let [scales, zero_points] = [self.scales, self.zero_points]
            .map(|x| if b.rank(x) > 0 { b.gather(x, 1, &[groups]) } else { Ok(x) });
        Ok(Self { codes: b.unsqueeze(columns, &[2])?, scales: scales?, zero_points: zero_points? })
    }

    /// `x` times the transpose of the first `inner` columns, as accurately as the node asks.
    pub(super) fn project(
        &self,
        b: &mut Builder,
        n: &Node,
        x: Value,
        inner: &Dim,
    ) -> Result<Value> {
        let [_, blocks, block] = b.extents(self.codes)?;
        let in_bytes = n.int("accuracy_level", 0)? == BYTE_ACCURACY
            && block != 1
            && b.scalar_type(self.zero_points).is_integer();
        b.at_full_precision(x, |b, x| {
            let ty = b.scalar_type(x);
            let weights = b.dequantize(self.codes, self.scales, Some(self.zero_points), ty)?;
            let weights = b.merge_axes(weights, 1..3)?;
            // Whole blocks let a product take one scale for many steps.
            let (last, zero) = (b.axis(x, -1)?, b.scalar_like(x, 0)?);
            let whole = b.pad_axis(x, last, (Dim::ZERO, &blocks * &block - inner), zero)?;
            let rows = if in_bytes { rounded_by_blocks(b, whole, [blocks, block])? } else { whole };
            b.project(rows, weights)
        })
    }
}

fn block_matmul(b: &mut Builder, n: &Node) -> Result<Value> {
    let [x, packed, scales] = n.first()?;
    let [inner, outputs, block] =
        ["K", "N", "block_size"].map(|name| n.required(name, Node::count).map(Dim::from));
    let (inner, block, ty) = (inner?, block?, code_type(n.int("bits", 4)?)?);
    let shape = [outputs?, inner.div_ceil(&block), block];
    let mut weights = BlockWeights::new(b, (packed, ty), shape, scales, n.optional(3)?)?;
    if let Some(groups) = n.optional(4)? {
        weights = weights.regrouped(b, groups, &inner)?;
    }
    let product = weights.project(b, n, x, &inner)?;
    n.optional(5)?.map_or(Ok(product), |bias| b.add(product, bias))
}

/// Codes of 4 bits are positions in a table, high bits first. Blocks run on from row to row.
fn table_matmul(b: &mut Builder, n: &Node) -> Result<Value> {
    let [x, packed, scales] = n.first()?;
    let [inner, outputs, block] =
        ["K", "N", "block_size"].map(|name| n.required(name, Node::count).map(Dim::from));
    let shape = [outputs?, inner?];
    let table = match n.required("quant_type", Node::maybe_int)? {
        0 => [12.0, -12.0].iter().flat_map(|unit| FP4_TWELFTHS.map(|x| x / unit)).collect(),
        _ => NF4.to_vec(),
    };
    let table = b.constant(Constant::from_numbers(F32, [table.len()], table)?)?;
    let bytes = b.reshape(packed, &[b.descriptor(packed).count(), Dim::ONE])?;
    let pairs = codes(b, bytes, U4)?;
    let pairs = b.reverse(pairs, 1)?;
    let positions = b.cast(pairs, I32)?;
    let positions = b.merge_axes(positions, 0..2)?;
    b.at_full_precision(x, |b, x| {
        let (shares, scales) = (b.gather(table, 0, &[positions])?, b.cast(scales, F32)?);
        let scales = b.repeat_each(scales, 0, &block?)?;
        let [shares, scales] =
            [shares, scales].map(|all| b.slice(all, 0, 0, &shape[0] * &shape[1]));
        let weights = b.mul(shares?, scales?)?;
        let weights = b.reshape(weights, &shape)?;
        b.project(x, weights)
    })
}

/// The rows of `x`, rounded to bytes by blocks.
fn rounded_by_blocks(b: &mut Builder, x: Value, blocks: [Dim; 2]) -> Result<Value> {
    let last = b.axis(x, -1)?;
    let in_blocks = b.reshape(x, &[&b.shape(x)[..last], &blocks].concat())?;
    let rounded = b.round_to_bytes(in_blocks)?;
    b.merge_axes(rounded, last..last + 2)
}

/// Gathers first, so that only the rows that are used are unpacked and dequantised.
fn gather_blocks(b: &mut Builder, n: &Node) -> Result<Value> {
    let [stored, indices, scales] = n.first()?;
    let (mut table, mut zero_points) = (stored, n.optional(3)?);
    let packed_type = code_type(n.int("bits", 4)?)?;
    let (axis, block_axis) =
        (b.axis(table, n.int("gather_axis", 0)?)?, b.axis(table, n.int("quantize_axis", 1)?)?);
    if b.scalar_type(table) == U8 {
        table = codes(b, table, packed_type)?;
        zero_points = Some(match zero_points {
            Some(packed) => codes(b, packed, packed_type)?,
            None => middle(b, packed_type)?,
        });
    }
    let (shape, length) = (b.shape(table), b.extent(table, block_axis)?);
    let block = match n.int("block_size", 128)? {
        0 => length.clone(),
        _ => Dim::from(n.count("block_size")?.unwrap_or(128)),
    };
    let mut gathered = |mut parameter: Value| {
        if b.rank(parameter) == 0 {
            return Ok(parameter);
        }
        let has_own_rows = axis < block_axis && b.extent(parameter, axis)? == shape[axis];
        let mut block_axis = block_axis;
        if has_own_rows {
            parameter = b.gather(parameter, axis, &[indices])?;
            block_axis = block_axis + b.rank(indices) - 1;
        }
        let repeated = b.repeat_each(parameter, block_axis, &block)?;
        let repeated = b.slice(repeated, block_axis, 0, &length)?;
        if has_own_rows {
            return Ok(repeated);
        }
        let for_each_element = b.broadcast(repeated, &shape)?;
        b.gather(for_each_element, axis, &[indices])
    };
    let (row_scales, zero_points) = (gathered(scales)?, zero_points.map(gathered).transpose()?);
    let steps = gather_codes(b, table, axis, indices)?;
    b.dequantize(steps, row_scales, zero_points, b.scalar_type(scales))
}

/// Gathers from a constant of small integers by the words that hold them, if its rows are whole words.
/// The table then stays packed, and is the same words as a product with it reads.
fn gather_codes(b: &mut Builder, table: Value, axis: usize, indices: Value) -> Result<Value> {
    let (ty, last) = (b.scalar_type(table), b.rank(table) - 1);
    let (bits, mut shape) = (ty.bits(), b.shape(table));
    let suits = ty.is_integer() && bits <= 8 && axis < last && &shape[last] % (32 / bits) == 0;
    let Some(data) = b.known_constant(table).filter(|_| suits).map(|x| x.data().clone()) else {
        return b.gather(table, axis, &[indices]);
    };
    shape[last] = &shape[last] / (32 / bits);
    let words = b.constant(Constant::new(I32, [data.len() / 4], data)?)?;
    let words = b.reshape(words, &shape)?;
    let rows = b.gather(words, axis, &[indices])?;
    fields(b, rows, ty, 32 / bits)
}

/// The `count` integers of type `ty` in each of these `i32`, low bits first, along the last axis.
fn fields(b: &mut Builder, words: Value, ty: ScalarType, count: usize) -> Result<Value> {
    let (last, places) = (b.axis(words, -1)?, b.iota(I32, count)?);
    let (words, shifts) = (b.unsqueeze(words, &[last + 1])?, b.scale(places, ty.bits() as f64)?);
    let shifted = b.map(MapFn::Shr, &[words, shifts])?;
    let mut fields = b.map_with(MapFn::And, shifted, (1 << ty.bits()) - 1)?;
    if ty.is_signed() {
        let biased = b.map_with(MapFn::Xor, fields, 1 << (ty.bits() - 1))?;
        fields = b.map_with(MapFn::Sub, biased, 1 << (ty.bits() - 1))?;
    }
    b.merge_axes(fields, last..last + 2)
}
