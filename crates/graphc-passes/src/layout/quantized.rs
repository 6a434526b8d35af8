//! Packs quantised weights as they are, so that a tile dequantises them in registers.
//!
//! The nodes between the stored integers and the product are built again on top of packed sources.
//! The product's plan keeps them inside the tile.

use graphc_ir::{Builder, Graph, MapFn, Op, Result, Value};
use graphc_schedule::typical;
use graphc_tensor::{Dim, InterleaveLayout, Layout};

/// The most nodes between a source and the product. Each map costs an instruction in every step.
const MOST_NODES: usize = 12;

/// How many times smaller than the weights their sources must be together.
const LEAST_SAVING: usize = 2;

/// How to build a value again.
enum Recipe {
    /// Pack it along this axis, if it has the columns' axis at all.
    Source(Value, Option<usize>),
    Node(Op, Vec<Recipe>),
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
    let (node, source) = (graph.producer(x), Recipe::Source(x, column));
    let Some(axis) = column.filter(|_| nodes > 0) else { return source };
    let shape = graph.shape(x);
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
            let Some(same) = (0..own.len()).find(is_same) else { return source };
            vec![Some(same)]
        }
        Op::Slice { axis: cut, .. } if *cut != axis => vec![column],
        Op::Broadcast(_)
        | Op::Map(
            MapFn::Cast(_) | MapFn::Add | MapFn::Sub | MapFn::Mul | MapFn::And | MapFn::Shr,
        ) if node.operands.iter().all(|&operand| graph.scalar_type(operand).bits() <= 32) => {
            node.operands.iter().copied().map(facing).collect()
        }
        _ => return source,
    };
    let operands = node
        .operands
        .iter()
        .zip(columns)
        .map(|(&operand, column)| recipe(graph, operand, column, nodes - 1));
    let deeper = Recipe::Node(node.op.clone(), operands.collect());
    // Small sources such as scales are best worked out in full at set-up.
    if deeper.bytes(graph) * 4 <= source.bytes(graph) * 3 && source.is_large(graph) {
        deeper
    } else {
        source
    }
}

impl Recipe {
    fn bytes(&self, graph: &Graph) -> usize {
        match self {
            Self::Source(x, _) => bytes(graph, *x),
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
