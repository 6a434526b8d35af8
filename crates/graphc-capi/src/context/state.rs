//! Reading and replacing a context's states.

use std::ffi::c_char;

use super::Context;
use crate::pointer::{required, string};
use crate::status::{Result, Status, report};
use crate::tensor::Tensor;

/// Copies the state of this tensor's name into its data. It must have the state's present shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphc_context_get_state(
    context: Option<&Context>,
    tensor: Option<&Tensor>,
) -> Status {
    report(|| {
        let (context, tensor) = (required(context, "context")?, required(tensor, "tensor")?);
        // SAFETY: the caller gives a string.
        let name = unsafe { tensor.name()? };
        let state = context.inner.state(name)?;
        // SAFETY: the caller gives a buffer.
        let copy = || -> Result<()> { Ok(unsafe { tensor.view_mut()? }.copy_from(&state)?) };
        copy().map_err(|failure| failure.in_tensor(name))
    })
}

/// Copies a tensor into the state of its name, which takes its shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphc_context_set_state(
    context: Option<&mut Context>,
    tensor: Option<&Tensor>,
) -> Status {
    report(|| {
        let (context, tensor) = (required(context, "context")?, required(tensor, "tensor")?);
        // SAFETY: the caller gives a string and a buffer.
        let (name, value) = unsafe { (tensor.name()?, tensor.view()) };
        Ok(context.inner.set_state(name, &value.map_err(|failure| failure.in_tensor(name))?)?)
    })
}

/// Makes every state zeros of the shape that it started with.
#[unsafe(no_mangle)]
pub extern "C" fn graphc_context_reset_states(context: Option<&mut Context>) -> Status {
    report(|| Ok(required(context, "context")?.inner.reset_states()?))
}

/// Keeps only the first `length` positions along a named dimension, in every state that has it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphc_context_truncate_states(
    context: Option<&mut Context>,
    dimension: *const c_char,
    length: usize,
) -> Status {
    report(|| {
        // SAFETY: the caller gives a string.
        let dimension = unsafe { string(dimension, "dimension")? };
        Ok(required(context, "context")?.inner.truncate_states(dimension, length)?)
    })
}
