//! The norms.

use graphc_ir::{Builder, Combine, MapFn, Result, Value};
use graphc_tensor::Dim;

use super::activation::per_channel;
use crate::import::Node;
use crate::registry::{Operator, widening};

pub(super) const OPERATORS: &[Operator] = &[
    widening("batch_norm", "x mean variance gamma beta epsilon", batch_norm),
    widening("instance_norm", "x gamma beta epsilon", |b, n| {
        normalize(b, n, &(2..b.rank(n.x()?)).collect::<Vec<_>>(), &[1])
    }),
    widening("l2_norm", "x epsilon", l2_norm),
    widening("layer_norm", "x axes gamma beta epsilon", |b, n| {
        let axes = n.axes(b, n.x()?)?;
        normalize(b, n, &axes, &axes)
    }),
    widening("local_response_norm", "x size alpha beta k", local_response_norm),
];

const EPSILON: f64 = 1e-5;

fn batch_norm(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.x()?;
    let [scale, bias] = [("gamma", 1), ("beta", 0)].map(|(name, default)| match n.has(name) {
        true => per_channel(b, n, name),
        false => b.scalar_like(x, default),
    });
    let (mean, variance) = (per_channel(b, n, "mean")?, per_channel(b, n, "variance")?);
    b.batch_norm(x, [scale?, bias?, mean, variance], n.or("epsilon", EPSILON)?)
}

/// Normalises over `axes`, and applies `gamma` and `beta`, which lie along `parameter_axes`.
fn normalize(b: &mut Builder, n: &Node, axes: &[usize], parameter_axes: &[usize]) -> Result<Value> {
    let mut x = b.layer_norm(n.x()?, axes, n.or("epsilon", EPSILON)?)?;
    let size = |(axis, size)| if parameter_axes.contains(&axis) { size } else { Dim::ONE };
    let shape: Vec<_> = b.shape(x).into_iter().enumerate().map(size).collect();
    for (name, function) in [("gamma", MapFn::Mul), ("beta", MapFn::Add)] {
        if let Some(parameter) = n.optional(name)? {
            let parameter = b.reshape(parameter, &shape)?;
            x = b.map(function, &[x, parameter])?;
        }
    }
    Ok(x)
}

/// The norm is over the last three axes.
fn l2_norm(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.x()?;
    let (axes, squares) = (Vec::from_iter(b.axis(x, -3)?..b.rank(x)), b.mul(x, x)?);
    let total = b.reduce(Combine::Sum, squares, &axes)?;
    let total = b.affine(total, 1.0, n.or("epsilon", 1e-6)?)?;
    let length = b.sqrt(total)?;
    b.div(x, length)
}

/// As in PyTorch, a window of an even size has its odd channel before the centre. The builder's has
/// it after.
fn local_response_norm(b: &mut Builder, n: &Node) -> Result<Value> {
    let coefficients = [n.or("alpha", 1e-4)?, n.or("beta", 0.75)?, n.or("k", 1.0)?];
    let size: usize = n.get("size")?;
    let mirror = |b: &mut Builder, x| if size.is_multiple_of(2) { b.reverse(x, 1) } else { Ok(x) };
    let x = mirror(b, n.x()?)?;
    let normalized = b.local_response_norm(x, size, coefficients)?;
    mirror(b, normalized)
}
