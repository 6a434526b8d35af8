//! Reads a DLPack tensor in place. NumPy's own `from_dlpack` refuses `bf16` and the 8-bit floats.

use std::ffi::c_void;
use std::slice;

use graphc::ScalarType;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyCapsule};

use super::Memory;
use crate::error::Error;

const MAJOR_VERSION: u32 = 1;

/// The CPU, and the host memory that CUDA and ROCm pin.
const HOST_DEVICES: [i32; 3] = [1, 3, 11];

/// The flags for a tensor that is read-only, and for a copy, in which a result would be lost.
const NOT_WRITABLE: u64 = 0b11;

/// `DLTensor`, with which the older `DLManagedTensor` starts.
#[repr(C)]
struct Tensor {
    data: *mut u8,
    device_type: i32,
    device_id: i32,
    rank: i32,
    type_code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    major: u32,
    minor: u32,
    manager: *mut c_void,
    deleter: *mut c_void,
    flags: u64,
    tensor: Tensor,
}

/// A NumPy array over the memory of `value`. It holds the capsule unconsumed, so that the
/// producer's own destructor frees the tensor.
pub fn import<'py>(name: &str, value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let refuse = |cause: String| Error::new_err(format!("`{name}` {cause}"));
    let capsule = export(value)?;
    // SAFETY: a capsule's name tells what it holds, and every version starts with its number.
    let (tensor, is_writable) = unsafe {
        if capsule.is_valid_checked(Some(c"dltensor")) {
            (capsule.pointer_checked(Some(c"dltensor"))?.cast::<Tensor>().as_ref(), false)
        } else {
            let pointer = capsule.pointer_checked(Some(c"dltensor_versioned"))?;
            let major = pointer.cast::<u32>().read();
            if major != MAJOR_VERSION {
                return Err(refuse(format!("has DLPack version {major}, not {MAJOR_VERSION}")));
            }
            let versioned = pointer.cast::<Versioned>().as_ref();
            (&versioned.tensor, versioned.flags & NOT_WRITABLE == 0)
        }
    };
    let &Tensor { device_type, type_code, bits, lanes, .. } = tensor;
    if !HOST_DEVICES.contains(&device_type) {
        return Err(refuse(format!("is on DLPack's device {device_type}; move it to the CPU")));
    }
    let unknown = || format!("has DLPack's type {type_code} in {lanes} lanes of {bits} bits");
    let scalar_type = scalar_type(type_code, bits).filter(|_| lanes == 1);
    let scalar_type = scalar_type.ok_or_else(|| refuse(unknown() + ", which graphc can't read"))?;

    let per_axis = |numbers: *const i64| {
        (tensor.rank > 0 && !numbers.is_null()).then(|| {
            // SAFETY: the shape, and the strides if there are any, have a number for each axis.
            let numbers = unsafe { slice::from_raw_parts(numbers, tensor.rank as usize) };
            numbers.iter().map(|&number| number as isize).collect()
        })
    };
    let (shape, strides) = (per_axis(tensor.shape).unwrap_or_default(), per_axis(tensor.strides));
    let data = tensor.data.wrapping_add(tensor.byte_offset as usize);
    // SAFETY: the producer keeps the tensor until the capsule is dropped.
    unsafe { Memory { scalar_type, shape, strides, data, is_writable }.lend(capsule) }
}

fn export<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyCapsule>> {
    let py = value.py();
    let newest = [("max_version", (MAJOR_VERSION, 1))].into_py_dict(py)?;
    let capsule = match value.call_method("__dlpack__", (), Some(&newest)) {
        // A producer from before version 1 takes no such argument.
        Err(error) if error.is_instance_of::<PyTypeError>(py) => value.call_method0("__dlpack__"),
        outcome => outcome,
    };
    Ok(capsule?.cast_into()?)
}

fn scalar_type(code: u8, bits: u8) -> Option<ScalarType> {
    match (code, bits) {
        (0, 8..) => ScalarType::from_name(&format!("i{bits}")),
        (1, 8..) => ScalarType::from_name(&format!("u{bits}")),
        (2, _) => ScalarType::from_name(&format!("f{bits}")),
        (4, 16) => Some(ScalarType::BF16),
        (6, 8) => Some(ScalarType::Bool),
        (10, 8) => Some(ScalarType::F8E4M3FN),
        (11, 8) => Some(ScalarType::F8E4M3FNUZ),
        (12, 8) => Some(ScalarType::F8E5M2),
        (13, 8) => Some(ScalarType::F8E5M2FNUZ),
        (14, 8) => Some(ScalarType::F8E8M0),
        _ => None,
    }
}
