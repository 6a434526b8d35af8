//! Runs a program with every argument, and the workspace, next to a guard page.

use std::collections::HashMap;
use std::error::Error;

use fastrand::Rng;
use graphc::builder::Constant;
use graphc::{
    ArrayError, Buffers, NDArrayDescriptor, NDArrayView, NDArrayViewMut, Program, ScalarType,
    StridedShape,
};
use graphc_ir::Graph;

use super::case::random_layout;
use super::guarded::{Edge, Guarded};

/// What a program is run on.
pub struct Trial<'a> {
    pub graph: &'a Graph,
    pub inputs: &'a [Constant],
    /// Only the shapes of these outputs are read.
    pub expected: &'a [Constant],
    /// The seed for arrays in other strides than those that kernels use in place.
    pub strides: Option<u64>,
}

/// Memory for an argument.
struct Room {
    scalar_type: ScalarType,
    shape: StridedShape<'static>,
    bytes: Guarded,
}

impl Trial<'_> {
    /// The outputs of the last of some `runs` in one context. `program` is the graph compiled.
    pub fn run(
        &self,
        program: &Program,
        edge: Edge,
        runs: usize,
    ) -> Result<Vec<Constant>, Box<dyn Error>> {
        let (graph, main) = (self.graph, program.function("main")?);
        let (signature, mut context) = (main.descriptor(), main.context()?);
        let inputs: HashMap<_, _> =
            graph.inputs().iter().map(|x| &*x.name).zip(self.inputs).collect();
        let expected: HashMap<_, _> =
            graph.outputs().iter().map(|y| &*y.name).zip(self.expected).collect();

        let mut rng = self.strides.map(Rng::with_seed);
        let mut room =
            |declared: Option<_>, like| Room::new(declared.unwrap(), like, edge, &mut rng);
        let input_room = |name| room(signature.input_descriptor(name), inputs[name]);
        let mut input_rooms: Vec<_> = signature.input_names().map(input_room).collect();
        let output_room = |name| room(signature.output_descriptor(name), expected[name]);
        let mut output_rooms: Vec<_> = signature.output_names().map(output_room).collect();
        let mut arguments = Room::views(&mut input_rooms)?;
        let mut results = Room::views(&mut output_rooms)?;
        for (argument, name) in arguments.iter_mut().zip(signature.input_names()) {
            argument.copy_from(&view(inputs[name]))?;
        }
        let arguments: Vec<_> = arguments.iter().map(NDArrayViewMut::view).collect();

        for _ in 0..runs {
            context
                .set_dynamic_shapes(inputs.iter().map(|(&name, x)| (name, x.shape().clone())))?;
            for name in signature.state_names() {
                context.set_state(name, &view(inputs[name]))?;
            }
            let mut workspace = Guarded::new(context.workspace_size(), edge);
            let buffers = Buffers::default().workspace(&mut workspace);
            context.run_into_with(&arguments, &mut results, buffers)?;
        }
        for (argument, name) in arguments.iter().zip(signature.input_names()) {
            if argument.to_blob()?[..] != inputs[name].data()[..] {
                return Err(format!("the run has changed {name}").into());
            }
        }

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
}

pub fn view(array: &Constant) -> NDArrayView<'_> {
    NDArrayView::from_bytes(array.scalar_type(), array.data(), array.shape().dimensions()).unwrap()
}

impl Room {
    /// In the `declared` layout, unless `rng` picks another, which may have gaps.
    fn new(
        declared: &NDArrayDescriptor,
        like: &Constant,
        edge: Edge,
        rng: &mut Option<Rng>,
    ) -> Self {
        let (scalar_type, sizes) = (like.scalar_type(), like.shape().dimensions());
        let mut around = like.descriptor().with_layout(declared.layout());
        if let Some(rng) = rng
            && scalar_type.bits() >= 8
            && rng.bool()
        {
            let larger = sizes.iter().map(|size| size + rng.usize(..4).saturating_sub(2));
            around = NDArrayDescriptor::new(scalar_type, larger)
                .with_layout(random_layout(rng, sizes.len()));
        }
        let shape = StridedShape::new(sizes, around.preferred_strides().unwrap())
            .with_interleave(around.interleave_layout());
        let mut bytes = Guarded::new(shape.allocation_size(scalar_type).unwrap(), edge);
        if scalar_type == ScalarType::Bool {
            bytes.fill(matches!(edge, Edge::End).into());
        }
        Self { scalar_type, shape, bytes }
    }

    fn views(rooms: &mut [Self]) -> Result<Vec<NDArrayViewMut<'_>>, ArrayError> {
        let views = rooms.iter_mut().map(|Self { scalar_type, shape, bytes }| {
            NDArrayViewMut::from_bytes(*scalar_type, bytes, shape.clone())
        });
        views.collect()
    }
}
