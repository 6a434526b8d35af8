//! The domain `ai.onnx.ml`, whose models read a matrix with a row for each sample.
//!
//! Where its specification is silent, ONNX Runtime's kernels define it. Strings have been
//! [turned into numbers](crate::labels) before.

mod coupling;
pub(super) mod ensembles;
pub(super) mod features;
mod forest;
pub(super) mod linear;
mod scores;
mod targets;
mod tree_scan;
mod tree_walk;

use graphc_ir::{Builder, Constant, Result, Value, ensure};
use graphc_tensor::{Dim, Number, ScalarType};

use crate::import::Node;

/// A constant vector.
fn list(
    b: &mut Builder,
    ty: ScalarType,
    numbers: impl IntoIterator<Item = impl Into<Number>>,
) -> Result<Value> {
    let numbers: Vec<Number> = numbers.into_iter().map(Into::into).collect();
    b.constant(Constant::from_numbers(ty, [numbers.len()], numbers)?)
}

/// A constant `i32` vector.
fn positions(b: &mut Builder, all: impl IntoIterator<Item = usize>) -> Result<Value> {
    list(b, ScalarType::I32, all.into_iter().map(|position| position as i64))
}

/// The floats of an attribute that must be there, as an `f32` matrix with this many rows.
fn matrix(b: &mut Builder, n: &Node, name: &str, rows: usize) -> Result<Value> {
    let numbers = n.required(name, Node::floats)?;
    let count = numbers.len();
    ensure!(rows > 0 && count.is_multiple_of(rows), "the {count} `{name}` don't make {rows} rows");
    b.constant(Constant::from_numbers(ScalarType::F32, [rows, count / rows], numbers)?)
}

/// The node's input as a matrix. A vector is one row.
fn samples(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    match &b.shape(x)[..] {
        [width] => b.reshape(x, &[Dim::ONE, width.clone()]),
        _ => b.extents::<2>(x).and(Ok(x)),
    }
}

/// The node's input as a matrix of `f32`.
fn float_samples(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = samples(b, n)?;
    b.cast(x, ScalarType::F32)
}
