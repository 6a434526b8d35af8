//! Where a model's literals lie: in its specification, or in files of weights.
//!
//! A file of weights starts with the number of its arrays and its version, a `u32` each. An array
//! has a header of its own: [`SENTINEL`] and its type as `u32`s, and the length and the offset of
//! its elements as `u64`s. All is little-endian, and narrow elements fill a byte from its low end.

use std::collections::BTreeMap;

use bytes::Buf;
use graphc_ir::{Builder, Combine, Constant, Error, MapFn, Result, Value, ensure};
use graphc_tensor::ScalarType::{I32, I64, U2, U4, U8};
use graphc_tensor::{Blob, Dim, Number, Shape};

use crate::data_type::DataType;
use crate::proto::{Elements, Function, InFile, Literal, Operation, Program, Source};

pub(crate) const FILE_VERSION: u32 = 2;
pub(crate) const SENTINEL: u32 = 0xdead_beef;
const HEADER_BYTES: usize = 24;

/// How a program calls the folder of its specification.
const MODEL_PATH: &str = "@model_path/";

/// The files of one model.
pub(crate) struct Weights {
    pub specification: Blob,
    /// By their paths from the specification's folder.
    pub files: BTreeMap<String, Blob>,
}

impl Weights {
    /// Opens each file that a literal names.
    pub fn gather(
        specification: Blob,
        program: &Program,
        open: impl Fn(&str) -> Result<Blob>,
    ) -> Result<Self> {
        let mut files = BTreeMap::new();
        let operations = program.functions.values().flat_map(Function::operations);
        for source in operations.flat_map(Operation::parameters).flat_map(|(_, sources)| sources) {
            if let Source::Literal(Literal { in_file: Some(place), .. }) = source
                && !files.contains_key(file_name(place))
            {
                files.insert(file_name(place).to_owned(), open(file_name(place))?);
            }
        }
        Ok(Self { specification, files })
    }

    /// Adds a literal whose elements stay in their file.
    pub fn value(&self, b: &mut Builder, literal: &Literal) -> Result<Value> {
        if let Some(list) = literal.immediate.as_ref().and_then(|value| value.list.as_ref()) {
            return b.constant(class_labels(&list.values)?);
        }
        let tensor = literal.r#type.tensor.as_ref();
        let tensor = tensor.ok_or_else(|| Error::unsupported("a constant is no tensor"))?;
        let ty = DataType::numbered(tensor.data_type)?;
        let shape = tensor.sizes().and_then(|sizes| sizes.into_iter().collect::<Option<Shape>>());
        let shape = shape.ok_or_else(|| Error::invalid("a constant has no fixed shape"))?;
        let data = match (&literal.in_file, literal.elements()) {
            (Some(place), _) => self.array_in_file(place, ty)?,
            (None, Some(Elements { bytes: Some(packed), .. })) => {
                packed.values.within(&self.specification)
            }
            (None, Some(listed)) => {
                return b.constant(Constant::from_numbers(ty.scalar_type, shape, numbers(listed))?);
            }
            (None, None) => return Err(Error::invalid("a constant has no elements")),
        };
        match ty.bits == ty.scalar_type.bits() {
            true => b.constant(Constant::new(ty.scalar_type, shape, data)?),
            false => unpack(b, data, ty.bits, shape),
        }
    }

    fn array_in_file(&self, place: &InFile, ty: DataType) -> Result<Blob> {
        let (name, offset) = (file_name(place), place.offset as usize);
        let file = &self.files[name];
        let part = |start: usize, length: usize| {
            let (end, size) = (start.saturating_add(length), file.len());
            let cut = || format!("{name} has {size} bytes, and the data ends at {end}");
            file.slice(start..end).ok_or_else(|| Error::invalid(cut()))
        };
        let read = |start, length| {
            part(start, length)?.read().map_err(|error| Error::invalid(format!("{name}: {error}")))
        };
        let version = read(4, 4)?.get_u32_le();
        ensure!(version == FILE_VERSION, "{name} is no file of weights of version {FILE_VERSION}");
        let mut header = read(offset, HEADER_BYTES)?;
        let (sentinel, code) = (header.get_u32_le(), header.get_u32_le());
        let is_meant = (sentinel, code) == (SENTINEL, ty.file_code);
        ensure!(is_meant, "{name} has no array of {} at byte {offset}", ty.name);
        let (length, start) = (header.get_u64_le(), header.get_u64_le());
        part(start as usize, length as usize)
    }
}

/// An array of the unsigned numbers, of up to 8 bits each, that `data` holds end to end.
pub(crate) fn unpack(b: &mut Builder, data: Blob, bits: usize, shape: Shape) -> Result<Value> {
    if let Some(ty) = [U2, U4, U8].into_iter().find(|ty| ty.bits() == bits) {
        return b.constant(Constant::new(ty, shape, data)?);
    }
    let (count, length) = (shape.count(), data.len());
    let needed = count.saturating_mul(bits).div_ceil(8);
    ensure!(length == needed, "uint{bits}{shape} needs {needed} bytes, and has {length}");

    // A word of three bytes holds a whole number of elements of 1, 3 or 6 bits.
    let (words, zero) = (length.div_ceil(3), b.scalar(U8, 0)?);
    let bytes = b.constant(Constant::new(U8, [length], data)?)?;
    let bytes = b.pad(bytes, &[(Dim::ZERO, (words * 3 - length).into())], zero)?;
    let bytes = b.reshape(bytes, &[words.into(), 3.into()])?;
    let [byte_shifts, element_shifts] = [8, bits].map(|width| {
        b.constant(Constant::from_numbers(I32, [24 / width], (0..24).step_by(width))?)
    });
    let bytes = b.cast(bytes, I32)?;
    let placed = b.map(MapFn::Shl, &[bytes, byte_shifts?])?;
    let joined = b.reduce(Combine::Sum, placed, &[1])?;
    let shifted = b.map(MapFn::Shr, &[joined, element_shifts?])?;
    let elements = b.map_with(MapFn::And, shifted, (1 << bits) - 1)?;
    let elements = b.cast(elements, U8)?;
    let flat = b.merge_axes(elements, 0..2)?;
    let used = b.slice(flat, 0, 0, count)?;
    b.reshape(used, &shape.dimensions().iter().map(Dim::from).collect::<Vec<_>>())
}

fn file_name(place: &InFile) -> &str {
    place.name.strip_prefix(MODEL_PATH).unwrap_or(&place.name)
}

fn numbers(listed: &Elements) -> impl Iterator<Item = Number> {
    let integers = [&listed.ints, &listed.bools, &listed.long_ints];
    let integers = integers.into_iter().flat_map(|list| &list.values).map(|&x| Number::from(x));
    listed.floats.values.iter().map(|&x| Number::from(x)).chain(integers)
}

/// The labels of a classifier. One that is a string is known by its position.
fn class_labels(labels: &[Literal]) -> Result<Constant> {
    let number = |(position, label): (i64, &Literal)| {
        let own = label.elements().and_then(|listed| numbers(listed).next());
        own.unwrap_or(position.into())
    };
    Constant::from_numbers(I64, [labels.len()], (0..).zip(labels).map(number))
}
