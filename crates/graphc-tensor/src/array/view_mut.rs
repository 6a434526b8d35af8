use std::ops::Range;
use std::slice;

use super::copy::copy;
use super::shared_methods::shared_methods;
use super::view::check_bools;
use crate::{ArrayError, Element, MAX_RANK, NDArrayView, ScalarType, StridedShape};

/// An array that is read and written in someone else's memory, in any layout.
///
/// No two elements share memory: each axis must step over all that the axes with smaller strides
/// span, as in every slice and permutation of a dense array.
///
/// ```
/// # use graphc_tensor::{NDArrayView, NDArrayViewMut};
/// let mut canvas = [0_u8; 6];
/// let mut column = NDArrayViewMut::from_slice(&mut canvas, [2, 3])?.slice(1, 2..3)?;
/// column.copy_from(&NDArrayView::from_slice(&[7_u8, 9], [2, 1])?)?;
/// assert_eq!(canvas, [0, 0, 7, 0, 0, 9]);
/// # Ok::<(), graphc_tensor::ArrayError>(())
/// ```
pub struct NDArrayViewMut<'a> {
    /// Its elements are apart, writable and ours alone, so it is only ever lent out by `view`.
    inner: NDArrayView<'a>,
}

impl<'a> NDArrayViewMut<'a> {
    /// A view of `memory`, which starts with the first element and may go on past the last.
    pub fn from_slice<T: Element>(
        memory: &'a mut [T],
        shape: impl Into<StridedShape<'a>>,
    ) -> Result<Self, ArrayError> {
        Self::within(T::SCALAR_TYPE, size_of_val(memory), memory.as_mut_ptr().cast(), shape.into())
    }

    /// As [`from_slice`](Self::from_slice), for any scalar type. The bytes must be aligned for an
    /// element, and for `bool` all that the view spans must be 0 or 1.
    pub fn from_bytes(
        scalar_type: ScalarType,
        memory: &'a mut [u8],
        shape: impl Into<StridedShape<'a>>,
    ) -> Result<Self, ArrayError> {
        let shape = shape.into();
        check_bools(scalar_type, &memory[..shape.check(scalar_type)?.min(memory.len())])?;
        Self::within(scalar_type, memory.len(), memory.as_mut_ptr(), shape)
    }

    /// A view of memory that Rust does not own. The shape and the alignment are still checked.
    ///
    /// # Safety
    ///
    /// As for [`NDArrayView::from_raw_parts`], but the memory must be writable, and for `'a`
    /// nothing else may read or write a byte that holds an element or an interleave block's
    /// padding. Elements of a byte or more need only be initialised before they are read.
    pub unsafe fn from_raw_parts(
        scalar_type: ScalarType,
        data: *mut u8,
        shape: impl Into<StridedShape<'a>>,
    ) -> Result<Self, ArrayError> {
        Self::within(scalar_type, usize::MAX, data, shape.into())
    }

    fn within(
        scalar_type: ScalarType,
        len: usize,
        data: *mut u8,
        shape: StridedShape<'a>,
    ) -> Result<Self, ArrayError> {
        let inner = NDArrayView::within(scalar_type, data, len, shape)?;
        inner.shape.check_no_overlap()?;
        Ok(Self { inner })
    }

    /// `inner` must already be all that the field promises.
    #[inline]
    pub(super) fn unchecked(inner: NDArrayView<'a>) -> Self {
        Self { inner }
    }

    /// The same view with a name.
    pub fn with_name(self, name: &'a str) -> Self {
        Self { inner: self.inner.with_name(name) }
    }

    /// The part in `range` along `axis`. It can't cut an interleave block or start inside a byte.
    pub fn slice(self, axis: usize, range: Range<usize>) -> Result<Self, ArrayError> {
        Ok(Self { inner: self.inner.slice(axis, range)? })
    }

    /// The same elements, with axis `order[k]` as the new axis `k`.
    pub fn permuted(self, order: impl AsRef<[usize]>) -> Result<Self, ArrayError> {
        Ok(Self { inner: self.inner.permuted(order)? })
    }

    /// The same elements with the axes reversed.
    pub fn transposed(self) -> Self {
        Self { inner: self.inner.transposed() }
    }

    /// Sets every element from `source`, which has the same type and shape, and any layout.
    ///
    /// This allocates nothing, and leaves the memory between the elements as it is.
    pub fn copy_from(&mut self, source: &NDArrayView<'_>) -> Result<(), ArrayError> {
        source.check_type(self.scalar_type())?;
        if source.dimensions() != self.dimensions() {
            return Err(ArrayError::WrongShape { expected: self.shape(), found: source.shape() });
        }
        copy(source, self);
        Ok(())
    }

    /// Sets every element to `value`.
    pub fn fill<T: Element>(&mut self, value: T) -> Result<(), ArrayError> {
        let (value, (mut sizes, strides)) = ([value], ([0; MAX_RANK], [0; MAX_RANK]));
        let rank = self.rank();
        sizes[..rank].copy_from_slice(self.dimensions());
        let repeated = StridedShape::borrowed(&sizes[..rank], &strides[..rank]);
        self.copy_from(&NDArrayView::from_slice(&value, repeated)?)
    }

    /// The elements in place, if they are [row-major](Self::is_row_major).
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T], ArrayError> {
        self.view_mut().into_mut_slice()
    }

    pub(super) fn into_mut_slice<T: Element>(mut self) -> Result<&'a mut [T], ArrayError> {
        self.inner.check_slice::<T>()?;
        // SAFETY: the elements are `T`s in one run, and ours alone for `'a`.
        Ok(unsafe { slice::from_raw_parts_mut(self.as_mut_ptr().cast(), self.count()) })
    }

    /// The same elements, to read.
    #[inline]
    pub fn view(&self) -> NDArrayView<'_> {
        self.inner.view()
    }

    /// The same view, borrowed from this one.
    #[inline]
    pub fn view_mut(&mut self) -> NDArrayViewMut<'_> {
        NDArrayViewMut { inner: self.inner.view() }
    }

    /// The type of the elements.
    #[inline]
    pub fn scalar_type(&self) -> ScalarType {
        self.inner.scalar_type
    }

    /// The dimensions, the strides and the interleave together.
    #[inline]
    pub fn strided_shape(&self) -> &StridedShape<'a> {
        &self.inner.shape
    }

    /// The name, if one was given.
    pub fn name(&self) -> Option<&'a str> {
        self.inner.name
    }

    /// The address of the first element, which is aligned for it and never null.
    #[inline]
    pub fn as_ptr(&self) -> *const u8 {
        self.inner.data
    }

    /// The address of the first element, to write through.
    #[inline]
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.inner.data.cast_mut()
    }
}

shared_methods!(NDArrayViewMut<'_>);
