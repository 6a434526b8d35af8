//! Running a function.

use std::time::Duration;

use graphc::RunOptions;

use super::{Context, check_count};
use crate::overlap::{Span, find_overlap};
use crate::pointer::{items, required};
use crate::status::{Failure, Result, Status, report};
use crate::tensor::{Tensor, span};

/// Runs on tensors of any strides, by position, and updates the states. A tensor that has a name
/// must have that of its position. No output's bytes may lie among another tensor's.
///
/// Each output has exactly its shape. Where that depends on data it may be larger, and the result
/// goes at the start of each axis. A failure leaves the states as they were.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphc_context_run(
    context: Option<&mut Context>,
    inputs: *const Tensor,
    input_count: usize,
    outputs: *const Tensor,
    output_count: usize,
) -> Status {
    report(|| {
        let context = required(context, "context")?;
        let function = context.function.descriptor();
        check_count("input", function.input_names().len(), input_count)?;
        check_count("output", function.output_names().len(), output_count)?;
        // SAFETY: the caller gives that many tensors, and their buffers until the call returns.
        // The views are not used after that, nor before the outputs are known to lie apart.
        unsafe {
            let inputs = items(inputs, input_count, "inputs")?;
            let outputs = items(outputs, output_count, "outputs")?;
            gather(&mut context.inputs, inputs, function.input_names(), |x| x.view())?;
            gather(&mut context.outputs, outputs, function.output_names(), |x| x.view_mut())?;
        }
        context.check_apart()?;
        Ok(context.inner.run_into(&context.inputs, &mut context.outputs)?)
    })
}

/// Fails each later run that takes longer. 0, the default, is no limit.
#[unsafe(no_mangle)]
pub extern "C" fn graphc_context_set_timeout(
    context: Option<&mut Context>,
    microseconds: u64,
) -> Status {
    report(|| {
        required(context, "context")?.inner.set_options(match microseconds {
            0 => RunOptions::default(),
            _ => RunOptions::default().timeout(Duration::from_micros(microseconds)),
        });
        Ok(())
    })
}

/// Starts the context's random numbers again, as those of a new context of a model with this seed.
#[unsafe(no_mangle)]
pub extern "C" fn graphc_context_set_seed(context: Option<&mut Context>, seed: u64) -> Status {
    report(|| {
        required(context, "context")?.inner.set_seed(seed);
        Ok(())
    })
}

/// Gives whether a run that succeeds makes no allocation, lock or system call once shapes are set.
#[unsafe(no_mangle)]
pub extern "C" fn graphc_context_is_real_time(
    context: Option<&Context>,
    is_real_time: Option<&mut bool>,
) -> Status {
    report(|| {
        *required(is_real_time, "is_real_time")? = required(context, "context")?.is_real_time;
        Ok(())
    })
}

/// Replaces `views` with one for each tensor.
///
/// # Safety
/// Each tensor's name is null or a string.
unsafe fn gather<'a, View>(
    views: &mut Vec<View>,
    tensors: &[Tensor],
    names: impl Iterator<Item = &'a str>,
    view: impl Fn(&Tensor) -> Result<View>,
) -> Result<()> {
    views.clear();
    for (tensor, name) in tensors.iter().zip(names) {
        // SAFETY: passed on to the caller.
        let given = if tensor.name.is_null() { name } else { unsafe { tensor.name()? } };
        if given != name {
            return Err(Failure::argument(format!("`{given}` is in the position of `{name}`")));
        }
        views.push(view(tensor).map_err(|failure| failure.in_tensor(name))?);
    }
    Ok(())
}

impl Context {
    fn check_apart(&mut self) -> Result<()> {
        let inputs = self.inputs.iter().map(|view| (span(view), false));
        let outputs = self.outputs.iter().map(|view| (span(&view.view()), true));
        self.spans.clear();
        for (position, (addresses, is_output)) in inputs.chain(outputs).enumerate() {
            self.spans.push(Span { addresses, is_output, position });
        }
        let Some((first, second)) = find_overlap(&mut self.spans) else { return Ok(()) };
        let function = self.function.descriptor();
        let names: Vec<_> = function.input_names().chain(function.output_names()).collect();
        Err(Failure::argument(format!(
            "`{}` and `{}` overlap, and an output needs a buffer of its own",
            names[first], names[second]
        )))
    }
}
