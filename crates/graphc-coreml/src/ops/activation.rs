//! Activation functions.

use graphc_ir::{Builder, MapFn, Result, Value};

use crate::import::Node;
use crate::registry::{Operator, widening};

pub(super) const OPERATORS: &[Operator] = &[
    widening("clamped_relu", "x alpha beta", clamped_relu),
    widening("elu", "x alpha", |b, n| b.elu(n.x()?, n.get("alpha")?)),
    widening("gelu", "x mode=EXACT|TANH_APPROXIMATION|SIGMOID_APPROXIMATION", gelu),
    widening("leaky_relu", "x alpha", |b, n| b.leaky_relu(n.x()?, n.get("alpha")?)),
    widening("linear_activation", "x alpha beta", |b, n| {
        b.affine(n.x()?, n.get("alpha")?, n.get("beta")?)
    }),
    widening("prelu", "x alpha", prelu),
    widening("relu", "x", |b, n| b.relu(n.x()?)),
    widening("relu6", "x", |b, n| b.clamp(n.x()?, 0, 6)),
    widening("scaled_tanh", "x alpha beta", scaled_tanh),
    widening("sigmoid", "x", |b, n| b.sigmoid(n.x()?)),
    widening("sigmoid_hard", "x alpha beta", |b, n| {
        b.hard_sigmoid(n.x()?, n.get("alpha")?, n.get("beta")?)
    }),
    widening("silu", "x", |b, n| b.silu(n.x()?)),
    widening("softmax", "x axis", |b, n| b.softmax(n.x()?, n.axis(b, n.x()?, -1)?)),
    widening("softplus", "x", |b, n| b.softplus(n.x()?)),
    widening("softplus_parametric", "x alpha beta", parametric_softplus),
    widening("softsign", "x", |b, n| b.softsign(n.x()?)),
    widening("thresholded_relu", "x alpha", thresholded_relu),
];

/// A parameter with an element for each channel of `x`, ready to broadcast against it.
pub(super) fn per_channel(b: &mut Builder, n: &Node, name: &str) -> Result<Value> {
    b.along_axis(n.get(name)?, 1, b.rank(n.x()?))
}

fn clamped_relu(b: &mut Builder, n: &Node) -> Result<Value> {
    let leaky = b.leaky_relu(n.x()?, n.get("alpha")?)?;
    b.min(leaky, n.get("beta")?)
}

fn gelu(b: &mut Builder, n: &Node) -> Result<Value> {
    type Form = fn(&mut Builder, Value) -> Result<Value>;
    let forms: [(_, Form); 3] = [
        ("EXACT", Builder::gelu),
        ("TANH_APPROXIMATION", Builder::gelu_tanh),
        ("SIGMOID_APPROXIMATION", |b, x| b.swish(x, 1.702)),
    ];
    n.choice("mode", &forms)?(b, n.x()?)
}

fn prelu(b: &mut Builder, n: &Node) -> Result<Value> {
    let slopes = per_channel(b, n, "alpha")?;
    b.prelu(n.x()?, slopes)
}

fn scaled_tanh(b: &mut Builder, n: &Node) -> Result<Value> {
    let scaled = b.scale(n.x()?, n.get("beta")?)?;
    let squashed = b.tanh(scaled)?;
    b.scale(squashed, n.get("alpha")?)
}

fn parametric_softplus(b: &mut Builder, n: &Node) -> Result<Value> {
    let (alpha, beta) = (per_channel(b, n, "alpha")?, per_channel(b, n, "beta")?);
    let scaled = b.mul(n.x()?, beta)?;
    let bent = b.softplus(scaled)?;
    b.mul(bent, alpha)
}

/// Unlike in ONNX, the threshold itself passes.
fn thresholded_relu(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.x()?;
    let (is_cut, zero) = (b.map(MapFn::Lt, &[x, n.get("alpha")?])?, b.scalar_like(x, 0)?);
    b.select(is_cut, zero, x)
}
