//! The operators, a file for each family. In their functions `b` is the builder and `n` the node.

mod activation;
mod arithmetic;
mod attention;
mod branch;
mod carried;
mod cast;
mod convolution;
mod generate;
mod gguf;
mod indexing;
mod linear;
mod loops;
mod loss;
mod microsoft_attention;
mod microsoft_blocks;
mod microsoft_cache;
mod microsoft_experts;
mod microsoft_fused;
mod microsoft_gates;
mod microsoft_group_query;
mod microsoft_layers;
mod microsoft_quantization;
mod microsoft_rotary;
mod microsoft_static;
mod ml;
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

use std::collections::BTreeSet;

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
    gguf::OPERATORS,
    indexing::OPERATORS,
    linear::OPERATORS,
    loops::OPERATORS,
    loss::OPERATORS,
    microsoft_attention::OPERATORS,
    microsoft_blocks::OPERATORS,
    microsoft_experts::OPERATORS,
    microsoft_fused::OPERATORS,
    microsoft_gates::OPERATORS,
    microsoft_group_query::OPERATORS,
    microsoft_layers::OPERATORS,
    microsoft_quantization::OPERATORS,
    microsoft_rotary::OPERATORS,
    microsoft_static::OPERATORS,
    ml::ensembles::OPERATORS,
    ml::features::OPERATORS,
    ml::linear::OPERATORS,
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

/// The positions of axes among `rank`, where negative ones count from the end.
fn axis_positions(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let position = |&axis: &i64| {
        ensure!((-(rank as i64)..rank as i64).contains(&axis), "rank {rank} has no axis {axis}");
        Ok(axis.rem_euclid(rank as i64) as usize)
    };
    axes.iter().map(position).collect()
}

/// The [positions](axis_positions) in rising order, each once however often it is listed.
fn axis_set(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    Ok(BTreeSet::from_iter(axis_positions(axes, rank)?).into_iter().collect())
}

/// The [positions](axis_positions) of axes that must differ.
fn distinct_axes(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    ensure!(axis_set(axes, rank)?.len() == axes.len(), "the axes {axes:?} repeat");
    axis_positions(axes, rank)
}

/// The one element of `x`, with rank 0.
fn scalar(b: &mut Builder, x: Value) -> Result<Value> {
    b.reshape(x, &[])
}

/// The list `x`, which is required to have `length` entries if its own number is symbolic.
fn with_length(b: &mut Builder, x: Value, length: Option<usize>) -> Result<Value> {
    match length.filter(|_| b.descriptor(x).has_dynamic_shape()) {
        Some(length) => b.reshape(x, &[length.into()]),
        None => Ok(x),
    }
}
