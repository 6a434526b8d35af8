use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use graphc_ir::ErrorKind;
use graphc_tensor::file::FileError;
use graphc_tensor::memory::Shortage;
use graphc_tensor::{ArrayError, Dim, NDArrayDescriptor, ScalarType, Shape};

/// The most names that a message lists.
const MOST_NAMES_SHOWN: usize = 16;

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model could not be loaded, compiled or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields mean")]
pub enum Error {
    /// A text could not be read. The report shows the cause, the position and the line.
    #[error("{report}")]
    #[non_exhaustive]
    Parse { line: usize, column: usize, report: String },
    /// The model or an option is malformed, mistyped or misshapen.
    #[error("{0}")]
    Invalid(String),
    /// The model is valid, and graphc or this CPU can't run it.
    #[error("{0}")]
    Unsupported(String),
    /// Something is past one of graphc's stated limits.
    #[error("{0}")]
    Limit(String),
    /// A bug in graphc.
    #[error("{0}")]
    Internal(String),
    /// A file that a model was loaded from has been written since.
    #[error("the model's file has changed since it was loaded; load it again")]
    SourceChanged,
    /// A `.gcx` file is cut, damaged, or something else.
    #[error("{}: not a whole graphc program: {reason}", path.display())]
    #[non_exhaustive]
    DamagedProgram { path: PathBuf, reason: String },

    /// Nothing of this kind has the name.
    #[error("there is no {kind} `{name}`; {}", choices(known))]
    #[non_exhaustive]
    UnknownName { kind: NameKind, name: String, known: Vec<String> },
    /// An input or a state was not given.
    #[error("the {kind} `{name}` is missing")]
    #[non_exhaustive]
    MissingArgument { kind: NameKind, name: String },
    /// An argument was given more than once.
    #[error("`{name}` is given twice")]
    #[non_exhaustive]
    RepeatedArgument { name: String },
    /// A list of arguments by position is too long or too short.
    #[error("expected {expected} {kind} arrays, found {found}")]
    #[non_exhaustive]
    WrongArgumentCount { kind: NameKind, expected: usize, found: usize },
    /// An argument has another scalar type. Nothing is converted silently.
    #[error("`{name}` must be {expected}, but is {found}; {}", conversion(*expected))]
    #[non_exhaustive]
    WrongType { name: String, expected: ScalarType, found: ScalarType },
    /// An argument has more or fewer axes.
    #[error("`{name}` must be {expected}, of rank {}, but has the shape {found}", expected.rank())]
    #[non_exhaustive]
    WrongRank { name: String, expected: Box<NDArrayDescriptor>, found: Shape },
    /// An axis of an argument has a size that its dimension can't take, or the run would give a
    /// state such a size.
    #[error(
        "axis {axis} of `{name}` must be {}, but {} {found}",
        allowed(expected),
        if *is_next_state { "this run would make it" } else { "is" }
    )]
    #[non_exhaustive]
    WrongSize { name: String, axis: usize, expected: Dim, found: usize, is_next_state: bool },
    /// Two arguments, each with its size, disagree on a dimension.
    #[error(
        "`{dimension}` is {} in `{}`, but {} in `{}`", first.1, first.0, second.1, second.0
    )]
    #[non_exhaustive]
    Clash { dimension: String, first: (String, usize), second: (String, usize) },
    /// An array can't hold the output or the next state that it is given for.
    #[error("`{name}` comes out with the shape {expected}, but its array has {found}")]
    #[non_exhaustive]
    WrongResultShape { name: String, expected: Shape, found: Shape },
    /// A dimension of an input has never been given a size.
    #[error("axis {axis} of `{name}` has no size yet; give the shape of `{name}`")]
    #[non_exhaustive]
    UnboundDimension { name: String, axis: usize },
    /// The arguments' sizes break a requirement of one of the model's nodes.
    #[error("{0}")]
    Requirement(String),
    /// The caller's workspace is too short.
    #[error("the workspace must have {expected} bytes, but has {found}")]
    #[non_exhaustive]
    WorkspaceTooSmall { expected: usize, found: usize },
    /// The data made a node fail in mid-run, as an index out of range does.
    #[error("{0}")]
    Run(String),
    /// The run was stopped by [`RunOptions::cancel_if`](crate::RunOptions::cancel_if).
    #[error("the run was cancelled")]
    Cancelled,
    /// The run was stopped by [`RunOptions::timeout`](crate::RunOptions::timeout).
    #[error("the run is past its time limit of {limit:?}")]
    #[non_exhaustive]
    TimedOut { limit: Duration },

    /// An array could not be made or read.
    #[error(transparent)]
    Array(Box<ArrayError>),
    /// A file could not be read or written.
    #[error(transparent)]
    File(Box<FileError>),
    /// The system refused memory, or has less in all.
    #[error("{}", Shortage(*bytes))]
    #[non_exhaustive]
    OutOfMemory { bytes: usize },
    /// The system refused something else.
    #[error("{0}")]
    System(String),
}

/// What a name in an [`Error`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NameKind {
    /// A function of a model.
    Function,
    /// An input.
    Input,
    /// An output.
    Output,
    /// A state.
    State,
    /// An input, an output or a state.
    Argument,
    /// A named dimension.
    Dimension,
    /// A named value inside a function.
    Value,
}

impl Error {
    pub(crate) fn unknown<'a>(
        kind: NameKind,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let known = known.into_iter().map(Into::into).collect();
        Self::UnknownName { kind, name: name.into(), known }
    }

    pub(crate) fn of_runtime(error: graphc_runtime::Error) -> Self {
        match error {
            graphc_runtime::Error::Shape(cause) | graphc_runtime::Error::Data(cause) => {
                Self::Run(cause)
            }
            graphc_runtime::Error::Cancelled => Self::Cancelled,
            graphc_runtime::Error::TimedOut(limit) => Self::TimedOut { limit },
            graphc_runtime::Error::OutOfMemory(bytes) => Self::OutOfMemory { bytes },
            graphc_runtime::Error::System(cause) => Self::System(cause),
        }
    }

    pub(crate) fn of_kind(kind: ErrorKind, message: String) -> Self {
        match kind {
            ErrorKind::Invalid => Self::Invalid(message),
            ErrorKind::Unsupported => Self::Unsupported(message),
            ErrorKind::Limit => Self::Limit(message),
            _ => Self::Internal(message),
        }
    }
}

impl From<graphc_ir::Error> for Error {
    fn from(error: graphc_ir::Error) -> Self {
        Self::of_kind(error.kind, error.to_string())
    }
}

impl From<ArrayError> for Error {
    fn from(error: ArrayError) -> Self {
        match error {
            ArrayError::OutOfMemory { bytes } => Self::OutOfMemory { bytes },
            error => Self::Array(error.into()),
        }
    }
}

impl From<FileError> for Error {
    fn from(error: FileError) -> Self {
        Self::File(error.into())
    }
}

impl fmt::Display for NameKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

fn choices(known: &[String]) -> String {
    let shown: Vec<_> = known.iter().take(MOST_NAMES_SHOWN).map(|x| format!("`{x}`")).collect();
    match known.len() - shown.len() {
        _ if known.is_empty() => "the model has none".into(),
        0 => format!("the model has {}", shown.join(", ")),
        more => format!("the model has {} and {more} more", shown.join(", ")),
    }
}

fn allowed(dim: &Dim) -> String {
    match dim.bounds() {
        (least, most) if least == most => least.to_string(),
        (least, most) => format!("{dim}, from {least} to {most}"),
    }
}

fn conversion(to: ScalarType) -> String {
    let (bits, advice) = (to.bits(), "convert it first");
    let numpy = match to {
        ScalarType::Bool => "bool".into(),
        _ if to.is_storage_only() || to == ScalarType::BF16 => return advice.into(),
        _ if to.is_float() => format!("float{bits}"),
        _ if to.is_signed() => format!("int{bits}"),
        _ => format!("uint{bits}"),
    };
    format!("{advice}, as NumPy's `astype(\"{numpy}\")` does")
}
