//! ONNX Runtime's fused activations, norms and embeddings.

use graphc_ir::{Builder, Combine, MapFn, Result, Value};
use graphc_tensor::ScalarType::{F32, I32};

use super::normalization::{Centre, normalize, scale_and_shift};
use super::scalar;
use crate::Operator;
use crate::import::Node;
use crate::registry::{MICROSOFT, many, widening};

pub(super) const OPERATORS: &[Operator] = &[
    widening("BiasGelu", "", |b, n| biased(b, n, Builder::gelu)).of(MICROSOFT),
    many("EmbedLayerNormalization", "epsilon mask_index_type", embed_layer_norm).of(MICROSOFT),
    widening("FastGelu", "", |b, n| biased(b, n, Builder::gelu_tanh)).of(MICROSOFT),
    widening("Gelu", "", |b, n| b.gelu(n.input(0)?)).of(MICROSOFT),
    many("QEmbedLayerNormalization", "epsilon", quantized_embed_layer_norm).of(MICROSOFT),
    widening("QuickGelu", "alpha", |b, n| b.swish(n.input(0)?, n.float("alpha", 1.702)?))
        .of(MICROSOFT),
    many("SkipLayerNormalization", "epsilon", |b, n| skip_layer_norm(b, n, Centre::Mean))
        .of(MICROSOFT),
    many("SkipSimplifiedLayerNormalization", "epsilon", |b, n| skip_layer_norm(b, n, Centre::Zero))
        .of(MICROSOFT),
];

const EPSILON: f32 = 1e-12;

fn biased(
    b: &mut Builder,
    n: &Node,
    activation: fn(&mut Builder, Value) -> Result<Value>,
) -> Result<Value> {
    let sum = sum(b, n.input(0)?, [n.optional(1)?])?;
    activation(b, sum)
}

/// `first` plus those of `others` that are there, in `f32` at least.
pub(super) fn sum<const COUNT: usize>(
    b: &mut Builder,
    first: Value,
    others: [Option<Value>; COUNT],
) -> Result<Value> {
    let first = b.widen(first)?;
    others.into_iter().flatten().try_fold(first, |sum, term| {
        let term = b.widen(term)?;
        b.add(sum, term)
    })
}

/// The result, the mean, the inverse of the spread, and the sum that was normalised.
fn skip_layer_norm(b: &mut Builder, n: &Node, centre: Centre) -> Result<Vec<Value>> {
    let [x, skip, scale] = n.first()?;
    let (shift, bias) = if centre == Centre::Mean {
        (n.optional(3)?, n.optional(4)?)
    } else {
        (None, n.optional(3)?)
    };
    let (total, last) = (sum(b, x, [Some(skip), bias])?, b.axis(x, -1)?);
    let (normalized, mut statistics) =
        normalize(b, total, &[last], centre, n.float("epsilon", EPSILON)?)?;
    if centre == Centre::Zero {
        statistics.insert(0, b.filled(b.scalar_type(total), &b.shape(statistics[0]), 0)?);
    }
    let (y, ty) = (scale_and_shift(b, normalized, scale, shift)?, b.scalar_type(x));
    Ok(vec![b.convert(y, ty)?, statistics[0], statistics[1], b.convert(total, ty)?])
}

fn embed_layer_norm(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    // The type only says whether the second output is used.
    n.ignore("mask_index_type");
    embed(b, n, n.optional(8)?, |_, part, _| Ok(part))
}

/// The three tables, the scale and the shift are bytes. Their own scales come six inputs later, and
/// their zero points five after those.
fn quantized_embed_layer_norm(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    embed(b, n, None, |b, part, position| {
        let [scale, zero_point] = [6, 11].map(|offset| scalar(b, n.input(position + offset)?));
        b.dequantize(part, scale?, Some(zero_point?), F32)
    })
}

/// The result, the number of ones in each sequence's mask, and the embeddings' sum. `real` gives
/// the values of a part of the input at a position.
fn embed(
    b: &mut Builder,
    n: &Node,
    positions: Option<Value>,
    real: impl Fn(&mut Builder, Value, usize) -> Result<Value>,
) -> Result<Vec<Value>> {
    let tokens = n.input(0)?;
    let [batch, length] = b.extents(tokens)?;
    // Without segments, every token has the table's first row.
    let segments = n.optional(1)?.map_or_else(|| b.scalar(I32, 0), Ok)?;
    let mut rows = |position: usize, indices: Option<Value>| {
        let rows = match indices {
            Some(indices) => b.gather(n.input(position)?, 0, &[indices])?,
            None => b.slice(n.input(position)?, 0, 0, &length)?,
        };
        real(b, rows, position)
    };
    let (words, places) = (rows(2, Some(tokens))?, rows(3, positions)?);
    let segments = n.optional(4)?.map(|_| rows(4, Some(segments))).transpose()?;
    let (total, ty) = (sum(b, words, [Some(places), segments])?, b.scalar_type(words));
    let normalized = b.layer_norm(total, &[2], n.float("epsilon", EPSILON)?)?;
    let (scale, shift) = (real(b, n.input(5)?, 5)?, real(b, n.input(6)?, 6)?);
    let y = scale_and_shift(b, normalized, scale, Some(shift))?;
    let kept = match n.optional(7)? {
        Some(mask) => {
            let is_one = b.map_with(MapFn::Eq, mask, 1)?;
            let ones = b.cast(is_one, I32)?;
            b.reduce(Combine::Sum, ones, &[1])?
        }
        None => b.filled(I32, std::slice::from_ref(&batch), 0)?,
    };
    Ok(vec![b.convert(y, ty)?, b.reshape(kept, &[batch])?, b.convert(total, ty)?])
}
