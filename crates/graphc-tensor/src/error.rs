use std::ops::Range;

use crate::memory::Shortage;
use crate::{Dim, InterleaveLayout, MAX_ELEMENTS, MAX_RANK, NDArrayDescriptor, ScalarType, Shape};

/// Why an array, a view or a descriptor could not be made or read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields mean")]
pub enum ArrayError {
    /// The elements have another type.
    #[error("expected elements of type {expected}, found {found}")]
    WrongType { expected: ScalarType, found: ScalarType },
    /// There are more or fewer axes.
    #[error("expected {expected} axes, found {found}")]
    WrongRank { expected: usize, found: usize },
    /// The two sides of a copy differ in shape.
    #[error("expected the shape {expected}, found {found}")]
    WrongShape { expected: Shape, found: Shape },
    /// A size is not what a descriptor `declared`, which comes to `expected` with the other axes.
    #[error("axis {axis} must be {}, but is {found}", requirement(declared, expected))]
    WrongSize { axis: usize, declared: Dim, expected: Dim, found: usize },
    /// There are more or fewer elements than the shape holds.
    #[error("the shape {shape} holds {} elements, but {found} were given", shape.count())]
    WrongCount { shape: Shape, found: usize },
    /// The memory is too short for a view, or is not exactly the size of an array.
    #[error("the array takes {expected} bytes, but {found} were given")]
    WrongByteCount { expected: usize, found: usize },
    /// The file that holds the elements has changed, or the system can't read it.
    #[error("{0}")]
    Unreadable(String),
    /// There is not one stride for each axis.
    #[error("{rank} axes need {rank} strides, but {found} were given")]
    WrongStrideCount { rank: usize, found: usize },
    /// A descriptor still has symbolic dimensions.
    #[error("{0} has dynamic dimensions; resolve them first")]
    DynamicShape(NDArrayDescriptor),
    /// The interleaved axis does not exist, or its factor is 0.
    #[error(
        "an array of {rank} axes can't have axis {} in blocks of {}",
        interleave.dimension, interleave.factor
    )]
    InvalidInterleave { interleave: InterleaveLayout, rank: usize },
    /// An order of axes does not have each axis once.
    #[error("the order {order:?} must have each of the {rank} axes once")]
    InvalidOrder { order: Vec<usize>, rank: usize },
    /// The strides of something writable don't keep its elements apart.
    #[error("elements of a writable {shape} may overlap with the strides {strides:?}")]
    Overlap { shape: Shape, strides: Vec<usize> },
    /// A slice leaves the array.
    #[error("{range:?} of axis {axis} is outside the shape {shape}")]
    SliceOutOfRange { axis: usize, range: Range<usize>, shape: Shape },
    /// A slice cuts through an interleave block, or starts inside a byte.
    #[error("{range:?} of axis {axis} cuts through {unit}")]
    SliceMisaligned { axis: usize, range: Range<usize>, unit: &'static str },
    /// An index leaves the array.
    #[error("the index {index:?} is outside the shape {shape}")]
    IndexOutOfRange { index: Vec<usize>, shape: Shape },
    /// The elements are not one row-major run.
    #[error("the elements are not contiguous in row-major order; `to_vec` copies any layout")]
    NotRowMajor,
    /// The data's address is null, or is no multiple of the size of an element.
    #[error("{scalar_type} data can't be at the null or unaligned address {address:#x}")]
    InvalidAddress { scalar_type: ScalarType, address: usize },
    /// A byte of `bool` data is neither 0 nor 1.
    #[error("a bool is 0 or 1, but byte {offset} is {found}")]
    InvalidBool { offset: usize, found: u8 },
    /// There are more than [`MAX_RANK`] axes.
    #[error("{0} axes are more than the limit of {MAX_RANK}")]
    TooManyAxes(usize),
    /// There are more than [`MAX_ELEMENTS`] elements.
    #[error("the shape {0} has more than the limit of {MAX_ELEMENTS} elements")]
    TooManyElements(Shape),
    /// The array would span more than the address space.
    #[error("the size of the shape {shape} with the strides {strides:?} overflows")]
    Overflow { shape: Shape, strides: Vec<usize> },
    /// The system refused the memory, or has less in all.
    #[error("{}", Shortage(*bytes))]
    OutOfMemory { bytes: usize },
}

fn requirement(declared: &Dim, expected: &Dim) -> String {
    match expected.bounds() {
        _ if declared.as_constant().is_some() => declared.to_string(),
        (least, most) if least == most => format!("{declared} = {least}"),
        (least, most) => format!("{declared}, from {least} to {most}"),
    }
}
