//! Turns fused graphs into machine code and plans for the runtime.
//!
//! `plan` decides where arrays live and binds each kernel to its buffers. `graphc-schedule` then gives
//! the kernel its loop tree, `lower` writes that in the kernel IR of `kernel`, and `emit` compiles it.
//! The runtime interprets a plan, and [`object`] compiles one.

mod emit;
mod kernel;
mod library;
mod lower;
pub mod object;
mod plan;
mod platform;

use graphc_ir::Result;
use graphc_runtime::{Artifact, Catalog, Plan, Setup};
use graphc_schedule::fused::Fused;
use graphc_schedule::{Rewrite, Target};

pub use platform::{Platform, host_features, native_isa, supports};

use crate::library::Library;
use crate::plan::Planner;

/// Tells this build of the crate from any other, for stored machine code.
pub const SOURCE_DIGEST: u64 = graphc_digest::of_sources!();

/// How to compile.
#[derive(Clone, Debug)]
pub struct Options {
    /// The machine that runs the code.
    pub platform: Platform,
    /// Its abilities, which the graphs were laid out for.
    pub target: Target,
    /// Whether kernels treat denormal numbers as zero.
    pub flush_denormals: bool,
    /// The threads to compile on.
    pub threads: usize,
}

/// A form of the kernels that people can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    /// The loop tree, after this rewrite.
    Loops(Rewrite),
    /// The kernel IR.
    Kernels,
    /// Cranelift's IR.
    Clif,
    /// Machine instructions.
    Asm,
}

/// Compiles the functions of a module. The code runs here if this machine [`supports`] the target.
/// Weights that are among the `existing` ones are not made again.
pub fn compile(
    functions: &[Fused],
    options: &Options,
    existing: &Catalog,
) -> Result<(Artifact, Setup)> {
    let mut library = Library::new(options)?;
    let (plans, setup) = plan(functions, Planner::new(&mut library, None, existing))?;
    Ok((library.artifact(plans)?.0, setup))
}

/// The distinct kernels of a module, as text.
pub fn listing(functions: &[Fused], options: &Options, listing: Listing) -> Result<String> {
    let mut library = Library::new(options)?;
    plan(functions, Planner::new(&mut library, None, &Catalog::new()))?;
    library.listing(listing)
}

fn plan(functions: &[Fused], mut planner: Planner) -> Result<(Vec<Plan>, Setup)> {
    functions.iter().try_for_each(plan::limits::check)?;
    Ok((functions.iter().map(|function| planner.function(function)).collect(), planner.finish()))
}
