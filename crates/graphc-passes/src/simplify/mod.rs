//! Folding, common subexpressions, dead code, and algebra that keeps NaN and infinities.
//!
//! Each node is first added as it is to a folding builder. Then the rules look at it and at its
//! operands, which are already simple, and may offer a better value. What they leave unused is
//! pruned at the end.

mod algebra;
mod casts;
mod division;
mod indices;
mod one_hot;
mod views;

use graphc_ir::{
    Builder, Graph, MAX_FOLDED_ELEMENTS, MapFn, Node, NodeId, Op, Result, Rule, Value, rewrite,
};
use graphc_tensor::Number;
use rustc_hash::FxHashMap;

use self::indices::Ranges;
use crate::prune::prune;

/// A graph with the same results, up to the rounding of floats, that is cheaper to run and has no
/// dead nodes.
pub fn simplify(graph: &Graph) -> Result<Graph> {
    let mut rule = Simplify::default();
    prune(rewrite(graph, Builder::folding(), Default::default(), &mut rule)?)
}

#[derive(Default)]
struct Simplify {
    /// For the old graph and each of its bodies, by address.
    ranges: FxHashMap<*const Graph, Ranges>,
}

impl Rule for Simplify {
    fn node(
        &mut self,
        b: &mut Builder,
        (old, id): (&Graph, NodeId),
        op: Op,
        operands: &[Value],
    ) -> Result<Vec<Value>> {
        match op {
            Op::Call(_) => return b.add_node(op, operands),
            // A conversion in the source only states a wish, which the layout pass replaces.
            Op::Relayout(_) => return Ok(operands.into()),
            _ => {}
        }
        let ranges = self.ranges.entry(old).or_insert_with(|| Ranges::of(old));
        let better = indices::in_32_bits(b, ranges, (old, id), &op, operands)?;
        Ok(vec![better.map_or_else(|| add(b, op, operands), Ok)?])
    }

    fn carry(&mut self, b: &Builder, (body, position): (&Graph, usize), value: Value) -> Value {
        casts::narrow_carried(b.graph(), value, (body, position)).unwrap_or(value)
    }
}

/// Offers a better value for the result of a node.
type Improvement = fn(&mut Builder, &Node) -> Result<Option<Value>>;

const IMPROVEMENTS: [Improvement; 10] = [
    algebra::drop_neutral_operand,
    algebra::expand_power,
    algebra::decide_select,
    casts::shorten_chain,
    division::by_exact_reciprocal,
    division::of_bytes,
    views::map_before_broadcast,
    views::map_before_reshape,
    views::merge_pads,
    one_hot::as_gather,
];

/// Adds a node, and returns the simplest value that equals its result.
fn add(b: &mut Builder, op: Op, operands: &[Value]) -> Result<Value> {
    let value = b.node(op, operands)?;
    let node = b.graph().producer(value).clone();
    let is_operand = operands.contains(&value);
    for improvement in IMPROVEMENTS.iter().filter(|_| !is_operand) {
        if let Some(better) = improvement(b, &node)? {
            return b.broadcast(better, node.results[0].shape());
        }
    }
    Ok(value)
}

fn map(b: &mut Builder, function: MapFn, operands: &[Value]) -> Result<Value> {
    add(b, Op::Map(function), operands)
}

/// The operands of the node that yields `value`, if it is a map of this function.
fn operands_of(b: &Builder, value: Value, function: MapFn) -> Option<&[Value]> {
    let node = b.graph().producer(value);
    (node.op == Op::Map(function)).then_some(&node.operands)
}

/// The elements of a constant that is small enough to look through.
fn small_constant(graph: &Graph, value: Value) -> Option<impl Iterator<Item = Number>> {
    let constant = graph.constant(value)?;
    (constant.shape().count() <= MAX_FOLDED_ELEMENTS).then(|| constant.numbers())
}

/// The number that `value` is known to hold throughout.
fn uniform(b: &Builder, value: Value) -> Option<Number> {
    let mut numbers = small_constant(b.graph(), views::before_broadcast(b, value))?;
    let first = numbers.next()?;
    let sign = |number: Number| number.to_f64().is_sign_negative();
    numbers.all(|number| number == first && sign(number) == sign(first)).then_some(first)
}

/// Whether `value` holds just this number, and for a float zero, with this sign.
fn is_all(b: &Builder, value: Value, number: f64) -> bool {
    uniform(b, value).is_some_and(|own| match own {
        Number::Float(own) => own.to_bits() == number.to_bits(),
        Number::Int(_) => own.to_f64() == number,
    })
}
