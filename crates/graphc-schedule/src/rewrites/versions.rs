//! Gives a product with a symbolic number of rows a second version, for a single row.
//!
//! Its tile is planned for many rows, and one row of it has too few accumulators to keep the
//! multipliers busy. With the row's axis gone, a tile takes several panels at once instead.

use graphc_tensor::{Dim, Symbol};

use crate::flat::{Buffer, FlatNest};
use crate::fused::{Expr, ExprId, extent};
use crate::tree::{Node, Tree};

pub(super) fn apply(tree: &mut Tree) {
    let Tree { body, buffers, .. } = tree;
    // A product that is blocked or staged has many rows, so only its plain version counts.
    let plain = match &mut body[..] {
        [Node::Choice(choice)] => &mut choice.no,
        _ => body,
    };
    let [Node::Nest(nest)] = &plain[..] else { return };
    let Some(row) = symbolic_rows(nest, buffers).cloned() else { return };
    let single = nest.substituted(&|symbol| (*symbol == row).then_some(Dim::ZERO));
    let single = Node::Nest(single.with_axes_replaced(std::slice::from_ref(&row), &[]));
    // With no rows at all, only the general version does nothing.
    let distance = (extent(&row) - 1).greater(Dim::ONE - extent(&row));
    *plain = Node::choice((distance, Dim::ONE), vec![single], std::mem::take(plain));
}

/// The one axis that the weights of a planned matrix product don't depend on, if its size is symbolic.
fn symbolic_rows<'a>(nest: &'a FlatNest, buffers: &[Buffer]) -> Option<&'a Symbol> {
    let ((_, steps, term), plan) = (nest.reduction()?, nest.product?);
    // Blocks and packed codes split the sum, as a convolution's taps do.
    if steps.len() > 1 && (plan.dot.is_some() || !plan.decodes.contains(&true)) {
        return None;
    }
    let weights = |id: ExprId| match &nest.exprs[id.0].0 {
        Expr::Load(load) if buffers[load.buffer].is_weight => Some(&load.offset),
        _ => None,
    };
    let offset = nest.reachable([term]).into_iter().find_map(weights)?;
    let mut rows = nest.axes.iter().filter(|axis| !offset.mentions(axis));
    let (row, None) = (rows.next()?, rows.next()) else { return None };
    (extent(row).as_constant().is_none() && extent(row).bounds().0 <= 1).then_some(row)
}
