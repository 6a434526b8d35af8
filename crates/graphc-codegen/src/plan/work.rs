//! What a profile needs to know of a kernel call.

use graphc_runtime::Work;
use graphc_schedule::fused::Kernel;

use super::Scope;
use super::writer::PlanWriter;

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
