//! `graphc.Program`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use graphc::{Function, FunctionDescriptor, Labels};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyMapping, PyTuple};

use crate::array::{Argument, check_apart};
use crate::context::Context;
use crate::descriptor::describe;
use crate::error::OrRaise;
use crate::{call, interrupt};

/// A compiled model. Calling it runs one of its functions, from any number of threads at once.
///
/// A call takes inputs by position or by name, and returns the only output or a tuple of all.
#[pyclass(module = "graphc", frozen)]
pub struct Program {
    program: graphc::Program,
    function: Function,
    /// As requested, so that with 0 a process that unpickles it counts its own CPUs.
    threads: usize,
}

impl Program {
    /// With no name, the function is the only one, or else `main`.
    pub fn new(program: graphc::Program, name: Option<&str>, threads: usize) -> PyResult<Self> {
        let default = if let [only] = program.functions() { only.name() } else { "main" };
        let function = program.function(name.unwrap_or(default)).or_raise()?;
        Ok(Self { function: function.with_options(interrupt::options(None)?), program, threads })
    }
}

#[pymethods]
impl Program {
    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, by_name) = (args.py(), kwargs.map(PyDictMethods::as_mapping));
        let inputs = call::inputs(self.function.descriptor(), args.iter(), by_name)?;
        let views = call::views(&inputs);
        call::unnamed_results(py, interrupt::run(py, || self.function.run(views))?)
    }

    /// Run on inputs by name, and return the outputs by name.
    ///
    /// `out` has the caller's arrays for any outputs, which are then not returned, and for all
    /// states, which are updated in place. After `timeout` seconds, the run raises TimeoutError.
    #[pyo3(signature = (inputs, *, out = None, timeout = None))]
    fn run<'py>(
        &self,
        inputs: &Bound<'py, PyMapping>,
        out: Option<&Bound<'py, PyMapping>>,
        timeout: Option<f64>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let py = inputs.py();
        let inputs = call::inputs(self.function.descriptor(), [].into_iter(), Some(inputs))?;
        let out = out.map(|out| call::named(out, |name, x| Argument::to_write(name, &x)));
        let out = out.transpose()?.unwrap_or_default();
        check_apart(&inputs, &out)?;
        // SAFETY: the arrays are writable, and have just been found apart.
        let arrays = out.iter().map(|x| Ok((x.name(), unsafe { x.view_mut()? })));
        let (views, arrays) = (call::views(&inputs), arrays.collect::<PyResult<Vec<_>>>()?);

        let limited = timeout.map(|_| interrupt::options(timeout)).transpose()?;
        let limited = limited.map(|options| self.function.with_options(options));
        let function = limited.as_ref().unwrap_or(&self.function);
        let outputs = interrupt::run(py, || function.run_with(views, arrays))?;
        out.into_iter().try_for_each(Argument::write_back)?;
        call::named_results(py, outputs)
    }

    /// A new context, whose states are zeros.
    fn context(&self, py: Python<'_>) -> PyResult<Context> {
        let context = py.detach(|| self.function.context()).or_raise()?;
        Ok(Context::new(self.function.clone(), context))
    }

    /// The same program, calling its function of this name.
    fn function(&self, name: &str) -> PyResult<Self> {
        Self::new(self.program.clone(), Some(name), self.threads)
    }

    /// The same program, as if it had just been compiled with this seed.
    fn with_seed(&self, seed: u64) -> PyResult<Self> {
        Self::new(self.program.with_seed(seed), Some(self.name()), self.threads)
    }

    /// The same program, whose runs stop while the flag is set.
    fn _stopped_by(&self, flag: &interrupt::StopFlag) -> Self {
        let function = self.function.with_options(flag.options());
        Self { function, program: self.program.clone(), threads: self.threads }
    }

    /// Write a .gcx file, whole or not at all.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.program.save(path)).or_raise()
    }

    /// The name of the function that is called.
    #[getter]
    fn name(&self) -> &str {
        self.function.descriptor().name()
    }

    /// The names of all functions.
    #[getter]
    fn functions(&self) -> Vec<&str> {
        self.program.functions().iter().map(FunctionDescriptor::name).collect()
    }

    /// The names of the outputs, as often as the model lists them.
    #[getter]
    fn _listed_outputs(&self) -> Vec<&str> {
        self.function.descriptor().listed_output_names()
    }

    /// The threads that share a large kernel, counting the caller.
    #[getter]
    fn threads(&self) -> usize {
        self.program.threads()
    }

    /// The inputs that every call gives, in order.
    #[getter]
    fn inputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let all = self.function.descriptor();
        describe(py, all.input_names(), |name| all.input_descriptor(name))
    }

    /// The inputs that have a default, which a call may give by name.
    #[getter]
    fn optional_inputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let all = self.function.descriptor();
        describe(py, all.optional_input_names(), |name| all.input_descriptor(name))
    }

    /// The outputs, in order.
    #[getter]
    fn outputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let all = self.function.descriptor();
        describe(py, all.output_names(), |name| all.output_descriptor(name))
    }

    /// The states.
    #[getter]
    fn states<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let all = self.function.descriptor();
        describe(py, all.state_names(), |name| all.state_descriptor(name))
    }

    /// For each output of a classifier that stands for strings or for maps, its labels.
    ///
    /// An output of integers holds positions among them, and one of floats has a column for each.
    #[getter]
    fn labels<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (function, all) = (self.function.descriptor(), PyDict::new(py));
        for name in function.output_names() {
            match function.labels(name) {
                Some(Labels::NumberedColumns(numbers)) => all.set_item(name, numbers)?,
                Some(labels) => all.set_item(name, labels.texts())?,
                None => {}
            }
        }
        Ok(all)
    }

    /// The outputs as the model declares them.
    #[getter]
    fn _declared_outputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let all =
            self.program.model().and_then(|model| model.descriptor(self.name())).or_raise()?;
        describe(py, all.output_names(), |name| all.output_descriptor(name))
    }

    /// The outputs that stand for maps.
    #[getter]
    fn _map_outputs(&self) -> Vec<&str> {
        let function = self.function.descriptor();
        let holds_maps =
            |name: &&str| !matches!(function.labels(name), None | Some(Labels::Elements(_)));
        function.output_names().filter(holds_maps).collect()
    }

    /// The fields of ONNX Runtime's `ModelMetadata`, and the model's own names of dimensions.
    #[getter]
    fn _metadata<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyDict>, BTreeSet<String>)> {
        let (metadata, fields) = (self.program.model().or_raise()?.metadata(), PyDict::new(py));
        fields.set_item("producer_name", metadata.producer_name)?;
        fields.set_item("domain", metadata.domain)?;
        fields.set_item("version", metadata.version.unwrap_or(i64::MAX))?;
        fields.set_item("description", metadata.description)?;
        fields.set_item("graph_name", metadata.graph_name)?;
        fields.set_item("graph_description", metadata.graph_description)?;
        fields.set_item("custom_metadata_map", metadata.custom)?;
        Ok((fields, metadata.dimension_names))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let contents = PyBytes::new(py, &py.detach(|| self.program.to_bytes()).or_raise()?);
        let restore = py.import("graphc._pickling")?.getattr("restore")?;
        (restore, (contents, self.name(), self.threads)).into_pyobject(py)
    }

    fn __repr__(&self) -> String {
        self.function.descriptor().to_string()
    }
}
