//! The sizes that tuning assumes where they are symbolic. They never decide a result.

use graphc_tensor::Dim;

/// The value of `dim` for tuning: at least 1, and far from overflowing.
pub fn typical(dim: &Dim) -> usize {
    dim.typical().map_or(usize::MAX >> 16, |size| size.max(1) as usize)
}
