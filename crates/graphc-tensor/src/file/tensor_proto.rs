//! ONNX's `TensorProto`: a weight inside a model, or all of a `.pb` file.

use bytes::Bytes;

use super::protobuf::{self, Payload};
use crate::{Blob, MAX_RANK, ScalarType, Shape};

/// ONNX's message for one tensor. Decoding leaves its `raw_data` where that lies.
#[derive(Clone, PartialEq, prost::Message)]
#[prost(prost_path = "protobuf")]
pub struct TensorProto {
    /// The size of each axis.
    #[prost(int64, repeated, packed = "false", tag = "1")]
    pub dims: Vec<i64>,
    /// The type's number, as [`scalar_type`] takes it.
    #[prost(int32, tag = "2")]
    pub data_type: i32,
    /// Elements of `f32`.
    #[prost(float, repeated, tag = "4")]
    pub float_data: Vec<f32>,
    /// Elements of every type that has no other field; a byte's worth each if they are narrower.
    #[prost(int32, repeated, tag = "5")]
    pub int32_data: Vec<i32>,
    /// Strings, which have no [`ScalarType`].
    #[prost(bytes = "bytes", repeated, tag = "6")]
    pub string_data: Vec<Bytes>,
    /// Elements of `i64`.
    #[prost(int64, repeated, tag = "7")]
    pub int64_data: Vec<i64>,
    /// The name, or nothing.
    #[prost(string, tag = "8")]
    pub name: String,
    /// Packed little-endian elements of any type, in place of the typed fields.
    #[prost(bytes = "bytes", tag = "9")]
    pub raw_data: Payload,
    /// Elements of `f64`.
    #[prost(double, repeated, tag = "10")]
    pub double_data: Vec<f64>,
    /// Elements of `u32` and `u64`.
    #[prost(uint64, repeated, tag = "11")]
    pub uint64_data: Vec<u64>,
    /// The `location`, `offset` and `length` of data that lies in another file.
    #[prost(message, repeated, tag = "13")]
    pub external_data: Vec<StringStringEntryProto>,
    /// 1 if the data lies in another file.
    #[prost(int32, tag = "14")]
    pub data_location: i32,
}

/// A key and its value.
#[derive(Clone, PartialEq, prost::Message)]
#[prost(prost_path = "protobuf")]
pub struct StringStringEntryProto {
    /// The key.
    #[prost(string, tag = "1")]
    pub key: String,
    /// The value.
    #[prost(string, tag = "2")]
    pub value: String,
}

/// Why a [`TensorProto`] is not an array.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TensorProtoError {
    /// The data type with this number has no [`ScalarType`].
    #[error("the ONNX data type {} is not supported", foreign_type_name(*.0))]
    UnsupportedType(i32),
    /// One of these sizes is negative, or their product overflows.
    #[error("the shape {0:?} has a negative size or is too large")]
    InvalidShape(Vec<i64>),
    /// There are this many axes, which is more than [`MAX_RANK`].
    #[error("{0} axes are more than the limit of {MAX_RANK}")]
    TooManyAxes(usize),
    /// The data is longer or shorter than the shape.
    #[error("{scalar_type}{shape} takes {expected} bytes, but the data has {found}")]
    #[allow(missing_docs)]
    WrongLength { scalar_type: ScalarType, shape: Shape, expected: usize, found: usize },
    /// The data is not in the message.
    #[error("the tensor's data lies in another file")]
    External,
}

/// The scalar type that ONNX gives this number.
pub fn scalar_type(data_type: i32) -> Result<ScalarType, TensorProtoError> {
    let found = ScalarType::ALL.iter().copied().find(|&ty| self::data_type(ty) == data_type);
    found.ok_or(TensorProtoError::UnsupportedType(data_type))
}

/// ONNX's number for a scalar type.
pub const fn data_type(scalar_type: ScalarType) -> i32 {
    match scalar_type {
        ScalarType::F32 => 1,
        ScalarType::U8 => 2,
        ScalarType::I8 => 3,
        ScalarType::U16 => 4,
        ScalarType::I16 => 5,
        ScalarType::I32 => 6,
        ScalarType::I64 => 7,
        ScalarType::Bool => 9,
        ScalarType::F16 => 10,
        ScalarType::F64 => 11,
        ScalarType::U32 => 12,
        ScalarType::U64 => 13,
        ScalarType::BF16 => 16,
        ScalarType::F8E4M3FN => 17,
        ScalarType::F8E4M3FNUZ => 18,
        ScalarType::F8E5M2 => 19,
        ScalarType::F8E5M2FNUZ => 20,
        ScalarType::U4 => 21,
        ScalarType::I4 => 22,
        ScalarType::F4E2M1 => 23,
        ScalarType::F8E8M0 => 24,
        ScalarType::U2 => 25,
        ScalarType::I2 => 26,
    }
}

/// ONNX's name for a data type that has no [`ScalarType`].
pub fn foreign_type_name(data_type: i32) -> String {
    match data_type {
        0 => "undefined".into(),
        8 => "string".into(),
        14 => "complex64".into(),
        15 => "complex128".into(),
        27 => "float6e2m3".into(),
        28 => "float6e3m2".into(),
        _ => format!("number {data_type}"),
    }
}

impl TensorProto {
    /// The type of the elements.
    pub fn scalar_type(&self) -> Result<ScalarType, TensorProtoError> {
        scalar_type(self.data_type)
    }

    /// The size of each axis.
    pub fn shape(&self) -> Result<Shape, TensorProtoError> {
        if self.dims.len() > MAX_RANK {
            return Err(TensorProtoError::TooManyAxes(self.dims.len()));
        }
        let sizes: Result<Shape, _> = self.dims.iter().map(|&size| usize::try_from(size)).collect();
        sizes.map_err(|_| TensorProtoError::InvalidShape(self.dims.clone()))
    }

    /// Whether `external_data` says where the elements are.
    pub fn is_external(&self) -> bool {
        self.data_location == 1
    }

    /// The type, the shape and the packed row-major elements of a tensor that holds its own data.
    ///
    /// `source` is what the message was decoded from: `raw_data` stays a part of it.
    pub fn packed(&self, source: &Blob) -> Result<(ScalarType, Shape, Blob), TensorProtoError> {
        if self.is_external() {
            return Err(TensorProtoError::External);
        }
        self.packed_with(match self.raw_data.is_empty() {
            true => self.typed_data(self.scalar_type()?).into(),
            false => self.raw_data.within(source),
        })
    }

    /// As [`packed`](Self::packed), with `data` from an external file as the elements.
    pub fn packed_with(&self, data: Blob) -> Result<(ScalarType, Shape, Blob), TensorProtoError> {
        let (scalar_type, shape, found) = (self.scalar_type()?, self.shape()?, data.len());
        match scalar_type.byte_count(shape.count()) {
            None => Err(TensorProtoError::InvalidShape(self.dims.clone())),
            Some(expected) if expected != found => {
                Err(TensorProtoError::WrongLength { scalar_type, shape, expected, found })
            }
            Some(_) => Ok((scalar_type, shape, super::with_valid_bools(scalar_type, data))),
        }
    }

    fn typed_data(&self, scalar_type: ScalarType) -> Vec<u8> {
        let width = scalar_type.bits().div_ceil(8);
        match scalar_type {
            ScalarType::F32 => low_bytes(&self.float_data, width, |x| x.to_bits().into()),
            ScalarType::F64 => low_bytes(&self.double_data, width, f64::to_bits),
            ScalarType::I64 => low_bytes(&self.int64_data, width, |x| x as u64),
            ScalarType::U32 | ScalarType::U64 => low_bytes(&self.uint64_data, width, |x| x),
            ScalarType::Bool => low_bytes(&self.int32_data, width, |x| (x != 0).into()),
            _ => low_bytes(&self.int32_data, width, |x| x as u64),
        }
    }
}

/// The low `width` bytes of each value's bit pattern, little-endian.
fn low_bytes<T: Copy>(values: &[T], width: usize, pattern: impl Fn(T) -> u64) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(values.len() * width);
    for &value in values {
        bytes.extend_from_slice(&pattern(value).to_le_bytes()[..width]);
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;
    use prost::Message;

    fn tensor(scalar_type: ScalarType, dims: &[i64]) -> TensorProto {
        TensorProto { data_type: data_type(scalar_type), dims: dims.into(), ..Default::default() }
    }

    fn bytes_of(tensor: TensorProto) -> Result<Vec<u8>, String> {
        let packed = tensor.packed(&Blob::default()).map_err(|error| error.to_string())?;
        Ok(packed.2.to_vec())
    }

    #[test]
    fn every_type_has_a_number_of_its_own() {
        for &ty in ScalarType::ALL {
            assert_eq!(scalar_type(data_type(ty)), Ok(ty));
        }
    }

    #[test]
    fn typed_fields_are_packed_at_the_width_of_their_type() {
        let ints = |ty, dims, data: &[i32]| {
            bytes_of(TensorProto { int32_data: data.into(), ..tensor(ty, dims) }).unwrap()
        };
        assert_eq!(ints(ScalarType::I16, &[2], &[-2, 3]), [0xfe, 0xff, 3, 0]);
        assert_eq!(ints(ScalarType::F16, &[], &[0x3c00]), [0, 0x3c]);
        assert_eq!(ints(ScalarType::I4, &[3], &[0xf1, 0x07]), [0xf1, 0x07]);
        assert_eq!(ints(ScalarType::Bool, &[2], &[256, 0]), [1, 0]);
        let wide = TensorProto { uint64_data: vec![0x0403_0201], ..tensor(ScalarType::U32, &[1]) };
        assert_eq!(bytes_of(wide).unwrap(), [1, 2, 3, 4]);
    }

    #[test]
    fn raw_data_is_not_copied() {
        let raw = TensorProto { raw_data: vec![7; 8].into(), ..tensor(ScalarType::F32, &[2]) };
        let source = Blob::from(raw.encode_to_vec());
        let decoded = protobuf::decode::<TensorProto>(&source).unwrap().unwrap();
        let (_, shape, data) = decoded.packed(&source).unwrap();
        assert_eq!((shape.dimensions(), &*data), (&[2][..], &[7; 8][..]));
        assert!(source.as_ptr_range().contains(&data.as_ptr()));
    }

    #[test]
    fn faults_are_named() {
        let fault = |tensor| bytes_of(tensor).unwrap_err();
        let f32s = |dims| tensor(ScalarType::F32, dims);
        assert_eq!(fault(f32s(&[3])), "f32[3] takes 12 bytes, but the data has 0");
        assert!(fault(f32s(&[-1])).contains("negative"));
        assert!(fault(f32s(&[1 << 40, 1 << 40])).contains("too large"));
        assert!(fault(TensorProto { data_type: 8, ..f32s(&[]) }).contains("string"));
    }
}
