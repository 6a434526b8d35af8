//! Gives `f64` accumulators to the long chains of `f32` arithmetic that can't be cut into blocks.
//!
//! The error of a plain sum or a matrix product is kept small by the schedule, which adds in blocks.
//! That doesn't work for a running sum, whose every step is a result, nor for a scatter, whose order
//! follows from data. Nor does it help a product of factors, where each step adds its own error.

use graphc_ir::{Builder, Combine, Graph, MapFn, NodeId, Op, Result, Rule, Value, rewrite};
use graphc_schedule::{LONGEST_CHAIN, typical};
use graphc_tensor::{Dim, ScalarType};

/// Beside rows of this many elements, it takes little time to count how often each is updated.
const SHORTEST_ROW: usize = 16;

/// Rewrites each such node, and returns `None` if there is none.
pub fn widen_accumulators(graph: &Graph) -> Result<Option<Graph>> {
    let rewritten = || rewrite(graph, Builder::new(), Default::default(), &mut Widen);
    has_long_chains(graph).then(rewritten).transpose()
}

fn has_long_chains(graph: &Graph) -> bool {
    graph.nodes().any(|(id, node)| {
        is_long_chain(graph, id) || node.op.bodies().iter().any(|body| has_long_chains(body))
    })
}

fn is_long_chain(graph: &Graph, id: NodeId) -> bool {
    let node = graph.node(id);
    let shape = |operand: usize| graph.shape(node.operands[operand]);
    let length: Dim = match &node.op {
        Op::Reduce { combine: Combine::Product, axes } => {
            axes.iter().map(|&axis| &shape(0)[axis]).product()
        }
        Op::Scan { combine: Combine::Sum | Combine::Product, axis } => shape(0)[*axis].clone(),
        // At worst, every index is the same.
        Op::Scatter { combine: Some(Combine::Sum | Combine::Product), axis } => {
            let trailing = shape(0).len() - axis - (node.operands.len() - 2);
            let updates: Dim = shape(1)[*axis..shape(1).len() - trailing].iter().product();
            if updates.as_constant().is_none() && is_from_outside_a_body(graph, node.operands[0]) {
                return false;
            }
            updates
        }
        _ => return false,
    };
    node.results[0].scalar_type() == ScalarType::F32 && length.bounds().1 > LONGEST_CHAIN as i64
}

/// Such a value may be a loop's carried one. A scatter updates that in place, and widening it in
/// every iteration would take time in proportion to its whole size.
fn is_from_outside_a_body(graph: &Graph, x: Value) -> bool {
    graph.inputs().iter().any(|input| input.value == x && input.name.is_empty())
}

struct Widen;

impl Rule for Widen {
    fn node(
        &mut self,
        b: &mut Builder,
        (old, id): (&Graph, NodeId),
        op: Op,
        operands: &[Value],
    ) -> Result<Vec<Value>> {
        if !is_long_chain(old, id) {
            return b.add_node(op, operands);
        }
        if scatters_rows(old, id) {
            return wide_if_crowded(b, &op, operands);
        }
        let widen = |(&x, was): (&Value, &Value)| match b.scalar_type(x) {
            // A chain of scatters stays in one array of `f64`.
            _ if is_long_chain(old, was.node()) && !scatters_rows(old, was.node()) => {
                Ok(b.graph().producer(x).operands[0])
            }
            ScalarType::F32 => b.cast(x, ScalarType::F64),
            _ => Ok(x),
        };
        let operands = operands.iter().zip(&old.node(id).operands).map(widen);
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let result = b.node(op, &operands)?;
        Ok(vec![b.cast(result, ScalarType::F32)?])
    }
}

/// Whether the node scatters whole rows, and is not one of a chain of long scatters.
fn scatters_rows(graph: &Graph, id: NodeId) -> bool {
    let node = graph.node(id);
    let Op::Scatter { axis, .. } = node.op else { return false };
    let row: Dim = node.results[0].shape()[axis + node.operands.len() - 2..].iter().product();
    let mut neighbours = graph.users(id).chain([node.operands[0].node()]);
    typical(&row) >= SHORTEST_ROW
        && !node.is_invariant
        && neighbours.all(|x| !is_long_chain(graph, x))
}

/// A scatter of rows that takes `f64` only in a run in which some row gets many updates.
fn wide_if_crowded(b: &mut Builder, op: &Op, operands: &[Value]) -> Result<Vec<Value>> {
    let (&Op::Scatter { axis, .. }, &[x, updates, ref indices @ ..]) = (op, operands) else {
        unreachable!("it is a scatter")
    };
    let trailing = b.rank(x) - axis - indices.len();
    let zeros = b.filled(ScalarType::I32, &b.shape(x)[axis..axis + indices.len()], 0)?;
    let ones = b.filled(ScalarType::I32, &b.shape(updates)[axis..b.rank(updates) - trailing], 1)?;
    let counts = b.scatter(zeros, 0, indices, ones, Some(Combine::Sum))?;
    let most = b.reduce(Combine::Max, counts, &(0..indices.len()).collect::<Vec<_>>())?;
    let most = b.reshape(most, &[])?;
    let is_short = b.map_with(MapFn::Le, most, LONGEST_CHAIN as i64)?;
    let [narrow, wide] = [ScalarType::F32, ScalarType::F64].map(|ty| {
        b.body(|b| {
            let floats = [b.cast(x, ty)?, b.cast(updates, ty)?];
            let result = b.node(op.clone(), &[&floats, indices].concat())?;
            b.cast(result, ScalarType::F32).map(|result| vec![result])
        })
    });
    b.branch(is_short, narrow?, wide?)
}
