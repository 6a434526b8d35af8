//! Arrays between Python and Rust. Every kind of argument first becomes a NumPy array.

mod argument;
mod dlpack;
mod dtype;

use std::ffi::c_int;
use std::ptr;

use graphc::{NDArray, NDArrayView, ScalarType};
use numpy::npyffi::{self, NpyTypes};
use numpy::{PY_ARRAY_API, PyArrayDescrMethods};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

pub use self::argument::{Argument, check_apart};
pub use self::dtype::dtype;
use crate::error::OrRaise;

/// A NumPy array that takes over the memory of `array`, if NumPy can describe that.
pub fn into_numpy(py: Python<'_>, mut array: NDArray) -> PyResult<Bound<'_, PyAny>> {
    let scalar_type = array.scalar_type();
    if scalar_type.bits() < 8 {
        array = unpack(&array.view()).or_raise()?;
    } else if array.interleave_layout().is_some() {
        array = array.to_array().or_raise()?;
    }
    let signed = |numbers: &[usize]| numbers.iter().map(|&x| x as isize).collect();
    let memory = Memory {
        scalar_type,
        shape: signed(array.dimensions()),
        strides: Some(signed(array.strides())),
        data: array.as_mut_ptr(),
        is_writable: true,
    };
    let owner = PyCapsule::new_with_value(py, array, c"graphc.NDArray")?;
    // SAFETY: the capsule owns the array, whose elements don't move with it.
    unsafe { memory.lend(owner) }
}

/// Elements that something other than NumPy owns.
struct Memory {
    scalar_type: ScalarType,
    shape: Vec<isize>,
    /// In elements. `None` is row-major.
    strides: Option<Vec<isize>>,
    data: *mut u8,
    is_writable: bool,
}

impl Memory {
    /// # Safety
    /// The elements are as described, a whole number of bytes each, for as long as `owner` lives.
    unsafe fn lend(mut self, owner: Bound<'_, PyCapsule>) -> PyResult<Bound<'_, PyAny>> {
        let py = owner.py();
        let size = self.scalar_type.bits().div_ceil(8) as isize;
        self.strides.iter_mut().flatten().for_each(|stride| *stride = stride.wrapping_mul(size));
        // SAFETY: NumPy copies the shape and the strides, and takes over the dtype and the owner.
        unsafe {
            let array = PY_ARRAY_API.PyArray_NewFromDescr(
                py,
                npyffi::get_type_object(py, NpyTypes::PyArray_Type),
                dtype(py, self.scalar_type)?.into_dtype_ptr(),
                self.shape.len() as c_int,
                self.shape.as_mut_ptr(),
                self.strides.as_mut().map_or(ptr::null_mut(), Vec::as_mut_ptr),
                self.data.cast(),
                if self.is_writable { npyffi::NPY_ARRAY_WRITEABLE } else { 0 },
                ptr::null_mut(),
            );
            let array = Bound::from_owned_ptr_or_err(py, array)?;
            match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), owner.into_ptr()) {
                0 => Ok(array),
                _ => Err(PyErr::fetch(py)),
            }
        }
    }
}

/// Packs the low bits of each byte: `ml_dtypes` gives a whole byte to a narrower element.
fn pack(bytes: &NDArrayView<'_>, scalar_type: ScalarType) -> graphc::Result<NDArray> {
    let bits = scalar_type.bits();
    let join = |group: &[u8]| group.iter().rfold(0, |byte, x| (byte << bits) | (x % (1 << bits)));
    let packed: Vec<u8> = bytes.to_bytes()?.chunks(8 / bits).map(join).collect();
    Ok(NDArray::from_bytes(scalar_type, &packed, bytes.dimensions())?)
}

/// The inverse of [`pack`].
fn unpack(packed: &NDArrayView<'_>) -> graphc::Result<NDArray> {
    let (bits, source) = (packed.scalar_type().bits(), packed.to_bytes()?);
    let mut bytes = NDArray::zeros(ScalarType::U8, packed.dimensions())?;
    for (at, byte) in bytes.as_mut_slice::<u8>()?.iter_mut().enumerate() {
        *byte = (source[at * bits / 8] >> (at * bits % 8)) % (1 << bits);
    }
    Ok(bytes)
}
