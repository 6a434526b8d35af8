//! Gives each nest its loops: chooses the axis that lanes run along, the shape of the register tile,
//! and the order of the loops.

mod across;
mod prefetch;
mod product_order;

use std::sync::Arc;

use graphc_tensor::{Dim, ScalarType, Symbol};

use super::straighten;
use crate::flat::{Buffer, Element, FlatNest, IndexPool, Storage, group_size};
use crate::fused::{Expr, ExprId, extent};
use crate::tree::{
    Loop, Node, Order, Piece, Prefetch, Shuffle, Tile, TilePlan, Tree, VectorTail, rewrite_nests,
};
use crate::{LARGEST_PICKED_STRIDE, Target, typical};

/// What a load and a store of 16 lanes that lie apart cost, in simple instructions. A gather takes
/// over a cycle for each lane, and a scatter goes through the stack.
const GATHER_COST: f64 = 40.0;
const SCATTER_COST: f64 = 120.0;

/// The same for a masked store, where that is slow.
const MASKED_STORE_COST: f64 = 20.0;

/// What it costs to combine the lanes of a vector, in simple instructions: a shuffle and an addition
/// for each halving, none of which overlap.
const LANE_SUM_COST: f64 = 12.0;

/// Independent chains of additions that keep the vector units busy: two units, with a latency of four.
const CHAINS: usize = 8;

/// A map of up to this many instructions is unrolled four times, and a longer one twice. Its own
/// independent instructions then fill the pipeline, and more would spill.
const LIGHT_MAP: usize = 40;

/// The same for the step of a reduction, which is not unrolled at all if it is longer.
const LIGHT_STEP: usize = 8;

/// Beside more instructions than this for each vector, a masked store at the end of a row is little.
const HEAVY_TILE: usize = 56;

/// The columns in a strip of a transposition. Each is loaded from a cache line of its own, which must
/// stay in L1 until the next rows have read its other part.
const STRIP: usize = 64;

/// Combining the lanes of a reduction of more steps than this takes under a tenth of its time.
const SHORT_REDUCTION: usize = 1024;

/// The 32-bit words in a cache line.
const WORDS_IN_A_LINE: usize = 16;

/// An array of this many times the size of L2 is sure to come from beyond it.
const STREAMED_CACHES: usize = 3;

pub(super) fn apply(tree: &mut Tree, target: Target) {
    rewrite_nests(&mut tree.body, |nest| {
        let (inner, outer) = nest.inner_and_outer();
        let tiler = Tiler { nest: &nest, buffers: &tree.buffers, target, inner, outer };
        tiler.schedule(&mut tree.indices).into_nodes()
    });
}

/// The choices for one nest.
struct Schedule {
    /// The loops over the nest's own axes, outermost first, without their bodies.
    loops: Vec<Loop>,
    /// The same for its reduction.
    inner_loops: Vec<Loop>,
    plan: TilePlan,
}

impl Schedule {
    /// Loops in the nest's own order, over one element at a time.
    fn scalar(nest: &FlatNest) -> Self {
        let over = |axis: &Symbol| {
            let is_scanned = nest.is_running && nest.inner_axes().contains(axis);
            let is_serial = is_scanned || nest.serial_axes.contains(axis);
            let whole = Loop::new(axis.clone(), (Dim::ZERO, extent(axis).clone()), Vec::new());
            Loop { order: if is_serial { Order::Serial } else { Order::Free }, ..whole }
        };
        let plan = TilePlan {
            nest: nest.clone(),
            vector: None,
            vectors: 1,
            row: None,
            shuffle: None,
            tail: VectorTail::Masked,
            has_whole_tails: false,
            slide: None,
            prefetch: Prefetch::default(),
        };
        let inner_loops = nest.inner_axes().iter().map(over).collect();
        Self { loops: nest.axes.iter().map(over).collect(), inner_loops, plan }
    }

    fn into_nodes(self) -> Vec<Node> {
        let nested = |loops: Vec<Loop>, innermost: Node| {
            let wrap = |body, each| vec![Node::Loop(Loop { body, ..each })];
            loops.into_iter().rev().fold(vec![innermost], wrap)
        };
        let reduction = match self.plan.nest.reduction() {
            Some(_) => nested(self.inner_loops, Node::Accumulate),
            None => Vec::new(),
        };
        let tile = Tile { plan: Arc::new(self.plan), reduction, is_compensated: false };
        nested(self.loops, Node::Tile(tile))
    }

    fn set_step(&mut self, axis: &Symbol, step: usize, piece: Piece) {
        let mut loops = self.loops.iter_mut().chain(&mut self.inner_loops);
        let each = loops.find(|each| each.index == *axis).expect("the axis is the nest's");
        (each.step, each.piece) = (step, piece);
    }

    /// Splits the loop over `axis` into blocks of about `size` positions, if it may have several, and
    /// puts the loop over the blocks just outside that over `other`. The tail joins the last block.
    fn block(&mut self, indices: &mut IndexPool, (axis, size): (&Symbol, usize), other: &Symbol) {
        let position = |axis: &Symbol| self.loops.iter().position(|each| each.index == *axis);
        let (Some(inner), Some(outer)) = (position(axis), position(other)) else { return };
        let (each, length) = (&mut self.loops[inner], extent(axis));
        let (step, whole, pieces) = (each.step, length / each.step, size.div_ceil(each.step));
        if inner < outer || whole.bounds().1 <= pieces as i64 {
            return;
        }
        let blocks = whole.div_ceil(pieces).greater(1);
        let number = indices.fresh(&blocks);
        let done = Dim::from(&number) * pieces;
        let is_last = (Dim::from(&number) + 2 - &blocks).greater(0).lesser(1);
        let count = if &whole % pieces == 0 {
            whole.lesser(pieces)
        } else {
            (whole - &done).lesser(pieces)
        };
        each.start = done * step;
        each.end = &each.start + count * step + length % step * is_last;
        self.loops.insert(outer, Loop::new(number, (Dim::ZERO, blocks), Vec::new()));
    }

    fn set_rows(&mut self, axis: &Symbol, rows: usize) {
        self.set_step(axis, rows, Piece::Unrolled);
        self.plan.row = Some(axis.clone());
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Load,
    Store,
}

struct Tiler<'a> {
    nest: &'a FlatNest,
    buffers: &'a [Buffer],
    target: Target,
    /// What each step of the reduction computes, and what each point computes once.
    inner: Vec<ExprId>,
    outer: Vec<ExprId>,
}

impl Tiler<'_> {
    fn schedule(&self, indices: &mut IndexPool) -> Schedule {
        let (nest, mut schedule) = (self.nest, Schedule::scalar(self.nest));
        // The last axis wins a tie, also one that only the rounding of the costs breaks.
        let cost = |axis: &&Symbol| (self.cost(axis) * 1024.0) as u64;
        let axes = nest.inner_axes().iter().chain(&nest.axes).rev();
        match axes.filter(|axis| nest.allows_lanes(axis)).min_by_key(cost) {
            None => self.without_lanes(&mut schedule),
            Some(axis) if nest.is_serial() => _ = self.set_vectors(&mut schedule, axis, CHAINS / 2),
            Some(axis) if nest.inner_axes().contains(axis) => {
                self.along_reduction(&mut schedule, axis)
            }
            Some(axis) if nest.inner_axes().is_empty() => self.map(&mut schedule, axis, indices),
            Some(axis) => self.across_reduction(&mut schedule, axis, indices),
        }
        schedule.plan.tail = self.vector_tail(&schedule.plan);
        schedule
    }

    /// Avoids masked stores where they are slow, unless the tile has too much work for that to count.
    fn vector_tail(&self, plan: &TilePlan) -> VectorTail {
        let nest = self.nest;
        let Some(vector) = plan.vector.as_ref().filter(|axis| nest.axes.contains(axis)) else {
            return VectorTail::Masked;
        };
        let steps = typical(&nest.inner_axes().iter().map(extent).product());
        let work = steps.saturating_mul(self.nest.instructions(&self.inner).max(1))
            + nest.instructions(&self.outer);
        let is_updated =
            |load: &Element| nest.stores.iter().any(|(to, _)| to.buffer == load.buffer);
        let may_repeat = !nest.is_serial()
            && !self.loads(&self.inner).chain(self.loads(&self.outer)).any(is_updated)
            && (plan.shuffle.is_some() && self.panel(vector).is_none()
                || !straighten::divisions(nest)
                    .iter()
                    .any(|(dividend, _)| dividend.mentions(vector)));
        // In a masked vector, such a load becomes a gather.
        let is_picked = |load: &Element| {
            self.stride(load, vector)
                .is_some_and(|stride| (2..=LARGEST_PICKED_STRIDE).contains(&stride))
        };
        if may_repeat && self.loads(&self.inner).chain(self.loads(&self.outer)).any(is_picked) {
            VectorTail::Overlapping
        } else if nest.is_product() && plan.row.is_some() && plan.vectors > 2 {
            VectorTail::MaskedPairs
        } else if self.target.masks_stores && plan.shuffle.is_none() || work > HEAVY_TILE {
            VectorTail::Masked
        } else if may_repeat {
            VectorTail::Overlapping
        } else {
            VectorTail::LastMasked
        }
    }

    /// Scalar scans take a few rows at a time, so that their chains of additions overlap.
    fn without_lanes(&self, schedule: &mut Schedule) {
        if let Some(row) = self.nest.axes.last().filter(|_| self.nest.is_running) {
            schedule.set_rows(row, size(row).min(CHAINS / 2));
        }
    }

    /// A few vectors at a time, so that their long chains of arithmetic overlap.
    fn map(&self, schedule: &mut Schedule, vector: &Symbol, indices: &mut IndexPool) {
        if let Some(row) = self.interleaved_with(vector) {
            self.set_vectors(schedule, vector, 1);
            schedule.plan.shuffle = Some(Shuffle::InterleaveStores);
            return schedule.set_rows(row, size(row));
        }
        if self.is_quicker_without_lanes(vector) {
            let last = &self.nest.axes[self.nest.axes.len() - 1];
            let rows = extent(last).as_size().filter(|&rows| rows <= CHAINS / 2);
            return schedule.set_rows(last, rows.unwrap_or(1));
        }
        let is_light = self.nest.instructions(&self.outer) <= LIGHT_MAP;
        let across = self.loads(&self.outer).find_map(|load| self.transposed_along(load, vector));
        let vectors = if across.is_some() {
            1
        } else if is_light {
            4
        } else {
            2
        };
        self.set_vectors(schedule, vector, self.panel(vector).unwrap_or(vectors));
        if let Some(row) = across {
            schedule.set_rows(row, self.target.lanes);
            schedule.plan.shuffle = Some(Shuffle::TransposeLoads);
            if self.panel(vector).is_none() {
                schedule.loops.sort_by_key(|each| [row, vector].contains(&&each.index));
                schedule.block(indices, (vector, STRIP), row);
            }
        } else if let Some(row) = self.codes_in_a_byte(vector) {
            schedule.set_rows(row, size(row));
        }
    }

    /// The short axis of a map that only says by how much to shift a load. Unrolled, it gives constants.
    fn codes_in_a_byte(&self, vector: &Symbol) -> Option<&Symbol> {
        let is_position = |axis: &Symbol| {
            self.nest
                .exprs
                .iter()
                .any(|(expr, _)| matches!(expr, Expr::Index(dim) if dim.mentions(axis)))
        };
        self.nest.axes.iter().find(|&axis| {
            axis != vector
                && matches!(extent(axis).as_size(), Some(2 | 4))
                && is_position(axis)
                && self.loads(&self.outer).all(|load| !self.depends(load, axis))
        })
    }

    /// Whether a map is quicker one element at a time than with the best lanes, those along `vector`.
    /// That may be so if it stores only a few elements side by side, as in a border.
    fn is_quicker_without_lanes(&self, vector: &Symbol) -> bool {
        let one_by_one = self.nest.instructions(&self.outer) + self.nest.elements().count();
        let is_long = |axis: &Symbol| extent(axis).bounds().1 > LARGEST_PICKED_STRIDE;
        let is_adjacent = |(store, _): &(Element, _)| self.stride(store, vector) == Some(1);
        let has_long_runs = is_long(vector) && self.nest.stores.iter().all(is_adjacent);
        !has_long_runs && (one_by_one as f64) < self.cost(vector)
    }

    /// The short axis of a map whose positions fill the gaps between the lanes along `vector`, in
    /// every store. A tile that has them as its rows shuffles them into whole vectors.
    fn interleaved_with(&self, vector: &Symbol) -> Option<&Symbol> {
        let nest = self.nest;
        let is_map = nest.inner_axes().is_empty() && !nest.is_serial() && self.target.lanes > 1;
        let fills_gaps = |row: &&Symbol| {
            let Some(count @ 2..) = extent(row).as_constant() else { return false };
            nest.stores.iter().all(|(store, id)| {
                // A last place that no row fills is loaded and stored again. Only a thread's own memory
                // allows that, and only if the place is the pixel's own and so inside the array.
                let is_own = matches!(self.buffers[store.buffer].storage, Storage::Scratch(_))
                    && (&store.offset - *row) % (count + 1) == 0;
                let fits = |stride| stride == count || is_own && stride == count + 1;
                store.offset.slope(row) == Some(Dim::ONE)
                    && store.near_stride(vector).is_some_and(fits)
                    && nest.exprs[id.0].1 != ScalarType::Bool
            })
        };
        nest.axes.iter().find(fills_gaps).filter(|_| is_map)
    }

    /// The axis that a load runs along, if its lanes along `vector` would have to be gathered.
    fn transposed_along(&self, load: &Element, vector: &Symbol) -> Option<&Symbol> {
        let is_near =
            self.stride(load, vector).is_some_and(|stride| stride.abs() <= LARGEST_PICKED_STRIDE);
        if is_near || self.target.lanes == 1 || self.nest.lookups_in(&load.offset).next().is_some()
        {
            return None;
        }
        let others = self.nest.axes.iter().filter(|&axis| axis != vector && size(axis) >= 4);
        let strides = others.filter_map(|axis| Some((load.near_stride(axis)?, axis)));
        strides.min_by_key(|&(stride, _)| stride).map(|(_, axis)| axis)
    }

    /// Lanes run along the reduction, and a few rows share what they load.
    fn along_reduction(&self, schedule: &mut Schedule, vector: &Symbol) {
        let mut rows = 1;
        if let Some(axis) = self.row_axis(None).or(self.nest.axes.last()) {
            rows = size(axis).min(CHAINS / 2);
            if self.folds_along(axis) {
                rows = size(axis).min(self.target.lanes).min(CHAINS);
                schedule.plan.shuffle = Some(Shuffle::FoldRows);
            }
            schedule.set_rows(axis, rows);
            // What the rows load stays in L1 while the other operand's axes pass over it.
            if let Some(own) = self.loads(&self.inner).find(|load| self.depends(load, axis)) {
                schedule.loops.sort_by_key(|each| !self.depends(own, &each.index));
                schedule.plan.prefetch.paced.extend(self.long_operand(own, axis, vector));
            }
        }
        let is_light = self.nest.instructions(&self.inner) <= LIGHT_STEP;
        // A vector of 64-bit elements is two chains.
        let ty = self.nest.exprs[self.inner[self.inner.len() - 1].0].1;
        let chains = CHAINS / ty.bits().div_ceil(32);
        self.set_vectors(schedule, vector, if is_light { (chains / rows).clamp(1, 4) } else { 1 });
    }

    /// Whether the reduction is short, and its epilogue could have lanes along `row`.
    fn folds_along(&self, row: &Symbol) -> bool {
        let nest = self.nest;
        let is_adjacent = |element: &Element| self.stride(element, row) == Some(1);
        let is_single = nest.exprs[self.inner[self.inner.len() - 1].0].1.bits() <= 32;
        self.target.lanes > 1
            && is_single
            && size(row) >= CHAINS / 2
            && typical(&nest.inner_axes().iter().map(extent).product()) <= SHORT_REDUCTION
            && nest.lookups.is_empty()
            && nest.stores.iter().all(|(store, _)| is_adjacent(store))
            && self.loads(&self.outer).all(|load| is_adjacent(load) || !self.depends(load, row))
    }

    /// Returns how many vectors the axis has room for, of those wanted.
    fn set_vectors(&self, schedule: &mut Schedule, axis: &Symbol, wanted: usize) -> usize {
        let lanes = self.target.lanes;
        let vectors = wanted.min((extent(axis).bounds().1 as usize).div_ceil(lanes)).max(1);
        schedule.set_step(axis, vectors * lanes, Piece::Vector);
        (schedule.plan.vector, schedule.plan.vectors) = (Some(axis.clone()), vectors);
        vectors
    }

    /// The innermost axis whose rows would share a load in each step of the reduction. Sharing
    /// vectors is worth more than sharing single elements.
    fn row_axis(&self, vector: Option<&Symbol>) -> Option<&Symbol> {
        let is_vector = |load: &Element| vector.is_none_or(|vector| self.depends(load, vector));
        let sharing = |counts: &dyn Fn(&Element) -> bool| {
            let axes = self.nest.axes.iter().rev().filter(|&axis| Some(axis) != vector);
            axes.into_iter().find(|axis| {
                self.loads(&self.inner).any(|load| counts(load) && !self.depends(load, axis))
            })
        };
        // An axis of a few vectors has too few chains of its own, and a symbolic one may be so short.
        let few = CHAINS / 2 * self.target.lanes;
        let is_narrow = vector.is_some_and(|vector| extent(vector).bounds().0 < few as i64);
        let any = || self.nest.axes.iter().rev().find(|&axis| Some(axis) != vector);
        let slides =
            |axis: &&Symbol| vector.is_some_and(|x| x != *axis) && self.slide(axis).is_some();
        sharing(&is_vector)
            .or_else(|| self.nest.axes.iter().rev().find(slides))
            .or_else(|| sharing(&|_| is_narrow))
            .or_else(|| any().filter(|_| is_narrow))
    }

    /// The vectors in one panel of an array that is interleaved along `axis`.
    fn panel(&self, axis: &Symbol) -> Option<usize> {
        let lanes = self.target.lanes;
        let divisions = straighten::divisions(self.nest);
        let widths = divisions.iter().filter(|(dividend, _)| dividend.as_symbol() == Some(axis));
        let widths = widths.filter_map(|(_, divisor)| divisor.as_size());
        let whole_axis = extent(axis).as_size().filter(|_| self.nest.is_product());
        let fits = |width: &usize| {
            width.is_multiple_of(lanes) && width / lanes <= self.target.registers / 4
        };
        widths.chain(whole_axis).find(fits).map(|width| width / lanes)
    }

    /// About how many instructions each point takes with lanes along `axis`.
    fn cost(&self, axis: &Symbol) -> f64 {
        let lanes = self.target.lanes;
        let share = size(axis).div_ceil(lanes) as f64 / size(axis) as f64;
        let is_masked = !self.target.masks_stores && extent(axis).bounds().1 < lanes as i64;
        let step = |element: &Element, direction: Direction| match self.stride(element, axis) {
            Some(0) => 0.5,
            Some(1) if direction == Direction::Store && is_masked => MASKED_STORE_COST,
            Some(1) => 1.0,
            Some(stride)
                if direction == Direction::Load && stride.abs() <= LARGEST_PICKED_STRIDE =>
            {
                2.0 * stride.abs() as f64
            }
            Some(stride)
                if direction == Direction::Store && self.interleaved_with(axis).is_some() =>
            {
                2.0 * stride as f64
            }
            None if direction == Direction::Load
                && group_size(&element.offset, axis, lanes).is_some() =>
            {
                2.0
            }
            _ if direction == Direction::Load => GATHER_COST * lanes as f64 / 16.0,
            _ => SCATTER_COST * lanes as f64 / 16.0,
        };
        let total = |exprs: &[ExprId]| {
            self.nest.instructions(exprs) as f64
                + self.loads(exprs).map(|load| step(load, Direction::Load)).sum::<f64>()
        };
        let depth: f64 = self.nest.inner_axes().iter().map(|axis| size(axis) as f64).product();
        let stores: f64 =
            self.nest.stores.iter().map(|(element, _)| step(element, Direction::Store)).sum();
        match self.nest.inner_axes().contains(axis) {
            true => {
                depth * total(&self.inner) * share + LANE_SUM_COST + total(&self.outer) + stores
            }
            false => (depth * total(&self.inner) + total(&self.outer) + stores) * share,
        }
    }

    /// How many elements apart the lanes of a vector along `axis` lie, if that is a constant.
    fn stride(&self, element: &Element, axis: &Symbol) -> Option<i64> {
        if self.nest.lookups_in(&element.offset).any(|lookup| self.nest.depends(lookup.index, axis))
        {
            return None;
        }
        let in_vectors = || {
            let lanes = Dim::from(self.target.lanes);
            let (vector, lane) = (
                Symbol::index(u32::MAX, i64::MAX.into()),
                Symbol::index(u32::MAX - 1, lanes.clone()),
            );
            let position = lanes * vector + &lane;
            element
                .offset
                .substitute(&|symbol| (symbol == axis).then(|| position.clone()))
                .slope(&lane)
        };
        element.offset.slope(axis).or_else(in_vectors)?.as_constant()
    }

    fn depends(&self, element: &Element, axis: &Symbol) -> bool {
        self.nest.moves_with(&element.offset, axis)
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

    fn loads<'s>(&'s self, exprs: &'s [ExprId]) -> impl Iterator<Item = &'s Element> {
        exprs.iter().filter_map(|id| match &self.nest.exprs[id.0].0 {
            Expr::Load(element) => Some(element),
            _ => None,
        })
    }
}

fn size(axis: &Symbol) -> usize {
    typical(extent(axis))
}

/// The most words of one operand that stay in a cache of this size: three quarters of it, as the other
/// operand and the results pass through too.
fn resident(cache_bytes: usize) -> usize {
    cache_bytes / 4 * 3 / 4
}
