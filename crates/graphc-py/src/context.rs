//! `graphc.Context`.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, TryLockError};

use graphc::{Function, OutputShape};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyMapping, PyTuple};

use crate::array::{Argument, check_apart, into_numpy};
use crate::descriptor::Descriptor;
use crate::error::{Error, OrRaise};
use crate::{call, interrupt};

/// The shapes, the workspace and the states with which one thread at a time runs a function.
///
/// It is called as its program is. It stays usable after an error, which never changes a state.
#[pyclass(module = "graphc", frozen)]
pub struct Context {
    function: Function,
    inner: Mutex<graphc::Context>,
}

impl Context {
    pub fn new(function: Function, inner: graphc::Context) -> Self {
        Self { function, inner: inner.into() }
    }

    /// Waiting would only mix two callers' steps into one stream of states.
    fn lock(&self) -> PyResult<MutexGuard<'_, graphc::Context>> {
        self.inner.try_lock().map_err(|cause| match cause {
            TryLockError::WouldBlock => {
                Error::new_err("the context is in use; make one for each thread")
            }
            TryLockError::Poisoned(_) => Error::new_err("the context has met a bug in graphc"),
        })
    }

    /// Does `work` without the GIL.
    fn detached<T: Send>(
        &self,
        py: Python<'_>,
        timeout: Option<f64>,
        work: impl FnOnce(&mut graphc::Context) -> graphc::Result<T> + Send,
    ) -> PyResult<T> {
        let context = &mut *self.lock()?;
        context.set_options(interrupt::options(timeout)?);
        interrupt::run(py, || work(context))
    }

    fn capacities<'py>(
        &self,
        py: Python<'py>,
        shapes: &[OutputShape],
    ) -> PyResult<Bound<'py, PyDict>> {
        let capacities = PyDict::new(py);
        for (name, shape) in self.function.descriptor().output_names().zip(shapes) {
            let capacity = shape.capacity().map(|shape| PyTuple::new(py, shape.dimensions()));
            capacities.set_item(name, capacity.transpose()?)?;
        }
        Ok(capacities)
    }
}

#[pymethods]
impl Context {
    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, by_name) = (args.py(), kwargs.map(PyDictMethods::as_mapping));
        let inputs = call::inputs(self.function.descriptor(), args.iter(), by_name)?;
        let views = call::views(&inputs);
        call::unnamed_results(py, self.detached(py, None, |context| context.run(views))?)
    }

    /// Run on inputs by name, update the states, and return the outputs by name.
    #[pyo3(signature = (inputs, *, timeout = None))]
    fn run<'py>(
        &self,
        inputs: &Bound<'py, PyMapping>,
        timeout: Option<f64>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let py = inputs.py();
        let inputs = call::inputs(self.function.descriptor(), [].into_iter(), Some(inputs))?;
        let views = call::views(&inputs);
        call::named_results(py, self.detached(py, timeout, |context| context.run(views))?)
    }

    /// Run on inputs by position, update the states, and write the outputs into these arrays.
    ///
    /// Where a size depends on data the array may be larger, and `descriptor` then gives the size.
    #[pyo3(signature = (inputs, outputs, *, timeout = None))]
    fn run_into<'py>(
        &self,
        py: Python<'py>,
        inputs: Vec<Bound<'py, PyAny>>,
        outputs: Vec<Bound<'py, PyAny>>,
        timeout: Option<f64>,
    ) -> PyResult<()> {
        let function = self.function.descriptor();
        let inputs = call::inputs(function, inputs.into_iter(), None)?;
        let write = |name, value| Argument::to_write(name, &value);
        let outputs =
            call::positional("output", function.output_names(), outputs.into_iter(), write)?;
        check_apart(&inputs, &outputs)?;
        let views: Vec<_> = inputs.iter().map(Argument::view).collect();
        // SAFETY: the arrays are writable, and have just been found apart.
        let arrays = outputs.iter().map(|output| unsafe { output.view_mut() });
        let mut arrays = arrays.collect::<PyResult<Vec<_>>>()?;
        self.detached(py, timeout, move |context| context.run_into(&views, &mut arrays))?;
        outputs.into_iter().try_for_each(Argument::write_back)
    }

    /// Bind the dynamic dimensions to these inputs' or states' shapes, and set memory aside.
    ///
    /// Returns for each output the shape of an array that is sure to hold it, or None.
    fn set_dynamic_shapes<'py>(
        &self,
        py: Python<'py>,
        shapes: BTreeMap<String, Vec<usize>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let shapes = shapes.iter().map(|(name, shape)| (&**name, shape.clone().into()));
        let results = self.detached(py, None, |context| context.set_dynamic_shapes(shapes))?;
        self.capacities(py, &results)
    }

    /// As `set_dynamic_shapes`, for the first axis of every input in which that is dynamic.
    fn set_batch_size<'py>(&self, py: Python<'py>, size: usize) -> PyResult<Bound<'py, PyDict>> {
        self.capacities(py, &self.detached(py, None, |context| context.set_batch_size(size))?)
    }

    /// The descriptor of an input, a state or an output, with the sizes that are known so far.
    fn descriptor(&self, name: &str) -> PyResult<Descriptor> {
        self.lock()?.descriptor(name).map(Descriptor).or_raise()
    }

    /// The bytes of workspace that a run at the present shapes needs.
    #[getter]
    fn workspace_size(&self) -> PyResult<usize> {
        Ok(self.lock()?.workspace_size())
    }

    /// A copy of a state's present value.
    fn state<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        into_numpy(py, self.detached(py, None, |context| Ok(context.state(name)?.to_array()?))?)
    }

    /// Copy `value` into a state, which takes its shape.
    fn set_state(&self, name: &str, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let declared = |name: &str| self.function.descriptor().state_descriptor(name);
        let argument = Argument::to_read(name.into(), value, declared)?;
        let view = argument.view();
        self.detached(value.py(), None, |context| context.set_state(name, &view))
    }

    /// Start the random numbers again, as those of a new context of a program with this seed.
    fn set_seed(&self, seed: u64) -> PyResult<()> {
        self.lock()?.set_seed(seed);
        Ok(())
    }

    /// Keep only the first `length` positions along a named dimension, in every state that has it.
    fn truncate_states(&self, py: Python<'_>, dimension: &str, length: usize) -> PyResult<()> {
        self.detached(py, None, |context| context.truncate_states(dimension, length))
    }

    /// Make every state zeros of the shape that it started with.
    fn reset_states(&self, py: Python<'_>) -> PyResult<()> {
        self.detached(py, None, graphc::Context::reset_states)
    }
}
