//! Gives the short last piece of each loop code of its own, so that whole pieces need no mask and no
//! test.

use graphc_tensor::Dim;

use crate::fused::extent;
use crate::tree::{Loop, Node, Order, Piece, Tree, VectorTail, rewrite};

/// A tail of up to this many rows is one tile. Half of it would have too few sums to hide their latency.
const WHOLE_TAIL: usize = 4;

pub(super) fn apply(tree: &mut Tree) {
    let lanes = tree.lanes;
    rewrite(&mut tree.body, &mut |mut node| {
        if let Node::Loop(each) = &mut node {
            each.tail = tail(each, lanes).into_iter().map(Node::Loop).collect();
        }
        vec![node]
    });
}

fn tail(each: &Loop, lanes: usize) -> Vec<Loop> {
    let (length, step) = (each.length(), each.step);
    let plan = each.tile().map(|tile| &tile.plan).filter(|_| each.piece == Piece::Vector);
    let manner = plan.map_or(VectorTail::Masked, |plan| plan.tail);
    let is_one_piece = length.as_size().is_some_and(|length| length < step);
    if &length % step == 0
        || is_one_piece && (manner != VectorTail::Overlapping || length.as_size() < Some(lanes))
    {
        return Vec::new();
    }
    let (start, rest) = (&each.start + &length / step * step, &length % step);
    let part = |start: Dim, count: Dim, step: usize| {
        let order = if each.order == Order::Parallel { Order::Free } else { each.order };
        Loop { end: &start + count, start, step, order, ..each.clone() }
    };
    let (whole, short) = (&rest / lanes * lanes, &rest % lanes);
    let most = rest.bounds().1.max(1) as usize;
    let parts = match (rest.as_size(), each.piece) {
        (Some(_), _) if manner == VectorTail::Overlapping && short != 0 => {
            let step = whole.as_size().unwrap_or(lanes);
            vec![part(start, whole, step), part(&each.end - lanes, lanes.into(), lanes)]
        }
        (Some(rest), _) => vec![part(start, rest.into(), rest)],
        (None, Piece::Vector) if manner == VectorTail::Overlapping && short != 0 => {
            let is_long = (extent(&each.index) - (lanes - 1)).greater(0).lesser(1);
            let overlapping =
                Loop { overlaps: true, ..part(start.clone(), &rest * &is_long, lanes) };
            vec![overlapping, part(start, &rest - &rest * is_long, lanes)]
        }
        (None, Piece::Vector) if manner == VectorTail::LastMasked && step > lanes => {
            vec![part(start.clone(), whole.clone(), lanes), part(start + whole, short, lanes)]
        }
        (None, Piece::Vector) if manner == VectorTail::MaskedPairs => {
            let paired = rest.div_ceil(lanes) / 2 * (2 * lanes);
            let single = part(&start + &paired, (&rest - &paired).greater(0), lanes);
            vec![part(start, rest.lesser(paired), 2 * lanes), single]
        }
        (None, Piece::Vector) => vec![part(start, rest, lanes)],
        // The last of several blocks has a tail of a known size, and the others have none.
        (None, Piece::Unrolled) if &rest % most == 0 => vec![part(start, rest, most)],
        (None, Piece::Unrolled) => {
            let is_whole = each.tile().is_some_and(|tile| tile.plan.has_whole_tails);
            let largest = if is_whole { step } else { (step / 2).max(WHOLE_TAIL) };
            let piece = |(skipped, count, size)| part(&start + skipped, count, size);
            even_pieces(&rest, step, largest.min(step - 1)).into_iter().map(piece).collect()
        }
    };
    parts.into_iter().filter(|part| part.length() != 0).collect()
}

/// The loops that cover `rest` positions, fewer than `step`, with one unrolled piece or, beyond `largest`,
/// two nearly equal ones. Each loop has pieces of one size, and comes as its start, its length and that size.
fn even_pieces(rest: &Dim, step: usize, largest: usize) -> Vec<(Dim, Dim, usize)> {
    // `count` where `excess` is positive, and else 0. No count reaches `step`.
    let if_positive = |excess: Dim, count: &Dim| count.lesser(excess.greater(0) * step);
    let short = if_positive(rest - largest, &(rest / 2));
    let long = rest - &short;
    let pieces_of = |size: usize| {
        let has_size = |count: &Dim| (count - size + 1).lesser(-count + size + 1).greater(0);
        (if_positive(&long - size, &long), (has_size(&long) + has_size(&short)) * size, size)
    };
    (1..=largest).rev().map(pieces_of).collect()
}
