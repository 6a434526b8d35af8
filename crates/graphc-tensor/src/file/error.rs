use std::path::{Path, PathBuf};
use std::{fmt, io};

use super::Role;
use super::tensor_proto::TensorProtoError;
use crate::{ArrayError, ScalarType};

/// The most names that a message lists.
const MOST_NAMES_SHOWN: usize = 12;

/// A file could not be read or written.
#[derive(Debug, thiserror::Error)]
#[error("{}: {fault}", path.display())]
#[non_exhaustive]
pub struct FileError {
    /// The file.
    pub path: PathBuf,
    /// What is wrong with it.
    pub fault: FileFault,
}

/// The cause of a [`FileError`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields mean")]
pub enum FileFault {
    /// The system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file has no bytes.
    #[error("the file is empty")]
    Empty,
    /// The file stands in for one that was never fetched.
    #[error("this is a Git LFS pointer, not the data; fetch that with `git lfs pull`")]
    LfsPointer,
    /// A web page was saved in place of the file.
    #[error("this is an HTML page, not the data; download the raw file instead")]
    HtmlPage,
    /// The extension names no array format.
    #[error("an array file ends in .npy, .npz, .safetensors or .pb, and a new folder in /")]
    UnknownExtension,
    /// The file is cut, damaged, or of another format.
    #[error("not a valid {format} file: {reason}")]
    Malformed { format: &'static str, reason: String },
    /// The file's elements have no [`ScalarType`].
    #[error("the element type {0} is not supported")]
    UnsupportedType(String),
    /// The format has no way to hold the type.
    #[error("{format} can't hold this {scalar_type} array; .pb files hold every type")]
    UnwritableType { format: &'static str, scalar_type: ScalarType },
    /// An array is too large for a protocol buffer.
    #[error("a .pb file holds less than 2 GB, not {0} bytes; use .npz or .safetensors")]
    TooLargeForPb(usize),
    /// A format for one array was given this many.
    #[error("this format holds one array, not {0}; use .npz, .safetensors or a folder")]
    NotOneArray(usize),
    /// A name is given twice, or the format keeps it for itself.
    #[error("the name {0:?} is given twice or is reserved by the format")]
    UnusableName(String),
    /// No array has the name.
    #[error("there is no array named {name:?}; the file has {}", listing(present))]
    NoSuchArray { name: String, present: Vec<String> },
    /// No name was given, and the file does not hold exactly one array.
    #[error("expected one array, but the file has {}", listing(present))]
    NameNeeded { present: Vec<String> },
    /// A name was given for a format that has none.
    #[error("the file holds one array with no name, so {0:?} can't be looked up")]
    Unnamed(String),
    /// A folder has a file for an argument that does not exist.
    #[error("this would be {role} {position}, counting from 0, but there are only {count}")]
    NoSuchPosition { role: Role, position: usize, count: usize },
    /// One of several arrays is at fault.
    #[error("array {name:?}: {fault}")]
    InArray { name: String, fault: Box<FileFault> },
    /// An ONNX tensor is not an array.
    #[error(transparent)]
    TensorProto(#[from] TensorProtoError),
    /// The array passes a limit, or memory ran out.
    #[error(transparent)]
    Array(Box<ArrayError>),
}

impl FileFault {
    /// This fault as an error of the file at `path`.
    pub fn at(self, path: &Path) -> FileError {
        FileError { path: path.into(), fault: self }
    }

    pub(super) fn in_array(self, name: &str) -> Self {
        Self::InArray { name: name.into(), fault: self.into() }
    }

    pub(super) fn malformed(format: &'static str, reason: impl fmt::Display) -> Self {
        Self::Malformed { format, reason: reason.to_string() }
    }
}

impl From<ArrayError> for FileFault {
    fn from(error: ArrayError) -> Self {
        Self::Array(error.into())
    }
}

fn listing(names: &[String]) -> String {
    let shown = &names[..names.len().min(MOST_NAMES_SHOWN)];
    match names.len() - shown.len() {
        _ if names.is_empty() => "none".into(),
        0 => format!("{shown:?}"),
        more => format!("{shown:?} and {more} more"),
    }
}
