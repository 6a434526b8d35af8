//! Gathers and scatters.

use graphc_ir::{Builder, Combine, MapFn, Result, Value, ensure};
use graphc_tensor::ScalarType;

use crate::Operator;
use crate::import::Node;
use crate::registry::one;

pub(super) const OPERATORS: &[Operator] = &[
    one("Gather", "axis", gather),
    one("GatherElements", "axis", gather_elements),
    one("GatherND", "batch_dims", gather_nd),
    one("ReverseSequence", "batch_axis time_axis", reverse_sequence),
    one("Scatter", "axis", scatter_elements),
    one("ScatterElements", "axis reduction=none|add|mul|max|min|mean", scatter_elements),
    one("ScatterND", "reduction=none|add|mul|max|min|mean", scatter_nd),
    one("TensorScatter", "axis mode=linear|circular", tensor_scatter),
];

fn gather(b: &mut Builder, n: &Node) -> Result<Value> {
    let [x, indices] = n.first()?;
    b.take(x, n.axis(b, x, 0)?, indices)
}

fn gather_elements(b: &mut Builder, n: &Node) -> Result<Value> {
    let [x, indices] = n.first()?;
    b.take_along(x, n.axis(b, x, 0)?, indices)
}

fn gather_nd(b: &mut Builder, n: &Node) -> Result<Value> {
    let [x, indices] = n.first()?;
    let coordinates = coordinates(b, n, indices)?;
    let (batch_rank, shape) = (n.int("batch_dims", 0)?, b.shape(coordinates[0]));
    let fits = (0..=shape.len() as i64).contains(&batch_rank);
    ensure!(fits, "{} doesn't have {batch_rank} batch axes", b.descriptor(indices));
    let batches = (0..batch_rank as usize).map(|axis| b.positions(ScalarType::I32, &shape, axis));
    let batches = batches.collect::<Result<Vec<_>>>()?;
    b.gather(x, 0, &[batches, coordinates].concat())
}

/// The parts of the last axis of `indices`, of which there is at least one.
fn coordinates(b: &mut Builder, n: &Node, indices: Value) -> Result<Vec<Value>> {
    let last = b.axis(indices, -1)?;
    let count = n.fixed(b, &b.shape(indices)[last])?;
    let rank = b.rank(n.input(0)?);
    ensure!((1..=rank).contains(&count), "{count} coordinates don't index rank {rank}");
    (0..count).map(|position| b.pick(indices, last, position)).collect()
}

fn scatter_elements(b: &mut Builder, n: &Node) -> Result<Value> {
    let [x, indices] = n.first()?;
    let coordinates = b.coordinates_along(x, n.axis(b, x, 0)?, indices)?;
    scatter(b, n, &coordinates)
}

fn scatter_nd(b: &mut Builder, n: &Node) -> Result<Value> {
    let coordinates = coordinates(b, n, n.input(1)?)?;
    scatter(b, n, &coordinates)
}

#[derive(Clone, Copy)]
enum Reduction {
    Plain(Option<Combine>),
    Mean,
}

fn scatter(b: &mut Builder, n: &Node, coordinates: &[Value]) -> Result<Value> {
    let (x, updates) = (n.input(0)?, n.input(2)?);
    let reductions = [
        ("none", Reduction::Plain(None)),
        ("add", Reduction::Plain(Some(Combine::Sum))),
        ("mul", Reduction::Plain(Some(Combine::Product))),
        ("max", Reduction::Plain(Some(Combine::Max))),
        ("min", Reduction::Plain(Some(Combine::Min))),
        ("mean", Reduction::Mean),
    ];
    match n.choice("reduction", &reductions)? {
        Reduction::Plain(combine) => b.scatter(x, 0, coordinates, updates, combine),
        Reduction::Mean => scatter_mean(b, x, coordinates, updates),
    }
}

/// The mean of each element and its updates. Integers round down.
fn scatter_mean(b: &mut Builder, x: Value, coordinates: &[Value], updates: Value) -> Result<Value> {
    let ty = b.scalar_type(x);
    let wide = match ty {
        ScalarType::F16 | ScalarType::BF16 => ScalarType::F32,
        _ if ty.is_integer() && ty != ScalarType::U64 => ScalarType::I64,
        _ => ty,
    };
    let terms = [b.convert(x, wide)?, b.convert(updates, wide)?];
    let ones = [b.filled(wide, &b.shape(x), 1)?, b.filled(wide, &b.shape(updates), 1)?];
    let [sums, counts] =
        [terms, ones].map(|[x, updates]| b.scatter(x, 0, coordinates, updates, Some(Combine::Sum)));
    let (mut sums, counts) = (sums?, counts?);
    if ty.is_integer() {
        let excess = b.modulo(sums, counts)?;
        sums = b.sub(sums, excess)?;
    }
    let means = b.div(sums, counts)?;
    b.convert(means, ty)
}

fn tensor_scatter(b: &mut Builder, n: &Node) -> Result<Value> {
    let [cache, update] = n.first()?;
    let axis = n.axis(b, cache, -2)?;
    ensure!(axis > 0 && b.rank(update) == b.rank(cache), "the update doesn't fit the cache");
    let shape = b.shape(update)[..=axis].to_vec();
    let indices = (0..=axis).map(|each| b.positions(ScalarType::I64, &shape, each));
    let mut indices = indices.collect::<Result<Vec<_>>>()?;
    if let Some(starts) = n.optional(2)? {
        let starts = b.along_axis(starts, 0, axis + 1)?;
        indices[axis] = b.add(indices[axis], starts)?;
    }
    if n.choice("mode", &[("linear", false), ("circular", true)])? {
        let capacity = b.size(ScalarType::I64, &b.shape(cache)[axis])?;
        indices[axis] = b.map(MapFn::Rem, &[indices[axis], capacity])?;
    }
    b.scatter(cache, 0, &indices, update, None)
}

fn reverse_sequence(b: &mut Builder, n: &Node) -> Result<Value> {
    let [x, lengths] = n.first()?;
    let axes = (n.int("time_axis", 0)?, n.int("batch_axis", 1)?);
    ensure!(matches!(axes, (0, 1) | (1, 0)), "time and batch must be the first two axes");
    let time_axis = axes.0 as usize;
    let by_time = b.swap_axes(x, 0, time_axis)?;
    let reversed = b.reverse_sequences(by_time, lengths)?;
    b.swap_axes(reversed, 0, time_axis)
}
