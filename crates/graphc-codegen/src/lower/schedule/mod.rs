//! Chooses a nest's vector axis, its register tile and the order of its loops.

mod across;

use graphc_ir::fused::{Expr, ExprId, extent};
use graphc_ir::{MapFn, Target};
use graphc_tensor::{Dim, Symbol};

use super::loops::{Level, Tiling};
use super::prefetch::Prefetch;
use super::{Element, FlatKernel, FlatNest, reshape};
use crate::kernel::LARGEST_PICKED_STRIDE;

/// What one vector's load or store costs, in instructions, when its lanes lie apart.
const GATHER_COST: f64 = 40.0;
const SCATTER_COST: f64 = 80.0;

/// What it costs, in instructions, to combine the lanes of a vector.
const LANE_SUM_COST: f64 = 12.0;

/// Independent chains of additions that keep both vector pipes busy.
const CHAINS: usize = 8;

pub(super) struct Schedule {
    /// The loops over the nest's own axes, outermost first.
    pub(super) levels: Vec<Level>,
    /// The loops of its reduction.
    pub(super) inner_levels: Vec<Level>,
    /// The axis that lanes run along, of the nest or of its reduction.
    pub(super) vector: Option<Symbol>,
    /// The axis that a tile has several rows of.
    pub(super) row: Option<Symbol>,
    /// Whether a load that runs along the rows is made so, and transposed in registers.
    pub(super) transposes: bool,
    /// By how many steps of the reduction the elements that a row reads lie after the last row's.
    pub(super) slide: Option<usize>,
    pub(super) prefetch: Prefetch,
}

impl Schedule {
    pub(super) fn new(nest: &FlatNest, kernel: &FlatKernel, target: Target) -> Self {
        let (inner, outer) = nest.inner_and_outer();
        let planner = Planner { nest, kernel, target, inner, outer };
        let single = |axis: &Symbol| Level { axis: axis.clone(), step: 1, tiling: Tiling::Rows };
        let mut schedule = Self {
            levels: nest.axes.iter().map(single).collect(),
            inner_levels: nest.inner_axes().iter().map(single).collect(),
            vector: None,
            row: None,
            transposes: false,
            slide: None,
            prefetch: Prefetch::default(),
        };
        let cost = |axis: &&Symbol| (planner.cost(axis) * 1024.0) as u64;
        // The last axis wins a tie.
        let best = nest.inner_axes().iter().chain(&nest.axes).rev().min_by_key(cost);
        match best.filter(|_| !nest.is_serial) {
            None => {}
            Some(axis) if nest.inner_axes().contains(axis) => {
                planner.along_reduction(&mut schedule, axis)
            }
            Some(axis) if nest.inner_axes().is_empty() => planner.map(&mut schedule, axis),
            Some(axis) => planner.across_reduction(&mut schedule, axis),
        }
        schedule
    }

    fn set_step(&mut self, axis: &Symbol, step: usize, tiling: Tiling) {
        let mut levels = self.levels.iter_mut().chain(&mut self.inner_levels);
        let level = levels.find(|level| level.axis == *axis).expect("the axis is the nest's");
        (level.step, level.tiling) = (step, tiling);
    }

    fn set_rows(&mut self, axis: &Symbol, rows: usize) {
        self.set_step(axis, rows, Tiling::Rows);
        self.row = Some(axis.clone());
    }
}

struct Planner<'a> {
    nest: &'a FlatNest,
    kernel: &'a FlatKernel,
    target: Target,
    /// What each step of the reduction computes, and what each point computes once.
    inner: Vec<ExprId>,
    outer: Vec<ExprId>,
}

impl Planner<'_> {
    /// A few vectors at a time, so that their long chains of arithmetic overlap.
    fn map(&self, schedule: &mut Schedule, vector: &Symbol) {
        let is_light = self.nest.instructions(&self.outer) <= 24;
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
            schedule.transposes = true;
        }
    }

    /// The axis that a load runs along, if its lanes along `vector` would have to be gathered.
    fn transposed_along(&self, load: &Element, vector: &Symbol) -> Option<&Symbol> {
        let is_near =
            self.stride(load, vector).is_some_and(|stride| stride.abs() <= LARGEST_PICKED_STRIDE);
        if is_near || self.target.lanes == 1 || self.nest.lookups_in(&load.offset).next().is_some()
        {
            return None;
        }
        let runs_along =
            |axis: &&Symbol| load.offset.slope(axis) == Some(Dim::ONE) && size(axis) >= 4;
        self.nest.axes.iter().filter(|&axis| axis != vector).find(runs_along)
    }

    /// Lanes run along the reduction, and a few rows share what they load.
    fn along_reduction(&self, schedule: &mut Schedule, vector: &Symbol) {
        let mut rows = 1;
        if let Some(axis) = self.row_axis(None).or(self.nest.axes.last()) {
            rows = size(axis).min(4);
            schedule.set_rows(axis, rows);
        }
        let is_light = self.nest.instructions(&self.inner) <= 8;
        self.set_vectors(schedule, vector, if is_light { (CHAINS / rows).min(4) } else { 1 });
    }

    /// Returns how many vectors the axis has room for, of those wanted.
    fn set_vectors(&self, schedule: &mut Schedule, axis: &Symbol, wanted: usize) -> usize {
        let lanes = self.target.lanes;
        let vectors = wanted.min((extent(axis).bounds().1 as usize).div_ceil(lanes)).max(1);
        schedule.set_step(axis, vectors * lanes, Tiling::Vectors);
        schedule.vector = Some(axis.clone());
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
        let is_narrow = vector.is_some_and(|vector| size(vector) < CHAINS / 2 * self.target.lanes);
        let any = || self.nest.axes.iter().rev().find(|&axis| Some(axis) != vector);
        sharing(&is_vector)
            .or_else(|| sharing(&|_| is_narrow))
            .or_else(|| any().filter(|_| is_narrow))
    }

    /// The vectors in one panel of an array that is interleaved along `axis`.
    fn panel(&self, axis: &Symbol) -> Option<usize> {
        let lanes = self.target.lanes;
        let divisions = reshape::divisions(self.nest);
        let widths = divisions.iter().filter(|(dividend, _)| dividend.as_symbol() == Some(axis));
        let widths = widths.filter_map(|(_, divisor)| divisor.as_size());
        let whole_axis = extent(axis).as_size().filter(|_| self.is_product());
        let fits = |width: &usize| {
            width.is_multiple_of(lanes) && width / lanes <= self.target.registers / 4
        };
        widths.chain(whole_axis).find(fits).map(|width| width / lanes)
    }

    /// About how many instructions each point takes with lanes along `axis`.
    fn cost(&self, axis: &Symbol) -> f64 {
        let lanes = self.target.lanes;
        let share = size(axis).div_ceil(lanes) as f64 / size(axis) as f64;
        let step = |element: &Element, far: f64| match self.stride(element, axis) {
            Some(0) => 0.5,
            Some(1) => 1.0,
            Some(stride) if far == GATHER_COST && stride.abs() <= LARGEST_PICKED_STRIDE => {
                2.0 * stride.abs() as f64
            }
            _ => far * lanes as f64 / 16.0,
        };
        let total = |exprs: &[ExprId]| {
            self.nest.instructions(exprs) as f64
                + self.loads(exprs).map(|load| step(load, GATHER_COST)).sum::<f64>()
        };
        let depth: f64 = self.nest.inner_axes().iter().map(|axis| size(axis) as f64).product();
        let stores: f64 =
            self.nest.stores.iter().map(|(element, _)| step(element, SCATTER_COST)).sum();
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

    fn loads<'s>(&'s self, exprs: &'s [ExprId]) -> impl Iterator<Item = &'s Element> {
        exprs.iter().filter_map(|id| match &self.nest.exprs[id.0].0 {
            Expr::Load(element) => Some(element),
            _ => None,
        })
    }

    fn is_product(&self) -> bool {
        let body = self.nest.reduction().map(|(_, _, body)| &self.nest.exprs[body.0].0);
        matches!(body, Some(Expr::Map(MapFn::Mul, _))) && self.loads(&self.inner).count() >= 2
    }
}

fn size(axis: &Symbol) -> usize {
    Target::typical(extent(axis))
}
