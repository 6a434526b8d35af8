//! Remembers how weights were packed, so that a function's variants can share them.
//!
//! The best panels depend on the number of rows. A variant with other shapes keeps the earlier ones
//! all the same, since a second copy of the weights would cost more than its tiles lose.

use std::sync::Arc;

use graphc_ir::{Graph, NodeId};
use graphc_tensor::Dim;
use rustc_hash::FxHashMap;

/// What decides the stored form of a product's weights.
#[derive(Clone, Debug)]
pub(super) struct Packing {
    /// The vectors in a panel, or `None` for a convolution whose vectors run along the image.
    pub vectors: Option<usize>,
    /// How many rows the panels are meant for.
    pub row_count: Dim,
}

/// The packing of each product with weights, by its origin and its weights' shape, and then in the
/// graph's order. A product that is taken for another is only tuned less well.
#[derive(Clone, Debug, Default)]
pub struct Packings(FxHashMap<(Arc<str>, Vec<Dim>), Vec<Packing>>);

impl Packings {
    /// Adds the packings of the products that only `other` knows.
    pub fn extend(&mut self, other: &Self) {
        for (product, packings) in &other.0 {
            let own = self.0.entry(product.clone()).or_default();
            own.extend(packings.iter().skip(own.len()).cloned());
        }
    }

    /// Notes and returns the packing of a product's operand at `side`: the one that it has in
    /// `earlier` if it is weights, and else `best`.
    pub(super) fn choose(
        &mut self,
        earlier: &Self,
        (graph, id): (&Graph, NodeId),
        side: usize,
        best: Packing,
    ) -> Packing {
        let node = graph.node(id);
        if !graph.producer(node.operands[side]).is_invariant {
            return best;
        }
        let product = (node.origin.clone(), graph.shape(node.operands[side]).to_vec());
        let (known, own) = (earlier.0.get(&product), self.0.entry(product).or_default());
        let packing = known.and_then(|known| known.get(own.len())).cloned().unwrap_or(best);
        own.push(packing.clone());
        packing
    }
}
