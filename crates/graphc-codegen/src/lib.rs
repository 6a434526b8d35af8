//! Turns fused graphs into machine code and plans for the runtime.
//!
//! `plan` decides where arrays live and binds each kernel to its buffers. `graphc-schedule` then gives
//! the kernel its loop tree, `lower` writes that in the kernel IR of `kernel`, and `emit` compiles it.

mod cpu;
mod emit;
mod kernel;
mod library;
mod lower;
mod plan;

use graphc_ir::Result;
use graphc_runtime::{ALIGNMENT, Artifact, Catalog, Plan, Setup};
use graphc_schedule::fused::Fused;
use graphc_schedule::{Rewrite, Target};

pub use cpu::{host_features, host_target, native_isa, supports};

use crate::library::Library;
use crate::plan::Planner;

/// Tells this build of the crate from any other, for stored machine code.
pub const SOURCE_DIGEST: u64 = graphc_digest::of_sources!();

/// How to compile.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The target that the graphs were laid out for.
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
    let mut library = Library::new(options.target)?;
    let (plans, setup) = plan(functions, &mut library, existing)?;

    let mut code = Vec::new();
    let mut append = |bytes: &[u8]| {
        let start = code.len().next_multiple_of(ALIGNMENT);
        code.resize(start, 0);
        code.extend_from_slice(bytes);
        start
    };
    let kernels = library.emit(options.threads)?;
    let entries = kernels.iter().map(|kernel| append(&kernel.bytes) + kernel.entry).collect();
    let wrapper = options.flush_denormals.then(emit::denormals::wrapper).transpose()?;
    let wrapper = wrapper.map(|bytes| append(&bytes));
    Ok((Artifact { code, entries, wrapper, plans }, setup))
}

/// The machine code of each distinct kernel of a module.
pub fn kernels(functions: &[Fused], target: Target) -> Result<Vec<Vec<u8>>> {
    let mut library = Library::new(target)?;
    plan(functions, &mut library, &Catalog::new())?;
    Ok(library.emit(1)?.into_iter().map(|kernel| kernel.bytes).collect())
}

/// The distinct kernels of a module, as text.
pub fn listing(functions: &[Fused], options: &Options, listing: Listing) -> Result<String> {
    let mut library = Library::new(options.target)?;
    plan(functions, &mut library, &Catalog::new())?;
    library.listing(listing)
}

fn plan(
    functions: &[Fused],
    library: &mut Library,
    existing: &Catalog,
) -> Result<(Vec<Plan>, Setup)> {
    functions.iter().try_for_each(plan::limits::check)?;
    let mut planner = Planner::new(library, existing);
    Ok((functions.iter().map(|function| planner.function(function)).collect(), planner.finish()))
}
