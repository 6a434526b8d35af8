//! The files that hold arrays.

pub mod tensor_proto;

use crate::{Blob, ScalarType};

/// Files may hold any byte but 0 for `true`, where kernels count on 1. Copies only such data.
fn with_valid_bools(scalar_type: ScalarType, data: Blob) -> Blob {
    if scalar_type != ScalarType::Bool || data.iter().all(|&byte| byte <= 1) {
        return data;
    }
    data.iter().map(|&byte| u8::from(byte != 0)).collect::<Vec<_>>().into()
}
