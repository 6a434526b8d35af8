//! Losses.

use graphc_ir::{Builder, Combine, MapFn, Result, Value};
use graphc_tensor::ScalarType;

use super::scalar;
use crate::Operator;
use crate::import::Node;
use crate::registry::{many, widening};

pub(super) const OPERATORS: &[Operator] = &[
    widening("NegativeLogLikelihoodLoss", "ignore_index reduction=mean|sum|none", |b, n| {
        loss(b, n, n.input(0)?)
    }),
    many("SoftmaxCrossEntropyLoss", "ignore_index reduction=mean|sum|none", cross_entropy),
];

#[derive(Clone, Copy, PartialEq)]
enum Reduction {
    Mean,
    Sum,
    None,
}

fn cross_entropy(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let scores = n.input(0)?;
    let wide = b.widen(scores)?;
    let logarithms = b.log_softmax(wide, 1)?;
    let results = [loss(b, n, logarithms)?, logarithms];
    results.into_iter().map(|result| b.convert(result, b.scalar_type(scores))).collect()
}

/// The loss for the node's targets and weights, given the logarithm of each class's probability.
fn loss(b: &mut Builder, n: &Node, logarithms: Value) -> Result<Value> {
    let (ty, targets) = (b.scalar_type(logarithms), b.convert(n.input(1)?, ScalarType::I64)?);
    let counts = match n.maybe_int("ignore_index")? {
        Some(ignored) => b.map_with(MapFn::Ne, targets, ignored)?,
        None => b.filled(ScalarType::Bool, &b.shape(targets), true)?,
    };
    let (first, zero) = (b.scalar_like(targets, 0)?, b.scalar(ty, 0)?);
    let targets = b.select(counts, targets, first)?;
    let weights = match n.optional(2)? {
        Some(weights) => b.gather(weights, 0, &[targets])?,
        None => b.scalar(ty, 1)?,
    };
    let (weights, targets) = (b.convert(weights, ty)?, b.unsqueeze(targets, &[1])?);
    let chosen = b.take_along(logarithms, 1, targets)?;
    let chosen = b.squeeze(chosen, &[1])?;
    let surprise = b.neg(chosen)?;
    let losses = b.mul(surprise, weights)?;
    let (losses, weights) = (b.select(counts, losses, zero)?, b.select(counts, weights, zero)?);
    let reductions =
        [("mean", Reduction::Mean), ("sum", Reduction::Sum), ("none", Reduction::None)];
    match n.choice("reduction", &reductions)? {
        Reduction::None => Ok(losses),
        Reduction::Sum => total(b, losses),
        Reduction::Mean => {
            let (sum, weight) = (total(b, losses)?, total(b, weights)?);
            b.div(sum, weight)
        }
    }
}

fn total(b: &mut Builder, x: Value) -> Result<Value> {
    let sum = b.reduce(Combine::Sum, x, &(0..b.rank(x)).collect::<Vec<_>>())?;
    scalar(b, sum)
}
