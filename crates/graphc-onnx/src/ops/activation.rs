//! Activation functions.

use graphc_ir::{Builder, Combine, MapFn, Result, Value};

use crate::Operator;
use crate::import::Node;
use crate::registry::{one, widening};

pub(super) const OPERATORS: &[Operator] = &[
    widening("Celu", "alpha", |b, n| celu(b, n.input(0)?, n.float("alpha", 1.0)?)),
    widening("Elu", "alpha", |b, n| b.elu(n.input(0)?, n.float("alpha", 1.0)?)),
    widening("GeGLU", "approximate=none|tanh", |b, n| gated(b, n, gelu)),
    widening("Gelu", "approximate=none|tanh", gelu),
    widening("HardSigmoid", "alpha beta", |b, n| {
        b.hard_sigmoid(n.input(0)?, n.float("alpha", 0.2)?, n.float("beta", 0.5)?)
    }),
    widening("HardSwish", "", |b, n| b.hard_swish(n.input(0)?)),
    one("Hardmax", "axis", |b, n| along_rows(b, n, hardmax)),
    widening("LeakyRelu", "alpha", |b, n| b.leaky_relu(n.input(0)?, n.float("alpha", 0.01)?)),
    widening("LogSoftmax", "axis", |b, n| along_rows(b, n, Builder::log_softmax)),
    widening("Mish", "", |b, n| b.mish(n.input(0)?)),
    widening("PRelu", "", |b, n| b.prelu(n.input(0)?, n.input(1)?)),
    widening("Relu", "", |b, n| b.relu(n.input(0)?)),
    widening("Selu", "alpha gamma", |b, n| {
        selu(b, n.input(0)?, n.float("alpha", 1.673_263_2)?, n.float("gamma", 1.050_701)?)
    }),
    widening("Shrink", "bias lambd", shrink),
    widening("Sigmoid", "", |b, n| n.map(b, MapFn::Sigmoid)),
    widening("Softmax", "axis", |b, n| along_rows(b, n, Builder::softmax)),
    widening("Softplus", "", |b, n| b.softplus(n.input(0)?)),
    widening("Softsign", "", |b, n| b.softsign(n.input(0)?)),
    widening("SwiGLU", "alpha", |b, n| gated(b, n, swish)),
    widening("Swish", "alpha", swish),
    widening("Tanh", "", |b, n| n.map(b, MapFn::Tanh)),
    one("ThresholdedRelu", "alpha", |b, n| b.thresholded_relu(n.input(0)?, n.float("alpha", 1.0)?)),
];

pub(super) fn celu(b: &mut Builder, x: Value, alpha: f64) -> Result<Value> {
    let scaled = b.map_with(MapFn::Div, x, alpha)?;
    let decay = b.map(MapFn::Expm1, &[scaled])?;
    let below = b.map_with(MapFn::Mul, decay, alpha)?;
    let is_negative = b.map_with(MapFn::Lt, x, 0)?;
    b.select(is_negative, below, x)
}

pub(super) fn selu(b: &mut Builder, x: Value, alpha: f64, gamma: f64) -> Result<Value> {
    let elu = b.elu(x, alpha)?;
    b.scale(elu, gamma)
}

/// `alpha · tanh(beta · x)`.
pub(super) fn scaled_tanh(b: &mut Builder, x: Value, alpha: f64, beta: f64) -> Result<Value> {
    let scaled = b.scale(x, beta)?;
    let squashed = b.tanh(scaled)?;
    b.scale(squashed, alpha)
}

fn gelu(b: &mut Builder, n: &Node) -> Result<Value> {
    match n.choice("approximate", &[("none", false), ("tanh", true)])? {
        true => b.gelu_tanh(n.input(0)?),
        false => b.gelu(n.input(0)?),
    }
}

fn swish(b: &mut Builder, n: &Node) -> Result<Value> {
    b.swish(n.input(0)?, n.float("alpha", 1.0)?)
}

/// An activation of the first input, times the second.
fn gated(
    b: &mut Builder,
    n: &Node,
    gate: fn(&mut Builder, &Node) -> Result<Value>,
) -> Result<Value> {
    let gate = gate(b, n)?;
    b.mul(gate, n.input(1)?)
}

fn shrink(b: &mut Builder, n: &Node) -> Result<Value> {
    let (bias, threshold) = (n.float("bias", 0.0)?, n.float("lambd", 0.5)?);
    super::arithmetic::through_floats(b, n.input(0)?, |b, x| {
        let (raised, lowered) =
            (b.map_with(MapFn::Add, x, bias)?, b.map_with(MapFn::Sub, x, bias)?);
        let (zero, upper) = (b.scalar_like(x, 0)?, b.scalar_like(x, threshold)?);
        let (is_low, is_high) = (b.map_with(MapFn::Lt, x, -threshold)?, b.lt(upper, x)?);
        let unless_low = b.select(is_high, lowered, zero)?;
        b.select(is_low, raised, unless_low)
    })
}

/// Applies a function along the node's axis. Before opset 13 a row took in all later axes too.
fn along_rows(
    b: &mut Builder,
    n: &Node,
    function: fn(&mut Builder, Value, usize) -> Result<Value>,
) -> Result<Value> {
    let x = n.input(0)?;
    if n.opset >= 13 {
        return function(b, x, n.axis(b, x, -1)?);
    }
    over_rows(b, x, n.axis(b, x, 1)?, function)
}

/// Applies a function along `axis` and all later axes together.
pub(super) fn over_rows(
    b: &mut Builder,
    x: Value,
    axis: usize,
    function: fn(&mut Builder, Value, usize) -> Result<Value>,
) -> Result<Value> {
    let rows = b.merge_axes(x, axis..b.rank(x))?;
    let result = function(b, rows, axis)?;
    b.reshape(result, &b.shape(x))
}

fn hardmax(b: &mut Builder, x: Value, axis: usize) -> Result<Value> {
    let first = b.extreme_position(Combine::Max, x, axis, false)?;
    let positions = b.positions(b.scalar_type(first), &b.shape(x), axis)?;
    let is_first = b.eq(positions, first)?;
    b.cast(is_first, b.scalar_type(x))
}
