//! ONNX Runtime's fused activations, norms and products.

use graphc_ir::{Builder, Combine, Result, Value};
use graphc_tensor::ScalarType::I32;

use super::normalization::{Centre, normalize, scale_and_shift};
use crate::Operator;
use crate::import::Node;
use crate::registry::{MICROSOFT, many, one, wide};

pub(super) const OPERATORS: &[Operator] = &[
    wide("BiasGelu", "", |b, n| biased(b, n, Builder::gelu)).of(MICROSOFT),
    many("EmbedLayerNormalization", "epsilon mask_index_type", embed_layer_norm).of(MICROSOFT),
    wide("FastGelu", "", |b, n| biased(b, n, Builder::gelu_tanh)).of(MICROSOFT),
    one("FusedMatMul", "alpha transA transB transBatchA transBatchB", fused_matmul).of(MICROSOFT),
    wide("Gelu", "", |b, n| b.gelu(n.input(0)?)).of(MICROSOFT),
    wide("QuickGelu", "alpha", |b, n| b.swish(n.input(0)?, n.float("alpha", 1.702)?)).of(MICROSOFT),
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
    Ok(vec![b.cast(y, ty)?, statistics[0], statistics[1], b.cast(total, ty)?])
}

/// The result, the number of tokens that the mask keeps in each sequence, and the embeddings' sum.
fn embed_layer_norm(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    // The type only says whether the second output is used.
    n.maybe_int("mask_index_type")?;
    let tokens = n.input(0)?;
    let [batch, length] = b.extents(tokens)?;
    let words = b.gather(n.input(2)?, 0, &[tokens])?;
    let places = match n.optional(8)? {
        Some(positions) => b.gather(n.input(3)?, 0, &[positions])?,
        None => b.slice(n.input(3)?, 0, 0, length)?,
    };
    let segments =
        n.optional(1)?.map(|segments| b.gather(n.input(4)?, 0, &[segments])).transpose()?;
    let (total, ty) = (sum(b, words, [Some(places), segments])?, b.scalar_type(words));
    let normalized = b.layer_norm(total, &[2], n.float("epsilon", EPSILON)?)?;
    let y = scale_and_shift(b, normalized, n.input(5)?, Some(n.input(6)?))?;
    let kept = match n.optional(7)? {
        Some(mask) => b.reduce(Combine::Sum, mask, &[1])?,
        None => b.filled(I32, std::slice::from_ref(&batch), 0)?,
    };
    Ok(vec![b.cast(y, ty)?, b.reshape(kept, &[batch])?, b.cast(total, ty)?])
}

fn fused_matmul(b: &mut Builder, n: &Node) -> Result<Value> {
    let mut operands: [_; 2] = n.first()?;
    for (x, names) in
        operands.iter_mut().zip([["transBatchA", "transA"], ["transBatchB", "transB"]])
    {
        let rank = b.rank(*x);
        if n.flag(names[0], false)? && rank > 2 {
            *x = b.move_axis(*x, 0, rank - 2)?;
        }
        if n.flag(names[1], false)? && rank > 1 {
            *x = b.swap_axes(*x, rank - 2, rank - 1)?;
        }
    }
    let product = b.matmul(operands[0], operands[1])?;
    b.scale(product, n.float("alpha", 1.0)?)
}
