//! Ways to look into a model: its operators, its weights, each stage of compiling it, and what the
//! reference interpreter makes of it.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use graphc_codegen::Listing;
use graphc_ir::{Constant, Graph, Module};
use graphc_passes::Pass;
use graphc_runtime::Catalog;
use graphc_schedule::Rewrite;
use graphc_tensor::{NDArray, NDArrayDescriptor, NDArrayView};
use graphc_text::text::Printed;

use crate::compile::{Declaration, Given, Job, Key, declare, firm_shapes, unanswered};
use crate::context::place_by_name;
use crate::descriptor::plain_positions;
use crate::fit::contradicted;
use crate::model::{Source, constants, operations};
use crate::sequence::Sequence;
use crate::{CompileOptions, Error, Model, NameKind, Outputs, Result};

/// A stage of compiling. The first three dump as lasting `.graph` text; what the others dump may
/// change between releases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// The graph as the frontend built it.
    Import,
    /// With pinned and equal dimensions applied.
    Shapes,
    /// After folding and algebra.
    Simplify,
    /// With the types that are only stored, such as `i4`, as bytes.
    Narrow,
    /// With `f64` accumulators for long running sums and scatters.
    Accumulators,
    /// With Fourier transforms as products, if it is for an object.
    Fourier,
    /// With products of dequantised operands taken in integers, where the CPU gains by that.
    IntegerProducts,
    /// With other forms for the convolutions that would waste most of their work.
    Convolutions,
    /// With denormal weights scaled, where the CPU is slow with them.
    Denormals,
    /// With large convolutions in Winograd's form.
    Winograd,
    /// With a layout for every value.
    Layout,
    /// Grouped into kernels.
    Fuse,
    /// As loop trees, after one of the rewrites that schedule them.
    Rewrite(Rewrite),
    /// As finished loop trees.
    Loops,
    /// The kernel IR.
    Kernels,
    /// Cranelift's IR.
    Clif,
    /// The machine code.
    Asm,
    /// The steps of a run.
    Plan,
}

impl Stage {
    /// The pass that ends this stage, if it is a rewrite of the graph.
    pub(crate) fn pass(self) -> Option<Pass> {
        Some(match self {
            Self::Shapes => Pass::Shapes,
            Self::Simplify => Pass::Simplify,
            Self::Narrow => Pass::Narrow,
            Self::Accumulators => Pass::Accumulators,
            Self::Fourier => Pass::Fourier,
            Self::IntegerProducts => Pass::IntegerProducts,
            Self::Convolutions => Pass::Convolutions,
            Self::Denormals => Pass::Denormals,
            Self::Winograd => Pass::Winograd,
            Self::Layout => Pass::Layout,
            _ => return None,
        })
    }
}

/// A model after some [`Stage`], to display. `{:#}` leaves out the elements of large constants.
#[derive(Debug)]
pub struct Dump(Contents);

#[derive(Debug)]
enum Contents {
    /// The graphs after this stage.
    Graphs(Module, Stage),
    Text(String),
}

/// An ONNX operator that graphc supports.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OnnxOperator {
    /// The domain, which is empty for ONNX's own operators.
    pub domain: &'static str,
    /// The name within the domain.
    pub name: &'static str,
    /// The attributes that are supported, in any opset.
    pub attributes: Vec<&'static str>,
}

/// Every supported ONNX operator, by domain and then by name: none without the feature `onnx`.
pub fn onnx_operators() -> impl Iterator<Item = OnnxOperator> {
    #[cfg(feature = "onnx")]
    return crate::frontend::onnx::operators();
    #[cfg(not(feature = "onnx"))]
    std::iter::empty()
}

/// Every supported Core ML operator and its parameters, by name: none without the feature `coreml`.
pub fn core_ml_operators() -> impl Iterator<Item = (&'static str, Vec<&'static str>)> {
    #[cfg(feature = "coreml")]
    return graphc_coreml::operators();
    #[cfg(not(feature = "coreml"))]
    std::iter::empty()
}

impl Model {
    /// How many nodes of each operator the source has.
    pub fn operator_counts(&self) -> Result<BTreeMap<String, usize>> {
        let module = match self.source()? {
            Source::Module(module) => module,
            Source::Foreign(model) => return Ok(model.operator_counts()),
        };
        let mut counts = BTreeMap::new();
        for op in operations(module.functions.iter().map(|(_, graph)| graph)) {
            *counts.entry(op.name().to_owned()).or_default() += 1;
        }
        Ok(counts)
    }

    /// The type and shape of each array that the model stores.
    pub fn weights(&self) -> Result<Vec<NDArrayDescriptor>> {
        if let Source::Foreign(model) = self.source()?
            && let Some(stored) = model.stored_weights()
        {
            return Ok(stored);
        }
        let options = CompileOptions::default();
        let (graphs, _) = self.import_for(&options, &declare(self, &options)?, &[])?;
        let mut seen = HashSet::new();
        Ok(constants(graphs.iter()).filter(|&x| seen.insert(x)).map(Constant::descriptor).collect())
    }

    /// The model after a stage of compiling. `inputs` are read only where the graph depends on
    /// them. The instruction set need not be one that this CPU has.
    ///
    /// ```
    /// # use graphc::{CompileOptions, Model, Stage};
    /// let model = Model::parse("fn main(x: f32[n]) -> (y) { y = exp(x) }")?;
    /// let dump = model.dump(Stage::Shapes, &CompileOptions::default().dim("n", 4), &[])?;
    /// assert!(dump.to_string().contains("y: f32[4] = exp(x)"));
    /// # Ok::<(), graphc::Error>(())
    /// ```
    pub fn dump(
        &self,
        after: Stage,
        options: &CompileOptions,
        inputs: &[(&str, NDArrayView<'_>)],
    ) -> Result<Dump> {
        let functions = declare(self, options)?;
        let (graphs, key) = self.import_for(options, &functions, inputs)?;
        let job = Job { model: self, options, functions: &functions, key: &key };
        let names = || functions.iter().map(|function| function.descriptor.name.clone());
        let module = |graphs: Vec<Graph>| {
            Contents::Graphs(Module { functions: names().zip(graphs).collect() }, after)
        };
        let text = |parts: Vec<String>| {
            let parts = names().zip(parts).map(|(name, part)| format!("function {name}\n{part}"));
            Contents::Text(parts.collect::<Vec<_>>().join("\n"))
        };
        if after == Stage::Import {
            return Ok(Dump(module(graphs)));
        }
        if let Some(last) = after.pass() {
            return self.unless_changed(Ok(Dump(module(job.run(&graphs, ..=last)?))));
        }
        let fused = job.fuse(&graphs, ..)?;
        let backend = options.backend()?;
        let listing = |kind| graphc_codegen::listing(&fused, &backend, kind).map(Contents::Text);
        let contents = match after {
            Stage::Rewrite(last) => listing(Listing::Loops(last))?,
            Stage::Loops => listing(Listing::Loops(Rewrite::LAST))?,
            Stage::Kernels => listing(Listing::Kernels)?,
            Stage::Clif => listing(Listing::Clif)?,
            Stage::Asm => listing(Listing::Asm)?,
            Stage::Plan => {
                let (artifact, _) = graphc_codegen::compile(&fused, &backend, &Catalog::new())?;
                text(artifact.plans.iter().map(ToString::to_string).collect())
            }
            _ => text(fused.iter().map(ToString::to_string).collect()),
        };
        self.unless_changed(Ok(Dump(contents)))
    }

    /// Runs a function in the reference interpreter, which is slow and shares no pass or backend
    /// with compiled code. `arguments` are the inputs and the states. The result has the outputs,
    /// and then each state's next value under the state's name. Random operators give the numbers
    /// of a program's first run, if a seed makes those repeatable.
    pub fn interpret(
        &self,
        function: &str,
        options: &CompileOptions,
        arguments: &[(&str, NDArrayView<'_>)],
    ) -> Result<Outputs> {
        let options = options.clone().only_function(function);
        let functions = declare(self, &options)?;
        place_by_name(
            functions[0].descriptor.sources(),
            NameKind::Input,
            arguments.iter().cloned(),
        )?;
        let interpret = |options: &CompileOptions, functions: &[Declaration]| {
            let graph = self.import_for(options, functions, arguments)?.0.remove(0);
            self.interpret_graph(&graph, options, arguments)
        };
        match interpret(&options, &functions) {
            // As in a run, shapes that break what the symbolic graph assumes get a graph of their own.
            Err(refusal @ Error::Invalid(_)) if matches!(self.source()?, Source::Foreign(_)) => {
                let pinned =
                    arguments.iter().fold(options, |all, (name, x)| all.shape(name, x.shape()));
                declare(self, &pinned)
                    .and_then(|functions| interpret(&pinned, &functions))
                    .or(Err(refusal))
            }
            outcome => outcome,
        }
    }

    fn interpret_graph(
        &self,
        graph: &Graph,
        options: &CompileOptions,
        arguments: &[(&str, NDArrayView<'_>)],
    ) -> Result<Outputs> {
        let mut constants = Vec::new();
        let (key_position, key) = (graph.random_key(), Sequence::new(options.seed).next_key());
        for (position, graphc_ir::Input { name, .. }) in graph.inputs().iter().enumerate() {
            if Some(position) == key_position {
                constants.push(key.to_constant()?);
                continue;
            }
            let missing = || Error::MissingArgument { kind: NameKind::Input, name: name.clone() };
            let (_, array) = arguments.iter().find(|(own, _)| own == name).ok_or_else(missing)?;
            constants.push(Constant::new(array.scalar_type(), array.shape(), array.to_blob()?)?);
        }
        let results = graphc_ir::interpret(graph, &constants).map_err(Error::from);
        let results = self.unless_changed(results)?;

        let outputs =
            plain_positions(graph).1.into_iter().map(|at| (&graph.outputs()[at].name, at));
        let states = graph.states().iter().map(|x| (&graph.inputs()[x.input].name, x.output));
        let named = outputs.chain(states).map(|(name, position)| {
            let result = &results[position];
            let array = NDArray::from_blob(result.scalar_type(), result.data(), result.shape())?;
            Ok((name.clone(), array.with_name(name)))
        });
        Ok(Outputs(named.collect::<Result<_>>()?))
    }

    /// Imports the functions, answering guards from `arguments`.
    pub(crate) fn import_for(
        &self,
        options: &CompileOptions,
        functions: &[Declaration],
        arguments: &[(&str, NDArrayView<'_>)],
    ) -> Result<(Vec<Graph>, Key)> {
        let find = |name: &str| arguments.iter().find(|(own, _)| *own == name).map(|(_, x)| x);
        let descriptors = || functions.iter().map(|function| &function.descriptor);
        let sources = descriptors().flat_map(|descriptor| descriptor.sources());
        let given: Vec<_> =
            sources.filter_map(|x| Some((x, Given::Array(find(&x.name)?)))).collect();
        let optional = descriptors().flat_map(|descriptor| descriptor.optional_input_names());
        let overridden = optional.filter(|name| find(name).is_some()).map(String::from).collect();
        let split = contradicted(&firm_shapes(&given));
        let mut key = Key { overridden, split, ..Key::default() };
        loop {
            match (Job { model: self, options, functions, key: &key }).import()? {
                Ok(graphs) => return Ok((graphs, key)),
                Err(guard) if key.answer(&guard, &given)? => {}
                Err(guard) => return Err(unanswered(&guard)),
            }
        }
    }
}

impl Dump {
    /// The JSON form, which the stages up to [`Stage::Simplify`] have.
    pub fn to_json(&self) -> Result<String> {
        match &self.0 {
            Contents::Graphs(module, Stage::Import | Stage::Shapes | Stage::Simplify) => {
                Ok(graphc_text::json::to_string(module))
            }
            _ => Err(Error::Unsupported(
                "only the stages `import`, `shapes` and `simplify` have a JSON form".into(),
            )),
        }
    }
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Contents::Graphs(module, _) if f.alternate() => {
                write!(f, "{}", Printed::module(module).eliding_constants())
            }
            Contents::Graphs(module, _) => write!(f, "{}", Printed::module(module)),
            Contents::Text(text) => f.write_str(text),
        }
    }
}
