//! `graphc_tensor`, and the checked views that it turns into.

use std::ffi::{CStr, c_char, c_void};
use std::ops::Range;
use std::{ptr, slice};

use graphc::{
    ArrayError, InterleaveLayout, NDArrayDescriptor, NDArrayView, NDArrayViewMut, ScalarType,
    StridedShape,
};

use crate::data_type::{DataType, data_type, scalar_type};
use crate::pointer::{required, string};
use crate::status::{Failure, Result, Status, report};

/// The most axes that a tensor has.
pub const GRAPHC_MAX_RANK: usize = 8;

/// In a shape, a size that is not known yet.
pub const GRAPHC_DYNAMIC: isize = -1;

/// An array in the caller's memory, or the description of one. Start from zeros.
#[repr(C)]
pub struct Tensor {
    /// The type of the elements. Nothing is converted silently.
    pub data_type: DataType,
    /// The number of axes.
    pub rank: u32,
    /// The size of each axis, outermost first.
    pub shape: [isize; GRAPHC_MAX_RANK],
    /// The stride of each axis, in elements, and not negative. All zeros mean row-major.
    pub stride: [isize; GRAPHC_MAX_RANK],
    /// The first element, aligned for its type. It may be null if there are no elements.
    pub data: *mut c_void,
    /// The bytes at `data`: at least the allocation size.
    pub data_size_in_bytes: usize,
    /// The argument's name. A run allows null.
    pub name: *const c_char,
    /// The axis that is stored in blocks, if there is a factor.
    pub interleave_axis: u32,
    /// The adjacent elements in a block, or 0 for no blocks. Index i on that axis then adds
    /// i / factor * stride + i % factor to an element's offset.
    pub interleave_factor: u32,
}

/// Gives the bytes from a tensor's first element to the end of its last, with whole blocks.
#[unsafe(no_mangle)]
pub extern "C" fn graphc_tensor_get_allocation_size(
    tensor: Option<&Tensor>,
    bytes: Option<&mut usize>,
) -> Status {
    report(|| {
        let tensor = required(tensor, "tensor")?;
        let scalar_type = scalar_type(tensor.data_type)?;
        *required(bytes, "bytes")? = tensor.strided_shape()?.allocation_size(scalar_type)?;
        Ok(())
    })
}

/// A number for each axis of a tensor, none of them negative.
pub(crate) struct PerAxis {
    numbers: [usize; GRAPHC_MAX_RANK],
    rank: usize,
}

impl AsRef<[usize]> for PerAxis {
    fn as_ref(&self) -> &[usize] {
        &self.numbers[..self.rank]
    }
}

impl Tensor {
    /// What `descriptor` says, with no data. Strides and the size need a fixed shape.
    pub(crate) fn describing(name: &CStr, descriptor: &NDArrayDescriptor) -> Result<Self> {
        let sizes = descriptor.shape().iter().map(|dim| dim.as_size());
        let mut tensor = Self {
            data_type: data_type(descriptor.scalar_type())?,
            rank: descriptor.rank() as u32,
            shape: to_axes(sizes.map(|size| size.map_or(GRAPHC_DYNAMIC, |size| size as isize)))?,
            stride: [0; GRAPHC_MAX_RANK],
            data: ptr::null_mut(),
            data_size_in_bytes: 0,
            name: name.as_ptr(),
            interleave_axis: 0,
            interleave_factor: 0,
        };
        if !descriptor.has_dynamic_shape() {
            tensor.set_strides(&descriptor.preferred_strides()?, descriptor.interleave_layout())?;
            tensor.data_size_in_bytes = descriptor.minimum_byte_count()?;
        }
        Ok(tensor)
    }

    pub(crate) fn set_strides(
        &mut self,
        strides: &[usize],
        interleave: Option<InterleaveLayout>,
    ) -> Result<()> {
        self.stride = to_axes(strides.iter().map(|&stride| stride as isize))?;
        (self.interleave_axis, self.interleave_factor) =
            interleave.map_or((0, 0), |cut| (cut.dimension as u32, cut.factor as u32));
        Ok(())
    }

    /// # Safety
    /// The name is null, or a string that lasts for `'a`.
    pub(crate) unsafe fn name<'a>(&self) -> Result<&'a str> {
        // SAFETY: passed on to the caller.
        unsafe { string(self.name, "name") }
    }

    pub(crate) fn dimensions(&self) -> Result<PerAxis> {
        self.per_axis(&self.shape, "size")
    }

    /// # Safety
    /// For `'a`, `data` is null or has `data_size_in_bytes`, and nothing writes the elements.
    pub(crate) unsafe fn view<'a>(&self) -> Result<NDArrayView<'a>> {
        let (scalar_type, shape, bytes) = self.check_buffer()?;
        let data = self.data.cast_const().cast();
        // SAFETY: the buffer holds the shape. `from_bytes` checks that each bool is 0 or 1.
        Ok(unsafe {
            match scalar_type == ScalarType::Bool && bytes > 0 {
                true => {
                    NDArrayView::from_bytes(scalar_type, slice::from_raw_parts(data, bytes), shape)?
                }
                false => NDArrayView::from_raw_parts(scalar_type, data, shape)?,
            }
        })
    }

    /// # Safety
    /// For `'a`, `data` is null or has `data_size_in_bytes`, and nothing else uses the elements.
    pub(crate) unsafe fn view_mut<'a>(&self) -> Result<NDArrayViewMut<'a>> {
        let (scalar_type, shape, _) = self.check_buffer()?;
        // SAFETY: the buffer holds the shape.
        Ok(unsafe { NDArrayViewMut::from_raw_parts(scalar_type, self.data.cast(), shape)? })
    }

    /// The type, the shape and the allocation size, if the buffer has that much.
    fn check_buffer(&self) -> Result<(ScalarType, StridedShape<'static>, usize)> {
        let (scalar_type, shape) = (scalar_type(self.data_type)?, self.strided_shape()?);
        let (expected, found) = (shape.allocation_size(scalar_type)?, self.data_size_in_bytes);
        required((expected == 0 || !self.data.is_null()).then_some(()), "data")?;
        if found < expected {
            return Err(ArrayError::WrongByteCount { expected, found }.into());
        }
        Ok((scalar_type, shape, expected))
    }

    fn strided_shape(&self) -> Result<StridedShape<'static>> {
        let (dimensions, strides) = (self.dimensions()?, self.per_axis(&self.stride, "stride")?);
        let (dimension, factor) = (self.interleave_axis as usize, self.interleave_factor as usize);
        let interleave = (factor > 0).then_some(InterleaveLayout { dimension, factor });
        if interleave.is_none() && strides.as_ref().iter().all(|&stride| stride == 0) {
            return Ok(dimensions.into());
        }
        Ok(StridedShape::new(dimensions, strides).with_interleave(interleave))
    }

    fn per_axis(&self, given: &[isize], what: &str) -> Result<PerAxis> {
        let rank = self.rank as usize;
        let given = given.get(..rank).ok_or_else(|| Failure::argument(too_many_axes(rank)))?;
        let mut numbers = [0; GRAPHC_MAX_RANK];
        for (axis, &number) in given.iter().enumerate() {
            numbers[axis] = usize::try_from(number).map_err(|_| {
                Failure::argument(format!("the {what} of axis {axis} is {number}, below 0"))
            })?;
        }
        Ok(PerAxis { numbers, rank })
    }
}

/// The addresses from a view's first element to the end of its last.
pub(crate) fn span(view: &NDArrayView<'_>) -> Range<usize> {
    let start = view.as_ptr().addr();
    start..start.saturating_add(view.allocation_size())
}

pub(crate) fn to_axes(
    numbers: impl ExactSizeIterator<Item = isize>,
) -> Result<[isize; GRAPHC_MAX_RANK]> {
    if numbers.len() > GRAPHC_MAX_RANK {
        return Err(Failure::unsupported(too_many_axes(numbers.len())));
    }
    let mut axes = [0; GRAPHC_MAX_RANK];
    axes.iter_mut().zip(numbers).for_each(|(axis, number)| *axis = number);
    Ok(axes)
}

fn too_many_axes(rank: usize) -> String {
    format!("a graphc_tensor has at most {GRAPHC_MAX_RANK} axes, not {rank}")
}
