//! Puts nodes in an order in which they can run.
//!
//! ONNX requires that order of a file, but tools that edit models often append their nodes at the
//! end, and other runtimes accept the result.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::proto::NodeProto;

/// Sorts the nodes and those of their subgraphs, moving as few as it can. The nodes of a cycle go
/// last, for the import to refuse.
pub(crate) fn sort(nodes: &mut Vec<NodeProto>) {
    let attributes = nodes.iter_mut().flat_map(|node| &mut node.attribute);
    attributes.filter_map(|attribute| attribute.g.as_mut()).for_each(|graph| sort(&mut graph.node));

    let turns = turns(nodes);
    if !turns.is_sorted() {
        let mut ranked: Vec<_> = turns.into_iter().zip(nodes.drain(..)).collect();
        ranked.sort_by_key(|&(turn, _)| turn);
        nodes.extend(ranked.into_iter().map(|(_, node)| node));
    }
}

/// When each node runs, if the earliest one that is ready always goes next.
fn turns(nodes: &[NodeProto]) -> Vec<usize> {
    let mut producers = FxHashMap::default();
    for (position, node) in nodes.iter().enumerate().rev() {
        producers.extend(
            node.output
                .iter()
                .filter(|name| !name.is_empty())
                .map(|name| (name.as_str(), position)),
        );
    }
    let (mut users, mut awaited) = (vec![Vec::new(); nodes.len()], vec![0_usize; nodes.len()]);
    for (position, node) in nodes.iter().enumerate() {
        for &producer in reads(node).into_iter().filter_map(|name| producers.get(name)) {
            users[producer].push(position);
            awaited[position] += 1;
        }
    }
    let mut ready: BinaryHeap<_> =
        (0..nodes.len()).filter(|&at| awaited[at] == 0).map(Reverse).collect();
    let mut turns = vec![usize::MAX; nodes.len()];
    for turn in 0.. {
        let Some(Reverse(position)) = ready.pop() else { break };
        turns[position] = turn;
        for &user in &users[position] {
            awaited[user] -= 1;
            ready.extend((awaited[user] == 0).then_some(Reverse(user)));
        }
    }
    turns
}

/// The names that a node reads, and that its subgraphs read from outside.
pub(crate) fn reads(node: &NodeProto) -> Vec<&str> {
    let mut names: Vec<_> = node.input.iter().map(String::as_str).collect();
    for graph in node.subgraphs() {
        let given = graph
            .input
            .iter()
            .map(|input| &input.name)
            .chain(graph.initializer.iter().map(|tensor| &tensor.name));
        let own: FxHashSet<_> = given
            .chain(graph.node.iter().flat_map(|node| &node.output))
            .map(String::as_str)
            .collect();
        let used = graph
            .node
            .iter()
            .flat_map(reads)
            .chain(graph.output.iter().map(|output| output.name.as_str()));
        names.extend(used.filter(|name| !own.contains(name)));
    }
    names
}
