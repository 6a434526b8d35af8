//! ONNX Runtime's small fused steps around linear attention and shared experts.

use graphc_ir::{Builder, MapFn, Result, Value};

use crate::Operator;
use crate::import::Node;
use crate::registry::{MICROSOFT, many, one, widening};

pub(super) const OPERATORS: &[Operator] = &[
    one("GatedAdd", "", gated_add).of(MICROSOFT),
    widening("GatedRMSNorm", "activation=silu|swish|sigmoid epsilon", gated_norm).of(MICROSOFT),
    many("LinearAttentionGate", "", attention_gates).of(MICROSOFT),
];

fn gated_add(b: &mut Builder, n: &Node) -> Result<Value> {
    let [x, y, gate] = n.first()?;
    let gated = b.mul(y, gate)?;
    b.add(x, b.rounded(gated))
}

/// Each run of the last axis that is as long as the scale has a norm of its own.
fn gated_norm(b: &mut Builder, n: &Node) -> Result<Value> {
    let [x, scale, gate] = n.first()?;
    let (last, [width]) = (b.axis(x, -1)?, b.extents(scale)?);
    let heads = b.split_axis(x, last, b.extent(x, last)? / width)?;
    let normalized = b.rms_norm(heads, &[last + 1], n.float("epsilon", 1e-5)?)?;
    let scaled = b.mul(normalized, scale)?;
    let gate = b.reshape(gate, &b.shape(heads))?;
    let is_silu = n.choice("activation", &[("silu", true), ("swish", true), ("sigmoid", false)])?;
    let gate = if is_silu { b.silu(gate)? } else { b.map(MapFn::Sigmoid, &[gate])? };
    let gated = b.mul(scaled, gate)?;
    b.reshape(gated, &b.shape(x))
}

/// The logarithm of the decay, and the rate of the update.
fn attention_gates(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let [x, bias, scale] = n.first()?;
    let decay = b.at_full_precision(x, |b, x| {
        let biased = b.add(x, bias)?;
        let positive = b.softplus(biased)?;
        b.mul(positive, scale)
    })?;
    let rate = n.optional(3)?.map(|rate| b.map(MapFn::Sigmoid, &[rate])).transpose()?;
    Ok([decay].into_iter().chain(rate).collect())
}
