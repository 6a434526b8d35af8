//! Runs what graphc compiled. It knows nothing of the compiler.
//!
//! A [`Plan`] is a flat list of steps over a table of slots, each of which holds an address or a
//! size. An [`Executable`] is the plans of a module with their machine code and weights, and is
//! shared by all threads. A [`Frame`] is one caller's slots for one plan.

#[cfg(target_os = "macos")]
mod apple_memory;
mod buffer;
mod code;
mod error;
mod executable;
mod fork;
mod formula;
mod frame;
pub mod math;
mod perf_map;
mod plan;
mod pool;
mod profile;
mod sine;
mod size_program;
mod sources;
mod watchdog;
mod weights;

pub use buffer::ScratchBuffer;
pub use error::Error;
pub use executable::{Artifact, Executable, Function, Setup};
pub use fork::forks;
pub use formula::{Formula, NamedSizes};
pub use frame::{Frame, PARALLEL_CYCLES};
pub use plan::{
    ALIGNMENT, Argument, Array, Check, KernelCall, Plan, Region, RoutineCall, Slot, StateStorage,
    Step,
};
pub use pool::Pool;
pub use profile::{Tally, Work};
pub use size_program::{SizeProgram, SizeProgramBuilder};
pub use watchdog::Watchdog;
pub use weights::{Catalog, Recipe, Weight};

/// Tells this build of the crate from any other, for stored machine code.
pub const SOURCE_DIGEST: u64 = graphc_digest::of_sources!();
