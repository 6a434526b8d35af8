//! The arguments and results of a call, which programs and contexts share.

use std::borrow::Cow;

use graphc::{FunctionDescriptor, NDArrayView, Outputs};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyMapping, PyTuple};

use crate::array::{Argument, into_numpy};
use crate::error::Error;

pub type Arguments<'a, 'py> = Vec<Argument<'a, 'py>>;

/// The inputs of `f(*by_position, **by_name)`.
pub fn inputs<'a, 'py>(
    function: &'a FunctionDescriptor,
    by_position: impl ExactSizeIterator<Item = Bound<'py, PyAny>>,
    by_name: Option<&Bound<'py, PyMapping>>,
) -> PyResult<Arguments<'a, 'py>> {
    let read = |name, value| Argument::to_read(name, &value, |x| function.input_descriptor(x));
    let mut inputs = positional("input", function.input_names(), by_position, read)?;
    if let Some(by_name) = by_name {
        inputs.append(&mut named(by_name, read)?);
    }
    Ok(inputs)
}

/// Arguments for the first of `names`. The run itself reports those that are missing.
pub fn positional<'a, 'py>(
    role: &str,
    names: impl ExactSizeIterator<Item = &'a str>,
    values: impl ExactSizeIterator<Item = Bound<'py, PyAny>>,
    convert: impl Fn(Cow<'a, str>, Bound<'py, PyAny>) -> PyResult<Argument<'a, 'py>>,
) -> PyResult<Arguments<'a, 'py>> {
    let (expected, found) = (names.len(), values.len());
    if found > expected {
        return Err(Error::new_err(format!("expected {expected} {role} arrays, found {found}")));
    }
    names.zip(values).map(|(name, value)| convert(name.into(), value)).collect()
}

pub fn named<'a, 'py>(
    values: &Bound<'py, PyMapping>,
    convert: impl Fn(Cow<'a, str>, Bound<'py, PyAny>) -> PyResult<Argument<'a, 'py>>,
) -> PyResult<Arguments<'a, 'py>> {
    let item = |item: Bound<'py, PyAny>| {
        let (name, value): (String, _) = item.extract()?;
        convert(name.into(), value)
    };
    values.items()?.iter().map(item).collect()
}

pub fn views<'a>(arguments: &'a [Argument<'_, '_>]) -> Vec<(&'a str, NDArrayView<'a>)> {
    arguments.iter().map(|argument| (argument.name(), argument.view())).collect()
}

/// The only output, or else a tuple of all.
pub fn unnamed_results(py: Python<'_>, outputs: Outputs) -> PyResult<Bound<'_, PyAny>> {
    let mut arrays = outputs.into_iter().map(|(_, array)| into_numpy(py, array));
    match arrays.len() {
        1 => arrays.next().expect("there is one"),
        _ => Ok(PyTuple::new(py, arrays.collect::<PyResult<Vec<_>>>()?)?.into_any()),
    }
}

pub fn named_results(py: Python<'_>, outputs: Outputs) -> PyResult<Bound<'_, PyDict>> {
    let results = PyDict::new(py);
    for (name, array) in outputs {
        results.set_item(name, into_numpy(py, array)?)?;
    }
    Ok(results)
}
