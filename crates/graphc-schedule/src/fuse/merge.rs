//! Lets nests that work on the same rows share a kernel, so that what passes between them stays in
//! the cache and never exists whole.

use graphc_ir::{Graph, Op, Value};
use graphc_tensor::Dim;
use rustc_hash::{FxHashMap, FxHashSet};

use super::placement::Placement;
use crate::fused::{Kernel, Nest, Step, extent};
use crate::typical;

/// The most elements that a nest may visit for one index of the shared axes. Larger rows would
/// leave a core's share of L3 anyway.
const LARGEST_ROW: usize = 256 << 10;

/// Rows of up to this many elements are too short to loop over, so they join the axis before them.
const SHORTEST_ROW: usize = 64;

/// The longest sum of a product that counts as a transform.
const DEEPEST_TRANSFORM: i64 = 8;

/// Each block of rows reads all the weights of a chain of products, which L3 must hold.
const MOST_WEIGHTS: usize = 1 << 20;

/// Fewer rows stay in the cache as they are, and make too few blocks for threads to share.
const FEWEST_TRANSFORMED_ROWS: usize = 64;

/// The most nests in one kernel.
const MOST_NESTS: usize = 16;

/// Collects steps in order, adding each nest to the kernel that feeds it where that pays.
pub(super) struct Merger<'a> {
    graph: &'a Graph,
    /// A kernel that moves to the end leaves `None`.
    steps: Vec<Option<Step>>,
    /// The last step that stores into each value.
    writers: FxHashMap<Value, usize>,
    /// The kernels that a later step reads from, and which therefore can't move.
    consumed: FxHashSet<usize>,
    /// The first step that may still move or grow.
    barrier: usize,
}

impl<'a> Merger<'a> {
    pub(super) fn new(graph: &'a Graph) -> Self {
        let (writers, consumed) = Default::default();
        Self { graph, steps: Vec::new(), writers, consumed, barrier: 0 }
    }

    /// Nothing moves across an opaque node, which may bind symbols.
    pub(super) fn push_node(&mut self, step: Step) {
        self.steps.push(Some(step));
        self.fence();
    }

    /// Makes the steps so far run before all later nests.
    pub(super) fn fence(&mut self) {
        self.barrier = self.steps.len();
    }

    pub(super) fn push_nest(&mut self, nest: Nest, is_invariant: bool) {
        let feeders = nest.loads().filter_map(|load| self.writers.get(&load.value).copied());
        let mut feeders: Vec<_> = feeders.collect();
        feeders.sort_unstable();
        feeders.dedup();
        let host = feeders.iter().rev().filter(|_| !is_invariant).find_map(|&position| {
            let is_last = feeders.last() == Some(&position);
            let may_join =
                position >= self.barrier && (is_last || !self.consumed.contains(&position));
            let Some(Step::Kernel(kernel)) = self.steps[position].as_ref().filter(|_| may_join)
            else {
                return None;
            };
            Some((position, is_last, self.shared_axes(kernel, &nest)?))
        });
        let (position, mut kernel) = match host {
            Some((position, is_last, shared)) => {
                feeders.retain(|&feeder| feeder != position);
                let Some(Step::Kernel(kernel)) = self.steps[position].take() else {
                    unreachable!("the host is a kernel")
                };
                (if is_last { position } else { self.steps.len() }, Kernel { shared, ..kernel })
            }
            None => (self.steps.len(), Kernel { is_invariant, ..Kernel::default() }),
        };
        self.consumed.extend(feeders);
        kernel.nests.push(nest);
        self.writers.extend(kernel.stored().map(|value| (value, position)));
        self.steps.resize_with(self.steps.len().max(position + 1), || None);
        self.steps[position] = Some(Step::Kernel(kernel));
    }

    pub(super) fn finish(self, placement: &Placement) -> Vec<Step> {
        let mut steps: Vec<_> = self.steps.into_iter().flatten().collect();
        let mut read_later = FxHashSet::default();
        for step in steps.iter_mut().rev() {
            let Step::Kernel(kernel) = step else { continue };
            if kernel.nests.len() > 1 {
                let is_local =
                    |value: &Value| !read_later.contains(value) && !placement.is_pinned(*value);
                kernel.locals = kernel.stored().filter(is_local).collect();
                shorten_shared(kernel);
                super::softmax::mark(kernel);
            }
            read_later.extend(kernel.nests.iter().flat_map(Nest::loads).map(|load| load.value));
        }
        steps
    }

    /// How many axes the kernel would share with the nest, if they should be merged.
    fn shared_axes(&self, kernel: &Kernel, nest: &Nest) -> Option<usize> {
        let (first, last) = (&kernel.nests[0], &kernel.nests[kernel.nests.len() - 1]);
        if kernel.is_invariant || kernel.nests.len() >= MOST_NESTS {
            return None;
        }
        if self.continues_transform(kernel, nest) {
            let is_aligned = first.axes[0] == nest.axes[0] && aligned_axes(kernel, nest) > 0;
            return is_aligned.then_some(1);
        }
        if !self.is_plain(first) || !self.is_plain(nest) {
            return None;
        }
        // Attention is a product, a row loop and a product.
        let is_complete = kernel.nests.len() > 1 && self.has_product(last);
        let completes = self.has_product(first) && kernel.nests.len() > 1;
        if is_complete || self.has_product(nest) && !completes {
            return None;
        }
        let most = if kernel.shared > 0 { kernel.shared } else { self.shareable(first) };
        let alike = first.axes.iter().zip(&nest.axes).take_while(|(a, b)| a == b).count();
        let shared = most.min(alike).min(self.shareable(nest)).min(aligned_axes(kernel, nest));
        // A row that a product gives may get a running softmax, which takes it in blocks.
        let fits = |nest: &Nest| row_size(nest, shared) <= LARGEST_ROW || self.has_product(first);
        (shared > 0 && fits(nest) && kernel.nests.iter().all(fits)).then_some(shared)
    }

    /// Whether the kernel and the nest are all products with weights that stay in the cache, and the
    /// nest is a transform or follows one. A transform has so short a sum that storing its operand or
    /// its result whole would take longer than computing it.
    fn continues_transform(&self, kernel: &Kernel, nest: &Nest) -> bool {
        let (graph, last) = (self.graph, &kernel.nests[kernel.nests.len() - 1]);
        let weights = |nest: &Nest| {
            let [id] = nest.nodes[..] else { return None };
            let node = graph.node(id);
            let weights = node.operands.iter().find(|&&x| graph.producer(x).is_invariant)?;
            let suits = matches!(node.op, Op::Contraction(_)) && nest.axes.len() > 2;
            suits.then(|| typical(&graph.descriptor(*weights).count()))
        };
        let is_transform = |nest: &Nest| matches!(nest.reduction_axes(), [axis] if extent(axis).bounds().1 <= DEEPEST_TRANSFORM);
        let all: Option<usize> = kernel.nests.iter().chain([nest]).map(weights).sum();
        all.is_some_and(|count| count <= MOST_WEIGHTS)
            && (is_transform(last) || is_transform(nest))
            && typical(extent(&nest.axes[0])) >= FEWEST_TRANSFORMED_ROWS
            && (SHORTEST_ROW..=LARGEST_ROW).contains(&row_size(last, 1))
    }

    /// Whether the nest stores whole arrays, element for element, and may be run block by block.
    /// A product with weights may not, as each block would read them all again.
    fn is_plain(&self, nest: &Nest) -> bool {
        let plain_node = |&id: &_| {
            let node = self.graph.node(id);
            match node.op {
                Op::Pad(_)
                | Op::Concat(_)
                | Op::Scatter { .. }
                | Op::Scan { .. }
                | Op::Convolution(_) => false,
                Op::Contraction(_) => {
                    node.operands.iter().all(|&x| !self.graph.producer(x).is_invariant)
                }
                _ => node.plan.is_none() && node.results[0].interleave_layout().is_none(),
            }
        };
        nest.nodes.iter().all(plain_node)
    }

    fn has_product(&self, nest: &Nest) -> bool {
        nest.nodes.iter().any(|&id| matches!(self.graph.node(id).op, Op::Contraction(_)))
    }

    /// A product keeps its last axis for its tiles.
    fn shareable(&self, nest: &Nest) -> usize {
        nest.axes.len().saturating_sub(usize::from(self.has_product(nest)))
    }
}

/// How many of the nest's leading axes it reads the kernel's values along only at its own index.
fn aligned_axes(kernel: &Kernel, nest: &Nest) -> usize {
    let stores = || kernel.nests.iter().flat_map(|nest| &nest.stores).map(|(store, _)| store);
    let is_aligned = |axis: &&graphc_tensor::Symbol| {
        let own = Dim::from(*axis);
        own.as_constant().is_none()
            && nest.loads().all(|load| {
                let Some(store) = stores().find(|store| store.value == load.value) else {
                    return true;
                };
                store
                    .index
                    .iter()
                    .zip(&load.index)
                    .all(|(stored, read)| *stored != own || *read == own)
            })
    };
    nest.axes.iter().take_while(is_aligned).count()
}

fn row_size(nest: &Nest, shared: usize) -> usize {
    typical(&nest.axes[shared..].iter().map(extent).product())
}

/// Shares fewer axes while the last ones hold too little work for a block.
fn shorten_shared(kernel: &mut Kernel) {
    let is_short = |kernel: &Kernel| {
        kernel.nests.iter().all(|nest| row_size(nest, kernel.shared - 1) <= SHORTEST_ROW)
    };
    while kernel.shared > 1 && is_short(kernel) {
        kernel.shared -= 1;
    }
}
