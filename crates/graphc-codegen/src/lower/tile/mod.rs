//! The body of a nest's loops: every expression at every point of one register tile.

mod dots;
mod lookup;
mod reduce;

use graphc_ir::MapFn;
use graphc_schedule::flat::{Element, FlatLookup, FlatNest};
use graphc_schedule::fused::{Expr, ExprId, SoftmaxWeights};
use graphc_schedule::tree::{self, Shuffle, TilePlan};
use graphc_tensor::{Dim, ScalarType, Symbol};
use rustc_hash::FxHashMap;

use super::indices::Code;
use super::loops::Window;
use crate::kernel::{Lanes, Reg, Tail, Type};

/// Writes the code for the tile that `at` gives on each of the nest's axes.
pub(super) fn write(code: &mut Code, node: &tree::Tile, at: &[Window]) {
    let analysis = Analysis::of(&node.plan);
    let mut tile = Tile::new(code, &analysis, at.to_vec());
    let Some((id, ..)) = analysis.nest.reduction() else { return tile.store(code) };
    tile.prefetch_epilogue(code);
    let sums = tile.reduce(code, id, node);
    if node.plan.shuffle == Some(Shuffle::FoldRows) && tile.rows > 1 {
        let (vector, row, shuffle) = (node.plan.row.clone(), None, None);
        let plan = TilePlan { vector, row, shuffle, ..TilePlan::clone(&node.plan) };
        let analysis = Analysis::of(&plan);
        let mut epilogue = Tile::new(code, &analysis, at.to_vec());
        epilogue.values.insert((id, Point::FIRST), sums.folded(code));
        epilogue.store(code);
    } else if !analysis.nest.is_running {
        tile.finish(code, id, &sums);
        tile.store(code);
    }
}

/// The parts of `id`, if it is `round(x / step) + zero_point` with constants of ordinary sizes.
fn quantization(nest: &FlatNest, id: ExprId) -> Option<(ExprId, f32, i32)> {
    let operands = |id: ExprId, wanted| match &nest.exprs[id.0] {
        (Expr::Map(function, operands), ScalarType::F32) if *function == wanted => Some(operands),
        _ => None,
    };
    let number = |id: ExprId| match nest.exprs[id.0].0 {
        Expr::Number(bits) => Some(f32::from_bits(bits as u32)),
        _ => None,
    };
    let (rounded, zero_point) = match operands(id, MapFn::Add) {
        Some(terms) => (terms[0], number(terms[1])?),
        None => (id, 0.0),
    };
    let division = operands(operands(rounded, MapFn::Round)?[0], MapFn::Div)?;
    let step = number(division[1]).filter(|step| (1e-20..1e20).contains(step))?;
    (f32::from(zero_point as i16) == zero_point).then_some((division[0], step, zero_point as i32))
}

/// What is the same in every step of a tile.
struct Analysis<'a> {
    nest: &'a FlatNest,
    plan: &'a TilePlan,
    /// For each expression: whether it differs between rows, and between lanes, and how many read it.
    by_row: Vec<bool>,
    by_lane: Vec<bool>,
    uses: Vec<usize>,
    /// The indices from data that no offset needs, as on an axis of 1 or a broadcast. They must be
    /// in range all the same.
    idle_lookups: Vec<&'a FlatLookup>,
}

impl<'a> Analysis<'a> {
    fn of(plan: &'a TilePlan) -> Self {
        let nest = &plan.nest;
        let dependents = |axis: &Option<Symbol>| {
            axis.as_ref().map_or(vec![false; nest.exprs.len()], |axis| nest.dependents(axis))
        };
        let mut uses = vec![0; nest.exprs.len()];
        let operands = (0..nest.exprs.len()).flat_map(|position| nest.operands(ExprId(position)));
        operands.chain(nest.stores.iter().map(|&(_, value)| value)).for_each(|id| uses[id.0] += 1);
        let idle = nest
            .lookups
            .iter()
            .filter(|lookup| !nest.dims().any(|dim| dim.mentions(&lookup.symbol)));
        Self {
            idle_lookups: idle.collect(),
            nest,
            plan,
            by_row: dependents(&plan.row),
            by_lane: dependents(&plan.vector),
            uses,
        }
    }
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
    analysis: &'a Analysis<'a>,
    at: Vec<Window>,
    rows: usize,
    columns: usize,
    /// Whether all rows of a column come before the next column. A product keeps in registers the operand
    /// that has fewer, and a transposition a column's vectors.
    goes_by_column: bool,
    /// Whether an element for all lanes is loaded where it is used, even if it is the same in every tile.
    pins_broadcasts: bool,
    /// That of the last column.
    tail: Option<Tail>,
    values: FxHashMap<(ExprId, Point), Reg>,
}

impl<'a> Tile<'a> {
    fn new(code: &mut Code, analysis: &'a Analysis<'a>, at: Vec<Window>) -> Self {
        let count = |axis: &Option<Symbol>| {
            at.iter().find(|window| Some(&window.axis) == axis.as_ref()).map(|window| &window.count)
        };
        let rows = count(&analysis.plan.row).and_then(Dim::as_size).unwrap_or(1);
        let lanes = code.b.machine.lanes;
        let (columns, last) =
            match count(&analysis.plan.vector).map(|count| (count, count.as_size())) {
                Some((_, Some(count))) => (count.div_ceil(lanes), Dim::from(count % lanes)),
                // Only the last vector of a short piece is short.
                Some((count, None)) => {
                    let whole = (count.bounds().1.max(1) as usize - 1) / lanes;
                    (whole + 1, count - whole * lanes)
                }
                None => (1, Dim::ZERO),
            };
        let tail = (last != 0 && lanes > 1).then(|| Tail { count: code.uniform(&last) });
        let is_wide_product =
            code.b.machine.signed_byte_dots && analysis.nest.dot.is_some() && columns > rows;
        let goes_by_column =
            is_wide_product || analysis.plan.shuffle == Some(Shuffle::TransposeLoads);
        Self {
            analysis,
            at,
            rows,
            columns,
            goes_by_column,
            pins_broadcasts: false,
            tail,
            values: FxHashMap::default(),
        }
    }

    fn points(&self) -> impl Iterator<Item = Point> + use<> {
        let (rows, columns, by_column) = (self.rows, self.columns, self.goes_by_column);
        (0..rows * columns).map(move |at| match by_column {
            true => Point { row: at % rows, column: at / rows },
            false => Point { row: at / columns, column: at % columns },
        })
    }

    fn tail(&self, point: Point) -> Option<Tail> {
        self.tail.filter(|_| point.column + 1 == self.columns)
    }

    fn store(&mut self, code: &mut Code) {
        let nest = self.analysis.nest;
        if self.analysis.plan.shuffle == Some(Shuffle::InterleaveStores) && self.tail.is_none() {
            return self.store_interleaved(code);
        }
        let mut starts = Vec::new();
        for point in self.points() {
            starts.push(code.b.position());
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
        if nest.serial_axes.is_empty() && self.analysis.plan.shuffle.is_none() {
            code.b.interleave_chains(&starts);
        }
    }

    fn store_interleaved(&mut self, code: &mut Code) {
        let (nest, lanes) = (self.analysis.nest, code.b.machine.lanes);
        self.points().for_each(|point| self.check_idle_lookups(code, point, false));
        // A result may take the place of an operand, so all are computed before any is stored.
        let rows_of = |&(_, id): &(Element, ExprId)| -> Vec<_> {
            self.points().map(|point| self.value(code, id, point)).collect()
        };
        let values: Vec<_> = nest.stores.iter().map(rows_of).collect();
        for ((element, id), mut rows) in nest.stores.iter().zip(values) {
            let (ty, lane) = (nest.exprs[id.0].1, code.symbols.lane.clone());
            let first = self.resolve(code, &element.offset, Point::FIRST);
            if first.slope(&lane) != Some(rows.len().into()) {
                let gap = code.locate(
                    &Element { offset: &first + rows.len(), ..*element },
                    ty.bits() as i64 / 8,
                    None,
                );
                rows.push(code.b.with_volatile_loads(|b| b.load(ty, gap, None, true)));
            }
            let first = first.substitute(&|symbol| (*symbol == lane).then_some(Dim::ZERO));
            for (position, vector) in code.b.interleave(&rows).into_iter().enumerate() {
                let offset = &first + position * lanes + &lane;
                let place =
                    code.locate(&Element { offset, ..*element }, ty.bits() as i64 / 8, None);
                code.b.store(ty, place, None, vector);
            }
        }
    }

    fn value(&mut self, code: &mut Code, id: ExprId, point: Point) -> Reg {
        let Analysis { nest, by_row, by_lane, .. } = self.analysis;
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
                code.in_lanes_as(Type::of(*ty), &dim, self.tail(point))
            }
            Expr::Load(element)
                if let Some(stride) = self.transposed_stride(element, id, point) =>
            {
                let rows = self.load_transposed(code, (element, stride), *ty, point.column);
                let points = (0..self.rows).map(|row| (id, Point { row, ..point }));
                self.values.extend(points.zip(rows.iter().copied()));
                rows[point.row]
            }
            Expr::Load(element) => {
                let offset = self.resolve(code, &element.offset, point);
                self.load(code, Element { offset, ..*element }, *ty, point)
            }
            Expr::Map(MapFn::Dots(dots), operands) => {
                let rows = if by_row[id.0] { self.rows } else { 1 };
                let points: Vec<_> = (0..rows).map(|row| Point { row, ..point }).collect();
                let sums = self.dots(code, *dots, operands, &points);
                self.values.extend(points.into_iter().map(|at| (id, at)).zip(sums.iter().copied()));
                sums[point.row]
            }
            Expr::Map(function, operands) => self.map(code, *function, operands, point),
            Expr::Reduce(..) => unreachable!("the reduction is computed first"),
        };
        self.values.insert((id, point), value);
        value
    }

    fn map(&mut self, code: &mut Code, function: MapFn, operands: &[ExprId], point: Point) -> Reg {
        let Analysis { nest, uses, .. } = self.analysis;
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
        if let MapFn::Cast(to @ (ScalarType::U8 | ScalarType::I8)) = function
            && code.b.machine.has_fma
            && let Some((x, step, zero_point)) = quantization(nest, operands[0])
        {
            let x = self.value(code, x, point);
            return code.b.quantize(x, step, zero_point, to);
        }
        let operands: Vec<_> =
            operands.iter().map(|&operand| self.value(code, operand, point)).collect();
        match (function, nest.softmax_weights) {
            (MapFn::Exp, Some(SoftmaxWeights::Exact)) => code.b.exp_of_negative(operands[0]),
            (MapFn::Exp, Some(SoftmaxWeights::Normal)) => {
                code.b.normal_exp_of_negative(operands[0])
            }
            _ => code.b.apply(function, ty, &operands),
        }
    }

    fn load(&self, code: &mut Code, element: Element, ty: ScalarType, point: Point) -> Reg {
        let (tail, is_padded) = (self.tail(point), code.symbols.buffers[element.buffer].is_padded);
        let place = code.locate(&element, ty.bits() as i64 / 8, tail);
        let nest = self.analysis.nest;
        let is_stored = || nest.stores.iter().any(|(store, _)| store.buffer == element.buffer);
        let is_pinned = self.pins_broadcasts && matches!(place.1, Lanes::Strided(0));
        match is_pinned || !nest.serial_axes.is_empty() && is_stored() {
            true => code.b.with_volatile_loads(|b| b.load(ty, place, tail, is_padded)),
            false => code.b.load(ty, place, tail, is_padded),
        }
    }

    /// The stride from row to row of a load that is made along the rows, and transposed.
    fn transposed_stride(&self, element: &Element, id: ExprId, point: Point) -> Option<i64> {
        let Analysis { nest, plan, by_lane, .. } = self.analysis;
        let suits = plan.shuffle == Some(Shuffle::TransposeLoads)
            && self.rows >= 4
            && by_lane[id.0]
            && self.tail(point).is_none()
            && nest.exprs[id.0].1 != ScalarType::Bool
            && nest.lookups_in(&element.offset).next().is_none();
        element.near_stride(plan.row.as_ref().filter(|_| suits)?)
    }

    /// Loads a vector along the rows for each lane, and returns a vector for each row.
    fn load_transposed(
        &mut self,
        code: &mut Code,
        (element, stride): (&Element, i64),
        ty: ScalarType,
        column: usize,
    ) -> Vec<Reg> {
        let (lanes, lane) = (code.b.machine.lanes, code.symbols.lane.clone());
        let first_row = self.resolve(code, &element.offset, Point { row: 0, column });
        let tail = (self.rows < lanes).then(|| Tail { count: code.b.i64(self.rows as i64) });
        let vectors = (0..lanes).map(|at| {
            let offset = first_row.substitute(&|symbol| (*symbol == lane).then(|| at.into()))
                + Dim::from(&lane) * stride;
            let place = code.locate(&Element { offset, ..*element }, ty.bits() as i64 / 8, tail);
            code.b.load(ty, place, tail, code.symbols.buffers[element.buffer].is_padded)
        });
        let vectors = vectors.collect();
        code.b.transpose(vectors)
    }

    /// `dim` at the point, in terms of loop counters, the lane, and indices from data.
    fn resolve(&mut self, code: &mut Code, dim: &Dim, point: Point) -> Dim {
        let Analysis { nest, plan, .. } = self.analysis;
        let lookups =
            nest.lookups_in(dim).map(|lookup| (&lookup.symbol, self.look_up(code, lookup, point)));
        let lookups: Vec<_> = lookups.collect();
        dim.substitute(&|symbol| {
            let Some(Window { axis, start, .. }) =
                self.at.iter().find(|window| window.axis == *symbol)
            else {
                return lookups
                    .iter()
                    .find(|(own, _)| *own == symbol)
                    .map(|(_, index)| index.clone());
            };
            Some(if Some(axis) == plan.vector.as_ref() {
                start + point.column * code.b.machine.lanes + &code.symbols.lane
            } else if Some(axis) == plan.row.as_ref() {
                start + point.row
            } else {
                start.clone()
            })
        })
    }
}
