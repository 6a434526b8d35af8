use std::borrow::Cow;
use std::hash::{Hash, Hasher};

use graphc_tensor::{Blob, BlobLocation, NDArrayDescriptor, Number, ScalarType, Shape};

use crate::{Error, MAX_FOLDED_ELEMENTS, Result, ensure};

/// Constants up to this many bytes are compared by content. Larger ones are weights, which are
/// compared by location so that they stay unread.
const COMPARED_BYTES: usize = 1024;

/// Constants up to this many bytes may be folded, so they are read from their file at once.
const KEPT_BYTES: usize = MAX_FOLDED_ELEMENTS * size_of::<u64>();

/// A row-major array that is known at compile time. Its bytes may still lie in their file.
#[derive(Clone, Debug)]
pub struct Constant {
    scalar_type: ScalarType,
    shape: Shape,
    data: Blob,
}

impl Constant {
    /// A constant over packed little-endian bytes, which must be exactly as many as it needs.
    pub fn new(scalar_type: ScalarType, shape: impl Into<Shape>, data: Blob) -> Result<Self> {
        let shape = shape.into();
        let needed = scalar_type.byte_count(shape.count()).unwrap_or(usize::MAX);
        ensure!(
            data.len() == needed,
            "{scalar_type}{shape} needs {needed} bytes, and has {}",
            data.len()
        );
        if needed <= KEPT_BYTES {
            data.keep().map_err(|cause| Error::invalid(cause.to_string()))?;
        }
        let holds_bools = || data.blocks().all(|block| block.iter().all(|&byte| byte <= 1));
        ensure!(scalar_type != ScalarType::Bool || holds_bools(), "a bool is neither 0 nor 1");
        Ok(Self { scalar_type, shape, data })
    }

    /// A constant of `numbers` cast to the type, which must be as many as the shape holds.
    pub fn from_numbers(
        scalar_type: ScalarType,
        shape: impl Into<Shape>,
        numbers: impl IntoIterator<Item = impl Into<Number>>,
    ) -> Result<Self> {
        let shape = shape.into();
        let patterns: Vec<u64> =
            numbers.into_iter().map(|number| scalar_type.encode(number.into())).collect();
        let (needed, given) = (shape.count(), patterns.len());
        ensure!(given == needed, "{scalar_type}{shape} needs {needed} elements, and has {given}");
        let mut bytes = vec![0; (given * scalar_type.bits()).div_ceil(8)];
        for (index, pattern) in patterns.into_iter().enumerate() {
            scalar_type.write_bits(&mut bytes, index, pattern);
        }
        Self::new(scalar_type, shape, bytes.into())
    }

    /// One number, cast to the type, with rank 0.
    pub fn scalar(scalar_type: ScalarType, number: impl Into<Number>) -> Self {
        Self::from_numbers(scalar_type, [], [number]).expect("rank 0 holds one element")
    }

    /// The type of the elements.
    pub fn scalar_type(&self) -> ScalarType {
        self.scalar_type
    }

    /// The size of each axis.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The packed elements. Look through a weight with [`Blob::blocks`], since using it as a slice
    /// keeps it in memory.
    pub fn data(&self) -> &Blob {
        &self.data
    }

    /// The type and the shape.
    pub fn descriptor(&self) -> NDArrayDescriptor {
        NDArrayDescriptor::new(self.scalar_type, self.shape.dimensions())
    }

    /// The elements, in row-major order. Those in a file are read [a block](Blob::blocks) at a time.
    pub fn numbers(&self) -> impl ExactSizeIterator<Item = Number> + '_ {
        let ty = self.scalar_type;
        let (mut held, mut block) = (0..0, Cow::default());
        (0..self.shape.count()).map(move |index| {
            if !held.contains(&index) {
                let per_block = Blob::BLOCK_BYTES * 8 / ty.bits();
                let start = index / per_block * Blob::BLOCK_BYTES;
                block = self.data.peek(start..self.data.len().min(start + Blob::BLOCK_BYTES));
                held = index - index % per_block..index - index % per_block + per_block;
            }
            ty.decode(ty.read_bits(&block, index - held.start))
        })
    }

    /// The element of a constant that has exactly one.
    pub fn only_number(&self) -> Option<Number> {
        self.numbers().next().filter(|_| self.shape.count() == 1)
    }

    fn identity(&self) -> (ScalarType, &Shape, std::result::Result<&[u8], BlobLocation>) {
        let small = self.data.len() <= COMPARED_BYTES;
        let data = if small { Ok(&self.data[..]) } else { Err(self.data.location()) };
        (self.scalar_type, &self.shape, data)
    }
}

/// Equal constants have equal elements. Large ones are equal only if they share their memory or their part of a file.
impl PartialEq for Constant {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Constant {}

impl Hash for Constant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
