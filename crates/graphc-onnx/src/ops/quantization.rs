//! Quantised operators. Their products are in `i32`, of operands less their zero points.

use graphc_ir::{Builder, Combine, MapFn, Result, Value};
use graphc_tensor::{Dim, ScalarType};

use super::convolution::{CONV, convolve};
use super::scalar;
use crate::Operator;
use crate::import::Node;
use crate::registry::{many, one};

pub(super) const OPERATORS: &[Operator] = &[
    one("ConvInteger", CONV, |b, n| integer_conv(b, n, [(0, 2), (1, 3)], None)),
    one("DequantizeLinear", "axis block_size output_dtype", dequantize),
    many("DynamicQuantizeLinear", "", |b, n| Ok(dynamic_quantize(b, n.input(0)?)?.into())),
    one("MatMulInteger", "", |b, n| integer_matmul(b, n, [(0, 2), (1, 3)])),
    one("QLinearConv", CONV, quantized_conv),
    one("QLinearMatMul", "", quantized_matmul),
    one("QuantizeLinear", "axis block_size output_dtype precision saturate", quantize),
];

/// The positions of an operand and of its zero point among the inputs.
type Positions = (usize, usize);

/// The node's scale and zero point, shaped to broadcast against its first input.
fn parameters(b: &mut Builder, n: &Node) -> Result<(Value, Option<Value>)> {
    let x = n.input(0)?;
    let (axis, block) = (n.int("axis", 1)?, n.int("block_size", 0)?);
    let mut spread = |parameter: Value| {
        if b.descriptor(parameter).count() == 1 {
            return scalar(b, parameter);
        }
        let axis = b.axis(x, if b.rank(x) == 1 { 0 } else { axis })?;
        if block == 0 {
            return b.along_axis(parameter, axis, b.rank(x));
        }
        let repeated = b.repeat_each(parameter, axis, &Dim::from(block))?;
        b.slice(repeated, axis, 0, b.extent(x, axis)?)
    };
    Ok((spread(n.input(1)?)?, n.optional(2)?.map(spread).transpose()?))
}

pub(super) fn quantize(b: &mut Builder, n: &Node) -> Result<Value> {
    let (scale, zero_point) = parameters(b, n)?;
    let implied_type = zero_point.map_or(ScalarType::U8, |zero_point| b.scalar_type(zero_point));
    let to = n.scalar_type("output_dtype")?.unwrap_or(implied_type);
    let scale_type = Some(b.scalar_type(scale)).filter(|ty| ty.is_float() && !ty.is_storage_only());
    let precision = n.scalar_type("precision")?.or(scale_type).unwrap_or(ScalarType::F32);
    let (x, scale) = (b.cast(n.input(0)?, precision)?, b.cast(scale, precision)?);
    if n.flag("saturate", true)? {
        return b.quantize(x, scale, zero_point, to);
    }
    let steps = b.quantization_steps(x, scale, zero_point, to.is_integer())?;
    b.cast(steps, to)
}

pub(super) fn dequantize(b: &mut Builder, n: &Node) -> Result<Value> {
    let (scale, zero_point) = parameters(b, n)?;
    let scale_type = Some(b.scalar_type(scale)).filter(|ty| !ty.is_storage_only());
    let to = n.scalar_type("output_dtype")?.or(scale_type).unwrap_or(ScalarType::F32);
    b.dequantize(n.input(0)?, scale, zero_point, to)
}

/// `x` as `u8` over its own range, with the scale and the zero point.
pub(super) fn dynamic_quantize(b: &mut Builder, x: Value) -> Result<[Value; 3]> {
    let axes: Vec<_> = (0..b.rank(x)).collect();
    let [least, most] = [Combine::Min, Combine::Max].map(|extreme| {
        let limit = b.reduce(extreme, x, &axes)?;
        let limit = scalar(b, limit)?;
        b.map_with(extreme.function(), limit, 0)
    });
    let least = least?;
    let range = b.sub(most?, least)?;
    let (is_empty, one) = (b.map_with(MapFn::Eq, range, 0)?, b.scalar_like(x, 1)?);
    let step = b.map_with(MapFn::Div, range, u8::MAX)?;
    let (scale, below_zero) = (b.select(is_empty, one, step)?, b.neg(least)?);
    let zero_point = b.quantize(below_zero, scale, None, ScalarType::U8)?;
    Ok([b.quantize(x, scale, Some(zero_point), ScalarType::U8)?, scale, zero_point])
}

/// A parameter of a left-hand matrix, of which a vector has an element for each row.
fn per_row(b: &mut Builder, parameter: Value) -> Result<Value> {
    if b.descriptor(parameter).count() == 1 {
        return scalar(b, parameter);
    }
    if b.rank(parameter) == 1 { b.unsqueeze(parameter, &[1]) } else { Ok(parameter) }
}

pub(super) fn integer_matmul(
    b: &mut Builder,
    n: &Node,
    [left, right]: [Positions; 2],
) -> Result<Value> {
    let left_zero = n.optional(left.1)?.map(|zero| per_row(b, zero)).transpose()?;
    let left = b.centred(n.input(left.0)?, left_zero)?;
    let right = b.centred(n.input(right.0)?, n.optional(right.1)?)?;
    b.matmul(left, right)
}

fn integer_conv(
    b: &mut Builder,
    n: &Node,
    positions: [Positions; 2],
    bias: Option<Value>,
) -> Result<Value> {
    let [x, weights] =
        [(positions[0], 1), (positions[1], 0)].map(|((operand, zero), channel_axis)| {
            let operand = n.input(operand)?;
            let zero =
                n.optional(zero)?.map(|zero| b.along_axis(zero, channel_axis, b.rank(operand)));
            b.centred(operand, zero.transpose()?)
        });
    convolve(b, n, [x?, weights?], bias)
}

fn quantized_matmul(b: &mut Builder, n: &Node) -> Result<Value> {
    let product = integer_matmul(b, n, [(0, 2), (3, 5)])?;
    let left_scale = per_row(b, n.input(1)?)?;
    requantize(b, n, product, [left_scale, n.input(4)?])
}

fn quantized_conv(b: &mut Builder, n: &Node) -> Result<Value> {
    let sums = integer_conv(b, n, [(0, 2), (3, 5)], n.optional(8)?)?;
    let scales = [scalar(b, n.input(1)?)?, b.along_axis(n.input(4)?, 1, b.rank(sums))?];
    requantize(b, n, sums, scales)
}

/// Takes sums of products of operands with these scales to the scale and zero point of the result.
fn requantize(b: &mut Builder, n: &Node, sums: Value, [left, right]: [Value; 2]) -> Result<Value> {
    let (result_scale, zero_point) = (per_row(b, n.input(6)?)?, per_row(b, n.input(7)?)?);
    let [sums, left, right, result_scale, offset] =
        [sums, left, right, result_scale, zero_point].map(|x| b.cast(x, ScalarType::F32));
    let joint_scale = b.mul(left?, right?)?;
    let factor = b.div(joint_scale, result_scale?)?;
    let (mut steps, to) = (b.mul(sums?, factor)?, b.scalar_type(zero_point));
    if to.is_integer() {
        steps = b.map(MapFn::Round, &[steps])?;
    }
    let shifted = b.add(steps, offset?)?;
    b.cast_saturating(shifted, to)
}
