//! Skips the blocks of scores that a mask hides.
//!
//! A mask is a selection between a score and -∞. If it compares sums of positions, as a causal or a
//! sliding mask does, one corner of a block tells whether any of the block shows. Any other mask is
//! read for the whole block, which costs about a fiftieth of computing it.

use graphc_ir::{Combine, MapFn};
use graphc_tensor::{ScalarType, Symbol};

use super::draft::{Draft, Temporary};
use super::row_blocks::{Block, stage};
use crate::flat::{FlatKernel, FlatNest, IndexPool, Storage};
use crate::fused::{Expr, ExprId};
use crate::tree::{Definition, Node};

#[derive(Clone, Copy)]
struct Mask {
    condition: ExprId,
    /// The value of the condition where a score shows.
    shows_if: bool,
}

/// `body`, under a test for each mask on what `scores` stores.
pub(super) fn unless_hidden(
    indices: &mut IndexPool,
    (scores, kernel): (&FlatNest, &FlatKernel),
    (rows, keys): (&[Block], &Block),
    flag: &Temporary,
    body: Vec<Node>,
) -> Vec<Node> {
    let is_testable = |mask: &Mask| {
        let reads_only_arguments = |id: &ExprId| match &scores.exprs[id.0].0 {
            Expr::Load(load) => matches!(kernel.buffers[load.buffer].storage, Storage::Argument(_)),
            expr => !matches!(expr, Expr::Reduce(..)),
        };
        scores.lookups.is_empty()
            && scores.depends(mask.condition, &keys.axis)
            && scores.reachable([mask.condition]).iter().all(reads_only_arguments)
    };
    let blocks = [rows, std::slice::from_ref(keys)].concat();
    masks(scores).into_iter().filter(is_testable).fold(body, |body, mask| {
        let (test, blocks) = test(scores, mask, blocks.clone(), flag);
        let shows = indices.fresh(&2.into());
        let mut nodes = vec![stage(&test, &blocks, indices)];
        nodes.push(Node::Let(shows.clone(), Definition::Load(flag.element.clone())));
        nodes.extend(Node::choice((0.into(), shows.into()), body, Vec::new()));
        nodes
    })
}

/// The masks that are applied last, one around the other.
fn masks(scores: &FlatNest) -> Vec<Mask> {
    let hidden = Expr::Number(f32::NEG_INFINITY.to_bits().into());
    let (mut masks, mut score) = (Vec::new(), scores.stores[scores.stores.len() - 1].1);
    while let Expr::Map(MapFn::Select, operands) = &scores.exprs[score.0].0
        && let Some(side) =
            [2, 1].into_iter().find(|&side| scores.exprs[operands[side].0].0 == hidden)
    {
        masks.push(Mask { condition: operands[0], shows_if: side == 2 });
        score = operands[3 - side];
    }
    masks
}

/// A nest that sets `flag` to 1 if any score shows, and the part of `blocks` that it must look at.
fn test(
    scores: &FlatNest,
    mask: Mask,
    mut blocks: Vec<Block>,
    flag: &Temporary,
) -> (FlatNest, Vec<Block>) {
    for block in &mut blocks {
        let Some(slope) = margin_slope(scores, mask.condition, &block.axis) else { continue };
        if (slope > 0) == mask.shows_if {
            block.start = &block.start + &block.count - 1;
        }
        block.count = 1.into();
    }
    let mut draft = Draft::over(&[]);
    let mut shows = draft.copy(scores, mask.condition, &mut Default::default());
    if !mask.shows_if {
        shows = draft.map(MapFn::Not, [shows]);
    }
    let shows = draft.cast(shows, ScalarType::I32);
    let any = draft.reduce(Combine::Max, blocks.iter().map(|x| x.axis.clone()).collect(), shows);
    (draft.storing([(&flag.element, any)]), blocks)
}

/// For a condition `a < b` or `a <= b`: by how much `b - a` grows with each step along `axis`, if
/// that is the same everywhere. It is 0 for any condition that doesn't change along the axis.
fn margin_slope(nest: &FlatNest, condition: ExprId, axis: &Symbol) -> Option<i64> {
    match &nest.exprs[condition.0].0 {
        _ if !nest.depends(condition, axis) => Some(0),
        Expr::Map(MapFn::Lt | MapFn::Le, sides) => {
            slope(nest, sides[1], axis)?.checked_sub(slope(nest, sides[0], axis)?)
        }
        _ => None,
    }
}

fn slope(nest: &FlatNest, id: ExprId, axis: &Symbol) -> Option<i64> {
    let (expr, ty) = &nest.exprs[id.0];
    let of = |operand: &ExprId| slope(nest, *operand, axis);
    match expr {
        _ if !nest.depends(id, axis) => Some(0),
        _ if !matches!(ty, ScalarType::I32 | ScalarType::I64) => None,
        Expr::Index(position) => position.slope(axis)?.as_constant(),
        Expr::Map(MapFn::Cast(_), operands) => of(&operands[0]),
        Expr::Map(MapFn::Add, operands) => of(&operands[0])?.checked_add(of(&operands[1])?),
        Expr::Map(MapFn::Sub, operands) => of(&operands[0])?.checked_sub(of(&operands[1])?),
        _ => None,
    }
}
