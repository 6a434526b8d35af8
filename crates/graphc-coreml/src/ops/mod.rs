//! The operators, a file for each family. In their functions `b` is the builder and `n` the node.

mod activation;
mod arithmetic;
mod compression;
mod control;
mod convolution;
mod detection;
mod generate;
mod indexing;
mod linear;
mod list;
mod normalization;
mod random;
mod recurrent;
mod reduce;
mod resize;
mod sampling;
mod shape;
mod slicing;

use graphc_ir::{Result, ensure};
use graphc_tensor::Dim;

use crate::registry::Operator;

pub(crate) const FAMILIES: &[&[Operator]] = &[
    activation::OPERATORS,
    arithmetic::OPERATORS,
    compression::OPERATORS,
    control::OPERATORS,
    convolution::OPERATORS,
    detection::OPERATORS,
    generate::OPERATORS,
    indexing::OPERATORS,
    linear::OPERATORS,
    list::OPERATORS,
    normalization::OPERATORS,
    random::OPERATORS,
    recurrent::OPERATORS,
    reduce::OPERATORS,
    resize::OPERATORS,
    sampling::OPERATORS,
    shape::OPERATORS,
    slicing::OPERATORS,
];

/// The position of an axis among `rank`, where a negative one counts from the end.
fn axis_among(axis: i64, rank: usize) -> Result<usize> {
    ensure!((-(rank as i64)..rank as i64).contains(&axis), "rank {rank} has no axis {axis}");
    Ok(axis.rem_euclid(rank as i64) as usize)
}

/// A list of an even length as the amounts before and after each axis.
fn pairs(amounts: &[impl Clone + Into<Dim>]) -> Vec<(Dim, Dim)> {
    amounts
        .as_chunks()
        .0
        .iter()
        .cloned()
        .map(|[before, after]| (before.into(), after.into()))
        .collect()
}
