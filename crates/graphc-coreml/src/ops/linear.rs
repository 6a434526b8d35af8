//! Products of matrices, and attention.

use graphc_ir::{Builder, Result, Value};

use crate::import::Node;
use crate::registry::{Operator, wide};

pub(super) const OPERATORS: &[Operator] = &[
    wide("einsum", "values equation", |b, n| {
        b.einsum(&n.get::<String>("equation")?, &n.list("values")?)
    }),
    wide("linear", "x weight bias", linear),
    wide("matmul", "x y transpose_x transpose_y", matmul),
    wide("scaled_dot_product_attention", "query key value attn_mask", attention),
];

fn linear(b: &mut Builder, n: &Node) -> Result<Value> {
    let product = b.project(n.x()?, n.get("weight")?)?;
    n.optional("bias")?.map_or(Ok(product), |bias| b.add(product, bias))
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
    b.matmul(left?, right?)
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
