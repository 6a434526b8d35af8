//! Packs quantised weights as they are, so that a tile dequantises them in registers.
//!
//! The nodes between the stored integers and the product are built again on top of packed sources.
//! The product's plan keeps them inside the tile.

use graphc_ir::{Builder, Combine, Constant, Graph, MapFn, Op, Result, Value};
use graphc_schedule::typical;
use graphc_tensor::ScalarType::{I32, U8};
use graphc_tensor::{Dim, InterleaveLayout, Layout};

/// The most nodes between a source and the product. Each map costs an instruction in every step.
const MOST_NODES: usize = 12;

/// How many times smaller than the weights their sources must be together.
const LEAST_SAVING: usize = 2;

/// How to build a value again.
enum Recipe {
    /// Pack it along this axis, if it has the columns' axis at all.
    Source(Value, Option<usize>),
    /// The same for small integers, after packing them into bytes.
    Codes(Codes),
    Node(Op, Vec<Recipe>),
}

/// Integers of a few bits, of which a byte can hold several steps of the sum. A file may have them side by
/// side along the columns instead, or signed.
struct Codes {
    value: Value,
    bits: usize,
    /// The axes of the columns and of the sum.
    column: usize,
    depth: usize,
}

/// `weights`, computed from packed sources, if those are much smaller. `cut` says how to pack them.
pub(super) fn from_packed_sources(
    b: &mut Builder,
    weights: Value,
    cut: InterleaveLayout,
) -> Result<Option<Value>> {
    let recipe = recipe(b.graph(), weights, Some(cut.dimension), MOST_NODES);
    let is_worthwhile = recipe.bytes(b.graph()) * LEAST_SAVING < bytes(b.graph(), weights);
    (is_worthwhile && recipe.has_maps()).then(|| recipe.build(b, cut.factor)).transpose()
}

/// The recipe whose sources are smallest, where `column` is the axis of `x` that lanes run along.
fn recipe(graph: &Graph, x: Value, column: Option<usize>, nodes: usize) -> Recipe {
    let source = Recipe::Source(x, column);
    let Some(axis) = column.filter(|_| nodes > 0 && source.is_large(graph)) else { return source };
    let deeper = from_operands(graph, x, axis, nodes);
    let repacked = Codes::of(graph, x, axis).map(Recipe::Codes);
    // Small sources such as scales are best worked out in full at set-up.
    let better = |best: Recipe, other: Recipe| {
        if other.bytes(graph) * 4 <= best.bytes(graph) * 3 { other } else { best }
    };
    // Packing signed codes again takes their `Xor` out of the tile.
    let is_signed = graph.producer(x).op == Op::Map(MapFn::Xor);
    let others = if is_signed { [repacked, deeper] } else { [deeper, repacked] };
    others.into_iter().flatten().fold(source, better)
}

/// The recipe that has the node of `x` in the tile, if lanes along `axis` allow that.
fn from_operands(graph: &Graph, x: Value, axis: usize, nodes: usize) -> Option<Recipe> {
    let (node, shape) = (graph.producer(x), graph.shape(x));
    let facing = |operand: Value| {
        let own = graph.shape(operand);
        (own.len() + axis).checked_sub(shape.len()).filter(|&at| own[at] != 1)
    };
    let columns: Vec<_> = match &node.op {
        Op::Transpose(order) => vec![Some(order[axis])],
        Op::Reshape(_) => {
            let own = graph.shape(node.operands[0]);
            let before = |shape: &[Dim], axis: usize| shape[..axis].iter().product::<Dim>();
            let is_same =
                |&at: &usize| own[at] == shape[axis] && before(own, at) == before(shape, axis);
            vec![Some((0..own.len()).find(is_same)?)]
        }
        Op::Slice { axis: cut, .. } if *cut != axis => vec![Some(axis)],
        Op::Broadcast(_)
        | Op::Map(
            MapFn::Cast(_)
            | MapFn::Add
            | MapFn::Sub
            | MapFn::Mul
            | MapFn::And
            | MapFn::Xor
            | MapFn::Shr,
        ) if node.operands.iter().all(|&operand| graph.scalar_type(operand).bits() <= 32) => {
            node.operands.iter().copied().map(facing).collect()
        }
        _ => return None,
    };
    let operands = node
        .operands
        .iter()
        .zip(columns)
        .map(|(&operand, column)| recipe(graph, operand, column, nodes - 1));
    Some(Recipe::Node(node.op.clone(), operands.collect()))
}

impl Codes {
    fn of(graph: &Graph, value: Value, column: usize) -> Option<Self> {
        let (bits, shape) =
            (used_bits(graph, value)?.max(2).next_power_of_two(), graph.shape(value));
        let depth = (0..shape.len()).rfind(|&axis| axis != column)?;
        (bits < 8 && &shape[depth] % (8 / bits) == 0).then_some(Self { value, bits, column, depth })
    }

    /// The same numbers, read from bytes in panels of `factor` columns.
    fn build(self, b: &mut Builder, factor: usize) -> Result<Value> {
        let Self { value, bits, column, depth } = self;
        let (shape, ty, per_byte) = (b.shape(value), b.scalar_type(value), 8 / bits);
        let mut apart = shape.clone();
        apart.splice(depth..=depth, [&shape[depth] / per_byte, per_byte.into()]);
        let mut places = vec![Dim::ONE; shape.len() - depth];
        places[0] = per_byte.into();
        let shifts = b.constant(Constant::from_numbers(I32, [per_byte], (0..8).step_by(bits))?)?;
        let shifts = b.reshape(shifts, &places)?;

        let codes = b.reshape(value, &apart)?;
        let (codes, raising) = (b.cast(codes, U8)?, b.cast(shifts, U8)?);
        let shifted = b.map(MapFn::Shl, &[codes, raising])?;
        let bytes = b.reduce(Combine::Sum, shifted, &[depth + 1])?;
        let bytes =
            Recipe::Source(bytes, Some(column + usize::from(column > depth))).build(b, factor)?;

        let bytes = b.cast(bytes, I32)?;
        let shifted = b.map(MapFn::Shr, &[bytes, shifts])?;
        let codes = b.map_with(MapFn::And, shifted, (1 << bits) - 1)?;
        let codes = b.reshape(codes, &shape)?;
        b.cast(codes, ty)
    }
}

/// How many low bits of `x` may be set, if it is the result of a mask.
fn used_bits(graph: &Graph, x: Value) -> Option<usize> {
    let node = graph.producer(x);
    let of_constant = || {
        let number = graph.constant(node.operands[1])?.only_number()?.to_i64();
        Some((i64::BITS - number.leading_zeros()) as usize)
    };
    match node.op {
        _ if !graph.scalar_type(x).is_integer() => None,
        Op::Map(MapFn::And) => of_constant(),
        Op::Map(MapFn::Xor) => Some(used_bits(graph, node.operands[0])?.max(of_constant()?)),
        Op::Map(MapFn::Cast(U8 | I32)) | Op::Reshape(_) => used_bits(graph, node.operands[0]),
        _ => None,
    }
}

impl Recipe {
    fn bytes(&self, graph: &Graph) -> usize {
        match self {
            Self::Source(x, _) => bytes(graph, *x),
            Self::Codes(codes) => typical(&graph.descriptor(codes.value).count()) * codes.bits / 8,
            Self::Node(_, operands) => operands.iter().map(|operand| operand.bytes(graph)).sum(),
        }
    }

    fn is_large(&self, graph: &Graph) -> bool {
        self.bytes(graph) > super::operands::FEWEST_NARROW_WEIGHTS / 2
    }

    fn has_maps(&self) -> bool {
        matches!(self, Self::Node(op, operands) if !op.is_view() || operands.iter().any(Self::has_maps))
    }

    fn build(self, b: &mut Builder, factor: usize) -> Result<Value> {
        match self {
            Self::Source(x, None) if b.known_constant(x).is_some() => Ok(x),
            // The tile computes every map down to a stored array.
            Self::Source(x, None) => b.node(Op::Relayout(Layout::row_major(b.rank(x))), &[x]),
            Self::Source(x, Some(dimension)) => {
                let mut order: Vec<_> = (0..b.rank(x)).collect();
                order.sort_by_key(|&axis| axis != dimension);
                let interleave = Some(InterleaveLayout { dimension, factor });
                b.node(Op::Relayout(Layout { order, interleave }), &[x])
            }
            Self::Codes(codes) => codes.build(b, factor),
            Self::Node(op, operands) => {
                let operands = operands.into_iter().map(|operand| operand.build(b, factor));
                let operands = operands.collect::<Result<Vec<_>>>()?;
                b.node(op, &operands)
            }
        }
    }
}

fn bytes(graph: &Graph, x: Value) -> usize {
    typical(&graph.descriptor(x).count()) * graph.scalar_type(x).bits() / 8
}
