//! Moves maps past views, and merges pads.

use graphc_ir::{Builder, Node, Op, Result, Value};
use graphc_tensor::Dim;

use super::{add, uniform};

/// The most maps between a contraction and a reshape for which sinking the reshape is tried.
const MAX_EPILOGUE_DEPTH: usize = 32;

/// What `x` repeats, or `x` itself.
pub(super) fn before_broadcast(b: &Builder, x: Value) -> Value {
    let node = b.graph().producer(x);
    if matches!(node.op, Op::Broadcast(_)) { node.operands[0] } else { x }
}

/// Computes a map once for repeated elements. A uniform constant counts as a repeated scalar.
pub(super) fn map_before_broadcast(b: &mut Builder, node: &Node) -> Result<Option<Value>> {
    if !matches!(node.op, Op::Map(_)) {
        return Ok(None);
    }
    let sources = node.operands.iter().map(|&x| match uniform(b, x) {
        Some(number) if b.descriptor(x).count() != 1 => b.scalar_like(x, number),
        _ => Ok(before_broadcast(b, x)),
    });
    let sources = sources.collect::<Result<Vec<_>>>()?;
    (sources != node.operands).then(|| add(b, node.op.clone(), &sources)).transpose()
}

/// Computes a map of a reshaped contraction before the reshape, so that it can be an epilogue. The
/// other operands must be scalars or run along a last axis that the reshape keeps, unless it keeps whole
/// matrices, as it does around the mask of attention.
pub(super) fn map_before_reshape(b: &mut Builder, node: &Node) -> Result<Option<Value>> {
    if !matches!(node.op, Op::Map(_)) {
        return Ok(None);
    }
    let shape = node.results[0].shape();
    let product_in =
        |b: &Builder, x| reshaped_product(b, x).filter(|_| b.graph().shape(x) == shape);
    let Some(product) = node.operands.iter().find_map(|&x| product_in(b, x)) else {
        return Ok(None);
    };
    let before = b.shape(product);
    let keeps_matrices = before.last_chunk::<2>().is_some_and(|matrix| shape.ends_with(matrix));
    let mut operands = Vec::new();
    for &x in &node.operands {
        let (own, count) = (b.graph().shape(x), b.descriptor(x).count());
        let is_row = [own, shape, &before].iter().all(|shape| shape.last() == Some(&count));
        operands.push(match product_in(b, x) {
            Some(source) if b.graph().shape(source) == before => source,
            _ if count == 1 => b.reshape(x, &[])?,
            _ if is_row => b.reshape(x, &[count])?,
            _ if keeps_matrices => {
                let whole = b.broadcast(x, shape)?;
                let moved = b.reshape(whole, &before)?;
                // A second product would draw the map back to its own shape.
                if reshaped_product(b, moved).is_some() {
                    return Ok(None);
                }
                moved
            }
            _ => return Ok(None),
        });
    }
    let mapped = add(b, node.op.clone(), &operands)?;
    b.reshape(mapped, shape).map(Some)
}

/// What `x` reshapes, if that [follows a contraction](follows_contraction).
fn reshaped_product(b: &Builder, x: Value) -> Option<Value> {
    let node = b.graph().producer(x);
    let source = matches!(node.op, Op::Reshape(_)).then(|| node.operands[0]);
    source.filter(|&source| follows_contraction(b, source))
}

/// Whether `x` is a contraction, or comes from one through maps that keep its shape.
fn follows_contraction(b: &Builder, x: Value) -> bool {
    let graph = b.graph();
    let leads_on = |&&operand: &&Value| {
        matches!(graph.producer(operand).op, Op::Map(_) | Op::Contraction(_))
            && graph.shape(operand) == graph.shape(x)
    };
    let chain = std::iter::successors(Some(graph.producer(x)), |node| {
        let next = node.operands.iter().find(leads_on).filter(|_| matches!(node.op, Op::Map(_)));
        next.map(|&operand| graph.producer(operand))
    });
    chain.take(MAX_EPILOGUE_DEPTH).any(|node| matches!(node.op, Op::Contraction(_)))
}

/// One pad for two with the same fill.
pub(super) fn merge_pads(b: &mut Builder, node: &Node) -> Result<Option<Value>> {
    let Op::Pad(outer) = &node.op else { return Ok(None) };
    let (first, fill) = (b.graph().producer(node.operands[0]), node.operands[1]);
    match &first.op {
        Op::Pad(inner) if first.operands[1] == fill => {
            let sums = outer
                .iter()
                .zip(inner)
                .map(|((a, b), (c, d))| ((a + c).compact(), (b + d).compact()));
            let (amounts, x): (Vec<(Dim, Dim)>, _) = (sums.collect(), first.operands[0]);
            b.pad(x, &amounts, fill).map(Some)
        }
        _ => Ok(None),
    }
}
