//! What every other graphc crate says about data: scalar types, symbolic dimensions, shapes,
//! layouts, descriptors, arrays and the files that hold them.

mod array;
mod blob;
mod descriptor;
pub mod dim;
mod error;
pub mod file;
mod labels;
mod layout;
pub mod memory;
mod number;
mod scalar_type;
mod shape;

#[doc(hidden)]
pub use array::{AlignedBytes, Recycler};
pub use array::{Element, NDArray, NDArrayView, NDArrayViewMut, StridedShape};
pub use blob::{Blob, BlobLocation};
pub use descriptor::NDArrayDescriptor;
pub use dim::{Dim, Symbol};
pub use error::ArrayError;
pub use half::{bf16, f16};
pub use labels::Labels;
pub use layout::{InterleaveLayout, Layout};
pub use number::{Number, SmallFloat};
pub use scalar_type::ScalarType;
pub use shape::Shape;

/// Tells this build of the crate from any other, for stored machine code.
pub const SOURCE_DIGEST: u64 = graphc_digest::of_sources!();

/// The most elements that one array may hold. Kernels count lanes' offsets in 32 bits.
pub const MAX_ELEMENTS: i64 = i32::MAX as i64;

/// The most axes that one array may have.
pub const MAX_RANK: usize = 32;
