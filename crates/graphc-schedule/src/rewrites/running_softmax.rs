//! Attention with a running softmax, which stores no row of scores.
//!
//! The keys are taken a block at a time. Each query carries a tuple from block to block: the largest
//! score so far, the sum of the weights relative to that, and the weighted sum of the values.
//!
//! ```text
//! peak'  = max(peak, max(scores))        decay   = exp(peak - peak')
//! total' = total · decay + Σ weights     weights = exp(scores - peak')
//! sums'  = sums · decay + weights @ values
//! ```
//!
//! The peak starts at the least finite number and not at -∞, so that a block of nothing but -∞ gives
//! weights of 0 and not NaN. The sums are `f64`, so that their error doesn't grow with the number of
//! blocks.

use graphc_ir::MapFn;
use graphc_tensor::ScalarType::{F32, F64, I32};
use graphc_tensor::{Dim, Symbol};

use super::draft::{Draft, Temporary};
use super::masks;
use super::row_blocks::{Block, in_serial_blocks, stage};
use crate::flat::{FlatKernel, FlatNest, IndexPool};
use crate::fused::{Expr, ExprId, RunningSoftmax, extent};
use crate::tree::{Node, Tree};

/// The nests of a kernel with a running softmax, for any block of its rows.
pub(super) struct Attention<'a> {
    kernel: &'a FlatKernel,
    softmax: &'a RunningSoftmax,
    /// The axis of the keys in the product with the values.
    output_keys: Symbol,
    before: Vec<FlatNest>,
    /// For each block of keys: the scores, the peak, the weights and their total.
    weighing: Vec<FlatNest>,
    /// For each block of keys, last: the product with the values.
    summing: FlatNest,
    after: Vec<FlatNest>,
    /// Where a test of the mask leaves its answer.
    flag: Temporary,
}

impl<'a> Attention<'a> {
    pub(super) fn new(
        tree: &mut Tree,
        kernel: &'a FlatKernel,
        softmax: &'a RunningSoftmax,
    ) -> Self {
        let (scoring, [peak, weights, total, shares, output]) =
            kernel.nests.split_last_chunk().expect("a running softmax has these nests");
        let rows = &peak.axes;
        let row = (Dim::from(&rows[rows.len() - 1]) % kernel.block, kernel.block.into());
        let features =
            output.axes[rows.len()..].iter().map(|axis| (axis.into(), extent(axis).clone()));
        let sums =
            tree.temporary(F64, &[row.clone()].into_iter().chain(features).collect::<Vec<_>>());
        let [totals, decay] = [F64, F32].map(|ty| tree.temporary(ty, std::slice::from_ref(&row)));
        let peaks = Temporary { element: peak.stores[0].0.clone(), ty: F32 };

        let before = vec![
            Draft::filling(rows, &peaks, f32::MIN),
            Draft::filling(rows, &totals, 0.0),
            Draft::filling(&output.axes, &sums, 0.0),
        ];
        let running =
            [raised(peak, &peaks, &decay), weights.clone(), added(total, &totals, &decay)];
        // The product reads the weights in place of the shares. Both have one shape.
        let mut summing = added(output, &sums, &decay);
        for (expr, _) in &mut summing.exprs {
            if let Expr::Load(load) = expr
                && load.buffer == shares.stores[0].0.buffer
            {
                load.buffer = weights.stores[0].0.buffer;
            }
        }
        let after = vec![
            Draft::epilogue(total, |draft| rounded(draft, &totals)),
            Draft::epilogue(output, |draft| normalised(draft, (shares, softmax), &sums, &totals)),
        ];
        let (output_keys, flag) = (output.inner_axes()[0].clone(), tree.temporary(I32, &[]));
        let weighing = scoring.iter().cloned().chain(running).collect();
        Self { kernel, softmax, output_keys, before, weighing, summing, after, flag }
    }

    /// What is done for one block of rows. Keys that fit in one block take the plain softmax.
    pub(super) fn nodes(&self, indices: &mut IndexPool, rows: &[Block]) -> Vec<Node> {
        let RunningSoftmax { keys, block, .. } = self.softmax;
        let all =
            Block { axis: keys.clone(), start: Dim::ZERO, count: extent(keys).lesser(*block) };
        let (output, others) = self.kernel.nests.split_last().expect("a kernel has a nest");
        let plain = self.stages(indices, (others, output), rows, &all);

        let blocks = in_serial_blocks(indices, (keys, *block), &mut |indices, keys| {
            let body = self.stages(indices, (&self.weighing, &self.summing), rows, &keys[0]);
            let scores = &self.weighing[self.weighing.len() - 4];
            masks::unless_hidden(indices, (scores, self.kernel), (rows, &keys[0]), &self.flag, body)
        });
        let mut whole = |nests: &[FlatNest]| -> Vec<_> {
            nests.iter().map(|nest| stage(nest, rows, indices)).collect()
        };
        let running = [whole(&self.before), blocks, whole(&self.after)].concat();
        Node::choice((extent(keys).clone(), (block + 1).into()), plain, running)
    }

    /// `nests` and then `product`, on one block of rows and one of keys.
    fn stages(
        &self,
        indices: &mut IndexPool,
        (nests, product): (&[FlatNest], &FlatNest),
        rows: &[Block],
        keys: &Block,
    ) -> Vec<Node> {
        let axes =
            nests.iter().map(|nest| (nest, &keys.axis)).chain([(product, &self.output_keys)]);
        let part = |(nest, axis): (_, &Symbol)| {
            stage(nest, &[rows, &[Block { axis: axis.clone(), ..keys.clone() }]].concat(), indices)
        };
        axes.map(part).collect()
    }
}

/// The reduction of `nest`, copied into `draft`.
fn reduction(draft: &mut Draft, nest: &FlatNest) -> ExprId {
    let (id, ..) = nest.reduction().expect("the nest reduces along the keys");
    draft.copy(nest, id, &mut Default::default())
}

/// Raises the peaks to those of a block, and stores by how much that lowers the earlier weights.
fn raised(peak: &FlatNest, peaks: &Temporary, decay: &Temporary) -> FlatNest {
    let mut draft = Draft::over(&peak.axes);
    let (old, own) = (draft.load(peaks), reduction(&mut draft, peak));
    let new = draft.map(MapFn::Max, [old, own]);
    let drop = draft.map(MapFn::Sub, [old, new]);
    let factor = draft.map(MapFn::Exp, [drop]);
    draft.storing([(&peaks.element, new), (&decay.element, factor)])
}

/// `sums = sums · decay + the reduction of nest`.
fn added(nest: &FlatNest, sums: &Temporary, decay: &Temporary) -> FlatNest {
    let mut draft = Draft::over(&nest.axes);
    let parts = [draft.load(sums), draft.load(decay), reduction(&mut draft, nest)];
    let [old, decay, own] = parts.map(|part| draft.cast(part, F64));
    let kept = draft.map(MapFn::Mul, [old, decay]);
    let new = draft.map(MapFn::Add, [kept, own]);
    draft.storing([(&sums.element, new)])
}

fn rounded(draft: &mut Draft, sums: &Temporary) -> ExprId {
    let wide = draft.load(sums);
    draft.cast(wide, F32)
}

/// The sums, scaled as the plain softmax scales each weight.
fn normalised(
    draft: &mut Draft,
    (shares, softmax): (&FlatNest, &RunningSoftmax),
    sums: &Temporary,
    totals: &Temporary,
) -> ExprId {
    let mut scaled = |sums: &Temporary| {
        let (weight, sum) = (shares.operands(softmax.share)[0], rounded(draft, sums));
        draft.copy(shares, softmax.share, &mut [(weight, sum)].into_iter().collect())
    };
    let result = scaled(sums);
    if !softmax.zeroes_nan {
        return result;
    }
    // The shares of a row are all NaN or none is, so their total tells.
    let whole = scaled(totals);
    let (is_nan, zero) = (draft.map(MapFn::Ne, [whole, whole]), draft.number(F32, 0.0));
    draft.map(MapFn::Select, [is_nan, zero, result])
}
