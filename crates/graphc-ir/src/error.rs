use std::fmt;

use graphc_tensor::dim::Excess;

/// The result of building or rewriting a graph.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The model is malformed, mistyped or misshapen.
    Invalid,
    /// The model is valid, and graphc can't run it.
    Unsupported,
    /// The model is past one of graphc's stated limits.
    Limit,
    /// A bug in graphc.
    Internal,
}

/// Why a graph could not be built, and at which node.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Error {
    /// Whose fault it is.
    pub kind: ErrorKind,
    /// The node in the user's model, or empty.
    pub origin: String,
    /// The cause.
    pub message: String,
}

impl Error {
    /// An error that has no origin yet.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, origin: String::new(), message: message.into() }
    }

    /// An [`ErrorKind::Invalid`] error.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// An [`ErrorKind::Unsupported`] error.
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// An [`ErrorKind::Limit`] error.
    pub fn limit(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Limit, message)
    }

    /// The error with this origin, unless it has one.
    pub fn at(mut self, origin: &str) -> Self {
        if self.origin.is_empty() {
            self.origin = origin.into();
        }
        self
    }
}

impl From<Excess> for Error {
    fn from(excess: Excess) -> Self {
        Self::limit(excess.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.kind == ErrorKind::Internal {
            f.write_str("a bug in graphc: ")?;
        }
        if !self.origin.is_empty() {
            write!(f, "{}: ", self.origin)?;
        }
        f.write_str(&self.message)
    }
}

/// Returns an [`ErrorKind::Invalid`] error with a formatted message unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => return Err($crate::Error::invalid(format!($($message)+)).into()),
        }
    };
}
