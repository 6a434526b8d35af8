//! Rules for the nodes that move elements without arithmetic.

use graphc_tensor::dim::List;
use graphc_tensor::{Dim, Layout};

use super::{Descriptor, Inference, check_shape, has_axis, index_type, resized, scalar_of};
use crate::{Combine, Error, Result, ensure};

/// The positions of a window that can move this far. SAME padding has a remainder in it, which
/// cancels here and leaves one division.
pub(crate) fn count_windows(travel: &Dim, stride: usize) -> Dim {
    travel.recombined() / stride + 1
}

impl Inference<'_> {
    pub(super) fn reshape(&mut self, shape: &[Dim]) -> Result<Descriptor> {
        let [x] = self.exactly()?;
        let result = Descriptor::new(x.scalar_type(), self.sizes(shape)?);
        let message = || format!("{} can't be reshaped to {}", List(x.shape()), List(shape));
        self.same(&x.count(), &result.count(), message)?;
        Ok(result)
    }

    pub(super) fn transpose(&mut self, order: &[usize]) -> Result<Descriptor> {
        let [x] = self.exactly()?;
        let is_permutation = Layout::ordered(order.to_vec()).fits_rank(x.rank());
        ensure!(is_permutation, "{order:?} is no order of the axes of {x}");
        Ok(Descriptor::new(x.scalar_type(), order.iter().map(|&axis| &x.shape()[axis])))
    }

    pub(super) fn broadcast_to(&mut self, shape: &[Dim]) -> Result<Descriptor> {
        let [x] = self.exactly()?;
        let message = || format!("{} doesn't broadcast to {}", List(x.shape()), List(shape));
        ensure!(x.rank() <= shape.len(), "{}", message());
        for (from, to) in x.shape().iter().rev().zip(shape.iter().rev()) {
            if *from != 1 {
                self.same(from, to, message)?;
            }
        }
        Ok(Descriptor::new(x.scalar_type(), self.sizes(shape)?))
    }

    pub(super) fn slice(
        &mut self,
        axis: usize,
        start: &Dim,
        step: i64,
        count: &Dim,
    ) -> Result<Descriptor> {
        let [x] = self.exactly()?;
        has_axis(x, axis)?;
        ensure!(step != 0, "a slice's step can't be 0");
        let message =
            || format!("{count} elements from {start} in steps of {step} leave axis {axis} of {x}");
        self.at_most(&Dim::ZERO, count, message)?;
        let last = start + (count - 1) * step;
        let (low, high) = if step > 0 { (start, &last) } else { (&last, start) };
        // An empty slice may lie anywhere.
        let any = count.lesser(1).compact();
        for (a, b) in [(&Dim::ZERO, low), (&(high + 1), &x.shape()[axis])] {
            if !a.is_at_most(b) {
                self.at_most(&(a.compact() * &any), &(b.compact() * &any), message)?;
            }
        }
        Ok(resized(x, axis, count.clone()))
    }

    pub(super) fn window(
        &mut self,
        axis: usize,
        size: &Dim,
        stride: usize,
        dilation: usize,
    ) -> Result<Descriptor> {
        let [x] = self.exactly()?;
        has_axis(x, axis)?;
        let mut shape = x.shape().to_vec();
        shape[axis] = self.window_count(x, axis, size, stride, dilation)?;
        shape.push(size.clone());
        Ok(Descriptor::new(x.scalar_type(), shape))
    }

    /// How many windows fit along an axis of `x`.
    pub(super) fn window_count(
        &mut self,
        x: &Descriptor,
        axis: usize,
        size: &Dim,
        stride: usize,
        dilation: usize,
    ) -> Result<Dim> {
        ensure!(stride > 0 && dilation > 0, "strides and dilations must be at least 1");
        self.at_most(&Dim::ONE, size, || "a window can't be empty".into())?;
        let (span, length) = ((size - 1) * dilation + 1, &x.shape()[axis]);
        let message = || format!("a window that spans {span} doesn't fit in axis {axis} of {x}");
        self.at_most(&span, length, message)?;
        Ok(count_windows(&(length - span), stride))
    }

    pub(super) fn pad(&mut self, amounts: &[(Dim, Dim)]) -> Result<Descriptor> {
        let [x, fill] = self.exactly()?;
        scalar_of(fill, x.scalar_type(), "the padding")?;
        ensure!(amounts.len() == x.rank(), "{x} can't be padded on {} axes", amounts.len());
        for amount in amounts.iter().flat_map(|(before, after)| [before, after]) {
            self.at_most(&Dim::ZERO, amount, || format!("the padding {amount} is negative"))?;
        }
        let sizes = x.shape().iter().zip(amounts);
        Ok(Descriptor::new(x.scalar_type(), sizes.map(|(size, (a, b))| size + a + b)))
    }

    pub(super) fn concat(&mut self, axis: usize) -> Result<Descriptor> {
        let Some((&first, others)) = self.operands.split_first() else {
            return Err(Error::invalid("concat needs an operand"));
        };
        has_axis(first, axis)?;
        let mut shape = first.shape().to_vec();
        for other in others {
            let message = || format!("{first} and {other} can't be joined along axis {axis}");
            let alike = (first.scalar_type(), first.rank()) == (other.scalar_type(), other.rank());
            ensure!(alike, "{}", message());
            for (at, (joint, size)) in shape.iter_mut().zip(other.shape()).enumerate() {
                *joint = match at == axis {
                    true => joint.checked_add(size)?.rejoined().compact(),
                    false => self.same(joint, size, message)?,
                };
            }
        }
        Ok(Descriptor::new(first.scalar_type(), shape))
    }

    pub(super) fn gather(&mut self, axis: usize) -> Result<Descriptor> {
        ensure!(self.operands.len() > 1, "gather needs an array and indices");
        self.indexed(self.operands[0], axis, &self.operands[1..])
    }

    pub(super) fn scatter(&mut self, axis: usize, combine: Option<Combine>) -> Result<Descriptor> {
        ensure!(self.operands.len() > 2, "scatter needs an array, updates and indices");
        let (x, updates) = (self.operands[0], self.operands[1]);
        let selected = self.indexed(x, axis, &self.operands[2..])?;
        self.same_array(&selected, updates, "the selected elements and the updates")?;
        if let Some(combine) = combine {
            combine.function().result_type(&[x.scalar_type(); 2])?;
        }
        Ok(Descriptor::new(x.scalar_type(), x.shape()))
    }

    fn indexed(
        &mut self,
        x: &Descriptor,
        axis: usize,
        indices: &[&Descriptor],
    ) -> Result<Descriptor> {
        let end = axis.saturating_add(indices.len());
        has_axis(x, end - 1)?;
        indices.iter().try_for_each(|index| index_type(index.scalar_type()))?;
        let shape = [&x.shape()[..axis], &self.broadcast(indices)?, &x.shape()[end..]].concat();
        check_shape(&shape)?;
        let result = Descriptor::new(x.scalar_type(), shape);
        for size in x.shape()[axis..end].iter().filter(|size| !Dim::ONE.is_at_most(size)) {
            let message = || format!("an empty axis of {x} has no element to index");
            self.at_most(&result.count().lesser(1), size, message)?;
        }
        Ok(result)
    }
}
