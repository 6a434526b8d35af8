//! Gathers and scatters.

use graphc_ir::{Builder, Combine, Error, Result, Value, ensure};
use graphc_tensor::MAX_RANK;
use graphc_tensor::ScalarType::I32;

use crate::import::Node;
use crate::registry::{Operator, one};

pub(super) const OPERATORS: &[Operator] = &[
    one("gather", "x indices axis batch_dims validate_indices", gather),
    one("gather_along_axis", "x indices axis validate_indices", |b, n| {
        let indices = indices(b, n)?;
        b.take_along(n.x()?, n.axis(b, n.x()?, 0)?, indices)
    }),
    one("gather_nd", "x indices batch_dims validate_indices", |b, n| {
        let coordinates = coordinates(b, n, batch_rank(b, n)?)?;
        b.gather(n.x()?, 0, &coordinates)
    }),
    one("scatter", SCATTER, |b, n| {
        let indices = indices(b, n)?;
        scatter(b, n, n.axis(b, n.get("data")?, 0)?, &[indices])
    }),
    one("scatter_along_axis", SCATTER, |b, n| {
        let (data, indices) = (n.get("data")?, indices(b, n)?);
        let coordinates = b.coordinates_along(data, n.axis(b, data, 0)?, indices)?;
        scatter(b, n, 0, &coordinates)
    }),
    one(
        "scatter_nd",
        "data indices updates mode=add|update|sub|mul|div|max|min validate_indices",
        |b, n| coordinates(b, n, 0).and_then(|coordinates| scatter(b, n, 0, &coordinates)),
    ),
];

const SCATTER: &str =
    "data indices updates axis mode=add|update|sub|mul|div|max|min validate_indices";

/// What a scatter does with an update.
#[derive(Clone, Copy)]
enum Mode {
    Plain(Option<Combine>),
    Subtract,
    Divide,
}

fn indices(b: &mut Builder, n: &Node) -> Result<Value> {
    // An index out of range always fails the run.
    n.optional::<bool>("validate_indices")?;
    b.cast(n.get("indices")?, I32)
}

/// The number of leading axes that `x` and the indices share.
fn batch_rank(b: &Builder, n: &Node) -> Result<usize> {
    let count = n.or("batch_dims", 0_i64)?;
    let most = b.rank(n.get("indices")?) as i64;
    ensure!((0..=most).contains(&count), "`batch_dims` can't be {count}");
    Ok(count as usize)
}

fn gather(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, indices, batch_rank) = (n.x()?, indices(b, n)?, batch_rank(b, n)?);
    let axis = n.axis(b, x, 0)?;
    if batch_rank == 0 {
        return b.take(x, axis, indices);
    }
    ensure!(batch_rank <= axis, "the axis {axis} is one of the batch");
    // The axes between the batch and `axis` are indexed by their own positions, as the batch is.
    let indices = b.unsqueeze(indices, &(batch_rank..axis).collect::<Vec<_>>())?;
    let shape = [&b.shape(x)[..axis], &b.shape(indices)[axis..]].concat();
    let coordinates = (0..axis).map(|own| b.positions(I32, &shape, own)).chain([Ok(indices)]);
    let coordinates = coordinates.collect::<Result<Vec<_>>>()?;
    b.gather(x, 0, &coordinates)
}

/// The position along each axis of the batch, and then each entry of the indices' last axis.
fn coordinates(b: &mut Builder, n: &Node, batch_rank: usize) -> Result<Vec<Value>> {
    let indices = indices(b, n)?;
    let (last, shape) = (b.axis(indices, -1)?, b.shape(indices));
    let depth = shape[last].as_size().filter(|&depth| depth <= MAX_RANK);
    let depth =
        depth.ok_or_else(|| Error::invalid("the indices' last axis must be short and fixed"))?;
    let coordinate = |axis: usize| match axis.checked_sub(batch_rank) {
        Some(entry) => b.pick(indices, last, entry),
        None => b.positions(I32, &shape[..last], axis),
    };
    (0..batch_rank + depth).map(coordinate).collect()
}

fn scatter(b: &mut Builder, n: &Node, axis: usize, indices: &[Value]) -> Result<Value> {
    let (data, updates) = (n.get("data")?, n.get("updates")?);
    let modes = [
        ("add", Mode::Plain(Some(Combine::Sum))),
        ("update", Mode::Plain(None)),
        ("sub", Mode::Subtract),
        ("mul", Mode::Plain(Some(Combine::Product))),
        ("div", Mode::Divide),
        ("max", Mode::Plain(Some(Combine::Max))),
        ("min", Mode::Plain(Some(Combine::Min))),
    ];
    match n.choice("mode", &modes)? {
        Mode::Plain(combine) => b.scatter(data, axis, indices, updates, combine),
        Mode::Subtract => {
            let negated = b.neg(updates)?;
            b.scatter(data, axis, indices, negated, Some(Combine::Sum))
        }
        // An element is divided once, by the product of its updates. A reciprocal is not exact.
        Mode::Divide => {
            let ones = b.filled(b.scalar_type(data), &b.shape(data), 1)?;
            let divisors = b.scatter(ones, axis, indices, updates, Some(Combine::Product))?;
            b.div(data, divisors)
        }
    }
}
