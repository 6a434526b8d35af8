//! Errors as exceptions, which keep their messages.

use std::io;

use graphc::file::FileFault;
use pyo3::create_exception;
use pyo3::exceptions::{PyException, PyMemoryError, PyTimeoutError};
use pyo3::prelude::*;

create_exception!(graphc, Error, PyException, "A model could not be loaded, compiled or run.");
create_exception!(graphc, UnsupportedError, Error, "graphc or this CPU can't run a valid model.");

create_exception!(graphc, RunError, Error, "A run failed on its data, or was stopped.");

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T, E: Into<graphc::Error>> OrRaise<T> for Result<T, E> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| exception(&error.into()))
    }
}

fn exception(error: &graphc::Error) -> PyErr {
    let message = error.to_string();
    match error {
        graphc::Error::File(file) if let FileFault::Io(cause) = &file.fault => {
            io::Error::new(cause.kind(), message).into()
        }
        graphc::Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
        graphc::Error::TimedOut { .. } => PyTimeoutError::new_err(message),
        graphc::Error::Unsupported(_) => UnsupportedError::new_err(message),
        graphc::Error::Run(_) | graphc::Error::Cancelled => RunError::new_err(message),
        _ => Error::new_err(message),
    }
}
