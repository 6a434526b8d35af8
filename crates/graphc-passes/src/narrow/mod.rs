//! Takes the storage-only scalar types out of a graph, so that the backend never sees one.

mod casts;
mod packing;

use graphc_ir::{
    Builder, Constant, Error, Graph, MapFn, NodeId, Op, Result, Routine, Rule, Value, rewrite,
};
use graphc_tensor::ScalarType::U8;
use graphc_tensor::{NDArrayDescriptor, ScalarType};

use crate::prune::prune;

/// Turns each value of a [storage-only](ScalarType::is_storage_only) type into `u8` of the same
/// shape, with an element's bit pattern in the low bits of a byte.
///
/// Inputs and outputs keep their bytes, so those narrower than a byte become packed `u8` vectors.
/// The caller binds symbols from the descriptors of the original graph.
pub fn narrow(graph: &Graph) -> Result<Graph> {
    if !has_storage_types(graph) {
        return Ok(graph.clone());
    }
    prune(rewrite(graph, Builder::folding(), Default::default(), &mut Narrow)?)
}

/// Whether [`narrow`] would change the graph.
pub fn has_storage_types(graph: &Graph) -> bool {
    graph.nodes().any(|(_, node)| {
        node.results.iter().any(|result| result.scalar_type().is_storage_only())
            || node.op.bodies().iter().any(|body| has_storage_types(body))
    })
}

struct Narrow;

impl Rule for Narrow {
    fn input(
        &mut self,
        b: &mut Builder,
        (old, position): (&Graph, usize),
        declared: NDArrayDescriptor,
    ) -> Result<Value> {
        let (name, ty) = (&old.inputs()[position].name, declared.scalar_type());
        if packing::is_packed(ty) {
            let bytes = packing::input(b, name, &declared)?;
            return packing::unpack(b, bytes, &declared);
        }
        let stored = NDArrayDescriptor::new(stored_as(ty), declared.shape());
        b.input(name, stored.with_layout(declared.layout()))
    }

    fn output(
        &mut self,
        b: &mut Builder,
        (old, position): (&Graph, usize),
        value: Value,
    ) -> Result<Value> {
        let ty = old.scalar_type(old.outputs()[position].value);
        if packing::is_packed(ty) { packing::pack(b, value, ty) } else { Ok(value) }
    }

    fn node(
        &mut self,
        b: &mut Builder,
        (old, id): (&Graph, NodeId),
        op: Op,
        operands: &[Value],
    ) -> Result<Vec<Value>> {
        let types: Vec<_> = old.node(id).operands.iter().map(|&x| old.scalar_type(x)).collect();
        let result = match op {
            Op::Constant(stored) if stored.scalar_type().is_storage_only() => constant(b, &stored),
            Op::Map(MapFn::Cast(to)) => casts::cast(b, operands[0], types[0], to),
            Op::Map(MapFn::Bitcast(to)) => b.map(MapFn::Bitcast(stored_as(to)), operands),
            Op::Call(routine) => return call(b, routine, operands, &types, &old.node(id).results),
            // All else only moves elements of these types.
            op => return b.add_node(op, operands),
        };
        Ok(vec![result?])
    }
}

fn stored_as(ty: ScalarType) -> ScalarType {
    if ty.is_storage_only() { U8 } else { ty }
}

fn constant(b: &mut Builder, stored: &Constant) -> Result<Value> {
    let bytes = stored.data().clone();
    if !packing::is_packed(stored.scalar_type()) {
        return b.constant(Constant::new(U8, stored.shape().clone(), bytes)?);
    }
    let bytes = b.constant(Constant::new(U8, [bytes.len()], bytes)?)?;
    packing::unpack(b, bytes, &stored.descriptor())
}

/// A routine is given the numbers that the patterns stand for.
fn call(
    b: &mut Builder,
    routine: Routine,
    operands: &[Value],
    types: &[ScalarType],
    results: &[NDArrayDescriptor],
) -> Result<Vec<Value>> {
    if let Some(result) = results.iter().find(|result| result.scalar_type().is_storage_only()) {
        return Err(Error::unsupported(format!("{} can't yield {result}", routine.name())));
    }
    let numbers = operands.iter().zip(types).map(|(&x, &ty)| casts::decode(b, x, ty));
    let numbers = numbers.collect::<Result<Vec<_>>>()?;
    b.add_node(Op::Call(routine), &numbers)
}
