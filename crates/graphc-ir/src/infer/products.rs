//! Rules for the nodes that combine many elements into one.

use graphc_tensor::{Dim, ScalarType};

use super::{Descriptor, Inference, has_axis};
use crate::{Combine, Contraction, Convolution, Error, MapFn, Result, ensure};

impl Inference<'_> {
    pub(super) fn reduce(&mut self, combine: Combine, axes: &[usize]) -> Result<Descriptor> {
        let [x] = self.exactly()?;
        ensure!(axes.is_sorted_by(|a, b| a < b), "the axes {axes:?} must differ and rise");
        let mut shape = x.shape().to_vec();
        for &axis in axes {
            has_axis(x, axis)?;
            shape[axis] = Dim::ONE;
        }
        Ok(Descriptor::new(combine.function().result_type(&[x.scalar_type(); 2])?, shape))
    }

    pub(super) fn contraction(&mut self, labels: &Contraction) -> Result<Descriptor> {
        let [left, right] = self.exactly()?;
        let ty = product_type(left, right)?;
        for list in [&labels.left, &labels.right, &labels.output] {
            let repeats = (0..list.len()).any(|at| list[..at].contains(&list[at]));
            ensure!(!repeats, "the labels {list:?} repeat");
        }
        let mut sizes: Vec<(usize, Dim)> = Vec::new();
        for (x, list) in [(left, &labels.left), (right, &labels.right)] {
            ensure!(x.rank() == list.len(), "{x} doesn't have the axes {list:?}");
            for (&label, size) in list.iter().zip(x.shape()) {
                match sizes.iter_mut().find(|(known, _)| *known == label) {
                    Some((_, joint)) => {
                        let message = || {
                            format!("{left} and {right} can't be multiplied: {joint} is not {size}")
                        };
                        *joint = self.same(joint, size, message)?;
                    }
                    None => sizes.push((label, size.clone())),
                }
            }
        }
        let shape = labels.output.iter().map(|label| {
            let size = sizes.iter().find(|(known, _)| known == label).map(|(_, size)| size);
            size.ok_or_else(|| Error::invalid(format!("no operand has the label {label}")))
        });
        Ok(Descriptor::new(ty, shape.collect::<Result<Vec<_>>>()?))
    }

    pub(super) fn convolution(&mut self, convolution: &Convolution) -> Result<Descriptor> {
        let [image, weights] = self.exactly()?;
        let Convolution { strides, dilations, groups } = convolution;
        let ty = product_type(image, weights)?;
        let message = || format!("{image} can't be convolved with {weights} in {groups} groups");
        let rank = strides.len() + 2;
        ensure!(
            dilations.len() == strides.len(),
            "each spatial axis needs a stride and a dilation"
        );
        ensure!(image.rank() == rank && weights.rank() == rank && *groups > 0, "{}", message());
        let outputs = &weights.shape()[0];
        self.same(&image.shape()[1], &(&weights.shape()[1] * groups), message)?;
        self.same(&(outputs % groups), &Dim::ZERO, message)?;
        let mut shape = vec![image.shape()[0].clone(), outputs.clone()];
        for (axis, (&stride, &dilation)) in (2..).zip(strides.iter().zip(dilations)) {
            shape.push(self.window_count(image, axis, &weights.shape()[axis], stride, dilation)?);
        }
        Ok(Descriptor::new(ty, shape))
    }
}

fn product_type(left: &Descriptor, right: &Descriptor) -> Result<ScalarType> {
    MapFn::Mul.result_type(&[left.scalar_type(), right.scalar_type()])
}
