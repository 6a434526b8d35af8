//! Groups nodes into kernels.
//!
//! Fusion has two levels. [`placement`] decides which values are stored; each of the others is
//! computed inside the one nest that needs it, which gives maps with several outputs and products
//! with epilogues. [`merge`] then lets nests that work on the same rows take turns on a few rows at
//! a time, which gives row loops with several reductions, and attention. Last, [`staging`] moves
//! the padded copy of an image into the kernel that reads it, and [`few_rows`] gives products
//! versions that pack nothing.

mod few_rows;
mod index;
mod merge;
mod nests;
mod overwrite;
mod placement;
mod softmax;
mod staging;

use std::sync::Arc;

use graphc_ir::{Graph, Op, Value};
use rustc_hash::FxHashMap;

use crate::fused::{Fused, Nest, Step};

/// Fuses a graph that has been through the layout pass.
pub fn fuse(graph: Graph) -> Fused {
    fuse_shared(Arc::new(graph), 0)
}

/// `carried` is the number of values that pass between iterations, if the graph is a loop's body.
fn fuse_shared(graph: Arc<Graph>, carried: usize) -> Fused {
    let placement = placement::place(&graph, overwrite::find(&graph, carried));
    let mut merger = merge::Merger::new(&graph);
    for ((id, node), live) in graph.nodes().zip(graph.liveness()) {
        if live && is_opaque(&node.op) {
            let bodies = node.op.bodies().iter();
            let bodies = bodies.map(|body| fuse_shared(body.clone(), carried_by(&node.op)));
            merger.push_node(Step::Node(id, bodies.collect()));
        } else if placement.is_root(id) {
            if placement.is_in_place(id) {
                merger.fence();
            }
            for nest in nests::of_root(&graph, &placement, id) {
                merger.push_nest(nest, placement.is_invariant(&graph, id));
            }
        }
    }
    let steps = staging::stage_copies(&graph, &placement, merger.finish(&placement));
    let steps = few_rows::add_versions(&graph, &placement, steps);
    let mut refusals = placement.refusals;
    let kernels = steps.iter().filter_map(|step| match step {
        Step::Kernel(kernel) => Some(kernel),
        Step::Node(..) => None,
    });
    let locals: rustc_hash::FxHashSet<_> =
        kernels.flat_map(|k| &k.locals).map(|v| v.node()).collect();
    refusals.retain(|(id, _)| !locals.contains(id));
    refusals.reverse();
    Fused { graph, steps, refusals, overwrites: placement.overwrites.firsts }
}

/// How many loads of each value the kernels have.
fn count_readers(steps: &[Step]) -> FxHashMap<Value, usize> {
    let mut readers = FxHashMap::default();
    for step in steps {
        let Step::Kernel(kernel) = step else { continue };
        for load in kernel.nests.iter().flat_map(Nest::loads) {
            *readers.entry(load.value).or_default() += 1;
        }
    }
    readers
}

/// How many of a node's first operands are the first values of a loop.
fn carried_by(op: &Op) -> usize {
    if let Op::Loop(repeat) = op { repeat.carried } else { 0 }
}

/// Whether the runtime carries the node out, so that it needs its operands stored.
fn is_opaque(op: &Op) -> bool {
    matches!(op, Op::Bind(_) | Op::If(_) | Op::Loop(_) | Op::Call(_))
}
