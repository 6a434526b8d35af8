//! Adding, removing, merging and moving axes.

use std::ops::Range;

use graphc_tensor::Dim;
use graphc_tensor::dim::List;

use crate::infer::check_shape;
use crate::{Builder, Error, Result, Value, ensure};

impl Builder {
    /// `x` without these axes, each of which must have size 1.
    pub fn squeeze(&mut self, x: Value, axes: &[usize]) -> Result<Value> {
        let shape = self.shape(x);
        for &axis in axes {
            let may_be_one = |size: &Dim| size.as_constant().is_none_or(|size| size == 1);
            let fits = shape.get(axis).is_some_and(may_be_one);
            ensure!(fits, "{} has no axis {axis} of size 1", self.descriptor(x));
        }
        let kept = (0..shape.len()).filter(|axis| !axes.contains(axis));
        self.reshape(x, &kept.map(|axis| shape[axis].clone()).collect::<Vec<_>>())
    }

    /// `x` with new axes of size 1 at these positions of the result.
    pub fn unsqueeze(&mut self, x: Value, axes: &[usize]) -> Result<Value> {
        let (mut shape, mut axes) = (self.shape(x), axes.to_vec());
        axes.sort_unstable();
        let fits = axes.is_sorted_by(|a, b| a < b)
            && axes.last().is_none_or(|&last| last < shape.len() + axes.len());
        ensure!(fits, "{} can't take the new axes {axes:?}", self.descriptor(x));
        axes.into_iter().for_each(|axis| shape.insert(axis, Dim::ONE));
        self.reshape(x, &shape)
    }

    /// `x` in a shape of which one size may be -1, for whatever the others leave.
    pub fn reshape_inferring(&mut self, x: Value, shape: &[Dim]) -> Result<Value> {
        check_shape(shape)?;
        let mut shape = shape.to_vec();
        if let Some(open) = shape.iter().position(|size| *size == -1) {
            let others: Dim = shape[..open].iter().chain(&shape[open + 1..]).product();
            let fits = others != 0 && !shape[open + 1..].iter().any(|size| *size == -1);
            ensure!(fits, "the shape {} leaves a size undecided", List(&shape));
            shape[open] = self.descriptor(x).count() / others;
        }
        self.reshape(x, &shape)
    }

    /// `x` with adjacent axes made into one.
    pub fn merge_axes(&mut self, x: Value, axes: Range<usize>) -> Result<Value> {
        let mut shape = self.shape(x);
        ensure!(shape.get(axes.clone()).is_some(), "{} has no axes {axes:?}", self.descriptor(x));
        let merged = shape[axes.clone()].iter().product();
        shape.splice(axes, [merged]);
        self.reshape(x, &shape)
    }

    /// `x` with an axis cut into `parts` equal parts, which a new axis in front of it counts.
    pub fn split_axis(&mut self, x: Value, axis: usize, parts: impl Into<Dim>) -> Result<Value> {
        let (parts, mut shape) = (parts.into(), self.shape(x));
        let size = self.extent(x, axis)? / &parts;
        shape.splice(axis..=axis, [parts, size]);
        self.reshape(x, &shape)
    }

    /// `x` with two axes exchanged.
    pub fn swap_axes(&mut self, x: Value, first: usize, second: usize) -> Result<Value> {
        self.extent(x, first.max(second))?;
        let mut order: Vec<_> = (0..self.rank(x)).collect();
        order.swap(first, second);
        self.transpose(x, &order)
    }

    /// `x` with one axis moved, and the others in their order.
    pub fn move_axis(&mut self, x: Value, from: usize, to: usize) -> Result<Value> {
        self.extent(x, from.max(to))?;
        let mut order: Vec<_> = (0..self.rank(x)).filter(|&axis| axis != from).collect();
        order.insert(to, from);
        self.transpose(x, &order)
    }

    /// The elements of `x` along one of `rank` axes, ready to broadcast along the others.
    pub fn along_axis(&mut self, x: Value, axis: usize, rank: usize) -> Result<Value> {
        ensure!(axis < rank, "rank {rank} has no axis {axis}");
        let mut shape = vec![Dim::ONE; rank];
        shape[axis] = self.descriptor(x).count();
        self.reshape(x, &shape)
    }

    /// The size of an axis of `x`.
    pub fn extent(&self, x: Value, axis: usize) -> Result<Dim> {
        let descriptor = self.descriptor(x);
        ensure!(axis < descriptor.rank(), "{descriptor} has no axis {axis}");
        Ok(descriptor.shape()[axis].clone())
    }

    /// The shape of `x`, which must have this rank.
    pub fn extents<const RANK: usize>(&self, x: Value) -> Result<[Dim; RANK]> {
        let fault = |_| Error::invalid(format!("{} must have {RANK} axes", self.descriptor(x)));
        self.shape(x).try_into().map_err(fault)
    }
}
