//! A schedule is a few rewrites of the loop tree, each with one purpose. [`Rewrite`] lists them.

mod attention;
mod block_products;
mod block_sums;
mod decode_panels;
mod dots;
mod draft;
mod masks;
mod parallelize;
mod partials;
mod peel_tails;
mod row_blocks;
mod running_softmax;
mod split_keys;
mod stage_operand;
mod straighten;
mod stream_rows;
mod tile;
mod versions;

use graphc_tensor::Symbol;

use crate::Target;
use crate::flat::{FlatKernel, FlatNest, IndexPool};
use crate::tree::{Node, Tree};

/// A rewrite of the loop tree. The order of the variants is the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Rewrite {
    /// Lets the nests of a kernel take turns on a few rows at a time. Attention also takes its keys
    /// in blocks, with a running softmax, and skips those that a mask hides. With few queries, threads
    /// share the blocks instead.
    RowBlocks,
    /// Fills a padded or rearranged operand a band at a time, in the scratch.
    StageOperand,
    /// Blocks a deep matrix product along its sum.
    BlockProducts,
    /// Merges and splits each nest's axes until its offsets are linear.
    Straighten,
    /// Dequantises a panel of weights once, in the scratch, if many rows read it.
    DecodePanels,
    /// Lets a reduction down the columns of a wide array read it row by row.
    StreamRows,
    /// Gives a product a version for a single row, or for a short inner axis of rows.
    Versions,
    /// Gives each nest its loops, in the best order, split for a register tile.
    Tile,
    /// Adds long sums in blocks, so that their error doesn't grow with their length.
    BlockSums,
    /// Lets threads share the outer loops.
    Parallelize,
    /// Gives the short last piece of each loop code of its own.
    PeelTails,
}

impl Rewrite {
    /// Every rewrite, in order.
    pub const ALL: &[Self] = &[
        Self::RowBlocks,
        Self::StageOperand,
        Self::BlockProducts,
        Self::Straighten,
        Self::DecodePanels,
        Self::StreamRows,
        Self::Versions,
        Self::Tile,
        Self::BlockSums,
        Self::Parallelize,
        Self::PeelTails,
    ];

    /// The rewrite that leaves a finished tree.
    pub const LAST: Self = Self::PeelTails;
}

/// The tree of `kernel` after all rewrites up to `last`. A debug build verifies a finished one.
pub fn schedule(kernel: &FlatKernel, target: Target, last: Rewrite) -> Tree {
    let has_vectors = kernel.nests.iter().all(FlatNest::can_use_vectors);
    let target = if has_vectors { target } else { target.scalar() };
    let mut tree = Tree {
        body: kernel.nests.iter().cloned().map(Node::Nest).collect(),
        buffers: kernel.buffers.clone(),
        scratch_bytes: kernel.scratch_bytes.clone(),
        lanes: target.lanes,
        indices: IndexPool::after(&kernel.nests),
    };
    for rewrite in Rewrite::ALL.iter().copied().filter(|&rewrite| rewrite <= last) {
        match rewrite {
            Rewrite::RowBlocks => row_blocks::apply(&mut tree, kernel),
            Rewrite::StageOperand => stage_operand::apply(&mut tree, kernel),
            Rewrite::BlockProducts => block_products::apply(&mut tree),
            Rewrite::Straighten => straighten::apply(&mut tree),
            Rewrite::DecodePanels => decode_panels::apply(&mut tree),
            Rewrite::StreamRows => stream_rows::apply(&mut tree),
            Rewrite::Versions => versions::apply(&mut tree),
            Rewrite::Tile => tile::apply(&mut tree, target),
            Rewrite::BlockSums => block_sums::apply(&mut tree),
            Rewrite::Parallelize => parallelize::apply(&mut tree),
            Rewrite::PeelTails => peel_tails::apply(&mut tree),
        }
    }
    if cfg!(debug_assertions) && last == Rewrite::LAST {
        let sizes: Vec<Symbol> = kernel.symbols.iter().map(|(size, _)| size.clone()).collect();
        tree.verify(&sizes).unwrap_or_else(|why| panic!("a bug in graphc: {why}, in\n{tree}"));
    }
    tree
}
