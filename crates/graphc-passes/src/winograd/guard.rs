//! Decides in each run whether Winograd's form is as accurate as the direct one.
//!
//! The transforms mix all the inputs of a tile, so each of its results gets a rounding error in
//! proportion to the tile's largest pixel, even one that the result doesn't read. That is harmless
//! only if the result's own terms are about as large. An infinity, a spike, or a window of zeros beside
//! other data would spoil it, and then the whole convolution is computed directly.

use graphc_ir::{Builder, Combine, MapFn, Op, Result, Value};
use graphc_tensor::ScalarType;

/// A window must be as large as this many of the tile's largest element. One element that outweighs
/// all others may meet a small weight, and then its error is large beside the result's terms.
const FEWEST_TERMS: f64 = 4.0;

/// A channel counts with at least this weight. Under [`LARGEST_PIXEL`] its elements then stay under
/// 2¹¹⁸, and the transforms, which magnify them by less than 2¹⁰, can't overflow.
const LEAST_WEIGHT: f64 = 1.0 / (1u64 << 30) as f64;
const LARGEST_PIXEL: f64 = (1u128 << 88) as f64;

/// How the results along one axis of the image read it.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    /// The axis.
    pub(super) axis: usize,
    /// How many inputs each result reads.
    pub(super) taps: usize,
    /// How many results a tile has.
    pub(super) results: usize,
    /// How many inputs the transforms mix into those.
    pub(super) tile: usize,
}

/// Whether each result may come from its tile. `image` is `[batch, channels, …]`, extended to whole
/// tiles, and the answer is `[batch, 1, …]`.
pub(super) fn suits_results(
    b: &mut Builder,
    image: Value,
    weights: Value,
    reaches: &[Reach],
) -> Result<Value> {
    // Each reduction computes the magnitudes itself, which is quicker than storing them.
    let factors = channel_weights(b, weights, b.rank(image))?;
    let [own, peaks] = [Combine::Sum, Combine::Max].map(|combine| {
        let magnitudes = b.abs(image)?;
        let magnitudes = b.mul(magnitudes, factors)?;
        b.reduce(combine, magnitudes, &[1])
    });
    let (mut own, peaks) = (own?, b.scale(peaks?, FEWEST_TERMS)?);
    let mut largest = b.max(own, peaks)?;
    for &Reach { axis, taps, results, tile } in reaches {
        own = slide(b, own, axis, (taps, 1), Combine::Sum)?;
        largest = slide(b, largest, axis, (tile, results), Combine::Max)?;
    }
    for &Reach { axis, results, .. } in reaches {
        largest = b.repeat_each(largest, axis, &results.into())?;
        own = b.slice(own, axis, 0, &b.shape(largest)[axis])?;
    }
    // Twice this limit lets the error reach the promised 2e-5. NaN fails the comparison too.
    let limit = b.map_with(MapFn::Min, own, LARGEST_PIXEL)?;
    b.le(largest, limit)
}

/// Whether the weights suit Winograd's form, as a scalar. They don't if they are mostly whole numbers
/// in some tap of some filter. Those are either zeros, which hide a part of the window, or they count
/// things, and a count must be exact. A filter of nothing but zeros gives zeros in either form.
pub(super) fn suits_weights(b: &mut Builder, weights: Value) -> Result<Value> {
    let nearest = b.map(MapFn::Round, &[weights])?;
    let is_whole = b.eq(weights, nearest)?;
    let is_whole = b.cast(is_whole, ScalarType::F32)?;
    let share = b.mean(is_whole, &[1])?;
    let is_ordinary = b.map_with(MapFn::Le, share, 0.5)?;

    let is_zero = b.map_with(MapFn::Eq, weights, 0)?;
    let is_unused = b.reduce(Combine::Min, is_zero, &(1..b.rank(weights)).collect::<Vec<_>>())?;
    let suits = b.or(is_ordinary, is_unused)?;
    all(b, suits)
}

/// Whether every element is true, as a scalar.
pub(super) fn all(b: &mut Builder, x: Value) -> Result<Value> {
    let all = b.reduce(Combine::Min, x, &(0..b.rank(x)).collect::<Vec<_>>())?;
    b.reshape(all, &[])
}

/// The largest weight of each channel, for an image of this `rank`.
fn channel_weights(b: &mut Builder, weights: Value, rank: usize) -> Result<Value> {
    let (sizes, others) = (b.abs(weights)?, (0..b.rank(weights)).filter(|&axis| axis != 1));
    let largest = b.reduce(Combine::Max, sizes, &others.collect::<Vec<_>>())?;
    let largest = b.map_with(MapFn::Max, largest, LEAST_WEIGHT)?;
    b.along_axis(largest, 1, rank)
}

fn slide(
    b: &mut Builder,
    x: Value,
    axis: usize,
    (size, stride): (usize, usize),
    combine: Combine,
) -> Result<Value> {
    let windows = b.node(Op::Window { axis, size: size.into(), stride, dilation: 1 }, &[x])?;
    let combined = b.reduce(combine, windows, &[b.rank(x)])?;
    b.squeeze(combined, &[b.rank(x)])
}
