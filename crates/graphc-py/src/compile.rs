//! The two ways to get a program. `graphc.compile` gathers the arguments of the first.

use std::collections::BTreeMap;
use std::path::PathBuf;

use graphc::{CompileOptions, Isa, Layout, Model, Precision};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::error::OrRaise;
use crate::program::Program;

/// A `str` is the text form, and so a path must be an `os.PathLike`.
#[derive(FromPyObject)]
pub enum Source {
    #[pyo3(annotation = "bytes")]
    Onnx(PyBackedBytes),
    #[pyo3(annotation = "str")]
    Text(String),
    #[pyo3(annotation = "os.PathLike")]
    File(PathBuf),
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Options {
    function: Option<String>,
    threads: usize,
    dims: BTreeMap<String, Sizes>,
    shapes: BTreeMap<String, Vec<usize>>,
    layouts: BTreeMap<String, Vec<usize>>,
    states: BTreeMap<String, String>,
    last_rows: Vec<String>,
    isa: String,
    precision: Option<String>,
    direct_convolutions: Option<bool>,
    flush_denormals: Option<bool>,
    seed: Option<u64>,
}

#[derive(FromPyObject)]
enum Sizes {
    Pinned(usize),
    Bounded(usize, usize),
}

#[pyfunction]
pub fn compile(py: Python<'_>, source: Source, options: Options) -> PyResult<Program> {
    let model = py.detach(|| match &source {
        Source::Onnx(bytes) => Model::from_onnx(bytes.to_vec()),
        Source::Text(text) => Model::parse(text),
        Source::File(path) => Model::load(path),
    });
    let model = model.or_raise()?;
    let chosen = options.over(model.saved_options().clone())?;
    let program = py.detach(|| model.compile(&chosen)).or_raise()?;
    Program::new(program, options.function.as_deref(), options.threads)
}

/// Map a .gcx file, and compile only if it is from another build or kind of CPU.
///
/// The file's machine code runs in this process, so trust it as you would a pickle. Nothing may
/// write into it while the program lives. For any other .gcx file, use `compile`.
#[pyfunction]
#[pyo3(signature = (path, *, function = None, threads = 0))]
pub fn load_trusted(
    py: Python<'_>,
    path: PathBuf,
    function: Option<&str>,
    threads: usize,
) -> PyResult<Program> {
    // SAFETY: the caller vouches for the file.
    let program = py.detach(|| unsafe { graphc::Program::load_trusted(path) }).or_raise()?;
    Program::new(program.with_threads(threads), function, threads)
}

impl Options {
    /// These choices on top of `saved`. Arguments default to row-major, as NumPy's arrays do.
    fn over(&self, saved: CompileOptions) -> PyResult<CompileOptions> {
        let isas = [
            ("native", Isa::Native),
            ("avx512", Isa::Avx512),
            ("avx2", Isa::Avx2),
            ("portable", Isa::Portable),
        ];
        let mut options = saved.threads(self.threads).isa(choose("isa", &self.isa, &isas)?);
        options = options.row_major_inputs(true).preferred_output_layouts(false);
        for (name, sizes) in &self.dims {
            options = match *sizes {
                Sizes::Pinned(size) => options.dim(name, size),
                Sizes::Bounded(least, most) => options.dim_bounds(name, least..=most),
            };
        }
        for (name, shape) in &self.shapes {
            options = options.shape(name, shape.clone());
        }
        for (name, order) in &self.layouts {
            options = options.layout(name, Layout::ordered(order.clone()));
        }
        for (output, input) in &self.states {
            options = options.state(output, input);
        }
        options = self.last_rows.iter().fold(options, |options, name| options.last_row(name));
        if let Some(name) = &self.precision {
            let precisions = [("f32", Precision::F32), ("bf16", Precision::Bf16)];
            options = options.precision(choose("precision", name, &precisions)?);
        }
        if let Some(on) = self.direct_convolutions {
            options = options.direct_convolutions(on);
        }
        if let Some(on) = self.flush_denormals {
            options = options.flush_denormals(on);
        }
        if let Some(seed) = self.seed {
            options = options.seed(seed);
        }
        Ok(options)
    }
}

fn choose<T: Copy>(option: &str, name: &str, choices: &[(&str, T)]) -> PyResult<T> {
    choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
        PyValueError::new_err(format!("{option} must be one of {names:?}, not {name:?}"))
    })
}
