use std::fmt;
use std::sync::Arc;

use graphc_ir::{Builder, Constant, Graph, Module, Op};
use graphc_tensor::Blob;

use crate::frontend::Foreign;
use crate::{CompileOptions, Error, FunctionDescriptor, Metadata, NameKind, Result};

/// Named functions and their weights, before compiling. It is cheap to clone.
///
/// Weights stay in their files until they are compiled. A file that is cut or written before that
/// has ended gives [`Error::SourceChanged`].
#[derive(Clone)]
pub struct Model(Arc<Contents>);

struct Contents {
    source: Source,
    functions: Vec<FunctionDescriptor>,
    options: CompileOptions,
}

pub(crate) enum Source {
    Module(Module),
    /// It is imported anew for each compilation, as the graph may depend on the arguments.
    Foreign(Box<dyn Foreign>),
}

impl Model {
    /// A model of these named functions. Those that are given clones of one
    /// [`Constant`](crate::builder::Constant) share it.
    ///
    /// ```
    /// # use graphc::{Builder, Model, NDArrayDescriptor, ScalarType};
    /// let mut b = Builder::new();
    /// let x = b.input("x", NDArrayDescriptor::new(ScalarType::F32, ["n"]))?;
    /// let y = b.mul(x, x)?;
    /// b.output("y", y)?;
    /// let model = Model::from_builders([("square", b)])?;
    /// assert!(model.descriptor("square")?.output_names().eq(["y"]));
    /// # Ok::<(), graphc::Error>(())
    /// ```
    pub fn from_builders<'a>(
        functions: impl IntoIterator<Item = (&'a str, Builder)>,
    ) -> Result<Self> {
        let mut module = Module::default();
        for (name, builder) in functions {
            if module.functions.iter().any(|(taken, _)| taken == name) {
                return Err(Error::Invalid(format!("two functions are named `{name}`")));
            }
            let graph = builder.finish();
            graphc_ir::verify(&graph)?;
            module.functions.push((name.into(), graph));
        }
        Ok(Self::new(Source::Module(module), CompileOptions::default()))
    }

    /// What each function declares. An ONNX model's only function is `main`.
    pub fn functions(&self) -> &[FunctionDescriptor] {
        &self.0.functions
    }

    /// What the function with this name declares.
    pub fn descriptor(&self, function: &str) -> Result<&FunctionDescriptor> {
        let all = || self.functions().iter();
        let unknown = || Error::unknown(NameKind::Function, function, all().map(|x| x.name()));
        all().find(|descriptor| descriptor.name() == function).ok_or_else(unknown)
    }

    /// What an ONNX model's file says about itself. Other models only name dimensions.
    pub fn metadata(&self) -> Metadata {
        let stated = match &self.0.source {
            Source::Foreign(model) => model.metadata(),
            Source::Module(_) => None,
        };
        stated.unwrap_or_else(|| {
            let inputs = self.functions().iter().flat_map(FunctionDescriptor::sources);
            let sizes = inputs.filter_map(|x| x.descriptor.as_ref()).flat_map(|x| x.shape());
            let names = sizes.filter_map(|size| Some(size.as_symbol()?.name().to_owned()));
            Metadata { dimension_names: names.collect(), ..Metadata::default() }
        })
    }

    /// The options that a `.gcx` file was compiled with, and for any other model the defaults.
    pub fn saved_options(&self) -> &CompileOptions {
        &self.0.options
    }

    pub(crate) fn new(source: Source, options: CompileOptions) -> Self {
        let functions = match &source {
            Source::Module(Module { functions }) => {
                functions.iter().map(|(name, x)| FunctionDescriptor::of_graph(name, x)).collect()
            }
            Source::Foreign(model) => model.functions(),
        };
        Self(Arc::new(Contents { source, functions, options }))
    }

    /// The source, if its files can still be read.
    pub(crate) fn source(&self) -> Result<&Source> {
        let is_stale = match &self.0.source {
            Source::Module(Module { functions }) => {
                let graphs = functions.iter().map(|(_, graph)| graph);
                constants(graphs).any(|constant| constant.data().is_stale())
            }
            Source::Foreign(model) => {
                let (own, weights) = model.files();
                own.is_stale() || weights.values().any(Blob::is_stale)
            }
        };
        if is_stale { Err(Error::SourceChanged) } else { Ok(&self.0.source) }
    }

    /// The outcome of work that looked at weights, unless their files changed meanwhile: the work
    /// may then have [seen zeros](Blob) in their place.
    pub(crate) fn unless_changed<T>(&self, outcome: Result<T>) -> Result<T> {
        self.source().and(outcome)
    }
}

/// The operation of every node of `graphs` and of their bodies.
pub(crate) fn operations<'a>(graphs: impl Iterator<Item = &'a Graph>) -> Vec<&'a Op> {
    let (mut pending, mut operations): (Vec<_>, _) = (graphs.collect(), Vec::new());
    while let Some(graph) = pending.pop() {
        for (_, node) in graph.nodes() {
            operations.push(&node.op);
            pending.extend(node.op.bodies().iter().map(|body| &**body));
        }
    }
    operations
}

pub(crate) fn constants<'a>(
    graphs: impl Iterator<Item = &'a Graph>,
) -> impl Iterator<Item = &'a Constant> {
    operations(graphs).into_iter().filter_map(|op| match op {
        Op::Constant(constant) => Some(constant),
        _ => None,
    })
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("functions", &self.functions()).finish_non_exhaustive()
    }
}
