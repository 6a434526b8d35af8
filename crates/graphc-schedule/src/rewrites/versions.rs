//! Gives a product second versions for the symbolic numbers of rows that its tile suits badly.
//!
//! Its tile is planned for many rows, and one row of it has too few accumulators to keep the
//! multipliers busy. With the row's axis gone, a tile takes several panels at once instead.
//!
//! Rows may also have two axes that don't merge, as `[sequence, batch]` of a transposed operand. A tile
//! takes its rows along the inner one, so the two trade places where that is short.

use graphc_tensor::{Dim, Symbol};

use crate::flat::{Buffer, FlatNest};
use crate::fused::{Expr, ExprId, extent};
use crate::tree::{Node, Tree};

/// An axis of this many rows fills any tile well enough.
const ENOUGH_ROWS: usize = 12;

pub(super) fn apply(tree: &mut Tree) {
    let Tree { body, buffers, .. } = tree;
    // A product that is blocked or staged has many rows, so only its plain version counts.
    let plain = match &mut body[..] {
        [Node::Choice(choice)] => &mut choice.no,
        _ => body,
    };
    let [Node::Nest(nest)] = &plain[..] else { return };
    let (condition, version) = match row_axes(nest, buffers).as_deref() {
        Some([row]) if extent(row).as_constant().is_none() && extent(row).bounds().0 <= 1 => {
            let single = nest.substituted(&|symbol| (symbol == row).then_some(Dim::ZERO));
            // With no rows at all, only the general version does nothing.
            let distance = (extent(row) - 1).greater(Dim::ONE - extent(row));
            ((distance, Dim::ONE), single.with_axes_replaced(std::slice::from_ref(row), &[]))
        }
        Some([outer, inner]) if is_transposed(nest, [outer, inner]) => {
            let mut swapped = nest.clone();
            for axis in swapped.axes.iter_mut().filter(|axis| *axis == outer || *axis == inner) {
                *axis = if axis == outer { inner.clone() } else { outer.clone() };
            }
            ((extent(inner).clone(), extent(outer).lesser(ENOUGH_ROWS)), swapped)
        }
        _ => return,
    };
    *plain = Node::choice(condition, vec![Node::Nest(version)], std::mem::take(plain));
}

/// Whether the sum reads an array in which the first of these axes is the inner one.
fn is_transposed(nest: &FlatNest, axes: [&Symbol; 2]) -> bool {
    nest.inner_and_outer().0.iter().any(|id| {
        let Expr::Load(load) = &nest.exprs[id.0].0 else { return false };
        let [first, second] = axes.map(|axis| load.offset.slope(axis));
        first.zip(second).is_some_and(|(first, second)| {
            first.as_constant().is_some() && !second.is_at_most(&first)
        })
    })
}

/// The axes that the weights don't depend on, if the nest is a planned matrix product.
fn row_axes(nest: &FlatNest, buffers: &[Buffer]) -> Option<Vec<Symbol>> {
    let ((_, steps, term), plan) = (nest.reduction()?, nest.product?);
    // Blocks and packed codes split the sum, as a convolution's taps do.
    if steps.len() > 1 && !plan.widens_in_tile() {
        return None;
    }
    let weights = |id: ExprId| match &nest.exprs[id.0].0 {
        Expr::Load(load) if buffers[load.buffer].is_weight => Some(&load.offset),
        _ => None,
    };
    let offset = nest.reachable([term]).into_iter().find_map(weights)?;
    Some(nest.axes.iter().filter(|axis| !offset.mentions(axis)).cloned().collect())
}
