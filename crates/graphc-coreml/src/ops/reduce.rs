//! Reductions, running sums, and sorting.

use graphc_ir::{Builder, Combine, Result, Value};
use graphc_tensor::Dim;
use graphc_tensor::ScalarType::I32;

use crate::import::Node;
use crate::registry::{Operator, many, one, widening};

pub(super) const OPERATORS: &[Operator] = &[
    one("argsort", "x axis ascending", argsort),
    many("classify", "probabilities classes", classify),
    widening("cumsum", "x axis exclusive reverse", cumsum),
    one("non_zero", "x", non_zero),
    one("reduce_argmax", ARG, |b, n| arg_extreme(b, n, Combine::Max)),
    one("reduce_argmin", ARG, |b, n| arg_extreme(b, n, Combine::Min)),
    widening("reduce_l1_norm", AXES, |b, n| reduce(b, n, |b, x, axes| b.lp_norm(x, axes, 1))),
    widening("reduce_l2_norm", AXES, |b, n| reduce(b, n, l2_norm)),
    widening("reduce_log_sum", AXES, |b, n| {
        combined(b, n, Combine::Sum).and_then(|sum| b.log(sum))
    }),
    widening("reduce_log_sum_exp", AXES, |b, n| reduce(b, n, Builder::log_sum_exp)),
    widening("reduce_max", AXES, |b, n| combined(b, n, Combine::Max)),
    widening("reduce_mean", AXES, |b, n| reduce(b, n, Builder::mean)),
    widening("reduce_min", AXES, |b, n| combined(b, n, Combine::Min)),
    widening("reduce_prod", AXES, |b, n| combined(b, n, Combine::Product)),
    widening("reduce_sum", AXES, |b, n| combined(b, n, Combine::Sum)),
    widening("reduce_sum_square", AXES, |b, n| reduce(b, n, sum_of_squares)),
    many("topk", "x k axis ascending sort return_indices output_indices_dtype=int32|uint16", top_k),
];

const AXES: &str = "x axes keep_dims";
const ARG: &str = "x axis keep_dims output_dtype=int32|uint16";

fn reduce(
    b: &mut Builder,
    n: &Node,
    reduction: impl FnOnce(&mut Builder, Value, &[usize]) -> Result<Value>,
) -> Result<Value> {
    let axes = n.axes(b, n.x()?)?;
    let reduced = reduction(b, n.x()?, &axes)?;
    if n.or("keep_dims", false)? { Ok(reduced) } else { b.squeeze(reduced, &axes) }
}

fn combined(b: &mut Builder, n: &Node, combine: Combine) -> Result<Value> {
    reduce(b, n, |b, x, axes| b.reduce(combine, x, axes))
}

fn sum_of_squares(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    let squares = b.mul(x, x)?;
    b.reduce(Combine::Sum, squares, axes)
}

fn l2_norm(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    let total = sum_of_squares(b, x, axes)?;
    b.sqrt(total)
}

fn arg_extreme(b: &mut Builder, n: &Node, extreme: Combine) -> Result<Value> {
    let axis = n.axis(b, n.x()?, -1)?;
    let mut positions = b.arg_extreme(extreme, n.x()?, axis, false)?;
    if !n.or("keep_dims", false)? {
        positions = b.squeeze(positions, &[axis])?;
    }
    b.cast(positions, n.scalar_type("output_dtype", I32)?)
}

/// The likeliest class, and the probabilities as a vector in the order of the classes.
fn classify(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let classes = n.get("classes")?;
    let probabilities = b.reshape(n.get("probabilities")?, &b.shape(classes))?;
    let best = b.arg_extreme(Combine::Max, probabilities, 0, false)?;
    let best = b.reshape(best, &[])?;
    Ok(vec![b.take(classes, 0, best)?, probabilities])
}

fn cumsum(b: &mut Builder, n: &Node) -> Result<Value> {
    let (axis, is_reversed) = (n.axis(b, n.x()?, 0)?, n.or("reverse", false)?);
    let oriented = |b: &mut Builder, x| if is_reversed { b.reverse(x, axis) } else { Ok(x) };
    let mut x = oriented(b, n.x()?)?;
    if n.or("exclusive", false)? {
        let zero = b.scalar_like(x, 0)?;
        let shifted = b.pad_axis(x, axis, (Dim::ONE, Dim::ZERO), zero)?;
        x = b.slice(shifted, axis, 0, b.extent(x, axis)?)?;
    }
    let sums = b.scan(Combine::Sum, x, axis)?;
    oriented(b, sums)
}

fn argsort(b: &mut Builder, n: &Node) -> Result<Value> {
    let order = b.arg_sort(n.x()?, n.axis(b, n.x()?, -1)?, !n.or("ascending", false)?)?;
    b.cast(order, I32)
}

fn top_k(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    // Sorted results are right either way.
    n.optional::<bool>("sort")?;
    let (x, k) = (n.x()?, if n.has("k") { n.size(b, "k")? } else { Dim::ONE });
    let [values, positions] = b.top_k(x, n.axis(b, x, -1)?, &k, !n.or("ascending", false)?)?;
    if !n.or("return_indices", true)? {
        return Ok(vec![values]);
    }
    Ok(vec![values, b.cast(positions, n.scalar_type("output_indices_dtype", I32)?)?])
}

fn non_zero(b: &mut Builder, n: &Node) -> Result<Value> {
    let by_axis = b.nonzero(n.x()?)?;
    let by_element = b.swap_axes(by_axis, 0, 1)?;
    b.cast(by_element, I32)
}
