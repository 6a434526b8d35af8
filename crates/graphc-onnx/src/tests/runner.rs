//! Runs a case with its operands as inputs and as constants, and with fixed and symbolic shapes,
//! in the interpreter and as compiled code.

use std::hash::BuildHasher;
use std::path::Path;
use std::{env, fs};

use graphc::{CompileOptions, Model, NDArray, Program};
use graphc_ir::{Constant, Graph, Imported, RandomKey, Result, Specialization, interpret, verify};
use graphc_tensor::Number;
use prost::Message;
use rustc_hash::FxBuildHasher;

use super::notation::{Case, initializer, value_info};
use crate::OnnxModel;
use crate::proto::ModelProto;

/// How a case's operands reach its model.
#[derive(Clone, Copy, Debug)]
pub struct Form {
    /// How many of them, from the first on, are inputs. The others are initializers.
    pub inputs: usize,
    /// Whether each size of an input but 1 has a symbol of its own, unless its shape is declared.
    pub symbolic: bool,
}

/// The form of most real models: the data has any size, and the rest is constant.
pub const USUAL: Form = Form { inputs: 1, symbolic: true };

/// Executes a graph in the interpreter.
pub fn execute(graph: &Graph, inputs: &[Constant]) -> Result<Vec<Constant>> {
    verify(graph).unwrap();
    let mut inputs = inputs.to_vec();
    if let Some(position) = graph.random_key() {
        inputs.insert(position, RandomKey::new(0, 0).to_constant()?);
    }
    interpret(graph, &inputs)
}

/// Checks a case's results in every form, and that one graph serves all sizes in the usual one.
#[track_caller]
pub fn check(text: &str) {
    check_guarded(text);
    let imported = load(&Case::parse(text).in_form(USUAL)).import(&Specialization::default());
    assert!(matches!(imported, Ok(Imported::Module(_))), "{imported:?} for {text}");
}

/// Checks a case's results in every form, with any guards.
#[track_caller]
pub fn check_guarded(text: &str) {
    let case = Case::parse(text);
    assert!(!case.results.is_empty());
    for (inputs, symbolic) in
        [(0, false), (1, false), (1, true), (usize::MAX, false), (usize::MAX, true)]
    {
        let form = Form { inputs, symbolic };
        match case.run(form) {
            Ok(results) => case.assert_results(&results, &format!("{form:?} of {text}")),
            Err(error) => panic!("{error}, in {form:?} of {text}"),
        }
        match case.run_compiled(form) {
            Ok(results) => case.assert_results(&results, &format!("compiled {form:?} of {text}")),
            Err(error) => panic!("{error}, in compiled {form:?} of {text}"),
        }
    }
}

pub fn options() -> CompileOptions {
    CompileOptions::default().threads(1)
}

/// Compiles `model` once, and makes each call, which has the inputs and then either the results or
/// `!` and a part of the error. Returns how often the program has compiled.
#[track_caller]
pub fn check_calls(model: &str, calls: &[&str]) -> usize {
    let form = Form { inputs: Case::parse(calls[0]).operands.len(), symbolic: true };
    let first = Case::parse(&format!("{}; {model}", calls[0]));
    let program = first.model(form).unwrap().compile(&options()).unwrap();
    for call in calls {
        let (operands, refusal) = call.split_once(" ! ").unwrap_or((call, ""));
        let case = Case::parse(operands);
        match (case.call(&program, form), refusal) {
            (Ok(results), "") => case.assert_results(&results, call),
            (Err(error), part) if !part.is_empty() && error.to_string().contains(part) => {}
            (outcome, _) => panic!("{outcome:?} for {call}"),
        }
    }
    program.compilations()
}

/// The message with which a case fails, when all its operands are inputs of fixed shapes.
#[track_caller]
pub fn refusal(text: &str) -> String {
    Case::parse(text).run(Form { inputs: usize::MAX, symbolic: false }).unwrap_err().to_string()
}

/// If `GRAPHC_ONNX_SEEDS` names a folder, the model is also saved there, for the fuzzer.
pub fn load(model: &ModelProto) -> OnnxModel {
    let bytes = model.encode_to_vec();
    if let Some(folder) = env::var_os("GRAPHC_ONNX_SEEDS") {
        let name = format!("{:x}.onnx", FxBuildHasher.hash_one(&bytes));
        fs::write(Path::new(&folder).join(name), &bytes).unwrap();
    }
    OnnxModel::from_bytes(bytes).unwrap()
}

/// Imports a model, answering its guards from these inputs.
pub fn import(
    model: &OnnxModel,
    inputs: &[(String, Constant)],
    mut known: Specialization,
) -> Result<Graph> {
    loop {
        let guard = match model.import(&known)? {
            Imported::Module(mut module) => return Ok(module.functions.remove(0).1),
            Imported::Guarded(guard) => guard,
        };
        let before = known.clone();
        known.values.extend(inputs.iter().filter(|(name, _)| guard.values.contains(name)).cloned());
        let shapes = inputs.iter().map(|(name, input)| (name.clone(), input.shape().clone()));
        known.shapes.extend(shapes.filter(|_| guard.shapes));
        assert_ne!(known, before, "{guard:?} asks for nothing new");
    }
}

impl Case {
    pub fn in_form(&self, form: Form) -> ModelProto {
        let declare = |(name, array): &(String, Constant)| {
            let sizes = array.shape().dimensions().iter().enumerate().map(|(axis, &size)| {
                if form.symbolic && size != 1 { format!("{name}.{axis}") } else { size.to_string() }
            });
            let declared = self.declared.get(name).filter(|_| form.symbolic).cloned();
            value_info(name, array.scalar_type(), &declared.unwrap_or(sizes.collect()))
        };
        let mut model = self.model.clone();
        let graph = model.graph.as_mut().unwrap();
        graph.input = self.operands.iter().take(form.inputs).map(declare).collect();
        let constants = self.operands.iter().skip(form.inputs);
        graph.initializer = constants.map(|(name, array)| initializer(name, array)).collect();
        graph.output = self.results.iter().map(declare).collect();
        model
    }

    pub fn run(&self, form: Form) -> Result<Vec<Constant>> {
        let inputs = &self.operands[..form.inputs.min(self.operands.len())];
        let graph = import(&load(&self.in_form(form)), inputs, Specialization::default())?;
        execute(&graph, &inputs.iter().map(|(_, input)| input.clone()).collect::<Vec<_>>())
    }

    pub fn model(&self, form: Form) -> graphc::Result<Model> {
        Model::from_onnx(self.in_form(form).encode_to_vec())
    }

    fn run_compiled(&self, form: Form) -> graphc::Result<Vec<Constant>> {
        self.call(&self.model(form)?.compile(&options())?, form)
    }

    /// Runs a program of this form on the case's operands.
    pub fn call(&self, program: &Program, form: Form) -> graphc::Result<Vec<Constant>> {
        let main = program.function("main")?;
        let mut inputs = Vec::new();
        for (name, x) in self.operands.iter().take(form.inputs) {
            inputs.push((name.as_str(), NDArray::from_blob(x.scalar_type(), x.data(), x.shape())?));
        }
        let outputs = main.run(inputs.iter().map(|(name, x)| (*name, x.view())))?;
        let constant = |y: &NDArray| Ok(Constant::new(y.scalar_type(), y.shape(), y.to_blob()?)?);
        outputs.iter().map(|(_, y)| constant(y)).collect()
    }

    /// Floats must agree to four digits, and all else exactly.
    #[track_caller]
    pub fn assert_results(&self, results: &[Constant], context: &str) {
        assert_eq!(results.len(), self.results.len());
        for (got, (name, wanted)) in results.iter().zip(&self.results) {
            assert_eq!(got.descriptor(), wanted.descriptor(), "`{name}` in {context}");
            let agrees = got.numbers().zip(wanted.numbers()).all(|(got, wanted)| {
                let (a, b) = (got.to_f64(), wanted.to_f64());
                let is_close =
                    b.is_finite() && (a - b).abs() <= 1e-4 * b.abs() || a.is_nan() && b.is_nan();
                got == wanted || is_close && matches!(got, Number::Float(_))
            });
            let numbers: Vec<_> = got.numbers().collect();
            assert!(agrees, "`{name}` is {numbers:?} in {context}");
        }
    }
}
