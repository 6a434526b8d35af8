//! What a model declares of its inputs and outputs.

use graphc_tensor::file::tensor_proto;
use graphc_tensor::{Dim, NDArrayDescriptor, ScalarType};
use rustc_hash::FxHashSet;

use crate::proto::{DimensionProto, GraphProto, ValueInfoProto};

/// A model's inputs and outputs, in the order of its file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    /// The inputs, those with a default included.
    pub inputs: Vec<DeclaredValue>,
    /// The outputs, each once. Their shapes are hints, which the imported graph may contradict.
    pub outputs: Vec<DeclaredValue>,
    /// The names of the outputs, as often as the file lists them.
    pub listed_outputs: Vec<String>,
}

/// An input or an output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeclaredValue {
    /// The name.
    pub name: String,
    /// The type of the elements, unless it is missing or unsupported.
    pub scalar_type: Option<ScalarType>,
    /// The shape, unless even the rank is left open. A dimension without a name is called after
    /// its place: axis 2 of `x` is `x_2`.
    pub shape: Option<Vec<Dim>>,
    /// Whether this is an input that has an initializer. It is then a constant, and no input of
    /// the imported graph, unless it is [overridden](graphc_ir::Specialization::overridden).
    pub has_default: bool,
}

impl DeclaredValue {
    /// The type and the shape, if both are declared.
    pub fn descriptor(&self) -> Option<NDArrayDescriptor> {
        Some(NDArrayDescriptor::new(self.scalar_type?, self.shape.as_ref()?))
    }
}

impl Signature {
    pub(crate) fn of(graph: &GraphProto) -> Self {
        let all_dimensions = graph.input.iter().chain(&graph.output).filter_map(dimensions);
        let mut labels: FxHashSet<_> =
            all_dimensions.flatten().map(|dimension| dimension.dim_param.clone()).collect();
        let defaults: FxHashSet<_> = graph.initializer.iter().map(|tensor| &tensor.name).collect();
        let inputs = graph.input.iter();
        let inputs = inputs.map(|info| declare(info, defaults.contains(&info.name), &mut labels));
        let (inputs, mut seen) = (inputs.collect(), FxHashSet::default());
        let outputs = graph.output.iter().filter(|info| seen.insert(&info.name));
        Self {
            inputs,
            outputs: outputs.map(|info| declare(info, false, &mut labels)).collect(),
            listed_outputs: graph.output.iter().map(|info| info.name.clone()).collect(),
        }
    }
}

fn dimensions(info: &ValueInfoProto) -> Option<&[DimensionProto]> {
    Some(&info.tensor_type()?.shape.as_ref()?.dim)
}

/// `labels` holds the names of dimensions that are taken.
fn declare(
    info: &ValueInfoProto,
    has_default: bool,
    labels: &mut FxHashSet<String>,
) -> DeclaredValue {
    let mut size = |(axis, dimension): (usize, &DimensionProto)| match dimension.dim_value {
        Some(size) if size >= 0 => Dim::from(size),
        _ if !matches!(dimension.dim_param.as_str(), "" | "?" | "-1") => {
            Dim::named(&dimension.dim_param)
        }
        _ => {
            let mut label = format!("{}_{axis}", info.name);
            while !labels.insert(label.clone()) {
                label.push('_');
            }
            Dim::named(&label)
        }
    };
    DeclaredValue {
        name: info.name.clone(),
        scalar_type: info.tensor_type().and_then(|ty| tensor_proto::scalar_type(ty.elem_type).ok()),
        shape: dimensions(info).map(|all| all.iter().enumerate().map(&mut size).collect()),
        has_default,
    }
}
