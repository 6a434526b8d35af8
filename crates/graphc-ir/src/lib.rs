//! The graph IR: what frontends build, passes rewrite and the backend compiles.
//!
//! A [`Graph`] is made of a few kinds of [`Op`]. Everything else, from softmax to LSTM, is a
//! function of the [`Builder`], which infers a descriptor for each value as it goes. Graphs are
//! never edited: a pass is a [`Rule`] with which [`rewrite`] builds the next graph.

mod append;
mod builder;
mod constant;
mod error;
mod fold;
mod functions;
mod graph;
pub mod import;
mod infer;
mod interpreter;
mod map_fn;
mod op;
mod product_plan;
mod requirement;
mod rewrite;
mod specialization;
mod verify;

pub use append::Append;
pub use builder::{Body, Builder, MAX_NODES};
pub use constant::Constant;
pub use error::{Error, ErrorKind, Result};
pub use fold::MAX_FOLDED_ELEMENTS;
pub use functions::*;
pub use graph::{Graph, Input, Module, Node, NodeId, Output, State, Value};
pub use graphc_routines::Routine;
pub use interpreter::interpret;
pub use map_fn::MapFn;
pub use op::{Combine, Contraction, Convolution, If, Join, Loop, Op};
pub use product_plan::{Dot, Dots, ProductPlan};
pub use requirement::{Relation, Requirement};
pub use rewrite::{Rule, rewrite};
pub use specialization::{Guard, Imported, Specialization, split_dimensions};
pub use verify::verify;

/// Tells this build of the crate from any other, for stored machine code.
pub const SOURCE_DIGEST: u64 = graphc_digest::of_sources!();
