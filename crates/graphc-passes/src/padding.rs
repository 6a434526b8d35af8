//! Recognises padding with zeros, which passes move or leave out of a sum.

use graphc_ir::{Graph, Op, Value};
use graphc_tensor::Dim;

/// What `x` pads and by how much, if that is with zeros.
pub(crate) fn zero_padding(graph: &Graph, x: Value) -> Option<(Value, &[(Dim, Dim)])> {
    let node = graph.producer(x);
    let Op::Pad(amounts) = &node.op else { return None };
    let is_zero = graph.constant(node.operands[1])?.only_number()?.to_f64() == 0.0;
    is_zero.then_some((node.operands[0], amounts))
}
