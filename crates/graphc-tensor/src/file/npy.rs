//! `.npy`: a Python dictionary that describes one array, and then its elements.
//!
//! The `.npy` crates multiply a header's sizes unchecked, so only the dictionary is left to a crate.

use std::io::{self, Read, Write};

use py_literal::Value;

use super::FileFault;
use crate::{AlignedBytes, NDArray, NDArrayView, NDArrayViewMut, ScalarType, Shape};

const FORMAT: &str = ".npy";
const MAGIC: &[u8; 6] = b"\x93NUMPY";
/// NumPy's own limit on the header of a file that it does not trust.
const LONGEST_HEADER: usize = 10_000;
/// The data starts at a multiple of this.
const DATA_ALIGNMENT: usize = 64;
/// The most bytes that are held beside the array while it is read. They fit the second cache.
const CHUNK: usize = 256 << 10;

/// NumPy's code for each type that it has, without the mark of byte order.
const TYPES: &[(ScalarType, &str)] = &[
    (ScalarType::Bool, "b1"),
    (ScalarType::I8, "i1"),
    (ScalarType::I16, "i2"),
    (ScalarType::I32, "i4"),
    (ScalarType::I64, "i8"),
    (ScalarType::U8, "u1"),
    (ScalarType::U16, "u2"),
    (ScalarType::U32, "u4"),
    (ScalarType::U64, "u8"),
    (ScalarType::F16, "f2"),
    (ScalarType::F32, "f4"),
    (ScalarType::F64, "f8"),
];

struct Header {
    scalar_type: ScalarType,
    is_big_endian: bool,
    is_fortran_order: bool,
    shape: Shape,
}

/// Reads a row-major array from a source of `len` bytes.
pub(super) fn read(source: impl Read, len: u64) -> Result<NDArray, FileFault> {
    let mut source = source.take(len);
    let header = Header::parse(&read_header_text(&mut source)?)?;
    let (scalar_type, shape, found) = (header.scalar_type, &header.shape, source.limit());
    let size = scalar_type.byte_count(shape.count()).filter(|&size| size as u64 <= found);
    let size = size.ok_or_else(|| {
        malformed(format!("it is cut short: {found} bytes of data can't hold {scalar_type}{shape}"))
    })?;

    let mut array = NDArray::zeros(scalar_type, shape)?;
    let whole = array.view_mut();
    let in_file_order = if header.is_fortran_order { whole.transposed() } else { whole };
    header.fill(in_file_order, &mut source, &mut AlignedBytes::zeroed(size.min(CHUNK))?)?;
    Ok(array)
}

pub(super) fn write(out: &mut impl Write, array: &NDArrayView<'_>) -> Result<(), FileFault> {
    let scalar_type = array.scalar_type();
    let known = TYPES.iter().find(|(ty, _)| *ty == scalar_type);
    let (_, code) = known.ok_or(FileFault::UnwritableType { format: "NumPy", scalar_type })?;
    let sizes: String = array.dimensions().iter().map(|size| format!("{size},")).collect();
    let text = format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({sizes})}}");

    let version = [1, 0];
    let preamble = MAGIC.len() + version.len() + size_of::<u16>();
    let padded = (preamble + text.len() + 1).next_multiple_of(DATA_ALIGNMENT) - preamble;
    out.write_all(&[&MAGIC[..], &version, &(padded as u16).to_le_bytes()].concat())?;
    writeln!(out, "{text:0$}", padded - 1)?;
    Ok(out.write_all(&array.to_bytes()?)?)
}

fn read_header_text(source: &mut impl Read) -> Result<String, FileFault> {
    let mut read = |into: &mut [u8]| match source.read_exact(into) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            Err(malformed("it is cut short in its header"))
        }
        other => Ok(other?),
    };
    let (mut start, mut len) = ([0; 8], [0; 4]);
    read(&mut start)?;
    match start.strip_prefix(MAGIC) {
        Some([1, _]) => read(&mut len[..2])?,
        Some([2 | 3, _]) => read(&mut len)?,
        Some(_) => return Err(malformed("its version is not 1, 2 or 3")),
        None => return Err(malformed("it does not start with NumPy's mark")),
    }
    let len = u32::from_le_bytes(len) as usize;
    if len > LONGEST_HEADER {
        return Err(malformed(format!("its header is over the limit of {LONGEST_HEADER} bytes")));
    }
    let mut text = vec![0; len];
    read(&mut text)?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}

impl Header {
    fn parse(text: &str) -> Result<Self, FileFault> {
        // A plain array's header has just the dictionary and the shape. Refusing more here also
        // keeps deep nesting from the recursive parser.
        if text.matches(['{', '(', '[']).count() > 2 {
            return Err(FileFault::UnsupportedType("of a record or a date".into()));
        }
        let dictionary = text.trim().parse::<Value>().ok();
        let field = |name: &str| {
            let mut entries = dictionary.as_ref()?.as_dict()?.iter();
            Some(&entries.find(|(key, _)| key.as_string().is_some_and(|key| key == name))?.1)
        };
        let size = |size: &Value| usize::try_from(size.as_integer()?).ok();
        let fields = || {
            let shape = field("shape")?.as_tuple()?.iter().map(size).collect::<Option<Shape>>()?;
            Some((field("descr")?.as_string()?, field("fortran_order")?.as_boolean()?, shape))
        };
        let unreadable = || malformed(format!("its header is {:?}", text.trim()));
        let (descr, is_fortran_order, shape) = fields().ok_or_else(unreadable)?;

        let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
        let known = TYPES.iter().find(|(_, known)| *known == code);
        let &(scalar_type, _) = known.ok_or_else(|| unsupported(descr, code))?;
        Ok(Self { scalar_type, is_big_endian: descr.starts_with('>'), is_fortran_order, shape })
    }

    /// Reads the elements of `part` in its logical order, halving it until it fits `buffer`.
    fn fill(
        &self,
        mut part: NDArrayViewMut<'_>,
        source: &mut impl Read,
        buffer: &mut [u8],
    ) -> Result<(), FileFault> {
        let width = self.scalar_type.bits() / 8;
        let Some(chunk) = buffer.get_mut(..part.count() * width) else {
            let axis = part.dimensions().iter().take_while(|&&size| size == 1).count();
            let size = part.dimensions()[axis];
            self.fill(part.view_mut().slice(axis, 0..size / 2)?, source, buffer)?;
            return self.fill(part.slice(axis, size / 2..size)?, source, buffer);
        };
        source.read_exact(chunk)?;
        if self.scalar_type == ScalarType::Bool {
            chunk.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        } else if self.is_big_endian {
            chunk.chunks_exact_mut(width).for_each(<[u8]>::reverse);
        }
        let chunk = NDArrayView::from_bytes(self.scalar_type, chunk, part.dimensions())?;
        Ok(part.copy_from(&chunk)?)
    }
}

fn unsupported(descr: &str, code: &str) -> FileFault {
    let meaning = match code.chars().next() {
        Some('c') => " (complex numbers)",
        Some('O') => " (Python objects)",
        Some('S' | 'U') => " (strings)",
        Some('V') => " (raw bytes, which is how NumPy saves bf16 and fp8; .safetensors keeps them)",
        _ => "",
    };
    FileFault::UnsupportedType(format!("{descr:?}{meaning}"))
}

fn malformed(reason: impl std::fmt::Display) -> FileFault {
    FileFault::malformed(FORMAT, reason)
}
