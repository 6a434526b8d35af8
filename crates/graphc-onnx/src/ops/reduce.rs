//! Reductions and running totals.

use graphc_ir::{Builder, Combine, MapFn, Result, Value};
use graphc_tensor::{Dim, ScalarType};

use super::arithmetic::through_floats;
use super::axis_set;
use crate::Operator;
use crate::import::Node;
use crate::registry::{one, widening};

const REDUCE: &str = "axes keepdims noop_with_empty_axes";
const ARG: &str = "axis keepdims select_last_index";

pub(super) const OPERATORS: &[Operator] = &[
    one("ArgMax", ARG, |b, n| arg_extreme(b, n, Combine::Max)),
    one("ArgMin", ARG, |b, n| arg_extreme(b, n, Combine::Min)),
    widening("CumProd", "exclusive reverse", |b, n| accumulate(b, n, Combine::Product)),
    widening("CumSum", "exclusive reverse", |b, n| accumulate(b, n, Combine::Sum)),
    widening("LogCumSumExp", "axis", running_log_sum_exp),
    widening("ReduceL1", REDUCE, |b, n| reduce(b, n, |b, x, axes| b.lp_norm(x, axes, 1))),
    widening("ReduceL2", REDUCE, |b, n| reduce(b, n, l2)),
    widening("ReduceLogSum", REDUCE, |b, n| reduce(b, n, log_sum)),
    widening("ReduceLogSumExp", REDUCE, |b, n| reduce(b, n, log_sum_exp)),
    widening("ReduceMax", REDUCE, |b, n| combine(b, n, Combine::Max)),
    widening("ReduceMean", REDUCE, |b, n| reduce(b, n, Builder::mean)),
    widening("ReduceMin", REDUCE, |b, n| combine(b, n, Combine::Min)),
    widening("ReduceProd", REDUCE, |b, n| combine(b, n, Combine::Product)),
    widening("ReduceSum", REDUCE, |b, n| reduce_since(b, n, 13, sum)),
    widening("ReduceSumSquare", REDUCE, |b, n| reduce(b, n, sum_of_squares)),
];

/// Reduces some axes of a value, and keeps them with size 1.
trait Reduction: FnOnce(&mut Builder, Value, &[usize]) -> Result<Value> {}
impl<F: FnOnce(&mut Builder, Value, &[usize]) -> Result<Value>> Reduction for F {}

fn combine(b: &mut Builder, n: &Node, combine: Combine) -> Result<Value> {
    reduce(b, n, |b, x, axes| b.reduce(combine, x, axes))
}

fn reduce(b: &mut Builder, n: &Node, reduction: impl Reduction) -> Result<Value> {
    reduce_since(b, n, 18, reduction)
}

/// `moved` is the opset at which the axes became an input.
fn reduce_since(b: &mut Builder, n: &Node, moved: i64, reduction: impl Reduction) -> Result<Value> {
    let x = n.input(0)?;
    let listed = n.integer_list(b, ("axes", 1), moved)?.unwrap_or_default();
    let axes = match (n.flag("noop_with_empty_axes", false)?, listed.is_empty()) {
        (false, true) => (0..b.rank(x)).collect(),
        _ => axis_set(&listed, b.rank(x))?,
    };
    let reduced = reduction(b, x, &axes)?;
    if n.flag("keepdims", true)? { Ok(reduced) } else { b.squeeze(reduced, &axes) }
}

fn sum(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    b.reduce(Combine::Sum, x, axes)
}

fn sum_of_squares(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    let squares = b.mul(x, x)?;
    sum(b, squares, axes)
}

fn l2(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    through_floats(b, x, |b, x| b.lp_norm(x, axes, 2))
}

fn log_sum(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    let total = sum(b, x, axes)?;
    through_floats(b, total, Builder::log)
}

fn log_sum_exp(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    through_floats(b, x, |b, x| b.log_sum_exp(x, axes))
}

fn arg_extreme(b: &mut Builder, n: &Node, extreme: Combine) -> Result<Value> {
    let x = n.input(0)?;
    let axis = n.axis(b, x, 0)?;
    let position = b.arg_extreme(extreme, x, axis, n.flag("select_last_index", false)?)?;
    let position = b.cast(position, ScalarType::I64)?;
    if n.flag("keepdims", true)? { Ok(position) } else { b.squeeze(position, &[axis]) }
}

fn running_log_sum_exp(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let axis = n.axis(b, x, 0)?;
    let steps = b.move_axis(x, axis, 0)?;
    let shape = b.shape(steps);
    let nothing = b.filled(b.scalar_type(x), &shape[1..], f64::NEG_INFINITY)?;
    let results = b.for_each_step(&shape[0], &[nothing], |b, index, so_far| {
        let next = b.pick(steps, 0, index)?;
        let (larger, smaller) = (b.max(so_far[0], next)?, b.min(so_far[0], next)?);
        let offset = b.finite_or_zero(larger)?;
        let gap = b.sub(smaller, offset)?;
        let ratio = b.exp(gap)?;
        let gain = b.map(MapFn::Log1p, &[ratio])?;
        Ok(vec![b.add(larger, gain)?; 2])
    })?;
    b.move_axis(results[1], 0, axis)
}

fn accumulate(b: &mut Builder, n: &Node, combine: Combine) -> Result<Value> {
    let [mut x, axis] = n.first()?;
    let axis = b.axis(x, n.number(b, axis)?.to_i64())?;
    let reverse = n.flag("reverse", false)?;
    if reverse {
        x = b.reverse(x, axis)?;
    }
    if n.flag("exclusive", false)? {
        let identity = b.scalar_like(x, combine.identity(b.scalar_type(x)))?;
        let shifted = b.pad_axis(x, axis, (Dim::ONE, Dim::ZERO), identity)?;
        x = b.slice(shifted, axis, 0, &b.shape(x)[axis])?;
    }
    let totals = b.scan(combine, x, axis)?;
    if reverse { b.reverse(totals, axis) } else { Ok(totals) }
}
