//! Lets a reduction or a scan down the columns of a wide array read it row by row.
//!
//! A tile would walk down a strip of a few vectors, and find each step in another cache line and soon
//! in another page. Instead, a long stretch of each row is joined with partial results in the scratch.

use graphc_tensor::{ScalarType, Symbol};

use super::partials::Partials;
use crate::flat::FlatNest;
use crate::fused::{Expr, extent};
use crate::tree::{Node, Tree};
use crate::typical;

/// The caches' prefetchers follow a strip through fewer rows than this, or through shorter ones.
const FEWEST_ROWS: usize = 64;
const SHORTEST_ROW: usize = 64;

/// The columns in a block, whose partial results stay in L1.
const BLOCK_COLUMNS: usize = 512;

/// The rows that a reduction reads side by side.
const BLOCK_ROWS: usize = 8;

pub(super) fn apply(tree: &mut Tree) {
    let [Node::Nest(nest)] = &tree.body[..] else { return };
    let nest = nest.clone();
    let Some((column, step, ty)) = columns_and_rows(&nest) else { return };
    let ty = if ty == ScalarType::F32 && nest.is_sum() { ScalarType::F64 } else { ty };
    let steps = (step, if nest.is_running { 1 } else { BLOCK_ROWS });
    tree.body = Partials { results: &[(column, BLOCK_COLUMNS)], steps, ty }.nodes(tree, &nest);
}

/// The axes of the columns and of the rows, and the type of the reduction, if the nest is such a one.
fn columns_and_rows(nest: &FlatNest) -> Option<(&Symbol, &Symbol, ScalarType)> {
    let ((id, [step], term), column) = (nest.reduction()?, nest.axes.last()?) else { return None };
    let mut offsets =
        nest.reachable([term]).into_iter().filter_map(|id| match &nest.exprs[id.0].0 {
            Expr::Load(load) if load.offset.mentions(step) => Some(&load.offset),
            _ => None,
        });
    let (offset, ty) = (offsets.next()?, nest.exprs[id.0].1);
    let suits = !nest.is_product()
        && nest.lookups.is_empty()
        && ty.bits() >= 32
        && typical(extent(step)) >= FEWEST_ROWS
        && typical(extent(column)) >= SHORTEST_ROW
        && offset.slope(column)? == 1
        && offset.slope(step).is_some_and(|stride| extent(column).is_at_most(&stride))
        && nest.axes.iter().all(|axis| offset.mentions(axis));
    suits.then_some((column, step, ty))
}
