//! Builds a classifier in Rust: which of three colours is each pixel closest to?
//!
//! `cargo run --release --example builder`

use graphc::builder::Constant;
use graphc::{Builder, CompileOptions, Dim, Model, NDArray, NDArrayDescriptor, ScalarType::F32};

fn main() -> graphc::Result<()> {
    let mut b = Builder::new();
    let pixels = b.input("pixels", NDArrayDescriptor::new(F32, [Dim::named("count"), 3.into()]))?;
    let weights = Constant::from_numbers(F32, [3, 3], [4, -2, -2, -2, 4, -2, -2, -2, 4])?;
    let weights = b.constant(weights)?;
    let scores = b.matmul(pixels, weights)?;
    let shares = b.softmax(scores, 1)?;
    b.output("shares", shares)?;

    let program = Model::from_builders([("classify", b)])?.compile(&CompileOptions::default())?;
    let brick_and_teal = NDArray::from_elements(&[0.7_f32, 0.2, 0.1, 0.0, 0.5, 0.5], [2, 3])?;
    let outputs = program.function("classify")?.run([("pixels", brick_and_teal.view())])?;
    println!("red, green, blue\n{:.2}", outputs["shares"]);
    Ok(())
}
