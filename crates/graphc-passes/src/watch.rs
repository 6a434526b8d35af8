//! A debugging aid: finds the node at which NaN or infinity first appears.

use graphc_ir::{
    Builder, Combine, Graph, MapFn, NodeId, Op, Relation, Result, Rule, Value, rewrite,
};
use graphc_tensor::{Dim, NDArrayDescriptor, ScalarType};

/// Makes the run fail, with the node's origin, at the first node that computes NaN, or that
/// computes an infinity from finite operands.
///
/// Masks of -inf are ordinary, so nothing is blamed for passing an infinity on, nor for moving or
/// selecting elements, nor for following from constants alone. An input is blamed for NaN and +inf.
pub fn watch(graph: &Graph) -> Result<Graph> {
    rewrite(graph, Builder::new(), Default::default(), &mut Watch)
}

struct Watch;

impl Rule for Watch {
    fn input(
        &mut self,
        b: &mut Builder,
        (old, position): (&Graph, usize),
        descriptor: NDArrayDescriptor,
    ) -> Result<Value> {
        let name = &old.inputs()[position].name;
        let input = b.input(name, descriptor)?;
        if b.scalar_type(input).is_float() {
            let x = comparable(b, input)?;
            let below_infinity = b.map_with(MapFn::Lt, x, f64::INFINITY)?;
            let faults = b.not(below_infinity)?;
            forbid(b, faults, &format!("the input `{name}` holds NaN or infinity"))?;
        }
        Ok(input)
    }

    fn node(
        &mut self,
        b: &mut Builder,
        (old, id): (&Graph, NodeId),
        op: Op,
        operands: &[Value],
    ) -> Result<Vec<Value>> {
        let results = b.add_node(op.clone(), operands)?;
        if computes(&op) && !old.node(id).is_invariant {
            for &result in &results {
                if b.scalar_type(result).is_float() {
                    let faults = faults(b, &op, operands, result)?;
                    forbid(b, faults, &format!("{} yields NaN or infinity", op.name()))?;
                }
            }
        }
        Ok(results)
    }
}

/// Whether the node can yield a number that is not among its operands.
fn computes(op: &Op) -> bool {
    match op {
        Op::Map(function) => !matches!(function, MapFn::Select | MapFn::Min | MapFn::Max),
        Op::Reduce { combine, .. }
        | Op::Scan { combine, .. }
        | Op::Scatter { combine: Some(combine), .. } => {
            matches!(combine, Combine::Sum | Combine::Product)
        }
        Op::Contraction(_) | Op::Convolution(_) | Op::Call(_) => true,
        _ => false,
    }
}

/// Where `result` is NaN, or is an infinity that no operand explains.
fn faults(b: &mut Builder, op: &Op, operands: &[Value], result: Value) -> Result<Value> {
    let result = comparable(b, result)?;
    let mut unexplained = is_infinite(b, result)?;
    for &operand in operands {
        if b.scalar_type(operand).is_float() {
            let operand = comparable(b, operand)?;
            let infinite = is_infinite(b, operand)?;
            let explains = if matches!(op, Op::Map(_)) { infinite } else { any(b, infinite)? };
            let innocent = b.not(explains)?;
            unexplained = b.and(unexplained, innocent)?;
        }
    }
    let is_nan = b.ne(result, result)?;
    b.or(is_nan, unexplained)
}

fn comparable(b: &mut Builder, x: Value) -> Result<Value> {
    if b.scalar_type(x).is_storage_only() { b.cast(x, ScalarType::F32) } else { Ok(x) }
}

fn is_infinite(b: &mut Builder, x: Value) -> Result<Value> {
    let magnitude = b.abs(x)?;
    b.map_with(MapFn::Eq, magnitude, f64::INFINITY)
}

fn any(b: &mut Builder, flags: Value) -> Result<Value> {
    if b.rank(flags) == 0 {
        return Ok(flags);
    }
    let axes: Vec<_> = (0..b.rank(flags)).collect();
    let found = b.reduce(Combine::Max, flags, &axes)?;
    b.reshape(found, &[])
}

/// Fails the run with `message` if any of `faults` is true.
fn forbid(b: &mut Builder, faults: Value, message: &str) -> Result<()> {
    let found = any(b, faults)?;
    let found = b.cast(found, ScalarType::I64)?;
    let found = b.bind(found, "not_finite", (0, 1))?;
    b.require(found, Relation::AtMost, Dim::ZERO, message)
}
