//! Products of matrices, and attention.

use graphc_ir::{Builder, Result, Value};
use graphc_tensor::ScalarType::{F32, I32};

use crate::import::Node;
use crate::registry::{Operator, widening};

pub(super) const OPERATORS: &[Operator] = &[
    widening("einsum", "values equation", |b, n| {
        b.einsum(&n.get::<String>("equation")?, &n.list("values")?)
    }),
    widening("linear", "x weight bias", linear),
    widening("matmul", "x y transpose_x transpose_y", matmul),
    widening("scaled_dot_product_attention", "query key value attn_mask", attention),
];

fn linear(b: &mut Builder, n: &Node) -> Result<Value> {
    in_one_type(b, n, [n.x()?, n.get("weight")?], |b, [x, weights]| {
        let product = b.project(x, weights)?;
        let Some(bias) = n.optional("bias")? else { return Ok(product) };
        let bias = b.cast(bias, b.scalar_type(product))?;
        b.add(product, bias)
    })
}

/// From iOS 17 on, one operand may hold integers and the other floats. The product is then taken
/// in floats, and has the type of the operand that is no constant.
fn in_one_type(
    b: &mut Builder,
    n: &Node,
    [left, right]: [Value; 2],
    product: impl FnOnce(&mut Builder, [Value; 2]) -> Result<Value>,
) -> Result<Value> {
    if b.scalar_type(left) == b.scalar_type(right) {
        return product(b, [left, right]);
    }
    let floats = [b.cast(left, F32)?, b.cast(right, F32)?];
    let result = product(b, floats)?;
    if n.declares_integers() { b.cast(result, I32) } else { Ok(result) }
}

/// `x` with its last two axes exchanged. A vector stays as it is.
fn transposed(b: &mut Builder, x: Value) -> Result<Value> {
    let last = b.axis(x, -1)?;
    b.swap_axes(x, last.saturating_sub(1), last)
}

fn matmul(b: &mut Builder, n: &Node) -> Result<Value> {
    let [left, right] = [("x", "transpose_x"), ("y", "transpose_y")].map(|(operand, flag)| {
        if n.or(flag, false)? { transposed(b, n.get(operand)?) } else { n.get(operand) }
    });
    in_one_type(b, n, [left?, right?], |b, [left, right]| b.matmul(left, right))
}

fn attention(b: &mut Builder, n: &Node) -> Result<Value> {
    let (queries, keys) = (n.get("query")?, transposed(b, n.get("key")?)?);
    let (products, features) = (b.matmul(queries, keys)?, b.extent(queries, b.axis(queries, -1)?)?);
    let mut scores = b.scale_by_features(products, None, &features)?;
    if let Some(mask) = n.optional("attn_mask")? {
        scores = b.mask_scores(scores, mask)?;
    }
    let weights = b.attention_weights(scores)?;
    b.matmul(weights, n.get("value")?)
}
