//! The formats of other tools. Each is a cargo feature, and a build without it refuses its models.

#[cfg(feature = "coreml")]
pub(crate) mod coreml;
#[cfg(feature = "onnx")]
pub(crate) mod onnx;

use std::collections::BTreeMap;
use std::path::Path;

use graphc_ir::import::Metadata;
use graphc_ir::{Error, Imported, Result, Specialization};
use graphc_tensor::{Blob, NDArrayDescriptor};

use crate::FunctionDescriptor;

/// Files of weights, by the names that their model gives them.
pub(crate) type Files = BTreeMap<String, Blob>;

/// A decoded model in another tool's format.
pub(crate) trait Foreign: Send + Sync {
    fn format(&self) -> Format;

    /// The model's own file and its files of weights, from which [`Format::decode`] rebuilds it.
    fn files(&self) -> (&Blob, &Files);

    fn functions(&self) -> Vec<FunctionDescriptor>;

    fn operator_counts(&self) -> BTreeMap<String, usize>;

    fn metadata(&self) -> Option<Metadata> {
        None
    }

    /// The arrays in the files, where those are not just the imported graph's constants.
    fn stored_weights(&self) -> Option<Vec<NDArrayDescriptor>> {
        None
    }

    /// A module of this one function, or what must be known of its arguments first.
    fn import(&self, function: &str, specialization: &Specialization) -> Result<Imported>;
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Format {
    Onnx,
    CoreMl,
}

#[allow(unreachable_patterns, unused_variables, reason = "the arms depend on the features")]
impl Format {
    pub const ALL: [Self; 2] = [Self::Onnx, Self::CoreMl];

    pub fn load(self, path: &Path) -> Result<Box<dyn Foreign>> {
        match self {
            #[cfg(feature = "onnx")]
            Self::Onnx => Ok(Box::new(graphc_onnx::OnnxModel::load(path)?)),
            #[cfg(feature = "coreml")]
            Self::CoreMl => Ok(Box::new(graphc_coreml::CoreMlModel::load(path)?)),
            _ => Err(self.left_out()),
        }
    }

    pub fn decode(self, model: Blob, weights: &Files) -> Result<Box<dyn Foreign>> {
        match self {
            #[cfg(feature = "onnx")]
            Self::Onnx => Ok(Box::new(graphc_onnx::OnnxModel::from_parts(model, weights)?)),
            #[cfg(feature = "coreml")]
            Self::CoreMl => Ok(Box::new(graphc_coreml::CoreMlModel::from_parts(model, weights)?)),
            _ => Err(self.left_out()),
        }
    }

    fn left_out(self) -> Error {
        let (format, feature) = match self {
            Self::Onnx => ("ONNX", "onnx"),
            Self::CoreMl => ("Core ML", "coreml"),
        };
        Error::unsupported(format!(
            "this build of graphc reads no {format} models; build it with the feature `{feature}`"
        ))
    }
}
