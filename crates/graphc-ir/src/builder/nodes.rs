//! A method for each plain node kind. See [`Op`] for their exact meaning.

use graphc_tensor::{Dim, Number, ScalarType};

use crate::{Builder, Combine, Constant, Contraction, MapFn, Op, Result, Value};

macro_rules! maps {
    ($($method:ident $function:ident ($($operand:ident),+),)*) => {$(
        #[doc = concat!("[`MapFn::", stringify!($function), "`] of each element.")]
        pub fn $method(&mut self, $($operand: Value),+) -> Result<Value> {
            self.map(MapFn::$function, &[$($operand),+])
        }
    )*};
}

impl Builder {
    /// An array that is known now.
    pub fn constant(&mut self, constant: Constant) -> Result<Value> {
        self.node(Op::Constant(constant), &[])
    }

    /// One number of this type.
    pub fn scalar(&mut self, scalar_type: ScalarType, number: impl Into<Number>) -> Result<Value> {
        self.constant(Constant::scalar(scalar_type, number))
    }

    /// One number of the type of `like`.
    pub fn scalar_like(&mut self, like: Value, number: impl Into<Number>) -> Result<Value> {
        self.scalar(self.scalar_type(like), number)
    }

    /// An array of this shape that holds one number throughout.
    pub fn filled(
        &mut self,
        scalar_type: ScalarType,
        shape: &[Dim],
        number: impl Into<Number>,
    ) -> Result<Value> {
        let element = self.scalar(scalar_type, number)?;
        self.broadcast(element, shape)
    }

    /// Sizes as an `i64` vector.
    pub fn sizes(&mut self, dims: &[Dim]) -> Result<Value> {
        match dims.iter().map(Dim::as_constant).collect::<Option<Vec<_>>>() {
            Some(all) => self.constant(Constant::from_numbers(ScalarType::I64, [dims.len()], all)?),
            None => self.node(Op::Sizes(dims.to_vec()), &[]),
        }
    }

    /// A size as a scalar of this type.
    pub fn size(&mut self, scalar_type: ScalarType, dim: &Dim) -> Result<Value> {
        if let Some(constant) = dim.as_constant() {
            return self.scalar(scalar_type, constant);
        }
        let vector = self.sizes(std::slice::from_ref(dim))?;
        let scalar = self.reshape(vector, &[])?;
        self.cast(scalar, scalar_type)
    }

    /// The vector `0, 1, …, count - 1` of this type.
    pub fn iota(&mut self, scalar_type: ScalarType, count: impl Into<Dim>) -> Result<Value> {
        let counter = if scalar_type == ScalarType::I64 { scalar_type } else { ScalarType::I32 };
        let positions = self.node(Op::Iota { scalar_type: counter, count: count.into() }, &[])?;
        self.cast(positions, scalar_type)
    }

    /// A function of each element, with NumPy's broadcasting.
    pub fn map(&mut self, function: MapFn, operands: &[Value]) -> Result<Value> {
        let operands = self.broadcast_in_mid_run(operands, 0)?;
        self.node(Op::Map(function), &operands)
    }

    maps! {
        neg Neg (x),
        abs Abs (x),
        sqrt Sqrt (x),
        exp Exp (x),
        log Log (x),
        sigmoid Sigmoid (x),
        erf Erf (x),
        tanh Tanh (x),
        floor Floor (x),
        not Not (x),
        add Add (a, b),
        sub Sub (a, b),
        mul Mul (a, b),
        div Div (a, b),
        min Min (a, b),
        max Max (a, b),
        and And (a, b),
        or Or (a, b),
        eq Eq (a, b),
        ne Ne (a, b),
        lt Lt (a, b),
        le Le (a, b),
        select Select (condition, yes, no),
    }

    /// A function of each element of `x` and one number of its type, as in `x * 2`.
    pub fn map_with(
        &mut self,
        function: MapFn,
        x: Value,
        number: impl Into<Number>,
    ) -> Result<Value> {
        let number = self.scalar_like(x, number)?;
        self.map(function, &[x, number])
    }

    /// The same elements in another shape.
    pub fn reshape(&mut self, x: Value, shape: &[Dim]) -> Result<Value> {
        self.unless_shaped(x, shape, Op::Reshape)
    }

    /// `x` repeated to fill a shape.
    pub fn broadcast(&mut self, x: Value, shape: &[Dim]) -> Result<Value> {
        let x = self.stretch_towards(x, shape)?;
        self.unless_shaped(x, shape, Op::Broadcast)
    }

    /// `x` with its axes in this order.
    pub fn transpose(&mut self, x: Value, order: &[usize]) -> Result<Value> {
        let unchanged = order.iter().copied().eq(0..self.rank(x));
        if unchanged { Ok(x) } else { self.node(Op::Transpose(order.to_vec()), &[x]) }
    }

    /// `count` adjacent positions of an axis, from `start` on.
    pub fn slice(
        &mut self,
        x: Value,
        axis: usize,
        start: impl Into<Dim>,
        count: impl Into<Dim>,
    ) -> Result<Value> {
        let (start, count) = (start.into(), count.into());
        if start == 0 && self.graph.shape(x).get(axis) == Some(&count) {
            return Ok(x);
        }
        self.node(Op::Slice { axis, start, step: 1, count }, &[x])
    }

    /// `x` with copies of the scalar `fill` before and after each axis.
    pub fn pad(&mut self, x: Value, amounts: &[(Dim, Dim)], fill: Value) -> Result<Value> {
        let nothing =
            amounts.len() == self.rank(x) && amounts.iter().all(|(a, b)| *a == 0 && *b == 0);
        if nothing { Ok(x) } else { self.node(Op::Pad(amounts.to_vec()), &[x, fill]) }
    }

    /// Arrays joined along an axis.
    pub fn concat(&mut self, parts: &[Value], axis: usize) -> Result<Value> {
        self.node(Op::Concat(axis), parts)
    }

    /// NumPy's `x[:, i, j]`: the indices select along consecutive axes, from `axis` on.
    pub fn gather(&mut self, x: Value, axis: usize, indices: &[Value]) -> Result<Value> {
        self.node(Op::Gather(axis), &[&[x], indices].concat())
    }

    /// Combines the elements along some axes, which stay, with size 1.
    pub fn reduce(&mut self, combine: Combine, x: Value, axes: &[usize]) -> Result<Value> {
        let mut axes = axes.to_vec();
        axes.sort_unstable();
        self.node(Op::Reduce { combine, axes }, &[x])
    }

    /// A sum of products, in Einstein's notation.
    pub fn contract(&mut self, left: Value, right: Value, labels: Contraction) -> Result<Value> {
        self.node(Op::Contraction(labels), &[left, right])
    }

    fn unless_shaped(&mut self, x: Value, shape: &[Dim], op: fn(Vec<Dim>) -> Op) -> Result<Value> {
        if self.graph.shape(x) == shape { Ok(x) } else { self.node(op(shape.to_vec()), &[x]) }
    }
}
