//! Products and determinants of matrices.

use graphc_ir::{Builder, Op, Result, Routine, Value, ensure};
use graphc_tensor::ScalarType;

use crate::Operator;
use crate::import::Node;
use crate::registry::{one, widening};

pub(super) const OPERATORS: &[Operator] = &[
    one("Det", "", determinant),
    one("Einsum", "equation", |b, n| b.einsum(&n.required("equation", Node::text)?, &n.inputs()?)),
    widening("Gemm", "alpha beta transA transB", gemm),
    one("GroupedMatMul", "transB", grouped_matmul),
    one("MatMul", "", |b, n| b.matmul(n.input(0)?, n.input(1)?)),
];

pub(super) fn gemm(b: &mut Builder, n: &Node) -> Result<Value> {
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

fn grouped_matmul(b: &mut Builder, n: &Node) -> Result<Value> {
    let [x, weights, groups] = n.first()?;
    let chosen = b.gather(weights, 0, &[groups])?;
    let equation = if n.flag("transB", false)? { "mk,msnk->msn" } else { "mk,mskn->msn" };
    let products = b.einsum(equation, &[x, chosen])?;
    let Some(biases) = n.optional(3)? else { return Ok(products) };
    let biases = b.gather(biases, 0, &[groups])?;
    b.add(products, biases)
}

fn determinant(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let (mut shape, [rows, columns]) = (b.shape(x), [b.axis(x, -2)?, b.axis(x, -1)?]);
    shape[columns] = shape[rows].clone();
    let square = b.reshape(x, &shape)?;
    let wide = b.convert(square, ScalarType::F64)?;
    let determinants = b.node(Op::Call(Routine::Determinant), &[wide])?;
    b.convert(determinants, b.scalar_type(x))
}

fn scaled(b: &mut Builder, x: Value, factor: f64) -> Result<Value> {
    if factor.fract() == 0.0 {
        return b.scale(x, factor);
    }
    super::arithmetic::through_floats(b, x, |b, x| b.scale(x, factor))
}
