//! Gives a kernel versions for one row and for a few, which read an operand where it lies.
//!
//! Layout packs an operand that changes from run to run if many rows may read it. For one query on a
//! long cache, that copy would take longer than the product. So the kernel that packs runs only for
//! many rows, and the other versions compute its expression in place of their load.

use graphc_ir::{Graph, Value};
use graphc_tensor::{Dim, Symbol};
use rustc_hash::FxHashMap;

use super::placement::Placement;
use crate::ROWS_WORTH_PACKING;
use crate::fused::{Access, Expr, ExprId, Kernel, Nest, Step, Version, extent};

pub(super) fn add_versions(graph: &Graph, placement: &Placement, steps: Vec<Step>) -> Vec<Step> {
    let readers = super::count_readers(&steps);
    let (mut packers, mut all) = (FxHashMap::<Value, usize>::default(), Vec::new());
    for step in steps {
        let Step::Kernel(mut kernel) = step else {
            // A node may bind the number of rows, or overwrite what was packed.
            packers.clear();
            all.push(step);
            continue;
        };
        if kernel.stored().any(|value| placement.is_in_place(value.node())) {
            packers.clear();
        }
        let packed = |load: &Access| Some((load.value, *packers.get(&load.value)?));
        let packed: Vec<_> = kernel.nests.iter().flat_map(Nest::loads).filter_map(packed).collect();
        if let Some(rows) = packed.first().and_then(|&(value, _)| row_axes(&kernel, value)) {
            let count: Dim = rows.iter().map(extent).product();
            let version = |least, most| Some(Version { rows: count.clone(), least, most });
            let (mut few, many) = (kernel.clone(), version(ROWS_WORTH_PACKING, None));
            for (value, position) in packed {
                let Step::Kernel(packer) = &mut all[position] else { unreachable!("it packs") };
                packer.version.clone_from(&many);
                few.nests.iter_mut().for_each(|nest| inline(nest, value, &packer.nests[0]));
            }
            if let Some(one) = for_one_row(&few, &rows) {
                all.push(Step::Kernel(Kernel { version: version(1, Some(1)), ..one }));
                few.version = version(2, Some(ROWS_WORTH_PACKING - 1));
            } else {
                few.version = version(0, Some(ROWS_WORTH_PACKING - 1));
            }
            all.push(Step::Kernel(few));
            kernel.version = many;
        } else if let Some(value) = packs(graph, &kernel)
            && readers.get(&value) == Some(&1)
            && !placement.is_pinned(value)
        {
            packers.insert(value, all.len());
        }
        all.push(Step::Kernel(kernel));
    }
    all
}

/// The value that the kernel stores, if all that it does is to pack that in each run.
fn packs(graph: &Graph, kernel: &Kernel) -> Option<Value> {
    let [nest] = &kernel.nests[..] else { return None };
    let [(store, _)] = &nest.stores[..] else { return None };
    let suits = graph.descriptor(store.value).interleave_layout().is_some()
        && !kernel.is_invariant
        && nest.lookups.is_empty()
        && nest.reduction_axes().is_empty();
    suits.then_some(store.value)
}

/// The axes of the rows that read `packed`, if they may be few while it is large. In self-attention,
/// there are only as many keys as queries.
fn row_axes(kernel: &Kernel, packed: Value) -> Option<Vec<Symbol>> {
    let (nest, load) = kernel
        .nests
        .iter()
        .find_map(|nest| Some((nest, nest.loads().find(|load| load.value == packed)?)))?;
    let is_read_along = |axis: &Symbol| load.index.iter().any(|position| position.mentions(axis));
    let (others, rows): (Vec<_>, Vec<_>) = nest.axes.iter().cloned().partition(is_read_along);
    let count: Dim = rows.iter().map(extent).product();
    let is_square = others.iter().any(|axis| *extent(axis) == count);
    let may_be_few = count.bounds().0 < ROWS_WORTH_PACKING as i64;
    // Every nest must be empty if there are no rows.
    let are_shared = kernel.nests.iter().all(|nest| rows.iter().all(|row| nest.axes.contains(row)));
    (may_be_few && are_shared && !is_square && kernel.staged.is_empty()).then_some(rows)
}

/// Replaces the nest's load of `packed` by the expression that `packer` stores there.
fn inline(nest: &mut Nest, packed: Value, packer: &Nest) {
    if nest.loads().all(|load| load.value != packed) {
        return;
    }
    let ((store, result), mut moved) = (&packer.stores[0], Vec::new());
    for (expr, ty) in std::mem::take(&mut nest.exprs) {
        let first = nest.exprs.len();
        match expr {
            Expr::Load(load) if load.value == packed => {
                let position = |axis: &Symbol| {
                    let own = store.index.iter().position(|own| own.as_symbol() == Some(axis))?;
                    Some(load.index[own].clone())
                };
                let source = packer.substituted(&position).exprs.into_iter();
                let shifted = |id: ExprId| ExprId(first + id.0);
                nest.exprs.extend(source.map(|(expr, ty)| (expr.renumbered(shifted), ty)));
                moved.push(shifted(*result));
            }
            _ => {
                nest.exprs.push((expr.renumbered(|id| moved[id.0]), ty));
                moved.push(ExprId(first));
            }
        }
    }
    nest.stores.iter_mut().for_each(|(_, id)| *id = moved[id.0]);
    nest.lookups.iter_mut().for_each(|lookup| lookup.index = moved[lookup.index.0]);
    nest.product = None;
}

/// The kernel without the axes of its `rows`, unless its nests would have no axis left to share.
fn for_one_row(kernel: &Kernel, rows: &[Symbol]) -> Option<Kernel> {
    let shared = &kernel.nests[0].axes[..kernel.shared];
    let left = shared.iter().filter(|axis| !rows.contains(axis)).count();
    let nests = kernel.nests.iter().map(|nest| {
        let mut nest = nest.substituted(&|axis| rows.contains(axis).then_some(Dim::ZERO));
        nest.axes.retain(|axis| !rows.contains(axis));
        nest
    });
    let one = Kernel { nests: nests.collect(), shared: left, ..kernel.clone() };
    (left > 0 || shared.is_empty()).then_some(one)
}
