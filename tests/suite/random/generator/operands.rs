//! Sizes, shapes, inputs and constants.

use graphc::builder::Constant;
use graphc::{Dim, NDArrayDescriptor, Number, ScalarType, Symbol, Value};
use graphc_ir::Result;

use super::super::data::{array, awkward, whole_numbers};
use super::{Accuracy, Generator, Operand};

/// Sizes that fill vectors, tiles and blocks of rows exactly, or miss by one.
const TILE_SIZES: [usize; 18] =
    [7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 96, 128, 192];

impl Generator {
    /// Declares a few symbols, each with an input that gives its value.
    pub(super) fn declare_dims(&mut self) -> Result<()> {
        for name in &["n", "m", "k"][..self.pick(&[0, 0, 1, 2, 3])] {
            let size = if self.one_in(16) { 0 } else { self.any_size(self.budget / 4) };
            let symbol = match self.one_in(3) {
                true => {
                    let spare = if self.rng.bool() { 1 } else { self.rng.i64(1..40) };
                    Symbol::bounded(name, size.min(1) as i64, size as i64 + spare)
                }
                false => Symbol::new(name),
            };
            self.sizes.insert(symbol.clone(), size as i64);
            self.dims.push(symbol.clone().into());
            let elements = whole_numbers(&mut self.rng, ScalarType::Bool, &[size], 1);
            self.input(&[symbol.into()], elements)?;
        }
        Ok(())
    }

    /// A size up to `most`, or up to 1.
    pub(super) fn any_size(&mut self, most: usize) -> usize {
        let size = match self.rng.u8(..64) {
            0 => 0,
            1..6 => 1,
            6..26 => self.rng.usize(2..7),
            26..46 => self.pick(&TILE_SIZES),
            46..56 => self.rng.usize(7..50),
            _ => self.rng.usize(50..400),
        };
        if size <= most { size } else { self.rng.usize(most / 2..=most).max(1) }
    }

    pub(super) fn any_dim(&mut self, most: usize) -> Dim {
        let symbolic = self.rng.choice(&self.dims).cloned();
        match symbolic.filter(|dim| self.size(dim) <= most) {
            Some(dim) if self.rng.bool() => dim,
            _ => self.any_size(most).into(),
        }
    }

    /// A shape with up to `most` elements.
    pub(super) fn any_shape(&mut self, rank: usize, mut most: usize) -> Vec<Dim> {
        let mut shape = Vec::new();
        for _ in 0..rank {
            shape.push(self.any_dim(most));
            most /= self.size(&shape[shape.len() - 1]).max(1);
        }
        self.rng.shuffle(&mut shape);
        shape
    }

    /// How many times over the budget holds an array of this shape.
    pub(super) fn room_beside(&self, shape: &[Dim]) -> usize {
        (self.budget / self.count(shape).max(1)).max(2)
    }

    pub(super) fn any_type(&mut self) -> ScalarType {
        let ty = self.pick(ScalarType::ALL);
        let is_usable = !ty.is_storage_only() || self.one_in(3);
        if is_usable && self.rng.bool() { ty } else { ScalarType::F32 }
    }

    /// Most often the latest value, so that chains form.
    pub(super) fn any_operand(&mut self) -> Operand {
        match (self.rng.u8(..12), self.operands.last()) {
            (0..9, Some(&latest)) => latest,
            (9..11, Some(_)) => self.operands[self.rng.usize(..self.operands.len())],
            _ => {
                let (ty, rank) =
                    (self.any_type(), self.pick(&[0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4]));
                let shape = self.any_shape(rank, self.budget);
                let is_constant = self.one_in(8);
                self.new_operand(ty, &shape, is_constant).unwrap()
            }
        }
    }

    /// An array to combine with `x`: an earlier one of its shape, or a new one that broadcasts.
    pub(super) fn partner(&mut self, x: Operand, ty: ScalarType) -> Result<Operand> {
        let mut shape = self.shape(x);
        let fits = |y: &&Operand| self.ty(**y) == ty && shape.ends_with(&self.shape(**y));
        let earlier: Vec<_> = self.operands.iter().filter(fits).copied().collect();
        if !earlier.is_empty() && self.one_in(3) {
            return Ok(self.pick(&earlier));
        }
        if self.rng.bool() {
            shape.drain(..self.rng.usize(..=shape.len()));
            shape.iter_mut().filter(|_| self.rng.u8(..3) == 0).for_each(|dim| *dim = Dim::ONE);
        }
        self.fresh(ty, &shape)
    }

    /// A new input or constant.
    pub(super) fn fresh(&mut self, ty: ScalarType, shape: &[Dim]) -> Result<Operand> {
        let is_constant = self.rng.bool();
        self.new_operand(ty, shape, is_constant)
    }

    pub(super) fn new_operand(
        &mut self,
        ty: ScalarType,
        shape: &[Dim],
        is_constant: bool,
    ) -> Result<Operand> {
        let bound = if ty.bits() <= 16 { 2 } else { 4 };
        let mut specials: Vec<Number> = Vec::new();
        if ty.is_float() && !ty.is_storage_only() {
            specials.extend(self.has_nans.then_some(Number::from(f64::NAN)));
            let infinities = [f64::INFINITY, f64::NEG_INFINITY].map(Number::from);
            specials.extend(infinities.into_iter().filter(|_| self.has_infinities));
        }
        let is_awkward = match ty {
            ScalarType::Bool | ScalarType::F8E8M0 => true,
            _ => self.rng.bool() && (self.has_awkward_floats || !ty.is_float()),
        };
        let (mut rng, rarity) = (self.rng.fork(), self.count(shape) + 4);
        let value = self.filled(ty, shape, is_constant, || match rng.choice(&specials) {
            Some(&special) if rng.usize(..rarity) < 2 => special,
            _ if is_awkward => awkward(&mut rng, ty),
            _ => rng.i32(-bound..=bound).into(),
        })?;
        let accuracy = if is_awkward { Accuracy::AWKWARD } else { Accuracy::exact(bound.into()) };
        Ok(self.computed(value, accuracy, 0))
    }

    /// An array of these elements. It is cut from a larger one where it can't have a dimension.
    pub(super) fn filled(
        &mut self,
        ty: ScalarType,
        shape: &[Dim],
        is_constant: bool,
        element: impl FnMut() -> Number,
    ) -> Result<Value> {
        let is_constant = is_constant || self.depth > 0;
        let declare = |dim: &Dim| match dim.as_constant() {
            None if is_constant || !self.dims.contains(dim) => (self.size(dim) + 1).into(),
            _ => dim.clone(),
        };
        let declared: Vec<_> = shape.iter().map(declare).collect();
        let sizes: Vec<_> = declared.iter().map(|dim| self.size(dim)).collect();
        let elements = array(ty, &sizes, element);
        let whole =
            if is_constant { self.b.constant(elements)? } else { self.input(&declared, elements)? };
        (0..shape.len()).try_fold(whole, |x, axis| self.b.slice(x, axis, 0, &shape[axis]))
    }

    pub(super) fn input(&mut self, shape: &[Dim], elements: Constant) -> Result<Value> {
        let descriptor = NDArrayDescriptor::new(elements.scalar_type(), shape);
        let value = self.b.input(&self.inputs.len().to_string(), descriptor)?;
        self.inputs.insert(value, elements);
        Ok(value)
    }
}
