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
//! The sums are `f64`, so that their error doesn't grow with the number of blocks.

use graphc_ir::MapFn;
use graphc_tensor::ScalarType::{F32, F64};

use super::attention::{Attention, BlockNests, reduction};
use super::draft::{Draft, Temporary};
use super::row_blocks::{in_row_blocks, in_serial_blocks, stages};
use crate::flat::FlatNest;
use crate::tree::{Node, Tree};

/// The whole kernel. Keys that fit in one block take the plain softmax.
pub(super) fn nodes(tree: &mut Tree, attention: &Attention) -> Vec<Node> {
    let &Attention { kernel, softmax, peak, total, output, ref peaks, .. } = attention;
    let [sums, totals, decay] = [(F64, output), (F64, total), (F32, peak)]
        .map(|(ty, nest)| attention.temporary(tree, ty, nest));
    let nests = BlockNests {
        peak: raised(peak, peaks, &decay),
        total: added(total, &totals, &decay),
        output: added(output, &sums, &decay),
    };
    let (start, finish) =
        (attention.start([peaks, &totals, &sums]), attention.finish(&totals, &sums));
    in_row_blocks(&mut tree.indices, kernel, &[], &mut |indices, rows| {
        let plain = attention.plain(indices, rows);
        let blocks =
            in_serial_blocks(indices, (&softmax.keys, softmax.block), &mut |indices, keys| {
                attention.block(indices, &nests, rows, &keys[0])
            });
        let running = [stages(&start, rows, indices), blocks, stages(&finish, rows, indices)];
        attention.by_length(plain, running.concat())
    })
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
