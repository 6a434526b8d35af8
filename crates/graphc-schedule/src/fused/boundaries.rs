//! Where one step of a run ends and another begins, and why.

use graphc_ir::{Graph, Node, NodeId, Op};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Fused, Step};

/// A node whose result each run stores for other steps to read.
#[derive(Clone, Debug)]
pub struct Boundary<'a> {
    /// The node.
    pub node: &'a Node,
    /// The nodes of other steps that read it, directly or through views.
    pub readers: Vec<&'a Node>,
    /// Why they don't compute it themselves.
    pub reason: &'static str,
}

impl Fused {
    /// The boundaries in the order of a run, with those inside branches and loops.
    pub fn boundaries(&self) -> Vec<Boundary<'_>> {
        let graph = &*self.graph;
        let refusals: FxHashMap<_, _> = self.refusals.iter().copied().collect();
        let outputs: FxHashSet<_> = graph.outputs().iter().map(|x| x.value.node()).collect();
        let (mut boundaries, mut seen) = (Vec::new(), FxHashSet::default());
        for step in &self.steps {
            let (stored, own): (Vec<_>, FxHashSet<_>) = match step {
                Step::Kernel(kernel) if kernel.is_invariant => continue,
                Step::Node(id, _) if graph.node(*id).is_invariant => continue,
                Step::Kernel(kernel) => (
                    kernel.stored().map(|value| value.node()).collect(),
                    kernel.nests.iter().flat_map(|nest| &nest.nodes).copied().collect(),
                ),
                Step::Node(id, bodies) => {
                    boundaries.extend(bodies.iter().flat_map(Fused::boundaries));
                    (vec![*id], FxHashSet::default())
                }
            };
            for id in stored.into_iter().filter(|&id| seen.insert(id)) {
                let mut readers = readers(graph, id, |view| refusals.contains_key(&view));
                readers.retain(|reader| !own.contains(reader));
                let readers: Vec<_> = readers.into_iter().map(|id| graph.node(id)).collect();
                let reason = match (step, refusals.get(&id)) {
                    _ if readers.is_empty() => continue,
                    (Step::Node(..), _) => "it comes from a routine, a branch or a loop",
                    (_, Some(reason)) => reason,
                    _ if outputs.contains(&id) => "it is an output",
                    _ if readers.iter().any(|reader| needs_whole_operands(&reader.op)) => {
                        "a routine, a branch, a loop or a size needs it whole"
                    }
                    _ => "it is read in several places",
                };
                boundaries.push(Boundary { node: graph.node(id), readers, reason });
            }
        }
        boundaries
    }
}

/// The users of a node, where a view that is not stored stands for its own users.
fn readers(graph: &Graph, id: NodeId, is_stored: impl Fn(NodeId) -> bool) -> Vec<NodeId> {
    let (mut readers, mut pending) = (Vec::new(), vec![id]);
    while let Some(id) = pending.pop() {
        for user in graph.users(id) {
            let is_read = graph.users(user).next().is_some();
            match graph.node(user).op.is_view() && is_read && !is_stored(user) {
                true => pending.push(user),
                false => readers.push(user),
            }
        }
    }
    readers.sort_unstable();
    readers.dedup();
    readers
}

fn needs_whole_operands(op: &Op) -> bool {
    matches!(op, Op::Bind(_) | Op::If(_) | Op::Loop(_) | Op::Call(_))
}
