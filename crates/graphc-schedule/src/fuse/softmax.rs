//! Finds softmaxes, and those among them that can run over a row a block at a time, as in attention.

use graphc_ir::{Combine, MapFn};
use graphc_tensor::{Dim, ScalarType, Symbol};

use crate::fused::{Access, Expr, ExprId, Kernel, Nest, RunningSoftmax, SoftmaxWeights, extent};

/// The keys in a block. Each block rescales the results so far, which takes about 1% of the time at
/// this length.
const KEY_BLOCK: usize = 256;

/// With a mask, blocks are shorter, as those on its edge are computed whole.
const MASKED_KEY_BLOCK: usize = 128;

/// Marks the nests that give a softmax its weights, and the kernel if it can take keys in blocks.
pub(super) fn mark(kernel: &mut Kernel) {
    for position in 1..kernel.nests.len() {
        let is_softmax = scores_of(&kernel.nests[position - 1], &kernel.nests[position]).is_some();
        kernel.nests[position].softmax_weights = is_softmax.then_some(SoftmaxWeights::Exact);
    }
    if let Some(softmax) = attention(kernel) {
        let weights = kernel.nests.len() - 4;
        kernel.nests[weights].softmax_weights = Some(SoftmaxWeights::Normal);
        let may_be_long = extent(&softmax.keys).bounds().1 > softmax.block as i64;
        kernel.softmax = may_be_long.then_some(softmax);
    }
}

/// The scores, if one nest finds the peak of each of their rows, and the other `exp(score - peak)`.
fn scores_of<'a>(peak: &Nest, weights: &'a Nest) -> Option<&'a Access> {
    let (largest, keys, body) = reduction(peak, Combine::Max)?;
    let [shifted] = operands(weights, result(weights), MapFn::Exp)?;
    let [score, shift] = operands(weights, shifted, MapFn::Sub)?;
    let Expr::Load(scores) = &weights.exprs[score.0].0 else { return None };
    let suits = [peak, weights].into_iter().all(is_simple)
        && weights.axes == [&peak.axes[..], std::slice::from_ref(keys)].concat()
        && is_load(peak, body, scores)
        && is_peak(peak, largest)
        && is_load(weights, shift, to(peak));
    suits.then_some(scores)
}

/// Recognises `output = Σ softmax(scores) · values`, where nothing but the output is stored whole.
fn attention(kernel: &Kernel) -> Option<RunningSoftmax> {
    let (scoring, [peak, weights, total, shares, output]) = kernel.nests.split_last_chunk()?;
    let (rows, keys) = (&weights.axes[..kernel.shared], weights.axes.get(kernel.shared)?);
    let is_scratch =
        |nest: &Nest| nest.stores.iter().all(|(to, _)| kernel.locals.contains(&to.value));
    let is_by_key = |nest: &Nest| nest.axes == [rows, std::slice::from_ref(keys)].concat();
    let suits = scoring.iter().chain([weights, shares]).all(is_by_key)
        && [peak, total].iter().all(|nest| nest.axes == rows)
        && scoring.iter().chain([peak, weights, total, shares]).all(is_scratch)
        && scoring.iter().all(|nest| reads_own_elements(kernel, nest))
        && [peak, weights, total, shares, output].iter().all(|nest| is_simple(nest));
    let scores = &scoring.last().filter(|_| suits)?.stores.last()?.0;

    let (_, summed, weight) = reduction(total, Combine::Sum)?;
    let is_softmax = scores_of(peak, weights) == Some(scores)
        && summed == keys
        && is_load(total, weight, to(weights))
        && local_loads(kernel, total).count() == 1;
    let (share, zeroes_nan) = without_nan_test(shares);
    let factors = operands(shares, share, MapFn::Mul).or(operands(shares, share, MapFn::Div));
    let [weight, divisor] = factors.filter(|_| is_softmax)?;
    let is_normalised = is_load(shares, weight, to(weights)) && is_load(shares, divisor, to(total));

    let (_, output_keys, term) = reduction(output, Combine::Sum)?;
    let factors: [_; 2] = operands(output, term, MapFn::Mul)?;
    let at_output_key =
        |position: &Dim| position.substitute(&|x| (x == keys).then(|| output_keys.into()));
    let share_read =
        Access { index: to(shares).index.iter().map(at_output_key).collect(), ..*to(shares) };
    let reads_shares_once = factors.iter().filter(|&&x| is_load(output, x, &share_read)).count()
        == 1
        && local_loads(kernel, output).count() == 1;

    let is_masked =
        scoring.last()?.exprs.iter().any(|(x, _)| matches!(x, Expr::Map(MapFn::Select, _)));
    let block = if is_masked { MASKED_KEY_BLOCK } else { KEY_BLOCK };
    let is_single = weights.exprs[result(weights).0].1 == ScalarType::F32;
    (is_normalised && reads_shares_once && is_single).then(|| RunningSoftmax {
        keys: keys.clone(),
        block,
        share,
        zeroes_nan,
    })
}

fn is_simple(nest: &Nest) -> bool {
    nest.stores.len() == 1 && nest.lookups.is_empty()
}

/// Where a nest with one store stores, and what.
fn to(nest: &Nest) -> &Access {
    &nest.stores[0].0
}

fn result(nest: &Nest) -> ExprId {
    nest.stores[0].1
}

fn local_loads<'a>(kernel: &'a Kernel, nest: &'a Nest) -> impl Iterator<Item = &'a Access> {
    nest.loads().filter(|load| kernel.locals.contains(&load.value))
}

/// Whether the nest reads what earlier ones store only at the index at which they store it.
fn reads_own_elements(kernel: &Kernel, nest: &Nest) -> bool {
    let stores = || kernel.nests.iter().flat_map(|nest| &nest.stores);
    local_loads(kernel, nest).all(|load| stores().any(|(store, _)| store == load))
}

fn is_load(nest: &Nest, id: ExprId, of: &Access) -> bool {
    matches!(&nest.exprs[id.0].0, Expr::Load(access) if access == of)
}

fn operands<const N: usize>(nest: &Nest, id: ExprId, function: MapFn) -> Option<[ExprId; N]> {
    match &nest.exprs[id.0].0 {
        Expr::Map(own, operands) if *own == function => operands[..].try_into().ok(),
        _ => None,
    }
}

/// The nest's reduction over one axis, with that axis and its body.
fn reduction(nest: &Nest, combine: Combine) -> Option<(ExprId, &Symbol, ExprId)> {
    nest.exprs.iter().enumerate().find_map(|(position, (expr, _))| match expr {
        Expr::Reduce(own, axes, body) if *own == combine && axes.len() == 1 => {
            Some((ExprId(position), &axes[0], *body))
        }
        _ => None,
    })
}

/// Whether the nest stores `largest`, perhaps with -∞ raised to the least finite number.
fn is_peak(nest: &Nest, largest: ExprId) -> bool {
    let least = Expr::Number(f32::MIN.to_bits().into());
    let is_raised = |[x, floor]: [ExprId; 2]| x == largest && nest.exprs[floor.0].0 == least;
    result(nest) == largest || operands(nest, result(nest), MapFn::Max).is_some_and(is_raised)
}

/// `x` and true if the nest stores `select(x != x, 0, x)`, as PyTorch's attention does for the rows
/// that are all masked. Otherwise what it stores, and false.
fn without_nan_test(nest: &Nest) -> (ExprId, bool) {
    match operands(nest, result(nest), MapFn::Select) {
        Some([is_nan, zero, x])
            if operands(nest, is_nan, MapFn::Ne) == Some([x, x])
                && nest.exprs[zero.0].0 == Expr::Number(0) =>
        {
            (x, true)
        }
        _ => (result(nest), false),
    }
}
