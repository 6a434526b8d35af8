use std::collections::BTreeMap;

use graphc_ir::import::Metadata;
use graphc_ir::{Imported, Result, Specialization};
use graphc_onnx::{DeclaredValue, OnnxModel};
use graphc_tensor::{Blob, NDArrayDescriptor};

use super::{Files, Foreign, Format};
use crate::descriptor::Parameter;
use crate::{FunctionDescriptor, OnnxOperator};

impl Foreign for OnnxModel {
    fn format(&self) -> Format {
        Format::Onnx
    }

    fn files(&self) -> (&Blob, &Files) {
        (self.bytes(), self.external_files())
    }

    fn functions(&self) -> Vec<FunctionDescriptor> {
        let parameter = |value: &DeclaredValue| Parameter {
            name: value.name.clone(),
            scalar_type: value.scalar_type,
            descriptor: value.descriptor(),
        };
        let signature = self.signature();
        let inputs = |optional| signature.inputs.iter().filter(move |x| x.has_default == optional);
        vec![FunctionDescriptor {
            name: "main".into(),
            inputs: inputs(false).map(parameter).collect(),
            optional_inputs: inputs(true).map(parameter).collect(),
            outputs: signature.outputs.iter().map(parameter).collect(),
            states: Vec::new(),
            labels: signature.labels.clone(),
            listed_outputs: (signature.listed_outputs.len() > signature.outputs.len())
                .then(|| signature.listed_outputs.clone()),
        }]
    }

    fn operator_counts(&self) -> BTreeMap<String, usize> {
        self.operator_counts()
    }

    fn metadata(&self) -> Option<Metadata> {
        Some(self.metadata().clone())
    }

    fn stored_weights(&self) -> Option<Vec<NDArrayDescriptor>> {
        Some(self.stored_tensors())
    }

    fn import(&self, _: &str, specialization: &Specialization) -> Result<Imported> {
        self.import(specialization)
    }
}

pub(crate) fn operators() -> impl Iterator<Item = OnnxOperator> {
    graphc_onnx::operators().map(|operator| OnnxOperator {
        domain: operator.domain(),
        name: operator.name(),
        attributes: operator.attributes().collect(),
    })
}
