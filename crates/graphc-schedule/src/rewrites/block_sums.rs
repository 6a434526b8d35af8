//! Cuts each long sum of `f32` into blocks, so that its error doesn't grow with its length.
//!
//! An accumulator takes the terms of one block, and is then [flushed](Node::Flush) into a running
//! total. If there may be many blocks, the total is compensated. The blocks follow from the shape
//! alone.

use graphc_tensor::{Dim, ScalarType, Symbol};

use crate::LONGEST_CHAIN;
use crate::flat::{FlatNest, IndexPool};
use crate::tree::{Loop, Node, Piece, Tile, Tree, rewrite};

/// A plain sum waits for memory, so it can afford more flushes than a product, which can't spare
/// more than one instruction in a hundred. A norm subtracts its mean, and needs that to the last digit.
const PLAIN_BLOCK: usize = 64;

/// The most blocks that are added without compensation. With [`LONGEST_CHAIN`] terms in each, that
/// is an error of at most (256 + 64) · 2⁻²⁴, just under 2e-5.
pub(super) const MOST_PLAIN_BLOCKS: usize = 64;

pub(super) fn apply(tree: &mut Tree) {
    let Tree { body, indices, .. } = tree;
    rewrite(body, &mut |mut node| {
        if let Node::Tile(tile) = &mut node
            && is_rounding_sum(&tile.plan.nest)
        {
            block(tile, indices);
        }
        vec![node]
    });
}

fn is_rounding_sum(nest: &FlatNest) -> bool {
    let is_single = nest.reduction().is_some_and(|(id, ..)| nest.exprs[id.0].1 == ScalarType::F32);
    is_single && nest.is_sum() && !nest.is_running
}

/// Splits the innermost loop at which an accumulator would take too many terms.
fn block(tile: &mut Tile, indices: &mut IndexPool) {
    let most_terms = if tile.plan.nest.is_product() { LONGEST_CHAIN } else { PLAIN_BLOCK };
    let mut loops = unnest(std::mem::take(&mut tile.reduction));
    let (mut body, mut terms) = (vec![Node::Accumulate], 1usize);
    while let Some(each) = loops.pop() {
        // The lanes and the vectors of a piece have accumulators of their own.
        let in_piece = terms * if each.piece == Piece::Vector { 1 } else { each.step };
        terms = in_piece.saturating_mul(most(&each.pieces()));
        let each = Loop { body, ..each };
        if terms <= most_terms {
            body = vec![Node::Loop(each)];
            continue;
        }
        let outer: Vec<_> = loops.iter().map(|outer| outer.index.clone()).collect();
        let blocks = split(each, (most_terms / in_piece).max(1), &outer, indices);
        let flushes: Dim = loops.iter().chain([&blocks]).map(Loop::pieces).product();
        tile.is_compensated = most(&flushes) > MOST_PLAIN_BLOCKS;
        let wrap = |body, outer| vec![Node::Loop(Loop { body, ..outer })];
        body = loops.drain(..).rev().fold(vec![Node::Loop(blocks)], wrap);
    }
    tile.reduction = body;
}

/// The loops around the one [`Node::Accumulate`], outermost first, without their bodies.
fn unnest(mut nodes: Vec<Node>) -> Vec<Loop> {
    let mut loops = Vec::new();
    while let Some(Node::Loop(mut each)) = nodes.pop() {
        nodes = std::mem::take(&mut each.body);
        loops.push(each);
    }
    loops
}

/// A loop over blocks of up to `most_pieces` of the pieces of `each`. Every block but the very first
/// of the whole sum, which the `outer` indices tell, starts with a flush.
fn split(each: Loop, most_pieces: usize, outer: &[Symbol], indices: &mut IndexPool) -> Loop {
    let (length, pieces) = (each.length(), each.pieces());
    // Equal blocks have constant bounds, which is worth a few more flushes.
    let divides = |size: &usize| &pieces % *size == 0;
    let size = (most_pieces.div_ceil(2)..=most_pieces).rev().find(divides).unwrap_or(most_pieces);
    let blocks = pieces.div_ceil(size);
    let number = indices.fresh(&blocks);
    let done = Dim::from(&number) * size;
    let count = match (&length % each.step == 0, divides(&size)) {
        (true, true) => Dim::from(size * each.step),
        (true, false) => (&pieces - &done).lesser(size) * each.step,
        (false, _) => (&length - &done * each.step).lesser(size * each.step),
    };
    let start = &each.start + done * each.step;
    let progress = outer.iter().chain([&number]).map(Dim::from).sum();
    let mut body = Node::choice((Dim::ZERO, progress), vec![Node::Flush], Vec::new());
    body.push(Node::Loop(Loop { end: &start + count, start, ..each }));
    Loop::new(number, (Dim::ZERO, blocks), body)
}

fn most(count: &Dim) -> usize {
    count.bounds().1.max(1) as usize
}
