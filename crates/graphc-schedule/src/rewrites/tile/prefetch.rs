//! Chooses the arrays that a tile asks for before it needs them.

use graphc_tensor::{Dim, Symbol};

use super::product_order::{LoopOrder, ProductTile};
use super::{STREAMED_CACHES, Tiler, WORDS_IN_A_LINE, resident};
use crate::flat::{Element, Storage};
use crate::fused::{extent, flattened};
use crate::tree::{LEAD_BYTES, PacedStream, Panel, Prefetch, Stream};

/// Weights of fewer words than this are not worth prefetching.
const FEWEST_WORDS_TO_FETCH: usize = 16 << 10;

/// A tile of fewer rows is short of time for loads, and so for prefetches.
const FEWEST_ROWS_TO_FETCH: usize = 4;

/// A shorter reduction ends before the lines that its epilogue needs could come.
const FEWEST_STEPS_TO_FETCH: usize = 32;

impl Tiler<'_> {
    /// What a product asks for, whose tile has its rows along `row`.
    pub(super) fn product_prefetch(
        &self,
        product: &ProductTile,
        order: LoopOrder,
        row: Option<&Symbol>,
    ) -> Prefetch {
        let mut prefetch = Prefetch::default();
        if let (Some(row), LoopOrder::RowsFirst) = (row, &order) {
            let operands = product.others.iter().map(|&load| (load, product.depth));
            let all = operands.chain(self.sides().map(|side| (side, 2 * product.width)));
            let stream =
                |(element, widest)| self.large_stream(element, row, (product.rows, widest));
            prefetch.next_rows = all.filter_map(stream).collect();
        }
        if let Some(row) = row.filter(|_| product.depth >= FEWEST_STEPS_TO_FETCH) {
            let is_left = |side: &&Element| {
                self.is_distant(side, row, product.vector)
                    && prefetch.next_rows.iter().all(|stream| stream.element != **side)
            };
            prefetch.epilogue = self
                .sides()
                .filter(is_left)
                .map(|side| (side.clone(), self.element_bytes(side)))
                .collect();
        }
        if let Some(row) = row {
            prefetch.epilogue.extend(self.next_block(row, product.vector));
        }
        Prefetch { panel: self.packed_panel(product, order), ..prefetch }
    }

    /// The quantised weights of a product of one row, which have a panel for each `row`.
    /// Memory is quickest as one stream, so the tile then takes only as many as fill a cache line.
    pub(super) fn panels_read_once(&self, loads: &[&Element], row: &Symbol) -> Vec<PacedStream> {
        let weights = loads.iter().filter(|load| self.buffers[load.buffer].is_weight);
        let mut streams: Vec<_> = weights.filter_map(|load| self.stream(load, row)).collect();
        streams.dedup_by_key(|stream| stream.element.buffer);
        // The scales are as many steps ahead as the codes, and not as many bytes.
        let widest = streams.iter().map(|stream| stream.stride * stream.element_bytes).max();
        let paced = |stream: Stream| {
            let lead = (LEAD_BYTES * stream.stride).div_ceil(widest.unwrap_or(0).max(1));
            PacedStream { stream, lead, turn: Dim::ZERO, turns: Dim::ONE }
        };
        streams.into_iter().map(paced).collect()
    }

    /// The operand of a product as a stream, if it is an argument whose rows along `row` follow each
    /// other, and may be too many for the cache.
    pub(super) fn long_operand(
        &self,
        operand: &Element,
        row: &Symbol,
        vector: &Symbol,
    ) -> Option<PacedStream> {
        let stream = self.stream(operand, row)?;
        let suits = self.nest.is_product()
            && matches!(self.buffers[operand.buffer].storage, Storage::Argument(_))
            && self.nest.lookups.is_empty()
            && *extent(vector) == stream.stride as i64
            && extent(row)
                .as_size()
                .is_none_or(|rows| rows * stream.stride > resident(self.target.l2_bytes));
        let others = self.nest.axes.iter().filter(|axis| !self.depends(operand, axis));
        let (turn, turns) = flattened(&others.cloned().collect::<Vec<_>>());
        let lead = LEAD_BYTES / stream.element_bytes;
        suits.then_some(PacedStream { stream, lead, turn, turns: turns.greater(1) })
    }

    /// If the nest is a block of rows in a row loop: what its epilogue loads for the next block, such as a
    /// bias of attention's scores. Tiles read that column by column, which the CPU's prefetcher can't follow.
    fn next_block(&self, row: &Symbol, vector: &Symbol) -> Vec<(Element, usize)> {
        let is_local =
            |element: &Element| matches!(self.buffers[element.buffer].storage, Storage::Scratch(_));
        if !self.nest.stores.iter().all(|(store, _)| is_local(store)) {
            return Vec::new();
        }
        let next = |load: &Element| {
            let offset = &load.offset + load.offset.slope(row)? * extent(row);
            Some((Element { offset, ..*load }, self.element_bytes(load)))
        };
        self.loads(&self.outer)
            .filter(|load| self.has_rows_of_vectors(load, row, vector))
            .filter_map(next)
            .collect()
    }

    /// The product's panels, if each step of the sum follows the last in memory.
    fn packed_panel(&self, product: &ProductTile, order: LoopOrder) -> Option<Panel> {
        let &ProductTile { panels, height, is_weight, .. } = product;
        let width = product.width * product.column_words;
        let is_far = is_weight && product.panel_words >= FEWEST_WORDS_TO_FETCH;
        let next_panel = match order {
            LoopOrder::PanelsFirst { position, count } if is_far => Some((position, count)),
            _ => None,
        };
        let has_known_rows =
            next_panel.as_ref().is_some_and(|(_, count)| count.as_size().is_some());
        let last_step = self.nest.inner_axes().iter().rfind(|axis| self.depends(panels, axis))?;
        (panels.offset.slope(last_step) == Some(width.into())).then(|| Panel {
            element: panels.clone(),
            element_bytes: self.element_bytes(panels),
            width,
            // As a cache of values is by a step's few queries, or weights by one token.
            is_read_once: product.rows <= height
                && matches!(self.buffers[panels.buffer].storage, Storage::Argument(_))
                && (!is_weight || has_known_rows),
            // Where a vector is a whole line, the CPU's own prefetcher can't keep up.
            next_steps: self.target.lanes >= WORDS_IN_A_LINE
                && height >= FEWEST_ROWS_TO_FETCH
                && product.depth.saturating_mul(product.width) > resident(self.target.l1_bytes),
            next_panel,
        })
    }

    /// What the epilogue loads and stores.
    fn sides(&self) -> impl Iterator<Item = &Element> {
        self.loads(&self.outer).chain(self.nest.stores.iter().map(|(to, _)| to))
    }

    /// Whether the epilogue moves `side` in vectors, and it may be too large for L2. A tile touches a few
    /// lines in each of its rows, which the CPU's prefetcher doesn't foresee.
    fn is_distant(&self, side: &Element, row: &Symbol, vector: &Symbol) -> bool {
        let results: Dim = self.nest.axes.iter().map(extent).product();
        results.as_size().is_none_or(|results| results > resident(self.target.l2_bytes))
            && self.has_rows_of_vectors(side, row, vector)
    }

    /// Whether `side` is an argument of which each row of the tile has vectors of its own.
    fn has_rows_of_vectors(&self, side: &Element, row: &Symbol, vector: &Symbol) -> bool {
        matches!(self.buffers[side.buffer].storage, Storage::Argument(_))
            && self.nest.lookups_in(&side.offset).next().is_none()
            && self.stride(side, vector) == Some(1)
            && self.depends(side, row)
    }

    /// The array of `element` as a stream, if it has this many `rows` that are too many for the
    /// cache, and each is short enough for a tile to take most of it.
    fn large_stream(
        &self,
        element: &Element,
        row: &Symbol,
        (rows, widest): (usize, usize),
    ) -> Option<Stream> {
        let least = STREAMED_CACHES * self.target.l2_bytes / 4;
        self.stream(element, row)
            .filter(|x| x.stride <= widest && rows.saturating_mul(x.stride) >= least)
    }

    /// The array of `element`, if its rows lie a known distance apart.
    fn stream(&self, element: &Element, row: &Symbol) -> Option<Stream> {
        let stride = element.offset.slope(row)?.as_size()?;
        let is_direct = self.nest.lookups_in(&element.offset).next().is_none();
        is_direct.then(|| Stream {
            element: element.clone(),
            element_bytes: self.element_bytes(element),
            stride,
        })
    }
}
