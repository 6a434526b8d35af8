//! Loading a model, and choosing how it is compiled.

use std::ffi::{c_char, c_void};
use std::mem;

use graphc::{CompileOptions, Precision};

use crate::pointer::{create, destroy, items, required, string};
use crate::status::{Failure, Result, Status, report};

/// Functions and their weights before compiling, with the options to compile them by.
pub struct Model {
    pub(crate) source: graphc::Model,
    pub(crate) options: CompileOptions,
}

/// A choice that is off by default: a GRAPHC_FLAG_ value.
pub type Flag = u32;

/// The compiler chooses the layouts of inputs and outputs, which are otherwise row-major.
pub const GRAPHC_FLAG_PREFERRED_LAYOUTS: Flag = 1;
/// Kernels take denormal numbers as zero. The thread's own mode is restored.
pub const GRAPHC_FLAG_FLUSH_DENORMALS: Flag = 2;
/// The operands of f32 products and convolutions may be rounded to bf16.
pub const GRAPHC_FLAG_BF16_PRODUCTS: Flag = 3;
/// No convolution takes Winograd's form, which is quicker and rounds more.
pub const GRAPHC_FLAG_DIRECT_CONVOLUTIONS: Flag = 4;

impl Model {
    fn new(source: graphc::Model) -> Self {
        Self { options: preferred_layouts(source.saved_options().clone(), false), source }
    }
}

/// Opens a model's file, whose extension gives its format. A .gcx file brings its options.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphc_model_load(
    path: *const c_char,
    model: Option<&mut *mut Model>,
) -> Status {
    create(model, "model", || {
        // SAFETY: the caller gives a string.
        Ok(Model::new(graphc::Model::load(unsafe { string(path, "path")? })?))
    })
}

/// Reads a model in the text form.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphc_model_parse(
    text: *const c_char,
    model: Option<&mut *mut Model>,
) -> Status {
    create(model, "model", || {
        // SAFETY: the caller gives a string.
        Ok(Model::new(graphc::Model::parse(unsafe { string(text, "text")? })?))
    })
}

/// Decodes a copy of an ONNX model that has no external data.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphc_model_from_onnx(
    bytes: *const c_void,
    size: usize,
    model: Option<&mut *mut Model>,
) -> Status {
    create(model, "model", || {
        // SAFETY: the caller gives `size` bytes.
        let bytes = unsafe { items(bytes.cast::<u8>(), size, "bytes")? };
        Ok(Model::new(graphc::Model::from_onnx(bytes.to_vec())?))
    })
}

/// Verifies and decodes a copy of a .gcx file's bytes, which bring their options.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphc_model_from_saved(
    bytes: *const c_void,
    size: usize,
    model: Option<&mut *mut Model>,
) -> Status {
    create(model, "model", || {
        // SAFETY: the caller gives `size` bytes.
        let bytes = unsafe { items(bytes.cast::<u8>(), size, "bytes")? };
        Ok(Model::new(graphc::Model::from_saved(bytes)?))
    })
}

/// Sets the threads that share a large kernel, counting the caller. The default, 0, is as many as
/// the process may use.
#[unsafe(no_mangle)]
pub extern "C" fn graphc_model_set_threads(model: Option<&mut Model>, threads: usize) -> Status {
    report(|| change(model, |options| options.threads(threads)))
}

/// Makes random operators give the same sequence of runs in every context and process. By default
/// only a node with a seed of its own does, and that one ignores this.
#[unsafe(no_mangle)]
pub extern "C" fn graphc_model_set_seed(model: Option<&mut Model>, seed: u64) -> Status {
    report(|| change(model, |options| options.seed(seed)))
}

/// Keeps a named dimension from `least` to `most`, which pins it if they are equal. Compiling
/// checks the name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphc_model_set_dimension(
    model: Option<&mut Model>,
    name: *const c_char,
    least: usize,
    most: usize,
) -> Status {
    report(|| {
        // SAFETY: the caller gives a string.
        let name = unsafe { string(name, "name")? };
        change(model, |options| options.dim_bounds(name, least..=most))
    })
}

/// Turns an input, and the output that replaces it after each run, into a state with the input's
/// name. A `*` in both names stands for the same text. Compiling checks the names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphc_model_add_state(
    model: Option<&mut Model>,
    output: *const c_char,
    input: *const c_char,
) -> Status {
    report(|| {
        // SAFETY: the caller gives strings.
        let (output, input) = unsafe { (string(output, "output")?, string(input, "input")?) };
        change(model, |options| options.state(output, input))
    })
}

/// Keeps only the last position of an output's last axis but one, and computes no other where it
/// can. Compiling checks the name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphc_model_keep_last_row(
    model: Option<&mut Model>,
    output: *const c_char,
) -> Status {
    report(|| {
        // SAFETY: the caller gives a string.
        let output = unsafe { string(output, "output")? };
        change(model, |options| options.last_row(output))
    })
}

/// Turns one choice on or off.
#[unsafe(no_mangle)]
pub extern "C" fn graphc_model_set_flag(model: Option<&mut Model>, flag: Flag, on: bool) -> Status {
    report(|| {
        let set: fn(CompileOptions, bool) -> CompileOptions = match flag {
            GRAPHC_FLAG_PREFERRED_LAYOUTS => preferred_layouts,
            GRAPHC_FLAG_FLUSH_DENORMALS => CompileOptions::flush_denormals,
            GRAPHC_FLAG_BF16_PRODUCTS => {
                |options, on| options.precision(if on { Precision::Bf16 } else { Precision::F32 })
            }
            GRAPHC_FLAG_DIRECT_CONVOLUTIONS => CompileOptions::direct_convolutions,
            _ => return Err(Failure::argument(format!("{flag} is no GRAPHC_FLAG_ value"))),
        };
        change(model, |options| set(options, on))
    })
}

/// Frees a model, which may be null. Its programs live on.
#[unsafe(no_mangle)]
pub extern "C" fn graphc_model_destroy(model: Option<Box<Model>>) {
    destroy(model);
}

fn change(
    model: Option<&mut Model>,
    edit: impl FnOnce(CompileOptions) -> CompileOptions,
) -> Result<()> {
    let options = &mut required(model, "model")?.options;
    *options = edit(mem::take(options));
    Ok(())
}

fn preferred_layouts(options: CompileOptions, on: bool) -> CompileOptions {
    options.row_major_inputs(!on).preferred_output_layouts(on)
}
