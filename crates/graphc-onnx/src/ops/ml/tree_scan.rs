//! Sums small trees over many rows without gathers, with the vector lanes across rows.
//!
//! The leaves are dealt into groups whose paths have at most 32 tests between them. Each row takes all
//! of a group's tests, which gives a word of outcomes. It reaches the leaves whose paths agree with
//! that word. This is more work than [a walk](super::tree_walk), but none of it waits for memory.

use graphc_ir::{Builder, Combine, MapFn, Result, Value};
use graphc_tensor::ScalarType::{I32, I64};
use graphc_tensor::{Dim, Number, ScalarType};
use rustc_hash::FxHashMap;

use super::forest::{Forest, Test, TreeNode};
use super::targets::by_target;
use super::{list, tree_walk};

/// The most tests, and the most leaves, of a group: the bits of a word.
const GROUP: usize = 32;

/// The rows that are scanned together: a few vectors, which share each load of a test.
const BLOCK: i64 = 64;

/// Under this many rows, most lanes of a block would be idle.
const FEWEST_ROWS: i64 = 24;

/// One step of a walk, with its three gathers, takes about as long as scanning this many leaves.
const LEAVES_PER_STEP: usize = 12;

/// The sum of the leaves that each row reaches, as `[rows, targets]`, by the quicker method.
pub fn sum(b: &mut Builder, forest: &Forest, keys: Value) -> Result<Value> {
    let walk = |b: &mut Builder| tree_walk::combine(b, forest, keys, Combine::Sum);
    let (rows, groups) = (b.extent(keys, 0)?, deal(forest));
    let Some(groups) = groups.filter(|_| rows.bounds().1 >= FEWEST_ROWS) else { return walk(b) };
    if rows.bounds().0 >= FEWEST_ROWS {
        return scan(b, forest, &groups, keys);
    }
    let count = b.size(I64, &rows)?;
    let are_few = b.map_with(MapFn::Lt, count, FEWEST_ROWS)?;
    let walked = b.body(|b| walk(b).map(|sums| vec![sums]))?;
    let scanned = b.body(|b| scan(b, forest, &groups, keys).map(|sums| vec![sums]))?;
    Ok(b.branch(are_few, walked, scanned)?[0])
}

/// Leaves of one target.
#[derive(Default)]
struct Group {
    target: usize,
    tests: Vec<Test>,
    leaves: Vec<Leaf>,
}

#[derive(Clone, Copy, Default)]
struct Leaf {
    /// The bits of the tests on its path, and those of them that are set.
    mask: u32,
    outcomes: u32,
    weight: f64,
}

/// A test on a path, and whether the key is above its threshold there.
type Turn = (Test, bool);

/// The groups, unless a walk is quicker.
fn deal(forest: &Forest) -> Option<Vec<Group>> {
    let depths = forest.roots.iter().map(|&root| forest.depths[root]);
    let mut budget = LEAVES_PER_STEP * depths.clone().sum::<usize>();
    if depths.max()? > GROUP {
        return None;
    }
    let (mut groups, mut open) = (Vec::<Group>::new(), FxHashMap::<usize, usize>::default());
    let mut pending: Vec<_> = forest.roots.iter().map(|&root| (root, 0, None)).collect();
    let mut path: Vec<Turn> = Vec::new();
    while let Some((node, depth, turn)) = pending.pop() {
        path.truncate(depth);
        path.extend(turn);
        match &forest.nodes[node] {
            &TreeNode::Branch(test, [low, high]) => {
                pending.extend(
                    [(high, true), (low, false)]
                        .map(|(child, is_above)| (child, path.len(), Some((test, is_above)))),
                );
            }
            TreeNode::Leaf(weights) => {
                budget = budget.checked_sub(weights.len().max(1))?;
                for &(target, weight) in weights.iter().filter(|(_, weight)| *weight != 0.0) {
                    if !open.get(&target).is_some_and(|&at| groups[at].add(&path, weight)) {
                        open.insert(target, groups.len());
                        groups.push(Group { target, ..Group::default() });
                        groups.last_mut()?.add(&path, weight);
                    }
                }
            }
        }
    }
    (!groups.is_empty()).then_some(groups)
}

impl Group {
    /// Takes the leaf at the end of `path`, and says so, if there is room.
    fn add(&mut self, path: &[Turn], weight: f64) -> bool {
        let new = path.iter().filter(|(test, _)| !self.tests.contains(test)).count();
        if self.leaves.len() == GROUP || self.tests.len() + new > GROUP {
            return false;
        }
        let (mut above, mut below) = (0, 0);
        for &(test, is_above) in path {
            let bit = self.tests.iter().position(|&own| own == test).unwrap_or_else(|| {
                self.tests.push(test);
                self.tests.len() - 1
            });
            *(if is_above { &mut above } else { &mut below }) |= 1_u32 << bit;
        }
        // No row takes a path on which one test goes both ways.
        if above & below == 0 {
            self.leaves.push(Leaf { mask: above | below, outcomes: above, weight });
        }
        true
    }
}

fn scan(b: &mut Builder, forest: &Forest, groups: &[Group], keys: Value) -> Result<Value> {
    let [rows, columns] = b.extents(keys)?;
    let blocks = rows.div_ceil(BLOCK);
    let padded_rows = &blocks * BLOCK;
    // A gather stores the keys with each block's rows side by side. The last row fills the last block.
    let (every, last) = (b.iota(I32, padded_rows.clone())?, b.size(I32, &(&rows - 1))?);
    let (row, shape) = (b.min(every, last)?, [blocks.clone(), columns, BLOCK.into()]);
    let row = b.reshape(row, &[blocks, Dim::ONE, BLOCK.into()])?;
    let column = b.positions(I32, &shape, 1)?;
    let keys = b.gather(keys, 0, &[row, column])?;

    // From here the axes are the block, the group, the test or the leaf, and the row.
    let shape = [groups.len().into(), GROUP.into(), Dim::ONE];
    let table = |b: &mut Builder,
                 ty: ScalarType,
                 entry: &dyn Fn(&Group, usize) -> Option<Number>| {
        let places = groups.iter().flat_map(|group| (0..GROUP).map(move |at| (group, at)));
        let entries = list(b, ty, places.map(|(group, at)| entry(group, at).unwrap_or(0.into())))?;
        b.reshape(entries, &shape)
    };
    let columns = table(b, I32, &|group, at| Some((group.tests.get(at)?.column as i64).into()))?;
    let thresholds =
        table(b, forest.key_type(), &|group, at| Some(group.tests.get(at)?.threshold.into()))?;
    let bits = table(b, I32, &|_, at| Some((1_u32 << at).into()))?;
    let masks = table(b, I32, &|group, at| Some(group.leaves.get(at)?.mask.into()))?;
    let paths = table(b, I32, &|group, at| Some(group.leaves.get(at)?.outcomes.into()))?;
    let weights = table(b, forest.float, &|group, at| Some(group.leaves.get(at)?.weight.into()))?;

    let columns = b.squeeze(columns, &[2])?;
    let tested = b.gather(keys, 1, &[columns])?;
    let (is_above, clear) = (b.lt(thresholds, tested)?, b.scalar(I32, 0)?);
    let outcomes = b.select(is_above, bits, clear)?;
    let word = b.reduce(Combine::Sum, outcomes, &[2])?;
    let on_path = b.and(word, masks)?;
    let (is_reached, nothing) = (b.eq(on_path, paths)?, b.scalar(forest.float, 0)?);
    let reached = b.select(is_reached, weights, nothing)?;
    let sums = b.reduce(Combine::Sum, reached, &[2])?;
    let sums = b.squeeze(sums, &[2])?;

    let targets = list(b, I32, groups.iter().map(|group| group.target as i64))?;
    let targets = b.along_axis(targets, 1, 3)?;
    let totals = by_target(b, forest, [sums, targets], Combine::Sum)?;
    let totals = b.swap_axes(totals, 1, 2)?;
    let totals = b.reshape(totals, &[padded_rows, forest.targets.into()])?;
    b.slice(totals, 0, 0, rows)
}
