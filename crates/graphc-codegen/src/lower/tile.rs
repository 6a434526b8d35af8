//! The body of a nest's loops: every expression at every point of one register tile.

use graphc_ir::fused::{Expr, ExprId, extent};
use graphc_ir::{Combine, MapFn};
use graphc_tensor::{Dim, ScalarType, Symbol};
use rustc_hash::FxHashMap;

use super::indices::Code;
use super::loops::Stretch;
use super::prefetch::Site;
use super::schedule::Schedule;
use super::{Element, FlatNest};
use crate::kernel::{Binary, Compare, Reg, Tail, Type};

/// Writes the code for the tile that `at` gives on each of the nest's axes.
pub(super) fn write(code: &mut Code, nest: &FlatNest, schedule: &Schedule, at: &[Stretch]) {
    let dependents = |axis: &Option<Symbol>| {
        axis.as_ref().map_or(vec![false; nest.exprs.len()], |axis| nest.dependents(axis))
    };
    let mut uses = vec![0; nest.exprs.len()];
    let operands = (0..nest.exprs.len()).flat_map(|position| nest.operands(ExprId(position)));
    operands.chain(nest.stores.iter().map(|&(_, value)| value)).for_each(|id| uses[id.0] += 1);
    let idle = nest.lookups.iter().filter(|lookup| !nest.dims().any(|dim| dim.mentions(&lookup.0)));
    let in_reduction = |index| nest.inner_axes().iter().any(|axis| nest.depends(index, axis));
    let facts = Facts {
        idle_lookups: idle.map(|lookup| (lookup, in_reduction(lookup.1))).collect(),
        nest,
        schedule,
        by_row: dependents(&schedule.row),
        by_lane: dependents(&schedule.vector),
        uses,
    };
    let mut tile = Tile::new(code, &facts, at.to_vec());
    if nest.is_serial {
        code.b.with_volatile_loads(|b| tile.store(&mut Code { b, symbols: code.symbols }));
    } else {
        tile.store(code);
    }
}

/// What all tiles of a nest have in common.
struct Facts<'a> {
    nest: &'a FlatNest,
    schedule: &'a Schedule,
    /// For each expression: whether it differs between rows, and between lanes, and how many read it.
    by_row: Vec<bool>,
    by_lane: Vec<bool>,
    uses: Vec<usize>,
    /// The indices from data that no offset needs, as on an axis of 1 or a broadcast, and whether
    /// each changes with the reduction's steps. They must be in range all the same.
    idle_lookups: Vec<(&'a (Symbol, ExprId, u32), bool)>,
}

/// One vector of a tile.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Point {
    row: usize,
    column: usize,
}

impl Point {
    const FIRST: Self = Self { row: 0, column: 0 };
}

struct Tile<'a> {
    facts: &'a Facts<'a>,
    at: Vec<Stretch>,
    rows: usize,
    columns: usize,
    /// That of the last column.
    tail: Option<Tail>,
    values: FxHashMap<(ExprId, Point), Reg>,
}

impl<'a> Tile<'a> {
    fn new(code: &mut Code, facts: &'a Facts<'a>, at: Vec<Stretch>) -> Self {
        let count = |axis: &Option<Symbol>| {
            at.iter()
                .find(|stretch| Some(&stretch.axis) == axis.as_ref())
                .map(|stretch| &stretch.count)
        };
        let rows = count(&facts.schedule.row).and_then(Dim::as_size).unwrap_or(1);
        let lanes = code.b.machine.lanes;
        let (columns, last) =
            match count(&facts.schedule.vector).map(|count| (count, count.as_size())) {
                Some((_, Some(count))) => (count.div_ceil(lanes), Dim::from(count % lanes)),
                Some((count, None)) => (1, count.clone()),
                None => (1, Dim::ZERO),
            };
        let tail = (last != 0 && lanes > 1).then(|| Tail { count: code.uniform(&last) });
        Self { facts, at, rows, columns, tail, values: FxHashMap::default() }
    }

    fn points(&self) -> impl Iterator<Item = Point> + use<> {
        // A product keeps a row's element in a register, and a transposition a column's vectors.
        let (rows, columns, by_column) = (self.rows, self.columns, self.facts.schedule.transposes);
        (0..rows * columns).map(move |at| match by_column {
            true => Point { row: at % rows, column: at / rows },
            false => Point { row: at / columns, column: at % columns },
        })
    }

    fn tail(&self, point: Point) -> Option<Tail> {
        self.tail.filter(|_| point.column + 1 == self.columns)
    }

    fn store(&mut self, code: &mut Code) {
        let nest = self.facts.nest;
        if let Some((id, ..)) = nest.reduction() {
            self.reduce(code, id);
        }
        for point in self.points() {
            self.check_idle_lookups(code, point, false);
            // A result may take the place of an operand, so all are computed before any is stored.
            let values: Vec<_> =
                nest.stores.iter().map(|&(_, id)| self.value(code, id, point)).collect();
            for ((element, id), value) in nest.stores.iter().zip(values) {
                let (ty, tail) = (nest.exprs[id.0].1, self.tail(point));
                let element =
                    Element { offset: self.resolve(code, &element.offset, point), ..*element };
                let place = code.locate(&element, ty.bits() as i64 / 8, tail);
                code.b.store(ty, place, tail, value);
            }
        }
    }

    /// Computes the reduction for all points at once, so that they share its loads.
    fn reduce(&mut self, code: &mut Code, id: ExprId) {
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
            let unrolled = &inner[axes.len() - 1];
            let steps = unrolled
                .count
                .as_size()
                .filter(|_| Some(&unrolled.axis) != schedule.vector.as_ref())
                .unwrap_or(1);
            let tile_at = |step| {
                let mut at = [&self.at, inner].concat();
                at[self.at.len() + axes.len() - 1].start = &unrolled.start + step;
                Tile::new(code, self.facts, at)
            };
            let mut tiles: Vec<_> = (0..steps).map(tile_at).collect();
            for (step, point) in terms(&tiles, schedule.slide) {
                let (tile, sum) = (&mut tiles[step], sums[point.row * columns + point.column]);
                if schedule.slide.is_none() && point == Point::FIRST {
                    code.b.forget_loads();
                    tile.prefetch(code, (step == 0).then_some(steps));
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

    fn value(&mut self, code: &mut Code, id: ExprId, point: Point) -> Reg {
        let Facts { nest, by_row, by_lane, .. } = self.facts;
        let row = if by_row[id.0] { point.row } else { 0 };
        let point = Point { row, column: if by_lane[id.0] { point.column } else { 0 } };
        if let Some(&known) = self.values.get(&(id, point)) {
            return known;
        }
        let (expr, ty) = &nest.exprs[id.0];
        let value = match expr {
            Expr::Number(bits) => code.b.literal(*ty, *bits),
            Expr::Index(dim) => {
                let dim = self.resolve(code, dim, point);
                if ty.bits() > 32 {
                    code.uniform(&dim)
                } else {
                    code.in_lanes(&dim, self.tail(point))
                }
            }
            Expr::Load(element) if self.is_transposed(element, id, point) => {
                let rows = self.load_transposed(code, element, *ty, point.column);
                let points = (0..self.rows).map(|row| (id, Point { row, ..point }));
                self.values.extend(points.zip(rows.iter().copied()));
                rows[point.row]
            }
            Expr::Load(element) => {
                let offset = self.resolve(code, &element.offset, point);
                self.load(code, Element { offset, ..*element }, *ty, point)
            }
            Expr::Map(function, operands) => self.map(code, *function, operands, point),
            Expr::Reduce(..) => unreachable!("the reduction is computed first"),
        };
        self.values.insert((id, point), value);
        value
    }

    fn map(&mut self, code: &mut Code, function: MapFn, operands: &[ExprId], point: Point) -> Reg {
        let Facts { nest, uses, .. } = self.facts;
        let ty = nest.exprs[operands[operands.len() - 1].0].1;
        let product = |side: usize| match &nest.exprs[operands[side].0].0 {
            Expr::Map(MapFn::Mul, factors) if uses[operands[side].0] == 1 => {
                Some([factors[0], factors[1], operands[1 - side]])
            }
            _ => None,
        };
        if function == MapFn::Add
            && let Some(fused) = product(0).or_else(|| product(1))
        {
            let [a, b, c] = fused.map(|operand| self.value(code, operand, point));
            return code.b.multiply_add(ty, a, b, c);
        }
        let operands: Vec<_> =
            operands.iter().map(|&operand| self.value(code, operand, point)).collect();
        code.b.apply(function, ty, &operands)
    }

    fn load(&self, code: &mut Code, element: Element, ty: ScalarType, point: Point) -> Reg {
        let (tail, is_padded) = (self.tail(point), code.symbols.buffers[element.buffer].is_padded);
        let place = code.locate(&element, ty.bits() as i64 / 8, tail);
        code.b.load(ty, place, tail, is_padded)
    }

    fn is_transposed(&self, element: &Element, id: ExprId, point: Point) -> bool {
        let Facts { nest, schedule, by_lane, .. } = self.facts;
        schedule.transposes
            && self.rows >= 4
            && by_lane[id.0]
            && self.tail(point).is_none()
            && nest.exprs[id.0].1 != ScalarType::Bool
            && nest.lookups_in(&element.offset).next().is_none()
            && schedule.row.as_ref().is_some_and(|row| element.offset.slope(row) == Some(Dim::ONE))
    }

    /// Loads a vector along the rows for each lane, and returns a vector for each row.
    fn load_transposed(
        &mut self,
        code: &mut Code,
        element: &Element,
        ty: ScalarType,
        column: usize,
    ) -> Vec<Reg> {
        let (lanes, lane) = (code.b.machine.lanes, code.symbols.lane.clone());
        let first_row = self.resolve(code, &element.offset, Point { row: 0, column });
        let tail = (self.rows < lanes).then(|| Tail { count: code.b.i64(self.rows as i64) });
        let vectors = (0..lanes).map(|at| {
            let offset =
                first_row.substitute(&|symbol| (*symbol == lane).then(|| at.into())) + &lane;
            let place = code.locate(&Element { offset, ..*element }, ty.bits() as i64 / 8, tail);
            code.b.load(ty, place, tail, code.symbols.buffers[element.buffer].is_padded)
        });
        let vectors = vectors.collect();
        code.b.transpose(vectors)
    }

    /// `dim` at the point, in terms of loop counters, the lane, and indices from data.
    fn resolve(&mut self, code: &mut Code, dim: &Dim, point: Point) -> Dim {
        let Facts { nest, schedule, .. } = self.facts;
        let lookups =
            nest.lookups_in(dim).map(|lookup| (&lookup.0, self.look_up(code, lookup, point)));
        let lookups: Vec<_> = lookups.collect();
        dim.substitute(&|symbol| {
            let Some(Stretch { axis, start, .. }) =
                self.at.iter().find(|stretch| stretch.axis == *symbol)
            else {
                return lookups
                    .iter()
                    .find(|(own, _)| *own == symbol)
                    .map(|(_, index)| index.clone());
            };
            Some(if Some(axis) == schedule.vector.as_ref() {
                start + point.column * code.b.machine.lanes + &code.symbols.lane
            } else if Some(axis) == schedule.row.as_ref() {
                start + point.row
            } else {
                start.clone()
            })
        })
    }

    /// Checks the idle lookups of the reduction's steps, or the others.
    fn check_idle_lookups(&mut self, code: &mut Code, point: Point, in_reduction: bool) {
        for (lookup, _) in self.facts.idle_lookups.iter().filter(|idle| idle.1 == in_reduction) {
            self.look_up(code, lookup, point);
        }
    }

    /// An index from data, counted from the start and checked.
    fn look_up(
        &mut self,
        code: &mut Code,
        (symbol, id, status): &(Symbol, ExprId, u32),
        point: Point,
    ) -> Dim {
        let varies = self.facts.by_lane[id.0] && code.b.machine.lanes > 1;
        let mut index = self.narrowed(code, *id, point);
        if let Some(tail) = self.tail(point).filter(|_| varies) {
            let (mask, first) = (code.b.mask(tail), code.b.number(index, 0));
            index = code.b.select(mask, index, first);
        }
        let size = code.in_lanes(extent(symbol), None);
        let b = &mut *code.b;
        let (is_negative, wrapped) =
            (b.compare_with(Compare::Less, index, 0), b.binary(Binary::Add, index, size));
        let index = b.select(is_negative, wrapped, index);
        let (below, above) =
            (b.compare_with(Compare::Less, index, 0), b.compare(Compare::AtMost, size, index));
        let is_bad = b.binary(Binary::Or, below, above);
        let index = b.unless(index, is_bad, *status);
        let index = if varies { index } else { b.convert(index, Type::I64) };
        code.name(index, extent(symbol))
    }

    /// An index as an `I32`. One that doesn't fit becomes one that is out of every range.
    fn narrowed(&mut self, code: &mut Code, id: ExprId, point: Point) -> Reg {
        let (expr, ty) = &self.facts.nest.exprs[id.0];
        let clamped = |dim: Dim| dim.greater(i32::MIN).lesser(i32::MAX);
        match expr {
            _ if *ty == ScalarType::I32 => self.value(code, id, point),
            Expr::Number(bits) => code.in_lanes(&clamped((*bits as i64).into()), None),
            Expr::Index(dim) => {
                let dim = clamped(self.resolve(code, dim, point));
                code.in_lanes(&dim, self.tail(point))
            }
            Expr::Load(element) => {
                let offset = self.resolve(code, &element.offset, point) * 2;
                let [low, high] = [0, 1].map(|half| {
                    self.load(
                        code,
                        Element { offset: &offset + half, ..*element },
                        ScalarType::I32,
                        point,
                    )
                });
                let (sign, outside) =
                    (code.b.with(Binary::ShiftRight, low, 31), code.b.number(low, i32::MAX));
                let fits = code.b.compare(Compare::Equal, sign, high);
                code.b.select(fits, low, outside)
            }
            _ => {
                let index = self.value(code, id, point);
                let index = code.b.with(Binary::Max, index, i32::MIN);
                let index = code.b.with(Binary::Min, index, i32::MAX);
                code.b.convert(index, Type::I32)
            }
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
