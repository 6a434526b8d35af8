//! What the forms of attention over blocks of keys have in common: [`running_softmax`](super::running_softmax)
//! takes the blocks in turn, and [`split_keys`](super::split_keys) lets threads share them.
//!
//! A peak starts at the least finite number and not at -∞, so that a block of nothing but -∞ gives
//! weights of 0 and not NaN.

use graphc_ir::MapFn;
use graphc_tensor::ScalarType::{self, F32, I32};
use graphc_tensor::{Dim, Symbol};

use super::draft::{Draft, Temporary};
use super::masks;
use super::row_blocks::{Block, stage};
use crate::flat::{FlatKernel, FlatNest, IndexPool};
use crate::fused::{Expr, ExprId, RunningSoftmax, extent};
use crate::tree::{Node, Tree};

/// The nests of a kernel with a [`RunningSoftmax`], by their roles.
pub(super) struct Attention<'a> {
    pub(super) kernel: &'a FlatKernel,
    pub(super) softmax: &'a RunningSoftmax,
    scoring: &'a [FlatNest],
    pub(super) peak: &'a FlatNest,
    weights: &'a FlatNest,
    pub(super) total: &'a FlatNest,
    shares: &'a FlatNest,
    pub(super) output: &'a FlatNest,
    /// Where the nest of the weights finds each row's peak.
    pub(super) peaks: Temporary,
    /// Where a test of the mask leaves its answer.
    flag: Temporary,
}

/// The nests that take the place of a softmax's own, on one block of keys.
pub(super) struct BlockNests {
    pub(super) peak: FlatNest,
    pub(super) total: FlatNest,
    pub(super) output: FlatNest,
}

impl<'a> Attention<'a> {
    pub(super) fn new(
        tree: &mut Tree,
        kernel: &'a FlatKernel,
        softmax: &'a RunningSoftmax,
    ) -> Self {
        let (scoring, [peak, weights, total, shares, output]) =
            kernel.nests.split_last_chunk().expect("a running softmax has these nests");
        let peaks = Temporary { element: peak.stores[0].0.clone(), ty: F32 };
        let flag = tree.temporary(I32, &[]);
        Self { kernel, softmax, scoring, peak, weights, total, shares, output, peaks, flag }
    }

    /// Room for a value at each point of `nest`, in one block of rows.
    pub(super) fn temporary(&self, tree: &mut Tree, ty: ScalarType, nest: &FlatNest) -> Temporary {
        let (rows, features) = nest.axes.split_at(self.kernel.shared);
        let row = (Dim::from(&rows[rows.len() - 1]) % self.kernel.block, self.kernel.block.into());
        let features = features.iter().map(|axis| (axis.into(), extent(axis).clone()));
        tree.temporary(ty, &[row].into_iter().chain(features).collect::<Vec<_>>())
    }

    /// The nests that give a row the state of having seen no key.
    pub(super) fn start(&self, [peaks, totals, sums]: [&Temporary; 3]) -> [FlatNest; 3] {
        [
            Draft::filling(&self.peak.axes, peaks, f32::MIN),
            Draft::filling(&self.total.axes, totals, 0.0),
            Draft::filling(&self.output.axes, sums, 0.0),
        ]
    }

    /// `one_block` if the keys fit in one, and else `several`.
    pub(super) fn by_length(&self, one_block: Vec<Node>, several: Vec<Node>) -> Vec<Node> {
        let RunningSoftmax { keys, block, .. } = self.softmax;
        Node::choice((extent(keys).clone(), (block + 1).into()), one_block, several)
    }

    /// The plain softmax for one block of rows, if the keys fit in one block.
    pub(super) fn plain(&self, indices: &mut IndexPool, rows: &[Block]) -> Vec<Node> {
        let RunningSoftmax { keys, block, .. } = self.softmax;
        let all =
            Block { axis: keys.clone(), start: Dim::ZERO, count: extent(keys).lesser(*block) };
        let others = &self.kernel.nests[..self.kernel.nests.len() - 1];
        self.stages(indices, (others.iter(), self.output), rows, &all)
    }

    /// The work on one block of rows and one of `keys`, unless a mask hides them all.
    pub(super) fn block(
        &self,
        indices: &mut IndexPool,
        nests: &BlockNests,
        rows: &[Block],
        keys: &Block,
    ) -> Vec<Node> {
        // The product reads the weights in place of the shares. Both have one shape.
        let mut product = nests.output.clone();
        for (expr, _) in &mut product.exprs {
            if let Expr::Load(load) = expr
                && load.buffer == self.shares.stores[0].0.buffer
            {
                load.buffer = self.weights.stores[0].0.buffer;
            }
        }
        let weighing = self.scoring.iter().chain([&nests.peak, self.weights, &nests.total]);
        let body = self.stages(indices, (weighing, &product), rows, keys);
        let scores = &self.scoring[self.scoring.len() - 1];
        masks::unless_hidden(indices, (scores, self.kernel), (rows, keys), &self.flag, body)
    }

    /// The nests that store the results, given the `totals` and the `sums` of all keys.
    pub(super) fn finish(&self, totals: &Temporary, sums: &Temporary) -> [FlatNest; 2] {
        [
            Draft::epilogue(self.total, |draft| rounded(draft, totals)),
            Draft::epilogue(self.output, |draft| self.normalised(draft, totals, sums)),
        ]
    }

    /// `nests` and then `product`, on one block of rows and one of keys.
    fn stages<'b>(
        &self,
        indices: &mut IndexPool,
        (nests, product): (impl Iterator<Item = &'b FlatNest>, &'b FlatNest),
        rows: &[Block],
        keys: &Block,
    ) -> Vec<Node> {
        let axes =
            nests.map(|nest| (nest, &keys.axis)).chain([(product, &self.output.inner_axes()[0])]);
        let part = |(nest, axis): (_, &Symbol)| {
            stage(nest, &[rows, &[Block { axis: axis.clone(), ..keys.clone() }]].concat(), indices)
        };
        axes.map(part).collect()
    }

    /// The sums, scaled as the plain softmax scales each weight.
    fn normalised(&self, draft: &mut Draft, totals: &Temporary, sums: &Temporary) -> ExprId {
        let (shares, share) = (self.shares, self.softmax.share);
        let mut scaled = |sums: &Temporary| {
            let (weight, sum) = (shares.operands(share)[0], rounded(draft, sums));
            draft.copy(shares, share, &mut [(weight, sum)].into_iter().collect())
        };
        let result = scaled(sums);
        if !self.softmax.zeroes_nan {
            return result;
        }
        // The shares of a row are all NaN or none is, so their total tells.
        let whole = scaled(totals);
        let (is_nan, zero) = (draft.map(MapFn::Ne, [whole, whole]), draft.number(F32, 0.0));
        draft.map(MapFn::Select, [is_nan, zero, result])
    }
}

/// The reduction of `nest`, copied into `draft`.
pub(super) fn reduction(draft: &mut Draft, nest: &FlatNest) -> ExprId {
    let (id, ..) = nest.reduction().expect("the nest reduces along the keys");
    draft.copy(nest, id, &mut Default::default())
}

fn rounded(draft: &mut Draft, sums: &Temporary) -> ExprId {
    let wide = draft.load(sums);
    draft.cast(wide, F32)
}
