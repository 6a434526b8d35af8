//! Turns errors and panics into a status code and a message.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use graphc::{ArrayError, Error};

/// The outcome of a call. Later releases may add codes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It succeeded.
    Ok = 0,
    /// A null pointer, a short buffer, or a wrong name, type or shape.
    InvalidArgument = 1,
    /// The model is malformed or damaged, or an option doesn't fit it.
    InvalidModel = 2,
    /// The model is valid, and graphc or this CPU can't run it.
    Unsupported = 3,
    /// Something is past one of graphc's stated limits.
    Limit = 4,
    /// A file could not be read or written, or has changed since it was loaded.
    File = 5,
    /// The data made the run fail, as an index out of range does.
    RunFailed = 6,
    /// The run went on past its timeout.
    TimedOut = 7,
    /// The system refused memory.
    OutOfMemory = 8,
    /// The system refused something else.
    System = 9,
    /// A bug in graphc. Destroy the handle that the call was given.
    Internal = 10,
}

pub(crate) struct Failure {
    status: Status,
    message: String,
}

pub(crate) type Result<T> = std::result::Result<T, Failure>;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// The cause of this thread's latest failure, or "". It is valid until the thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn graphc_last_error() -> *const c_char {
    LAST_ERROR.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// The library's release, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn graphc_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Runs the body of an exported function, and lets no panic out. A success allocates nothing.
pub(crate) fn report(body: impl FnOnce() -> Result<()>) -> Status {
    let outcome = catch_unwind(AssertUnwindSafe(body));
    let Err(failure) = outcome.unwrap_or_else(|panic| Err(Failure::of_panic(&*panic))) else {
        return Status::Ok;
    };
    let message = CString::new(failure.message.replace('\0', "\\0")).unwrap_or_default();
    // A thread that is exiting has nowhere left to keep it.
    let _ = LAST_ERROR.try_with(|last| last.replace(message));
    failure.status
}

impl Failure {
    pub fn argument(message: impl Into<String>) -> Self {
        Self { status: Status::InvalidArgument, message: message.into() }
    }

    pub fn unsupported(message: String) -> Self {
        Self { status: Status::Unsupported, message }
    }

    /// The same failure, blamed on the tensor with this name.
    pub fn in_tensor(self, name: &str) -> Self {
        Self { message: format!("`{name}`: {}", self.message), ..self }
    }

    fn of_panic(payload: &(dyn Any + Send)) -> Self {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        let cause = owned.or(payload.downcast_ref().copied()).unwrap_or("a panic");
        Self { status: Status::Internal, message: format!("a bug in graphc: {cause}") }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Parse { .. } | Error::Invalid(_) | Error::DamagedProgram { .. } => {
                Status::InvalidModel
            }
            Error::Unsupported(_) => Status::Unsupported,
            Error::Limit(_) => Status::Limit,
            Error::File(_) | Error::SourceChanged => Status::File,
            Error::Run(_) => Status::RunFailed,
            Error::TimedOut { .. } => Status::TimedOut,
            Error::OutOfMemory { .. } => Status::OutOfMemory,
            Error::System(_) => Status::System,
            Error::Internal(_) => Status::Internal,
            _ => Status::InvalidArgument,
        };
        Self { status, message: error.to_string() }
    }
}

impl From<ArrayError> for Failure {
    fn from(error: ArrayError) -> Self {
        Error::from(error).into()
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    #[test]
    fn a_panic_becomes_a_status_and_a_message() {
        assert_eq!(report(|| panic!("no {}", '\0')), Status::Internal);
        // SAFETY: the message lasts until this thread's next failure.
        assert_eq!(unsafe { CStr::from_ptr(graphc_last_error()) }, c"a bug in graphc: no \\0");
    }
}
