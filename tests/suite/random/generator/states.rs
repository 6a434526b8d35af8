//! Steps that read a state and give it its next value.

use graphc::builder::MapFn;
use graphc::{Dim, Symbol};
use graphc_ir::{Result, ensure};

use super::super::data::whole_numbers;
use super::{Accuracy, Generator, Operand};

const BOUND: i32 = 2;

impl Generator {
    /// Joins `x` to a state that grows, as a cache does, or that slides.
    pub(super) fn append(&mut self, x: Operand) -> Result<Operand> {
        let ((axis, dim), mut shape) = (self.axis(x)?, self.shape(x));
        let (past, grows) = (self.any_size(self.size(&dim) + 8), self.rng.bool());
        shape[axis] = past.into();
        let state = self.state(x, &shape, grows.then_some(axis))?;
        let value = self.b.concat(&[state.value, x.value], axis)?;
        let joined = Operand { value, accuracy: x.accuracy.or(state.accuracy) };
        if grows {
            return self.update(state, joined);
        }
        let end = joined.moved(self.b.slice(value, axis, dim, past)?);
        self.update(state, end).map(|_| joined)
    }

    /// Combines `x` with a state of its shape. Later steps may read either value of the state.
    pub(super) fn accumulate(&mut self, x: Operand) -> Result<Operand> {
        let state = self.state(x, &self.shape(x), None)?;
        let next = self.combine(MapFn::Max, [x, state])?;
        self.update(state, next)?;
        Ok(self.pick(&[state, next]))
    }

    /// An input of the type of `x`. The `growing` axis gets a symbol of its own.
    fn state(&mut self, x: Operand, shape: &[Dim], growing: Option<usize>) -> Result<Operand> {
        let is_known = |dim: &Dim| dim.as_constant().is_some() || self.dims.contains(dim);
        let is_possible = self.depth == 0 && self.shape(x).iter().all(is_known);
        ensure!(is_possible && !self.ty(x).is_storage_only(), "no state");
        let (ty, mut shape) = (self.ty(x), shape.to_vec());
        let sizes: Vec<_> = shape.iter().map(|dim| self.size(dim)).collect();
        if let Some(axis) = growing {
            let symbol = Symbol::new(&format!("past{}", self.inputs.len()));
            self.sizes.insert(symbol.clone(), sizes[axis] as i64);
            shape[axis] = symbol.into();
        }
        let elements = whole_numbers(&mut self.rng, ty, &sizes, BOUND);
        Ok(Operand {
            value: self.input(&shape, elements)?,
            accuracy: Accuracy::exact(BOUND.into()),
        })
    }

    fn update(&mut self, state: Operand, next: Operand) -> Result<Operand> {
        self.keep(next)?;
        self.states.push((state.value, next.value));
        Ok(next)
    }
}
