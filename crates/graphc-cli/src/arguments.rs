//! The commands and their flags. The comments here are the text of `--help`.

use std::num::NonZero;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, ValueEnum};
use graphc::{CompileOptions, Isa, Precision, Rewrite, Stage};

const PRECISIONS: &[(&str, Precision)] = &[("f32", Precision::F32), ("bf16", Precision::Bf16)];

const ISAS: &[(&str, Isa)] = &[
    ("native", Isa::Native),
    ("avx512", Isa::Avx512),
    ("avx2", Isa::Avx2),
    ("portable", Isa::Portable),
];

const STAGES: &[(&str, Stage)] = &[
    ("import", Stage::Import),
    ("shapes", Stage::Shapes),
    ("simplify", Stage::Simplify),
    ("narrow", Stage::Narrow),
    ("accumulators", Stage::Accumulators),
    ("fourier", Stage::Fourier),
    ("integer-products", Stage::IntegerProducts),
    ("convolutions", Stage::Convolutions),
    ("denormals", Stage::Denormals),
    ("winograd", Stage::Winograd),
    ("layout", Stage::Layout),
    ("fuse", Stage::Fuse),
    ("row-blocks", Stage::Rewrite(Rewrite::RowBlocks)),
    ("stage-operand", Stage::Rewrite(Rewrite::StageOperand)),
    ("block-products", Stage::Rewrite(Rewrite::BlockProducts)),
    ("straighten", Stage::Rewrite(Rewrite::Straighten)),
    ("decode-panels", Stage::Rewrite(Rewrite::DecodePanels)),
    ("stream-rows", Stage::Rewrite(Rewrite::StreamRows)),
    ("versions", Stage::Rewrite(Rewrite::Versions)),
    ("tile", Stage::Rewrite(Rewrite::Tile)),
    ("block-sums", Stage::Rewrite(Rewrite::BlockSums)),
    ("parallelize", Stage::Rewrite(Rewrite::Parallelize)),
    ("loops", Stage::Loops),
    ("kernels", Stage::Kernels),
    ("clif", Stage::Clif),
    ("asm", Stage::Asm),
    ("plan", Stage::Plan),
];

/// The flags that stored machine code can't follow.
const COMPILE_FLAGS: [&str; 9] = [
    "isa",
    "precision",
    "direct_convolutions",
    "dim",
    "state",
    "extra_output",
    "last_row",
    "flush_denormals",
    "watch",
];

/// A tensor graph compiler for CPUs
#[derive(Parser)]
#[command(name = "graphc", version)]
#[command(after_help = "Example:\n  graphc run model.onnx --inputs in.npz")]
pub enum Command {
    /// Compile a model and run it
    #[command(after_help = "Example:\n  graphc run model.onnx --inputs in.npz --outputs out.npz")]
    Run(Run),
    /// Time repeated runs
    #[command(after_help = "Example:\n  graphc bench model.onnx --dim batch=8 --seconds 2")]
    Bench(Timing),
    /// Time each kernel, against this machine's peak speeds
    #[command(after_help = "Example:\n  graphc profile model.onnx --inputs in.npz --html out.html")]
    Profile(Profile),
    /// Save a compiled program, which every command takes as MODEL, or an object file to link
    #[command(after_help = "Example:\n  graphc compile model.onnx --dim seq=1..512 -o model.gcx")]
    Compile(Compile),
    /// Show a model's functions, operators and weights
    #[command(after_help = "Example:\n  graphc inspect model.onnx")]
    Inspect(Inspect),
    /// Print the IR after a stage of compiling
    #[command(after_help = "Example:\n  graphc dump model.onnx --after simplify --brief")]
    Dump(Dump),
    /// Say why neighbouring nodes were not fused
    #[command(after_help = "Example:\n  graphc explain model.onnx --node attention")]
    Explain(Explain),
    /// Compare compiled results with the interpreter's, or with expected ones
    #[command(
        after_help = "Example:\n  graphc check model.onnx --inputs in.npz --expected out.npz"
    )]
    Check(Check),
    /// List the supported ONNX and Core ML operators
    #[command(after_help = "Example:\n  graphc ops")]
    Ops,
    /// Print a script with which a shell completes commands and flags
    #[command(after_help = "Example:\n  source <(graphc completions bash)")]
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub call: Call,
    /// Write the outputs and states to an .npz or .safetensors file, or to a folder (a new one
    /// ends in /), instead of printing them
    #[arg(long, value_name = "PATH")]
    pub outputs: Option<PathBuf>,
    /// Run this many times on the same inputs, carrying the states along
    #[arg(long, value_name = "N", default_value = "1")]
    pub steps: NonZero<usize>,
}

#[derive(Args)]
pub struct Timing {
    #[command(flatten)]
    pub call: Call,
    /// How long to repeat the run
    #[arg(long, value_name = "S", default_value = "1", value_parser = seconds)]
    pub seconds: Duration,
    /// Print one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Profile {
    #[command(flatten)]
    pub timing: Timing,
    /// Also write a page with a roofline plot and the fused graph
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

#[derive(Args)]
pub struct Compile {
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub inputs: Inputs,
    /// The file to write: a program (.gcx), or an object (.o or .obj) with its header beside it
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    #[command(flatten)]
    pub machines: Machines,
    /// What the names of an object's functions start with [default: the file's stem]
    #[arg(long, value_name = "PREFIX")]
    pub name: Option<String>,
}

/// The machines that an object is for.
#[derive(Args)]
pub struct Machines {
    /// The system to compile an object for, such as aarch64-apple-darwin [default: this one]
    #[arg(long, value_name = "TRIPLE")]
    pub target: Option<String>,
    /// Instructions that it may use too: avxvnni, avx512vnni, avx512bf16, dotprod, i8mm
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub features: Vec<String>,
}

impl Machines {
    pub fn apply(&self, options: CompileOptions) -> CompileOptions {
        let options = self.target.iter().fold(options, |options, triple| options.target(triple));
        self.features.iter().fold(options, |options, name| options.cpu_feature(name))
    }
}

#[derive(Args)]
pub struct Inspect {
    /// A .onnx, .graph, .json or .gcx file, or an .mlpackage
    pub model: PathBuf,
}

#[derive(Args)]
pub struct Dump {
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub inputs: Inputs,
    #[command(flatten)]
    pub machines: Machines,
    /// The last stage to run; for JSON, by default import
    #[arg(long, value_name = "STAGE", default_value = "fuse", default_value_if("format", "json", "import"), value_parser = one_of(STAGES))]
    pub after: Stage,
    /// Leave out the elements of large constants
    #[arg(long)]
    pub brief: bool,
    /// The form to print in
    #[arg(long, value_enum, default_value = "text")]
    pub format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// The stage's own text
    Text,
    /// The JSON form, of a stage up to simplify
    Json,
    /// A drawing for Graphviz, of a stage up to fuse
    Dot,
}

#[derive(Args)]
pub struct Explain {
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub inputs: Inputs,
    /// Show only the nodes whose description has this text in it
    #[arg(long, value_name = "TEXT")]
    pub node: Option<String>,
}

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    pub call: Call,
    /// Compare with the arrays in this file or folder, instead of the interpreter's
    #[arg(long, value_name = "PATH")]
    pub expected: Option<PathBuf>,
    /// The largest error of a float, as a share of its array's largest magnitude [default: 1e-4,
    /// 1e-10 for f64, 2e-2 below 32 bits]
    #[arg(long, value_name = "SHARE")]
    pub tolerance: Option<f64>,
}

/// A model and the inputs to run it on.
#[derive(Args)]
pub struct Call {
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub inputs: Inputs,
    /// Run the machine code that a .gcx file stores, instead of compiling it again
    #[arg(long, conflicts_with_all = COMPILE_FLAGS)]
    pub trust: bool,
    /// Name the kernels for Linux's perf, in /tmp/perf-PID.map
    #[arg(long, conflicts_with = "trust")]
    pub perf_map: bool,
    /// Fail if one run of the model takes longer than this many seconds
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub timeout: Option<Duration>,
}

#[derive(Args)]
pub struct Inputs {
    /// An .npz or .safetensors file, by name, or a folder of input_0.pb and on, by position
    #[arg(long, value_name = "PATH")]
    pub inputs: Option<PathBuf>,
    /// One input or state from a .npy or .pb file
    #[arg(long, value_name = "NAME=FILE", value_parser = pair::<PathBuf>)]
    pub input: Vec<(String, PathBuf)>,
    /// Leave dimensions symbolic, instead of pinning them to the inputs' shapes
    #[arg(long)]
    pub dynamic: bool,
}

/// A model and how to compile it.
#[derive(Args)]
pub struct Source {
    /// A .onnx, .graph, .json or .gcx file, or an .mlpackage
    pub model: PathBuf,
    /// The function to use [default: main, or the only one]
    #[arg(long, value_name = "NAME")]
    pub function: Option<String>,
    /// Pin a dimension to N, or bound it with LEAST..MOST, both included
    #[arg(long, value_name = "NAME=N", value_parser = dim)]
    pub dim: Vec<(String, RangeInclusive<usize>)>,
    /// The threads to use [default: as many as the process may]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZero<usize>>,
    /// The vector instructions; portable is Cranelift alone [default: native]
    #[arg(long, value_parser = one_of(ISAS))]
    pub isa: Option<Isa>,
    /// The precision of the operands of matrix products and convolutions [default: f32]
    #[arg(long, value_parser = one_of(PRECISIONS))]
    pub precision: Option<Precision>,
    /// Make a state of an input and the output that replaces it after each run; a * in both
    /// names stands for the same text
    #[arg(long, value_name = "OUTPUT=INPUT", value_parser = pair::<String>)]
    pub state: Vec<(String, String)>,
    /// Make a named inner value one more output
    #[arg(long, value_name = "NAME")]
    pub extra_output: Vec<String>,
    /// Compute only the last position of this output's last axis but one
    #[arg(long, value_name = "OUTPUT")]
    pub last_row: Vec<String>,
    /// Sum every convolution directly, never in Winograd's form
    #[arg(long)]
    pub direct_convolutions: bool,
    /// Take denormal numbers as zero
    #[arg(long)]
    pub flush_denormals: bool,
    /// Fail at the first node that yields NaN or infinity
    #[arg(long)]
    pub watch: bool,
    /// Make random operators repeatable [default: new numbers in every process]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

impl Source {
    /// The flags, on top of the options that a program was saved with.
    pub fn options(&self, saved: &CompileOptions) -> CompileOptions {
        let mut options = saved.clone().row_major_inputs(true).preferred_output_layouts(false);
        options = options.threads(self.thread_count()).isa(self.isa.unwrap_or_default());
        for (name, sizes) in &self.dim {
            options = options.dim_bounds(name, sizes.clone());
        }
        for (output, input) in &self.state {
            options = options.state(output, input);
        }
        for name in &self.extra_output {
            options = options.extra_output(name);
        }
        for name in &self.last_row {
            options = options.last_row(name);
        }
        if let Some(name) = &self.function {
            options = options.only_function(name);
        }
        if let Some(seed) = self.seed {
            options = options.seed(seed);
        }
        if let Some(precision) = self.precision {
            options = options.precision(precision);
        }
        if self.direct_convolutions {
            options = options.direct_convolutions(true);
        }
        if self.flush_denormals {
            options = options.flush_denormals(true);
        }
        if self.watch { options.watch_non_finite(true) } else { options }
    }

    pub fn thread_count(&self) -> usize {
        self.threads.map_or(0, NonZero::get)
    }
}

fn one_of<T: Copy + Send + Sync>(table: &'static [(&str, T)]) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(table.iter().map(|(name, _)| name)).try_map(|given| {
        table.iter().find(|(name, _)| *name == given).map(|(_, value)| *value).ok_or("unknown name")
    })
}

fn pair<T: FromStr>(text: &str) -> Result<(String, T), &'static str> {
    let parsed = text.split_once('=').and_then(|(name, x)| Some((name.into(), x.parse().ok()?)));
    parsed.ok_or("expected two parts with = between them")
}

fn dim(text: &str) -> Result<(String, RangeInclusive<usize>), &'static str> {
    let parsed = text.rsplit_once('=').and_then(|(name, sizes)| {
        let (least, most) = sizes.split_once("..").unwrap_or((sizes, sizes));
        Some((name.into(), least.parse().ok()?..=most.parse().ok()?))
    });
    parsed.ok_or("expected a name and a size, as batch=4, or bounds, as batch=1..64")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|number| Duration::try_from_secs_f64(number).ok());
    duration.ok_or("expected a number of seconds, 0 or more")
}
