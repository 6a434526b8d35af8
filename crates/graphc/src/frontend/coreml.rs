use std::collections::BTreeMap;

use graphc_coreml::{CoreMlModel, DeclaredValue, Signature};
use graphc_ir::{Imported, Module, Result, Specialization};
use graphc_tensor::{Blob, NDArrayDescriptor};

use super::{Files, Foreign, Format};
use crate::FunctionDescriptor;
use crate::descriptor::Parameter;

impl Foreign for CoreMlModel {
    fn format(&self) -> Format {
        Format::CoreMl
    }

    fn files(&self) -> (&Blob, &Files) {
        (self.specification(), self.weight_files())
    }

    fn functions(&self) -> Vec<FunctionDescriptor> {
        let parameter = |DeclaredValue { name, descriptor }: &DeclaredValue| Parameter {
            name: name.clone(),
            scalar_type: descriptor.as_ref().map(NDArrayDescriptor::scalar_type),
            descriptor: descriptor.clone(),
        };
        let describe = |signature: &Signature| FunctionDescriptor {
            listed_outputs: None,
            labels: BTreeMap::new(),
            name: signature.name.clone(),
            inputs: signature.inputs.iter().map(parameter).collect(),
            optional_inputs: Vec::new(),
            outputs: signature.outputs.iter().map(parameter).collect(),
            states: signature.states.iter().map(parameter).collect(),
        };
        self.signatures().iter().map(describe).collect()
    }

    fn operator_counts(&self) -> BTreeMap<String, usize> {
        self.operator_counts()
    }

    fn import(&self, function: &str, specialization: &Specialization) -> Result<Imported> {
        let graph = self.import(function, specialization)?;
        Ok(Imported::Module(Module { functions: vec![(function.into(), graph)] }))
    }
}
