//! Writes the steps that call a kernel, with the sizes and the memory that they need.

use graphc_ir::import::source_operator;
use graphc_ir::{Graph, Op};
use graphc_runtime::{Formula, KernelCall, Slot, Step, Work};
use graphc_schedule::flat::{Buffer, FlatKernel, Storage};
use graphc_schedule::fused::Kernel;
use graphc_schedule::key_split::{KeySplit, Phase, Records};
use graphc_tensor::Dim;

use super::flatten::{Flattened, flatten};
use super::stand_ins::StandIns;
use super::writer::PlanWriter;
use super::{Scope, work};
use crate::library::Library;

/// What a step needs besides its kernel.
struct Launch {
    label: String,
    /// 1 if the kernel runs at the current sizes, and else 0.
    calls: Dim,
    /// The cycles that it waits for memory.
    waiting: Dim,
    work: Work,
}

/// Writes the step that calls `kernel`, or two if its keys are split.
pub(super) fn call(
    library: &mut Library,
    writer: &mut PlanWriter,
    scope: &mut Scope,
    kernel: &Kernel,
) {
    let mut flattened = flatten(writer, scope, kernel);
    let mut launch = Launch {
        label: label(scope.graph, kernel),
        calls: kernel.calls(),
        waiting: work::waiting_cycles(scope, kernel),
        work: work::of(writer, scope, kernel),
    };
    let Some(records) = Records::of(&flattened.flat) else {
        return push(library, writer, flattened, launch);
    };
    let (bytes, has_several) =
        (records.bytes() * &launch.calls, (&records.blocks - 1).greater(0).lesser(1));
    let records = writer.allocate(&bytes);
    writer.reserve(records, &bytes);
    let Flattened { flat, arrays, .. } = &mut flattened;
    let (buffer, storage) = (flat.buffers.len(), Storage::Argument(arrays.len()));
    flat.buffers.push(Buffer { storage, is_padded: true, is_weight: false });
    arrays.push(records.slot);

    let nothing = Formula::Constant(0);
    let merge = Launch {
        label: format!("merge of {}", launch.label),
        calls: &launch.calls * has_several,
        waiting: Dim::ZERO,
        work: Work { operations: nothing.clone(), bytes: nothing, ..launch.work.clone() },
    };
    launch.work.results.push(records.slot);
    for (phase, launch) in [(Phase::Blocks, launch), (Phase::Merge, merge)] {
        flattened.flat.key_split = Some(KeySplit { phase, buffer });
        push(library, writer, flattened.clone(), launch);
    }
}

fn push(
    library: &mut Library,
    writer: &mut PlanWriter,
    Flattened { mut flat, arrays, failures }: Flattened,
    Launch { label, calls, waiting, work }: Launch,
) {
    let (mut arguments, is_serial) = (arrays.clone(), flat.is_recurrent);
    let stand_ins = take_sizes(writer, &mut flat, &mut arguments);
    let (kernel, scheduled) = library.add(flat, &label);
    let scratch = (scheduled.scratch_bytes != 0).then(|| {
        let bytes = stand_ins.restored(&scheduled.scratch_bytes);
        let for_all_threads = &bytes * &writer.sizes.threads;
        let allocation = writer.allocate(&for_all_threads);
        writer.reserve(allocation, &for_all_threads);
        let bytes = writer.formula(&bytes);
        (allocation.slot, writer.hoisted(bytes))
    });
    let [mut items, mut cycles] =
        [&scheduled.items, &scheduled.cycles].map(|x| stand_ins.formula(writer, x));
    if calls != 1 {
        items = Formula::Product(vec![writer.formula(&calls), items]);
    }
    if waiting != 0 {
        cycles = Formula::Sum(vec![writer.formula(&waiting), cycles]);
    }
    let [items, cycles] = [items, cycles].map(|formula| writer.hoisted(formula));
    arrays.iter().chain(scratch.iter().map(|(slot, _)| slot)).for_each(|&slot| writer.touch(slot));
    let (arguments, work) = (arguments.into(), work.into());
    writer.push(Step::Kernel(KernelCall {
        kernel,
        arguments,
        items,
        cycles,
        is_serial,
        scratch,
        failures,
        label,
        work,
    }));
}

/// Makes each size that the kernel's code may need one more of its `arguments`.
fn take_sizes(
    writer: &mut PlanWriter,
    kernel: &mut FlatKernel,
    arguments: &mut Vec<Slot>,
) -> StandIns {
    let mut symbols: Vec<_> = kernel.dims().flat_map(Dim::leaves).collect();
    // A state's capacity or a size from data is one layer's own, and would keep the layers from
    // sharing their kernels.
    let mut sizes = symbols.iter().filter(|symbol| symbol.as_index().is_none());
    let stand_ins = if symbols.iter().any(|symbol| symbol.definition().is_some()) {
        Some(StandIns::replace(kernel))
    } else {
        sizes.any(|size| !writer.is_known_at_entry(&size.into())).then(|| StandIns::rename(kernel))
    };
    symbols.retain(|symbol| {
        writer.is_bound(symbol) && (stand_ins.is_none() || symbol.as_index().is_some())
    });
    let stand_ins = stand_ins.unwrap_or_default();
    symbols.extend(stand_ins.symbols().cloned());
    symbols.sort_unstable();
    symbols.dedup();
    let first = arguments.len();
    arguments.extend(symbols.iter().map(|symbol| stand_ins.slot_of(writer, symbol)));
    kernel.symbols = symbols.into_iter().zip(first..).collect();
    stand_ins
}

/// What the kernel computes, by the source's operators where it has some, and its main node.
fn label(graph: &Graph, kernel: &Kernel) -> String {
    const MOST_NAMES: usize = 6;
    let (mut names, mut joint): (Vec<_>, _) =
        (kernel.sources(graph).into_iter().filter_map(source_operator).collect(), " + ");
    let nodes = || kernel.nests.iter().flat_map(|nest| &nest.nodes).map(|&id| graph.node(id));
    if names.is_empty() || nodes().all(|node| matches!(node.op, Op::Relayout { .. })) {
        (names, joint) = (nodes().map(|node| node.op.name()).collect(), "+");
    }
    names.dedup();
    if names.len() > MOST_NAMES {
        names.splice(MOST_NAMES.., ["…"]);
    }
    let main = kernel.main_node(graph);
    // A product in blocks has its sums' shape only after the nodes that follow its dot products.
    let result = nodes().next_back().filter(|_| matches!(main.op, Op::Map(_))).unwrap_or(main);
    format!("{} {} ({})", names.join(joint), result.results[0], main.origin)
}
