//! The sizes that tuning assumes where they are symbolic. They never decide a result.

use graphc_tensor::{Dim, Symbol};

/// A symbolic size counts as at least this, if it can be so large. Behind a few strides it would
/// otherwise be 1, and code that is tuned for that is slow at every other size.
const LEAST_SYMBOLIC_SIZE: i64 = 16;
/// The side of a usual photograph as a network takes it: from 224 for a classifier to 640 for a detector.
const IMAGE_SIDE: i64 = 384;

/// The value of `dim` for tuning: at least 1, and far from overflowing.
pub fn typical(dim: &Dim) -> usize {
    match dim.typical() {
        Some(size @ ..LEAST_SYMBOLIC_SIZE) => {
            dim.bounds().1.min(LEAST_SYMBOLIC_SIZE).max(size).max(1) as usize
        }
        Some(size) => size as usize,
        None => usize::MAX >> 16,
    }
}

/// The same for a side of an image, which may follow from a side of the model's input.
pub fn typical_side(dim: &Dim) -> usize {
    let side = |symbol: &Symbol| {
        let (least, most) = symbol.bounds();
        Some(IMAGE_SIDE.clamp(least, most))
    };
    dim.evaluate(&side)
        .map_or_else(|| typical(dim), |size| size.clamp(1, IMAGE_SIDE.max(dim.bounds().0)) as usize)
}
