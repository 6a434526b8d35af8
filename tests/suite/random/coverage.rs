//! The random graphs reach what the docs say that they do.

use std::collections::BTreeSet;

use graphc::{Dim, ScalarType};
use graphc_ir::{Graph, Op};

use super::generator::generate;

const SEEDS: u64 = 500;

/// The name of each kind of node, and of each routine. Maps have a test of their own.
const KINDS: &str = "input constant sizes iota reshape transpose broadcast slice window pad concat
    gather scatter reduce scan contract convolve bind if loop relayout
    arg_sort top_k nonzero unique suppress_overlaps determinant fourier";

#[test]
fn graphs_have_every_kind_of_node_type_and_axis() {
    let mut seen = BTreeSet::new();
    for seed in 0..SEEDS {
        collect(generate(seed).build().unwrap().0.graph(), &mut seen);
    }
    let types = ScalarType::ALL.iter().map(|ty| ty.name());
    let wanted = KINDS.split_whitespace().chain(types).chain(["empty", "single", "symbolic"]);
    let missing: Vec<_> = wanted.filter(|name| !seen.contains(name)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

fn collect(graph: &Graph, seen: &mut BTreeSet<&str>) {
    let axis = |dim: &Dim| match dim.as_size() {
        Some(0) => "empty",
        Some(1) => "single",
        Some(_) => "fixed",
        None => "symbolic",
    };
    for (_, node) in graph.nodes() {
        seen.extend((!matches!(node.op, Op::Map(_))).then(|| node.op.name()));
        for result in &node.results {
            seen.extend(result.shape().iter().map(axis).chain([result.scalar_type().name()]));
        }
        node.op.bodies().iter().for_each(|body| collect(body, seen));
    }
}
