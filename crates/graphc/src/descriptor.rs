use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use graphc_ir::{Graph, Value, split_dimensions};
use graphc_tensor::{Labels, NDArrayDescriptor, ScalarType};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::{Error, NameKind, Result};

/// What a function takes and gives. Names come in the order of their positions.
///
/// An argument has no descriptor only where an imported model leaves even its rank open.
///
/// ```
/// # use graphc::Model;
/// let model = Model::parse(
///     "fn main(x: f32[n, 2], state total: f32[2]) -> (y) { y = -x; total <- total + sum(x, 0) }",
/// )?;
/// let main = model.descriptor("main")?;
/// assert!(main.input_names().eq(["x"]) && main.state_names().eq(["total"]));
/// assert_eq!(main.output_descriptor("y").unwrap().to_string(), "f32[n, 2]");
/// # Ok::<(), graphc::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FunctionDescriptor {
    pub(crate) name: String,
    pub(crate) inputs: Vec<Parameter>,
    pub(crate) optional_inputs: Vec<Parameter>,
    pub(crate) outputs: Vec<Parameter>,
    pub(crate) states: Vec<Parameter>,
    /// The model's own list of outputs, if that has one of them more than once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) listed_outputs: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) labels: BTreeMap<String, Labels>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Parameter {
    pub name: String,
    pub scalar_type: Option<ScalarType>,
    pub descriptor: Option<NDArrayDescriptor>,
}

impl FunctionDescriptor {
    /// The function's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The inputs that every call must give.
    pub fn input_names(&self) -> impl ExactSizeIterator<Item = &str> {
        names(&self.inputs)
    }

    /// The inputs that have a default. A call by name may give them, which compiles once more.
    pub fn optional_input_names(&self) -> impl ExactSizeIterator<Item = &str> {
        names(&self.optional_inputs)
    }

    /// The outputs.
    pub fn output_names(&self) -> impl ExactSizeIterator<Item = &str> {
        names(&self.outputs)
    }

    /// The outputs as often as the model lists them, which an ONNX model may do twice.
    #[doc(hidden)]
    pub fn listed_output_names(&self) -> Vec<&str> {
        match &self.listed_outputs {
            Some(listed) => listed.iter().map(String::as_str).collect(),
            None => self.output_names().collect(),
        }
    }

    /// The states.
    pub fn state_names(&self) -> impl ExactSizeIterator<Item = &str> {
        names(&self.states)
    }

    /// What an input, optional or not, must be.
    pub fn input_descriptor(&self, name: &str) -> Option<&NDArrayDescriptor> {
        descriptor(&self.inputs, name).or_else(|| descriptor(&self.optional_inputs, name))
    }

    /// What an output is.
    pub fn output_descriptor(&self, name: &str) -> Option<&NDArrayDescriptor> {
        descriptor(&self.outputs, name)
    }

    /// What an output's numbers stand for, if the model declares it as strings or as maps.
    pub fn labels(&self, output: &str) -> Option<&Labels> {
        self.labels.get(output)
    }

    /// What a state must be before a run.
    pub fn state_descriptor(&self, name: &str) -> Option<&NDArrayDescriptor> {
        descriptor(&self.states, name)
    }

    pub(crate) fn of_graph(name: &str, graph: &Graph) -> Self {
        let parameter = |name: &str, value: Value| Parameter::new(name, graph.descriptor(value));
        let input = |at: usize| parameter(&graph.inputs()[at].name, graph.inputs()[at].value);
        let output = |at: usize| parameter(&graph.outputs()[at].name, graph.outputs()[at].value);
        let (inputs, outputs) = plain_positions(graph);
        Self {
            name: name.into(),
            inputs: inputs.into_iter().map(input).collect(),
            optional_inputs: Vec::new(),
            outputs: outputs.into_iter().map(output).collect(),
            states: graph.states().iter().map(|state| input(state.input)).collect(),
            ..Self::default()
        }
    }

    /// All that the function reads.
    pub(crate) fn sources(&self) -> impl Iterator<Item = &Parameter> + Clone {
        self.inputs.iter().chain(&self.optional_inputs).chain(&self.states)
    }

    /// What a call that overrides these optional inputs gives, in order: inputs, and then states.
    pub(crate) fn given<'a>(
        &'a self,
        overridden: &'a [String],
    ) -> impl Iterator<Item = &'a Parameter> + Clone {
        let find = |name: &String| self.optional_inputs.iter().find(|input| input.name == *name);
        self.inputs.iter().chain(overridden.iter().filter_map(find)).chain(&self.states)
    }

    /// The input, or else the state, or else the output, with this name.
    pub(crate) fn argument(&self, name: &str) -> Result<&Parameter> {
        let all = || self.sources().chain(&self.outputs);
        let unknown = || Error::unknown(NameKind::Argument, name, all().map(|x| &*x.name));
        all().find(|parameter| parameter.name == name).ok_or_else(unknown)
    }
}

impl Parameter {
    pub fn new(name: &str, descriptor: &NDArrayDescriptor) -> Self {
        let (scalar_type, descriptor) = (Some(descriptor.scalar_type()), Some(descriptor.clone()));
        Self { name: name.into(), scalar_type, descriptor }
    }

    pub fn check_type(&self, found: ScalarType) -> Result<()> {
        match self.scalar_type.filter(|&expected| expected != found) {
            Some(expected) => Err(Error::WrongType { name: self.name.clone(), expected, found }),
            None => Ok(()),
        }
    }

    /// The parameter with a symbol of its own for each axis that has one of these names.
    pub fn splitting(&self, names: &BTreeSet<String>) -> Self {
        let descriptor = self.descriptor.as_ref().map(|own| {
            let mut shape = split_dimensions(&self.name, own.shape(), names).into_iter();
            own.map_dims(|_| shape.next().unwrap_or_default())
        });
        Self { descriptor, ..self.clone() }
    }

    pub fn known_descriptor(&self) -> Result<&NDArrayDescriptor> {
        let open = || Error::Invalid(format!("the model declares no rank for `{}`", self.name));
        self.descriptor.as_ref().ok_or_else(open)
    }
}

/// The position of `name` among `parameters`, which are of this kind.
pub(crate) fn position(parameters: &[Parameter], kind: NameKind, name: &str) -> Result<usize> {
    let found = parameters.iter().position(|parameter| parameter.name == name);
    found.ok_or_else(|| Error::unknown(kind, name, names(parameters)))
}

/// The positions of the inputs and of the outputs that belong to no state, and are not the
/// random key.
pub(crate) fn plain_positions(graph: &Graph) -> (Vec<usize>, Vec<usize>) {
    let states = graph.states().iter().map(|state| (state.input, state.output));
    let (current, next): (FxHashSet<_>, FxHashSet<_>) = states.unzip();
    let key = graph.random_key();
    let inputs = (0..graph.inputs().len()).filter(|at| !current.contains(at) && Some(*at) != key);
    let outputs = (0..graph.outputs().len()).filter(|at| !next.contains(at));
    (inputs.collect(), outputs.collect())
}

fn names(parameters: &[Parameter]) -> impl ExactSizeIterator<Item = &str> {
    parameters.iter().map(|parameter| &*parameter.name)
}

fn descriptor<'a>(parameters: &'a [Parameter], name: &str) -> Option<&'a NDArrayDescriptor> {
    parameters.iter().find(|parameter| parameter.name == name)?.descriptor.as_ref()
}

/// The name, and a line for each argument.
impl fmt::Display for FunctionDescriptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "function {}", self.name)?;
        let groups = [&self.inputs, &self.optional_inputs, &self.states, &self.outputs];
        for (role, parameters) in ["input", "optional", "state", "output"].into_iter().zip(groups) {
            for Parameter { name, scalar_type, descriptor } in parameters {
                write!(f, "\n  {role:8} {name}")?;
                match (descriptor, scalar_type) {
                    (Some(descriptor), _) => write!(f, ": {descriptor}")?,
                    (None, Some(scalar_type)) => write!(f, ": {scalar_type}, of any rank")?,
                    (None, None) => {}
                }
                if let Some(labels) = self.labels(name).filter(|_| role == "output") {
                    write!(f, ", {labels}")?;
                }
            }
        }
        Ok(())
    }
}
