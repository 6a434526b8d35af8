//! The schedule of products, convolutions and pools, in which each lane has a reduction of its own.

use graphc_ir::ProductPlan;
use graphc_tensor::{Dim, ScalarType, Symbol};

use super::{CHAINS, Schedule, Tiler, WORDS_IN_A_LINE, resident, size};
use crate::flat::{Element, IndexPool, Storage};
use crate::fused::extent;
use crate::product::{Product, even_share, tile_rows};
use crate::tree::Piece;
use crate::typical;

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
        let is_weight = |load: &&Element| self.buffers[load.buffer].is_weight;
        let is_quantised = self.nest.block_dots().is_some()
            || self.nest.is_product()
                && vector_loads.len() > 1
                && vector_loads.iter().all(is_weight);
        let streams = row
            .filter(|_| shared.is_none() && is_quantised)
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
            let product = self.product_tile(shared, vector, (rows, vectors));
            let order = self.order_product(schedule, &product, indices);
            schedule.plan.prefetch =
                self.product_prefetch(&product, order, schedule.plan.row.as_ref());
        } else if is_one_stream {
            schedule.plan.prefetch.paced = streams;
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
    pub(super) fn last_step(&self) -> &Symbol {
        &self.nest.inner_axes()[self.nest.inner_axes().len() - 1]
    }
}
