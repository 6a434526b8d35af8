//! A decoded model, and the crate's public face.

use std::collections::BTreeMap;
use std::path::Path;

use graphc_ir::{Error, Graph, Result, Specialization, ensure};
use graphc_tensor::Blob;
use graphc_tensor::file::{model_folder, protobuf};

use crate::package::Package;
use crate::proto::{Function, Kind, Model, Program};
use crate::weights::Weights;
use crate::{Signature, import, support};

/// An ML Program whose weights still lie in their files.
///
/// A model that uses unsupported operators loads, so that it can be inspected. Importing it fails.
///
/// ```no_run
/// let model = graphc_coreml::CoreMlModel::load("encoder.mlpackage")?;
/// let graph = model.import("main", &graphc_ir::Specialization::default())?;
/// println!("{} nodes", graph.node_count());
/// # Ok::<(), graphc_ir::Error>(())
/// ```
pub struct CoreMlModel {
    program: Program,
    weights: Weights,
    signatures: Vec<Signature>,
    /// Why the model can't be imported, if it uses anything that is unsupported.
    refusal: Option<Error>,
}

impl CoreMlModel {
    /// Opens the files of an `.mlpackage`, or an `.mlmodel` and the weights beside it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let is_lone = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("mlmodel"));
        let (package, specification) = match path.file_name() {
            Some(name) if is_lone => (Package::open(&path.with_file_name("."))?, name.into()),
            _ => {
                let package = Package::open(path)?;
                let specification = package.root_model()?;
                (package, specification)
            }
        };
        let folder = specification.parent().unwrap_or(Path::new(""));
        let beside = |name: &str| {
            package.file(&folder.join(model_folder::path_of(name)), Blob::open_one_of_many)
        };
        Self::decode(package.file(&specification, Blob::open)?, beside)
    }

    /// Rebuilds a model from its [`specification`](Self::specification) and its
    /// [`weight_files`](Self::weight_files), without the file system.
    pub fn from_parts(specification: Blob, weight_files: &BTreeMap<String, Blob>) -> Result<Self> {
        Self::decode(specification, |name| {
            let missing = || Error::invalid(format!("the file of weights {name} is missing"));
            weight_files.get(name).cloned().ok_or_else(missing)
        })
    }

    fn decode(specification: Blob, open: impl Fn(&str) -> Result<Blob>) -> Result<Self> {
        let Model { description, kind } = protobuf::decode(&specification)
            .map_err(|error| Error::invalid(error.to_string()))?
            .map_err(|error| Error::invalid(format!("not a Core ML model: {error}")))?;
        let program = match kind {
            Some(Kind::MlProgram(program)) => program,
            other => return Err(other_kind(other)),
        };
        ensure!(!program.functions.is_empty(), "the program has no function");
        let (weights, description) =
            (Weights::gather(specification, &program, open)?, description.unwrap_or_default());
        let functions = program.functions.iter();
        let signatures =
            functions.map(|(name, function)| Signature::of(name, function, &description));
        let (signatures, refusal) = (signatures.collect::<Result<_>>()?, support::check(&program));
        Ok(Self { program, weights, signatures, refusal: refusal.err() })
    }

    /// The content of the model's protobuf file.
    pub fn specification(&self) -> &Blob {
        &self.weights.specification
    }

    /// The content of each file of weights, by its path from the specification's folder.
    pub fn weight_files(&self) -> &BTreeMap<String, Blob> {
        &self.weights.files
    }

    /// What each function declares, in the order of their names.
    pub fn signatures(&self) -> &[Signature] {
        &self.signatures
    }

    /// How many operations of each operator the model has, in inner blocks too.
    pub fn operator_counts(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for operation in self.program.functions.values().flat_map(Function::operations) {
            *counts.entry(operation.operator.clone()).or_default() += 1;
        }
        counts
    }

    /// Builds the graph of one function, for the dimensions and shapes that are given.
    pub fn import(&self, function: &str, specialization: &Specialization) -> Result<Graph> {
        if let Some(refusal) = &self.refusal {
            return Err(refusal.clone());
        }
        let signature = self.signatures.iter().find(|signature| signature.name == function);
        let signature = signature
            .ok_or_else(|| Error::invalid(format!("no function is named `{function}`")))?;
        import::import(&self.program.functions[function], signature, &self.weights, specialization)
    }
}

fn other_kind(kind: Option<Kind>) -> Error {
    let shown = kind.map(|kind| format!("{kind:?}"));
    let what = match shown.as_deref().and_then(|shown| shown.split_once('(')) {
        Some((name, _)) => format!("a {name}"),
        None => "of another kind".into(),
    };
    Error::unsupported(format!(
        "graphc reads Core ML's ML Programs, and the model is {what}; coremltools writes an ML \
         Program with convert_to=\"mlprogram\""
    ))
}

impl std::fmt::Debug for CoreMlModel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CoreMlModel").field("signatures", &self.signatures).finish_non_exhaustive()
    }
}
