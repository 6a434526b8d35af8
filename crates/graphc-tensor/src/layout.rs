use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Dim;

/// One axis cut into blocks of adjacent elements.
///
/// That axis's stride runs from block to block, so with `d` for `dimension` and `f` for `factor`
/// an element lies at `(i[d] / f) * stride[d] + i[d] % f + Σ i[k] * stride[k]` over the other axes
/// `k`. The factor need not divide the axis: whole blocks are allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InterleaveLayout {
    /// The axis that is cut.
    pub dimension: usize,
    /// The elements in one block.
    pub factor: usize,
}

/// A dense arrangement of elements in memory, for any sizes of the axes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    /// Every axis once, from the largest stride to the smallest.
    pub order: Vec<usize>,
    /// The axis, if any, whose blocks lie innermost.
    pub interleave: Option<InterleaveLayout>,
}

impl Layout {
    /// The last axis innermost, the first outermost.
    pub fn row_major(rank: usize) -> Self {
        Self::ordered((0..rank).collect())
    }

    /// The axes in this order, outermost first, with no interleave.
    pub fn ordered(order: Vec<usize>) -> Self {
        Self { order, interleave: None }
    }

    /// Whether this is [`Layout::row_major`].
    pub fn is_row_major(&self) -> bool {
        self.interleave.is_none() && self.order.is_sorted()
    }

    /// Whether the layout is well formed for an array of this rank.
    pub fn fits_rank(&self, rank: usize) -> bool {
        let whole = |cut: InterleaveLayout| cut.dimension < rank && cut.factor > 0;
        self.order.len() == rank
            && (0..rank).all(|axis| self.order.contains(&axis))
            && self.interleave.is_none_or(whole)
    }

    /// Each axis's stride, and the elements that the whole array spans.
    pub fn strides(&self, shape: &[Dim]) -> (Vec<Dim>, Dim) {
        let mut strides = vec![Dim::ZERO; shape.len()];
        let mut span = Dim::from(self.interleave.map_or(1, |cut| cut.factor));
        for &axis in self.order.iter().rev() {
            strides[axis] = span.clone();
            span = match self.interleave {
                Some(cut) if cut.dimension == axis => span * shape[axis].div_ceil(cut.factor),
                _ => span * &shape[axis],
            };
        }
        (strides, span)
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "order {:?}", self.order)?;
        match self.interleave {
            Some(cut) => write!(f, ", axis {} in blocks of {}", cut.dimension, cut.factor),
            None => Ok(()),
        }
    }
}
