//! Counts the nodes that a model's functions expand to, without expanding them. Sixty functions
//! that each call the last one twice are then refused at once.

use graphc_ir::{Error, MAX_NODES, Result};
use rustc_hash::FxHashMap;

use crate::OnnxModel;
use crate::proto::{FunctionProto, NodeProto};

/// How deep subgraphs and function calls may nest. A walk recurses once for each level.
const MAX_DEPTH: usize = 64;

pub(crate) fn check(model: &OnnxModel) -> Result<()> {
    Counter { model, functions: FxHashMap::default() }.nodes(&model.graph.node, 0).map(drop)
}

pub(crate) fn check_depth(depth: usize) -> Result<()> {
    match depth <= MAX_DEPTH {
        true => Ok(()),
        false => {
            Err(Error::limit(format!("subgraphs and functions nest past the limit of {MAX_DEPTH}")))
        }
    }
}

pub(crate) fn check_count(nodes: usize) -> Result<()> {
    match nodes <= MAX_NODES {
        true => Ok(()),
        false => {
            Err(Error::limit(format!("the model expands past the limit of {MAX_NODES} nodes")))
        }
    }
}

struct Counter<'a> {
    model: &'a OnnxModel,
    /// What a call of each function comes to.
    functions: FxHashMap<*const FunctionProto, usize>,
}

impl Counter<'_> {
    fn nodes(&mut self, nodes: &[NodeProto], depth: usize) -> Result<usize> {
        check_depth(depth)?;
        let mut count = 0;
        for node in nodes {
            count += 1 + self.call(node, depth + 1)?;
            for graph in node.subgraphs() {
                count += self.nodes(&graph.node, depth + 1)?;
            }
            check_count(count)?;
        }
        Ok(count)
    }

    fn call(&mut self, node: &NodeProto, depth: usize) -> Result<usize> {
        let Some(function) = self.model.function(node) else { return Ok(0) };
        if let Some(&count) = self.functions.get(&std::ptr::from_ref(function)) {
            return Ok(count);
        }
        let count = self.nodes(&function.node, depth)?;
        self.functions.insert(function, count);
        Ok(count)
    }
}
