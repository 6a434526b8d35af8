use std::fmt;

use serde::{Deserialize, Serialize};

/// The concrete sizes of an array's axes. 0 is an empty axis, and rank 0 is a scalar.
///
/// ```
/// # use graphc_tensor::Shape;
/// let shape = Shape::from([4, 128]);
/// assert_eq!((shape.rank(), shape.dimensions()), (2, &[4, 128][..]));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Shape(Vec<usize>);

impl Shape {
    /// The size of each axis, outermost first.
    pub fn dimensions(&self) -> &[usize] {
        &self.0
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.0.len()
    }

    /// The number of elements, saturating at `usize::MAX`.
    pub fn count(&self) -> usize {
        self.0.iter().fold(1, |count, &size| count.saturating_mul(size))
    }
}

impl AsRef<[usize]> for Shape {
    fn as_ref(&self) -> &[usize] {
        &self.0
    }
}

impl From<Vec<usize>> for Shape {
    fn from(dimensions: Vec<usize>) -> Self {
        Self(dimensions)
    }
}

impl From<&[usize]> for Shape {
    fn from(dimensions: &[usize]) -> Self {
        Self(dimensions.to_vec())
    }
}

impl<const RANK: usize> From<[usize; RANK]> for Shape {
    fn from(dimensions: [usize; RANK]) -> Self {
        Self(dimensions.to_vec())
    }
}

impl FromIterator<usize> for Shape {
    fn from_iter<I: IntoIterator<Item = usize>>(dimensions: I) -> Self {
        Self(dimensions.into_iter().collect())
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}
