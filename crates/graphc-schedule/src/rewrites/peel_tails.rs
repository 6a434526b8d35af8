//! Gives the short last piece of each loop code of its own, so that whole pieces need no mask and no
//! test.

use graphc_tensor::Dim;

use crate::fused::extent;
use crate::tree::{Loop, Node, Order, Piece, Tree, VectorTail, rewrite};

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
        (None, Piece::Vector) => vec![part(start, rest, lanes)],
        // The last of several blocks has a tail of a known size, and the others have none.
        (None, Piece::Unrolled) if &rest % most == 0 => vec![part(start, rest, most)],
        // One unrolled piece for each binary digit of the rest, which runs once or not at all.
        (None, Piece::Unrolled) => {
            let sizes = (0..=(step - 1).ilog2()).rev().map(|digit| 1usize << digit);
            let piece = |size: usize| {
                part(&start + &rest / (2 * size) * (2 * size), &rest / size % 2 * size, size)
            };
            sizes.map(piece).collect()
        }
    };
    parts.into_iter().filter(|part| part.length() != 0).collect()
}
