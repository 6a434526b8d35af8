//! Steps that move elements.

use graphc::builder::{Combine, MapFn, PadMode};
use graphc::{Dim, ScalarType, Value};
use graphc_ir::{Op, Result, ensure};

use super::super::case::random_layout;
use super::{Generator, Operand};

impl Generator {
    pub(super) fn transpose(&mut self, x: Operand) -> Result<Operand> {
        let mut order: Vec<_> = (0..self.rank(x)).collect();
        self.rng.shuffle(&mut order);
        self.view(x, Op::Transpose(order))
    }

    pub(super) fn relayout(&mut self, x: Operand) -> Result<Operand> {
        let rank = self.rank(x);
        let layout = random_layout(&mut self.rng, rank);
        self.view(x, Op::Relayout(layout))
    }

    /// Merges, splits, adds and reorders sizes.
    pub(super) fn reshape(&mut self, x: Operand) -> Result<Operand> {
        let mut shape = self.shape(x);
        for _ in 0..self.rng.usize(1..3) {
            let axis = self.rng.usize(..=shape.len());
            match (self.rng.u8(..8), &shape[axis..]) {
                (0..3, [outer, inner, ..]) => drop(shape.splice(axis..axis + 2, [outer * inner])),
                (0..6, [dim, ..]) => {
                    let size = self.size(dim);
                    let divisors = (1..=size.max(1)).filter(|&part| size.is_multiple_of(part));
                    let part = self.pick(&divisors.collect::<Vec<_>>());
                    shape.splice(axis..=axis, [dim / part, part.into()]);
                }
                (6, _) => self.rng.shuffle(&mut shape),
                _ => shape.insert(axis, Dim::ONE),
            }
        }
        self.view(x, Op::Reshape(shape))
    }

    pub(super) fn broadcast(&mut self, x: Operand) -> Result<Operand> {
        let mut shape = self.shape(x);
        let (axis, room) = (self.rng.usize(..=shape.len()), self.room_beside(&shape));
        shape.insert(axis, self.any_dim(room));
        let value = self.b.unsqueeze(x.value, &[axis])?;
        self.view(x.moved(value), Op::Broadcast(shape))
    }

    pub(super) fn slice(&mut self, x: Operand) -> Result<Operand> {
        let (axis, dim) = self.axis(x)?;
        let size = self.size(&dim);
        let skipped = self.rng.usize(..=size / 2);
        let step: i64 = self.pick(&[1, 1, 1, 1, -1, -1, 2, 2, -2, 3, 4, -4, 5]);
        let most = (&dim - skipped).div_ceil(step.abs());
        let count = if self.one_in(3) { self.any_dim(self.size(&most)) } else { most.clone() };
        ensure!(self.size(&count) <= self.size(&most), "too long");
        let start = if step > 0 { skipped.into() } else { dim - 1 - skipped };
        self.view(x, Op::Slice { axis, start, step, count })
    }

    pub(super) fn window(&mut self, x: Operand) -> Result<Operand> {
        let (axis, dim) = self.axis(x)?;
        let (size, stride, dilation) =
            (self.any_dim(8), self.rng.usize(1..5), self.pick(&[1, 1, 2]));
        let taps = self.size(&size);
        ensure!(taps > 0 && (taps - 1) * dilation < self.size(&dim), "the window doesn't fit");
        self.view(x, Op::Window { axis, size, stride, dilation })
    }

    pub(super) fn pad(&mut self, x: Operand) -> Result<Operand> {
        let mut amount = || if self.rng.bool() { Dim::ZERO } else { self.any_dim(3) };
        let amounts: Vec<_> = (0..6).map(|_| (amount(), amount())).collect();
        let fill = self.fresh(self.ty(x), &[])?;
        let mode = match self.one_in(4) && self.shape(x).iter().all(|dim| self.size(dim) > 3) {
            true => self.pick(&[PadMode::Edge, PadMode::Reflect, PadMode::Wrap]),
            false => PadMode::Constant(fill.value),
        };
        let value = self.b.pad_or_crop(x.value, &amounts[..self.rank(x)], mode)?;
        Ok(Operand { value, accuracy: x.accuracy.or(fill.accuracy) })
    }

    pub(super) fn concat(&mut self, x: Operand) -> Result<Operand> {
        let ((axis, dim), mut shape, mut parts) = (self.axis(x)?, self.shape(x), vec![x]);
        for _ in 0..self.rng.usize(1..4) {
            shape[axis] = self.any_dim(self.size(&dim) + 2);
            parts.push(if self.one_in(4) { x } else { self.fresh(self.ty(x), &shape)? });
        }
        self.rng.shuffle(&mut parts);
        let values: Vec<_> = parts.iter().map(|part| part.value).collect();
        let accuracy = parts.iter().fold(x.accuracy, |all, part| all.or(part.accuracy));
        Ok(Operand { value: self.b.concat(&values, axis)?, accuracy })
    }

    pub(super) fn gather(&mut self, x: Operand) -> Result<Operand> {
        let (axis, indices) = self.indices(x)?;
        Ok(x.moved(self.b.gather(x.value, axis, &indices)?))
    }

    /// One scatter, or several into one another's results.
    pub(super) fn scatter(&mut self, x: Operand) -> Result<Operand> {
        (0..self.pick(&[1, 1, 2, 3])).try_fold(x, |x, _| self.scatter_once(x))
    }

    /// The elements that it replaces may be read too, by the updates or by later steps.
    fn scatter_once(&mut self, x: Operand) -> Result<Operand> {
        self.vouch_for(x)?;
        let (axis, indices) = self.indices(x)?;
        let selected = self.b.gather(x.value, axis, &indices)?;
        let shape = self.b.shape(selected);
        ensure!(self.count(&shape) <= 2 * self.budget, "too large");
        let mut updates = self.fresh(self.ty(x), &shape)?;
        if self.one_in(3) {
            updates = self.combine(MapFn::Max, [x.moved(selected), updates])?;
        }
        if self.rng.bool() {
            self.keep(x.moved(selected))?;
        }
        let combine = self.rng.bool().then(|| self.any_combine(x));
        let count = self.count(&self.b.shape(indices[0]));
        let accuracy = match combine {
            Some(Combine::Sum) => x.accuracy.plus(updates.accuracy.summed(count)),
            _ => x.accuracy.or(updates.accuracy),
        };
        let value = self.b.scatter(x.value, axis, &indices, updates.value, combine)?;
        Ok(self.computed(value, accuracy, count))
    }

    /// An axis of `x`, and indices for it and perhaps for the next.
    fn indices(&mut self, x: Operand) -> Result<(usize, Vec<Value>)> {
        let (shape, rank) = (self.shape(x), self.rng.usize(..3));
        ensure!(!shape.is_empty(), "no axis");
        let axis = self.rng.usize(..shape.len());
        let dims = &shape[axis..shape.len().min(axis + self.pick(&[1, 1, 2]))];
        let mut list = self.any_shape(rank, self.room_beside(&shape) * self.count(dims));
        ensure!(self.count(dims) > 0 || self.count(&list) == 0, "nothing to index");
        let mut indices = Vec::new();
        for dim in dims {
            indices.push(self.index_list(dim, &list)?);
            if self.count(dims) > 0 {
                list.iter_mut().filter(|_| self.rng.bool()).for_each(|dim| *dim = Dim::ONE);
            }
        }
        Ok((axis, indices))
    }

    fn index_list(&mut self, dim: &Dim, shape: &[Dim]) -> Result<Value> {
        if !shape.is_empty() && self.one_in(6) {
            let repeated = self.index_list(dim, &shape[1..])?;
            return self.b.broadcast(repeated, shape);
        }
        let ty = self.pick(&[ScalarType::I32, ScalarType::I64]);
        let (size, inputs) = (self.size(dim).max(1) as i64, self.inputs.len());
        let (mut rng, is_constant) = (self.rng.fork(), self.one_in(3));
        let stored = self.filled(ty, shape, is_constant, || rng.i64(-size..size).into())?;
        if self.inputs.len() > inputs {
            self.index_inputs.extend(self.inputs.keys().max());
        }
        match self.rng.u8(..6) {
            0 => self.b.map_with(MapFn::Div, stored, 2),
            1 if !shape.is_empty() => {
                let positions = self.b.positions(ty, shape, self.rng.usize(..shape.len()))?;
                let (positions, size) =
                    (self.b.broadcast(positions, shape)?, self.b.size(ty, dim)?);
                self.b.map(MapFn::Rem, &[positions, size])
            }
            _ => Ok(stored),
        }
    }

    fn view(&mut self, x: Operand, op: Op) -> Result<Operand> {
        Ok(x.moved(self.b.node(op, &[x.value])?))
    }
}
