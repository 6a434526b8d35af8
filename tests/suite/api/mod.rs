//! The public API and the command line, used as their manuals describe.

mod command_line;
mod errors;
mod everyday_files;
mod guards;
mod instruments;
mod layouts;
mod limits;
#[cfg(target_os = "linux")]
mod memory;
#[cfg(unix)]
mod model_files;
pub mod onnx;
mod options;
mod random_numbers;
mod real_time;
mod saved;
mod shapes;
#[cfg(unix)]
mod signals;
mod states;
mod stopping;

use graphc::{CompileOptions, Function, Model, NDArray, Program};

fn options() -> CompileOptions {
    CompileOptions::default().threads(1)
}

fn program(text: &str, options: &CompileOptions) -> Program {
    Model::parse(text).unwrap().compile(options).unwrap()
}

fn main_of(text: &str, options: &CompileOptions) -> Function {
    program(text, options).function("main").unwrap()
}

fn floats(elements: &[f32], shape: impl AsRef<[usize]>) -> NDArray {
    NDArray::from_elements(elements, shape).unwrap()
}

/// The numbers 0, 1, 2 and on.
fn ramp(shape: impl AsRef<[usize]>) -> NDArray {
    let count = shape.as_ref().iter().product::<usize>();
    floats(&(0..count).map(|x| x as f32).collect::<Vec<_>>(), shape)
}

fn zeros(shape: impl AsRef<[usize]>) -> NDArray {
    NDArray::full(0.0_f32, shape).unwrap()
}

fn elements(array: &NDArray) -> Vec<f32> {
    array.to_vec().unwrap()
}
