//! A decoded model, and the crate's public face.

use std::collections::BTreeMap;
use std::path::Path;

use graphc_ir::import::Metadata;
use graphc_ir::{Error, Imported, Result, Specialization};
use graphc_tensor::file::protobuf;
use graphc_tensor::{Blob, NDArrayDescriptor};
use rustc_hash::FxHashMap;

use crate::proto::{
    FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto, canonical_domain,
};
use crate::weights::{Weights, open_external};
use crate::{Signature, expansion, import, labels, order, signature, support};

/// Protocol buffers nest 100 deep. A subgraph takes three levels, and a declared shape five more.
const MAX_SUBGRAPH_DEPTH: usize = 31;

/// An ONNX model whose weights still lie in their files.
///
/// A model that uses unsupported operators loads, so that it can be inspected. Importing it fails.
///
/// ```no_run
/// # use graphc_ir::{Imported, Specialization};
/// let model = graphc_onnx::OnnxModel::load("encoder.onnx")?;
/// match model.import(&Specialization::default())? {
///     Imported::Module(module) => println!("{} nodes", module.functions[0].1.node_count()),
///     Imported::Guarded(guard) => println!("{}", guard.reason),
/// }
/// # Ok::<(), graphc_ir::Error>(())
/// ```
pub struct OnnxModel {
    pub(crate) graph: GraphProto,
    pub(crate) opsets: Vec<OperatorSetIdProto>,
    pub(crate) weights: Weights,
    /// The model's own functions, by name.
    functions: FxHashMap<String, Vec<FunctionProto>>,
    signature: Signature,
    metadata: Metadata,
    /// Why the model can't be imported, if it uses anything that is unsupported or is too large.
    refusal: Option<Error>,
}

impl OnnxModel {
    /// Opens a model's file, and the files of external data that it names inside its folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = Blob::open(path)
            .map_err(|error| Error::invalid(format!("can't read {}: {error}", path.display())))?;
        let folder = path.parent().unwrap_or(Path::new(""));
        Self::decode(bytes, |location| open_external(folder, location))
    }

    /// Decodes a model that has no external data.
    pub fn from_bytes(bytes: impl Into<Blob>) -> Result<Self> {
        Self::from_parts(bytes.into(), &BTreeMap::new())
    }

    /// Rebuilds a model from its [`bytes`](Self::bytes) and its
    /// [`external_files`](Self::external_files), without the file system.
    pub fn from_parts(bytes: Blob, external_files: &BTreeMap<String, Blob>) -> Result<Self> {
        Self::decode(bytes, |location| {
            external_files.get(location).cloned().ok_or_else(|| {
                Error::invalid(format!(
                    "the model keeps weights in the file `{location}`: load it by its path"
                ))
            })
        })
    }

    fn decode(bytes: Blob, open: impl Fn(&str) -> Result<Blob>) -> Result<Self> {
        let proto = protobuf::decode(&bytes).map_err(|error| Error::invalid(error.to_string()))?;
        let proto: ModelProto = proto.map_err(undecodable)?;
        let (opsets, mut functions) = (proto.opset_import, proto.functions);
        let mut graph = proto.graph.ok_or_else(|| not_onnx("it has no graph"))?;
        let metadata = Metadata {
            producer_name: proto.producer_name,
            domain: proto.domain,
            version: proto.model_version,
            description: proto.doc_string,
            graph_name: graph.name.clone(),
            graph_description: graph.doc_string.clone(),
            custom: proto.metadata_props.into_iter().map(|x| (x.key, x.value)).collect(),
            dimension_names: signature::dimension_names(&graph).collect(),
        };
        order::sort(&mut graph.node);
        let labels =
            if functions.is_empty() { labels::number(&mut graph) } else { BTreeMap::new() };
        let weights = Weights::gather(bytes, &mut graph, &mut functions, &open)?;
        let mut by_name: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for mut function in functions {
            order::sort(&mut function.node);
            by_name.entry(function.name.clone()).or_default().push(function);
        }
        let signature = Signature::of(&graph, labels);
        let mut model =
            Self { graph, opsets, weights, functions: by_name, signature, metadata, refusal: None };
        model.refusal = support::check(&model).and_then(|()| expansion::check(&model)).err();
        Ok(model)
    }

    /// The content of the model's own file.
    pub fn bytes(&self) -> &Blob {
        &self.weights.source
    }

    /// The content of each file of external data, by the name that the model gives it.
    pub fn external_files(&self) -> &BTreeMap<String, Blob> {
        &self.weights.files
    }

    /// The inputs and outputs that the model declares.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// What the file says about itself.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The type and shape of each tensor that the file stores.
    pub fn stored_tensors(&self) -> Vec<NDArrayDescriptor> {
        let mut tensors: Vec<_> = self.graph.initializer.iter().collect();
        for attribute in self.nodes().into_iter().flat_map(|node| &node.attribute) {
            tensors.extend(attribute.t.as_deref());
            tensors.extend(attribute.g.iter().flat_map(|graph| &graph.initializer));
        }
        let constants = tensors.into_iter().filter_map(|x| self.weights.constant(x).ok());
        constants.map(|constant| constant.descriptor()).collect()
    }

    /// How many nodes of each operator the model has, in subgraphs and in functions too.
    pub fn operator_counts(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for node in self.nodes() {
            *counts.entry(node.operator_name()).or_default() += 1;
        }
        counts
    }

    fn nodes(&self) -> Vec<&NodeProto> {
        let (mut all, mut pending) = (Vec::new(), vec![&self.graph.node]);
        pending.extend(self.functions.values().flatten().map(|function| &function.node));
        while let Some(nodes) = pending.pop() {
            all.extend(nodes);
            pending.extend(nodes.iter().flat_map(NodeProto::subgraphs).map(|graph| &graph.node));
        }
        all
    }

    /// Builds the module, whose one function is `main`, or says what it must be told first.
    pub fn import(&self, specialization: &Specialization) -> Result<Imported> {
        match &self.refusal {
            Some(refusal) => Err(refusal.clone()),
            None => import::import(self, specialization),
        }
    }

    /// The model's own function that `node` calls, if it calls one.
    pub(crate) fn function(&self, node: &NodeProto) -> Option<&FunctionProto> {
        self.functions.get(&node.op_type)?.iter().find(|function| {
            canonical_domain(&function.domain) == canonical_domain(&node.domain)
                && function.overload == node.overload
        })
    }
}

fn undecodable(error: prost::DecodeError) -> Error {
    // prost tells the kind of an error only in words.
    match error.to_string() {
        why if why.ends_with("recursion limit reached") => {
            Error::limit(format!("subgraphs nest past the limit of {MAX_SUBGRAPH_DEPTH}"))
        }
        why => not_onnx(&why),
    }
}

fn not_onnx(why: &str) -> Error {
    Error::invalid(format!("not an ONNX model: {why}"))
}

impl std::fmt::Debug for OnnxModel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("OnnxModel").field("signature", &self.signature).finish_non_exhaustive()
    }
}
