//! Steps with bodies, and sizes that come from data.

use std::mem;

use graphc::builder::{Combine, MapFn};
use graphc::{Dim, NDArrayDescriptor, Number, ScalarType, Value};
use graphc_ir::{Body, Result, ensure};

use super::{Accuracy, Generator, Operand};

const DEEPEST: usize = 2;

/// What holds of a loop's carried values in every iteration.
const CARRIED: Accuracy = Accuracy { bound: 4.0, error: 0.0 };

impl Generator {
    /// The branches give arrays of one type and rank, whose sizes may differ.
    pub(super) fn branch(&mut self, x: Operand) -> Result<Operand> {
        let is_yes = self.rng.bool();
        let condition = self.scalar(ScalarType::Bool, is_yes.into())?;
        let (mut results, mut shapes) = (Vec::<Operand>::new(), Vec::new());
        let mut like = None::<NDArrayDescriptor>;
        let mut branch = |g: &mut Self| {
            g.body(|g| {
                let count = g.rng.usize(..3);
                g.operands.push(x);
                let mut y = g.take_steps(count);
                if let Some(like) = &like {
                    y = g.in_rank(y, like)?;
                }
                like = Some(g.b.descriptor(y.value).clone());
                results.push(y);
                shapes.push(g.shape(y).iter().map(|dim| g.size(dim)).collect::<Vec<_>>());
                Ok(vec![y.value, x.value])
            })
        };
        let (yes, no) = (branch(self)?, branch(self)?);
        let values = self.b.branch(condition, yes, no)?;
        self.note_sizes(values[0], &shapes[usize::from(!is_yes)]);
        self.keep(x.moved(values[1]))?;
        Ok(Operand { value: values[0], accuracy: results[0].accuracy.or(results[1].accuracy) })
    }

    /// A loop that carries up to two values and stacks one, and that may end early.
    pub(super) fn repeat(&mut self, x: Operand) -> Result<Operand> {
        self.need_exact(x)?;
        let x = self.tamed(x, CARRIED.bound)?;
        let other = if self.rng.bool() { x } else { self.fresh(self.ty(x), &self.shape(x))? };
        let other = self.tamed(other, CARRIED.bound)?;
        let initial = &[x.value, other.value][..self.pick(&[0, 1, 1, 2, 2])];
        let limit = if self.one_in(8) { Dim::ZERO } else { self.any_dim(4) };
        let last_step = self.one_in(3).then(|| self.rng.usize(..4));
        let last = self.scalar(ScalarType::I64, (last_step.unwrap_or(0) as i64).into())?;
        let (index, mut row) = (self.b.loop_index(), x);

        let body = self.body(|g| {
            let carried = g.b.carried_inputs(initial)?;
            let carried = carried.into_iter().map(|value| Operand { value, accuracy: CARRIED });
            let carried: Vec<_> = carried.collect();
            g.operands.extend(carried.iter().chain([&x]).rev());
            if g.rng.bool() {
                let shape = [vec![limit.clone()], g.shape(x)].concat();
                let sequence = g.fresh(g.ty(x), &shape)?;
                let element = sequence.moved(g.b.pick(sequence.value, 0, &index)?);
                let sum = g.combine(MapFn::Max, [element, *carried.first().unwrap_or(&x)])?;
                g.keep(sum)?;
            }
            let count = g.rng.usize(..4);
            row = g.take_steps(count);
            let mut results = Vec::new();
            for &own in &carried {
                results.push(g.successor(own, row, &carried)?);
            }
            results.push(row.value);
            if last_step.is_some() {
                let step = g.b.size(ScalarType::I64, &index.clone().into())?;
                results.push(g.b.lt(step, last)?);
            }
            Ok(results)
        })?;

        let exit = last_step.map(|last_step| {
            let most = self.pick(&[8, i64::from(i32::MAX)]);
            let symbol = self.b.fresh_symbol("ran", (0, most));
            self.sizes.insert(symbol.clone(), self.size(&limit).min(last_step + 1) as i64);
            symbol
        });
        let results = self.b.repeat(body, initial, (index, limit), exit)?;
        for &value in &results[..initial.len()] {
            self.keep(Operand { value, accuracy: CARRIED })?;
        }
        Ok(row.moved(results[initial.len()]))
    }

    /// The next value of `own`: a carried one as it is, `own` with some elements replaced, or
    /// one that depends on `latest`.
    fn successor(&mut self, own: Operand, latest: Operand, carried: &[Operand]) -> Result<Value> {
        if self.one_in(4) {
            return Ok(self.pick(carried).value);
        }
        let latest = if self.one_in(3) { self.scatter(own).unwrap_or(latest) } else { latest };
        self.need_exact(latest)?;
        let mut next = self.converted(latest, self.ty(own))?;
        self.vouch_for(next)?;
        if self.shape(next) != self.shape(own) {
            let axes: Vec<_> = (0..self.rank(next)).collect();
            let peak = self.b.reduce(Combine::Max, next.value, &axes)?;
            let peak = self.b.reshape(peak, &[])?;
            next.value = self.b.sub(peak, own.value)?;
            next.accuracy = next.accuracy.plus(own.accuracy);
            self.vouch_for(next)?;
        }
        Ok(self.tamed(next, CARRIED.bound)?.value)
    }

    /// Cuts an axis to a length that an input gives.
    pub(super) fn bind(&mut self, x: Operand) -> Result<Operand> {
        let (axis, dim) = self.axis(x)?;
        let size = self.size(&dim) as i64;
        let (length, most) =
            (self.rng.i64(size / 2..=size), self.pick(&[size + 1, i32::MAX.into()]));
        let scalar = self.scalar(ScalarType::I64, length.into())?;
        let dim = self.b.bind(scalar, "length", (0, most))?;
        let value = self.b.slice(x.value, axis, 0, dim)?;
        if let Some(symbol) = self.b.shape(value)[axis].as_symbol() {
            self.sizes.insert(symbol.clone(), length);
        }
        Ok(x.moved(value))
    }

    /// Keeps the positions of an axis that a mask selects.
    pub(super) fn nonzero(&mut self, x: Operand) -> Result<Operand> {
        let ((axis, dim), period) = (self.axis(x)?, self.rng.usize(1..4));
        let (mut flags, size) = ((0..).map(|at| at % period == 0), self.size(&dim));
        let mask = self.filled(ScalarType::Bool, &[dim], false, || flags.next().unwrap().into())?;
        let positions = self.b.nonzero_positions(mask)?;
        self.note_sizes(positions, &[size.div_ceil(period)]);
        Ok(x.moved(self.b.gather(x.value, axis, &[positions])?))
    }

    /// `x`, or else a new array, with the type and the rank of `like`.
    fn in_rank(&mut self, x: Operand, like: &NDArrayDescriptor) -> Result<Operand> {
        if self.rank(x) != like.rank() {
            let shape = self.any_shape(like.rank(), self.budget);
            return self.fresh(like.scalar_type(), &shape);
        }
        let x = self.converted(x, like.scalar_type())?;
        self.vouch_for(x).map(|()| x)
    }

    pub(super) fn scalar(&mut self, ty: ScalarType, number: Number) -> Result<Value> {
        let is_constant = self.one_in(8);
        self.filled(ty, &[], is_constant, || number)
    }

    /// Records the symbols in the shape of `value`, which will have these sizes.
    fn note_sizes(&mut self, value: Value, sizes: &[usize]) {
        for (dim, &size) in self.b.shape(value).iter().zip(sizes) {
            self.sizes.extend(dim.as_symbol().map(|symbol| (symbol.clone(), size as i64)));
        }
    }

    /// Lets `build` take steps in a body, and forgets its values afterwards.
    fn body(&mut self, build: impl FnOnce(&mut Self) -> Result<Vec<Value>>) -> Result<Body> {
        ensure!(self.depth < DEEPEST, "too deep");
        let (mut outer, known) = (mem::take(&mut self.b), self.operands.len());
        self.depth += 1;
        let body = outer.body(|b| {
            mem::swap(b, &mut self.b);
            let results = build(self);
            mem::swap(b, &mut self.b);
            results
        });
        self.depth -= 1;
        self.b = outer;
        self.operands.truncate(known);
        body
    }
}
