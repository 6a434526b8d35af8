//! Normalisation layers. Their statistics are in `f32` at least, whatever `stash_type` allows.

use graphc_ir::{Builder, MapFn, Result, Value};
use graphc_tensor::{Dim, ScalarType};

use super::axis_set;
use crate::Operator;
use crate::import::Node;
use crate::registry::{many, one, widening};

pub(super) const OPERATORS: &[Operator] = &[
    many("BatchNormalization", "epsilon momentum spatial training_mode", batch_norm),
    widening("GroupNormalization", "epsilon num_groups stash_type", group_norm),
    widening("InstanceNormalization", "epsilon", instance_norm),
    widening("LRN", "alpha beta bias size", local_response_norm),
    many("LayerNormalization", "axis epsilon stash_type", |b, n| layer_norm(b, n, Centre::Mean)),
    widening("LpNormalization", "axis p", lp_normalization),
    widening("MeanVarianceNormalization", "axes epsilon", mean_variance_normalization),
    one("RMSNormalization", "axis epsilon stash_type", |b, n| {
        Ok(layer_norm(b, n, Centre::Zero)?[0])
    }),
    // ONNX Runtime's own, though it puts it in the default domain.
    many("SimplifiedLayerNormalization", "axis epsilon stash_type", |b, n| {
        layer_norm(b, n, Centre::Zero)
    }),
];

/// What a layer norm measures the spread around.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Centre {
    Mean,
    Zero,
}

fn epsilon(n: &Node) -> Result<f64> {
    n.float("epsilon", 1e-5)
}

/// `x` in the type that its statistics are computed in, and the type that they are reported in.
fn stashed(b: &mut Builder, n: &Node, x: Value) -> Result<(Value, ScalarType)> {
    let stash_type = n.scalar_type("stash_type")?.unwrap_or(ScalarType::F32);
    let wide = if stash_type == ScalarType::F64 { b.convert(x, stash_type)? } else { b.widen(x)? };
    Ok((wide, stash_type))
}

/// The result, the mean unless the centre is zero, and the inverse of the spread.
fn layer_norm(b: &mut Builder, n: &Node, centre: Centre) -> Result<Vec<Value>> {
    let [x, scale] = n.first()?;
    let axes: Vec<_> = (n.axis(b, x, -1)?..b.rank(x)).collect();
    let (wide, stash_type) = stashed(b, n, x)?;
    let (normalized, statistics) = normalize(b, wide, &axes, centre, epsilon(n)?)?;
    let y = scale_and_shift(b, normalized, scale, n.optional(2)?)?;
    let mut results = vec![b.convert(y, b.scalar_type(scale))?];
    for statistic in statistics.into_iter().filter(|_| n.wants(1)) {
        results.push(b.convert(statistic, stash_type)?);
    }
    Ok(results)
}

/// `x` with a spread of 1, and the statistics as [`layer_norm`] gives them.
pub(super) fn normalize(
    b: &mut Builder,
    mut x: Value,
    axes: &[usize],
    centre: Centre,
    epsilon: f64,
) -> Result<(Value, Vec<Value>)> {
    let mut statistics = Vec::new();
    if centre == Centre::Mean {
        let mean = b.mean(x, axes)?;
        x = b.sub(x, mean)?;
        statistics.push(mean);
    }
    let factor = b.inverse_rms(x, axes, epsilon)?;
    statistics.push(factor);
    Ok((b.mul(x, factor)?, statistics))
}

/// `x · scale + bias`, in the type of `x`.
pub(super) fn scale_and_shift(
    b: &mut Builder,
    x: Value,
    scale: Value,
    bias: Option<Value>,
) -> Result<Value> {
    let scale = b.convert(scale, b.scalar_type(x))?;
    let scaled = b.mul(x, scale)?;
    let Some(bias) = bias else { return Ok(scaled) };
    let bias = b.convert(bias, b.scalar_type(x))?;
    b.add(scaled, bias)
}

fn batch_norm(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let [x, given @ ..] = n.first::<5>()?;
    let (rank, momentum) = (b.rank(x), n.float("momentum", 0.9)?);
    let mut parameters = given;
    if n.flag("spatial", true)? && rank > 1 {
        for parameter in &mut parameters {
            *parameter = b.along_axis(*parameter, 1, rank)?;
        }
    }
    let mut running = Vec::new();
    if n.flag("training_mode", false)? {
        let (wide, axes) = (b.widen(x)?, (0..rank).filter(|&axis| axis != 1).collect::<Vec<_>>());
        parameters[2..].copy_from_slice(&b.moments(wide, &axes)?);
        for (&old, &new) in given[2..].iter().zip(&parameters[2..]) {
            let new = b.reshape(new, &b.shape(old))?;
            let new = b.convert(new, b.scalar_type(old))?;
            let (kept, added) = (b.scale(old, momentum)?, b.scale(new, 1.0 - momentum)?);
            running.push(b.add(kept, added)?);
        }
    }
    Ok([vec![b.batch_norm(x, parameters, epsilon(n)?)?], running].concat())
}

fn instance_norm(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let normalized = b.layer_norm(x, &(2..b.rank(x)).collect::<Vec<_>>(), epsilon(n)?)?;
    scale_channels(b, n, normalized, &Dim::ONE)
}

fn group_norm(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, groups) = (n.input(0)?, Dim::from(n.required("num_groups", Node::count)?));
    let (wide, _) = stashed(b, n, x)?;
    let normalized = b.group_norm(wide, &groups, epsilon(n)?)?;
    // Before opset 21 there was a scale for each group, and since then one for each channel.
    let is_per_group = n.opset < 21 && b.shape(n.input(1)?) != [b.extent(x, 1)?];
    let repeats = if is_per_group { b.extent(x, 1)? / groups } else { Dim::ONE };
    let y = scale_channels(b, n, normalized, &repeats)?;
    b.convert(y, b.scalar_type(x))
}

/// Applies the node's scale and bias, each element of which serves `repeats` channels.
fn scale_channels(b: &mut Builder, n: &Node, x: Value, repeats: &Dim) -> Result<Value> {
    let [scale, bias] = [1, 2].map(|position| {
        let repeated = b.repeat_each(n.input(position)?, 0, repeats)?;
        b.along_axis(repeated, 1, b.rank(x))
    });
    scale_and_shift(b, x, scale?, Some(bias?))
}

fn local_response_norm(b: &mut Builder, n: &Node) -> Result<Value> {
    let constants = [n.float("alpha", 1e-4)?, n.float("beta", 0.75)?, n.float("bias", 1.0)?];
    b.local_response_norm(n.input(0)?, n.required("size", Node::count)?, constants)
}

fn lp_normalization(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let norm = b.lp_norm(x, &[n.axis(b, x, -1)?], super::pooling::order(n)?)?;
    let (is_zero, one) = (b.map_with(MapFn::Eq, norm, 0)?, b.scalar_like(x, 1)?);
    let divisor = b.select(is_zero, one, norm)?;
    b.div(x, divisor)
}

fn mean_variance_normalization(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let listed = n.ints("axes")?.unwrap_or(vec![0, 2, 3]);
    let axes =
        if listed.is_empty() { (0..b.rank(x)).collect() } else { axis_set(&listed, b.rank(x))? };
    let [mean, variance] = b.moments(x, &axes)?;
    let (centred, deviation) = (b.sub(x, mean)?, b.sqrt(variance)?);
    let divisor = b.affine(deviation, 1.0, n.float("epsilon", 1e-9)?)?;
    b.div(centred, divisor)
}
