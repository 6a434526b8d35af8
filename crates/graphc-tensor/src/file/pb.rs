//! `.pb`: one ONNX [`TensorProto`].

use std::io::Write;

use prost::Message;

use super::tensor_proto::{TensorProto, data_type};
use super::{FileFault, Packed, protobuf};
use crate::{Blob, NDArrayView};

/// What opens the field `raw_data` on the wire: its number, and the type for a length and bytes.
const RAW_DATA_KEY: u8 = 9 << 3 | 2;

pub(super) fn read(file: &Blob) -> Result<Packed, FileFault> {
    let tensor = protobuf::decode::<TensorProto>(file)?;
    let tensor = tensor.map_err(|error| FileFault::malformed("ONNX tensor (.pb)", error))?;
    Ok(tensor.packed(file)?)
}

pub(super) fn write(
    out: &mut impl Write,
    name: &str,
    array: &NDArrayView<'_>,
) -> Result<(), FileFault> {
    let dims = array.dimensions().iter().map(|&size| i64::try_from(size).unwrap_or(-1)).collect();
    let data_type = data_type(array.scalar_type());
    let tensor = TensorProto { dims, data_type, name: name.into(), ..TensorProto::default() };
    tensor.shape()?;

    // The last field is framed here, so that the data is not copied into a message first.
    let (mut head, data) = (tensor.encode_to_vec(), array.to_bytes()?);
    head.push(RAW_DATA_KEY);
    prost::encode_length_delimiter(data.len(), &mut head).expect("a vector grows");
    if i32::try_from(head.len() + data.len()).is_err() {
        return Err(FileFault::TooLargeForPb(data.len()));
    }
    out.write_all(&head)?;
    Ok(out.write_all(&data)?)
}
