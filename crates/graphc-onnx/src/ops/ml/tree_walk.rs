//! Evaluates trees by walking them: every row takes one step down every tree at a time, with gathers.
//!
//! A branch's children lie side by side in a table of slots, so a step adds its test's outcome to the
//! first child's place. A leaf leads to itself, and trees of like depth take the same number of steps.

use std::collections::BTreeMap;

use graphc_ir::{Builder, Combine, Constant, MapFn, Result, Value, ensure};
use graphc_tensor::ScalarType::{I32, I64};
use graphc_tensor::{MAX_ELEMENTS, NDArrayDescriptor, memory};

use super::forest::{Forest, TreeNode};
use super::targets::{by_target, neutral};
use super::{list, positions};

/// So many steps fuse into one kernel. Deeper trees repeat them in a loop.
const MOST_UNROLLED: usize = 16;

/// Depths are rounded up to a multiple of this, to trade a few idle steps for fewer kernels.
const DEPTH_STEP: usize = 4;

/// What the leaves that each row reaches combine to, as `[rows, targets]`.
pub fn combine(b: &mut Builder, forest: &Forest, keys: Value, how: Combine) -> Result<Value> {
    let mut by_steps = BTreeMap::<_, Vec<_>>::new();
    for &root in &forest.roots {
        let steps = match forest.depths[root] {
            depth @ ..=MOST_UNROLLED => depth.next_multiple_of(DEPTH_STEP),
            depth => depth.next_power_of_two(),
        };
        by_steps.entry(steps).or_default().push(root);
    }
    let mut total = b.scalar(forest.float, neutral(how))?;
    for roots in by_steps.values() {
        let slots = Slots::new(forest, roots);
        let depth = roots.iter().map(|&root| forest.depths[root]).max().unwrap_or_default();
        let reached = slots.walk(b, keys, roots.len(), depth)?;
        let part = slots.scores(b, reached, how)?;
        let function = match how {
            Combine::Min => MapFn::Min,
            Combine::Max => MapFn::Max,
            _ => MapFn::Add,
        };
        total = b.map(function, &[total, part])?;
    }
    Ok(total)
}

/// Some trees in breadth-first order, roots first.
struct Slots<'a> {
    forest: &'a Forest,
    /// Each slot's node, and the slot of its first child. For a leaf that is its own.
    entries: Vec<(&'a TreeNode, usize)>,
}

impl<'a> Slots<'a> {
    fn new(forest: &'a Forest, roots: &[usize]) -> Self {
        let (mut nodes, mut entries) = (roots.to_vec(), Vec::new());
        let mut first_children = rustc_hash::FxHashMap::default();
        while let Some(&node) = nodes.get(entries.len()) {
            let next = match &forest.nodes[node] {
                TreeNode::Leaf(_) => entries.len(),
                TreeNode::Branch(_, children) => *first_children.entry(node).or_insert_with(|| {
                    nodes.extend(children);
                    nodes.len() - 2
                }),
            };
            entries.push((&forest.nodes[node], next));
        }
        Self { forest, entries }
    }

    /// The slot that each row reaches in each tree.
    fn walk(&self, b: &mut Builder, keys: Value, trees: usize, depth: usize) -> Result<Value> {
        // A word holds a slot's first child above its column, which saves a gather.
        let shift = self.forest.column_count().next_power_of_two().ilog2();
        let ty = if (self.entries.len() as i64) << shift <= MAX_ELEMENTS { I32 } else { I64 };
        let fields = self.entries.iter().map(|&(node, next)| match node {
            TreeNode::Branch(test, _) => ((next << shift | test.column) as i64, test.threshold),
            TreeNode::Leaf(_) => ((next << shift) as i64, self.forest.greatest_key()),
        });
        let (words, thresholds): (Vec<_>, Vec<_>) = fields.unzip();
        let (words, thresholds) =
            (list(b, ty, words)?, list(b, self.forest.key_type(), thresholds)?);
        let descend = |b: &mut Builder, mut slots: Value, steps: usize| -> Result<Value> {
            for _ in 0..steps {
                let word = b.gather(words, 0, &[slots])?;
                let (threshold, column) = (
                    b.gather(thresholds, 0, &[slots])?,
                    b.map_with(MapFn::And, word, (1_i64 << shift) - 1)?,
                );
                let key = b.take_along(keys, 1, column)?;
                let is_above = b.lt(threshold, key)?;
                let (first, second) = (b.map_with(MapFn::Shr, word, shift)?, b.cast(is_above, ty)?);
                slots = b.add(first, second)?;
            }
            Ok(slots)
        };
        let (roots, shape) = (b.iota(ty, trees)?, [b.extent(keys, 0)?, trees.into()]);
        let roots = b.broadcast(roots, &shape)?;
        if depth <= MOST_UNROLLED {
            return descend(b, roots, depth);
        }
        let (rounds, steps) = (depth.div_ceil(DEPTH_STEP), DEPTH_STEP);
        let round = b.fresh_symbol("level", (0, rounds as i64 - 1));
        let body = b.body(|b| -> Result<_> {
            let slots = b.input("slots", NDArrayDescriptor::new(ty, &shape))?;
            Ok(vec![descend(b, slots, steps)?])
        })?;
        Ok(b.repeat(body, &[roots], (round, rounds.into()), None)?[0])
    }

    /// Combines the leaves in the `reached` slots, which are `[rows, trees]`.
    fn scores(&self, b: &mut Builder, reached: Value, how: Combine) -> Result<Value> {
        let Forest { float, targets, .. } = *self.forest;
        let leaves = self.entries.iter().map(|(node, _)| match node {
            TreeNode::Leaf(weights) => &weights[..],
            TreeNode::Branch(..) => &[],
        });
        if leaves.clone().all(|weights| weights.len() <= 1) {
            let only = leaves.map(|weights| weights.first().copied().unwrap_or((0, neutral(how))));
            let (own, weights): (Vec<_>, Vec<_>) = only.unzip();
            let (own, weights) = (positions(b, own)?, list(b, float, weights)?);
            let found = [b.gather(weights, 0, &[reached])?, b.gather(own, 0, &[reached])?];
            return by_target(b, self.forest, found, how);
        }
        let size = self.entries.len().saturating_mul(targets);
        let fits = size <= MAX_ELEMENTS as usize && memory::check(size * size_of::<f64>()).is_ok();
        ensure!(fits, "{} nodes with {targets} targets each are too many", self.entries.len());
        let mut table = vec![neutral(how); size];
        for (row, weights) in table.chunks_mut(targets).zip(leaves) {
            for &(target, weight) in weights {
                row[target] = match how {
                    Combine::Min => row[target].min(weight),
                    Combine::Max => row[target].max(weight),
                    _ => row[target] + weight,
                };
            }
        }
        let table =
            b.constant(Constant::from_numbers(float, [self.entries.len(), targets], table)?)?;
        let rows = b.gather(table, 0, &[reached])?;
        let combined = b.reduce(how, rows, &[1])?;
        b.squeeze(combined, &[1])
    }
}
