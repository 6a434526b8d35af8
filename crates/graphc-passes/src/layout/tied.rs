//! Lets an embedding be gathered from the panels that a product has packed of the same constant, so
//! that tied weights are stored once.
//!
//! The gather comes first in the graph, and the product chooses the panels. So a graph with such a pair
//! is laid out twice, and the second time the gather repeats the product's nodes. Weights that are made
//! by equal nodes share their memory.

use graphc_ir::{Builder, Constant, Graph, MapFn, Node, Op, Result, Value};
use graphc_tensor::{BlobLocation, ScalarType};
use rustc_hash::FxHashMap;

use super::Chooser;

/// For each tied constant, by its place: its node, and those that pack it, in order.
pub(super) type Tied = FxHashMap<BlobLocation, Vec<Node>>;

impl Chooser {
    /// The tied constants of a graph that has been laid out.
    pub(super) fn find_tied(&self, graph: &Graph) -> Tied {
        let is_gather = |node: &&Node| matches!(node.op, Op::Gather(_)) && !node.is_invariant;
        let live =
            graph.nodes().zip(graph.liveness()).filter(|(_, live)| *live).map(|((_, x), _)| x);
        let live: Vec<_> = live.collect();
        let tables =
            live.iter().copied().filter(is_gather).filter_map(|x| table(graph, x.operands[0]));
        let tables: FxHashMap<_, _> =
            tables.map(|x| (x.data().location(), x.scalar_type())).collect();
        let packed = live.iter().filter(|x| {
            x.is_invariant && x.results.iter().any(|x| x.interleave_layout().is_some())
        });
        let tied = packed.filter_map(|&last| {
            let keeps = |op: &Op| {
                matches!(
                    op,
                    Op::Reshape(_) | Op::Transpose(_) | Op::Relayout(_) | Op::Map(MapFn::Cast(_))
                )
            };
            let source = |node: &&Node| keeps(&node.op).then(|| graph.producer(node.operands[0]));
            let mut chain: Vec<_> = std::iter::successors(Some(last), source).cloned().collect();
            chain.reverse();
            let Op::Constant(constant) = &chain[0].op else { return None };
            let (place, own) = (constant.data().location(), constant.scalar_type());
            let is_exact = |ty: ScalarType| {
                ty == own
                    || own.is_float() && own.bits() == 16 && ty == ScalarType::F32
                    || self.exact_type(graph, chain[1].operands[0]) == Some(ty)
            };
            let suits = tables.get(&place) == Some(&own)
                && chain.iter().all(|x| is_exact(x.results[0].scalar_type()));
            suits.then_some((place, chain))
        });
        tied.collect()
    }

    /// The gather `op` from the packed form of its table, if that is tied.
    pub(super) fn gather_tied(
        &self,
        b: &mut Builder,
        op: &Op,
        operands: &[Value],
    ) -> Result<Option<Value>> {
        let own = operands[0];
        let chain = table(b.graph(), own).and_then(|table| self.tied.get(&table.data().location()));
        let Some(chain) = chain.filter(|x| x[0].results[0].scalar_type() == b.scalar_type(own))
        else {
            return Ok(None);
        };
        let mut x = b.node(chain[0].op.clone(), &[])?;
        for node in &chain[1..] {
            x = b.node(node.op.clone(), &[x])?;
            b.set_layout(x, node.results[0].layout());
        }
        for [before, node] in chain.array_windows().rev() {
            if let Op::Transpose(order) = &node.op {
                let mut back: Vec<_> = (0..order.len()).collect();
                back.sort_by_key(|&axis| order[axis]);
                x = b.transpose(x, &back)?;
            } else if let Op::Reshape(_) = node.op {
                x = b.reshape(x, before.results[0].shape())?;
            }
        }
        let packed = b.reshape(x, &b.shape(own))?;
        let rows = b.node(op.clone(), &[&[packed], &operands[1..]].concat())?;
        b.cast(rows, b.scalar_type(own)).map(Some)
    }
}

/// The constant that `x` is, perhaps reshaped.
fn table(graph: &Graph, mut x: Value) -> Option<&Constant> {
    while let Op::Reshape(_) = graph.producer(x).op {
        x = graph.producer(x).operands[0];
    }
    graph.constant(x)
}
