//! A tensor graph compiler for CPUs. This crate is graphc's only stable Rust surface.
//!
//! A [`Model`] compiles to a [`Program`], whose [`Function`]s run from any number of threads. A
//! [`Context`] holds one caller's shapes, workspace and states, and runs without allocating.
//!
//! ```
//! use graphc::{CompileOptions, Model, NDArray};
//!
//! let model = Model::parse("fn main(x: f32[n]) -> (y) { y = x / sum(x) }")?;
//! let main = model.compile(&CompileOptions::default())?.function("main")?;
//!
//! let x = NDArray::from_elements(&[1.0_f32, 3.0], [2])?;
//! let outputs = main.run([("x", x.view())])?;
//! assert_eq!(outputs["y"].as_slice::<f32>()?, [0.25, 0.75]);
//! # Ok::<(), graphc::Error>(())
//! ```
//!
//! The cargo features `onnx` and `coreml`, both on by default, read those formats. Without one, the
//! API is the same, and loading such a model is an [`Error::Unsupported`].

mod compile;
mod context;
mod descriptor;
mod error;
mod explain;
mod fit;
mod frontend;
mod function;
mod inspect;
mod load;
mod model;
mod object;
mod options;
mod outputs;
mod peaks;
mod program;
mod run_options;
mod saved;
mod sequence;

pub use context::{Buffers, Context, KernelTime, OutputShape};
pub use descriptor::FunctionDescriptor;
pub use error::{Error, NameKind, Result};
pub use explain::Unfused;
pub use function::Function;
pub use graphc_ir::import::Metadata;
pub use graphc_ir::{Builder, Value};
pub use graphc_schedule::Rewrite;
pub use graphc_tensor::{
    ArrayError, Dim, Element, InterleaveLayout, Labels, Layout, NDArray, NDArrayDescriptor,
    NDArrayView, NDArrayViewMut, Number, ScalarType, Shape, StridedShape, Symbol, bf16, f16,
};
pub use inspect::{Dump, OnnxOperator, Stage, core_ml_operators, onnx_operators};
pub use model::Model;
pub use object::Object;
pub use options::{CompileOptions, Isa, Precision};
pub use outputs::Outputs;
pub use peaks::Peaks;
pub use program::Program;
pub use run_options::RunOptions;

/// What the methods of a [`Builder`] take and return, besides arrays' types.
pub mod builder {
    pub use graphc_ir::{BlockOrder, Combine, Constant, Error, MapFn, PadMode};
}

/// The files that hold arrays: `.npy`, `.npz`, `.safetensors`, `.pb`, and folders of `.pb` files.
pub mod file {
    pub use graphc_tensor::file::{
        ArrayFile, FileError, FileFault, Role, read_array, read_arrays, write_array, write_arrays,
    };
}
