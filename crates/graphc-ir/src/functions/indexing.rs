//! Reading and writing elements at computed positions.

use graphc_tensor::{Dim, MAX_ELEMENTS, ScalarType};

use crate::{Builder, Combine, MapFn, Op, Relation, Result, Value, ensure};

impl Builder {
    /// Each element's position along one axis of `shape`. The other axes have size 1.
    pub fn positions(&mut self, ty: ScalarType, shape: &[Dim], axis: usize) -> Result<Value> {
        ensure!(axis < shape.len(), "rank {} has no axis {axis}", shape.len());
        let positions = self.iota(ty, &shape[axis])?;
        self.along_axis(positions, axis, shape.len())
    }

    /// `indices` with `length` added to the negative ones.
    pub fn wrap_negative(&mut self, indices: Value, length: &Dim) -> Result<Value> {
        let length = self.size(self.scalar_type(indices), length)?;
        let is_negative = self.map_with(MapFn::Lt, indices, 0)?;
        let wrapped = self.add(indices, length)?;
        self.select(is_negative, wrapped, indices)
    }

    /// NumPy's `take`: a [gather](Builder::gather) along one axis, or a view if there is just one
    /// index and it is known.
    pub fn take(&mut self, x: Value, axis: usize, indices: Value) -> Result<Value> {
        let length = self.extent(x, axis)?;
        let is_single =
            self.descriptor(indices).count() == 1 && self.scalar_type(indices).is_signed();
        let known = is_single.then(|| self.known_sizes(indices)?.pop()).flatten();
        let position = match known.map(|index| (index.bounds(), index)) {
            Some(((0.., _), index)) => index,
            Some(((least, ..0), index)) if least >= -MAX_ELEMENTS => index + &length,
            _ => return self.gather(x, axis, &[indices]),
        };
        let why = format!("an index is out of range for axis {axis} of {}", self.descriptor(x));
        self.require(position.clone(), Relation::AtMost, length - 1, &why)?;
        let part = self.slice(x, axis, position, 1)?;
        let mut shape = self.shape(x);
        shape.splice(axis..=axis, self.shape(indices));
        self.reshape(part, &shape)
    }

    /// NumPy's `take_along_axis`. The result has the shape of `indices`.
    pub fn take_along(&mut self, x: Value, axis: usize, indices: Value) -> Result<Value> {
        let coordinates = self.coordinates_along(x, axis, indices)?;
        self.gather(x, 0, &coordinates)
    }

    /// NumPy's `x[:, i, j] = updates` on a copy of `x`, where the indices select along consecutive
    /// axes from `axis` on. With `combine`, an update joins the element that is there.
    pub fn scatter(
        &mut self,
        x: Value,
        axis: usize,
        indices: &[Value],
        updates: Value,
        combine: Option<Combine>,
    ) -> Result<Value> {
        self.node(Op::Scatter { axis, combine }, &[&[x, updates], indices].concat())
    }

    /// `x`, which is `[time, batch, …]`, with the first `lengths[i]` steps of each `i` reversed.
    pub fn reverse_sequences(&mut self, x: Value, lengths: Value) -> Result<Value> {
        let (ty, shape) = (self.scalar_type(lengths), [self.extent(x, 0)?, self.extent(x, 1)?]);
        let (steps, batches) = (self.positions(ty, &shape, 0)?, self.positions(ty, &shape, 1)?);
        let lengths = self.reshape(lengths, &shape[1..])?;
        let last = self.map_with(MapFn::Sub, lengths, 1)?;
        let (is_inside, mirrored) = (self.lt(steps, lengths)?, self.sub(last, steps)?);
        let sources = self.select(is_inside, mirrored, steps)?;
        self.gather(x, 0, &[sources, batches])
    }

    /// An index for every axis of `x`: `indices` for `axis`, and its own positions for the others.
    pub fn coordinates_along(
        &mut self,
        x: Value,
        axis: usize,
        indices: Value,
    ) -> Result<Vec<Value>> {
        let shape = self.shape(indices);
        let fits = shape.len() == self.rank(x) && axis < shape.len();
        ensure!(fits, "{} can't index {}", self.descriptor(indices), self.descriptor(x));
        let coordinate = |each| match each == axis {
            true => Ok(indices),
            false => self.positions(ScalarType::I32, &shape, each),
        };
        (0..shape.len()).map(coordinate).collect()
    }
}
