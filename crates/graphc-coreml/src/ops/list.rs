//! Lists of tensors, in which loops from TensorFlow keep their steps.
//!
//! A list is one tensor whose first axis counts the elements, so it grows only by a write at a
//! constant position, outside any loop.

use graphc_ir::{Builder, Result, Value};
use graphc_tensor::Dim;
use graphc_tensor::ScalarType::{F32, I32};

use crate::import::Node;
use crate::registry::{Operator, one};

pub(super) const OPERATORS: &[Operator] = &[
    one("list_gather", "ls indices", |b, n| b.gather(n.get("ls")?, 0, &[n.get("indices")?])),
    one("list_length", "ls", |b, n| b.size(I32, &b.extent(n.get("ls")?, 0)?)),
    one("list_read", "ls index", |b, n| {
        let index = b.reshape(n.get("index")?, &[])?;
        b.take(n.get("ls")?, 0, index)
    }),
    one("list_scatter", "ls indices value", |b, n| write(b, n, n.get("indices")?)),
    one("list_write", "ls index value", |b, n| {
        b.reshape(n.get("index")?, &[]).and_then(|index| write(b, n, index))
    }),
    one("make_list", "init_length dynamic_length elem_shape dtype=bool|fp16|fp32|int32", make_list),
];

fn make_list(b: &mut Builder, n: &Node) -> Result<Value> {
    // It makes no difference to a program that stays within a fixed list.
    n.optional::<bool>("dynamic_length")?;
    let length = if n.has("init_length") { n.size(b, "init_length")? } else { Dim::ONE };
    let element = n.list::<i64>("elem_shape")?.into_iter().map(Dim::from);
    let shape: Vec<_> = [length].into_iter().chain(element).collect();
    b.filled(n.scalar_type("dtype", F32)?, &shape, 0)
}

fn write(b: &mut Builder, n: &Node, indices: Value) -> Result<Value> {
    let mut list = n.get("ls")?;
    let positions = b.known_sizes(indices).unwrap_or_default();
    let last = positions.iter().filter_map(Dim::as_size).max();
    if let Some((last, length)) = last.zip(b.extent(list, 0)?.as_size())
        && last >= length
    {
        let zero = b.scalar_like(list, 0)?;
        list = b.pad_axis(list, 0, (Dim::ZERO, (last + 1 - length).into()), zero)?;
    }
    b.scatter(list, 0, &[indices], n.get("value")?, None)
}
