//! The ONNX frontend: reads a model's file, and builds its graph with [`graphc_ir::Builder`].
//!
//! An [`OnnxModel`] is decoded once and may be imported many times, each time for another
//! [`Specialization`](graphc_ir::Specialization).
//!
//! An operator is one function and one row of the table at the top of its family's file, under
//! `src/ops`. The rows feed the importer, the refusal of unsupported models, and [`operators`].

mod expansion;
mod import;
mod labels;
mod model;
mod ops;
mod order;
mod proto;
mod registry;
mod signature;
mod support;
#[cfg(test)]
mod tests;
mod weights;

pub use model::OnnxModel;
pub use registry::{Operator, operators};
pub use signature::{DeclaredValue, Signature};

/// Tells this build of the crate from any other, for stored machine code.
pub const SOURCE_DIGEST: u64 = graphc_digest::of_sources!();
