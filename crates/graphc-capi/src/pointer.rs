//! Reads the caller's pointers. `what` is the parameter's name, for the message.

use std::ffi::{CStr, c_char};
use std::{ptr, slice};

use crate::status::{Failure, Result, Status, report};

pub(crate) fn required<T>(pointer: Option<T>, what: &str) -> Result<T> {
    pointer.ok_or_else(|| Failure::argument(format!("`{what}` is null")))
}

/// # Safety
/// `text` is null, or a string that lasts for `'a`.
pub(crate) unsafe fn string<'a>(text: *const c_char, what: &str) -> Result<&'a str> {
    // SAFETY: passed on to the caller.
    let text = required((!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }), what)?;
    text.to_str().map_err(|cause| Failure::argument(format!("`{what}` is not UTF-8: {cause}")))
}

/// # Safety
/// `first` is null, or starts `count` items that last for `'a`.
pub(crate) unsafe fn items<'a, T>(first: *const T, count: usize, what: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    // SAFETY: passed on to the caller.
    required((!first.is_null()).then(|| unsafe { slice::from_raw_parts(first, count) }), what)
}

/// Stores a new handle in `place`, or null if it can't be made.
pub(crate) fn create<T>(
    place: Option<&mut *mut T>,
    what: &str,
    make: impl FnOnce() -> Result<T>,
) -> Status {
    report(|| {
        let place = required(place, what)?;
        *place = ptr::null_mut();
        *place = Box::into_raw(Box::new(make()?));
        Ok(())
    })
}

pub(crate) fn destroy<T>(handle: Option<Box<T>>) {
    report(|| {
        drop(handle);
        Ok(())
    });
}
