//! Finds everything in a model that graphc can't run, so that one message can list it all.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use graphc_ir::Result;
use graphc_ir::import::Survey;
use rustc_hash::FxHashMap;

use crate::data_type::{DataType, STRING};
use crate::proto::{Block, Function, Operation, Program, Skipped, Source, ValueType};
use crate::registry::BY_NAME;

/// The opsets whose changes the operators know of: those of iOS 15 to iOS 26.
const OPSETS: RangeInclusive<u32> = 5..=9;

/// The attribute of a program that names the tools which wrote it.
const BUILD_INFO: &str = "buildInfo";

pub(crate) fn check(program: &Program) -> Result<()> {
    let mut walk = Walk::default();
    walk.attributes(&program.attributes, "the program");
    program.functions.values().for_each(|function| walk.function(function));
    walk.survey.verdict()
}

#[derive(Default)]
struct Walk<'a> {
    survey: Survey,
    /// The function's constant strings so far, by name.
    texts: FxHashMap<&'a str, &'a str>,
}

impl<'a> Walk<'a> {
    fn function(&mut self, function: &'a Function) {
        if !function.opset_number().is_some_and(|number| OPSETS.contains(&number)) {
            let (opset, first, last) = (&function.opset, OPSETS.start(), OPSETS.end());
            self.survey.lacks(format!("the opset {opset} (only CoreML{first} to CoreML{last})"));
        }
        self.attributes(&function.attributes, "a function");
        for input in &function.inputs {
            self.value_type(&input.r#type);
            let tensor = input.r#type.content().filter(|tensor| tensor.data_type != STRING);
            if tensor.is_none_or(|tensor| tensor.sizes().is_none()) {
                self.survey
                    .lacks(format!("the input `{}`, which is no array of one rank", input.name));
            }
        }
        self.texts.clear();
        function.body().into_iter().for_each(|body| self.block(body));
    }

    fn block(&mut self, block: &'a Block) {
        self.attributes(&block.attributes, "a block");
        for operation in &block.operations {
            self.texts.extend(operation.named_text());
            self.operation(operation);
            for inner in &operation.blocks {
                self.block(inner);
                if inner.operations.iter().any(|own| own.operator == "write_state") {
                    self.survey.lacks(format!("write_state inside {}", operation.operator));
                }
            }
        }
    }

    fn operation(&mut self, operation: &'a Operation) {
        let name = &*operation.operator;
        let Some(operator) = BY_NAME.get(name) else {
            return self.survey.lacks(format!("the operator {name}"));
        };
        operation.outputs.iter().for_each(|output| self.value_type(&output.r#type));
        for (parameter, sources) in operation.parameters() {
            if operator.parameters.values_of(parameter).is_none() {
                self.survey.lacks(format!("the parameter `{parameter}` of {name}"));
                continue;
            }
            for source in sources {
                let word = match source {
                    Source::Name(name) => self.texts.get(name).copied(),
                    Source::Literal(literal) => {
                        self.value_type(&literal.r#type);
                        literal.text()
                    }
                };
                if let Some(word) = word {
                    self.survey.value((name, operator.parameters), parameter, word);
                }
            }
        }
    }

    fn value_type(&mut self, declared: &ValueType) {
        let Some(tensor) = declared.content() else { return };
        self.attributes(&tensor.attributes, "a tensor's type");
        match DataType::numbered(tensor.data_type) {
            Err(unknown) if tensor.data_type != STRING => self.survey.lacks(unknown.message),
            _ => {}
        }
    }

    fn attributes(&mut self, attributes: &BTreeMap<String, Skipped>, owner: &str) {
        for name in attributes.keys().filter(|name| *name != BUILD_INFO) {
            self.survey.lacks(format!("the attribute `{name}` of {owner}"));
        }
    }
}
