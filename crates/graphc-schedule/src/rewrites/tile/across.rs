//! The schedule of products, convolutions and pools, in which each lane has a reduction of its own.

use graphc_ir::ProductPlan;
use graphc_tensor::{Dim, ScalarType, Symbol};

use super::{CHAINS, Schedule, Tiler, size};
use crate::flat::{Element, IndexPool, Storage};
use crate::fused::{Expr, extent, flattened};
use crate::product::{Product, even_share, tile_rows};
use crate::tree::{Pace, Panel, Piece, Stream};
use crate::typical;

/// Weights of fewer elements than this are not worth prefetching.
const PREFETCHED_ELEMENTS: usize = 16 << 10;

/// An array of this many times the size of L2 is sure to come from beyond it.
const STREAMED_CACHES: usize = 3;

/// The 32-bit words in a cache line.
const WORDS_IN_A_LINE: usize = 16;

/// A tile of fewer rows is short of time for loads, and so for prefetches.
const FEWEST_ROWS_TO_FETCH: usize = 4;

/// A shorter reduction ends before the lines that its epilogue needs could come.
const FEWEST_STEPS_TO_FETCH: usize = 32;
/// The rows in a block of a product. With fewer, reading all panels again for each block takes longer
/// than reading the rows from L3, unless the rows are the larger operand. With more, the pages of their
/// results outnumber the TLB's entries.
const FEWEST_BLOCKED_ROWS: usize = 48;
const MOST_BLOCKED_ROWS: usize = 256;

/// The longest axis of a reduction that is written out whole.
const MOST_TAPS: usize = 7;

/// In a tile of up to this many sums, the loop's own instructions are a fifth of each step's.
const SMALL_TILE: usize = 16;

impl Tiler<'_> {
    pub(super) fn across_reduction(
        &self,
        schedule: &mut Schedule,
        vector: &Symbol,
        indices: &mut IndexPool,
    ) {
        let vector_loads: Vec<_> =
            self.loads(&self.inner).filter(|load| self.depends(load, vector)).collect();
        let row = self.row_axis(Some(vector));
        // Weights that are dequantised in the tile come with loads of scales, which change less often.
        let is_shared = |load: &&Element| row.is_none_or(|row| !self.depends(load, row));
        let changes = |load: &&Element| {
            let axes = self.nest.inner_axes().iter().filter(|axis| self.depends(load, axis));
            (axes.count(), load.offset.slope(self.last_step()).map(|step| typical(&step)))
        };
        let shared = vector_loads
            .iter()
            .copied()
            .max_by_key(changes)
            .filter(|_| self.nest.is_product() && vector_loads.iter().all(is_shared));
        let held = self.target.vectors_held(self.sum_type().bits());
        let plan = shared.map(|_| self.product_plan(row, vector));
        let vectors = match (plan, row) {
            (Some(plan), _) => plan.vectors,
            // A window's row of a symbolic length is often short, and a wider tile would mostly run its tail.
            (None, Some(_))
                if extent(vector).as_size().is_none() && self.nest.lookups.is_empty() =>
            {
                self.panel(vector).unwrap_or(1)
            }
            (None, Some(_)) => self.panel(vector).unwrap_or(2),
            // A quarter of the registers.
            (None, None) => self.panel(vector).unwrap_or(held / 4),
        };
        let vectors = self.set_vectors(schedule, vector, vectors);
        let streams = row
            .filter(|_| shared.is_none() && self.nest.block_dots().is_some())
            .map_or(Vec::new(), |row| self.panels_read_once(&vector_loads, row));
        let (mut rows, is_one_stream) = (1, !streams.is_empty());
        if let Some(row) = row {
            rows = match plan {
                Some(plan) => tile_rows(&plan, extent(row)),
                None if is_one_stream => size(row).min(WORDS_IN_A_LINE / self.target.lanes),
                // Each row has two sums and unpacks codes of its own.
                None if self.nest.block_dots().is_some() => even_share(size(row), held / 8),
                // Each row loads vectors of its own, which need half the registers.
                None => even_share(size(row), (held / 2 / vectors).clamp(1, CHAINS)),
            };
            schedule.set_rows(row, rows);
        }
        let sliding = row.filter(|_| shared.is_none()).and_then(|row| self.slide(row));
        let last = sliding.map_or(self.last_step(), |(taps, _)| taps);
        schedule.inner_loops.sort_by_key(|each| each.index == *last);
        schedule.plan.slide = sliding.map(|(_, slide)| slide);
        self.unroll(schedule, last, shared.map(|_| rows * vectors));
        if let Some(shared) = shared {
            self.order_product(schedule, shared, vector, (rows, vectors), indices);
        } else if is_one_stream {
            schedule.plan.prefetch.streams = streams;
        } else if let Some(row) = row.filter(|_| sliding.is_some()) {
            self.order_window(schedule, &vector_loads, row, rows);
        }
    }

    /// A depthwise convolution takes all channels at each position, which reads its image in order. If
    /// their windows and weights overflow L1, it takes a few channels at a time instead: through the whole
    /// image if that is in L2, and else through one row.
    fn order_window(&self, schedule: &mut Schedule, loads: &[&Element], row: &Symbol, rows: usize) {
        let Some(weights) = loads.iter().find(|load| !self.depends(load, row)) else { return };
        let is_channel = |axis: &Symbol| self.depends(weights, axis);
        let channels: usize = self.nest.axes.iter().filter(|x| is_channel(x)).map(size).product();
        let taps: usize = self.nest.inner_axes().iter().map(size).product();
        let window = taps + taps.isqrt() * (rows - 1);
        if channels.saturating_mul(taps + window) <= resident(self.target.l1_bytes) {
            return;
        }
        let is_staged =
            |load: &&Element| !matches!(self.buffers[load.buffer].storage, Storage::Argument(_));
        let image = typical(&self.nest.axes.iter().map(extent).product());
        if loads.iter().any(is_staged) || image <= resident(self.target.l2_bytes) {
            schedule.loops.sort_by_key(|each| !is_channel(&each.index));
        } else {
            schedule.loops.sort_by_key(|each| each.index == *row);
        }
    }

    /// The quantised weights of a product of one row, which have a panel for each `row`.
    /// Memory is quickest as one stream, so the tile then takes only as many as fill a cache line.
    fn panels_read_once(&self, loads: &[&Element], row: &Symbol) -> Vec<Stream> {
        let stream = |&load: &&Element| {
            let stride = load.offset.slope(row)?.as_size()?;
            let is_far = self.buffers[load.buffer].is_weight
                && self.nest.lookups_in(&load.offset).next().is_none();
            let element_bytes = self.element_bytes(load);
            is_far.then(|| Stream {
                element: load.clone(),
                element_bytes,
                stride,
                pace: Some(Pace { turn: (Dim::ZERO, 1) }),
            })
        };
        let mut streams: Vec<_> = loads.iter().filter_map(stream).collect();
        streams.dedup_by_key(|stream| stream.element.buffer);
        streams
    }

    fn sum_type(&self) -> ScalarType {
        self.nest.exprs[self.inner[self.inner.len() - 1].0].1
    }

    /// The plan that layout has made, if lanes run along the panels that it has packed. A product
    /// that it has left as it was, or a sum of products that the graph spells out, is planned here.
    fn product_plan(&self, row: Option<&Symbol>, vector: &Symbol) -> ProductPlan {
        let (lanes, panel) = (self.target.lanes, self.panel(vector));
        let is_one_panel = |plan: &ProductPlan| size(vector).div_ceil(lanes) == plan.vectors;
        let suits = |plan: &ProductPlan| panel == Some(plan.vectors) || is_one_panel(plan);
        self.nest.product.filter(suits).unwrap_or_else(|| {
            let stride = |load: &Element| Some(typical(&load.offset.slope(row?)?));
            let product = Product {
                target: self.target,
                ty: self.sum_type(),
                rows: row.map_or(Dim::ONE, |row| extent(row).clone()),
                columns: extent(vector).clone(),
                row_stride: self.loads(&self.inner).filter_map(stride).max().unwrap_or(0),
            };
            panel.map_or_else(|| product.plan(), |vectors| product.plan_of_width(vectors))
        })
    }

    /// Writes out a short `last` axis of the reduction, such as a convolution's taps, or a few steps
    /// of a product whose tile has this many `sums`. Cranelift would spill those.
    fn unroll(&self, schedule: &mut Schedule, last: &Symbol, sums: Option<usize>) {
        let steps = match (extent(last).as_size(), sums) {
            _ if self.nest.block_dots().is_some() => 1,
            (Some(taps @ ..=MOST_TAPS), _) => taps,
            (_, Some(sums)) if self.target.unrolls_products => {
                let wanted = if sums > SMALL_TILE { 2 } else { 4 };
                if extent(last) % wanted == 0 { wanted } else { 1 }
            }
            _ => 1,
        };
        schedule.set_step(last, steps, Piece::Unrolled);
    }

    /// The short axis of the reduction along which rows read the same elements, if there is one, and by
    /// how many of its taps the window moves from row to row.
    pub(super) fn slide(&self, row: &Symbol) -> Option<(&Symbol, usize)> {
        self.nest.inner_axes().iter().rev().find_map(|axis| {
            let taps = extent(axis).as_size().filter(|&taps| taps <= MOST_TAPS)?;
            let slide = self.loads(&self.inner).find_map(|load| {
                let (by_row, by_tap) = (load.offset.slope(row)?, load.offset.slope(axis)?);
                (1..taps).find(|&slide| by_tap != 0 && by_row == &by_tap * slide)
            });
            Some((axis, slide?))
        })
    }

    /// The innermost axis of the reduction.
    fn last_step(&self) -> &Symbol {
        &self.nest.inner_axes()[self.nest.inner_axes().len() - 1]
    }

    /// Puts the axes that both operands depend on outermost. Next come those of the vector operand
    /// if it is large, so that one panel of it stays in the cache while all rows pass over it.
    fn order_product(
        &self,
        schedule: &mut Schedule,
        columns: &Element,
        vector: &Symbol,
        (rows, vectors): (usize, usize),
        indices: &mut IndexPool,
    ) {
        let others: Vec<_> =
            self.loads(&self.inner).filter(|load| !self.depends(load, vector)).collect();
        let is_column = |axis: &Symbol| !others.iter().any(|load| self.depends(load, axis));
        let is_row = |axis: &Symbol| !is_column(axis) && !self.depends(columns, axis);
        let count = |belongs: &dyn Fn(&Symbol) -> bool| {
            typical(&self.nest.axes.iter().filter(|axis| belongs(axis)).map(extent).product())
        };
        // The words that each row and each column has for one step.
        let (row_words, column_words) =
            self.nest.block_dots().map_or((1, 1), |dots| (dots.words(), dots.code_words()));
        let steps = typical(&self.nest.inner_axes().iter().map(extent).product());
        let depth = steps.saturating_mul(row_words);
        let elements = count(&is_column).saturating_mul(steps).saturating_mul(column_words);
        let (width, is_weight) =
            (vectors * self.target.lanes, self.buffers[columns.buffer].is_weight);
        // A shallow product mostly waits for its stores. So each row takes as many panels as L1 holds.
        let group = resident(self.target.l1_bytes) / depth / width * width;
        let in_groups = !is_weight && group > width && extent(vector).bounds().1 > group as i64;
        let columns_first = !in_groups
            && (elements > resident(self.target.l2_bytes) || count(&is_column) > count(&is_row));
        schedule.loops.sort_by_key(|each| match (is_column(&each.index), is_row(&each.index)) {
            (true, _) if in_groups && each.index != *vector => 0,
            (true, _) => 2,
            (_, true) if columns_first => 3,
            (_, true) => 1,
            _ => 0,
        });
        schedule.plan.has_whole_tails =
            is_weight && elements > STREAMED_CACHES * resident(self.target.l2_bytes);
        let row_axes: Vec<_> = self.nest.axes.iter().filter(|axis| is_row(axis)).cloned().collect();
        let (mut position, mut passing) = flattened(&row_axes);
        // A block of rows stays in L2 while all panels pass over it, and so do its results' lines.
        let block =
            self.target.l2_bytes / 2 / self.element_bytes(columns).max(4) / depth / rows * rows;
        let row_stride = |load: &&Element| Some(typical(&load.offset.slope(row_axes.first()?)?));
        let streamed =
            others.iter().filter_map(row_stride).max().unwrap_or(0).saturating_mul(count(&is_row));
        let pays = block >= FEWEST_BLOCKED_ROWS || streamed > elements;
        if let ([row], true) = (&row_axes[..], columns_first && pays) {
            let block = block.clamp(FEWEST_BLOCKED_ROWS, MOST_BLOCKED_ROWS) / rows * rows;
            let first_column = schedule.loops.iter().find(|each| is_column(&each.index));
            let first_column = first_column.map_or(vector, |each| &each.index).clone();
            schedule.block(indices, (row, block), &first_column);
            (position, passing) = (position % block, passing.lesser(block));
        }
        if let Some(row) = row_axes.first().filter(|_| in_groups) {
            schedule.block(indices, (vector, group), row);
        }
        if columns.offset.slope(self.last_step()) == Some((width * column_words).into()) {
            let is_far = columns_first && is_weight && elements >= PREFETCHED_ELEMENTS;
            // As a cache of values is by a step's few queries, or weights by one token.
            let is_read_once =
                count(&is_row) <= rows && (!is_weight || is_far && passing.as_size().is_some());
            schedule.plan.prefetch.panel = Some(Panel {
                element: columns.clone(),
                element_bytes: self.element_bytes(columns),
                width: width * column_words,
                // Where a vector is a whole line, the CPU's own prefetcher can't keep up.
                next_steps: self.target.lanes >= WORDS_IN_A_LINE
                    && rows >= FEWEST_ROWS_TO_FETCH
                    && depth.saturating_mul(width) > resident(self.target.l1_bytes),
                is_read_once,
                next_panel: is_far.then_some((position, passing)),
            });
        }
        if let Some(row) = schedule.plan.row.as_ref().filter(|_| !columns_first) {
            let results = self.nest.stores.iter().map(|(element, _)| element);
            let sides = self.loads(&self.outer).chain(results).map(|side| (side, 2 * width));
            let all = others.iter().map(|&load| (load, depth)).chain(sides);
            let stream = |(element, widest)| self.stream(element, row, (count(&is_row), widest));
            schedule.plan.prefetch.streams = all.filter_map(stream).collect();
        }
        if depth >= FEWEST_STEPS_TO_FETCH {
            let mut sides = self.distant_sides(schedule.plan.row.as_ref(), vector);
            let prefetch = &mut schedule.plan.prefetch;
            sides.retain(|(side, _)| prefetch.streams.iter().all(|stream| stream.element != *side));
            prefetch.epilogue = sides;
        }
    }

    /// The arrays that a product's epilogue loads and stores in vectors, if they may be too large for L2.
    /// A tile touches a few lines in each of their rows, which the CPU's prefetcher doesn't foresee.
    fn distant_sides(&self, row: Option<&Symbol>, vector: &Symbol) -> Vec<(Element, usize)> {
        let results: Dim = self.nest.axes.iter().map(extent).product();
        let is_distant = |side: &&Element| {
            results.as_size().is_none_or(|results| results > resident(self.target.l2_bytes))
                && matches!(self.buffers[side.buffer].storage, Storage::Argument(_))
                && self.nest.lookups_in(&side.offset).next().is_none()
                && self.stride(side, vector) == Some(1)
                && row.is_some_and(|row| self.depends(side, row))
        };
        let sides = self.loads(&self.outer).chain(self.nest.stores.iter().map(|(to, _)| to));
        sides.filter(is_distant).map(|side| (side.clone(), self.element_bytes(side))).collect()
    }

    /// The array of `element` as a stream, if it has this many `rows` that are too many for the
    /// cache, and each is short enough for a tile to take most of it.
    fn stream(
        &self,
        element: &Element,
        row: &Symbol,
        (rows, widest): (usize, usize),
    ) -> Option<Stream> {
        let stride = element.offset.slope(row)?.as_size().filter(|&stride| stride <= widest)?;
        let is_direct = self.nest.lookups_in(&element.offset).next().is_none();
        let is_large = rows.saturating_mul(stride) >= STREAMED_CACHES * self.target.l2_bytes / 4;
        (is_direct && is_large).then(|| Stream {
            element: element.clone(),
            element_bytes: self.element_bytes(element),
            stride,
            pace: None,
        })
    }

    /// The operand of a product as a stream, if it is an argument whose rows along `row` follow each
    /// other, and may be too many for the cache.
    pub(super) fn long_operand(
        &self,
        operand: &Element,
        row: &Symbol,
        vector: &Symbol,
    ) -> Option<Stream> {
        let stride = operand.offset.slope(row)?.as_size()?;
        let suits = self.nest.is_product()
            && matches!(self.buffers[operand.buffer].storage, Storage::Argument(_))
            && self.nest.lookups.is_empty()
            && *extent(vector) == stride as i64
            && extent(row)
                .as_size()
                .is_none_or(|rows| rows * stride > resident(self.target.l2_bytes));
        let others = self.nest.axes.iter().filter(|axis| !self.depends(operand, axis));
        let (position, count) = flattened(&others.cloned().collect::<Vec<_>>());
        let turn = count.as_size().map_or((Dim::ZERO, 1), |count| (position, count.max(1)));
        suits.then(|| Stream {
            element: operand.clone(),
            element_bytes: self.element_bytes(operand),
            stride,
            pace: Some(Pace { turn }),
        })
    }

    fn element_bytes(&self, element: &Element) -> usize {
        let loads = self.nest.exprs.iter().filter_map(|(expr, ty)| match expr {
            Expr::Load(load) => Some((load, *ty)),
            _ => None,
        });
        let stores = self.nest.stores.iter().map(|(store, id)| (store, self.nest.exprs[id.0].1));
        let (_, ty) =
            loads.chain(stores).find(|(own, _)| *own == element).expect("it is the nest's");
        ty.bits() / 8
    }
}

/// The most words of one operand that stay in a cache of this size: three quarters of it, as the other
/// operand and the results pass through too.
fn resident(cache_bytes: usize) -> usize {
    cache_bytes / 4 * 3 / 4
}
