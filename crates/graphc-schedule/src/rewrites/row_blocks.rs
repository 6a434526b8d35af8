//! Runs the nests of a kernel in turn on each block of the axes that they share, so that what passes
//! between them stays in the cache.

use graphc_tensor::{Dim, Symbol};

use super::attention::Attention;
use super::{running_softmax, split_keys};
use crate::flat::{FlatKernel, FlatNest, IndexPool};
use crate::fused::extent;
use crate::tree::{Definition, Loop, Node, Order, Tree};

/// Some adjacent positions of an axis.
#[derive(Clone)]
pub(super) struct Block {
    pub(super) axis: Symbol,
    pub(super) start: Dim,
    pub(super) count: Dim,
}

/// Builds what is done for one block of each of some axes.
pub(super) type Body<'a> = dyn FnMut(&mut IndexPool, &[Block]) -> Vec<Node> + 'a;

pub(super) fn apply(tree: &mut Tree, kernel: &FlatKernel) {
    if kernel.shared == 0 {
        return;
    }
    let attention = kernel.softmax.as_ref().map(|softmax| Attention::new(tree, kernel, softmax));
    let blocks = match (&attention, kernel.key_split) {
        (Some(attention), Some(split)) => split_keys::nodes(tree, attention, split),
        (Some(attention), None) => running_softmax::nodes(tree, attention),
        (None, _) => in_row_blocks(&mut tree.indices, kernel, &[], &mut |indices, rows| {
            stages(&kernel.nests, rows, indices)
        }),
    };
    tree.body = if kernel.is_recurrent { with_order(blocks, Order::Resumable) } else { blocks };
}

/// Loops over the blocks of the kernel's shared axes, and inside them over those of some `more`.
pub(super) fn in_row_blocks(
    indices: &mut IndexPool,
    kernel: &FlatKernel,
    more: &[(&Symbol, usize)],
    body: &mut Body,
) -> Vec<Node> {
    let (last, outer) =
        kernel.nests[0].axes[..kernel.shared].split_last().expect("the nests share an axis");
    let rows = outer.iter().map(|axis| (axis, 1)).chain([(last, kernel.block)]);
    in_blocks(indices, &rows.chain(more.iter().copied()).collect::<Vec<_>>(), body)
}

/// The parts of `nests` that lie in `blocks`, one after another.
pub(super) fn stages(nests: &[FlatNest], blocks: &[Block], indices: &mut IndexPool) -> Vec<Node> {
    nests.iter().map(|nest| stage(nest, blocks, indices)).collect()
}

/// The part of `nest` that lies in `blocks`, after all that comes before it.
pub(super) fn stage(nest: &FlatNest, blocks: &[Block], indices: &mut IndexPool) -> Node {
    let part = blocks.iter().fold(nest.clone(), |nest, Block { axis, start, count }| {
        let inner = (*count != 1).then(|| indices.fresh(count));
        let position = start + inner.as_ref().map_or(Dim::ZERO, Dim::from);
        let part = nest.substituted(&|symbol| (symbol == axis).then(|| position.clone()));
        part.with_axes_replaced(std::slice::from_ref(axis), inner.as_slice())
    });
    Node::Stage(vec![Node::Nest(part)])
}

/// Loops over the blocks of each axis, outermost first, which have the size that is given with it.
pub(super) fn in_blocks(
    indices: &mut IndexPool,
    sizes: &[(&Symbol, usize)],
    body: &mut Body,
) -> Vec<Node> {
    let number = |&(axis, size): &(&Symbol, usize)| indices.fresh(&extent(axis).div_ceil(size));
    let numbers: Vec<_> = sizes.iter().map(number).collect();
    let innermost = with_counts(indices, sizes, &numbers, body);
    numbers.into_iter().rev().fold(innermost, |body, number| {
        let all = (Dim::ZERO, extent(&number).clone());
        vec![Node::Loop(Loop::new(number, all, body))]
    })
}

/// The same for one axis, whose blocks must be taken in order.
pub(super) fn in_serial_blocks(
    indices: &mut IndexPool,
    (axis, size): (&Symbol, usize),
    body: &mut Body,
) -> Vec<Node> {
    with_order(in_blocks(indices, &[(axis, size)], body), Order::Serial)
}

fn with_order(mut nodes: Vec<Node>, order: Order) -> Vec<Node> {
    if let [Node::Loop(each)] = &mut nodes[..] {
        each.order = order;
    }
    nodes
}

/// `body` for the blocks with these `numbers`, each of which may be the short last one of its axis.
fn with_counts(
    indices: &mut IndexPool,
    sizes: &[(&Symbol, usize)],
    numbers: &[Symbol],
    body: &mut Body,
) -> Vec<Node> {
    let Some((&(axis, size), inner)) = sizes.split_first() else { return body(indices, &[]) };
    let (length, number) = (extent(axis), Dim::from(&numbers[0]));
    let start = &number * size;
    let mut block = |indices: &mut IndexPool, count: Dim| {
        let own = [Block { axis: axis.clone(), start: start.clone(), count }];
        let mut all = |indices: &mut _, blocks: &[Block]| body(indices, &[&own, blocks].concat());
        with_counts(indices, inner, &numbers[1..], &mut all)
    };
    let (whole, rest) = (length / size, length % size);
    match rest.as_constant() {
        Some(0) => block(indices, size.into()),
        Some(_) if whole == 0 => block(indices, rest),
        // A constant count makes better code, which is worth a second copy.
        Some(_) => {
            let (yes, no) = (block(indices, size.into()), block(indices, rest));
            Node::choice((number, whole), yes, no)
        }
        // Naming the block's last position tells the index algebra that the count is at least 1.
        None => {
            let last = indices.fresh(&size.into());
            let definition = Definition::Formula((length - &start).lesser(size) - 1);
            let rest = block(indices, Dim::from(&last) + 1);
            [Node::Let(last, definition)].into_iter().chain(rest).collect()
        }
    }
}
