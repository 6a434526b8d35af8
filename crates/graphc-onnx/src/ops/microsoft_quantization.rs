//! ONNX Runtime's products of bytes that give floats.

use graphc_ir::{Builder, Result, Value};
use graphc_tensor::ScalarType::F32;

use super::microsoft_layers::sum;
use super::quantization::{dequantize, dynamic_quantize, integer_matmul, quantize};
use super::scalar;
use crate::Operator;
use crate::import::Node;
use crate::registry::{MICROSOFT, one};

pub(super) const OPERATORS: &[Operator] = &[
    one("DequantizeLinear", "axis", dequantize).of(MICROSOFT),
    one("DynamicQuantizeMatMul", "", dynamic_matmul).of(MICROSOFT),
    one("MatMulIntegerToFloat", "", integer_matmul_to_float).of(MICROSOFT),
    one("QuantizeLinear", "axis", quantize).of(MICROSOFT),
];

fn dynamic_matmul(b: &mut Builder, n: &Node) -> Result<Value> {
    let [steps, scale, zero_point] = dynamic_quantize(b, n.input(0)?)?;
    let (left, right) =
        (b.centred(steps, Some(zero_point))?, b.centred(n.input(1)?, n.optional(3)?)?);
    let sums = b.matmul(left, right)?;
    scale_around_bias(b, n, sums, [scale, n.input(2)?], n.optional(4)?)
}

fn integer_matmul_to_float(b: &mut Builder, n: &Node) -> Result<Value> {
    let sums = integer_matmul(b, n, [(0, 4), (1, 5)])?;
    scale_around_bias(b, n, sums, [n.input(2)?, n.input(3)?], n.optional(6)?)
}

/// Like [`rescale`], as ONNX Runtime's kernels have it. The scales come in either order. Only a
/// single scale and one for the columns of the weights apply before the bias, and any other after.
fn scale_around_bias(
    b: &mut Builder,
    n: &Node,
    sums: Value,
    mut scales: [Value; 2],
    bias: Option<Value>,
) -> Result<Value> {
    if bias.is_none() || scales.iter().all(|&scale| b.rank(scale) == 0) {
        return rescale(b, sums, scales, bias);
    }
    let [left, right] = scales.map(|scale| fixed_shape(b, n, scale));
    let (mut left, mut right) = (left?, right?);
    let is_single = |shape: &[usize]| matches!(shape, [] | [1]);
    let is_swapped = match is_single(&left) {
        true => matches!(right[..], [.., rows, _] if rows != 1),
        false => !matches!(left[..], [_, .., 1]),
    };
    if is_swapped {
        scales.reverse();
        (left, right) = (right, left);
    }
    let mut columns = fixed_shape(b, n, n.input(1)?)?;
    let is_vector_of_columns = matches!(columns[..], [_, count] if right == [count]);
    if let [.., rows, _] = &mut columns[..] {
        *rows = 1;
    }
    let is_per_column = is_vector_of_columns || right.len() > 1 && right == columns;
    let mut late = Vec::new();
    for (scale, is_early) in
        scales.iter_mut().zip([is_single(&left), is_single(&right) || is_per_column])
    {
        if !is_early {
            late.push(std::mem::replace(scale, b.scalar_like(*scale, 1)?));
        }
    }
    let shifted = rescale(b, sums, scales, bias)?;
    late.into_iter().try_fold(shifted, |y, scale| b.mul(y, scale))
}

fn fixed_shape(b: &Builder, n: &Node, x: Value) -> Result<Vec<usize>> {
    b.shape(x).iter().map(|size| n.fixed(b, size)).collect()
}

/// Sums of products of operands with these scales as real numbers, plus a bias.
pub(super) fn rescale(
    b: &mut Builder,
    sums: Value,
    scales: [Value; 2],
    bias: Option<Value>,
) -> Result<Value> {
    let [left, right] = scales.map(|scale| {
        let wide = b.widen(scale)?;
        if b.descriptor(wide).count() == 1 { scalar(b, wide) } else { Ok(wide) }
    });
    let scale = b.mul(left?, right?)?;
    let real = b.dequantize(sums, scale, None, F32)?;
    let shifted = sum(b, real, [bias])?;
    b.convert(shifted, b.scalar_type(scales[1]))
}
