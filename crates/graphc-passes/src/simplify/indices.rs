//! Does `i64` work in `i32` where the values are known to fit, which takes half the instructions.
//!
//! Such a node casts its operands down and its result up. Between two of them the casts cancel.

use graphc_ir::{Builder, Combine, Graph, MapFn, Node, NodeId, Op, Result, Value};
use graphc_tensor::ScalarType::{I32, I64};
use graphc_tensor::{MAX_ELEMENTS, Number};

use super::views::before_broadcast;
use super::{add, map, operands_of, small_constant};

/// The least and the greatest of some integers.
type Range = (i128, i128);

/// What is known of a graph's `i64` values, by [`NodeId::index`].
pub(super) struct Ranges(Vec<Option<Range>>);

impl Ranges {
    pub fn of(graph: &Graph) -> Self {
        let mut ranges = Self(Vec::with_capacity(graph.node_count()));
        for (id, node) in graph.nodes() {
            let is_wide = matches!(&node.results[..], [only] if only.scalar_type() == I64);
            let range = if is_wide { ranges.infer(graph, id, node) } else { None };
            // Anything wider may have wrapped.
            ranges.0.push(range.filter(|&range| lies_within(range, I64.integer_range())));
        }
        ranges
    }

    fn get(&self, graph: &Graph, value: Value) -> Range {
        self.0[value.node().index()].unwrap_or(graph.scalar_type(value).integer_range())
    }

    fn fits(&self, graph: &Graph, value: Value) -> bool {
        lies_within(self.get(graph, value), I32.integer_range())
    }

    fn infer(&self, graph: &Graph, id: NodeId, node: &Node) -> Option<Range> {
        let of = |operand: usize| self.get(graph, node.operands[operand]);
        let last = || of(node.operands.len() - 1);
        let widen = |(least, most): (i64, i64)| (least.into(), most.into());
        match &node.op {
            Op::Constant(_) => {
                let numbers = small_constant(graph, id.result(0))?.map(Number::to_i64);
                numbers.map(|number| widen((number, number))).reduce(hull)
            }
            Op::Sizes(dims) => dims.iter().map(|dim| widen(dim.bounds())).reduce(hull),
            Op::Iota { count, .. } => Some(widen((0, count.bounds().1.clamp(1, MAX_ELEMENTS) - 1))),
            Op::Map(MapFn::Cast(_)) if graph.scalar_type(node.operands[0]).is_float() => None,
            Op::Map(MapFn::Bitcast(_)) => None,
            Op::Map(MapFn::Select) => Some(hull(of(1), of(2))),
            Op::Map(function) => of_function(*function, of(0), last()),
            Op::Pad(_) | Op::Concat(_) => (0..node.operands.len()).map(of).reduce(hull),
            Op::Gather(_) => Some(of(0)),
            Op::Reduce { combine: Combine::Sum, .. } | Op::Scan { combine: Combine::Sum, .. } => {
                let most = graph.descriptor(node.operands[0]).count().bounds().1.min(MAX_ELEMENTS);
                of_function(MapFn::Mul, of(0), widen((0, most)))
            }
            op => op.is_view().then(|| of(0)),
        }
    }
}

fn of_function(function: MapFn, (a, b): Range, (c, d): Range) -> Option<Range> {
    let size = a.abs().max(b.abs());
    Some(match function {
        MapFn::Cast(_) => (a, b),
        MapFn::Neg => (-b, -a),
        MapFn::Abs => (0, size),
        MapFn::Add => (a + c, b + d),
        MapFn::Sub => (a - d, b - c),
        MapFn::Mul => [a * c, a * d, b * c, b * d].map(|x| (x, x)).into_iter().reduce(hull)?,
        MapFn::Div | MapFn::Rem if a >= 0 && c >= 0 => (0, b),
        MapFn::Div | MapFn::Rem => (-size, size),
        MapFn::Min => (a.min(c), b.min(d)),
        MapFn::Max => (a.max(c), b.max(d)),
        _ => return None,
    })
}

fn hull(a: Range, b: Range) -> Range {
    (a.0.min(b.0), a.1.max(b.1))
}

fn lies_within(inner: Range, outer: Range) -> bool {
    hull(inner, outer) == outer
}

/// The result of node `id` of `old` with less work in `i64`, if that can be had.
pub(super) fn in_32_bits(
    b: &mut Builder,
    ranges: &Ranges,
    (old, id): (&Graph, NodeId),
    op: &Op,
    operands: &[Value],
) -> Result<Option<Value>> {
    let (node, result) = (old.node(id), id.result(0));
    let is_wide = |value: Value| old.scalar_type(value) == I64;
    let first_index = match op {
        Op::Gather(_) => 1,
        Op::Scatter { .. } => 2,
        _ => operands.len(),
    };
    if first_index < operands.len() {
        let mut operands = operands.to_vec();
        for (index, &before) in operands.iter_mut().zip(&node.operands).skip(first_index) {
            *index = narrow_index(b, *index, ranges.fits(old, before))?;
        }
        return add(b, op.clone(), &operands).map(Some);
    }

    let values = || node.operands.iter().copied().chain([result]).filter(|&value| is_wide(value));
    let can = values().next().is_some() && values().all(|value| ranges.fits(old, value));
    // Sizes and single numbers are scalar work, and are read best as they are.
    let is_small = |x: Value| b.descriptor(x).count() == 1;
    let is_vector = operands.is_empty() || !operands.iter().all(|&x| is_small(x));
    let is_known = !operands.is_empty() && operands.iter().all(|&x| is_known(b, x));
    let narrow_op = match op {
        _ if !can || !is_vector || is_known => return Ok(None),
        Op::Iota { count, .. } => Op::Iota { scalar_type: I32, count: count.clone() },
        Op::Map(MapFn::Cast(_) | MapFn::Bitcast(_)) => return Ok(None),
        Op::Map(_) | Op::Reduce { .. } | Op::Scan { .. } => op.clone(),
        // Moving pays only if it lets two casts meet.
        _ if operands.iter().any(|&x| is_widened(b, x)) => op.clone(),
        _ => return Ok(None),
    };
    let narrow =
        operands.iter().map(|&x| if b.scalar_type(x) == I64 { to_i32(b, x) } else { Ok(x) });
    let narrow = narrow.collect::<Result<Vec<_>>>()?;
    let value = add(b, narrow_op, &narrow)?;
    map(b, MapFn::Cast(old.scalar_type(result)), &[value]).map(Some)
}

fn narrow_index(b: &mut Builder, index: Value, fits: bool) -> Result<Value> {
    if fits {
        return to_i32(b, index);
    }
    if !b.graph().producer(index).is_invariant || small_constant(b.graph(), index).is_some() {
        return Ok(index);
    }
    // A table that is too large to read now. What the limits cut is out of range before and after.
    let raised = b.map_with(MapFn::Max, index, i32::MIN)?;
    let clamped = b.map_with(MapFn::Min, raised, i32::MAX)?;
    to_i32(b, clamped)
}

fn to_i32(b: &mut Builder, x: Value) -> Result<Value> {
    map(b, MapFn::Cast(I32), &[x])
}

fn is_widened(b: &Builder, x: Value) -> bool {
    operands_of(b, before_broadcast(b, x), MapFn::Cast(I64)).is_some()
}

fn is_known(b: &Builder, x: Value) -> bool {
    match b.known_constant(x) {
        Some(_) => small_constant(b.graph(), x).is_some(),
        None => b.known_sizes(x).is_some(),
    }
}
