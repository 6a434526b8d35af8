//! Finds everything in a model that graphc can't run, so that one message can list it all.

use graphc_ir::Result;
use graphc_ir::import::Survey;
use graphc_tensor::file::tensor_proto;
use rustc_hash::FxHashSet;

use crate::labels::STRING;
use crate::proto::{
    AttributeProto, AttributeType, FunctionProto, GraphProto, NodeProto, OperatorSetIdProto,
    canonical_domain, opset_version,
};
use crate::{OnnxModel, Operator, registry};

/// The newest version of the default domain whose changes the operators know of.
pub(crate) const NEWEST_OPSET: i64 = 29;

/// The attributes that hold the number of a data type, or 0 for their default.
const TYPE_ATTRIBUTES: &[&str] = &["dtype", "output_datatype", "output_dtype", "to"];

pub(crate) fn check(model: &OnnxModel) -> Result<()> {
    let mut walk =
        Walk { model, survey: Survey::default(), called: FxHashSet::default(), pending: vec![] };
    walk.arguments();
    walk.graph(&model.graph, &model.opsets);
    while let Some(function) = walk.pending.pop() {
        function.node.iter().for_each(|node| walk.node(node, &function.opset_import));
    }
    walk.survey.verdict()
}

struct Walk<'a> {
    model: &'a OnnxModel,
    survey: Survey,
    called: FxHashSet<*const FunctionProto>,
    /// The functions that are called, and not surveyed yet.
    pending: Vec<&'a FunctionProto>,
}

impl<'a> Walk<'a> {
    fn arguments(&mut self) {
        let graph = &self.model.graph;
        for (side, infos) in [("input", &graph.input), ("output", &graph.output)] {
            for info in infos {
                match info.tensor_type() {
                    Some(declared) if declared.elem_type == STRING => self
                        .survey
                        .lacks(format!("the {side} `{}`, which holds strings", info.name)),
                    Some(declared) => self.data_type(declared.elem_type),
                    None if info.r#type.is_none() => {}
                    None => {
                        self.survey.lacks(format!("the {side} `{}`, which is no tensor", info.name))
                    }
                }
            }
        }
    }

    fn graph(&mut self, graph: &'a GraphProto, opsets: &[OperatorSetIdProto]) {
        if !graph.sparse_initializer.is_empty() {
            self.survey.lacks("sparse initializers".into());
        }
        graph.initializer.iter().for_each(|tensor| self.data_type(tensor.data_type));
        graph.node.iter().for_each(|node| self.node(node, opsets));
    }

    fn node(&mut self, node: &'a NodeProto, opsets: &[OperatorSetIdProto]) {
        node.subgraphs().for_each(|graph| self.graph(graph, opsets));
        if let Some(function) = self.model.function(node) {
            if self.called.insert(function) {
                self.pending.push(function);
            }
            return;
        }
        let domain = canonical_domain(&node.domain);
        let Some(operator) = registry::find(domain, &node.op_type) else {
            return self.survey.lacks(format!("the operator {}", node.operator_name()));
        };
        let version = opset_version(opsets, domain);
        if let Some(version) = version.filter(|&v| domain.is_empty() && v > NEWEST_OPSET) {
            self.survey.lacks(format!("opset {version} (the newest known is {NEWEST_OPSET})"));
        }
        for attribute in &node.attribute {
            if operator.attributes().any(|known| known == attribute.name) {
                self.attribute_types(attribute);
                self.attribute_values(operator, attribute);
            } else {
                self.survey
                    .lacks(format!("the attribute `{}` of {}", attribute.name, node.op_type));
            }
        }
    }

    fn attribute_types(&mut self, attribute: &AttributeProto) {
        if let Some(tensor) = &attribute.t {
            self.data_type(tensor.data_type);
        } else if TYPE_ATTRIBUTES.contains(&attribute.name.as_str()) {
            self.data_type(i32::try_from(attribute.i).unwrap_or(i32::MAX));
        }
    }

    /// An empty word is left for the operator's function to judge.
    fn attribute_values(&mut self, operator: &Operator, attribute: &AttributeProto) {
        let words = attribute.strings.iter().chain([&attribute.s]).filter(|word| !word.is_empty());
        let is_number =
            attribute.kind == AttributeType::Int as i32 && attribute.ref_attr_name.is_empty();
        let number = is_number.then(|| attribute.i.to_string());
        for value in words.chain(&number) {
            self.survey.value((operator, operator.attributes), &attribute.name, value);
        }
    }

    fn data_type(&mut self, number: i32) {
        if number != 0 && tensor_proto::scalar_type(number).is_err() {
            self.survey.lacks(format!("the data type {}", tensor_proto::foreign_type_name(number)));
        }
    }
}
