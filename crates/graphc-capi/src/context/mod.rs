//! Making a context, and asking for its arguments' names.

mod run;
mod shapes;
mod state;

use std::ffi::{CStr, CString, c_char};

use graphc::{Function, NDArrayView, NDArrayViewMut};

use crate::overlap::Span;
use crate::pointer::{create, destroy, required, string};
use crate::program::Program;
use crate::status::{Failure, Result, Status, report};

/// The shapes, the workspace and the states with which one thread at a time runs a function.
pub struct Context {
    function: Function,
    inner: graphc::Context,
    is_real_time: bool,
    /// For each role, the names that the caller is lent.
    names: [Vec<CString>; 3],
    /// For each output, its labels.
    labels: Vec<Vec<CString>>,
    /// These three are room that a run fills, so that it need not allocate.
    inputs: Vec<NDArrayView<'static>>,
    outputs: Vec<NDArrayViewMut<'static>>,
    spans: Vec<Span>,
}

/// A kind of argument: a GRAPHC_ROLE_ value.
pub type Role = u32;

pub const GRAPHC_ROLE_INPUT: Role = 0;
pub const GRAPHC_ROLE_OUTPUT: Role = 1;
pub const GRAPHC_ROLE_STATE: Role = 2;

impl Context {
    fn new(program: &graphc::Program, name: &str) -> Result<Self> {
        let function = program.function(name)?;
        let descriptor = function.descriptor();
        let names = [
            c_names(descriptor.input_names())?,
            c_names(descriptor.output_names())?,
            c_names(descriptor.state_names())?,
        ];
        let (inputs, outputs) = (descriptor.input_names().len(), descriptor.output_names().len());
        let labels = descriptor.output_names().map(|output| {
            let texts = descriptor.labels(output).map(graphc::Labels::texts).unwrap_or_default();
            c_names(texts.iter().map(String::as_str))
        });
        Ok(Self {
            labels: labels.collect::<Result<_>>()?,
            inner: function.context()?,
            is_real_time: function.is_real_time() && program.threads() == 1,
            inputs: Vec::with_capacity(inputs),
            outputs: Vec::with_capacity(outputs),
            spans: Vec::with_capacity(inputs + outputs),
            function,
            names,
        })
    }

    fn names(&self, role: Role) -> Result<&[CString]> {
        let [inputs, outputs, states] = &self.names;
        match role {
            GRAPHC_ROLE_INPUT => Ok(inputs),
            GRAPHC_ROLE_OUTPUT => Ok(outputs),
            GRAPHC_ROLE_STATE => Ok(states),
            _ => Err(Failure::argument(format!("{role} is no GRAPHC_ROLE_ value"))),
        }
    }

    /// The context's own copy of a name, which outlasts the caller's.
    fn own_name(&self, name: &str) -> Result<&CStr> {
        let found = self.names.iter().flatten().find(|own| own.as_bytes() == name.as_bytes());
        let optional = || format!("`{name}` is an optional input, which keeps its default in C");
        found.map(CString::as_c_str).ok_or_else(|| Failure::unsupported(optional()))
    }
}

fn c_names<'a>(names: impl Iterator<Item = &'a str>) -> Result<Vec<CString>> {
    let refuse = |name| Failure::unsupported(format!("the name {name:?} has a zero byte"));
    names.map(|name| CString::new(name).map_err(|_| refuse(name))).collect()
}

/// Makes a context whose states are zeros. A null `function` means the only one, or else "main".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphc_context_create(
    program: Option<&Program>,
    function: *const c_char,
    context: Option<&mut *mut Context>,
) -> Status {
    create(context, "context", || {
        let program = &required(program, "program")?.compiled;
        let name = match (function.is_null(), program.functions()) {
            // SAFETY: the caller gives a string.
            (false, _) => unsafe { string(function, "function")? },
            (true, [only]) => only.name(),
            (true, _) => "main",
        };
        Context::new(program, name)
    })
}

/// Gives the number of inputs, outputs or states.
#[unsafe(no_mangle)]
pub extern "C" fn graphc_context_get_count(
    context: Option<&Context>,
    role: Role,
    count: Option<&mut usize>,
) -> Status {
    report(|| {
        *required(count, "count")? = required(context, "context")?.names(role)?.len();
        Ok(())
    })
}

/// Gives the name of the input, output or state at a position. It lasts as long as the context.
#[unsafe(no_mangle)]
pub extern "C" fn graphc_context_get_name(
    context: Option<&Context>,
    role: Role,
    position: usize,
    name: Option<&mut *const c_char>,
) -> Status {
    report(|| {
        let names = required(context, "context")?.names(role)?;
        let beyond = || format!("position {position} is past the {} that there are", names.len());
        let found = names.get(position).ok_or_else(|| Failure::argument(beyond()))?;
        *required(name, "name")? = found.as_ptr();
        Ok(())
    })
}

/// Gives the label that a position, or a column, of a classifier's output stands for. It is null
/// past the last label, and so for an output that has none. It lasts as long as the context.
#[unsafe(no_mangle)]
pub extern "C" fn graphc_context_get_label(
    context: Option<&Context>,
    output: usize,
    position: usize,
    label: Option<&mut *const c_char>,
) -> Status {
    report(|| {
        let labels = required(context, "context")?.labels.get(output);
        let labels =
            labels.ok_or_else(|| Failure::argument(format!("there is no output {output}")))?;
        *required(label, "label")? = labels.get(position).map_or(std::ptr::null(), |x| x.as_ptr());
        Ok(())
    })
}

/// Frees a context, which may be null.
#[unsafe(no_mangle)]
pub extern "C" fn graphc_context_destroy(context: Option<Box<Context>>) {
    destroy(context);
}

fn check_count(role: &str, expected: usize, found: usize) -> Result<()> {
    let wrong = || Failure::argument(format!("expected {expected} {role} tensors, found {found}"));
    (expected == found).then_some(()).ok_or_else(wrong)
}
