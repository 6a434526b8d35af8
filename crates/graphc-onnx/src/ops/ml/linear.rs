//! Linear models and support vector machines.

use graphc_ir::{Builder, Combine, MapFn, Result, Value, ensure};
use graphc_tensor::ScalarType::{F32, I32};

use super::coupling::class_probabilities;
use super::scores::{Classes, Transform};
use super::{float_samples, list, matrix, positions};
use crate::Operator;
use crate::import::Node;
use crate::registry::{ML, many, one};

const CLASSIFIER: &str = "classlabels_ints classlabels_strings coefficients intercepts multi_class \
    post_transform=NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT";
const REGRESSOR: &str = "coefficients intercepts \
    post_transform=NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT targets";
const SVM_CLASSIFIER: &str = "classlabels_ints classlabels_strings coefficients kernel_params \
    kernel_type=LINEAR|POLY|RBF|SIGMOID post_transform=NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT \
    prob_a prob_b rho support_vectors vectors_per_class";
const SVM_REGRESSOR: &str = "coefficients kernel_params kernel_type=LINEAR|POLY|RBF|SIGMOID \
    n_supports one_class post_transform=NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT rho \
    support_vectors";

pub const OPERATORS: &[Operator] = &[
    many("LinearClassifier", CLASSIFIER, linear_classifier).of(ML),
    one("LinearRegressor", REGRESSOR, linear_regressor).of(ML),
    many("SVMClassifier", SVM_CLASSIFIER, svm_classifier).of(ML),
    one("SVMRegressor", SVM_REGRESSOR, svm_regressor).of(ML),
];

fn linear_classifier(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    n.ignore("multi_class");
    let (classes, transform) = (Classes::of(n, "classlabels_ints")?, Transform::of(n)?);
    let columns = n.floats("intercepts")?.map_or(classes.count(), |all| all.len());
    let scores = linear_scores(b, n, "intercepts", columns)?;
    Ok(match (columns, classes.count()) {
        (1, 2) => vec![classes.decide(b, scores, 0.0)?, transform.apply_to_pair(b, scores, true)?],
        _ => vec![classes.best(b, scores)?, transform.apply(b, scores)?],
    })
}

fn linear_regressor(b: &mut Builder, n: &Node) -> Result<Value> {
    let scores = linear_scores(b, n, "intercepts", n.count("targets")?.unwrap_or(1))?;
    Transform::of(n)?.apply(b, scores)
}

fn linear_scores(b: &mut Builder, n: &Node, offsets: &str, columns: usize) -> Result<Value> {
    let (x, weights) = (float_samples(b, n)?, matrix(b, n, "coefficients", columns)?);
    let products = b.project(x, weights)?;
    offset(b, n, offsets, products)
}

/// `scores` plus the floats of an attribute, which has one for each column or one for all.
fn offset(b: &mut Builder, n: &Node, attribute: &str, scores: Value) -> Result<Value> {
    let Some(offsets) = n.floats(attribute)?.filter(|all| !all.is_empty()) else {
        return Ok(scores);
    };
    let offsets = list(b, F32, offsets)?;
    let offsets = b.broadcast(offsets, &b.shape(scores))?;
    b.add(scores, offsets)
}

fn svm_regressor(b: &mut Builder, n: &Node) -> Result<Value> {
    let mut scores = match usize::try_from(n.int("n_supports", 0)?) {
        Ok(count @ 1..) => {
            let (kernels, weights) = (kernels(b, n, count)?, matrix(b, n, "coefficients", 1)?);
            let products = b.project(kernels, weights)?;
            offset(b, n, "rho", products)?
        }
        _ => {
            n.ignore("kernel_params kernel_type support_vectors");
            linear_scores(b, n, "rho", 1)?
        }
    };
    if n.flag("one_class", false)? {
        let (zero, inside, outside) = (b.scalar(F32, 0)?, b.scalar(F32, 1)?, b.scalar(F32, -1)?);
        let is_inside = b.lt(zero, scores)?;
        scores = b.select(is_inside, inside, outside)?;
    }
    Transform::of(n)?.apply(b, scores)
}

/// As in LIBSVM, each pair of classes has a score, which votes for the first if it is positive.
fn svm_classifier(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let (classes, transform) = (Classes::of(n, "classlabels_ints")?, Transform::of(n)?);
    let (count, sizes) = (classes.count(), n.ints("vectors_per_class")?.unwrap_or_default());
    if sizes.iter().all(|&size| size == 0) {
        n.ignore("kernel_params kernel_type support_vectors prob_a prob_b");
        let scores = linear_scores(b, n, "rho", count)?;
        return Ok(vec![classes.best(b, scores)?, transform.apply(b, scores)?]);
    }
    let sizes: Vec<_> = sizes.into_iter().filter_map(|size| u32::try_from(size).ok()).collect();
    ensure!(count > 1 && sizes.len() == count, "`vectors_per_class` needs a count for each class");
    let pair_count = count * (count - 1) / 2;
    let offsets = n.required("rho", Node::floats)?.len();
    ensure!(offsets == pair_count, "{count} classes need {pair_count} `rho`, not {offsets}");
    let scores = pair_scores(b, n, &sizes)?;

    let zero = b.scalar(F32, 0)?;
    let first_wins = b.lt(zero, scores)?;
    let first_wins = b.cast(first_wins, F32)?;
    let wins = tournament(b, first_wins, count)?;
    let votes = b.reduce(Combine::Sum, wins, &[2])?;
    let votes = b.squeeze(votes, &[2])?;
    let results = match n.floats("prob_a")?.filter(|all| !all.is_empty()) {
        Some(slopes) => {
            let slopes = list(b, F32, slopes)?;
            let sloped = b.mul(scores, slopes)?;
            let logits = offset(b, n, "prob_b", sloped)?;
            let logits = b.neg(logits)?;
            let first_wins = b.sigmoid(logits)?;
            let first_wins = b.clamp(first_wins, LEAST_CHANCE, 1.0 - LEAST_CHANCE)?;
            let chances = tournament(b, first_wins, count)?;
            let probabilities = class_probabilities(b, chances, count)?;
            transform.apply(b, probabilities)?
        }
        None if count == 2 => transform.apply_to_pair(b, scores, false)?,
        None => transform.apply(b, scores)?,
    };
    n.ignore("prob_b");
    Ok(vec![classes.best(b, votes)?, results])
}

/// LIBSVM's bound on the chance that one class beats another.
const LEAST_CHANCE: f64 = 1e-7;

/// The pairs of classes, in the order of their scores.
fn pairs(count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count).flat_map(move |first| (first + 1..count).map(move |second| (first, second)))
}

/// A class's support vectors have a row of coefficients against each other class.
fn pair_scores(b: &mut Builder, n: &Node, sizes: &[u32]) -> Result<Value> {
    let (total, others) = (sizes.iter().map(|&size| size as usize).sum(), sizes.len() - 1);
    let (kernels, weights) = (kernels(b, n, total)?, matrix(b, n, "coefficients", others)?);
    ensure!(
        b.extent(weights, 1)? == total as i64,
        "each support vector needs {others} coefficients"
    );
    let (mut start, mut parts) = (0, Vec::new());
    for size in sizes.iter().map(|&size| size as usize) {
        let own = (b.slice(kernels, 1, start, size)?, b.slice(weights, 1, start, size)?);
        parts.push(b.project(own.0, own.1)?);
        start += size;
    }
    let halves = b.concat(&parts, 1)?;
    let firsts =
        positions(b, pairs(sizes.len()).map(|(first, second)| first * others + second - 1))?;
    let seconds = positions(b, pairs(sizes.len()).map(|(first, second)| second * others + first))?;
    let (firsts, seconds) = (b.take(halves, 1, firsts)?, b.take(halves, 1, seconds)?);
    let sums = b.add(firsts, seconds)?;
    offset(b, n, "rho", sums)
}

/// From the share that each pair's first class takes, `[rows, class, opponent]` with a diagonal of 0.
fn tournament(b: &mut Builder, shares: Value, count: usize) -> Result<Value> {
    let mut pair_of = vec![0; count * count];
    for (pair, (first, second)) in pairs(count).enumerate() {
        (pair_of[first * count + second], pair_of[second * count + first]) = (pair, pair);
    }
    let (square, pair_of) = ([count.into(), count.into()], positions(b, pair_of)?);
    let pair_of = b.reshape(pair_of, &square)?;
    let shares = b.gather(shares, 1, &[pair_of])?;
    let (class, opponent) = (b.positions(I32, &square, 0)?, b.positions(I32, &square, 1)?);
    let (is_first, is_alone) = (b.lt(class, opponent)?, b.eq(class, opponent)?);
    let (rest, zero) = (b.affine(shares, -1.0, 1.0)?, b.scalar(F32, 0)?);
    let own = b.select(is_first, shares, rest)?;
    b.select(is_alone, zero, own)
}

#[derive(Clone, Copy)]
enum Kernel {
    Linear,
    Polynomial,
    Radial,
    Sigmoid,
}

/// The kernel function of each sample and each of the `count` support vectors.
fn kernels(b: &mut Builder, n: &Node, count: usize) -> Result<Value> {
    let (x, vectors) = (float_samples(b, n)?, matrix(b, n, "support_vectors", count)?);
    let parameters = n.floats("kernel_params")?.unwrap_or_default();
    let [gamma, offset, degree] = [0, 1, 2].map(|at| parameters.get(at).copied().unwrap_or(0.0));
    let products = b.project(x, vectors)?;
    let shifted = b.affine(products, gamma, offset)?;
    let kernels = [
        ("LINEAR", Kernel::Linear),
        ("POLY", Kernel::Polynomial),
        ("RBF", Kernel::Radial),
        ("SIGMOID", Kernel::Sigmoid),
    ];
    match n.choice("kernel_type", &kernels)? {
        Kernel::Linear => Ok(products),
        Kernel::Polynomial => b.map_with(MapFn::Pow, shifted, degree),
        Kernel::Sigmoid => b.tanh(shifted),
        // From the products, the distances of features with a large offset would cancel.
        Kernel::Radial => {
            let x = b.unsqueeze(x, &[1])?;
            let differences = b.sub(x, vectors)?;
            let squares = b.mul(differences, differences)?;
            let distances = b.reduce(Combine::Sum, squares, &[2])?;
            let distances = b.squeeze(distances, &[2])?;
            let exponents = b.scale(distances, -gamma)?;
            b.exp(exponents)
        }
    }
}
