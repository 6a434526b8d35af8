//! Removes the nodes that a rewrite leaves unused.

use graphc_ir::{Builder, Graph, Result, rewrite};

/// The graph with no dead node. Pruning a body can free what it captured, so this may repeat once
/// for each level of nesting.
pub(crate) fn prune(mut graph: Graph) -> Result<Graph> {
    while has_dead_nodes(&graph) {
        graph = rewrite(&graph, Builder::new(), Default::default(), &mut ())?;
    }
    Ok(graph)
}

pub(crate) fn has_dead_nodes(graph: &Graph) -> bool {
    let mut bodies = graph.nodes().flat_map(|(_, node)| node.op.bodies());
    graph.liveness().contains(&false) || bodies.any(|body| has_dead_nodes(body))
}
