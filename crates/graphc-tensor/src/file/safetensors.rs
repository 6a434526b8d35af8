//! `.safetensors`: the length of a JSON index, the index, and packed data.

use std::cmp::Reverse;
use std::io::{self, Write};

use bytes::Buf;
use safetensors::tensor::{Dtype, Metadata, TensorInfo};

use super::{FileFault, Packed, with_valid_bools};
use crate::{ArrayError, Blob, MAX_RANK, NDArrayView, ScalarType};

const FORMAT: &str = ".safetensors";
/// The key of the index's one entry that is not an array.
const RESERVED_NAME: &str = "__metadata__";
/// The file starts with the length of the index.
const LENGTH_BYTES: usize = size_of::<u64>();
/// The limit of the format's own reader.
const LONGEST_INDEX: u64 = 100_000_000;

const TYPES: &[(ScalarType, Dtype)] = &[
    (ScalarType::Bool, Dtype::BOOL),
    (ScalarType::I8, Dtype::I8),
    (ScalarType::I16, Dtype::I16),
    (ScalarType::I32, Dtype::I32),
    (ScalarType::I64, Dtype::I64),
    (ScalarType::U8, Dtype::U8),
    (ScalarType::U16, Dtype::U16),
    (ScalarType::U32, Dtype::U32),
    (ScalarType::U64, Dtype::U64),
    (ScalarType::F16, Dtype::F16),
    (ScalarType::BF16, Dtype::BF16),
    (ScalarType::F32, Dtype::F32),
    (ScalarType::F64, Dtype::F64),
    (ScalarType::F8E4M3FN, Dtype::F8_E4M3),
    (ScalarType::F8E4M3FNUZ, Dtype::F8_E4M3FNUZ),
    (ScalarType::F8E5M2, Dtype::F8_E5M2),
    (ScalarType::F8E5M2FNUZ, Dtype::F8_E5M2FNUZ),
    (ScalarType::F8E8M0, Dtype::F8_E8M0),
    (ScalarType::F4E2M1, Dtype::F4),
];

pub(super) struct Safetensors {
    file: Blob,
    index: Metadata,
    data_start: usize,
}

impl Safetensors {
    pub fn open(file: Blob) -> Result<Self, FileFault> {
        let part = |range| file.slice(range).ok_or_else(cut_short);
        let index_len = part(0..LENGTH_BYTES)?.read()?.get_u64_le();
        if index_len > LONGEST_INDEX {
            let reason = format!("its index is over the limit of {LONGEST_INDEX} bytes");
            return Err(FileFault::malformed(FORMAT, reason));
        }
        let data_start = LENGTH_BYTES + index_len as usize;
        let index = serde_json::from_slice::<Metadata>(&part(LENGTH_BYTES..data_start)?.read()?);
        let index = index.map_err(|error| FileFault::malformed(FORMAT, error))?;
        let (listed, found) = (index.data_len(), file.len() - data_start);
        if listed != found {
            let reason = format!("its index lists {listed} bytes of data, and it has {found}");
            return Err(FileFault::malformed(FORMAT, reason));
        }
        Ok(Self { file, index, data_start })
    }

    pub fn names(&self) -> Vec<String> {
        self.index.offset_keys()
    }

    /// `None` if no array has the name.
    pub fn packed(&self, name: &str) -> Option<Result<Packed, FileFault>> {
        self.index.info(name).map(|info| self.locate(info))
    }

    fn locate(&self, info: &TensorInfo) -> Result<Packed, FileFault> {
        let known = TYPES.iter().find(|(_, dtype)| *dtype == info.dtype);
        let &(ty, _) = known.ok_or_else(|| FileFault::UnsupportedType(info.dtype.to_string()))?;
        if info.shape.len() > MAX_RANK {
            return Err(ArrayError::TooManyAxes(info.shape.len()).into());
        }
        let (start, end) = info.data_offsets;
        let data = self.file.slice(self.data_start + start..self.data_start + end);
        let data = data.ok_or_else(cut_short)?;
        Ok((ty, info.shape.clone().into(), with_valid_bools(ty, data)))
    }
}

fn cut_short() -> FileFault {
    FileFault::malformed(FORMAT, "it is cut short")
}

/// Writes one array at a time, where the crate's own writers need all in memory, or a path.
pub(super) fn write(
    out: &mut impl Write,
    arrays: &[(&str, NDArrayView<'_>)],
) -> Result<(), FileFault> {
    // With the widest types first, every array is aligned.
    let mut arrays: Vec<_> = arrays.iter().collect();
    arrays.sort_by_key(|(_, array)| Reverse(array.scalar_type().bits()));

    let (mut entries, mut end) = (Vec::new(), 0);
    for (name, array) in &arrays {
        if *name == RESERVED_NAME {
            return Err(FileFault::UnusableName(name.to_string()));
        }
        let info = describe(array, end).map_err(|fault| fault.in_array(name))?;
        end = info.data_offsets.1;
        entries.push((name.to_string(), info));
    }
    let index = Metadata::new(None, entries).map_err(io::Error::other)?;
    let mut index = serde_json::to_vec(&index).map_err(io::Error::other)?;
    index.resize(index.len().next_multiple_of(size_of::<u64>()), b' ');

    out.write_all(&(index.len() as u64).to_le_bytes())?;
    out.write_all(&index)?;
    arrays.iter().try_for_each(|(_, array)| Ok(out.write_all(&array.to_bytes()?)?))
}

/// The index entry of an array whose data starts at `start`. The format holds only whole bytes.
fn describe(array: &NDArrayView<'_>, start: usize) -> Result<TensorInfo, FileFault> {
    let scalar_type = array.scalar_type();
    let bits = array.count() * scalar_type.bits();
    let known = TYPES.iter().find(|(ty, _)| *ty == scalar_type && bits.is_multiple_of(8));
    let &(_, dtype) = known.ok_or(FileFault::UnwritableType { format: FORMAT, scalar_type })?;
    Ok(TensorInfo {
        dtype,
        shape: array.dimensions().into(),
        data_offsets: (start, start + bits / 8),
    })
}
