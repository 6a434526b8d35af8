use std::fmt;
use std::ops::{Deref, Range};

use smallvec::SmallVec;

use crate::{ArrayError, InterleaveLayout, Layout, MAX_ELEMENTS, MAX_RANK, ScalarType, Shape};

/// The most axes that are held without allocating.
const INLINE_RANK: usize = 8;

/// A shape, and where its elements lie: a stride for each axis, in elements, and an interleave.
///
/// Every constructor of an array or a view takes one, or a plain shape, which is row-major. It is
/// checked there. Up to rank 8, making one allocates nothing.
///
/// ```
/// # use graphc_tensor::{InterleaveLayout, NDArray, ScalarType, StridedShape};
/// let column_major = NDArray::zeros(ScalarType::F32, StridedShape::new([2, 3], [1, 2]))?;
/// assert!(!column_major.is_row_major());
///
/// let blocks = StridedShape::new([6, 10], [40, 4])
///     .with_interleave(InterleaveLayout { dimension: 0, factor: 4 });
/// assert_eq!(blocks.allocation_size(ScalarType::U8)?, 8 * 10);
/// # Ok::<(), graphc_tensor::ArrayError>(())
/// ```
#[derive(Clone, Debug)]
pub struct StridedShape<'a> {
    dimensions: PerAxis<'a>,
    strides: PerAxis<'a>,
    interleave: Option<InterleaveLayout>,
}

/// One number for each axis.
#[derive(Clone)]
enum PerAxis<'a> {
    Borrowed(&'a [usize]),
    Owned(SmallVec<[usize; INLINE_RANK]>),
}

/// How the offset moves along one axis. An axis that is not interleaved has a factor of 1.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub stride: usize,
    pub factor: usize,
}

impl Step {
    pub fn offset(self, index: usize) -> usize {
        index / self.factor * self.stride + index % self.factor
    }
}

impl<'a> StridedShape<'a> {
    /// These sizes with these strides.
    pub fn new(dimensions: impl AsRef<[usize]>, strides: impl AsRef<[usize]>) -> Self {
        let (dimensions, strides) = (dimensions.as_ref().iter(), strides.as_ref().iter());
        let (dimensions, strides) = (dimensions.copied().collect(), strides.copied().collect());
        Self { dimensions, strides, interleave: None }
    }

    /// As [`new`](Self::new), with no copy, and no allocation at any rank.
    #[inline]
    pub fn borrowed(dimensions: &'a [usize], strides: &'a [usize]) -> Self {
        let (dimensions, strides) = (PerAxis::Borrowed(dimensions), PerAxis::Borrowed(strides));
        Self { dimensions, strides, interleave: None }
    }

    /// The same strides with one axis in blocks, whose stride then runs from block to block.
    #[inline]
    pub fn with_interleave(self, interleave: impl Into<Option<InterleaveLayout>>) -> Self {
        Self { interleave: interleave.into(), ..self }
    }

    /// The size of each axis.
    #[inline]
    pub fn dimensions(&self) -> &[usize] {
        &self.dimensions
    }

    /// The stride of each axis, in elements.
    #[inline]
    pub fn strides(&self) -> &[usize] {
        &self.strides
    }

    /// The axis that is stored in blocks, if there is one.
    #[inline]
    pub fn interleave_layout(&self) -> Option<InterleaveLayout> {
        self.interleave
    }

    /// The bytes from the first element to the end of the last, with whole interleave blocks and
    /// whole bytes; 0 if there are no elements. Overflow is an error.
    pub fn allocation_size(&self, scalar_type: ScalarType) -> Result<usize, ArrayError> {
        let rank = self.dimensions.len();
        if self.strides.len() != rank {
            return Err(ArrayError::WrongStrideCount { rank, found: self.strides.len() });
        }
        check_interleave(self.interleave, rank)?;
        if self.is_empty() {
            return Ok(0);
        }
        let span = self.runs().try_fold(1_usize, |span, (size, stride)| {
            span.checked_add((size - 1).checked_mul(stride)?)
        });
        let bytes = span.and_then(|span| scalar_type.byte_count(span));
        bytes.ok_or_else(|| ArrayError::Overflow {
            shape: self.shape(),
            strides: self.strides.to_vec(),
        })
    }

    /// Dense strides in `layout`.
    pub(crate) fn in_layout(dimensions: &[usize], layout: &Layout) -> Result<Self, ArrayError> {
        check_order(&layout.order, dimensions.len())?;
        check_interleave(layout.interleave, dimensions.len())?;
        Ok(Self::dense(dimensions, layout.order.iter().copied(), layout.interleave))
    }

    /// Strides saturate, and `allocation_size` reports that as overflow.
    fn dense(
        dimensions: &[usize],
        outermost_first: impl DoubleEndedIterator<Item = usize>,
        interleave: Option<InterleaveLayout>,
    ) -> Self {
        let mut strides = SmallVec::from_elem(0, dimensions.len());
        let mut span = interleave.map_or(1, |cut| cut.factor);
        for axis in outermost_first.rev() {
            strides[axis] = span;
            span = span.saturating_mul(dimensions[axis].div_ceil(factor(interleave, axis)));
        }
        let dimensions = dimensions.iter().copied().collect();
        Self { dimensions, strides: PerAxis::Owned(strides), interleave }
    }

    /// The allocation size, if the shape is well formed and within the limits.
    pub(super) fn check(&self, scalar_type: ScalarType) -> Result<usize, ArrayError> {
        if self.dimensions.len() > MAX_RANK {
            return Err(ArrayError::TooManyAxes(self.dimensions.len()));
        }
        if self.count() > MAX_ELEMENTS as usize {
            return Err(ArrayError::TooManyElements(self.shape()));
        }
        self.allocation_size(scalar_type)
    }
}

/// What follows counts on [`StridedShape::check`] having passed.
impl StridedShape<'_> {
    /// Passes if each axis steps over everything that the axes with smaller strides span. That
    /// holds for all slices and permutations of dense arrays.
    pub(super) fn check_no_overlap(&self) -> Result<(), ArrayError> {
        let moving = || self.runs().zip(0..).filter(|&((size, _), _)| size > 1);
        let is_apart = |((_, stride), place): ((usize, usize), usize)| {
            let inner = moving().filter(|&((_, other), at)| (other, at) < (stride, place));
            inner.map(|((size, other), _)| (size - 1) * other).sum::<usize>() < stride
        };
        if self.is_empty() || moving().all(is_apart) {
            return Ok(());
        }
        Err(ArrayError::Overlap { shape: self.shape(), strides: self.strides.to_vec() })
    }

    /// Each axis's size in blocks and its stride, and then the same for the inside of a block.
    fn runs(&self) -> impl Iterator<Item = (usize, usize)> {
        let axes = (0..self.dimensions.len()).map(|axis| {
            let step = self.step(axis);
            (self.dimensions[axis].div_ceil(step.factor), step.stride)
        });
        axes.chain(self.interleave.map(|cut| (cut.factor, 1)))
    }

    #[inline]
    pub(super) fn step(&self, axis: usize) -> Step {
        Step { stride: self.strides[axis], factor: factor(self.interleave, axis) }
    }

    pub(super) fn shape(&self) -> Shape {
        self.dimensions().into()
    }

    #[inline]
    pub(super) fn count(&self) -> usize {
        self.dimensions.iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.dimensions.contains(&0)
    }

    #[inline]
    pub(super) fn has_strides(&self, strides: &[usize], cut: Option<InterleaveLayout>) -> bool {
        let agrees = |(axis, (&size, &stride)): (usize, (&usize, &usize))| {
            let own = self.step(axis);
            own.factor == factor(cut, axis) && (size <= own.factor || own.stride == stride)
        };
        strides.len() == self.strides.len()
            && (self.dimensions.iter().zip(strides).enumerate().all(agrees) || self.is_empty())
    }

    #[inline]
    pub(super) fn is_row_major(&self) -> bool {
        let span = (0..self.dimensions.len()).rev().try_fold(1_usize, |span, axis| {
            let (size, step) = (self.dimensions[axis], self.step(axis));
            let is_dense = step.factor == 1 && (size == 1 || step.stride == span);
            is_dense.then(|| span.saturating_mul(size))
        });
        span.is_some() || self.is_empty()
    }

    /// The offset of the element at `index`, in elements.
    pub(super) fn offset(&self, index: &[usize]) -> Result<usize, ArrayError> {
        let inside = index.iter().zip(self.dimensions()).all(|(at, size)| at < size);
        if !inside || index.len() != self.dimensions.len() {
            return Err(ArrayError::IndexOutOfRange { index: index.into(), shape: self.shape() });
        }
        Ok(index.iter().enumerate().map(|(axis, &at)| self.step(axis).offset(at)).sum())
    }

    /// Narrows `axis` to `range`, and gives the offset of the new first element.
    ///
    /// Interleave blocks stay whole, since kernels take the rest of a block for padding.
    pub(super) fn slice(&mut self, axis: usize, range: Range<usize>) -> Result<usize, ArrayError> {
        let size = self.dimensions.get(axis).copied();
        let Some(size) = size.filter(|&size| range.start <= range.end && range.end <= size) else {
            return Err(ArrayError::SliceOutOfRange { axis, range, shape: self.shape() });
        };
        let step = self.step(axis);
        let is_edge = |at: usize| at.is_multiple_of(step.factor) || at == size;
        if !is_edge(range.start) || !is_edge(range.end) {
            return Err(ArrayError::SliceMisaligned { axis, range, unit: "an interleave block" });
        }
        let sizes = self.dimensions.iter().enumerate();
        self.dimensions = sizes.map(|(at, &n)| if at == axis { range.len() } else { n }).collect();
        Ok(if self.is_empty() { 0 } else { step.offset(range.start) })
    }

    /// Makes axis `order[k]` the new axis `k`.
    pub(super) fn permute(&mut self, order: impl Iterator<Item = usize> + Clone) {
        self.dimensions = order.clone().map(|axis| self.dimensions[axis]).collect();
        self.strides = order.clone().map(|axis| self.strides[axis]).collect();
        if let Some(cut) = &mut self.interleave {
            cut.dimension = order.take_while(|&axis| axis != cut.dimension).count();
        }
    }

    #[inline]
    pub(super) fn reborrow(&self) -> StridedShape<'_> {
        StridedShape::borrowed(&self.dimensions, &self.strides).with_interleave(self.interleave)
    }

    pub(super) fn to_static(&self) -> StridedShape<'static> {
        StridedShape::new(self.dimensions(), self.strides()).with_interleave(self.interleave)
    }
}

#[inline]
fn factor(interleave: Option<InterleaveLayout>, axis: usize) -> usize {
    interleave.filter(|cut| cut.dimension == axis).map_or(1, |cut| cut.factor)
}

fn check_interleave(interleave: Option<InterleaveLayout>, rank: usize) -> Result<(), ArrayError> {
    match interleave.filter(|cut| cut.dimension >= rank || cut.factor == 0) {
        Some(interleave) => Err(ArrayError::InvalidInterleave { interleave, rank }),
        None => Ok(()),
    }
}

pub(super) fn check_order(order: &[usize], rank: usize) -> Result<(), ArrayError> {
    if order.len() == rank && (0..rank).all(|axis| order.contains(&axis)) {
        return Ok(());
    }
    Err(ArrayError::InvalidOrder { order: order.into(), rank })
}

/// Any list of sizes is a row-major shape: an array, a slice, a `Vec` or a [`Shape`].
impl<T: AsRef<[usize]>> From<T> for StridedShape<'_> {
    fn from(dimensions: T) -> Self {
        Self::dense(dimensions.as_ref(), 0..dimensions.as_ref().len(), None)
    }
}

impl Deref for PerAxis<'_> {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        match self {
            Self::Borrowed(numbers) => numbers,
            Self::Owned(numbers) => numbers,
        }
    }
}

impl FromIterator<usize> for PerAxis<'_> {
    fn from_iter<I: IntoIterator<Item = usize>>(numbers: I) -> Self {
        Self::Owned(numbers.into_iter().collect())
    }
}

impl fmt::Debug for PerAxis<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.deref().fmt(f)
    }
}
