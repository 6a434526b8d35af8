//! Arithmetic on small integer arrays whose elements are expressions over symbols.
//!
//! Such an array is an [`Op::Sizes`], then a reshape unless it is a vector, then a cast if it is of
//! `i32`. [`Builder::known_sizes`] reads it back.

use graphc_tensor::ScalarType::{Bool, I32, I64};
use graphc_tensor::{Dim, NDArrayDescriptor, ScalarType, Symbol};

use super::is_small;
use crate::interpreter::{apply, evaluate};
use crate::{Builder, Combine, Constant, MapFn, Op, Relation, Requirement, Result, Value};

/// Integers wrap and sizes don't. An expression is taken for a size if it fits its type while no
/// symbol is larger than this: `batch * length * 768` is one, and a hash of a length is not.
const MODEST_SIZE: i64 = 256;

/// The most atoms in a folded expression. Repeated products would grow it exponentially.
const MAX_COMPLEXITY: usize = 64;

/// The largest bound of a folded expression that gets a name: a few hundred of the largest sizes.
const MAX_NAMED: i64 = 1 << 40;

pub(super) fn fold(
    b: &mut Builder,
    op: &Op,
    operands: &[Value],
    result: &NDArrayDescriptor,
) -> Result<Option<Value>> {
    let ty = result.scalar_type();
    let Some(dims) = elements(b, op, operands, result) else { return Ok(None) };
    if let Some(numbers) = dims.iter().map(Dim::as_constant).collect::<Option<Vec<_>>>() {
        let shape = result.fixed_shape().expect("a small array has a fixed shape");
        return b.constant(Constant::from_numbers(ty, shape, numbers)?).map(Some);
    }
    if ty == I32 {
        for dim in &dims {
            let why = format!("the size {dim} must fit in i32");
            b.require(i32::MIN.into(), Relation::AtMost, dim.clone(), &why)?;
            b.require(dim.clone(), Relation::AtMost, i32::MAX.into(), &why)?;
        }
    }
    let is_canonical = match op {
        Op::Reshape(shape) => {
            shape.len() != 1 && matches!(b.graph().producer(operands[0]).op, Op::Sizes(_))
        }
        Op::Map(MapFn::Cast(I32)) => b.scalar_type(operands[0]) == I64,
        _ => false,
    };
    if is_canonical {
        return Ok(None);
    }
    let vector = b.sizes(&dims)?;
    let shaped = b.reshape(vector, result.shape())?;
    b.cast(shaped, ty).map(Some)
}

/// Whether `dim` can be treated as a size of this integer type, which never wraps.
pub(crate) fn is_size_of_type(dim: &Dim, ty: ScalarType) -> bool {
    let (least, most) = ty.integer_range();
    if let Some(constant) = dim.as_constant() {
        return (least..=most).contains(&constant.into());
    }
    let modest = |symbol: &Symbol| {
        let (low, high) = symbol.bounds();
        let [low, high] = [-MODEST_SIZE, MODEST_SIZE].map(|size| size.clamp(low, high));
        Some(Symbol::bounded(symbol.name(), low, high).into())
    };
    dim.complexity() <= MAX_COMPLEXITY && {
        // Bounds saturate, so reaching a limit may hide passing it.
        let (low, high) = dim.substitute_leaves(&modest).bounds();
        least < low.into() && i128::from(high) < most
    }
}

/// The elements of the result, in row-major order.
fn elements(
    b: &Builder,
    op: &Op,
    operands: &[Value],
    result: &NDArrayDescriptor,
) -> Option<Vec<Dim>> {
    let suits = |x: &NDArrayDescriptor| matches!(x.scalar_type(), Bool | I32 | I64) && is_small(x);
    let all_suit = suits(result) && operands.iter().all(|&x| suits(b.descriptor(x)));
    if !all_suit || operands.is_empty() || !op.symbolic_dims().is_empty() {
        return None;
    }
    match op {
        Op::Map(function) => map(b, *function, operands, result),
        Op::Reduce { combine, .. } => reduce(b, *combine, operands[0], result),
        Op::Gather(_) => moved(b, op, operands.split_at(1), result.shape()),
        Op::Scatter { combine: None, .. } => moved(b, op, operands.split_at(2), result.shape()),
        Op::Pad(_) | Op::Concat(_) => moved(b, op, (operands, &[]), result.shape()),
        _ if op.is_view() => moved(b, op, (operands, &[]), result.shape()),
        _ => None,
    }
}

/// The result of a node that only moves the elements of `sources`, given constant `indices`.
fn moved(
    b: &Builder,
    op: &Op,
    (sources, indices): (&[Value], &[Value]),
    shape: &[Dim],
) -> Option<Vec<Dim>> {
    // The interpreter moves each element's position in `pool`, in place of the element.
    let (mut pool, mut operands) = (Vec::new(), Vec::new());
    for &source in sources {
        let first = pool.len();
        pool.extend(b.known_sizes(source)?);
        operands.push(positions(first, b.descriptor(source))?);
    }
    for &index in indices {
        operands.push(b.known_constant(index)?.clone());
    }
    let picked = run_on_positions(op, &operands, shape)?;
    Some(picked.into_iter().map(|position| pool[position].clone()).collect())
}

fn map(
    b: &Builder,
    function: MapFn,
    operands: &[Value],
    result: &NDArrayDescriptor,
) -> Option<Vec<Dim>> {
    let (spread, ty) = (Op::Broadcast(result.shape().to_vec()), result.scalar_type());
    let columns = operands.iter().map(|&x| moved(b, &spread, (&[x], &[]), result.shape()));
    let columns = columns.collect::<Option<Vec<_>>>()?;
    let (first, last) = (&columns[0], &columns[columns.len() - 1]);
    let element = |at: usize| match function {
        MapFn::Select => Some(if first[at] == 0 { &last[at] } else { &columns[1][at] }.clone()),
        MapFn::Cast(Bool) => scalar(MapFn::Ne, I64, &first[at], &Dim::ZERO),
        MapFn::Cast(_) => Some(first[at].clone()).filter(|dim| is_size_of_type(dim, ty)),
        MapFn::Bitcast(_) => None,
        _ => scalar(function, b.scalar_type(operands[0]), &first[at], &last[at]),
    };
    (0..first.len()).map(element).collect()
}

fn reduce(b: &Builder, combine: Combine, x: Value, result: &NDArrayDescriptor) -> Option<Vec<Dim>> {
    let (elements, shape, ty) = (b.known_sizes(x)?, b.shape(x), result.scalar_type());
    let places = run_on_positions(&Op::Broadcast(shape.clone()), &[positions(0, result)?], &shape)?;
    let mut totals = vec![Dim::from(combine.identity(ty).to_i64()); result.count().as_size()?];
    for (element, place) in elements.iter().zip(places) {
        totals[place] = scalar(combine.function(), ty, &totals[place], element)?;
    }
    Some(totals)
}

/// A function of sizes of type `ty`, if an expression is proved to equal it.
fn scalar(function: MapFn, ty: ScalarType, a: &Dim, b: &Dim) -> Option<Dim> {
    if let (Some(a), Some(b)) = (a.as_constant(), b.as_constant()) {
        return Some(ty.cast(apply(function, ty, a.into(), b.into())).to_i64().into());
    }
    let holds = |a: &Dim, relation, b: &Dim| Requirement::verdict(a, relation, b).map(i64::from);
    let result = match function {
        MapFn::Neg => -a,
        MapFn::Abs => a.greater(-a),
        MapFn::Add => a + b,
        MapFn::Sub => a - b,
        MapFn::Mul => a * b,
        MapFn::Min | MapFn::Max => extreme(function, ty, a, b),
        MapFn::Div | MapFn::Rem => divided(function, a, b)?,
        MapFn::Eq => holds(a, Relation::Equal, b)?.into(),
        MapFn::Ne => (1 - holds(a, Relation::Equal, b)?).into(),
        MapFn::Le => holds(a, Relation::AtMost, b)?.into(),
        MapFn::Lt => (1 - holds(b, Relation::AtMost, a)?).into(),
        _ => return None,
    };
    // A name hides how fast an expression grows, so only one that stays within reach of sizes gets it.
    let (least, most) = result.bounds();
    let may_be_named =
        result.complexity() > MAX_COMPLEXITY / 2 && -MAX_NAMED <= least && most <= MAX_NAMED;
    let result = if may_be_named { result.compact() } else { result };
    is_size_of_type(&result, ty).then_some(result)
}

/// A minimum or maximum, which the limit of the type leaves as it is.
fn extreme(function: MapFn, ty: ScalarType, a: &Dim, b: &Dim) -> Dim {
    let combine = if function == MapFn::Min { Combine::Min } else { Combine::Max };
    let identity = combine.identity(ty).to_i64();
    match combine {
        _ if *a == identity => b.clone(),
        _ if *b == identity => a.clone(),
        Combine::Min => a.lesser(b),
        _ => a.greater(b),
    }
}

/// A quotient or remainder that rounds towards zero, from [`Dim`]'s, which round down.
fn divided(function: MapFn, a: &Dim, b: &Dim) -> Option<Dim> {
    let sign = |dim: &Dim| match () {
        () if Dim::ZERO.is_at_most(dim) => Some(1),
        () => dim.is_at_most(&Dim::ZERO).then_some(-1),
    };
    let b_sign = sign(b)?;
    let divisor = Some(b * b_sign).filter(|size| *size != i64::MAX && Dim::ONE.is_at_most(size))?;
    let of_magnitude = |dividend: Dim| {
        let dividend = Some(dividend).filter(|size| *size != i64::MAX)?;
        Some(if function == MapFn::Div {
            dividend / &divisor * b_sign
        } else {
            dividend % &divisor
        })
    };
    match if a % &divisor == 0 { Some(1) } else { sign(a) } {
        Some(a_sign) => Some(of_magnitude(a * a_sign)? * a_sign),
        // The bounds of a size such as `n - 1` don't show that it is not negative.
        None => Some(of_magnitude(a.greater(0))? - of_magnitude((-a).greater(0))?),
    }
}

/// An array of the shape of `like` that counts up from `first`.
fn positions(first: usize, like: &NDArrayDescriptor) -> Option<Constant> {
    let shape = like.fixed_shape()?;
    let numbers = (first as i64..).take(shape.count());
    Constant::from_numbers(I64, shape, numbers).ok()
}

fn run_on_positions(op: &Op, operands: &[Constant], shape: &[Dim]) -> Option<Vec<usize>> {
    let operands: Vec<_> = operands.iter().collect();
    let results = evaluate(op, &operands, &[NDArrayDescriptor::new(I64, shape)]).ok()?;
    Some(results[0].numbers().map(|position| position.to_i64() as usize).collect())
}
