//! Decision trees with one kind of test: whether an integer key exceeds a threshold.
//!
//! A feature's key is ordered as its float is. A missing value's key is the least or the greatest, so
//! a feature has up to two columns of keys, and each test picks the one that sends NaN its way. A set
//! of categories becomes a search among its members.

use std::hash::{Hash, Hasher};

use graphc_ir::{Builder, MapFn, Relation, Result, Value, ensure};
use graphc_tensor::{Dim, ScalarType};
use rustc_hash::{FxHashMap, FxHasher};

use super::{list, positions};

/// Exporters write a set as a chain of tests for equality. This many are joined into one search, which
/// bounds the time to join them.
const MOST_JOINED: usize = 64;

/// A node as a file gives it.
pub enum SourceNode {
    Split(Split),
    /// Weights, each with its target.
    Leaf(Vec<(usize, f64)>),
}

pub struct Split {
    pub feature: usize,
    pub mode: Mode,
    /// One value, or the members of a set.
    pub values: Vec<f64>,
    /// Whether the test holds for NaN, whatever the mode.
    pub takes_missing: bool,
    /// The positions of the nodes for when the test holds, and for when it doesn't.
    pub children: [usize; 2],
}

/// How a feature compares with a split's values, if its test holds.
#[derive(Clone, Copy)]
pub enum Mode {
    AtMost,
    Below,
    AtLeast,
    Above,
    Among,
    Unlike,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Test {
    pub column: usize,
    pub threshold: i64,
}

#[derive(Clone, PartialEq)]
pub enum TreeNode {
    /// The second child is for a key above the threshold.
    Branch(Test, [usize; 2]),
    Leaf(Vec<(usize, f64)>),
}

/// Equal subtrees are stored once, and a node's children come before it.
pub struct Forest {
    pub nodes: Vec<TreeNode>,
    /// For each node, the most tests on a way from it to a leaf.
    pub depths: Vec<usize>,
    pub roots: Vec<usize>,
    pub targets: usize,
    /// `f32` or `f64`, for the features and the scores.
    pub float: ScalarType,
    /// Each column's feature, and whether NaN is its greatest key.
    columns: Vec<(usize, bool)>,
    /// The greatest feature that the file names, even in a test that has been dropped.
    last_feature: Option<usize>,
}

/// A test of a feature against a set of keys.
#[derive(Clone)]
struct Membership {
    feature: usize,
    keys: Vec<i64>,
    takes_missing: bool,
    children: [usize; 2],
}

struct Lowering {
    forest: Forest,
    /// The first node with each hash.
    known: FxHashMap<u64, usize>,
    columns: FxHashMap<(usize, bool), usize>,
    /// What each search was made from, by its first node.
    searches: FxHashMap<usize, Membership>,
}

impl Forest {
    /// Refuses a cycle, and a target out of range. Children and roots must be in range.
    pub fn new(
        source: &[SourceNode],
        roots: &[usize],
        targets: usize,
        float: ScalarType,
    ) -> Result<Self> {
        ensure!(!roots.is_empty(), "there are no trees");
        let (nodes, depths, columns) = Default::default();
        let forest =
            Self { nodes, depths, roots: Vec::new(), targets, float, columns, last_feature: None };
        let (known, columns, searches) = Default::default();
        let mut lowering = Lowering { forest, known, columns, searches };
        let (mut lowered, mut is_entered) = (vec![None; source.len()], vec![false; source.len()]);
        let mut path = Vec::new();
        for start in 0..source.len() {
            path.push(start);
            while let Some(&at) = path.last() {
                is_entered[at] = true;
                let node = match (&source[at], lowered[at]) {
                    (_, Some(node)) => node,
                    (SourceNode::Leaf(weights), _) => lowering.leaf(weights)?,
                    (SourceNode::Split(split), _) => {
                        match split.children.map(|child| lowered[child].ok_or(child)) {
                            [Ok(yes), Ok(no)] => lowering.split(split, [yes, no]),
                            [Err(child), _] | [_, Err(child)] => {
                                ensure!(
                                    !is_entered[child],
                                    "a tree has a cycle through entry {child} of the nodes"
                                );
                                path.push(child);
                                continue;
                            }
                        }
                    }
                };
                lowered[at] = Some(node);
                path.pop();
            }
        }
        Ok(Self {
            roots: roots.iter().filter_map(|&root| lowered[root]).collect(),
            ..lowering.forest
        })
    }

    pub fn key_type(&self) -> ScalarType {
        if self.float == ScalarType::F64 { ScalarType::I64 } else { ScalarType::I32 }
    }

    /// No key exceeds this.
    pub fn greatest_key(&self) -> i64 {
        self.key_type().integer_range().1 as i64
    }

    pub fn column_count(&self) -> usize {
        self.columns.len().max(1)
    }

    /// The keys of the samples `x`, as `[rows, columns]`.
    pub fn keys(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let ([rows, width], ty) = (b.extents(x)?, self.key_type());
        if let Some(last) = self.last_feature {
            let why = format!("a tree reads feature {last}, which the input lacks");
            b.require((last + 1).into(), Relation::AtMost, width, &why)?;
        }
        if self.columns.is_empty() {
            return b.filled(ty, &[rows, Dim::ONE], 0);
        }
        let features = positions(b, self.columns.iter().map(|column| column.0))?;
        let x = b.take(x, 1, features)?;
        let bits = b.map(MapFn::Bitcast(ty), &[x])?;
        let magnitudes = b.map_with(MapFn::And, bits, self.greatest_key())?;
        let (is_negative, negated) = (b.map_with(MapFn::Lt, bits, 0)?, b.neg(magnitudes)?);
        let (keys, is_missing) = (b.select(is_negative, negated, magnitudes)?, b.ne(x, x)?);
        let signs = self.columns.iter().map(|&(_, is_high)| if is_high { 1 } else { -1 });
        let missing = list(b, ty, signs.map(|sign| sign * self.greatest_key()))?;
        b.select(is_missing, missing, keys)
    }

    /// The greatest key whose float is at most `value`, which is not NaN, and whether it equals that.
    fn key_below(&self, value: f64) -> (i64, bool) {
        let (nearest, magnitude) = match self.float {
            ScalarType::F64 => (value, value.abs().to_bits() as i64),
            _ => ((value as f32).into(), (value as f32).abs().to_bits().into()),
        };
        let key = if nearest < 0.0 { -magnitude } else { magnitude };
        (key - i64::from(nearest > value), nearest == value)
    }
}

impl Lowering {
    fn leaf(&mut self, weights: &[(usize, f64)]) -> Result<usize> {
        for &(target, _) in weights {
            ensure!(
                target < self.forest.targets,
                "a leaf scores target {target}, of {}",
                self.forest.targets
            );
        }
        Ok(self.intern(TreeNode::Leaf(weights.to_vec())))
    }

    fn split(&mut self, split: &Split, [yes, no]: [usize; 2]) -> usize {
        let Split { feature, mode, takes_missing, .. } = *split;
        self.forest.last_feature = self.forest.last_feature.max(Some(feature));
        let numbers = split.values.iter().filter(|value| !value.is_nan());
        let below: Vec<_> = numbers.map(|&value| self.forest.key_below(value)).collect();
        let keys = below.iter().filter(|(_, is_exact)| *is_exact).map(|(key, _)| *key).collect();
        let among = Membership { feature, keys, takes_missing, children: [yes, no] };
        let (threshold, holds_above) = match (mode, &below[..]) {
            (Mode::Unlike, _) => {
                return self.search(Membership {
                    takes_missing: false,
                    children: [no, yes],
                    ..among
                });
            }
            (Mode::Among, _) | (_, []) => return self.search(among),
            (Mode::AtMost, &[(key, _), ..]) => (key, false),
            (Mode::Above, &[(key, _), ..]) => (key, true),
            (Mode::Below, &[(key, is_exact), ..]) => (key - i64::from(is_exact), false),
            (Mode::AtLeast, &[(key, is_exact), ..]) => (key - i64::from(is_exact), true),
        };
        let children = if holds_above { [no, yes] } else { [yes, no] };
        self.branch((feature, takes_missing == holds_above), threshold, children)
    }

    /// A balanced tree over the edges of the set's runs of keys.
    fn search(&mut self, mut set: Membership) -> usize {
        if let Some(rest) = self.searches.get(&set.children[1])
            && (rest.feature, rest.children[0]) == (set.feature, set.children[0])
            && rest.keys.len() < MOST_JOINED
        {
            set.keys.extend(&rest.keys);
            (set.children, set.takes_missing) =
                (rest.children, set.takes_missing || rest.takes_missing);
        }
        set.keys.sort_unstable();
        set.keys.dedup();
        let missing = set.takes_missing.then_some(self.forest.greatest_key() - 1);
        let edges: Vec<_> =
            set.keys.iter().flat_map(|&key| [key - 1, key]).chain(missing).collect();
        let root = self.bisect(&set, &edges, 0..edges.len());
        if !set.children.contains(&root) {
            self.searches.insert(root, set);
        }
        root
    }

    /// A key is in the set if it exceeds an odd number of edges, and it does exceed those before `open`.
    fn bisect(&mut self, set: &Membership, edges: &[i64], open: std::ops::Range<usize>) -> usize {
        if open.is_empty() {
            return set.children[1 - open.start % 2];
        }
        let middle = open.start.midpoint(open.end);
        let children =
            [open.start..middle, middle + 1..open.end].map(|half| self.bisect(set, edges, half));
        self.branch((set.feature, true), edges[middle], children)
    }

    fn branch(&mut self, column: (usize, bool), threshold: i64, children: [usize; 2]) -> usize {
        if children[0] == children[1] {
            return children[0];
        }
        let column = *self.columns.entry(column).or_insert_with(|| {
            self.forest.columns.push(column);
            self.forest.columns.len() - 1
        });
        self.intern(TreeNode::Branch(Test { column, threshold }, children))
    }

    fn intern(&mut self, node: TreeNode) -> usize {
        let (Forest { nodes, depths, .. }, mut hasher) = (&mut self.forest, FxHasher::default());
        let depth = match &node {
            TreeNode::Branch(test, children) => {
                (test, children).hash(&mut hasher);
                1 + depths[children[0]].max(depths[children[1]])
            }
            TreeNode::Leaf(weights) => {
                weights.iter().for_each(|(target, x)| (target, x.to_bits()).hash(&mut hasher));
                0
            }
        };
        let first = *self.known.entry(hasher.finish()).or_insert(nodes.len());
        if nodes.get(first) == Some(&node) {
            return first;
        }
        nodes.push(node);
        depths.push(depth);
        nodes.len() - 1
    }
}
