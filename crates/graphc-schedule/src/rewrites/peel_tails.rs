//! Gives the short last piece of each loop code of its own, so that whole pieces need no mask and no
//! test.

use graphc_tensor::Dim;

use crate::tree::{Loop, Node, Order, Piece, Tree, rewrite};

pub(super) fn apply(tree: &mut Tree) {
    let lanes = tree.lanes;
    rewrite(&mut tree.body, &mut |mut node| {
        if let Node::Loop(each) = &mut node {
            each.tail = tail(each, lanes);
        }
        vec![node]
    });
}

fn tail(each: &Loop, lanes: usize) -> Vec<Node> {
    let (length, step) = (each.length(), each.step);
    if &length % step == 0 || length.as_size().is_some_and(|length| length < step) {
        return Vec::new();
    }
    let (start, rest) = (&each.start + &length / step * step, &length % step);
    let part = |start: Dim, count: Dim, step: usize| {
        let order = if each.order == Order::Parallel { Order::Free } else { each.order };
        Node::Loop(Loop { end: &start + count, start, step, order, ..each.clone() })
    };
    match (rest.as_size(), each.piece) {
        (Some(rest), _) => vec![part(start, rest.into(), rest)],
        (None, Piece::Vector) => vec![part(start, rest, lanes)],
        // One unrolled piece for each binary digit of the rest, which runs once or not at all.
        (None, Piece::Unrolled) => {
            let sizes = (0..=(step - 1).ilog2()).rev().map(|digit| 1usize << digit);
            let piece = |size: usize| {
                part(&start + &rest / (2 * size) * (2 * size), &rest / size % 2 * size, size)
            };
            sizes.map(piece).collect()
        }
    }
}
