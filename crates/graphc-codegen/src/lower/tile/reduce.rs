//! The reduction of a tile: its accumulators, and the loops that feed them.

use graphc_ir::{Combine, MapFn, ProductPlan};
use graphc_schedule::flat::Element;
use graphc_schedule::fused::{Expr, ExprId};
use graphc_schedule::tree::{self, Node, Panel};
use graphc_tensor::{Dim, ScalarType};

use super::{Analysis, Point, Tile};
use crate::kernel::{Binary, Cache, Compare, Reg};
use crate::lower::indices::Code;
use crate::lower::loops::Window;
use crate::lower::prefetch::{CACHE_LINE, Site};

/// The registers of a reduction, row by row.
pub(super) struct Accumulators {
    reducer: Reducer,
    /// How many each row has.
    columns: usize,
    /// What has been joined since the last flush.
    partials: Vec<Reg>,
    /// What has been flushed. It is empty if the tile never flushes.
    totals: Vec<Reg>,
}

impl Accumulators {
    /// Moves each partial sum into its total.
    ///
    /// With compensation the next partial sum starts from what the addition lost. That is NaN once the
    /// total is infinite, and must not spoil it.
    fn flush(&self, code: &mut Code, is_compensated: bool) {
        let b = &mut *code.b;
        for (&partial, &total) in self.partials.iter().zip(&self.totals) {
            let (sum, mut next) = (b.binary(Binary::Add, total, partial), b.number(total, 0));
            if is_compensated {
                let added = b.binary(Binary::Sub, sum, total);
                let lost = b.binary(Binary::Sub, partial, added);
                let size = b.apply(MapFn::Abs, ScalarType::F32, &[lost]);
                let is_finite = b.compare_with(Compare::Less, size, f32::INFINITY);
                next = b.select(is_finite, lost, next);
            }
            b.assign(partial, next);
            b.assign(total, sum);
        }
    }

    /// All that has been joined so far.
    fn read(&self, code: &mut Code) -> Vec<Reg> {
        let whole = |(position, &partial)| match self.totals.get(position) {
            Some(&total) => code.b.binary(Binary::Add, partial, total),
            None => code.b.read(partial),
        };
        self.partials.iter().enumerate().map(whole).collect()
    }

    /// A vector with each row's result in the lane of its number, if lanes run along the reduction.
    pub(super) fn folded(&self, code: &mut Code) -> Reg {
        let (reducer, joined) = (self.reducer, self.read(code));
        let rows = joined.chunks(self.columns).map(|row| reducer.join_all(code, row));
        let mut vectors: Vec<_> = rows.collect();
        for bit in (0..code.b.machine.lanes.ilog2()).map(|digit| 1 << digit) {
            let halved = |pair: &[Reg]| {
                let [low, high] = code.b.exchange([pair[0], pair[pair.len() - 1]], bit);
                reducer.join(code, low, high)
            };
            vectors = vectors.chunks(2).map(halved).collect();
        }
        reducer.result(code, vectors[0])
    }
}

fn flushes(nodes: &[Node]) -> bool {
    nodes.iter().any(|node| matches!(node, Node::Flush) || node.bodies().iter().any(|x| flushes(x)))
}

impl Tile<'_> {
    /// Computes the reduction for all points at once, so that they share its loads.
    pub(super) fn reduce(
        &mut self,
        code: &mut Code,
        id: ExprId,
        node: &tree::Tile,
    ) -> Accumulators {
        let Analysis { nest, plan, .. } = *self.analysis;
        let (Expr::Reduce(combine, _, body), ty) = &nest.exprs[id.0] else {
            unreachable!("it is the reduction")
        };
        let columns = if self.has_lanes_along_reduction() { plan.vectors } else { self.columns };
        let reducer = Reducer { combine: *combine, ty: *ty };
        let identity = reducer.identity(code);
        let mut variables = |count| (0..count).map(|_| code.b.variable(identity)).collect();
        let totals = variables(if flushes(&node.reduction) { self.rows * columns } else { 0 });
        let sums =
            Accumulators { reducer, columns, partials: variables(self.rows * columns), totals };

        code.walk(&node.reduction, &self.at, &mut |code, statement, at| {
            if let Node::Flush = statement {
                return sums.flush(code, node.is_compensated);
            }
            let mut steps = self.unrolled(code, at);
            Self::take_steps(code, &mut steps, &sums, *body);
            if let ([tile], true) = (&mut steps[..], nest.is_running) {
                tile.finish(code, id, &sums);
                tile.store(code);
            }
        });
        sums
    }

    fn has_lanes_along_reduction(&self) -> bool {
        let Analysis { nest, plan, .. } = self.analysis;
        plan.vector.as_ref().is_some_and(|axis| nest.inner_axes().contains(axis))
    }

    /// Whether the tile dequantises, and has the registers to keep each column's packed codes for the next
    /// step, beside its scale and its zero point.
    fn keeps_codes(&self, code: &Code) -> bool {
        self.analysis.nest.product.is_some_and(ProductPlan::widens_in_tile)
            && (self.rows + 3) * self.columns < code.b.machine.registers
    }

    /// Joins the terms of one turn of the reduction's loops.
    fn take_steps(code: &mut Code, steps: &mut [Self], sums: &Accumulators, body: ExprId) {
        let (first, slide) = (&steps[0], steps[0].analysis.plan.slide);
        let count = match first.has_lanes_along_reduction() {
            true => first.columns * code.b.machine.lanes,
            false => steps.len(),
        };
        for (step, point) in terms(steps, slide) {
            let (tile, sum) =
                (&mut steps[step], sums.partials[point.row * sums.columns + point.column]);
            if slide.is_none() && point == Point::FIRST {
                if !tile.keeps_codes(code) {
                    code.b.forget_loads();
                }
                tile.prefetch(code, (step == 0).then_some(count));
            }
            tile.check_idle_lookups(code, point, true);
            let mut next = tile.accumulate(code, sums.reducer, sum, body, point);
            if let Some(tail) = tile.tail(point).filter(|_| tile.has_lanes_along_reduction()) {
                let mask = code.b.mask(tail);
                next = code.b.select(mask, next, sum);
            }
            code.b.assign(sum, next);
        }
        code.b.forget_loads();
    }

    /// Takes what has been joined so far as the value of the reduction at each point.
    pub(super) fn finish(&mut self, code: &mut Code, id: ExprId, sums: &Accumulators) {
        let (&Accumulators { reducer, columns, .. }, joined) = (sums, sums.read(code));
        for point in self.points() {
            let row = &joined[point.row * columns..][..columns];
            let total = match self.has_lanes_along_reduction() {
                true => reducer.across_lanes(code, row),
                false => row[point.column],
            };
            let total = reducer.result(code, total);
            self.values.insert((id, point), total);
        }
    }

    /// This tile at each step of the reduction that one turn of its loops takes. The innermost of
    /// the windows `at` is unrolled, unless the lanes run along it.
    fn unrolled(&self, code: &mut Code, at: &[Window]) -> Vec<Self> {
        let Analysis { nest, plan, .. } = self.analysis;
        let is_unrolled = |window: &&Window| {
            nest.inner_axes().contains(&window.axis) && Some(&window.axis) != plan.vector.as_ref()
        };
        let count = at.last().filter(is_unrolled).and_then(|window| window.count.as_size());
        // Hoisted out of the loops, so many would be spilled, and loaded again for each column.
        let broadcasts = count.unwrap_or(1) * self.rows;
        let spare = code.b.machine.registers.saturating_sub((self.rows + 1) * self.columns);
        let pins_broadcasts =
            count > Some(1) && self.columns > 1 && plan.slide.is_none() && broadcasts > spare;
        let tile_at = |step| {
            let mut at = at.to_vec();
            at.last_mut().into_iter().for_each(|window| window.start = &window.start + step);
            Tile { pins_broadcasts, ..Tile::new(code, self.analysis, at) }
        };
        (0..count.unwrap_or(1)).map(tile_at).collect()
    }

    fn accumulate(
        &mut self,
        code: &mut Code,
        reducer: Reducer,
        sum: Reg,
        body: ExprId,
        point: Point,
    ) -> Reg {
        if let (Combine::Sum, Expr::Map(MapFn::Mul, factors)) =
            (reducer.combine, &self.analysis.nest.exprs[body.0].0)
        {
            let [a, b] = [factors[0], factors[1]].map(|factor| self.value(code, factor, point));
            return match self.analysis.nest.dot {
                Some(dot) => code.b.dot(dot, a, b, sum),
                None => code.b.multiply_add(reducer.ty, a, b, sum),
            };
        }
        let term = self.value(code, body, point);
        let term = reducer.term(code, term);
        reducer.join(code, sum, term)
    }

    /// Asks for the lines that the tile will load and store after its reduction.
    pub(super) fn prefetch_epilogue(&mut self, code: &mut Code) {
        for (Element { buffer, offset }, bytes) in &self.analysis.plan.prefetch.epilogue {
            let vectors_in_a_line = CACHE_LINE.div_ceil(bytes * code.b.machine.lanes);
            for point in self.points().filter(|point| point.column % vectors_in_a_line == 0) {
                let offset = self.in_first_lane(code, offset, point);
                let address = code.address(*buffer, &offset, *bytes as i64);
                code.b.prefetch(address, Cache::Second);
            }
        }
    }

    /// `dim` in the first lane of the point.
    fn in_first_lane(&mut self, code: &mut Code, dim: &Dim, point: Point) -> Dim {
        let dim = self.resolve(code, dim, point);
        dim.substitute(&|symbol| (*symbol == code.symbols.lane).then_some(Dim::ZERO))
    }

    /// Writes one step's prefetches. The first of the steps in a turn of the loop has their count.
    fn prefetch(&mut self, code: &mut Code, count: Option<usize>) {
        let Analysis { nest, plan, .. } = self.analysis;
        let unrolled = self.at.last().map(|window| window.axis.clone());
        let site = &mut Site {
            steps: nest.inner_axes(),
            height: self.rows,
            resolve: &mut |code, dim| self.in_first_lane(code, dim, Point::FIRST),
        };
        // The steps of a turn may share a byte of codes.
        let moves = |panel: &&Panel| {
            count.is_some() || unrolled.iter().any(|axis| panel.element.offset.mentions(axis))
        };
        plan.prefetch.panel.iter().filter(moves).for_each(|panel| site.panel(code, panel));
        if let Some(count) = count {
            plan.prefetch.next_rows.iter().for_each(|stream| site.next_rows(code, stream, count));
            plan.prefetch.paced.iter().for_each(|stream| site.paced(code, stream, count));
        }
    }
}

/// Each step of a reduction at each point, in order. Where a window slides, all that read one
/// element follow each other, so that it is loaded once and needs its register only briefly.
fn terms(steps: &[Tile], slide: Option<usize>) -> Vec<(usize, Point)> {
    let in_step = |(step, tile): (usize, &Tile)| tile.points().map(move |point| (step, point));
    let mut terms: Vec<_> = steps.iter().enumerate().flat_map(in_step).collect();
    if let Some(slide) = slide {
        terms.sort_by_key(|(step, point)| (point.column, point.row * slide + step));
    }
    terms
}

/// How a reduction joins values. It holds `bool`s as bytes, which can move between lanes.
#[derive(Clone, Copy)]
struct Reducer {
    combine: Combine,
    ty: ScalarType,
}

impl Reducer {
    fn held(self) -> ScalarType {
        if self.ty == ScalarType::Bool { ScalarType::U8 } else { self.ty }
    }

    fn identity(self, code: &mut Code) -> Reg {
        code.b.literal(self.held(), self.ty.encode(self.combine.identity(self.ty)))
    }

    fn term(self, code: &mut Code, value: Reg) -> Reg {
        code.b.apply(MapFn::Cast(self.held()), self.ty, &[value])
    }

    fn result(self, code: &mut Code, total: Reg) -> Reg {
        code.b.apply(MapFn::Cast(self.ty), self.held(), &[total])
    }

    fn join(self, code: &mut Code, a: Reg, b: Reg) -> Reg {
        code.b.apply(self.combine.function(), self.held(), &[a, b])
    }

    fn join_all(self, code: &mut Code, vectors: &[Reg]) -> Reg {
        vectors[1..].iter().fold(vectors[0], |total, &vector| self.join(code, total, vector))
    }

    /// All lanes of all `vectors` joined, in every lane.
    fn across_lanes(self, code: &mut Code, vectors: &[Reg]) -> Reg {
        let total = self.join_all(code, vectors);
        (0..code.b.machine.lanes.ilog2()).rev().fold(total, |total, digit| {
            let partner = code.b.shuffle(total, total, |lane| lane ^ 1 << digit);
            self.join(code, total, partner)
        })
    }
}
