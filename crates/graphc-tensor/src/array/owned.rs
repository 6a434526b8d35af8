use bytes::Bytes;

use super::copy::copy;
use super::shared_methods::shared_methods;
use super::view::check_bools;
use super::{AlignedBytes, Recycler};
use crate::{
    ArrayError, Blob, Element, NDArrayDescriptor, NDArrayView, NDArrayViewMut, ScalarType,
    StridedShape,
};

/// An array that owns its memory, which is 64-byte aligned.
///
/// Each constructor takes a plain shape, which is row-major, or a [`StridedShape`]. Running out of
/// memory is an error.
///
/// ```
/// # use graphc_tensor::{NDArray, StridedShape};
/// let array = NDArray::from_elements(&[1, 2, 3, 4, 5, 6], StridedShape::new([2, 3], [1, 2]))?;
/// assert_eq!(array.get::<i32>([1, 0])?, 4);
/// assert_eq!(array.to_string(), "[[1, 2, 3],\n [4, 5, 6]]");
/// assert_eq!(array.view().transposed().as_slice::<i32>()?, [1, 4, 2, 5, 3, 6]);
/// # Ok::<(), graphc_tensor::ArrayError>(())
/// ```
pub struct NDArray {
    scalar_type: ScalarType,
    /// Has passed its check, and keeps the elements apart.
    shape: StridedShape<'static>,
    /// As long as the allocation size.
    bytes: AlignedBytes,
    name: Option<Box<str>>,
}

impl NDArray {
    /// An array whose bits are all zero. A large one takes no memory until it is touched.
    pub fn zeros<'s>(
        scalar_type: ScalarType,
        shape: impl Into<StridedShape<'s>>,
    ) -> Result<Self, ArrayError> {
        let shape = shape.into().to_static();
        let size = shape.check(scalar_type)?;
        shape.check_no_overlap()?;
        Ok(Self { scalar_type, shape, bytes: AlignedBytes::zeroed(size)?, name: None })
    }

    /// An array whose elements are any numbers, for a caller who will write them all.
    #[doc(hidden)]
    pub fn to_overwrite(
        scalar_type: ScalarType,
        shape: StridedShape<'_>,
        recycler: &Recycler,
    ) -> Result<Self, ArrayError> {
        let size = shape.check(scalar_type)?;
        // Earlier bytes would stay in any gaps, and are no valid `bool`s.
        let has_gaps = shape.count().checked_mul(scalar_type.bits()) != size.checked_mul(8);
        if has_gaps || scalar_type == ScalarType::Bool {
            return Self::zeros(scalar_type, shape);
        }
        shape.check_no_overlap()?;
        Ok(Self { scalar_type, shape: shape.to_static(), bytes: recycler.lend(size)?, name: None })
    }

    /// Zeros in a descriptor's preferred layout. Its dimensions must be resolved.
    pub fn from_descriptor(descriptor: &NDArrayDescriptor) -> Result<Self, ArrayError> {
        Self::zeros(descriptor.scalar_type(), descriptor.strided_shape()?)
    }

    /// An array in which every element is `value`.
    pub fn full<'s, T: Element>(
        value: T,
        shape: impl Into<StridedShape<'s>>,
    ) -> Result<Self, ArrayError> {
        let mut array = Self::zeros(T::SCALAR_TYPE, shape)?;
        array.view_mut().fill(value)?;
        Ok(array)
    }

    /// A copy of `elements`, which are in logical order whatever the strides.
    pub fn from_elements<'s, T: Element>(
        elements: &[T],
        shape: impl Into<StridedShape<'s>>,
    ) -> Result<Self, ArrayError> {
        let shape = shape.into();
        if elements.len() != shape.count() {
            return Err(ArrayError::WrongCount { shape: shape.shape(), found: elements.len() });
        }
        Self::copy_of(&NDArrayView::from_slice(elements, shape.dimensions())?, shape)
    }

    /// A copy of `memory`, which is laid out as `shape` says and is exactly its
    /// [allocation size](StridedShape::allocation_size). For `bool`, each byte must be 0 or 1.
    pub fn from_bytes<'s>(
        scalar_type: ScalarType,
        memory: &[u8],
        shape: impl Into<StridedShape<'s>>,
    ) -> Result<Self, ArrayError> {
        let mut array = Self::to_hold(scalar_type, memory.len(), shape.into())?;
        check_bools(scalar_type, memory)?;
        array.bytes.copy_from_slice(memory);
        Ok(array)
    }

    /// As [`from_bytes`](Self::from_bytes), reading a blob's file straight into the array.
    #[doc(hidden)]
    pub fn from_blob<'s>(
        scalar_type: ScalarType,
        blob: &Blob,
        shape: impl Into<StridedShape<'s>>,
    ) -> Result<Self, ArrayError> {
        let mut array = Self::to_hold(scalar_type, blob.len(), shape.into())?;
        let outcome = blob.read_into(0, &mut array.bytes);
        outcome.map_err(|cause| ArrayError::Unreadable(cause.to_string()))?;
        check_bools(scalar_type, &array.bytes)?;
        Ok(array)
    }

    /// Zeros that this many bytes may be copied over.
    fn to_hold(
        scalar_type: ScalarType,
        found: usize,
        shape: StridedShape<'_>,
    ) -> Result<Self, ArrayError> {
        let expected = shape.check(scalar_type)?;
        if found != expected {
            return Err(ArrayError::WrongByteCount { expected, found });
        }
        Self::zeros(scalar_type, shape)
    }

    /// `source` in another layout of the same dimensions.
    pub(super) fn copy_of(
        source: &NDArrayView<'_>,
        shape: StridedShape<'_>,
    ) -> Result<Self, ArrayError> {
        let mut array = Self::zeros(source.scalar_type, shape)?;
        copy(source, &mut array.view_mut());
        Ok(Self { name: source.name.map(Into::into), ..array })
    }

    /// The same array with a name.
    pub fn with_name(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// The elements as packed row-major bytes, with no copy if they already lie so.
    #[doc(hidden)]
    pub fn into_blob(self) -> Result<Blob, ArrayError> {
        let packed = if self.is_row_major() { self } else { self.to_array()? };
        Ok(Bytes::from_owner(packed.bytes).into())
    }

    /// The elements in place, if they are [row-major](Self::is_row_major).
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T], ArrayError> {
        self.view_mut().into_mut_slice()
    }

    /// A view to read, slice or transpose. Making it allocates nothing.
    #[inline]
    pub fn view(&self) -> NDArrayView<'_> {
        let (shape, data) = (self.shape.reborrow(), self.as_ptr());
        NDArrayView { scalar_type: self.scalar_type, shape, data, name: self.name() }
    }

    /// A view to write through. Making it allocates nothing.
    #[inline]
    pub fn view_mut(&mut self) -> NDArrayViewMut<'_> {
        NDArrayViewMut::unchecked(self.view())
    }

    /// The type of the elements.
    #[inline]
    pub fn scalar_type(&self) -> ScalarType {
        self.scalar_type
    }

    /// The dimensions, the strides and the interleave together.
    #[inline]
    pub fn strided_shape(&self) -> &StridedShape<'static> {
        &self.shape
    }

    /// The name, if one was given.
    #[inline]
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The address of the first element. It stays the same when the array is moved.
    #[inline]
    pub fn as_ptr(&self) -> *const u8 {
        self.bytes.as_ptr()
    }

    /// The address of the first element, to write through.
    #[inline]
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr()
    }
}

shared_methods!(NDArray);

/// Keeps the layout. It panics if memory runs out, where [`NDArray::to_array`] gives an error.
impl Clone for NDArray {
    fn clone(&self) -> Self {
        let copy = Self::copy_of(&self.view(), self.shape.reborrow());
        copy.unwrap_or_else(|error| panic!("{error}"))
    }
}
