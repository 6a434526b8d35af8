//! ONNX Runtime's operators on statically quantised arrays, which its quantiser writes beside
//! `QLinearConv`. Each operand is followed by its scale and its zero point.

use graphc_ir::{Builder, Combine, MapFn, Result, Value, ensure};
use graphc_tensor::ScalarType::{F32, I64};

use super::activation::over_rows;
use super::pooling::pooling;
use super::scalar;
use crate::Operator;
use crate::import::Node;
use crate::registry::{MICROSOFT, one};

pub(super) const OPERATORS: &[Operator] = &[
    one("QGemm", "alpha transA transB", gemm).of(MICROSOFT),
    one("QLinearAdd", "", |b, n| binary(b, n, MapFn::Add)).of(MICROSOFT),
    one(
        "QLinearAveragePool",
        "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER \
         ceil_mode channels_last count_include_pad kernel_shape pads strides",
        average_pool,
    )
    .of(MICROSOFT),
    one("QLinearConcat", "axis", concat).of(MICROSOFT),
    one("QLinearGlobalAveragePool", "channels_last", global_average_pool).of(MICROSOFT),
    one("QLinearLeakyRelu", "alpha", leaky_relu).of(MICROSOFT),
    one("QLinearMul", "", |b, n| binary(b, n, MapFn::Mul)).of(MICROSOFT),
    one("QLinearSigmoid", "", |b, n| unary(b, n, Builder::sigmoid)).of(MICROSOFT),
    one("QLinearSoftmax", "axis opset", softmax).of(MICROSOFT),
    one("QLinearWhere", "", select).of(MICROSOFT),
];

/// The scale at this position among the inputs, and the zero point after it.
fn parameters(b: &mut Builder, n: &Node, position: usize) -> Result<(Value, Option<Value>)> {
    let zero_point = n.optional(position + 1)?.map(|zero_point| scalar(b, zero_point));
    Ok((scalar(b, n.input(position)?)?, zero_point.transpose()?))
}

/// The real values of the operand at this position.
fn real(b: &mut Builder, n: &Node, position: usize) -> Result<Value> {
    let (scale, zero_point) = parameters(b, n, position + 1)?;
    b.dequantize(n.input(position)?, scale, zero_point, F32)
}

/// `y` quantised by the parameters at this position. Without a zero point, its type is `like`'s.
fn result(b: &mut Builder, n: &Node, y: Value, position: usize, like: Value) -> Result<Value> {
    let (scale, zero_point) = parameters(b, n, position)?;
    b.quantize(y, scale, zero_point, b.scalar_type(zero_point.unwrap_or(like)))
}

/// `y` in steps of the scale at this position, plus the zero point, not yet rounded. Kernels that
/// round this settle a tie otherwise than [`result`] does, if the zero point is odd.
fn shifted_steps(b: &mut Builder, n: &Node, y: Value, position: usize) -> Result<Value> {
    let (scale, zero_point) = parameters(b, n, position)?;
    b.quantization_steps(y, scale, zero_point, false)
}

/// The nearest values of the type of the node's first input.
fn rounded(b: &mut Builder, n: &Node, steps: Value) -> Result<Value> {
    let whole = b.map(MapFn::Round, &[steps])?;
    b.cast(whole, b.scalar_type(n.input(0)?))
}

fn unary(
    b: &mut Builder,
    n: &Node,
    function: impl FnOnce(&mut Builder, Value) -> Result<Value>,
) -> Result<Value> {
    let x = real(b, n, 0)?;
    let y = function(b, x)?;
    result(b, n, y, 3, n.input(0)?)
}

fn binary(b: &mut Builder, n: &Node, function: MapFn) -> Result<Value> {
    let operands = [real(b, n, 0)?, real(b, n, 3)?];
    let y = b.map(function, &operands)?;
    let steps = shifted_steps(b, n, y, 6)?;
    rounded(b, n, steps)
}

fn leaky_relu(b: &mut Builder, n: &Node) -> Result<Value> {
    unary(b, n, |b, x| b.leaky_relu(x, n.float("alpha", 0.01)?))
}

fn softmax(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = real(b, n, 0)?;
    let (axis, opset) = (n.axis(b, x, -1)?, n.required("opset", Node::maybe_int)?);
    let y = if opset >= 13 { b.softmax(x, axis) } else { over_rows(b, x, axis, Builder::softmax) };
    // The kernel multiplies by the whole part of the scale's reciprocal.
    let ((scale, zero_point), one) = (parameters(b, n, 3)?, b.scalar(F32, 1)?);
    let levels = b.div(one, scale)?;
    let levels = b.floor(levels)?;
    let steps = b.mul(y?, levels)?;
    b.quantize(steps, one, zero_point, b.scalar_type(n.input(0)?))
}

fn select(b: &mut Builder, n: &Node) -> Result<Value> {
    let (yes, no) = (real(b, n, 1)?, real(b, n, 4)?);
    let y = b.select(n.input(0)?, yes, no)?;
    result(b, n, y, 7, n.input(1)?)
}

fn concat(b: &mut Builder, n: &Node) -> Result<Value> {
    let (first, end) = (n.input(2)?, n.items_from(0).len());
    let parts = (2..end).step_by(3).map(|at| real(b, n, at)).collect::<Result<Vec<_>>>()?;
    let y = b.concat(&parts, b.axis(first, n.required("axis", Node::maybe_int)?)?)?;
    result(b, n, y, 0, first)
}

fn average_pool(b: &mut Builder, n: &Node) -> Result<Value> {
    let (pooling, x) = (pooling(n)?, channels_first(b, n)?);
    let y = if n.flag("count_include_pad", false)? {
        // Unlike in ONNX's own pool, what hangs over the padding counts too.
        let area = b.size(F32, &pooling.kernel.iter().product())?;
        let sums = b.pool(Combine::Sum, x, &pooling)?;
        b.div(sums, area)?
    } else {
        b.average_pool(x, &pooling, false)?
    };
    let steps = shifted_steps(b, n, y, 3)?;
    let mut pooled = rounded(b, n, steps)?;
    // One unpadded window over the whole image goes to the global pool's kernel, and its rounding.
    if n.ints("pads")?.unwrap_or_default().iter().all(|&amount| amount == 0) {
        let sizes = b.shape(x).split_off(2);
        let gaps = sizes.iter().zip(&pooling.kernel).map(|(a, b)| (a - b).greater(b - a));
        let (gap, global) = (b.size(I64, &gaps.sum())?, result(b, n, y, 3, n.input(0)?)?);
        let is_global = b.map_with(MapFn::Eq, gap, 0)?;
        pooled = b.select(is_global, global, pooled)?;
    }
    channels_as_given(b, n, pooled)
}

fn global_average_pool(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = channels_first(b, n)?;
    let y = b.mean(x, &(2..b.rank(x)).collect::<Vec<_>>())?;
    let pooled = result(b, n, y, 3, n.input(0)?)?;
    channels_as_given(b, n, pooled)
}

/// The real values of the node's image, as `[batch, channels, sizes…]`.
fn channels_first(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = real(b, n, 0)?;
    b.move_axis(x, channel_axis(b, n, x)?, 1)
}

fn channels_as_given(b: &mut Builder, n: &Node, y: Value) -> Result<Value> {
    b.move_axis(y, 1, channel_axis(b, n, y)?)
}

fn channel_axis(b: &Builder, n: &Node, x: Value) -> Result<usize> {
    b.axis(x, if n.flag("channels_last", false)? { -1 } else { 1 })
}

/// The bias is in the units of the integer sums. Without a scale, the result stays real.
fn gemm(b: &mut Builder, n: &Node) -> Result<Value> {
    let [left, right] = [(0, "transA"), (3, "transB")].map(|(position, transposed)| {
        let x = n.input(position)?;
        ensure!(b.rank(x) == 2, "{} is no matrix", b.descriptor(x));
        let x = if n.flag(transposed, false)? { b.swap_axes(x, 0, 1)? } else { x };
        b.centred(x, n.optional(position + 2)?)
    });
    let product = b.matmul(left?, right?)?;
    let sums = n.optional(6)?.map_or(Ok(product), |bias| b.add(product, bias))?;
    let scale = b.mul(n.input(1)?, n.input(4)?)?;
    let scale = b.scale(scale, n.float("alpha", 1.0)?)?;
    let y = b.dequantize(sums, scale, None, F32)?;
    if n.optional(7)?.is_some() { result(b, n, y, 7, n.input(0)?) } else { Ok(y) }
}
