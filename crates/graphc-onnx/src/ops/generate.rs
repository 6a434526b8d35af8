//! Operators that make tensors from attributes and sizes.

use graphc_ir::{Builder, Constant, Error, MapFn, Op, Result, Value, ensure};
use graphc_tensor::{Dim, MAX_ELEMENTS, ScalarType};

use super::scalar;
use crate::Operator;
use crate::import::Node;
use crate::registry::one;

pub(super) const OPERATORS: &[Operator] = &[
    one("Constant", "value value_float value_floats value_int value_ints", constant),
    one("ConstantOfShape", "value", constant_of_shape),
    one("EyeLike", "dtype k", eye_like),
    one("OneHot", "axis", one_hot),
    one("Range", "stash_type", range),
    one("Trilu", "upper", triangle),
];

fn constant(b: &mut Builder, n: &Node) -> Result<Value> {
    let constant = if let Some(tensor) = n.tensor("value")? {
        tensor
    } else if let Some(number) = n.maybe_float("value_float")? {
        Constant::scalar(ScalarType::F32, number)
    } else if let Some(number) = n.maybe_int("value_int")? {
        Constant::scalar(ScalarType::I64, number)
    } else if let Some(numbers) = n.floats("value_floats")? {
        Constant::from_numbers(ScalarType::F32, [numbers.len()], numbers)?
    } else if let Some(numbers) = n.ints("value_ints")? {
        Constant::from_numbers(ScalarType::I64, [numbers.len()], numbers)?
    } else {
        return Err(Error::invalid("the constant has no value"));
    };
    b.constant(constant)
}

fn constant_of_shape(b: &mut Builder, n: &Node) -> Result<Value> {
    let shape = n.sizes(b, n.input(0)?)?;
    let value = n.tensor("value")?.unwrap_or_else(|| Constant::scalar(ScalarType::F32, 0));
    let value = b.constant(value)?;
    let value = scalar(b, value)?;
    b.broadcast(value, &shape)
}

/// How far each element of the matrices of this shape lies to the right of the diagonal, as `i32`.
fn diagonal_offsets(b: &mut Builder, shape: &[Dim]) -> Result<Value> {
    ensure!(shape.len() >= 2, "rank {} has no diagonal", shape.len());
    let matrix = &shape[shape.len() - 2..];
    let rows = b.positions(ScalarType::I32, matrix, 0)?;
    let columns = b.positions(ScalarType::I32, matrix, 1)?;
    b.sub(columns, rows)
}

fn eye_like(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    ensure!(b.rank(x) == 2, "{} is no matrix", b.descriptor(x));
    let offsets = diagonal_offsets(b, &b.shape(x))?;
    let diagonal = n.int("k", 0)?.clamp(-MAX_ELEMENTS, MAX_ELEMENTS);
    let on_diagonal = b.map_with(MapFn::Eq, offsets, diagonal)?;
    b.cast(on_diagonal, n.scalar_type("dtype")?.unwrap_or(b.scalar_type(x)))
}

fn triangle(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let offsets = diagonal_offsets(b, &b.shape(x))?;
    let diagonal = match n.optional(1)? {
        Some(diagonal) => scalar(b, diagonal)?,
        None => b.scalar(ScalarType::I32, 0)?,
    };
    let diagonal = b.clamp(diagonal, -MAX_ELEMENTS, MAX_ELEMENTS)?;
    let diagonal = b.cast(diagonal, ScalarType::I32)?;
    let kept = match n.flag("upper", true)? {
        true => b.le(diagonal, offsets)?,
        false => b.le(offsets, diagonal)?,
    };
    let zero = b.scalar_like(x, 0)?;
    b.select(kept, x, zero)
}

fn one_hot(b: &mut Builder, n: &Node) -> Result<Value> {
    let [indices, depth, values] = n.first()?;
    let depth = b.cast(depth, ScalarType::I64)?;
    let depth = n.size(b, depth)?;
    let axis = super::distinct_axes(&[n.int("axis", -1)?], b.rank(indices) + 1)?[0];
    let indices = b.cast(indices, ScalarType::I64)?;
    let indices = b.unsqueeze(indices, &[axis])?;
    let indices = b.wrap_negative(indices, &depth)?;
    let indices = b.clamp(indices, -1, MAX_ELEMENTS)?;
    let indices = b.cast(indices, ScalarType::I32)?;
    let mut shape = b.shape(indices);
    shape[axis] = depth;
    let positions = b.positions(ScalarType::I32, &shape, axis)?;
    let is_hot = b.eq(indices, positions)?;
    let values = b.reshape(values, &[2.into()])?;
    let (off, on) = (b.pick(values, 0, 0)?, b.pick(values, 0, 1)?);
    b.select(is_hot, on, off)
}

fn range(b: &mut Builder, n: &Node) -> Result<Value> {
    let ty = b.scalar_type(n.input(0)?);
    let stash_type = n.scalar_type("stash_type")?.unwrap_or(ScalarType::F32);
    let working_type = if ty.is_float() && ty.bits() == 16 { stash_type } else { ty };
    let mut operands: [Value; 3] = n.first()?;
    for operand in &mut operands {
        let element = scalar(b, *operand)?;
        *operand = b.cast(element, working_type)?;
    }
    let [start, _, step] = operands;
    let count = range_length(b, operands)?;
    let mut values = b.iota(working_type, count)?;
    let is = |b: &Builder, x, number: f64| {
        b.known_constant(x).and_then(Constant::only_number).is_some_and(|x| x.to_f64() == number)
    };
    if !is(b, step, 1.0) {
        values = b.mul(values, step)?;
    }
    if !is(b, start, 0.0) {
        values = b.add(values, start)?;
    }
    b.cast(values, ty)
}

/// The number of elements for a start, a limit and a step.
fn range_length(b: &mut Builder, operands: [Value; 3]) -> Result<Dim> {
    if let [Some(start), Some(limit), Some(step)] = operands.map(|x| whole_number(b, x))
        && let Some(step) = step.as_constant()
    {
        ensure!(step != 0, "the step is 0");
        let distance = (limit - start) * step.signum();
        return Ok(distance.div_ceil(step.saturating_abs()).greater(0));
    }
    let [start, limit, step] = operands.map(|x| b.cast(x, ScalarType::F64));
    let distance = b.sub(limit?, start?)?;
    let steps = b.div(distance, step?)?;
    let steps = b.map(MapFn::Ceil, &[steps])?;
    let steps = b.map_with(MapFn::Max, steps, 0)?;
    let steps = b.cast(steps, ScalarType::I64)?;
    b.bind(steps, "length", (0, MAX_ELEMENTS))
}

/// The scalar `x` as an expression, also if it is a float that was cast from a size.
fn whole_number(b: &Builder, x: Value) -> Option<Dim> {
    if let Some(number) = b.known_constant(x).and_then(Constant::only_number) {
        return (number.to_f64().fract() == 0.0).then(|| number.to_i64().into());
    }
    let producer = b.graph().producer(x);
    let is_exact_cast = matches!(producer.op, Op::Map(MapFn::Cast(to)) if to.bits() >= 32);
    b.known_sizes(if is_exact_cast { producer.operands[0] } else { x })?.pop()
}
