//! `graphc._native`, the part of the Python package that lies over the `graphc` crate.
//!
//! Doc comments on classes and methods are their Python docstrings, and `python/graphc/_native.pyi`
//! has their types.

mod array;
mod call;
mod compile;
mod context;
mod descriptor;
mod error;
mod interrupt;
mod program;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::compile::{compile, load_trusted, restore};
    #[pymodule_export]
    use crate::context::Context;
    #[pymodule_export]
    use crate::descriptor::Descriptor;
    #[pymodule_export]
    use crate::error::{Error, RunError, UnsupportedError};
    #[pymodule_export]
    use crate::interrupt::StopFlag;
    #[pymodule_export]
    use crate::program::Program;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
