//! The two phases of attention whose [keys are split](crate::key_split).
//!
//! ```text
//! blocks:  peakᵇ = max(scores)      weights = exp(scores - peakᵇ)
//!          totalᵇ = Σ weights       sumsᵇ = weights @ values
//! merge:   peak = max(peakᵇ)        decayᵇ = exp(peakᵇ - peak)
//!          total = Σ totalᵇ · decayᵇ     sums = Σ sumsᵇ · decayᵇ
//! ```

use graphc_ir::{Combine, MapFn};
use graphc_tensor::ScalarType::F32;
use graphc_tensor::Symbol;

use super::attention::{Attention, BlockNests, reduction};
use super::draft::{Draft, Temporary};
use super::row_blocks::{Block, in_row_blocks, stages};
use crate::flat::FlatNest;
use crate::fused::SoftmaxWeights;
use crate::key_split::{KeySplit, Phase, Record, Records};
use crate::tree::{Node, Tree};

/// The whole kernel, for one phase.
pub(super) fn nodes(tree: &mut Tree, attention: &Attention, split: KeySplit) -> Vec<Node> {
    let records = Records::of(attention.kernel).expect("the kernel's keys have been split");
    let block = tree.indices.fresh(&records.blocks);
    let Record { peak, total, sum } = records.at(split.buffer, &block);
    let record = [peak, total, sum].map(|element| Temporary { element, ty: F32 });
    match split.phase {
        Phase::Blocks => write_records(tree, attention, (&record, &block)),
        Phase::Merge => merge_records(tree, attention, (&record, &block)),
    }
}

fn write_records(
    tree: &mut Tree,
    attention: &Attention,
    ([peak, total, sum], block): (&[Temporary; 3], &Symbol),
) -> Vec<Node> {
    let Attention { kernel, softmax, .. } = attention;
    let recorded = |nest: &FlatNest, to: &Temporary| {
        let mut draft = Draft::over(&nest.axes);
        let own = reduction(&mut draft, nest);
        draft.storing([(&to.element, own)])
    };
    let mut draft = Draft::over(&attention.peak.axes);
    let parts = [draft.number(F32, f32::MIN), reduction(&mut draft, attention.peak)];
    let raised = draft.map(MapFn::Max, parts);
    let nests = BlockNests {
        peak: draft.storing([(&attention.peaks.element, raised), (&peak.element, raised)]),
        total: recorded(attention.total, total),
        output: recorded(attention.output, sum),
    };
    // This stays the record of a block that a mask hides.
    let empty = attention.start([peak, total, sum]);

    let plain = in_row_blocks(&mut tree.indices, kernel, &[], &mut |indices, rows| {
        attention.plain(indices, rows)
    });
    let keys = [(&softmax.keys, softmax.block)];
    let blocks = in_row_blocks(&mut tree.indices, kernel, &keys, &mut |indices, blocks| {
        let (rows, keys) = (&blocks[..kernel.shared], &blocks[kernel.shared]);
        let own =
            Block { axis: block.clone(), start: &keys.start / softmax.block, count: 1.into() };
        let rows = [rows, &[own]].concat();
        [stages(&empty, &rows, indices), attention.block(indices, &nests, &rows, keys)].concat()
    });
    attention.by_length(plain, blocks)
}

fn merge_records(
    tree: &mut Tree,
    attention: &Attention,
    ([peak, total, sum], block): (&[Temporary; 3], &Symbol),
) -> Vec<Node> {
    let (rows, block) = (&attention.peak.axes, std::slice::from_ref(block));
    let mut draft = Draft::over(rows);
    let own = draft.load(peak);
    let largest = draft.reduce(Combine::Max, block.into(), own);
    let largest = draft.storing([(&attention.peaks.element, largest)]);

    // Each block's decay takes the place of its peak.
    let mut draft = Draft::over(&[rows, block].concat());
    let peaks = [draft.load(peak), draft.load(&attention.peaks)];
    let drop = draft.map(MapFn::Sub, peaks);
    let decay = draft.map(MapFn::Exp, [drop]);
    let decays = FlatNest {
        softmax_weights: Some(SoftmaxWeights::Normal),
        ..draft.storing([(&peak.element, decay)])
    };

    let merged = |nest: &FlatNest, own: &Temporary, all: &Temporary| {
        let mut draft = Draft::over(&nest.axes);
        let factors = [draft.load(peak), draft.load(own)];
        let term = draft.map(MapFn::Mul, factors);
        let result = draft.reduce(Combine::Sum, block.into(), term);
        draft.storing([(&all.element, result)])
    };
    let [totals, sums] =
        [attention.total, attention.output].map(|nest| attention.temporary(tree, F32, nest));
    let mut nests = vec![largest, decays];
    nests.extend([merged(attention.total, total, &totals), merged(attention.output, sum, &sums)]);
    nests.extend(attention.finish(&totals, &sums));
    in_row_blocks(&mut tree.indices, attention.kernel, &[], &mut |indices, rows| {
        stages(&nests, rows, indices)
    })
}
