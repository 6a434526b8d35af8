//! What a kernel call costs: for a profile, and for the choice to share it between threads.

use graphc_runtime::Work;
use graphc_schedule::fused::{Fused, Kernel, Step};
use graphc_tensor::Dim;

use super::Scope;
use super::writer::PlanWriter;

/// The most weights that are counted on to stay in L3 from run to run.
const CACHED_BYTES: usize = 16 << 20;

/// The bytes that one core reads in a cycle, from L3 and from memory.
const CACHE_RATE: usize = 32;
const MEMORY_RATE: usize = 4;

/// Whether a run reads so many weights that it finds nothing from the last run in the caches.
pub(super) fn outgrows_caches(fused: &Fused) -> bool {
    let bytes = fused.steps.iter().filter_map(|step| match step {
        Step::Kernel(kernel) if !kernel.is_invariant => kernel.weight_bytes(&fused.graph).as_size(),
        _ => None,
    });
    bytes.fold(0, usize::saturating_add) > CACHED_BYTES
}

/// About how long the kernel waits for its weights, or attention for its keys and values. With few rows
/// that takes longer than the arithmetic.
pub(super) fn waiting_cycles(scope: &Scope, kernel: &Kernel) -> Dim {
    let bytes = match kernel.softmax {
        Some(_) => kernel.bytes(scope.graph),
        None => kernel.weight_bytes(scope.graph).as_size().unwrap_or(0).into(),
    };
    bytes / if scope.outgrows_caches { MEMORY_RATE } else { CACHE_RATE }
}

/// The work of a kernel whose values have their places.
pub(super) fn of(writer: &mut PlanWriter, scope: &Scope, kernel: &Kernel) -> Work {
    let stored = kernel.stored().filter(|value| !kernel.locals.contains(value));
    Work {
        origin: kernel.main_node(scope.graph).origin.as_ref().into(),
        sources: kernel.sources(scope.graph).into_iter().map(String::from).collect(),
        operations: writer.formula(&kernel.operations()),
        bytes: writer.formula(&kernel.bytes(scope.graph)),
        results: stored.map(|value| scope.places[&scope.first(value)].slot).collect(),
    }
}
