//! Writes ONNX models of one node, whose output is `y`.

use prost::encoding::{bytes, int64};

pub const FLOAT: i64 = 1;
pub const INT64: i64 = 7;

/// A name, an element type, and dimensions that are numbers or names.
pub type Input<'a> = (&'a str, i64, &'a [&'a str]);

/// `default` gives the elements of the last input, which is then optional.
pub fn model(operator: &str, inputs: &[Input], default: Option<&[f32]>) -> Vec<u8> {
    let operands = inputs.iter().flat_map(|(name, ..)| field(1, name));
    let node = [operands.collect(), field(2, "y"), field(4, operator)].concat();
    let mut graph = [field(1, node), field(12, field(1, "y"))].concat();
    for &(name, element, dims) in inputs {
        let dim = |dim: &&str| field(1, dim.parse().map_or(field(2, dim), |size| number(1, size)));
        let shape: Vec<_> = dims.iter().flat_map(dim).collect();
        let tensor = field(1, [number(1, element), field(2, shape)].concat());
        graph.extend(field(11, [field(1, name), field(2, tensor)].concat()));
    }
    if let Some((elements, (name, ..))) = default.zip(inputs.last()) {
        let data: Vec<_> = elements.iter().flat_map(|x| x.to_le_bytes()).collect();
        let parts = [number(1, elements.len() as i64), number(2, FLOAT), field(8, name)];
        graph.extend(field(5, [parts.concat(), field(9, data)].concat()));
    }
    [number(1, 8), field(7, graph), field(8, number(2, 18))].concat()
}

pub fn field(tag: u32, contents: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoded = Vec::new();
    bytes::encode(tag, &contents.as_ref().to_vec(), &mut encoded);
    encoded
}

pub fn number(tag: u32, value: i64) -> Vec<u8> {
    let mut encoded = Vec::new();
    int64::encode(tag, &value, &mut encoded);
    encoded
}
