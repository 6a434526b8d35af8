//! Checks that a graph is what the builder would have made.

use graphc_tensor::{Dim, Symbol};
use rustc_hash::FxHashSet;

use crate::infer::infer;
use crate::{Graph, Node, NodeId, Op, Result, ensure};

/// Checks that operands come before their users, that every descriptor is the inferred one, that
/// no requirement is lost, and that every symbol is bound, once, before it is used.
pub fn verify(graph: &Graph) -> Result<()> {
    let shapes = graph.inputs().iter().flat_map(|input| graph.shape(input.value));
    verify_body(graph, shapes.flat_map(Dim::symbols).collect(), true)?;
    let exists = |input, output| input < graph.inputs().len() && output < graph.outputs().len();
    ensure!(graph.states().iter().all(|s| exists(s.input, s.output)), "a state has no argument");
    Ok(())
}

fn verify_body(graph: &Graph, mut bound: FxHashSet<Symbol>, is_outermost: bool) -> Result<()> {
    let required: FxHashSet<_> = graph
        .requirements()
        .iter()
        .map(|r| (r.left.clone(), r.relation, r.right.clone()))
        .collect();
    for (id, node) in graph.nodes() {
        let requirements = verify_node(graph, id, node, &mut bound);
        let requirements = requirements.map_err(|error| error.at(&node.origin))?;
        // A body's input has the shape of an outer value, which is checked where that is made.
        let is_checked_outside = !is_outermost && matches!(node.op, Op::Input(_));
        for r in requirements.into_iter().filter(|_| !is_checked_outside) {
            let fact = (r.left.clone(), r.relation, r.right.clone());
            ensure!(required.contains(&fact), "{}: the requirement {r} is lost", node.origin);
        }
    }
    let declared = graph.nodes().filter(|(_, node)| matches!(node.op, Op::Input(_))).count();
    ensure!(declared == graph.inputs().len(), "an input node is not among the graph's inputs");
    ensure!(graph.outputs().iter().all(|output| graph.holds(output.value)), "an output is missing");
    let sides = graph.requirements().iter().flat_map(|r| [&r.left, &r.right]);
    all_bound(sides, &mut bound)
}

/// Returns what the node requires.
fn verify_node(
    graph: &Graph,
    id: NodeId,
    node: &Node,
    bound: &mut FxHashSet<Symbol>,
) -> Result<Vec<crate::Requirement>> {
    let earlier = node.operands.iter().all(|&operand| operand.node() < id && graph.holds(operand));
    ensure!(earlier, "an operand comes after its user");
    all_bound(&node.op.symbolic_dims(), bound)?;
    let operands: Vec<_> = node.operands.iter().map(|&operand| graph.descriptor(operand)).collect();
    let (inferred, requirements) = infer(&node.op, &operands)?;
    ensure!(inferred.len() == node.results.len(), "the number of results is wrong");
    for (inferred, stated) in inferred.iter().zip(&node.results) {
        let alike =
            inferred.scalar_type() == stated.scalar_type() && inferred.shape() == stated.shape();
        ensure!(alike, "a result is said to be {stated}, and is {inferred}");
        ensure!(stated.layout().fits_rank(stated.rank()), "{stated} has a malformed layout");
    }
    for body in node.op.bodies() {
        let mut inner = bound.clone();
        if let Op::Loop(repeat) = &node.op {
            ensure!(inner.insert(repeat.index.clone()), "{} is bound twice", repeat.index);
        }
        verify_body(body, inner, false)?;
    }
    for symbol in node.op.bound_symbols() {
        ensure!(bound.insert(symbol.clone()), "the dimension {symbol} is bound twice");
    }
    Ok(requirements)
}

/// The named sizes in `dims` join `bound`, so that each is checked once.
fn all_bound<'a>(
    dims: impl IntoIterator<Item = &'a Dim>,
    bound: &mut FxHashSet<Symbol>,
) -> Result<()> {
    for dim in dims {
        for symbol in dim.dependencies(|symbol| bound.contains(symbol)) {
            ensure!(symbol.definition().is_some(), "no input has the dimension {symbol}");
            bound.insert(symbol);
        }
    }
    Ok(())
}
