//! Adding and removing axes of size 1.

use graphc_tensor::Dim;

use crate::{Builder, Result, Value, ensure};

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
}
