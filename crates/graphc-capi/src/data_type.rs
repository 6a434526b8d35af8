//! The numbers that stand for scalar types. They never change.

use graphc::ScalarType;

use crate::status::{Failure, Result};

/// The type of a tensor's elements: a GRAPHC_TYPE_ value. A bool is a byte that is 0 or 1. Types
/// narrower than a byte are packed, the first element in the lowest bits.
pub type DataType = u32;

pub const GRAPHC_TYPE_BOOL: DataType = 1;
pub const GRAPHC_TYPE_I8: DataType = 2;
pub const GRAPHC_TYPE_I16: DataType = 3;
pub const GRAPHC_TYPE_I32: DataType = 4;
pub const GRAPHC_TYPE_I64: DataType = 5;
pub const GRAPHC_TYPE_U8: DataType = 6;
pub const GRAPHC_TYPE_U16: DataType = 7;
pub const GRAPHC_TYPE_U32: DataType = 8;
pub const GRAPHC_TYPE_U64: DataType = 9;
pub const GRAPHC_TYPE_F16: DataType = 10;
pub const GRAPHC_TYPE_BF16: DataType = 11;
pub const GRAPHC_TYPE_F32: DataType = 12;
pub const GRAPHC_TYPE_F64: DataType = 13;
pub const GRAPHC_TYPE_I4: DataType = 14;
pub const GRAPHC_TYPE_U4: DataType = 15;
pub const GRAPHC_TYPE_I2: DataType = 16;
pub const GRAPHC_TYPE_U2: DataType = 17;
pub const GRAPHC_TYPE_F8E4M3FN: DataType = 18;
pub const GRAPHC_TYPE_F8E4M3FNUZ: DataType = 19;
pub const GRAPHC_TYPE_F8E5M2: DataType = 20;
pub const GRAPHC_TYPE_F8E5M2FNUZ: DataType = 21;
pub const GRAPHC_TYPE_F8E8M0: DataType = 22;
pub const GRAPHC_TYPE_F4E2M1: DataType = 23;

const TYPES: &[(DataType, ScalarType)] = &[
    (GRAPHC_TYPE_BOOL, ScalarType::Bool),
    (GRAPHC_TYPE_I8, ScalarType::I8),
    (GRAPHC_TYPE_I16, ScalarType::I16),
    (GRAPHC_TYPE_I32, ScalarType::I32),
    (GRAPHC_TYPE_I64, ScalarType::I64),
    (GRAPHC_TYPE_U8, ScalarType::U8),
    (GRAPHC_TYPE_U16, ScalarType::U16),
    (GRAPHC_TYPE_U32, ScalarType::U32),
    (GRAPHC_TYPE_U64, ScalarType::U64),
    (GRAPHC_TYPE_F16, ScalarType::F16),
    (GRAPHC_TYPE_BF16, ScalarType::BF16),
    (GRAPHC_TYPE_F32, ScalarType::F32),
    (GRAPHC_TYPE_F64, ScalarType::F64),
    (GRAPHC_TYPE_I4, ScalarType::I4),
    (GRAPHC_TYPE_U4, ScalarType::U4),
    (GRAPHC_TYPE_I2, ScalarType::I2),
    (GRAPHC_TYPE_U2, ScalarType::U2),
    (GRAPHC_TYPE_F8E4M3FN, ScalarType::F8E4M3FN),
    (GRAPHC_TYPE_F8E4M3FNUZ, ScalarType::F8E4M3FNUZ),
    (GRAPHC_TYPE_F8E5M2, ScalarType::F8E5M2),
    (GRAPHC_TYPE_F8E5M2FNUZ, ScalarType::F8E5M2FNUZ),
    (GRAPHC_TYPE_F8E8M0, ScalarType::F8E8M0),
    (GRAPHC_TYPE_F4E2M1, ScalarType::F4E2M1),
];

pub(crate) fn scalar_type(code: DataType) -> Result<ScalarType> {
    let found = TYPES.iter().find(|row| row.0 == code).map(|row| row.1);
    found.ok_or_else(|| Failure::argument(format!("the data type {code} is no GRAPHC_TYPE_ value")))
}

pub(crate) fn data_type(scalar_type: ScalarType) -> Result<DataType> {
    let found = TYPES.iter().find(|row| row.1 == scalar_type).map(|row| row.0);
    found.ok_or_else(|| Failure::unsupported(format!("{scalar_type} has no data type in C")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_scalar_type_has_a_code_of_its_own() {
        for &each in ScalarType::ALL {
            assert_eq!(data_type(each).and_then(scalar_type).ok(), Some(each));
        }
    }
}
