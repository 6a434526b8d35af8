//! The ways to get a program. `graphc.compile` gathers the arguments of `compile`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use graphc::{CompileOptions, Dim, Isa, Layout, Model, Precision};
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
    /// As ONNX Runtime does: takes a file of an unknown extension for ONNX, and ignores the size of
    /// a dimension that the model lacks.
    is_lenient: bool,
}

#[derive(FromPyObject)]
enum Sizes {
    Pinned(usize),
    Bounded(usize, usize),
}

#[pyfunction]
pub fn compile(py: Python<'_>, source: Source, mut options: Options) -> PyResult<Program> {
    let model = py.detach(|| match &source {
        Source::Onnx(bytes) => Model::from_onnx(bytes.to_vec()),
        Source::Text(text) => Model::parse(text),
        Source::File(path) if options.is_lenient && !has_own_reader(path) => Model::load_onnx(path),
        Source::File(path) => Model::load(path),
    });
    let model = model.or_raise()?;
    if options.is_lenient {
        let known = dimensions_of(&model);
        options.dims.retain(|name, _| known.contains(name));
    }
    let chosen = options.over(model.saved_options().clone())?;
    let program = py.detach(|| model.compile(&chosen)).or_raise()?;
    Program::new(program, options.function.as_deref(), options.threads)
}

fn has_own_reader(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    let own = ["graph", "json", "gcx", "mlpackage", "mlmodel", "mlmodelc"];
    own.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// The names of the dimensions of a model's inputs.
fn dimensions_of(model: &Model) -> BTreeSet<String> {
    let inputs = model.functions().iter().flat_map(|function| {
        let names = function.input_names().chain(function.optional_input_names());
        names.filter_map(|name| function.input_descriptor(name))
    });
    let symbols = inputs.flat_map(|input| input.shape()).flat_map(Dim::symbols);
    symbols.map(|symbol| symbol.name().into()).collect()
}

/// The program in a pickle.
#[pyfunction]
pub fn restore(
    py: Python<'_>,
    contents: &[u8],
    function: &str,
    threads: usize,
) -> PyResult<Program> {
    // SAFETY: a pickle can run any code as it is.
    let program =
        py.detach(|| unsafe { graphc::Program::from_trusted_bytes(contents) }).or_raise()?;
    Program::new(program.with_threads(threads), Some(function), threads)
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
