//! Spares a convolution or a pool the padded copy of its image.
//!
//! Where a product's epilogue writes into the padded array, there is no copy. Otherwise the nests that
//! would make one join their reader's kernel, and fill only the band of rows that it is about to read,
//! in the scratch. The same goes for a copy into another layout, and for a shallow convolution with a
//! large result, such as the one that expands the channels for a depthwise convolution.

use graphc_ir::{Graph, Op, Value};
use graphc_tensor::{Dim, Symbol};
use rustc_hash::FxHashMap;

use super::placement::Placement;
use crate::fused::{Access, Kernel, Nest, StagedAxis, Step, extent};
use crate::typical;

/// An array of up to this many elements stays in L2 as it is, and more of its rows can be shared
/// between threads.
const RESIDENT_ELEMENTS: i64 = 64 << 10;

/// Each band reads all the weights again, so they must fit in L2 beside it.
const MOST_WEIGHTS: usize = 64 << 10;

/// About how many elements a band should have, to stay in L1 or close to it.
const BAND_ELEMENTS: usize = 16 << 10;

/// A row of a symbolic length counts as this many times its typical one. An image may be a thousand pixels
/// wide, and a band that is too high loses more than one that is too low.
const SYMBOLIC_ROW_FACTOR: usize = 8;
/// A band has at least this many rows of results, and twice as many as it shares with the next band,
/// so that at most a third of the copying is done twice.
const FEWEST_ROWS: usize = 8;

/// A convolution's result is staged if it has this many bytes, which no L2 holds beside its operands.
const FEWEST_COMPUTED_BYTES: usize = 1536 << 10;
/// The most elements in a band of such a result, which must stay in L2.
const LARGEST_COMPUTED_BAND: usize = 128 << 10;
/// The rows that two bands share are computed twice. That may cost this many multiply-adds for each
/// element, which is under half of what its trip through L3 takes.
const MOST_REPEATED_WORK: usize = 4;

pub(super) fn stage_copies(graph: &Graph, placement: &Placement, steps: Vec<Step>) -> Vec<Step> {
    let readers = super::count_readers(&steps);
    let (mut copies, mut staged) = (FxHashMap::<Value, Writers>::default(), Vec::new());
    // No kernel moves across a node, which may bind a size, or a scatter that works in place.
    let mut first_movable = 0;
    for mut step in steps {
        match &mut step {
            Step::Kernel(kernel) if !kernel.stored().any(|x| placement.is_in_place(x.node())) => {
                let staging = kernel.nests[0].loads().find_map(|load| {
                    let writers = copies.get(&load.value).filter(|_| readers[&load.value] == 1)?;
                    let depth = writers.depth.filter(|_| writers.steps[0] >= first_movable)?;
                    Some((load.value, bands(graph, kernel, load, depth)?))
                });
                if let Some((copy, axes)) = staging {
                    let steps =
                        copies[&copy].steps.iter().filter_map(|&at| Option::take(&mut staged[at]));
                    adopt(kernel, steps, copy, axes);
                }
                for value in kernel.stored().filter(|&value| !placement.is_pinned(value)) {
                    let writers = copies
                        .entry(value)
                        .or_insert(Writers { steps: Vec::new(), depth: Some(0) });
                    writers.steps.push(staged.len());
                    writers.depth = writers.depth.zip(depth(graph, kernel)).map(|(a, b)| a.max(b));
                }
            }
            _ => first_movable = staged.len(),
        }
        staged.push(Some(step));
    }
    staged.into_iter().flatten().collect()
}

/// The kernels that store one value.
struct Writers {
    steps: Vec<usize>,
    /// The greatest [`depth`] among them, if each has one.
    depth: Option<usize>,
}

/// The multiply-adds for each element that the kernel stores, if it can be computed in bands. That is 0 if
/// it fills a padded or a rearranged array, or a part of one, with no reduction.
fn depth(graph: &Graph, kernel: &Kernel) -> Option<usize> {
    let [nest] = &kernel.nests[..] else { return None };
    let [(store, _)] = &nest.stores[..] else { return None };
    let is_copy = matches!(graph.producer(store.value).op, Op::Pad(_) | Op::Relayout(_));
    let is_convolution =
        nest.nodes.iter().any(|&id| matches!(graph.node(id).op, Op::Convolution(_)));
    let depth = match nest.reduction_axes() {
        [] if is_copy => 0,
        axes if is_convolution => axes.iter().map(extent).product::<Dim>().as_size()?,
        _ => return None,
    };
    let suits = graph.descriptor(store.value).interleave_layout().is_none()
        && !kernel.is_invariant
        && nest.lookups.is_empty();
    suits.then_some(depth)
}

/// How to cut the array of `load` into bands, if that pays: one position at a time along its outer
/// axes, down to the first along which a window slides. Its writers have this [`depth`].
fn bands(graph: &Graph, kernel: &Kernel, load: &Access, depth: usize) -> Option<Vec<StagedAxis>> {
    let ([reader], array) = (&kernel.nests[..], graph.descriptor(load.value)) else { return None };
    let weights = reader.loads().filter(|x| graph.producer(x.value).is_invariant);
    let weights: usize = weights.map(|x| typical(&graph.descriptor(x.value).count())).sum();
    let is_ordered = reader.is_running || !reader.serial_axes.is_empty();
    if array.count().bounds().1 <= RESIDENT_ELEMENTS || weights > MOST_WEIGHTS || is_ordered {
        return None;
    }
    let mut axes: Vec<StagedAxis> = Vec::new();
    for dimension in array.layout().order {
        let Some(mut axis) = window(reader, &load.index, dimension) else { continue };
        if axis.reach > 0 {
            let is_whole =
                |other: &usize| *other != dimension && axes.iter().all(|x| x.dimension != *other);
            let row: Dim = (0..array.rank()).filter(is_whole).map(|x| &array.shape()[x]).product();
            axis.block = match depth {
                0 if row.as_size().is_none() => {
                    copied_rows(&axis, typical(&row).saturating_mul(SYMBOLIC_ROW_FACTOR))
                }
                0 => copied_rows(&axis, typical(&row)),
                _ if typical(&array.count())
                    < FEWEST_COMPUTED_BYTES * 8 / array.scalar_type().bits() =>
                {
                    return None;
                }
                _ => computed_rows(&axis, typical(&row), depth)?,
            };
            axes.push(axis);
            return Some(axes);
        }
        axes.push(axis);
    }
    None
}

/// The rows of results for a band that is copied, and whose own rows have this many `elements`.
fn copied_rows(axis: &StagedAxis, elements: usize) -> usize {
    let rows = BAND_ELEMENTS / elements.saturating_mul(axis.stride);
    rows.max(FEWEST_ROWS).max(2 * axis.reach / axis.stride).next_power_of_two()
}

/// The same for a band that is computed with `depth` multiply-adds for each element, if one fits.
fn computed_rows(axis: &StagedAxis, elements: usize, depth: usize) -> Option<usize> {
    let shared = (axis.reach + 1).saturating_sub(axis.stride);
    let rows = depth.saturating_mul(shared).div_ceil(MOST_REPEATED_WORK * axis.stride).max(1);
    let band = typical(&axis.span(&rows.into())).saturating_mul(elements);
    (band <= LARGEST_COMPUTED_BAND).then_some(rows)
}

/// The window that `index` takes of one dimension, if that moves with one of the reader's axes alone,
/// and no other dimension does.
fn window(reader: &Nest, index: &[Dim], dimension: usize) -> Option<StagedAxis> {
    let position = &index[dimension];
    let axis = reader.axes.iter().find(|axis| position.mentions(axis))?;
    let stride = position.slope(axis)?.as_size().filter(|&stride| stride > 0)?;
    let tap = position - Dim::from(axis) * stride;
    let is_tap = |symbol: &Symbol| {
        reader.reduction_axes().contains(symbol) && extent(symbol).as_size().is_some()
    };
    let (least, reach) = tap.bounds();
    let is_alone = index.iter().filter(|other| other.mentions(axis)).count() == 1;
    (is_alone && least >= 0 && tap.symbols().iter().all(is_tap)).then(|| StagedAxis {
        axis: axis.clone(),
        block: 1,
        stride,
        reach: reach as usize,
        dimension,
        positions: Vec::new(),
    })
}

/// Puts the nests of `steps`, which store `copy`, before the kernel's own.
fn adopt(
    kernel: &mut Kernel,
    steps: impl Iterator<Item = Step>,
    copy: Value,
    mut axes: Vec<StagedAxis>,
) {
    let nests =
        steps.flat_map(|step| if let Step::Kernel(own) = step { own.nests } else { Vec::new() });
    let nests: Vec<_> = nests.collect();
    for axis in &mut axes {
        axis.positions =
            nests.iter().map(|nest| nest.stores[0].0.index[axis.dimension].clone()).collect();
    }
    kernel.nests.splice(..0, nests);
    (kernel.locals, kernel.staged) = (vec![copy], axes);
}
