//! Runs a program with every argument, and the workspace, next to a guard page.

use std::collections::HashMap;
use std::error::Error;

use graphc::builder::Constant;
use graphc::{
    ArrayError, Buffers, NDArrayDescriptor, NDArrayView, NDArrayViewMut, Program, ScalarType,
};
use graphc_ir::Graph;

use super::guarded::{Edge, Guarded};

/// Memory for an argument, in the layout that kernels use in place.
struct Room {
    descriptor: NDArrayDescriptor,
    bytes: Guarded,
}

/// The outputs of `program`, which is `graph` compiled. `expected` gives their shapes.
pub fn run(
    program: &Program,
    graph: &Graph,
    inputs: &[Constant],
    expected: &[Constant],
    edge: Edge,
) -> Result<Vec<Constant>, Box<dyn Error>> {
    let main = program.function("main")?;
    let (signature, mut context) = (main.descriptor(), main.context()?);
    let inputs: HashMap<_, _> = graph.inputs().iter().map(|x| &*x.name).zip(inputs).collect();
    let expected: HashMap<_, _> = graph.outputs().iter().map(|y| &*y.name).zip(expected).collect();

    let input_room = |name| Room::new(signature.input_descriptor(name), inputs[name], edge);
    let output_room = |name| Room::new(signature.output_descriptor(name), expected[name], edge);
    let mut input_rooms: Vec<_> = signature.input_names().map(input_room).collect();
    let mut output_rooms: Vec<_> = signature.output_names().map(output_room).collect();
    let mut arguments: Vec<_> = input_rooms.iter_mut().map(Room::view).collect::<Result<_, _>>()?;
    let mut results: Vec<_> = output_rooms.iter_mut().map(Room::view).collect::<Result<_, _>>()?;
    for (argument, name) in arguments.iter_mut().zip(signature.input_names()) {
        argument.copy_from(&view(inputs[name]))?;
    }
    context.set_dynamic_shapes(inputs.iter().map(|(&name, x)| (name, x.shape().clone())))?;
    for name in signature.state_names() {
        context.set_state(name, &view(inputs[name]))?;
    }

    let mut workspace = Guarded::new(context.workspace_size(), edge);
    let arguments: Vec<_> = arguments.iter().map(NDArrayViewMut::view).collect();
    context.run_into_with(
        &arguments,
        &mut results,
        Buffers::default().workspace(&mut workspace),
    )?;

    let mut outputs = Vec::new();
    for name in graph.outputs().iter().map(|output| &output.name) {
        let array = match signature.output_names().position(|own| own == name) {
            Some(at) if context.output_dimensions(at) != Some(results[at].dimensions()) => {
                return Err(format!("{name} is {}", context.descriptor(name)?).into());
            }
            Some(at) => results[at].view(),
            None => context.state(name)?,
        };
        outputs.push(Constant::new(array.scalar_type(), array.shape(), array.to_blob()?)?);
    }
    Ok(outputs)
}

pub fn view(array: &Constant) -> NDArrayView<'_> {
    NDArrayView::from_bytes(array.scalar_type(), array.data(), array.shape().dimensions()).unwrap()
}

impl Room {
    fn new(declared: Option<&NDArrayDescriptor>, like: &Constant, edge: Edge) -> Self {
        let descriptor = like.descriptor().with_layout(declared.unwrap().layout());
        let mut bytes = Guarded::new(descriptor.minimum_byte_count().unwrap(), edge);
        if descriptor.scalar_type() == ScalarType::Bool {
            bytes.fill(1);
        }
        Self { descriptor, bytes }
    }

    fn view(&mut self) -> Result<NDArrayViewMut<'_>, ArrayError> {
        let Self { descriptor, bytes } = self;
        NDArrayViewMut::from_bytes(descriptor.scalar_type(), bytes, descriptor.strided_shape()?)
    }
}
