//! One import of a function: from its inputs, through its operations, to its outputs.

mod node;
mod scope;

use std::cell::Cell;
use std::rc::Rc;

use graphc_ir::{Builder, Error, Graph, Result, Specialization, Value};
use graphc_tensor::{Dim, NDArrayDescriptor};
use rustc_hash::FxHashMap;

pub(crate) use node::Node;
pub(crate) use scope::State;
use scope::{Item, Operand, Scope};

use crate::proto::Function;
use crate::weights::Weights;
use crate::{DeclaredValue, Signature};

/// What all blocks of one import share.
struct Import<'a> {
    weights: &'a Weights,
    opset: u32,
    /// How many operations have been visited, where those of a loop's condition count twice.
    visits: Cell<usize>,
}

/// The function must have passed [`support::check`](crate::support::check).
pub(crate) fn import(
    function: &Function,
    signature: &Signature,
    weights: &Weights,
    specialization: &Specialization,
) -> Result<Graph> {
    let (opset, body) = function.opset_number().zip(function.body()).expect("both are checked");
    let import = Import { weights, opset, visits: Cell::new(0) };
    let (mut builder, mut scope) = (Builder::importing(), Scope::outermost(&import));
    let (b, mut states) = (&mut builder, Vec::new());

    let declared = signature.inputs.iter().chain(&signature.states);
    let declared: FxHashMap<_, _> = declared.map(|value| (&value.name, value)).collect();
    for input in &function.inputs {
        let origin = format!("the input `{}`", input.name);
        b.set_origin(&*origin);
        let value = declare_input(b, declared[&input.name], specialization);
        let value = value.map_err(|error| error.at(&origin))?;
        let state = input.r#type.state.as_ref().map(|_| Rc::new(Cell::new(value)));
        states.extend(state.clone().map(|state| (value, state)));
        let item = state.map_or(Item::Tensor(value), Item::State);
        scope.define(b, input, Operand::from(item));
    }

    scope.run(b, &body.operations)?;

    for DeclaredValue { name, descriptor } in &signature.outputs {
        let origin = format!("the output `{name}`");
        b.set_origin(&*origin);
        let value = scope.tensor(name).map_err(|error| error.at(&origin))?;
        // Sizes that the program holds in 16 bits have stayed `i32` so far.
        let ty = descriptor.as_ref().map_or(b.scalar_type(value), NDArrayDescriptor::scalar_type);
        let value = b.cast(value, ty)?;
        b.output(name, value)?;
    }
    states.into_iter().try_for_each(|(first, last)| b.update(first, last.get()))?;
    Ok(builder.finish())
}

fn declare_input(
    b: &mut Builder,
    DeclaredValue { name, descriptor }: &DeclaredValue,
    Specialization { dims, shapes, .. }: &Specialization,
) -> Result<Value> {
    let declared = descriptor.as_ref().ok_or_else(|| Error::invalid("it has no type"))?;
    let pin = |dim: &Dim| dim.substitute(&|symbol| dims.get(symbol.name()).cloned());
    let descriptor = match shapes.get(name) {
        Some(given) => NDArrayDescriptor::new(declared.scalar_type(), given.dimensions()),
        None => declared.map_dims(pin),
    };
    b.input(name, descriptor)
}
