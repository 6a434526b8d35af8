//! MIL's types of elements.

use graphc_ir::{Error, Result};
use graphc_tensor::ScalarType::{self, *};

/// The number of the type of strings, which name modes and classes.
pub(crate) const STRING: i32 = 2;

/// A type that graphc supports.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct DataType {
    /// Its number in a program.
    pub number: i32,
    /// Its name where an operator takes one.
    pub name: &'static str,
    /// The type that holds its elements in a graph.
    pub scalar_type: ScalarType,
    /// The width of an element in the model, which may be less.
    pub bits: usize,
    /// Its number in a file of weights, or 0 if it never lies in one.
    pub file_code: u32,
}

const fn plain(number: i32, name: &'static str, ty: ScalarType, file_code: u32) -> DataType {
    DataType { number, name, scalar_type: ty, bits: ty.bits(), file_code }
}

const SUPPORTED: &[DataType] = &[
    plain(1, "bool", Bool, 0),
    plain(10, "fp16", F16, 1),
    plain(11, "fp32", F32, 2),
    plain(21, "int8", I8, 4),
    plain(22, "int16", I16, 6),
    plain(23, "int32", I32, 14),
    plain(24, "int64", I64, 0),
    plain(25, "int4", I4, 8),
    plain(31, "uint8", U8, 3),
    plain(32, "uint16", U16, 7),
    plain(33, "uint32", U32, 15),
    plain(35, "uint4", U4, 11),
    plain(36, "uint2", U2, 10),
    DataType { bits: 1, ..plain(37, "uint1", U8, 9) },
    DataType { bits: 6, ..plain(38, "uint6", U8, 13) },
    DataType { bits: 3, ..plain(39, "uint3", U8, 12) },
];

/// MIL defines these too, and coremltools never writes them.
const UNSUPPORTED: &[(i32, &str)] =
    &[(12, "fp64"), (13, "bf16"), (34, "uint64"), (40, "fp8e4m3fn"), (41, "fp8e5m2")];

impl DataType {
    /// The error's message is a noun, for a list of what is missing.
    pub fn numbered(number: i32) -> Result<Self> {
        SUPPORTED.iter().copied().find(|ty| ty.number == number).ok_or_else(|| {
            Error::unsupported(match UNSUPPORTED.iter().find(|(own, _)| *own == number) {
                Some((_, name)) => format!("the data type {name}"),
                None if number == STRING => "strings as data".into(),
                None => format!("the data type {number}"),
            })
        })
    }

    pub fn named(name: &str) -> Result<Self> {
        let found = SUPPORTED.iter().copied().find(|ty| ty.name == name);
        found.ok_or_else(|| Error::unsupported(format!("the data type {name} is unknown")))
    }
}
