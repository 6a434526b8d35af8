//! The limit on the elements of an array, which lets lanes count offsets in 32 bits.

use graphc_ir::{Error, NodeId, Op, Relation, Requirement, Result};
use graphc_schedule::fused::{Fused, Step};
use graphc_tensor::{Dim, MAX_ELEMENTS, ScalarType};
use rustc_hash::FxHashSet;

/// Refuses a graph with an array that is past the limit whatever its inputs are.
pub(crate) fn check(fused: &Fused) -> Result<()> {
    let is_broken = |limit: &Requirement| limit.left.bounds().0 > limit.right.bounds().1;
    if let Some(limit) = requirements(fused).into_iter().find(is_broken) {
        return Err(Error::limit(&*limit.message));
    }
    fused.steps.iter().try_for_each(|step| match step {
        Step::Node(_, bodies) => bodies.iter().try_for_each(check),
        Step::Kernel(_) => Ok(()),
    })
}

/// That no value has too many elements, unless it only ever exists a few rows at a time.
pub(super) fn requirements(fused: &Fused) -> Vec<Requirement> {
    let (exempt, mut counts, mut all) = (row_by_row(fused), FxHashSet::default(), Vec::new());
    for (_, node) in fused.graph.nodes().filter(|(id, _)| !exempt.contains(id)) {
        for result in &node.results {
            // An `i64` index is read as two halves, which lanes count separately.
            let most = MAX_ELEMENTS / if result.scalar_type() == ScalarType::I64 { 2 } else { 1 };
            let left = result.count();
            if left.bounds().1 > most && counts.insert((left.clone(), most)) {
                let message =
                    format!("{}: {result} is past the limit of {most} elements", node.origin);
                let (relation, right, message) = (Relation::AtMost, most.into(), message.into());
                all.push(Requirement { left, relation, right, message, implied: true });
            }
        }
    }
    all
}

/// The nodes that kernels with a row loop compute and don't store whole, with the views of them.
fn row_by_row(fused: &Fused) -> FxHashSet<NodeId> {
    let (graph, mut inside, mut whole) = (&fused.graph, FxHashSet::default(), FxHashSet::default());
    for step in &fused.steps {
        let Step::Kernel(kernel) = step else { continue };
        let nodes = kernel.nests.iter().flat_map(|nest| &nest.nodes).copied();
        if kernel.shared > 0 { &mut inside } else { &mut whole }.extend(nodes);
        whole.extend(kernel.stored().filter(|x| !kernel.locals.contains(x)).map(|x| x.node()));
    }
    inside.retain(|id| {
        !whole.contains(id) && matches!(graph.node(*id).op, Op::Map(_) | Op::Contraction(_))
    });
    for (id, node) in graph.nodes().filter(|(id, _)| !whole.contains(id)) {
        // These views keep the last axis, along which lanes run.
        let last = |shape: &[Dim]| shape.last().cloned();
        if matches!(node.op, Op::Reshape(_) | Op::Transpose(_))
            && inside.contains(&node.operands[0].node())
            && last(graph.shape(node.operands[0])) == last(node.results[0].shape())
        {
            inside.insert(id);
        }
    }
    inside
}
