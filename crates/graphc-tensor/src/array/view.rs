use std::borrow::Cow;
use std::ops::Range;
use std::slice;

use super::copy::copy;
use super::shared_methods::shared_methods;
use super::strided_shape::check_order;
use crate::{ArrayError, Element, NDArrayViewMut, ScalarType, StridedShape};

/// An array that is read from someone else's memory, in any layout.
///
/// Elements may share memory: a stride of 0 repeats one along its axis. Up to rank 8, making,
/// slicing and transposing a view allocate nothing.
///
/// ```
/// # use graphc_tensor::{NDArrayView, StridedShape};
/// let stereo = [0.1_f32, 0.2, 0.3, 0.4, 0.5, 0.6];
/// let frames = NDArrayView::from_slice(&stereo, [3, 2])?;
/// let right = frames.transposed().slice(0, 1..2)?;
/// assert_eq!(right.to_vec::<f32>()?, [0.2, 0.4, 0.6]);
///
/// let left = NDArrayView::from_slice(&stereo, StridedShape::new([3], [2]))?;
/// assert_eq!(left.to_string(), "[0.1, 0.3, 0.5]");
/// # Ok::<(), graphc_tensor::ArrayError>(())
/// ```
#[derive(Clone)]
pub struct NDArrayView<'a> {
    pub(super) scalar_type: ScalarType,
    /// Has passed its check.
    pub(super) shape: StridedShape<'a>,
    /// Aligned for an element. For `'a`, it reaches a valid element at every offset of `shape`.
    pub(super) data: *const u8,
    pub(super) name: Option<&'a str>,
}

// SAFETY: a view is a shared borrow of plain numbers.
unsafe impl Send for NDArrayView<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for NDArrayView<'_> {}

impl<'a> NDArrayView<'a> {
    /// A view of `memory`, which starts with the first element and may go on past the last.
    pub fn from_slice<T: Element>(
        memory: &'a [T],
        shape: impl Into<StridedShape<'a>>,
    ) -> Result<Self, ArrayError> {
        Self::within(T::SCALAR_TYPE, memory.as_ptr().cast(), size_of_val(memory), shape.into())
    }

    /// As [`from_slice`](Self::from_slice), for any scalar type. The bytes must be aligned for an
    /// element, and for `bool` all that the view spans must be 0 or 1.
    pub fn from_bytes(
        scalar_type: ScalarType,
        memory: &'a [u8],
        shape: impl Into<StridedShape<'a>>,
    ) -> Result<Self, ArrayError> {
        let view = Self::within(scalar_type, memory.as_ptr(), memory.len(), shape.into())?;
        check_bools(scalar_type, &memory[..view.allocation_size()])?;
        Ok(view)
    }

    /// A view of memory that Rust does not own. The shape and the alignment are still checked.
    ///
    /// # Safety
    ///
    /// Unless the shape is empty, `data` must start the shape's
    /// [allocation size](StridedShape::allocation_size) in bytes of one allocation. For `'a`, the
    /// elements must be initialised (0 or 1, for `bool`) and nothing may write them.
    pub unsafe fn from_raw_parts(
        scalar_type: ScalarType,
        data: *const u8,
        shape: impl Into<StridedShape<'a>>,
    ) -> Result<Self, ArrayError> {
        Self::within(scalar_type, data, usize::MAX, shape.into())
    }

    /// Checks `shape` against the `len` bytes at `data`, which the caller has borrowed for `'a`.
    pub(super) fn within(
        scalar_type: ScalarType,
        data: *const u8,
        len: usize,
        shape: StridedShape<'a>,
    ) -> Result<Self, ArrayError> {
        let expected = shape.check(scalar_type)?;
        if len < expected {
            return Err(ArrayError::WrongByteCount { expected, found: len });
        }
        let address = data.addr();
        if expected == 0 {
            let data = std::ptr::dangling::<u64>().cast();
            return Ok(Self { scalar_type, shape, data, name: None });
        }
        if address == 0 || !address.is_multiple_of(scalar_type.bits().div_ceil(8)) {
            return Err(ArrayError::InvalidAddress { scalar_type, address });
        }
        Ok(Self { scalar_type, shape, data, name: None })
    }

    /// The same view with a name.
    pub fn with_name(self, name: &'a str) -> Self {
        Self { name: Some(name), ..self }
    }

    /// The part in `range` along `axis`. It can't cut an interleave block or start inside a byte.
    pub fn slice(mut self, axis: usize, range: Range<usize>) -> Result<Self, ArrayError> {
        let first_bit = self.shape.slice(axis, range.clone())? * self.scalar_type.bits();
        if !first_bit.is_multiple_of(8) {
            return Err(ArrayError::SliceMisaligned { axis, range, unit: "a byte" });
        }
        Ok(Self { data: self.data.wrapping_add(first_bit / 8), ..self })
    }

    /// The same elements, with axis `order[k]` as the new axis `k`.
    pub fn permuted(mut self, order: impl AsRef<[usize]>) -> Result<Self, ArrayError> {
        check_order(order.as_ref(), self.rank())?;
        self.shape.permute(order.as_ref().iter().copied());
        Ok(self)
    }

    /// The same elements with the axes reversed.
    pub fn transposed(mut self) -> Self {
        self.shape.permute((0..self.rank()).rev());
        self
    }

    /// The same view, borrowed from this one.
    #[inline]
    pub fn view(&self) -> NDArrayView<'_> {
        NDArrayView { shape: self.shape.reborrow(), ..*self }
    }

    /// The type of the elements.
    #[inline]
    pub fn scalar_type(&self) -> ScalarType {
        self.scalar_type
    }

    /// The dimensions, the strides and the interleave together.
    #[inline]
    pub fn strided_shape(&self) -> &StridedShape<'a> {
        &self.shape
    }

    /// The name, if one was given.
    pub fn name(&self) -> Option<&'a str> {
        self.name
    }

    /// The address of the first element, which is aligned for it and never null.
    #[inline]
    pub fn as_ptr(&self) -> *const u8 {
        self.data
    }
}

shared_methods!(NDArrayView<'_>);

/// The work behind the shared methods.
impl<'a> NDArrayView<'a> {
    pub(super) fn check_type(&self, expected: ScalarType) -> Result<(), ArrayError> {
        match self.scalar_type {
            found if found == expected => Ok(()),
            found => Err(ArrayError::WrongType { expected, found }),
        }
    }

    /// Passes if the elements are a `[T]`.
    pub(super) fn check_slice<T: Element>(&self) -> Result<(), ArrayError> {
        self.check_type(T::SCALAR_TYPE)?;
        if self.is_row_major() { Ok(()) } else { Err(ArrayError::NotRowMajor) }
    }

    pub(super) fn element<T: Element>(&self, index: &[usize]) -> Result<T, ArrayError> {
        self.check_type(T::SCALAR_TYPE)?;
        let offset = self.shape.offset(index)?;
        // SAFETY: the offset is that of an element, and its type is `T`.
        Ok(unsafe { self.data.cast::<T>().add(offset).read() })
    }

    /// The bit pattern of an element of any type.
    pub(super) fn bits_at(&self, index: &[usize]) -> Result<u64, ArrayError> {
        let bits = self.scalar_type.bits();
        let first_bit = self.shape.offset(index)? * bits;
        // SAFETY: these bytes hold one element.
        let bytes =
            unsafe { slice::from_raw_parts(self.data.add(first_bit / 8), bits.div_ceil(8)) };
        Ok(self.scalar_type.read_bits(bytes, first_bit % 8 / bits))
    }

    pub(super) fn into_slice<T: Element>(self) -> Result<&'a [T], ArrayError> {
        self.check_slice::<T>()?;
        // SAFETY: the elements are `T`s in one run, borrowed for `'a`.
        Ok(unsafe { slice::from_raw_parts(self.data.cast(), self.count()) })
    }

    pub(super) fn into_vec<T: Element>(self) -> Result<Vec<T>, ArrayError> {
        self.check_type(T::SCALAR_TYPE)?;
        let mut elements = default_vec(self.count())?;
        copy(&self, &mut NDArrayViewMut::from_slice(&mut elements, self.dimensions())?);
        Ok(elements)
    }

    pub(super) fn into_bytes(self) -> Result<Cow<'a, [u8]>, ArrayError> {
        let bits = self.count() * self.scalar_type.bits();
        // The rest of a last byte that is only part used may belong to another array.
        if self.is_row_major() && bits.is_multiple_of(8) {
            // SAFETY: the elements fill these bytes, and are borrowed for `'a`.
            return Ok(unsafe { slice::from_raw_parts(self.data, bits / 8) }.into());
        }
        let mut bytes = default_vec::<u8>(bits.div_ceil(8))?;
        let (shape, data) = (self.dimensions().into(), bytes.as_mut_ptr().cast_const());
        // The bytes may be unaligned, which `copy` alone does not mind.
        copy(&self, &mut NDArrayViewMut::unchecked(NDArrayView { shape, data, ..self }));
        Ok(bytes.into())
    }
}

fn default_vec<T: Element>(count: usize) -> Result<Vec<T>, ArrayError> {
    let (mut elements, bytes) = (Vec::new(), count * size_of::<T>());
    crate::memory::check(bytes)?;
    elements.try_reserve_exact(count).map_err(|_| ArrayError::OutOfMemory { bytes })?;
    elements.resize(count, T::default());
    Ok(elements)
}

pub(super) fn check_bools(scalar_type: ScalarType, bytes: &[u8]) -> Result<(), ArrayError> {
    if scalar_type == ScalarType::Bool
        && let Some(offset) = bytes.iter().position(|&byte| byte > 1)
    {
        return Err(ArrayError::InvalidBool { offset, found: bytes[offset] });
    }
    Ok(())
}
