use std::fmt;
use std::path::Path;
use std::sync::Arc;

use graphc_ir::{Builder, Constant, ErrorKind, Graph, Module, Op, json};
use graphc_tensor::Blob;
use graphc_tensor::file::{FileFault, check_contents, open_file};

use crate::compile::declare;
use crate::frontend::{Files, Foreign, Format};
use crate::{CompileOptions, Error, FunctionDescriptor, NameKind, Program, Result, saved};

const EXTENSIONS: &str = ".onnx, .graph, .json or .gcx, and a package in .mlpackage";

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
    /// Opens a `.onnx`, `.graph`, `.json` or `.gcx` file, or a Core ML `.mlpackage`. The extension,
    /// in either case, decides.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let invalid =
            |cause: &dyn fmt::Display| Error::Invalid(format!("{}: {cause}", path.display()));
        let in_file = |error: graphc_ir::Error| error.at(&path.display().to_string());
        let foreign = |format: Format| format.load(path).map(Source::Foreign).map_err(in_file);
        let source = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("mlpackage" | "mlmodel") => foreign(Format::CoreMl)?,
            Some("mlmodelc") => {
                return Err(invalid(&"a compiled Core ML model is not read; give its .mlpackage"));
            }
            extension => {
                let contents = open_file(path)?;
                let text = || -> Result<_> {
                    contents.keep().map_err(|cause| FileFault::from(cause).at(path))?;
                    decode(&contents).map_err(|cause| invalid(&cause))
                };
                match extension {
                    Some("onnx") => foreign(Format::Onnx)?,
                    Some("graph") => Source::parse(text()?, Some(path))?,
                    Some("json") => Source::Module(json::from_str(text()?).map_err(in_file)?),
                    Some("gcx") => return saved::load_model(path),
                    _ => return Err(invalid(&format!("a model's file ends in {EXTENSIONS}"))),
                }
            }
        };
        Ok(Self::new(source, CompileOptions::default()))
    }

    /// Reads the text form. Its `load` calls read from the current folder.
    pub fn parse(text: &str) -> Result<Self> {
        Ok(Self::new(Source::parse(text, None)?, CompileOptions::default()))
    }

    /// Decodes an ONNX model that has no external data.
    pub fn from_onnx(bytes: Vec<u8>) -> Result<Self> {
        check_contents(&bytes).map_err(|fault| Error::Invalid(fault.to_string()))?;
        let source = Source::Foreign(Format::Onnx.decode(bytes.into(), &Files::new())?);
        Ok(Self::new(source, CompileOptions::default()))
    }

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

    /// What a function declares once options have pinned its dimensions and tied its states.
    pub fn descriptor_with(
        &self,
        function: &str,
        options: &CompileOptions,
    ) -> Result<FunctionDescriptor> {
        Ok(declare(self, &options.clone().only_function(function))?.remove(0).descriptor)
    }

    /// The options that a `.gcx` file was compiled with, and for any other model the defaults.
    pub fn saved_options(&self) -> &CompileOptions {
        &self.0.options
    }

    /// Compiles every function to machine code, and packs the weights.
    ///
    /// Where the graph of an ONNX model depends on its arguments, compiling waits for the first
    /// call.
    pub fn compile(&self, options: &CompileOptions) -> Result<Program> {
        Program::compile(self, options)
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

impl Source {
    pub fn parse(text: &str, file: Option<&Path>) -> Result<Self> {
        graphc_ir::text::parse(text, file).map(Self::Module).map_err(|error| match error.kind {
            ErrorKind::Limit => Error::Limit(error.to_string()),
            _ => Error::Parse { line: error.line, column: error.column, report: error.to_string() },
        })
    }
}

/// The text of a file, or where it stops being UTF-8.
fn decode(contents: &[u8]) -> std::result::Result<&str, String> {
    str::from_utf8(contents).map_err(|cause| {
        let line = contents[..cause.valid_up_to()].split(|&byte| byte == b'\n').count();
        format!("line {line} is not UTF-8 text; save the file as UTF-8")
    })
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
