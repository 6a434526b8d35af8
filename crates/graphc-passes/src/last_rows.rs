//! Cuts outputs down to their last row, and the work that leads to them too.

use std::collections::BTreeSet;

use graphc_ir::{Builder, Graph, Op, Relation, Result, Rule, Value, ensure, rewrite};
use graphc_tensor::Dim;

/// How many nodes above an output are cut. That reaches past a cap, a bias and a product to its
/// input. Each map may double the nodes that are visited.
const MOST_DEPTH: usize = 12;

/// Keeps only the last position of the last axis but one, in the outputs with these names.
pub fn last_rows(graph: Graph, outputs: &BTreeSet<String>) -> Result<Graph> {
    if outputs.is_empty() {
        return Ok(graph);
    }
    rewrite(&graph, Builder::folding(), Default::default(), &mut LastRows(outputs))
}

struct LastRows<'a>(&'a BTreeSet<String>);

impl Rule for LastRows<'_> {
    fn output(
        &mut self,
        b: &mut Builder,
        (old, position): (&Graph, usize),
        value: Value,
    ) -> Result<Value> {
        let name = &old.outputs()[position].name;
        if !self.0.contains(name) {
            return Ok(value);
        }
        ensure!(b.rank(value) >= 2, "`{name}` is {}, and has no rows", b.descriptor(value));
        let axis = b.rank(value) - 2;
        let why = format!("`{name}` must have a last row");
        b.require(Dim::ONE, Relation::AtMost, b.extent(value, axis)?, &why)?;
        last(b, value, axis, MOST_DEPTH)
    }
}

/// The last position of `x` along `axis`, computed from that of its operands where that is known.
fn last(b: &mut Builder, x: Value, axis: usize, depth: usize) -> Result<Value> {
    let (node, shape) = (b.graph().producer(x).clone(), b.shape(x));
    let facing = |side: usize| {
        let own = b.graph().shape(node.operands[side]);
        let at = match &node.op {
            Op::Contraction(labels) => {
                let own = [&labels.left, &labels.right][side];
                own.iter().position(|&label| label == labels.output[axis])
            }
            Op::Reshape(_) => Some(axis),
            _ => (own.len() + axis).checked_sub(shape.len()),
        };
        at.filter(|&at| own[at] != 1)
    };
    let op = match &node.op {
        Op::Map(_) | Op::Contraction(_) if depth > 0 => node.op.clone(),
        // Layout looks for a quantised input behind such a reshape.
        Op::Reshape(_) if depth > 0 && b.shape(node.operands[0]).starts_with(&shape[..=axis]) => {
            Op::Reshape([&shape[..axis], &[Dim::ONE], &shape[axis + 1..]].concat())
        }
        _ => return b.slice(x, axis, &shape[axis] - 1, 1),
    };
    let axes: Vec<_> = (0..node.operands.len()).map(facing).collect();
    let mut operands = Vec::new();
    for (&operand, axis) in node.operands.iter().zip(axes) {
        operands.push(axis.map_or(Ok(operand), |axis| last(b, operand, axis, depth - 1))?);
    }
    b.set_origin(node.origin);
    b.node(op, &operands)
}
