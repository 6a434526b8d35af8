//! What a model declares of its inputs and outputs.

use std::collections::BTreeMap;

use graphc_tensor::file::tensor_proto;
use graphc_tensor::{Dim, Labels, NDArrayDescriptor, ScalarType};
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
    /// For each output that the file declares as strings or as maps, what its numbers stand for.
    pub labels: BTreeMap<String, Labels>,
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
    pub(crate) fn of(graph: &GraphProto, labels: BTreeMap<String, Labels>) -> Self {
        let mut taken: FxHashSet<_> = dimension_names(graph).collect();
        let defaults: FxHashSet<_> = graph.initializer.iter().map(|tensor| &tensor.name).collect();
        let inputs = graph.input.iter();
        let inputs = inputs.map(|info| declare(info, defaults.contains(&info.name), &mut taken));
        let (inputs, mut seen) = (inputs.collect(), FxHashSet::default());
        let outputs = graph.output.iter().filter(|info| seen.insert(&info.name));
        Self {
            inputs,
            outputs: outputs.map(|info| declare(info, false, &mut taken)).collect(),
            labels,
            listed_outputs: graph.output.iter().map(|info| info.name.clone()).collect(),
        }
    }
}

/// The names that the graph gives to dimensions of its inputs and outputs, with repeats.
pub(crate) fn dimension_names(graph: &GraphProto) -> impl Iterator<Item = String> {
    let all = graph.input.iter().chain(&graph.output).filter_map(dimensions).flatten();
    all.map(|dimension| dimension.dim_param.clone()).filter(|name| is_name(name))
}

/// Exporters write the others for a size that they don't know.
fn is_name(text: &str) -> bool {
    !matches!(text, "" | "?" | "-1")
}

fn dimensions(info: &ValueInfoProto) -> Option<&[DimensionProto]> {
    Some(&info.tensor_type()?.shape.as_ref()?.dim)
}

/// `taken` holds the names of dimensions so far.
fn declare(
    info: &ValueInfoProto,
    has_default: bool,
    taken: &mut FxHashSet<String>,
) -> DeclaredValue {
    let mut size = |(axis, dimension): (usize, &DimensionProto)| match dimension.dim_value {
        Some(size) if size >= 0 => Dim::from(size),
        _ if is_name(&dimension.dim_param) => Dim::named(&dimension.dim_param),
        _ => {
            let mut label = format!("{}_{axis}", info.name);
            while !taken.insert(label.clone()) {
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
