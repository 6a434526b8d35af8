//! From a model's raw scores to its results.

use graphc_ir::{Builder, Combine, MapFn, Result, Value, ensure};
use graphc_tensor::ScalarType;

use super::list;
use crate::import::Node;

/// A model's `post_transform`.
#[derive(Clone, Copy, PartialEq)]
pub enum Transform {
    None,
    Softmax,
    Logistic,
    /// A softmax in which zeros stay zeros.
    SoftmaxZero,
    Probit,
}

/// In the order of the numbers that `TreeEnsemble` gives them.
pub const TRANSFORMS: [(&str, Transform); 5] = [
    ("NONE", Transform::None),
    ("SOFTMAX", Transform::Softmax),
    ("LOGISTIC", Transform::Logistic),
    ("SOFTMAX_ZERO", Transform::SoftmaxZero),
    ("PROBIT", Transform::Probit),
];

/// Up to this magnitude, ONNX's reference takes a score for zero.
const ZERO_SCORE: f64 = 1e-7;

impl Transform {
    pub fn of(n: &Node) -> Result<Self> {
        n.choice("post_transform", &TRANSFORMS)
    }

    /// `scores` has a column for each class or target.
    pub fn apply(self, b: &mut Builder, scores: Value) -> Result<Value> {
        match self {
            Self::None => Ok(scores),
            Self::Softmax => b.softmax(scores, 1),
            Self::Logistic => b.sigmoid(scores),
            Self::SoftmaxZero => {
                let magnitudes = b.abs(scores)?;
                let is_zero = b.map_with(MapFn::Le, magnitudes, ZERO_SCORE)?;
                let excluded = b.scalar_like(scores, f64::NEG_INFINITY)?;
                let scores = b.select(is_zero, excluded, scores)?;
                b.softmax(scores, 1)
            }
            Self::Probit => probit(b, scores),
        }
    }

    /// The results for both classes, from one column of scores for the second.
    pub fn apply_to_pair(self, b: &mut Builder, second: Value, is_share: bool) -> Result<Value> {
        let total = is_share && matches!(self, Self::None | Self::Probit);
        let first = b.affine(second, -1.0, f64::from(total))?;
        let both = b.concat(&[first, second], 1)?;
        self.apply(b, both)
    }
}

/// The normal quantile, by Winitzki's approximation of the inverse of `erf`. ONNX's reference and
/// ONNX Runtime both use that, although it is good to three digits only.
fn probit(b: &mut Builder, p: Value) -> Result<Value> {
    const A: f64 = 0.147;
    let x = b.affine(p, 2.0, -1.0)?;
    let (below, above) = (b.affine(x, -1.0, 1.0)?, b.affine(x, 1.0, 1.0)?);
    let product = b.mul(below, above)?;
    let log = b.log(product)?;
    let shifted = b.affine(log, 0.5, 2.0 / (std::f64::consts::PI * A))?;
    let (square, excess) = (b.mul(shifted, shifted)?, b.scale(log, -1.0 / A)?);
    let sum = b.add(square, excess)?;
    let root = b.sqrt(sum)?;
    let difference = b.sub(root, shifted)?;
    let doubled = b.scale(difference, 2.0)?;
    let (magnitude, sign) = (b.sqrt(doubled)?, b.sign(x)?);
    b.mul(magnitude, sign)
}

/// A classifier's labels.
pub struct Classes(Vec<i64>);

impl Classes {
    pub fn of(n: &Node, attribute: &str) -> Result<Self> {
        let labels = n.required(attribute, Node::ints)?;
        ensure!(!labels.is_empty(), "there are no classes");
        Ok(Self(labels))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// For each row, the label of the first column with the greatest score.
    pub fn best(&self, b: &mut Builder, scores: Value) -> Result<Value> {
        let (columns, classes) = (b.extent(scores, 1)?, self.count());
        ensure!(columns == classes as i64, "there are {columns} scores for {classes} classes");
        let best = b.arg_extreme(Combine::Max, scores, 1, false)?;
        self.label(b, best)
    }

    /// For each row of one score, the second label if that is above `threshold`, and else the first.
    pub fn decide(&self, b: &mut Builder, scores: Value, threshold: f64) -> Result<Value> {
        let threshold = b.scalar_like(scores, threshold)?;
        let is_second = b.lt(threshold, scores)?;
        let class = b.cast(is_second, ScalarType::I32)?;
        self.label(b, class)
    }

    fn label(&self, b: &mut Builder, class: Value) -> Result<Value> {
        let (labels, class) = (list(b, ScalarType::I64, self.0.clone())?, b.squeeze(class, &[1])?);
        b.gather(labels, 0, &[class])
    }
}
