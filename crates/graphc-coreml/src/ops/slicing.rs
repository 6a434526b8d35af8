//! Cutting, padding and reversing.

use graphc_ir::{Builder, PadMode, Relation, Result, Value, ensure};
use graphc_tensor::ScalarType::I32;
use graphc_tensor::{Dim, MAX_ELEMENTS};

use super::pairs;
use crate::import::Node;
use crate::registry::{Operator, many, one};

pub(super) const OPERATORS: &[Operator] = &[
    one("crop", "x crop_height crop_width", crop),
    one("pad", "x pad mode=constant|reflect|replicate constant_val", pad),
    one("reverse", "x axes", |b, n| {
        n.axes(b, n.x()?)?.into_iter().try_fold(n.x()?, |x, axis| b.reverse(x, axis))
    }),
    one("reverse_sequence", "x lengths seq_axis batch_axis", reverse_sequence),
    one("slice_by_index", "x begin end stride begin_mask end_mask squeeze_mask", slice_by_index),
    one("slice_by_size", "x begin size", slice_by_size),
    one("slice_update", "x update begin end stride begin_mask end_mask squeeze_mask", slice_update),
    many("split", "x axis num_splits split_sizes", split),
];

/// What Python's `x[…]` does to one axis.
enum Cut {
    Index(Dim),
    Range { start: Dim, end: Dim, step: i64 },
}

impl Cut {
    fn all(b: &mut Builder, n: &Node) -> Result<Vec<Self>> {
        let rank = b.rank(n.x()?);
        let (starts, ends) = (n.positions(b, "begin", rank)?, n.positions(b, "end", rank)?);
        let [no_start, no_end, is_index] =
            ["begin_mask", "end_mask", "squeeze_mask"].map(|name| n.each(name, rank, false));
        let (no_start, no_end, is_index) = (no_start?, no_end?, is_index?);
        let cut = |(axis, step): (usize, i64)| {
            let (first, last) = match step < 0 && !is_index[axis] {
                true => (MAX_ELEMENTS, -MAX_ELEMENTS),
                false => (0, MAX_ELEMENTS),
            };
            let start = if no_start[axis] { first.into() } else { starts[axis].clone() };
            let end = if no_end[axis] { last.into() } else { ends[axis].clone() };
            if is_index[axis] { Self::Index(start) } else { Self::Range { start, end, step } }
        };
        Ok(n.each("stride", rank, 1)?.into_iter().enumerate().map(cut).collect())
    }

    /// The part of `x` along an axis, which stays.
    fn apply(&self, b: &mut Builder, x: Value, axis: usize) -> Result<Value> {
        match self {
            Self::Index(index) => b.slice(x, axis, from_start(index, &b.extent(x, axis)?), 1),
            Self::Range { start, end, step } => b.slice_clamped(x, axis, start, end, *step),
        }
    }

    /// The axes that the cuts remove.
    fn indexed(cuts: &[Self]) -> Vec<usize> {
        (0..cuts.len()).filter(|&axis| matches!(cuts[axis], Self::Index(_))).collect()
    }
}

/// A position, which counts from the end if it is negative.
fn from_start(position: &Dim, length: &Dim) -> Dim {
    position - length * position.greater(-1).lesser(0)
}

fn slice_by_index(b: &mut Builder, n: &Node) -> Result<Value> {
    let cuts = Cut::all(b, n)?;
    let part = cuts.iter().enumerate().try_fold(n.x()?, |x, (axis, cut)| cut.apply(b, x, axis))?;
    b.squeeze(part, &Cut::indexed(&cuts))
}

/// A scatter to the positions that the same slice would read.
fn slice_update(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, cuts) = (n.x()?, Cut::all(b, n)?);
    let (mut positions, mut cut_axes) = (Vec::new(), Vec::new());
    for (axis, cut) in cuts.iter().enumerate() {
        let all = b.iota(I32, b.extent(x, axis)?)?;
        positions.push(cut.apply(b, all, 0)?);
        cut_axes.extend((positions[axis] != all).then_some(axis));
    }
    let update = b.unsqueeze(n.get("update")?, &Cut::indexed(&cuts))?;
    let Some((&first, &last)) = cut_axes.first().zip(cut_axes.last()) else {
        return b.broadcast(update, &b.shape(x));
    };
    let index = |axis: usize| b.along_axis(positions[axis], axis - first, last + 1 - first);
    let indices = (first..=last).map(index).collect::<Result<Vec<_>>>()?;
    b.scatter(x, first, &indices, update, None)
}

fn slice_by_size(b: &mut Builder, n: &Node) -> Result<Value> {
    let mut x = n.x()?;
    let (starts, sizes) = (n.positions(b, "begin", b.rank(x))?, n.positions(b, "size", b.rank(x))?);
    for (axis, length) in b.shape(x).iter().enumerate() {
        let (start, size) = (from_start(&starts[axis], length), &sizes[axis]);
        // A size of -1 takes the rest, as if it counted from just past the end.
        let count = from_start(size, &(length - &start + 1));
        x = b.slice(x, axis, start, count)?;
    }
    Ok(x)
}

fn split(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let (x, count) = (n.x()?, n.or("num_splits", n.output_count())?);
    ensure!(count == n.output_count(), "it has {count} parts, and declares {}", n.output_count());
    let axis = b.axis(x, n.get("axis")?)?;
    let (length, mut start, mut parts) = (b.extent(x, axis)?, Dim::ZERO, Vec::new());
    let sizes = match n.has("split_sizes") {
        true => n.sizes(b, "split_sizes")?,
        false => vec![&length / count; count],
    };
    for size in sizes {
        parts.push(b.slice(x, axis, &start, &size)?);
        start = (start + size).compact();
    }
    b.require(start, Relation::Equal, length, "the parts must add up to the axis")?;
    Ok(parts)
}

/// `x` with these amounts before and after its last axes.
fn pad_last_axes(b: &mut Builder, x: Value, amounts: &[Dim], mode: PadMode) -> Result<Value> {
    let (count, most) = (amounts.len(), 2 * b.rank(x));
    ensure!(count <= most && count.is_multiple_of(2), "{count} amounts fit no {}", b.descriptor(x));
    b.pad_or_crop(x, &pairs(&[&vec![Dim::ZERO; most - count], amounts].concat()), mode)
}

fn pad(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, amounts) = (n.x()?, n.sizes(b, "pad")?);
    let fill = b.scalar_like(x, n.or("constant_val", 0.0_f64)?)?;
    let modes = [
        ("constant", PadMode::Constant(fill)),
        ("reflect", PadMode::Reflect),
        ("replicate", PadMode::Edge),
    ];
    pad_last_axes(b, x, &amounts, n.choice("mode", &modes)?)
}

fn crop(b: &mut Builder, n: &Node) -> Result<Value> {
    let margins = [n.each("crop_height", 2, 0_i64)?, n.each("crop_width", 2, 0)?].concat();
    let amounts: Vec<_> = margins.into_iter().map(|margin| Dim::from(-margin)).collect();
    pad_last_axes(b, n.x()?, &amounts, PadMode::Edge)
}

fn reverse_sequence(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.x()?;
    let (time, batch) = (b.axis(x, n.or("seq_axis", 0)?)?, b.axis(x, n.or("batch_axis", 0)?)?);
    ensure!(time != batch, "`seq_axis` and `batch_axis` must differ");
    let batch = if batch == 0 { time } else { batch };
    let (x, lengths) = (b.swap_axes(x, 0, time)?, b.cast(n.get("lengths")?, I32)?);
    let x = b.swap_axes(x, 1, batch)?;
    let reversed = b.reverse_sequences(x, lengths)?;
    let reversed = b.swap_axes(reversed, 1, batch)?;
    b.swap_axes(reversed, 0, time)
}
