//! The reduction of a tile: its accumulators, and the loops that feed them.

use graphc_ir::fused::{Expr, ExprId};
use graphc_ir::{Combine, MapFn};
use graphc_tensor::{Dim, ScalarType};

use super::{Facts, Point, Tile};
use crate::kernel::Reg;
use crate::lower::indices::Code;
use crate::lower::loops::Stretch;
use crate::lower::prefetch::Site;

impl Tile<'_> {
    /// Computes the reduction for all points at once, so that they share its loads.
    pub(super) fn reduce(&mut self, code: &mut Code, id: ExprId) {
        let Facts { nest, schedule, .. } = *self.facts;
        let (Expr::Reduce(combine, axes, body), ty) = &nest.exprs[id.0] else { return };
        let lanes = code.b.machine.lanes;
        let along = schedule
            .inner_levels
            .iter()
            .find(|level| Some(&level.axis) == schedule.vector.as_ref());
        let columns = along.map_or(self.columns, |level| level.step / lanes);
        let reducer = Reducer { combine: *combine, ty: *ty };
        let identity = reducer.identity(code);
        let sums: Vec<_> = (0..self.rows * columns).map(|_| code.b.variable(identity)).collect();

        code.in_loops(&schedule.inner_levels, &mut |code, inner| {
            let mut steps = self.unrolled(code, inner, axes.len() - 1);
            let count = steps.len();
            for (step, point) in terms(&steps, schedule.slide) {
                let (tile, sum) = (&mut steps[step], sums[point.row * columns + point.column]);
                if schedule.slide.is_none() && point == Point::FIRST {
                    code.b.forget_loads();
                    tile.prefetch(code, (step == 0).then_some(count));
                }
                tile.check_idle_lookups(code, point, true);
                let mut next = tile.accumulate(code, reducer, sum, *body, point);
                if let Some(tail) = tile.tail(point).filter(|_| along.is_some()) {
                    let mask = code.b.mask(tail);
                    next = code.b.select(mask, next, sum);
                }
                code.b.assign(sum, next);
            }
            code.b.forget_loads();
        });

        let sums: Vec<_> = sums.into_iter().map(|sum| code.b.read(sum)).collect();
        for point in self.points() {
            let row = &sums[point.row * columns..][..columns];
            let total =
                if along.is_some() { reducer.across_lanes(code, row) } else { row[point.column] };
            let total = reducer.result(code, total);
            self.values.insert((id, point), total);
        }
    }

    /// This tile at each step of the reduction that one turn of its loops takes. They stand at
    /// `inner`, whose stretch at position `last` is unrolled unless the lanes run along it.
    fn unrolled(&self, code: &mut Code, inner: &[Stretch], last: usize) -> Vec<Self> {
        let Stretch { axis, start, count } = &inner[last];
        let count = count.as_size().filter(|_| Some(axis) != self.facts.schedule.vector.as_ref());
        let tile_at = |step| {
            let mut at = [&self.at, inner].concat();
            at[self.at.len() + last].start = start + step;
            Tile::new(code, self.facts, at)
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
            (reducer.combine, &self.facts.nest.exprs[body.0].0)
        {
            let [a, b] = [factors[0], factors[1]].map(|factor| self.value(code, factor, point));
            return match self.facts.nest.dot {
                Some(dot) => code.b.dot(dot, a, b, sum),
                None => code.b.multiply_add(reducer.ty, a, b, sum),
            };
        }
        let term = self.value(code, body, point);
        let term = reducer.term(code, term);
        reducer.join(code, sum, term)
    }

    /// Writes one step's prefetches. The first of the steps in a turn of the loop has their count.
    fn prefetch(&mut self, code: &mut Code, count: Option<usize>) {
        let (Facts { nest, schedule, .. }, lane) = (self.facts, code.symbols.lane.clone());
        let site = &mut Site {
            steps: nest.inner_axes(),
            height: self.rows,
            resolve: &mut |code, dim| {
                let dim = self.resolve(code, dim, Point::FIRST);
                dim.substitute(&|symbol| (*symbol == lane).then_some(Dim::ZERO))
            },
        };
        schedule.prefetch.panel.iter().for_each(|panel| panel.write(code, site));
        if let Some(count) = count {
            schedule.prefetch.streams.iter().for_each(|stream| stream.write(code, site, count));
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

    /// All lanes of all `vectors` joined, in every lane.
    fn across_lanes(self, code: &mut Code, vectors: &[Reg]) -> Reg {
        let total =
            vectors[1..].iter().fold(vectors[0], |total, &vector| self.join(code, total, vector));
        (0..code.b.machine.lanes.ilog2()).rev().fold(total, |total, digit| {
            let partner = code.b.shuffle(total, total, |lane| lane ^ 1 << digit);
            self.join(code, total, partner)
        })
    }
}
