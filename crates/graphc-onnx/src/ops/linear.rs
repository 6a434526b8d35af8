//! Products of matrices.

use graphc_ir::{Builder, Result, Value, ensure};

use crate::Operator;
use crate::import::Node;
use crate::registry::one;

pub(super) const OPERATORS: &[Operator] = &[
    one("Gemm", "alpha beta transA transB", gemm),
    one("MatMul", "", |b, n| b.matmul(n.input(0)?, n.input(1)?)),
];

fn gemm(b: &mut Builder, n: &Node) -> Result<Value> {
    let [mut left, mut right] = n.first()?;
    ensure!(b.rank(right) == 2, "{} is no matrix", b.descriptor(right));
    for (operand, name) in [(&mut left, "transA"), (&mut right, "transB")] {
        let rank = b.rank(*operand);
        if n.flag(name, false)? && rank > 1 {
            *operand = b.swap_axes(*operand, rank - 2, rank - 1)?;
        }
    }
    let product = b.matmul(left, right)?;
    let product = scaled(b, product, n.float("alpha", 1.0)?)?;
    let beta = n.float("beta", 1.0)?;
    let Some(bias) = n.optional(2)?.filter(|_| beta != 0.0) else { return Ok(product) };
    let bias = scaled(b, bias, beta)?;
    let sum = b.add(product, bias)?;
    b.reshape(sum, &b.shape(product))
}

fn scaled(b: &mut Builder, x: Value, factor: f64) -> Result<Value> {
    if factor.fract() == 0.0 {
        return b.scale(x, factor);
    }
    super::arithmetic::through_floats(b, x, |b, x| b.scale(x, factor))
}
