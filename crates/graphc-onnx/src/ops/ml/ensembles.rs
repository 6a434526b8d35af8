//! The operators of tree ensembles, whose attributes are read into a [`Forest`].

use graphc_ir::{Builder, Combine, Error, MapFn, Result, Value, ensure};
use graphc_tensor::ScalarType::{F32, F64};
use rustc_hash::FxHashMap;

use super::forest::{Forest, Mode, SourceNode, Split};
use super::scores::{Classes, TRANSFORMS, Transform};
use super::{list, samples, tree_scan, tree_walk};
use crate::Operator;
use crate::import::Node;
use crate::registry::{ML, many, one};

macro_rules! listed_nodes_and {
    ($more:literal) => {
        concat!(
            "base_values base_values_as_tensor nodes_falsenodeids nodes_featureids nodes_hitrates \
             nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes nodes_nodeids \
             nodes_treeids nodes_truenodeids nodes_values nodes_values_as_tensor \
             post_transform=NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT ",
            $more
        )
    };
}

const CLASSIFIER: &str = listed_nodes_and!(
    "class_ids class_nodeids class_treeids class_weights class_weights_as_tensor \
     classlabels_int64s classlabels_strings"
);
const REGRESSOR: &str = listed_nodes_and!(
    "aggregate_function=SUM|AVERAGE|MIN|MAX n_targets target_ids \
     target_nodeids target_treeids target_weights \
     target_weights_as_tensor"
);
const ENSEMBLE: &str = "aggregate_function leaf_targetids leaf_weights membership_values n_targets \
    nodes_falseleafs nodes_falsenodeids nodes_featureids nodes_hitrates \
    nodes_missing_value_tracks_true nodes_modes nodes_splits nodes_trueleafs nodes_truenodeids \
    post_transform tree_roots";

pub const OPERATORS: &[Operator] = &[
    one("TreeEnsemble", ENSEMBLE, ensemble).of(ML),
    many("TreeEnsembleClassifier", CLASSIFIER, classifier).of(ML),
    one("TreeEnsembleRegressor", REGRESSOR, regressor).of(ML),
];

/// This and [`AGGREGATES`] are in the order of the numbers that `TreeEnsemble` gives them.
const MODES: [(&str, Mode); 7] = [
    ("BRANCH_LEQ", Mode::AtMost),
    ("BRANCH_LT", Mode::Below),
    ("BRANCH_GTE", Mode::AtLeast),
    ("BRANCH_GT", Mode::Above),
    ("BRANCH_EQ", Mode::Among),
    ("BRANCH_NEQ", Mode::Unlike),
    ("BRANCH_MEMBER", Mode::Among),
];
const MEMBER: i64 = 6;

const AGGREGATES: [(&str, Aggregate); 4] = [
    ("AVERAGE", Aggregate::Mean),
    ("SUM", Aggregate::Of(Combine::Sum)),
    ("MIN", Aggregate::Of(Combine::Min)),
    ("MAX", Aggregate::Of(Combine::Max)),
];

#[derive(Clone, Copy)]
enum Aggregate {
    Mean,
    Of(Combine),
}

/// Trees as a file lists them, which may be damaged.
struct Source {
    nodes: Vec<SourceNode>,
    roots: Vec<usize>,
}

fn classifier(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let (classes, transform) = (Classes::of(n, "classlabels_int64s")?, Transform::of(n)?);
    let (source, mut base) = (listed_nodes(n, "class")?, reals(n, "base_values")?);
    // Two classes may share one score, which is the second's although its leaves name the first.
    let is_one_score = classes.count() == 2 && ints(n, "class_ids")?.iter().all(|&id| id == 0);
    let targets = if is_one_score { 1 } else { classes.count() };
    if is_one_score {
        base.truncate(1);
    }
    let scores = evaluate(b, n, &source, Aggregate::Of(Combine::Sum), targets)?;
    let scores = add_base(b, scores, base)?;
    let (labels, results) = if is_one_score {
        let are_shares = transform != Transform::Logistic
            && reals(n, "class_weights")?.iter().all(|&weight| weight >= 0.0);
        let labels = classes.decide(b, scores, if are_shares { 0.5 } else { 0.0 })?;
        (labels, transform.apply_to_pair(b, scores, are_shares)?)
    } else {
        (classes.best(b, scores)?, transform.apply(b, scores)?)
    };
    Ok(vec![labels, b.cast(results, F32)?])
}

fn regressor(b: &mut Builder, n: &Node) -> Result<Value> {
    let [mean, sum, least, most] = AGGREGATES;
    let aggregate = n.choice("aggregate_function", &[sum, mean, least, most])?;
    let (source, targets) = (listed_nodes(n, "target")?, n.count("n_targets")?.unwrap_or(1));
    let scores = evaluate(b, n, &source, aggregate, targets)?;
    let scores = add_base(b, scores, reals(n, "base_values")?)?;
    let results = Transform::of(n)?.apply(b, scores)?;
    b.cast(results, F32)
}

fn ensemble(b: &mut Builder, n: &Node) -> Result<Value> {
    let aggregate = numbered(&AGGREGATES, "aggregate_function", n.int("aggregate_function", 1)?)?;
    let transform = numbered(&TRANSFORMS, "post_transform", n.int("post_transform", 0)?)?;
    let (source, targets) = (indexed_nodes(n)?, n.required("n_targets", Node::count)?);
    let scores = evaluate(b, n, &source, aggregate, targets)?;
    let results = transform.apply(b, scores)?;
    b.convert(results, b.scalar_type(n.input(0)?))
}

/// The scores, `[rows, targets]`, in `f64` if the input is that and else in `f32`.
fn evaluate(
    b: &mut Builder,
    n: &Node,
    source: &Source,
    aggregate: Aggregate,
    targets: usize,
) -> Result<Value> {
    let x = samples(b, n)?;
    let ty = if b.scalar_type(x) == F64 { F64 } else { F32 };
    let (x, forest) = (b.cast(x, ty)?, Forest::new(&source.nodes, &source.roots, targets, ty)?);
    let keys = forest.keys(b, x)?;
    match aggregate {
        Aggregate::Of(Combine::Sum) => tree_scan::sum(b, &forest, keys),
        Aggregate::Mean => {
            let sums = tree_scan::sum(b, &forest, keys)?;
            b.map_with(MapFn::Div, sums, source.roots.len() as f64)
        }
        Aggregate::Of(extreme) => {
            let extremes = tree_walk::combine(b, &forest, keys, extreme)?;
            let is_unscored = b.map_with(MapFn::Eq, extremes, super::targets::neutral(extreme))?;
            let zero = b.scalar(ty, 0)?;
            b.select(is_unscored, zero, extremes)
        }
    }
}

fn add_base(b: &mut Builder, scores: Value, mut base: Vec<f64>) -> Result<Value> {
    let targets = b.extent(scores, 1)?.as_size().unwrap_or_default();
    ensure!(base.len() <= targets, "there are {} base values for {targets} scores", base.len());
    base.resize(targets, 0.0);
    let base = list(b, b.scalar_type(scores), base)?;
    b.add(scores, base)
}

/// The older operators name a node by the ids of its tree and of itself, and list leaves among the
/// nodes. A tree's first node is its root. The attributes of the leaves start with `leaves`.
fn listed_nodes(n: &Node, leaves: &str) -> Result<Source> {
    n.ignore("nodes_hitrates nodes_hitrates_as_tensor");
    let (modes, values) = (n.required("nodes_modes", Node::texts)?, reals(n, "nodes_values")?);
    let column = |name: &str| ints_for(n, &format!("nodes_{name}"), modes.len());
    let (trees, ids, features) = (column("treeids")?, column("nodeids")?, column("featureids")?);
    let (children, missing) =
        ([column("truenodeids")?, column("falsenodeids")?], tracks(n, modes.len())?);
    ensure!(values.len() == modes.len(), "`nodes_values` needs an entry for each node");
    let (mut places, mut roots) = (FxHashMap::default(), FxHashMap::default());
    for (place, (&tree, &id)) in trees.iter().zip(&ids).enumerate() {
        ensure!(places.insert((tree, id), place).is_none(), "tree {tree} has two nodes {id}");
        roots.entry(tree).or_insert(place);
    }
    let find = |tree: i64, id: i64| {
        let absent = || Error::invalid(format!("tree {tree} has no node {id}"));
        places.get(&(tree, id)).copied().ok_or_else(absent)
    };
    let node = |(at, word): (usize, &String)| {
        if word == "LEAF" {
            return Ok(SourceNode::Leaf(Vec::new()));
        }
        let mode = MODES[..MEMBER as usize].iter().find(|(known, _)| known == word);
        let (_, mode) =
            *mode.ok_or_else(|| Error::invalid(format!("`{word}` is no node's mode")))?;
        Ok(SourceNode::Split(Split {
            feature: index("feature", features[at])?,
            mode,
            values: vec![values[at]],
            takes_missing: missing[at] != 0,
            children: [find(trees[at], children[0][at])?, find(trees[at], children[1][at])?],
        }))
    };
    let mut nodes = modes.iter().enumerate().map(node).collect::<Result<Vec<_>>>()?;

    let weights = reals(n, &format!("{leaves}_weights"))?;
    let column = |name: &str| ints_for(n, &format!("{leaves}_{name}"), weights.len());
    let (trees, ids, targets) = (column("treeids")?, column("nodeids")?, column("ids")?);
    for (at, &weight) in weights.iter().enumerate() {
        // Old exporters give weights to inner nodes too, which count for nothing.
        if let SourceNode::Leaf(scores) = &mut nodes[find(trees[at], ids[at])?] {
            scores.push((index("target", targets[at])?, weight));
        }
    }
    let mut roots: Vec<_> = roots.into_values().collect();
    roots.sort_unstable();
    Ok(Source { nodes, roots })
}

/// `TreeEnsemble` has one list of splits and one of leaves, and names each by its position.
fn indexed_nodes(n: &Node) -> Result<Source> {
    n.ignore("nodes_hitrates");
    let tensor = |name| -> Result<Vec<f64>> {
        Ok(n.tensor(name)?.iter().flat_map(|all| all.numbers()).map(|x| x.to_f64()).collect())
    };
    let (modes, values, weights) =
        (tensor("nodes_modes")?, tensor("nodes_splits")?, tensor("leaf_weights")?);
    let (count, members) = (modes.len(), tensor("membership_values")?);
    let column = |name: &str| ints_for(n, &format!("nodes_{name}"), count);
    let (features, missing) = (column("featureids")?, tracks(n, count)?);
    let yes = (column("truenodeids")?, column("trueleafs")?);
    let no = (column("falsenodeids")?, column("falseleafs")?);
    ensure!(values.len() == count, "`nodes_splits` needs an entry for each node");
    let place = |id: i64, is_leaf: bool| {
        let (kind, first, limit) =
            if is_leaf { ("leaf", count, weights.len()) } else { ("node", 0, count) };
        ensure!((0..limit as i64).contains(&id), "there is no {kind} {id}");
        Ok(first + id as usize)
    };
    let (mut sets, mut nodes) = (members.split_inclusive(|value| value.is_nan()), Vec::new());
    for (at, mode) in modes.iter().map(|&mode| mode as i64).enumerate() {
        let values = if mode == MEMBER { sets.next() } else { Some(&values[at..=at]) };
        nodes.push(SourceNode::Split(Split {
            feature: index("feature", features[at])?,
            mode: numbered(&MODES, "nodes_modes", mode)?,
            values: values
                .ok_or_else(|| Error::invalid("`membership_values` has too few sets"))?
                .into(),
            takes_missing: missing[at] != 0,
            children: [place(yes.0[at], yes.1[at] != 0)?, place(no.0[at], no.1[at] != 0)?],
        }));
    }
    for (target, &weight) in ints_for(n, "leaf_targetids", weights.len())?.into_iter().zip(&weights)
    {
        nodes.push(SourceNode::Leaf(vec![(index("target", target)?, weight)]));
    }
    let roots = ints(n, "tree_roots")?.into_iter().map(|root| place(root, false));
    Ok(Source { nodes, roots: roots.collect::<Result<_>>()? })
}

/// The floats of an attribute, or of its twin that is a tensor.
fn reals(n: &Node, name: &str) -> Result<Vec<f64>> {
    let floats = n.floats(name)?.unwrap_or_default();
    let tensor = n.tensor(&format!("{name}_as_tensor"))?;
    Ok(tensor.map_or(floats, |tensor| tensor.numbers().map(|x| x.to_f64()).collect()))
}

fn ints(n: &Node, name: &str) -> Result<Vec<i64>> {
    n.required(name, Node::ints)
}

fn ints_for(n: &Node, name: &str, count: usize) -> Result<Vec<i64>> {
    let all = ints(n, name)?;
    ensure!(all.len() == count, "`{name}` needs {count} entries, and has {}", all.len());
    Ok(all)
}

/// For each node, whether a missing value takes its true branch.
fn tracks(n: &Node, count: usize) -> Result<Vec<i64>> {
    let mut all = n.ints("nodes_missing_value_tracks_true")?.unwrap_or_default();
    all.resize(count, 0);
    Ok(all)
}

fn index(kind: &str, id: i64) -> Result<usize> {
    let index = i32::try_from(id).ok().and_then(|id| id.try_into().ok());
    index.ok_or_else(|| Error::invalid(format!("there is no {kind} {id}")))
}

fn numbered<T: Copy>(choices: &[(&str, T)], name: &str, number: i64) -> Result<T> {
    let chosen = usize::try_from(number).ok().and_then(|at| choices.get(at));
    chosen
        .map(|choice| choice.1)
        .ok_or_else(|| Error::invalid(format!("`{name}` can't be {number}")))
}
