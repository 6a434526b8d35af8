//! Lets threads share the outer loops. Each piece of them is an item of work. The pieces don't depend
//! on the number of threads, so neither do the results.

use graphc_tensor::{Dim, Symbol};

use crate::tree::{Node, Order, Tree};

/// Loops are made parallel, from the outermost in, until there are this many items: enough for a few
/// dozen threads to finish at about the same time.
const ENOUGH_ITEMS: i64 = 64;

/// The size that is counted on for a symbol when items are counted. A batch is often 1.
const CAUTIOUS_SIZE: i64 = 2;

pub(super) fn apply(tree: &mut Tree) {
    share(&mut tree.body, &Dim::ONE, &[]);
}

/// `items` is the number that the loops around `nodes` give, and `outer` has their indices.
fn share(nodes: &mut [Node], items: &Dim, outer: &[Symbol]) {
    let has_enough = items.evaluate(&|_| Some(CAUTIOUS_SIZE)).is_none_or(|n| n >= ENOUGH_ITEMS);
    match nodes {
        [Node::Loop(each)] if !has_enough && each.order == Order::Free => {
            each.order = Order::Parallel;
            let items = items * each.pieces();
            let outer = [outer, std::slice::from_ref(&each.index)].concat();
            if each.inner().is_some_and(|inner| !outer.iter().any(|x| inner.pieces().mentions(x))) {
                share(&mut each.body, &items, &outer);
            }
        }
        [Node::Choice(versions)] => {
            share(&mut versions.yes, items, outer);
            share(&mut versions.no, items, outer);
        }
        _ => {}
    }
}
