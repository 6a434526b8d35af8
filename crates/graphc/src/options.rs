use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZero;
use std::ops::RangeInclusive;

use graphc_codegen::Platform;
use graphc_tensor::{Layout, Shape};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The most threads that one program uses.
const MAX_THREADS: usize = 1024;

/// The vector instructions to compile for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Isa {
    /// The best that this CPU has.
    #[default]
    Native,
    /// x86-64 with AVX-512.
    Avx512,
    /// x86-64 with AVX2.
    Avx2,
    /// Cranelift alone, with 128-bit vectors, on any CPU.
    Portable,
}

impl Isa {
    /// Whether this CPU can run such code.
    pub fn is_supported(self) -> bool {
        graphc_codegen::supports(self.resolve())
    }

    pub(crate) fn resolve(self) -> graphc_schedule::Isa {
        match self {
            Self::Native => graphc_codegen::native_isa(),
            Self::Avx512 => graphc_schedule::Isa::Avx512,
            Self::Avx2 => graphc_schedule::Isa::Avx2,
            Self::Portable => graphc_schedule::Isa::Portable,
        }
    }

    pub(crate) fn check(self) -> Result<()> {
        let refusal = || Error::Unsupported(format!("this CPU can't run {self:?} code"));
        self.is_supported().then_some(()).ok_or_else(refusal)
    }
}

/// How precise the operands of `f32` matrix products and convolutions must be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Precision {
    /// As the model says.
    #[default]
    F32,
    /// They may be rounded to `bf16`, a relative error of up to 2⁻⁸ in each, and denormals taken as
    /// zero. Sums and all other nodes stay `f32`. Only a CPU with AVX-512 BF16 does so.
    Bf16,
}

/// How to compile a [`Model`](crate::Model).
///
/// A name applies to every function that has it, and is an error if none does. A saved program
/// keeps all options but the threads, the instruction set and the perf map.
///
/// ```
/// # use graphc::{CompileOptions, Model};
/// let model = Model::parse("fn main(x: f32[batch, seq]) -> (y) { y = softmax(x) }")?;
/// let options = CompileOptions::default().threads(1).dim("batch", 4).dim_bounds("seq", 1..=512);
/// let main = model.compile(&options)?.function("main")?;
/// assert_eq!(main.descriptor().output_descriptor("y").unwrap().to_string(), "f32[4, seq]");
/// # Ok::<(), graphc::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[must_use]
pub struct CompileOptions {
    #[serde(skip)]
    pub(crate) threads: usize,
    #[serde(skip)]
    pub(crate) isa: Isa,
    #[serde(skip)]
    pub(crate) perf_map: bool,
    /// The machines that the code is for, unless it runs in this process.
    #[serde(skip)]
    pub(crate) ahead_of_time: Option<Machines>,
    pub(crate) function: Option<String>,
    /// The least and the greatest size of each.
    pub(crate) dims: BTreeMap<String, (usize, usize)>,
    pub(crate) shapes: BTreeMap<String, Shape>,
    pub(crate) layouts: BTreeMap<String, Layout>,
    pub(crate) row_major_inputs: bool,
    pub(crate) preferred_output_layouts: bool,
    /// The input that each output replaces.
    pub(crate) states: BTreeMap<String, String>,
    pub(crate) required_inputs: BTreeSet<String>,
    pub(crate) extra_outputs: Vec<String>,
    pub(crate) last_rows: BTreeSet<String>,
    pub(crate) precision: Precision,
    pub(crate) direct_convolutions: bool,
    pub(crate) flush_denormals: bool,
    pub(crate) watch_non_finite: bool,
    pub(crate) seed: Option<u64>,
}

/// What is said of the machines that will run an object, beside their instruction set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Machines {
    triple: Option<String>,
    features: Vec<String>,
}

impl CompileOptions {
    /// The threads that share a large kernel, counting the caller. The default, 0, is as many as
    /// the process's affinity and its container allow. Results don't depend on it.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// The instruction set.
    pub fn isa(self, isa: Isa) -> Self {
        Self { isa, ..self }
    }

    /// The system and the architecture of an [object](crate::Model::compile_object) or a
    /// [dump](crate::Model::dump), as a triple such as `aarch64-apple-darwin`. For x86-64,
    /// [`Isa::Native`] then stands for AVX2.
    pub fn target(mut self, triple: &str) -> Self {
        self.ahead_of_time.get_or_insert_default().triple = Some(triple.into());
        self
    }

    /// Lets an object or a dump use more instructions: `avxvnni` with AVX2, `avx512vnni` and
    /// `avx512bf16` with AVX-512, and `dotprod` and `i8mm` on AArch64.
    pub fn cpu_feature(mut self, name: &str) -> Self {
        self.ahead_of_time.get_or_insert_default().features.push(name.into());
        self
    }

    /// Trades accuracy for speed, if it is not [`Precision::F32`].
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Whether every convolution is summed directly. By default a large 3×3 or one-dimensional one
    /// takes Winograd's form on the images for which that is accurate. It is quicker, but rounds
    /// about ten times more, and its weights are kept in both forms.
    pub fn direct_convolutions(self, direct_convolutions: bool) -> Self {
        Self { direct_convolutions, ..self }
    }

    /// Compiles this function alone.
    pub fn only_function(self, name: &str) -> Self {
        Self { function: Some(name.into()), ..self }
    }

    /// Pins a named dimension to one size.
    pub fn dim(self, name: &str, size: usize) -> Self {
        self.dim_bounds(name, size..=size)
    }

    /// Keeps a named dimension within bounds. A growing state takes its capacity from them.
    pub fn dim_bounds(mut self, name: &str, sizes: RangeInclusive<usize>) -> Self {
        self.dims.insert(name.into(), sizes.into_inner());
        self
    }

    /// Pins every dimension of an input or a state.
    pub fn shape(mut self, name: &str, shape: impl Into<Shape>) -> Self {
        self.shapes.insert(name.into(), shape.into());
        self
    }

    /// Makes `layout` the one in which an input or an output needs no copy.
    pub fn layout(mut self, name: &str, layout: Layout) -> Self {
        self.layouts.insert(name.into(), layout);
        self
    }

    /// Whether inputs are row-major. By default the compiler chooses their layouts.
    pub fn row_major_inputs(self, row_major_inputs: bool) -> Self {
        Self { row_major_inputs, ..self }
    }

    /// Whether the compiler chooses the outputs' layouts. By default they are row-major.
    pub fn preferred_output_layouts(self, preferred_output_layouts: bool) -> Self {
        Self { preferred_output_layouts, ..self }
    }

    /// Turns an input and the output that replaces it after each run into one state, which has the
    /// input's name. A `*` in both names stands for the same text, so
    /// `state("present.*", "past_key_values.*")` ties all caches of a language model.
    pub fn state(mut self, output: &str, input: &str) -> Self {
        self.states.insert(output.into(), input.into());
        self
    }

    /// Turns an [optional input](crate::FunctionDescriptor::optional_input_names) into an ordinary
    /// one, so that it has a position.
    pub fn require_input(mut self, name: &str) -> Self {
        self.required_inputs.insert(name.into());
        self
    }

    /// Makes a named inner value one more output, after the model's own.
    pub fn extra_output(mut self, name: &str) -> Self {
        self.extra_outputs.push(name.into());
        self
    }

    /// Keeps only the last position of an output's last axis but one, such as a language model's
    /// logits for the last token. A product that gives the output then computes no other row.
    pub fn last_row(mut self, output: &str) -> Self {
        self.last_rows.insert(output.into());
        self
    }

    /// Whether kernels take denormal numbers as zero. The thread's own mode is restored.
    pub fn flush_denormals(self, flush_denormals: bool) -> Self {
        Self { flush_denormals, ..self }
    }

    /// Whether a run fails at, and names, the first node that yields NaN or infinity. It is slow.
    pub fn watch_non_finite(self, watch_non_finite: bool) -> Self {
        Self { watch_non_finite, ..self }
    }

    /// Makes random operators give the same sequence of runs in every process, for any number of
    /// threads. By default only a node with a seed of its own does, and that one ignores this.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Whether compiling appends the kernels' names to `/tmp/perf-PID.map`, where Linux's `perf`
    /// looks for them. The file outlives the process.
    pub fn perf_map(self, perf_map: bool) -> Self {
        Self { perf_map, ..self }
    }

    pub(crate) fn backend(&self) -> Result<graphc_codegen::Options> {
        let platform = match &self.ahead_of_time {
            None => Platform::host(self.isa.resolve()),
            Some(Machines { triple, features }) => {
                let isa = (self.isa != Isa::Native).then(|| self.isa.resolve());
                Platform::named(triple.as_deref(), isa, features)?
            }
        };
        Ok(graphc_codegen::Options {
            target: platform.target(self.precision == Precision::Bf16),
            platform,
            flush_denormals: self.flush_denormals,
            threads: thread_count(self.threads),
        })
    }

    pub(crate) fn wants(&self, function: &str) -> bool {
        self.function.as_ref().is_none_or(|only| only == function)
    }
}

/// The number of threads that a request for `threads` comes to.
pub(crate) fn thread_count(threads: usize) -> usize {
    let available = || std::thread::available_parallelism().map_or(1, NonZero::get);
    NonZero::new(threads).map_or_else(available, NonZero::get).min(MAX_THREADS)
}
