//! Steps that combine the elements along axes.

use graphc::builder::{Combine, MapFn};
use graphc::{Dim, ScalarType};
use graphc_ir::{Result, ensure};

use super::accuracy::epsilon;
use super::{Accuracy, Generator, Operand};

/// A bound on the roundings in a softmax or a norm, besides those of its sums.
const ROW_ROUNDINGS: usize = 32;

impl Generator {
    /// Any way to combine elements of `x` that keeps floats small.
    pub(super) fn any_combine(&mut self, x: Operand) -> Combine {
        let product = if self.ty(x).is_float() { Combine::Sum } else { Combine::Product };
        self.pick(&[Combine::Sum, product, Combine::Min, Combine::Max])
    }

    pub(super) fn reduce(&mut self, x: Operand) -> Result<Operand> {
        let (axes, count) = self.axes(x)?;
        let y = self.combined(x, count, |g, combine, x| g.b.reduce(combine, x.value, &axes))?;
        Ok(if self.rng.bool() { y } else { y.moved(self.b.squeeze(y.value, &axes)?) })
    }

    /// Combines `x` with a reduction of itself, which makes a kernel of several nests.
    pub(super) fn centre(&mut self, x: Operand) -> Result<Operand> {
        let (axes, count) = self.axes(x)?;
        let y = self.combined(x, count, |g, combine, x| g.b.reduce(combine, x.value, &axes))?;
        self.keep(y)?;
        let function = self.pick(&[MapFn::Sub, MapFn::Add, MapFn::Max]);
        self.combine(function, [x, y])
    }

    pub(super) fn scan(&mut self, x: Operand) -> Result<Operand> {
        let (axis, dim) = self.axis(x)?;
        self.combined(x, self.size(&dim), |g, combine, x| g.b.scan(combine, x.value, axis))
    }

    /// What `node` makes of `x`, which joins up to `count` elements.
    fn combined(
        &mut self,
        mut x: Operand,
        count: usize,
        node: impl FnOnce(&mut Self, Combine, Operand) -> Result<graphc::Value>,
    ) -> Result<Operand> {
        let mut combine = self.any_combine(x);
        if self.one_in(10) && self.need_exact(x).is_ok() {
            (combine, x) = (Combine::Product, self.tamed(x, 1.0)?);
        }
        let is_infinite = count == 0 && matches!(combine, Combine::Min | Combine::Max);
        ensure!(!is_infinite || self.has_infinities || !self.ty(x).is_float(), "infinite");
        let value = node(self, combine, x)?;
        Ok(match combine {
            Combine::Sum => self.computed(value, x.accuracy.summed(count), count),
            _ => x.moved(value),
        })
    }

    pub(super) fn softmax(&mut self, x: Operand) -> Result<Operand> {
        let (axis, _) = self.axis(x)?;
        self.softmax_along(x, axis)
    }

    pub(super) fn softmax_along(&mut self, x: Operand, axis: usize) -> Result<Operand> {
        ensure!(self.ty(x).is_float() && x.accuracy.bound.is_finite(), "no tame float");
        let count = self.size(&self.shape(x)[axis]);
        let shift = x.accuracy.error + x.accuracy.bound.min(100.0) * epsilon(self.ty(x));
        let accuracy = Accuracy { bound: 1.0, error: (2.0 * shift).exp_m1() };
        let value = self.b.softmax(x.value, axis)?;
        Ok(self.rounded(value, accuracy, count + ROW_ROUNDINGS))
    }

    /// A norm whose epsilon is 1, so that it magnifies errors by at most `1 + √count`.
    pub(super) fn normalize(&mut self, x: Operand) -> Result<Operand> {
        ensure!(matches!(self.ty(x), ScalarType::F32 | ScalarType::F64), "no wide float");
        let ((axes, count), x) = (self.axes(x)?, self.tamed(x, 64.0)?);
        let value = match self.rng.bool() {
            true => self.b.layer_norm(x.value, &axes, 1.0)?,
            false => self.b.rms_norm(x.value, &axes, 1.0)?,
        };
        let centred = self.rounded(x.value, x.accuracy.summed(2), count + 2).accuracy;
        let root = (count as f64).sqrt();
        let accuracy = Accuracy { bound: root, error: centred.error * (1.0 + root) };
        Ok(self.rounded(value, accuracy, count + ROW_ROUNDINGS))
    }

    pub(super) fn sort(&mut self, x: Operand) -> Result<Operand> {
        self.need_exact(x)?;
        let ((axis, dim), flag) = (self.axis(x)?, self.rng.bool());
        ensure!(self.size(&dim) > 0 && !self.ty(x).is_storage_only(), "nothing to sort");
        if self.rng.bool() {
            let value = self.b.arg_extreme(Combine::Max, x.value, axis, flag)?;
            return Ok(self.computed(value, x.accuracy, 0));
        }
        let count = self.rng.usize(1..=self.size(&dim));
        if count == self.size(&dim) && count > 1 {
            let order = self.b.arg_sort(x.value, axis, flag)?;
            return Ok(self.computed(order, x.accuracy, 0));
        }
        let [values, positions] = self.b.top_k(x.value, axis, &count.into(), flag)?;
        self.keep(self.computed(positions, x.accuracy, 0))?;
        Ok(x.moved(values))
    }

    /// Some axes of `x`, and the number of elements along them.
    fn axes(&mut self, x: Operand) -> Result<(Vec<usize>, usize)> {
        let ((chosen, _), shape) = (self.axis(x)?, self.shape(x));
        let axes: Vec<_> = (0..shape.len()).filter(|&at| at == chosen || self.one_in(5)).collect();
        let dims: Vec<Dim> = axes.iter().map(|&axis| shape[axis].clone()).collect();
        Ok((axes, self.count(&dims)))
    }
}
