//! The Core ML frontend: reads an `.mlpackage` that holds an ML Program, and builds the graph of
//! each of its functions with [`graphc_ir::Builder`].
//!
//! A [`CoreMlModel`] is decoded once and may be imported many times, each time for other sizes.
//!
//! An operator is one function and one row of the table at the top of its family's file, under
//! `src/ops`. The rows feed the importer, the refusal of unsupported models, and the manual. What
//! an operator means is taken from its definition in coremltools, and from the tests there.

mod data_type;
mod import;
mod model;
mod ops;
mod package;
mod proto;
mod registry;
mod signature;
mod support;
#[cfg(test)]
mod tests;
mod weights;

pub use model::CoreMlModel;
pub use registry::operators;
pub use signature::{DeclaredValue, Signature};

/// Tells this build of the crate from any other, for stored machine code.
pub const SOURCE_DIGEST: u64 = graphc_digest::of_sources!();
