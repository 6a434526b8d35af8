//! From a model and options to machine code: import, the passes in order, and the backend.

mod declaration;
mod guard;
mod interface;
mod sizing;

use std::collections::BTreeMap;
use std::ops::RangeBounds;
use std::sync::Arc;

use graphc_ir::{Graph, Guard, Imported, Module};
use graphc_passes::{ArgumentLayouts, Packings, Pass, Settings};
use graphc_runtime::{Catalog, Executable, Plan, Pool};
use graphc_schedule::fuse;
use graphc_schedule::fused::Fused;

pub(crate) use declaration::{Declaration, declare};
pub(crate) use guard::{Given, Key, VariantCache, firm_shapes, unanswered};
pub(crate) use interface::{Interface, Port};
pub(crate) use sizing::{Growth, PerAxis, PortSizes, Sizing, SymbolicAxis};

use crate::descriptor::Parameter;
use crate::model::Source;
use crate::{CompileOptions, Error, Model, NameKind, Result};

/// One function, compiled for all arguments or for those that match its key.
pub(crate) struct Variant {
    pub executable: Arc<Executable>,
    /// Which of the executable's plans it runs.
    pub index: usize,
    pub interface: Interface,
    pub sizing: Sizing,
    pub key: Key,
    /// How it and the variants before it have packed their weights.
    pub packings: Packings,
}

impl Variant {
    pub fn new(executable: &Arc<Executable>, index: usize, interface: Interface) -> Self {
        let sizing = Sizing::new(&executable.artifact().plans[index], &interface);
        let (key, packings) = Default::default();
        Self { executable: executable.clone(), index, interface, sizing, key, packings }
    }

    #[inline]
    pub fn plan(&self) -> &Plan {
        &self.executable.artifact().plans[self.index]
    }
}

/// One compilation of some of a model's functions.
pub(crate) struct Job<'a> {
    pub model: &'a Model,
    pub options: &'a CompileOptions,
    pub functions: &'a [Declaration],
    pub key: &'a Key,
}

/// A graph for each function, or what must be known of the arguments first.
pub(crate) type Graphs = std::result::Result<Vec<Graph>, Guard>;

impl Job<'_> {
    /// The graphs as the source has them, with the extra outputs and states of the options.
    pub fn import(&self) -> Result<Graphs> {
        self.model.unless_changed(self.import_graphs())
    }

    fn import_graphs(&self) -> Result<Graphs> {
        let mut module = match self.model.source()? {
            Source::Module(module) => module.clone(),
            Source::Foreign(model) => {
                let mut module = Module::default();
                for function in self.functions {
                    let specialization = self.key.specialization(self.options, function)?;
                    match model.import(&function.descriptor.name, &specialization)? {
                        Imported::Module(own) => module.functions.extend(own.functions),
                        Imported::Guarded(guard) => return Ok(Err(guard)),
                    }
                }
                module
            }
        };
        self.options.extra_outputs.iter().try_for_each(|name| add_output(&mut module, name))?;
        let wanted = module.functions.into_iter().filter(|(name, _)| self.options.wants(name));
        let finished = |((_, graph), function)| {
            Ok(graphc_passes::last_rows(tie_states(graph, function)?, &self.options.last_rows)?)
        };
        wanted.zip(self.functions).map(finished).collect::<Result<_>>().map(Ok)
    }

    /// Compiles what [`import`](Self::import) gave, with the weights of the function's `other`
    /// variants where they serve.
    pub fn compile(
        &self,
        graphs: Vec<Graph>,
        others: &[Arc<Variant>],
        pool: &Pool,
    ) -> Result<Vec<Variant>> {
        self.model.unless_changed(self.compile_graphs(graphs, others, pool))
    }

    fn compile_graphs(
        &self,
        graphs: Vec<Graph>,
        others: &[Arc<Variant>],
        pool: &Pool,
    ) -> Result<Vec<Variant>> {
        let simple = self.run(&graphs, ..=Pass::Simplify)?;
        drop(graphs);
        let (mut existing, mut earlier) = (Catalog::new(), Packings::default());
        for other in others {
            existing.extend(other.executable.catalog().clone());
            earlier.extend(&other.packings);
        }
        let (mut fused, mut packings) = (Vec::new(), Vec::new());
        for (graph, function) in simple.iter().zip(self.functions) {
            let settings =
                Settings { packings: earlier.clone().into(), ..self.settings(function)? };
            fused.push(fuse(graphc_passes::run(graph, Pass::Narrow.., &settings)?));
            packings.push(settings.packings.into_inner());
        }
        let (artifact, setup) =
            graphc_codegen::compile(&fused, &self.options.backend()?, &existing)?;
        drop(fused);
        let plans = simple.into_iter().zip(&artifact.plans);
        let interfaces = plans.map(|(graph, plan)| Interface::new(&graph, plan, self.key));
        let interfaces = interfaces.collect::<Result<Vec<_>>>()?;
        self.options.isa.check()?;
        // SAFETY: both are from one compilation, for instructions that this CPU has.
        let executable = unsafe { Executable::set_up(artifact, &setup, pool) };
        let executable = Arc::new(executable.map_err(Error::of_runtime)?);
        if self.options.perf_map {
            executable.write_perf_map().map_err(Error::of_runtime)?;
        }
        let variant = |(index, (interface, packings))| Variant {
            key: self.key.clone(),
            packings,
            ..Variant::new(&executable, index, interface)
        };
        Ok(interfaces.into_iter().zip(packings).enumerate().map(variant).collect())
    }

    /// Runs a range of the passes on each function's graph.
    pub fn run(
        &self,
        graphs: &[Graph],
        passes: impl RangeBounds<Pass> + Clone,
    ) -> Result<Vec<Graph>> {
        let run = |(graph, function)| {
            Ok(graphc_passes::run(graph, passes.clone(), &self.settings(function)?)?)
        };
        graphs.iter().zip(self.functions).map(run).collect()
    }

    /// Runs a range of the passes that ends with the last, and fuses the graphs.
    pub fn fuse(
        &self,
        graphs: &[Graph],
        passes: impl RangeBounds<Pass> + Clone,
    ) -> Result<Vec<Fused>> {
        Ok(self.run(graphs, passes)?.into_iter().map(fuse).collect())
    }

    fn settings(&self, function: &Declaration) -> Result<Settings> {
        // A guarded variant chooses no layout: the caller is told of its arguments before it exists.
        let (options, is_general) = (self.options, *self.key == Key::default());
        Ok(Settings {
            target: options.backend()?.target,
            dims: function.dims.clone(),
            layouts: ArgumentLayouts {
                named: options.layouts.clone(),
                chooses_inputs: is_general && !options.row_major_inputs,
                chooses_outputs: is_general && options.preferred_output_layouts,
            },
            packings: Default::default(),
            watch_non_finite: options.watch_non_finite,
            flush_denormals: options.flush_denormals,
            direct_convolutions: options.direct_convolutions,
            expands_fourier: options.ahead_of_time.is_some(),
        })
    }
}

fn tie_states(mut graph: Graph, function: &Declaration) -> Result<Graph> {
    let outputs: BTreeMap<_, _> =
        function.states.iter().map(|(output, input)| (input, output)).collect();
    for Parameter { name, .. } in &function.descriptor.states {
        let output = graph.outputs().iter().position(|x| outputs.get(name) == Some(&&x.name));
        let input = graph.inputs().iter().position(|x| x.name == *name);
        if let (Some(input), Some(output)) = (input, output) {
            graph.add_state(graphc_ir::State { input, output })?;
        }
    }
    Ok(graph)
}

fn add_output(module: &mut Module, name: &str) -> Result<()> {
    let has_output = |graph: &Graph| graph.outputs().iter().any(|output| output.name == name);
    for (_, graph) in module.functions.iter_mut().filter(|(_, graph)| !has_output(graph)) {
        if let Some(&value) = graph.names().get(name) {
            graph.add_output(name, value);
        }
    }
    let graphs = || module.functions.iter().map(|(_, graph)| graph);
    let known = graphs().flat_map(|graph| graph.names().keys().map(String::as_str));
    match graphs().any(has_output) {
        true => Ok(()),
        false => Err(Error::unknown(NameKind::Value, name, known)),
    }
}
