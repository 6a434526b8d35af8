//! Combines the weights of the leaves that a row has reached into a score for each target.

use graphc_ir::{Builder, Combine, Result, Value};
use graphc_tensor::ScalarType::I32;

use super::forest::Forest;

/// The score of a target that no leaf names.
pub fn neutral(how: Combine) -> f64 {
    match how {
        Combine::Min => f64::INFINITY,
        Combine::Max => f64::NEG_INFINITY,
        _ => 0.0,
    }
}

/// Combines `weights` along axis 1, each into its target. The targets take the place of that axis.
pub fn by_target(
    b: &mut Builder,
    forest: &Forest,
    [weights, targets]: [Value; 2],
    how: Combine,
) -> Result<Value> {
    if forest.targets == 1 {
        return b.reduce(how, weights, &[1]);
    }
    let (weights, targets) = (b.unsqueeze(weights, &[1])?, b.unsqueeze(targets, &[1])?);
    let each = b.iota(I32, forest.targets)?;
    let each = b.along_axis(each, 1, b.rank(weights))?;
    let (is_own, nothing) = (b.eq(targets, each)?, b.scalar(forest.float, neutral(how))?);
    let own = b.select(is_own, weights, nothing)?;
    let combined = b.reduce(how, own, &[2])?;
    b.squeeze(combined, &[2])
}
