//! The operators, a file for each family. In their functions `b` is the builder and `n` the node.

mod activation;
mod arithmetic;
mod attention;
mod branch;
mod carried;
mod cast;
mod convolution;
mod generate;
mod indexing;
mod linear;
mod loops;
mod loss;
mod microsoft_attention;
mod microsoft_blocks;
mod microsoft_cache;
mod microsoft_fused;
mod microsoft_group_query;
mod microsoft_layers;
mod microsoft_quantization;
mod microsoft_static;
mod normalization;
mod packing;
mod pooling;
mod quantization;
mod random;
mod recurrent;
mod reduce;
mod regions;
mod resize;
mod sampling;
mod selection;
mod sequence;
mod shape;
mod signal;
mod slicing;
mod stateful;

use graphc_ir::{Builder, Result, Value, ensure};

use crate::Operator;

pub(crate) const FAMILIES: &[&[Operator]] = &[
    activation::OPERATORS,
    arithmetic::OPERATORS,
    attention::OPERATORS,
    branch::OPERATORS,
    cast::OPERATORS,
    convolution::OPERATORS,
    generate::OPERATORS,
    indexing::OPERATORS,
    linear::OPERATORS,
    loops::OPERATORS,
    loss::OPERATORS,
    microsoft_attention::OPERATORS,
    microsoft_blocks::OPERATORS,
    microsoft_fused::OPERATORS,
    microsoft_group_query::OPERATORS,
    microsoft_layers::OPERATORS,
    microsoft_quantization::OPERATORS,
    microsoft_static::OPERATORS,
    normalization::OPERATORS,
    packing::OPERATORS,
    pooling::OPERATORS,
    quantization::OPERATORS,
    random::OPERATORS,
    recurrent::OPERATORS,
    reduce::OPERATORS,
    regions::OPERATORS,
    resize::OPERATORS,
    sampling::OPERATORS,
    selection::OPERATORS,
    sequence::OPERATORS,
    shape::OPERATORS,
    signal::OPERATORS,
    slicing::OPERATORS,
    stateful::OPERATORS,
];

/// The positions of different axes among `rank`, where negative ones count from the end.
fn distinct_axes(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut positions = Vec::new();
    for &axis in axes {
        ensure!((-(rank as i64)..rank as i64).contains(&axis), "rank {rank} has no axis {axis}");
        let position = axis.rem_euclid(rank as i64) as usize;
        ensure!(!positions.contains(&position), "the axes {axes:?} repeat");
        positions.push(position);
    }
    Ok(positions)
}

/// The one element of `x`, with rank 0.
fn scalar(b: &mut Builder, x: Value) -> Result<Value> {
    b.reshape(x, &[])
}
