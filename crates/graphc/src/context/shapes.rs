//! Sets a context's shapes before a run, and reports what follows from them.

use std::collections::BTreeMap;

use graphc_runtime::ALIGNMENT;
use graphc_tensor::{Dim, MAX_ELEMENTS, NDArrayDescriptor, Shape, Symbol};

use super::run::give_states;
use super::{Binding, Context, place_by_name};
use crate::compile::{Given, Port};
use crate::descriptor::Parameter;
use crate::{Error, NameKind, Result};

/// What is known of an output's shape before a run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutputShape {
    /// It will be this.
    Exact(Shape),
    /// It depends on data, and no axis will be larger than here.
    AtMost(Shape),
    /// It depends on data.
    DataDependent,
}

impl OutputShape {
    /// The shape of an array that is sure to hold the output, if there is one.
    pub fn capacity(&self) -> Option<&Shape> {
        match self {
            Self::Exact(shape) | Self::AtMost(shape) => Some(shape),
            Self::DataDependent => None,
        }
    }
}

impl Context {
    /// Binds the dynamic dimensions, sets memory aside, and returns each output's shape. From then
    /// on the context gives no memory back.
    ///
    /// An input that is left out takes its sizes from the others, or else keeps those that it last
    /// had. A state that is named starts again as zeros of that shape.
    ///
    /// ```
    /// # use graphc::{CompileOptions, Model, OutputShape, Shape};
    /// let model = Model::parse("fn main(x: f32[batch, seq]) -> (y) { y = sum(x, 1) }")?;
    /// let mut context = model.compile(&CompileOptions::default())?.function("main")?.context()?;
    /// let shapes = context.set_dynamic_shapes([("x", Shape::from([4, 128]))])?;
    /// assert_eq!(shapes, [OutputShape::Exact(Shape::from([4]))]);
    ///
    /// context.set_batch_size(2)?;
    /// assert_eq!(context.descriptor("x")?.to_string(), "f32[2, 128]");
    /// # Ok::<(), graphc::Error>(())
    /// ```
    pub fn set_dynamic_shapes<'a>(
        &mut self,
        shapes: impl IntoIterator<Item = (&'a str, Shape)>,
    ) -> Result<Vec<OutputShape>> {
        let shapes = place_by_name(self.function().given(&[]), NameKind::Input, shapes)?;
        let mut sizes = self.last_sizes();
        for (parameter, shape) in self.function().given(&[]).zip(&shapes) {
            shape.iter().for_each(|shape| note_sizes(&mut sizes, parameter, shape.dimensions()));
        }
        self.set_shapes(shapes, &sizes)
    }

    /// As [`set_dynamic_shapes`](Self::set_dynamic_shapes), for the first axis of every input in
    /// which that is dynamic.
    pub fn set_batch_size(&mut self, size: usize) -> Result<Vec<OutputShape>> {
        let descriptors = self.function().inputs.iter().filter_map(|x| x.descriptor.as_ref());
        let batches = descriptors.filter_map(|descriptor| descriptor.shape().first()?.as_symbol());
        let batches: Vec<_> = batches.map(|symbol| (symbol.clone(), size)).collect();
        if batches.is_empty() {
            return Err(Error::Invalid("no input has a dynamic first axis".into()));
        }
        let sizes = self.last_sizes().into_iter().chain(batches).collect();
        self.set_shapes(self.function().given(&[]).map(|_| None).collect(), &sizes)
    }

    /// The bytes of workspace that a run at the present shapes needs, or 0 before there are any.
    /// That covers states that grow up to their bounds, and up to 64 MB of copies of arguments in
    /// other layouts. The context allocates a copy beyond those in the first run that needs it.
    pub fn workspace_size(&self) -> usize {
        let binding = self.selector.binding.as_ref();
        binding.map_or(0, |binding| binding.workspace_bytes.saturating_add(ALIGNMENT))
    }

    /// The descriptor of an input, a state or an output, with the sizes that are known so far.
    pub fn descriptor(&self, name: &str) -> Result<NDArrayDescriptor> {
        let (function, parameter) = (self.function(), self.function().argument(name)?);
        let resolved = |descriptor: &NDArrayDescriptor, dimensions: &[usize]| {
            NDArrayDescriptor::new(descriptor.scalar_type(), dimensions)
                .with_layout(descriptor.layout())
        };
        let Some(binding) = &self.selector.binding else {
            return parameter.known_descriptor().cloned();
        };
        if let Some(state) = function.state_names().position(|own| own == name) {
            return Ok(resolved(parameter.known_descriptor()?, self.states[state].dimensions()));
        }
        let interface = &binding.variant.interface;
        let ports = interface.inputs.iter().chain(&interface.outputs);
        match ports.zip(binding.inputs.iter().chain(&binding.outputs)).find(|x| x.0.name == name) {
            Some((port, _)) if port.depends_on_data && !binding.has_results => {
                Ok(binding.narrowed(port))
            }
            Some((port, extent)) => Ok(resolved(&port.descriptor, &extent.dimensions)),
            None => parameter.known_descriptor().cloned(),
        }
    }

    /// The shape of the output at `position`, if it is known: one that depends on data is, after a
    /// run. This allocates nothing.
    pub fn output_dimensions(&self, position: usize) -> Option<&[usize]> {
        let binding = self.selector.binding.as_ref()?;
        let interface = &binding.variant.interface;
        let port = interface.outputs[..interface.output_count()].get(position)?;
        let is_known = binding.has_results || !port.depends_on_data;
        is_known.then(|| &*binding.outputs[position].dimensions)
    }

    /// The size that each dimension of the inputs last had.
    fn last_sizes(&self) -> BTreeMap<Symbol, usize> {
        let mut sizes = BTreeMap::new();
        let extents = self.selector.binding.iter().flat_map(|binding| &binding.inputs);
        for (parameter, extent) in self.function().inputs.iter().zip(extents) {
            note_sizes(&mut sizes, parameter, &extent.dimensions);
        }
        sizes
    }

    /// `shapes` has an entry for each input and state. Inputs without one follow from `sizes`.
    fn set_shapes(
        &mut self,
        mut shapes: Vec<Option<Shape>>,
        sizes: &BTreeMap<Symbol, usize>,
    ) -> Result<Vec<OutputShape>> {
        let first_state = self.function().inputs.len();
        for (parameter, shape) in self.function().inputs.iter().zip(&mut shapes) {
            if shape.is_none() {
                *shape = Some(implied_shape(parameter, sizes)?);
            }
        }
        let given = |position: usize| match &shapes[position] {
            Some(shape) => Given::Shape(shape.dimensions()),
            None => self.states[position - first_state].given(),
        };
        let guard = self.selector.select(&[], &given)?;
        self.runs_until_trim = None;
        for (state, shape) in self.states.iter_mut().zip(&shapes[first_state..]) {
            shape.as_ref().map_or(Ok(()), |shape| state.restart(shape.dimensions()))?;
        }
        let Some(binding) = self.selector.binding.as_mut().filter(|_| guard.is_none()) else {
            self.selector.binding = None;
            return Ok(vec![OutputShape::DataDependent; self.function().outputs.len()]);
        };
        self.workspace.reserve(binding.plan_bytes).map_err(Error::of_runtime)?;
        binding.set_aside_copies()?;
        give_states(binding, &mut self.states)?;
        Ok((0..binding.variant.interface.output_count())
            .map(|at| binding.output_shape(at))
            .collect())
    }
}

impl Binding {
    fn output_shape(&self, position: usize) -> OutputShape {
        let port = &self.variant.interface.outputs[position];
        if !port.depends_on_data {
            return OutputShape::Exact(self.outputs[position].dimensions[..].into());
        }
        let most = |dim: &Dim| Some(dim.bounds().1).filter(|&most| most < MAX_ELEMENTS);
        let descriptor = self.narrowed(port);
        let bounds = descriptor.shape().iter().map(|dim| Some(most(dim)?.max(0) as usize));
        bounds.collect::<Option<_>>().map_or(OutputShape::DataDependent, OutputShape::AtMost)
    }

    /// The port's descriptor with the inputs' sizes filled in.
    fn narrowed(&self, port: &Port) -> NDArrayDescriptor {
        let inputs = self.variant.interface.inputs.iter().zip(&self.inputs);
        let axes =
            inputs.flat_map(|(x, extent)| x.descriptor.shape().iter().zip(&extent.dimensions));
        let sizes: BTreeMap<_, _> =
            axes.filter_map(|(dim, x)| Some((dim.as_symbol()?, x))).collect();
        port.descriptor.map_dims(|dim| dim.substitute(&|x| sizes.get(x).map(|&size| size.into())))
    }
}

fn note_sizes(sizes: &mut BTreeMap<Symbol, usize>, parameter: &Parameter, shape: &[usize]) {
    let axes = parameter.descriptor.iter().flat_map(NDArrayDescriptor::shape).zip(shape);
    sizes.extend(axes.filter_map(|(dim, &size)| Some((dim.as_symbol()?.clone(), size))));
}

fn implied_shape(parameter: &Parameter, sizes: &BTreeMap<Symbol, usize>) -> Result<Shape> {
    let size = |(axis, dim): (usize, &Dim)| {
        let size = dim.evaluate(&|symbol| sizes.get(symbol).map(|&size| size as i64));
        let unbound = || Error::UnboundDimension { name: parameter.name.clone(), axis };
        size.map(|size| size as usize).ok_or_else(unbound)
    };
    parameter.known_descriptor()?.shape().iter().enumerate().map(size).collect()
}
