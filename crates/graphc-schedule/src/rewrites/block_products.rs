//! Blocks a deep matrix product along its sum, so that both operands stay in the cache.
//!
//! A tile runs through the whole sum. If that is long, its panel leaves L2 before the next tile can
//! read it again. So a block of the result gathers partial sums in the scratch, a few hundred steps at
//! a time, and the product's epilogue follows when they are complete.

use graphc_tensor::{Dim, ScalarType, Symbol};

use super::block_sums::MOST_PLAIN_BLOCKS;
use super::partials::Partials;
use super::straighten::divisions;
use crate::flat::FlatNest;
use crate::fused::extent;
use crate::tree::{Node, Tree};
use crate::{LONGEST_CHAIN, typical};

/// Up to this depth, a panel of 16 columns takes at most half of a 512 KB L2.
const DEEPEST_UNBLOCKED: usize = 4096;

/// A panel of more words than this, 768 KB, leaves even the larger L2 of CPUs with wide vectors.
const LARGEST_PANEL: usize = 192 << 10;

/// With fewer rows, a panel is read too few times to gain from the cache.
const FEWEST_ROWS: usize = 12;

/// The rows and the columns in a block of the result. Its operands take 256 KB for each block of the sum, and
/// each of their elements is then used at least 64 times. The rows are a multiple of every usual tile's height.
const BLOCK: [usize; 2] = [192, 64];
/// A result with fewer such blocks than this gets lower ones, so that threads can share it.
const FEWEST_BLOCKS: usize = 6;
const LOW_BLOCK: [usize; 2] = [48, 128];

pub(super) fn apply(tree: &mut Tree) {
    let [Node::Nest(nest)] = &tree.body[..] else { return };
    let (nest, plain) = (nest.clone(), tree.body.clone());
    let Some([row, column, step]) = axes(&nest) else { return };
    let deepest = DEEPEST_UNBLOCKED.min(LARGEST_PANEL / panel_width(&nest, &column));
    let excess = (extent(&step) - deepest).lesser(extent(&row) - (FEWEST_ROWS - 1));
    if excess.bounds().1 > 0 {
        let blocked = blocked(tree, &nest, [&row, &column, &step]);
        tree.body = Node::choice((Dim::ZERO, excess), blocked, plain);
    }
}

/// The axes of the rows, the columns and the sum, if the nest is a matrix product of `f32`.
fn axes(nest: &FlatNest) -> Option<[Symbol; 3]> {
    let (sum, [step], term) = nest.reduction()? else { return None };
    let suits = nest.is_product() && nest.exprs[sum.0].1 == ScalarType::F32;
    let factors = nest.operands(term);
    let side = |axis: &Symbol| match [0, 1].map(|side| nest.depends(factors[side], axis)) {
        [left, right] if left != right => Some(right),
        _ => None,
    };
    let is_plain = suits && nest.is_sum() && nest.lookups.is_empty() && !nest.is_serial();
    let column = nest.axes.iter().rfind(|axis| is_plain && side(axis).is_some())?;
    let row =
        nest.axes.iter().rfind(|axis| side(axis).is_some_and(|own| Some(own) != side(column)))?;
    Some([row, column, step].map(Symbol::clone))
}

/// The columns in a panel, or 1 if they are not packed.
fn panel_width(nest: &FlatNest, column: &Symbol) -> usize {
    let panels = divisions(nest).into_iter().find(|(x, _)| x.as_symbol() == Some(column));
    panels.and_then(|(_, width)| width.as_size()).unwrap_or(1)
}

fn blocked(tree: &mut Tree, nest: &FlatNest, [row, column, step]: [&Symbol; 3]) -> Vec<Node> {
    let blocks = |axis: &Symbol, size: usize| typical(extent(axis)).div_ceil(size);
    let is_small = blocks(row, BLOCK[0]).saturating_mul(blocks(column, BLOCK[1])) < FEWEST_BLOCKS;
    let [rows, columns] = if is_small { LOW_BLOCK } else { BLOCK };
    let columns = columns.next_multiple_of(panel_width(nest, column));
    let has_few_blocks = extent(step).bounds().1 <= (LONGEST_CHAIN * MOST_PLAIN_BLOCKS) as i64;
    let ty = if has_few_blocks { ScalarType::F32 } else { ScalarType::F64 };
    let results = &[(row, rows), (column, columns)];
    Partials { results, steps: (step, LONGEST_CHAIN), ty }.nodes(tree, nest)
}
