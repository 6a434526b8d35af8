//! The order of the loops around a product's tile, which decides what stays in the caches.

use graphc_tensor::{Dim, Symbol};

use super::{STREAMED_CACHES, Schedule, Tiler, resident};
use crate::flat::{Element, IndexPool};
use crate::fused::{extent, flattened};
use crate::typical;

/// The rows in a block of a product. With fewer, reading all panels again for each block takes longer
/// than reading the rows from L3, unless the rows are the larger operand. With more, the pages of their
/// results outnumber the TLB's entries.
const FEWEST_BLOCKED_ROWS: usize = 48;
const MOST_BLOCKED_ROWS: usize = 256;

/// A product and its register tile. Symbols count at their typical sizes.
pub(super) struct ProductTile<'a> {
    /// The operand that is loaded as vectors, along `vector`.
    pub(super) panels: &'a Element,
    pub(super) vector: &'a Symbol,
    /// The loads that are broadcast.
    pub(super) others: Vec<&'a Element>,
    /// The axes that `panels` doesn't depend on, and those that `others` don't.
    row_axes: Vec<Symbol>,
    column_axes: Vec<Symbol>,
    /// The rows of the whole product.
    pub(super) rows: usize,
    /// The rows and the columns of the tile.
    pub(super) height: usize,
    pub(super) width: usize,
    /// The words of one row, over the whole sum.
    pub(super) depth: usize,
    /// The words of one column in each step, and those of all panels.
    pub(super) column_words: usize,
    pub(super) panel_words: usize,
    pub(super) is_weight: bool,
}

/// Which operand stays in the cache while the other passes.
pub(super) enum LoopOrder {
    /// A tile's rows stay, and all panels pass.
    RowsFirst,
    /// A panel stays, and this `count` of rows pass, of which the current one has this `position`.
    PanelsFirst { position: Dim, count: Dim },
}

impl Tiler<'_> {
    pub(super) fn product_tile<'a>(
        &'a self,
        panels: &'a Element,
        vector: &'a Symbol,
        (height, vectors): (usize, usize),
    ) -> ProductTile<'a> {
        let others: Vec<_> =
            self.loads(&self.inner).filter(|load| !self.depends(load, vector)).collect();
        let is_column = |axis: &Symbol| !others.iter().any(|load| self.depends(load, axis));
        let (column_axes, mut row_axes): (Vec<_>, Vec<_>) =
            self.nest.axes.iter().cloned().partition(is_column);
        row_axes.retain(|axis| !self.depends(panels, axis));
        let (row_words, column_words) =
            self.nest.block_dots().map_or((1, 1), |dots| (dots.words(), dots.code_words()));
        let steps = count(self.nest.inner_axes());
        ProductTile {
            panels,
            vector,
            others,
            rows: count(&row_axes),
            height,
            width: vectors * self.target.lanes,
            depth: steps.saturating_mul(row_words),
            column_words,
            panel_words: count(&column_axes).saturating_mul(steps).saturating_mul(column_words),
            is_weight: self.buffers[panels.buffer].is_weight,
            row_axes,
            column_axes,
        }
    }

    /// Puts the axes that both operands depend on outermost. Next come those of the panels if they are
    /// the larger operand, so that one panel stays in the cache while all rows pass over it.
    pub(super) fn order_product(
        &self,
        schedule: &mut Schedule,
        product: &ProductTile,
        indices: &mut IndexPool,
    ) -> LoopOrder {
        let &ProductTile {
            vector,
            width,
            panel_words,
            is_weight,
            ref row_axes,
            ref column_axes,
            ..
        } = product;
        let in_l2 = resident(self.target.l2_bytes);
        // A shallow product mostly waits for its stores. So each row takes as many panels as L1 holds.
        let group = resident(self.target.l1_bytes) / product.depth / width * width;
        let in_groups = !is_weight && group > width && extent(vector).bounds().1 > group as i64;
        // Rows come from any cache quickly enough, and panels don't. So their largest size decides.
        let panel_steps: Dim =
            column_axes.iter().chain(self.nest.inner_axes()).map(extent).product();
        let may_be_large = (panel_steps * product.column_words).bounds().1 > in_l2 as i64;
        let panels_first = !in_groups && (may_be_large || count(column_axes) > product.rows);
        schedule.loops.sort_by_key(|each| {
            match (column_axes.contains(&each.index), row_axes.contains(&each.index)) {
                (true, _) if in_groups && each.index != *vector => 0,
                (true, _) => 2,
                (_, true) if panels_first => 3,
                (_, true) => 1,
                _ => 0,
            }
        });
        schedule.plan.has_whole_tails = is_weight && panel_words > STREAMED_CACHES * in_l2;
        if let Some(row) = row_axes.first().filter(|_| in_groups) {
            schedule.block(indices, (vector, group), row);
        }
        if !panels_first {
            return LoopOrder::RowsFirst;
        }
        let (position, count) = flattened(row_axes);
        let Some((row, block)) = self.row_block(product) else {
            return LoopOrder::PanelsFirst { position, count };
        };
        let first_column = schedule.loops.iter().find(|each| column_axes.contains(&each.index));
        let first_column = first_column.map_or(vector, |each| &each.index).clone();
        schedule.block(indices, (row, block), &first_column);
        LoopOrder::PanelsFirst { position: position % block, count: count.lesser(block) }
    }

    /// The axis of the rows and how many make a block, if blocks pay. A block stays in L2 while all panels
    /// pass over it, and so do its results' lines.
    fn row_block<'a>(&self, product: &'a ProductTile) -> Option<(&'a Symbol, usize)> {
        let ([row], height) = (&product.row_axes[..], product.height) else { return None };
        let word_bytes = self.element_bytes(product.panels).max(4);
        let block = self.target.l2_bytes / 2 / word_bytes / product.depth / height * height;
        let strides =
            product.others.iter().filter_map(|load| Some(typical(&load.offset.slope(row)?)));
        let row_words = strides.max().unwrap_or(0).saturating_mul(product.rows);
        let pays = block >= FEWEST_BLOCKED_ROWS || row_words > product.panel_words;
        pays.then(|| (row, block.clamp(FEWEST_BLOCKED_ROWS, MOST_BLOCKED_ROWS) / height * height))
    }
}

fn count(axes: &[Symbol]) -> usize {
    typical(&axes.iter().map(extent).product())
}
