//! Finds the scatters that can update their operand where it lies. Without that, filling an array
//! row by row would copy it once for each row.

use graphc_ir::{Graph, NodeId, Op, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// Chains of values that lie in one array. Each but the first is a scatter into the one before.
#[derive(Default)]
pub(super) struct Overwrites {
    /// The first value of its chain, for each later one.
    pub(super) firsts: FxHashMap<Value, Value>,
    /// The nodes that read a value before it is overwritten, and so can't be computed later.
    pub(super) readers: FxHashSet<NodeId>,
}

/// The graph's first `carried` outputs replace its first inputs, as in a loop's body. A chain may
/// start at such an input if it ends in that output. Any other starts at a scatter that copies.
pub(super) fn find(graph: &Graph, carried: usize) -> Overwrites {
    let outputs: FxHashSet<_> = graph.outputs().iter().map(|output| output.value).collect();
    let successor = |value: &Value| successor(graph, *value).filter(|_| !outputs.contains(value));
    let chain = |first| std::iter::successors(Some(first), successor).collect::<Vec<_>>();

    let mut overwrites = Overwrites::default();
    for (input, output) in graph.inputs().iter().zip(graph.outputs()).take(carried) {
        let chain = chain(input.value);
        if chain.last() == Some(&output.value) {
            overwrites.add(graph, &chain);
        }
    }
    for (id, node) in graph.nodes() {
        let is_scatter = matches!(node.op, Op::Scatter { .. }) && !node.is_invariant;
        if is_scatter && !overwrites.firsts.contains_key(&id.result(0)) {
            overwrites.add(graph, &chain(id.result(0)));
        }
    }
    overwrites
}

impl Overwrites {
    fn add(&mut self, graph: &Graph, chain: &[Value]) {
        for [old, new] in chain.array_windows() {
            self.firsts.insert(*new, chain[0]);
            self.readers.extend(graph.users(old.node()).filter(|&user| user != new.node()));
        }
    }
}

/// The scatter into `old`, if that is its last user and the others only pick elements from it.
fn successor(graph: &Graph, old: Value) -> Option<Value> {
    let last = graph.users(old.node()).max()?;
    let (node, new) = (graph.node(last), last.result(0));
    let only_picks = |user| matches!(graph.node(user).op, Op::Gather(_) | Op::Slice { .. });
    let suits = matches!(node.op, Op::Scatter { .. })
        && !node.operands[1..].contains(&old)
        && graph.descriptor(old).layout() == graph.descriptor(new).layout()
        && graph.users(old.node()).all(|user| user == last || only_picks(user));
    suits.then_some(new)
}
