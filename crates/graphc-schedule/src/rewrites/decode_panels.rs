//! Dequantises a panel of weights once, in the scratch, if many rows read it.
//!
//! A tile that dequantises in its registers reads the least memory, which is what a few rows need. But it
//! repeats that work for each of its few rows, on the units that multiply.

use graphc_ir::MapFn;
use graphc_tensor::{Dim, ScalarType, Symbol};

use super::draft::Draft;
use super::row_blocks::{in_blocks, stage};
use super::straighten;
use crate::flat::FlatNest;
use crate::fused::{Expr, ExprId, extent, flattened};
use crate::tree::{Node, Tree};

/// With fewer rows, the trip through the scratch costs about as much as it saves.
const FEWEST_ROWS: usize = 12;
/// The rows that share a panel. They are a multiple of every tile's height, and make the dequantising
/// about a fiftieth of the work.
const BLOCK_ROWS: usize = 288;

pub(super) fn apply(tree: &mut Tree) {
    let [Node::Nest(nest)] = &tree.body[..] else { return };
    let nest = nest.clone();
    let Some((weights, row)) = decoded_weights(tree, &nest) else { return };
    if extent(row).bounds().1 >= FEWEST_ROWS as i64 {
        let plain = std::mem::take(&mut tree.body);
        tree.body = staged(tree, &nest, weights, row);
        straighten::apply(tree);
        let many = std::mem::take(&mut tree.body);
        tree.body = Node::choice(((FEWEST_ROWS - 1).into(), extent(row).clone()), many, plain);
    }
}

/// The factor that is computed from weights and the one axis of the rows, if the nest is such a product.
fn decoded_weights<'a>(tree: &Tree, nest: &'a FlatNest) -> Option<(ExprId, &'a Symbol)> {
    let ((sum, _, term), plan) = (nest.reduction()?, nest.product?);
    let (Expr::Map(MapFn::Mul, factors), ScalarType::F32) = &nest.exprs[term.0] else {
        return None;
    };
    let is_decoded = |&factor: &ExprId| {
        let sources = nest.reachable([factor]);
        let is_constant = |id: &ExprId| match &nest.exprs[id.0].0 {
            Expr::Load(load) => tree.buffers[load.buffer].is_weight,
            _ => true,
        };
        // A 16-bit float is widened by one instruction, and a panel of them takes half the cache.
        nest.instructions(&sources) > 1 && sources.iter().all(is_constant)
    };
    let weights = factors.iter().copied().find(is_decoded)?;
    let mut rows = nest.axes.iter().filter(|axis| !nest.depends(weights, axis));
    let (row, None) = (rows.next()?, rows.next()) else { return None };
    let suits = plan.dot.is_none()
        && nest.block_dots().is_none()
        && nest.lookups.is_empty()
        && nest.axes.last() != Some(row)
        && nest.exprs[sum.0].1 == ScalarType::F32;
    suits.then_some((weights, row))
}

fn staged(tree: &mut Tree, nest: &FlatNest, weights: ExprId, row: &Symbol) -> Vec<Node> {
    let (column, others) = nest.axes.split_last().expect("the product has columns");
    let width = nest.product.map_or(1, |plan| plan.vectors) * tree.lanes;
    let in_panel = (Dim::from(column) % width, width.into());
    let panel = tree.temporary(ScalarType::F32, &[flattened(nest.inner_axes()), in_panel]);

    let mut draft = Draft::over(&[nest.inner_axes(), std::slice::from_ref(column)].concat());
    let decoded = draft.copy(nest, weights, &mut Default::default());
    let decoding = draft.storing([(&panel.element, decoded)]);

    let mut draft = Draft::over(&nest.axes);
    let copies = &mut [(weights, draft.load(&panel))].into_iter().collect();
    let stores: Vec<_> =
        nest.stores.iter().map(|(to, id)| (to, draft.copy(nest, *id, copies))).collect();
    let product = FlatNest { product: None, ..draft.storing(stores) };

    let panels = others.iter().filter(|axis| *axis != row).map(|axis| (axis, 1));
    let sizes: Vec<_> =
        [(row, BLOCK_ROWS)].into_iter().chain(panels).chain([(column, width)]).collect();
    in_blocks(&mut tree.indices, &sizes, &mut |indices, blocks| {
        vec![stage(&decoding, &blocks[1..], indices), stage(&product, blocks, indices)]
    })
}
