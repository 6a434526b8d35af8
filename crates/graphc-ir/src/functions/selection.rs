//! Sorting, and finding a number of elements that depends on the data.

use graphc_tensor::{Dim, MAX_ELEMENTS, ScalarType};

use crate::{Builder, MapFn, Op, Relation, Result, Routine, Value};

impl Builder {
    /// The `i64` positions that sort an axis. Equal elements keep their order.
    pub fn arg_sort(&mut self, x: Value, axis: usize, descending: bool) -> Result<Value> {
        let last = self.axis(x, -1)?;
        let rows = self.swap_axes(x, axis, last)?;
        let order = self.node(Op::Call(Routine::ArgSort { descending }), &[rows])?;
        self.swap_axes(order, axis, last)
    }

    /// The `k` largest or smallest elements along an axis, in order, and their `i64` positions.
    pub fn top_k(&mut self, x: Value, axis: usize, k: &Dim, largest: bool) -> Result<[Value; 2]> {
        let why = format!("axis {axis} of {} doesn't have {k} elements", self.descriptor(x));
        self.require(k.clone(), Relation::AtMost, self.extent(x, axis)?, &why)?;
        let last = self.axis(x, -1)?;
        let operands = [
            self.swap_axes(x, axis, last)?,
            self.filled(ScalarType::U8, std::slice::from_ref(k), 0)?,
        ];
        let first = self.node(Op::Call(Routine::TopK { descending: largest }), &operands)?;
        let positions = self.swap_axes(first, axis, last)?;
        Ok([self.take_along(x, axis, positions)?, positions])
    }

    /// The `i64` positions, in row-major order, of the elements that are not zero.
    pub fn nonzero_positions(&mut self, x: Value) -> Result<Value> {
        let flags = self.cast(x, ScalarType::Bool)?;
        let flags = self.reshape(flags, &[self.descriptor(x).count()])?;
        let found = self.add_node(Op::Call(Routine::Nonzero), &[flags])?;
        self.found_part(found[0], found[1])
    }

    /// The `i64` coordinates `[rank, count]` of the elements that are not zero.
    pub fn nonzero(&mut self, x: Value) -> Result<Value> {
        let (shape, positions) = (self.shape(x), self.nonzero_positions(x)?);
        if shape.is_empty() {
            return self.filled(ScalarType::I64, &[Dim::ZERO, self.extent(positions, 0)?], 0);
        }
        let strides: Vec<Dim> =
            (1..=shape.len()).map(|next| shape[next..].iter().product()).collect();
        let [strides, sizes] = [strides, shape].map(|dims| {
            let vector = self.sizes(&dims)?;
            self.unsqueeze(vector, &[1])
        });
        let passed = self.div(positions, strides?)?;
        self.map(MapFn::Rem, &[passed, sizes?])
    }

    /// The first `count` rows of `room`, both of which a routine gave.
    pub fn found_part(&mut self, room: Value, count: Value) -> Result<Value> {
        let most = self.extent(room, 0)?.bounds().1.clamp(1, MAX_ELEMENTS);
        let count = self.bind(count, "found", (0, most))?;
        self.slice(room, 0, 0, count)
    }
}
