//! `graphc.Descriptor`.

use graphc::{Dim, NDArrayDescriptor};
use numpy::PyArrayDescr;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::array::dtype;
use crate::error::OrRaise;

/// What an array must be: a dtype, a shape that may have named sizes, and a preferred layout.
#[pyclass(module = "graphc", frozen, eq, hash)]
#[derive(PartialEq, Eq, Hash)]
pub struct Descriptor(pub NDArrayDescriptor);

#[derive(IntoPyObject)]
enum Size {
    Fixed(usize),
    Dynamic(String),
}

#[pymethods]
impl Descriptor {
    /// The type of the elements. An array of another type is an error.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        dtype(py, self.0.scalar_type())
    }

    /// For each axis a number, or else a name or an expression of names.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let size = |dim: &Dim| match (dim.as_size(), dim.as_symbol()) {
            (Some(size), _) => Size::Fixed(size),
            (_, Some(symbol)) => Size::Dynamic(symbol.name().into()),
            _ => Size::Dynamic(dim.to_string()),
        };
        PyTuple::new(py, self.0.shape().iter().map(size))
    }

    /// The number of axes.
    #[getter]
    fn rank(&self) -> usize {
        self.0.rank()
    }

    /// Whether any size is not a number.
    #[getter]
    fn has_dynamic_shape(&self) -> bool {
        self.0.has_dynamic_shape()
    }

    /// The strides, in elements, with which an array is used in place. The shape must be fixed.
    fn preferred_strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.preferred_strides().or_raise()?)
    }

    /// The bytes that an array with the preferred strides takes. The shape must be fixed.
    fn minimum_byte_count(&self) -> PyResult<usize> {
        self.0.minimum_byte_count().or_raise()
    }

    /// The axis that the preferred layout cuts into blocks and a block's length, or None.
    #[getter]
    fn interleave_layout(&self) -> Option<(usize, usize)> {
        self.0.interleave_layout().map(|cut| (cut.dimension, cut.factor))
    }

    /// The same descriptor at one concrete shape, which must fit it.
    fn resolving_dynamic_dimensions(&self, shape: Vec<usize>) -> PyResult<Self> {
        self.0.resolving_dynamic_dimensions(shape).map(Self).or_raise()
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}

/// The descriptor of each name, or `None` where the model leaves even the rank open.
pub fn describe<'a, 'py>(
    py: Python<'py>,
    names: impl Iterator<Item = &'a str>,
    find: impl Fn(&str) -> Option<&'a NDArrayDescriptor>,
) -> PyResult<Bound<'py, PyDict>> {
    let descriptors = PyDict::new(py);
    for name in names {
        descriptors.set_item(name, find(name).cloned().map(Descriptor))?;
    }
    Ok(descriptors)
}
