//! Probabilities of classes from those of pairs, by the second method of Wu, Lin and Weng (2004).
//!
//! It minimises `pᵀQp` over the `p` that sum to 1, one class at a time. Its tolerance is coarse, so
//! each row stops in the same round as in LIBSVM, to give the numbers that the model was tested with.

use graphc_ir::{Builder, Combine, MapFn, Result, Value};
use graphc_tensor::ScalarType::{F32, I32};
use graphc_tensor::{Dim, NDArrayDescriptor};

const MOST_ROUNDS: i64 = 100;

/// A row stops when its gradient is even to within this, divided by the number of classes.
const TOLERANCE: f64 = 0.005;

/// `chances` is `[rows, class, opponent]`, with a diagonal of 0.
pub fn class_probabilities(b: &mut Builder, chances: Value, count: usize) -> Result<Value> {
    let form = quadratic_form(b, chances)?;
    let shape = [b.extent(chances, 0)?, count.into()];
    let even = b.filled(F32, &shape, 1.0 / count as f64)?;
    let round = b.fresh_symbol("round", (0, MOST_ROUNDS - 1));
    let body = b.body(|b| -> Result<_> {
        let p = b.input("p", NDArrayDescriptor::new(F32, &shape))?;
        let slopes = slopes(b, form, p)?;
        let errors = b.abs(slopes)?;
        let error = b.reduce(Combine::Max, errors, &[1])?;
        let tolerance = b.scalar(F32, TOLERANCE / count as f64)?;
        let goes_on = b.le(tolerance, error)?;
        let improved = improve(b, form, p)?;
        let any_goes_on = b.reduce(Combine::Max, goes_on, &[0])?;
        Ok(vec![b.select(goes_on, improved, p)?, b.reshape(any_goes_on, &[])?])
    })?;
    let rounds = b.fresh_symbol("rounds", (0, MOST_ROUNDS));
    Ok(b.repeat(body, &[even], (round, MOST_ROUNDS.into()), Some(rounds))?[0])
}

/// `Q`, for each row.
fn quadratic_form(b: &mut Builder, chances: Value) -> Result<Value> {
    let (shape, losses) = (b.shape(chances), b.swap_axes(chances, 1, 2)?);
    let (squares, products) = (b.mul(losses, losses)?, b.mul(losses, chances)?);
    let (diagonal, others) = (b.reduce(Combine::Sum, squares, &[2])?, b.neg(products)?);
    let (class, opponent) = (b.positions(I32, &shape, 1)?, b.positions(I32, &shape, 2)?);
    let is_diagonal = b.eq(class, opponent)?;
    b.select(is_diagonal, diagonal, others)
}

/// `Qp - pᵀQp`, which is 0 at the minimum.
fn slopes(b: &mut Builder, form: Value, p: Value) -> Result<Value> {
    let across = b.unsqueeze(p, &[1])?;
    let terms = b.mul(form, across)?;
    let gradient = b.reduce(Combine::Sum, terms, &[2])?;
    let gradient = b.squeeze(gradient, &[2])?;
    let terms = b.mul(gradient, p)?;
    let value = b.reduce(Combine::Sum, terms, &[1])?;
    b.sub(gradient, value)
}

/// One round: each class in turn takes a Newton step, and the sum is brought back to 1.
fn improve(b: &mut Builder, form: Value, p: Value) -> Result<Value> {
    let (shape, count) = (b.shape(p), b.extent(p, 1)?);
    let class = b.fresh_symbol("class", (0, count.bounds().1 - 1));
    let body = b.body(|b| -> Result<_> {
        let (p, class) = (b.input("p", NDArrayDescriptor::new(F32, &shape))?, Dim::from(&class));
        let slopes = slopes(b, form, p)?;
        let (slope, row) = (b.slice(slopes, 1, class.clone(), 1)?, b.pick(form, 1, class.clone())?);
        let curvature = b.slice(row, 1, class.clone(), 1)?;
        let step = b.div(slope, curvature)?;
        let (columns, class) = (b.positions(I32, &shape, 1)?, b.size(I32, &class)?);
        let (is_own, stepped) = (b.eq(columns, class)?, b.sub(p, step)?);
        let (p, shortfall) = (b.select(is_own, stepped, p)?, b.neg(step)?);
        let sum = b.map_with(MapFn::Add, shortfall, 1)?;
        Ok(vec![b.div(p, sum)?])
    })?;
    Ok(b.repeat(body, &[p], (class, count), None)?[0])
}
