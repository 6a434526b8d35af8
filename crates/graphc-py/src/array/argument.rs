//! A Python value as an array that a run reads or writes.

use std::borrow::Cow;
use std::ops::Range;

use graphc::{NDArray, NDArrayDescriptor, NDArrayView, NDArrayViewMut, ScalarType, StridedShape};
use numpy::npyffi::NPY_ARRAY_WRITEABLE;
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;

use super::dtype::{dtype, scalar_type};
use super::{dlpack, into_numpy, pack};
use crate::error::{Error, OrRaise};

type Array<'py> = Bound<'py, PyUntypedArray>;

/// Keeps an array alive while a run uses it without the GIL.
pub struct Argument<'a, 'py> {
    name: Cow<'a, str>,
    given: Array<'py>,
    /// A copy, where no view can describe the given array.
    stand_in: Option<StandIn<'py>>,
    /// Over the stand-in if there is one. It has its own copy of the shape, which Python may change.
    view: NDArrayView<'static>,
}

enum StandIn<'py> {
    Plain(Array<'py>),
    Packed(Box<NDArray>),
}

impl<'a, 'py> Argument<'a, 'py> {
    /// Python's own numbers and lists have no dtype, so they take the `declared` one.
    pub fn to_read<'d>(
        name: Cow<'a, str>,
        value: &Bound<'py, PyAny>,
        declared: impl FnOnce(&str) -> Option<&'d NDArrayDescriptor>,
    ) -> PyResult<Self> {
        if let Some(array) = shared(&name, value)? {
            return Self::new(name, array);
        }
        let py = value.py();
        let wanted = declared(&name).map(|x| dtype(py, x.scalar_type())).transpose()?;
        let array = py.import("graphc._literals")?.call_method1("to_array", (value, wanted))?;
        Self::new(name, array.cast_into()?)
    }

    pub fn to_write(name: Cow<'a, str>, value: &Bound<'py, PyAny>) -> PyResult<Self> {
        // SAFETY: the pointer is that of a live array.
        let flags = |array: &Array<'_>| unsafe { (*array.as_array_ptr()).fields.flags };
        match shared(&name, value)?.filter(|array| flags(array) & NPY_ARRAY_WRITEABLE != 0) {
            Some(array) => Self::new(name, array),
            None => Err(Error::new_err(format!("`{name}` must be an array that can be written"))),
        }
    }

    fn new(name: Cow<'a, str>, given: Array<'py>) -> PyResult<Self> {
        let found = given.dtype();
        let unknown = || Error::new_err(format!("`{name}` is {found}, which graphc can't read"));
        let scalar_type = scalar_type(&found)?.ok_or_else(unknown)?;
        let (mut view, mut stand_in) = match view_of(&given, scalar_type)? {
            Some(view) => (view, None),
            None => {
                let copy = plain_copy(&given, scalar_type)?;
                let view = view_of(&copy, scalar_type)?.expect("a plain copy has a view");
                (view, Some(StandIn::Plain(copy)))
            }
        };
        if scalar_type.bits() < 8 {
            let mut packed = pack(&view, scalar_type).or_raise()?;
            let (data, shape) = (packed.as_mut_ptr(), packed.strided_shape().clone());
            // SAFETY: the argument keeps the array, whose elements don't move with it.
            view = unsafe { NDArrayView::from_raw_parts(scalar_type, data, shape) }.or_raise()?;
            stand_in = Some(StandIn::Packed(packed.into()));
        }
        Ok(Self { name, given, stand_in, view })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn view(&self) -> NDArrayView<'_> {
        self.view.view()
    }

    /// # Safety
    /// It is from [`to_write`](Self::to_write), has passed [`check_apart`], and has no other view.
    pub unsafe fn view_mut(&self) -> PyResult<NDArrayViewMut<'_>> {
        let (data, shape) = (self.view.as_ptr().cast_mut(), self.view.strided_shape().clone());
        // SAFETY: passed on to the caller.
        unsafe { NDArrayViewMut::from_raw_parts(self.view.scalar_type(), data, shape) }.or_raise()
    }

    /// Gives the caller's array what a run has written to its stand-in.
    pub fn write_back(self) -> PyResult<()> {
        let py = self.given.py();
        match self.stand_in {
            None => Ok(()),
            Some(StandIn::Plain(copy)) => self.given.set_item(py.Ellipsis(), copy),
            Some(StandIn::Packed(copy)) => {
                self.given.set_item(py.Ellipsis(), into_numpy(py, *copy)?)
            }
        }
    }

    fn span(&self) -> Range<usize> {
        let start = self.view.as_ptr().addr();
        start..start.saturating_add(self.view.allocation_size())
    }
}

/// Refuses an output that shares an element with another argument.
pub fn check_apart(inputs: &[Argument<'_, '_>], outputs: &[Argument<'_, '_>]) -> PyResult<()> {
    for (position, output) in outputs.iter().enumerate() {
        let span = output.span();
        for other in inputs.iter().chain(&outputs[..position]) {
            let Range { start, end } = other.span();
            if start >= span.end || end <= span.start {
                continue;
            }
            let numpy = output.given.py().import("numpy")?;
            if numpy.call_method1("shares_memory", (&output.given, &other.given))?.is_truthy()? {
                return Err(Error::new_err(format!(
                    "`{}` and `{}` overlap, and an output needs an array of its own",
                    other.name, output.name
                )));
            }
        }
    }
    Ok(())
}

/// The memory of a NumPy array or a DLPack tensor.
fn shared<'py>(name: &str, value: &Bound<'py, PyAny>) -> PyResult<Option<Array<'py>>> {
    if let Ok(array) = value.cast::<PyUntypedArray>() {
        Ok(Some(array.clone()))
    } else if value.hasattr(intern!(value.py(), "__dlpack__"))? {
        Ok(Some(dlpack::import(name, value)?.cast_into()?))
    } else {
        Ok(None)
    }
}

/// A view that is valid while `array` lives, in which an element narrower than a byte is a `u8`.
/// There is none for negative strides, unaligned or byte-swapped elements, or doubtful `bool`s.
fn view_of(array: &Array<'_>, scalar_type: ScalarType) -> PyResult<Option<NDArrayView<'static>>> {
    // SAFETY: the pointer is that of a live array.
    let data = unsafe { (*array.as_array_ptr()).fields.data }.cast::<u8>();
    let size = scalar_type.bits().div_ceil(8);
    let in_elements = |(&count, &bytes): (&usize, &isize)| match count {
        0 | 1 => Some(0),
        _ => usize::try_from(bytes).ok().filter(|x| x.is_multiple_of(size)).map(|x| x / size),
    };
    let shape = if array.is_c_contiguous() {
        Some(StridedShape::from(array.shape()))
    } else {
        let strides = array.shape().iter().zip(array.strides()).map(in_elements);
        strides.collect::<Option<Vec<_>>>().map(|x| StridedShape::new(array.shape(), x))
    };
    let is_native = array.dtype().is_native_byteorder() != Some(false);
    let Some(shape) = shape.filter(|_| is_native && data.addr().is_multiple_of(size)) else {
        return Ok(None);
    };
    // NumPy takes any byte but 0 as true, and some libraries store 255.
    if scalar_type == ScalarType::Bool && !array.is_empty() {
        // SAFETY: the elements of a contiguous array are these bytes.
        let bytes = || unsafe { std::slice::from_raw_parts(data, array.len()) };
        if !array.is_contiguous() || bytes().iter().fold(0, |all, byte| all | byte) > 1 {
            return Ok(None);
        }
    }
    let stored = if scalar_type.bits() < 8 { ScalarType::U8 } else { scalar_type };
    // SAFETY: NumPy vouches for the memory. As for NumPy's own functions, which also release the
    // GIL, it is the caller's business that no other thread writes it meanwhile.
    unsafe { NDArrayView::from_raw_parts(stored, data, shape) }.map(Some).or_raise()
}

/// A row-major copy in this machine's byte order, in which a `bool` is 0 or 1.
fn plain_copy<'py>(array: &Array<'py>, scalar_type: ScalarType) -> PyResult<Array<'py>> {
    let py = array.py();
    let numpy = py.import("numpy")?;
    // A subclass may have methods of its own.
    let mut source = numpy.call_method1("asarray", (array,))?;
    if scalar_type == ScalarType::Bool {
        source = source.call_method1("view", ("uint8",))?;
    }
    Ok(source.call_method1("astype", (dtype(py, scalar_type)?, "C"))?.cast_into()?)
}
