//! Changes a nest's axes, but not the order of its points, until its offsets are as linear and its
//! axes as long as they can be.

use graphc_tensor::dim::{Atom, Operator};
use graphc_tensor::{Dim, Symbol};

use super::dots;
use crate::flat::{Element, FlatNest, IndexPool, group_size};
use crate::fused::extent;
use crate::tree::{Node, Tree, rewrite_nests};
use crate::typical;

/// An axis of this many positions fills a vector on most CPUs.
const LONG_AXIS: usize = 8;

pub(super) fn apply(tree: &mut Tree) {
    rewrite_nests(&mut tree.body, |nest| {
        let nest = straightened(nest, tree.lanes, &mut tree.indices);
        vec![Node::Nest(dots::in_words(&nest).unwrap_or(nest))]
    });
}

fn straightened(mut nest: FlatNest, lanes: usize, indices: &mut IndexPool) -> FlatNest {
    // Merging first lets a panel's width divide an axis that a reshape had cut up.
    while merge(&mut nest, indices) {}
    if split(&mut nest, lanes, indices) {
        while split(&mut nest, lanes, indices) {}
        while merge(&mut nest, indices) {}
    }
    nest
}

/// Joins two neighbouring axes that every offset runs through as one.
fn merge(nest: &mut FlatNest, indices: &mut IndexPool) -> bool {
    let pairs = nest.axes.windows(2).chain(nest.inner_axes().windows(2));
    let merged = pairs.rev().find_map(|pair| {
        let (outer, inner) = (&pair[0], &pair[1]);
        let runs_on = |dim: &Dim| match (dim.slope(outer), dim.slope(inner)) {
            (Some(far), Some(near)) => far == near * extent(inner),
            _ => true,
        };
        let are_alike = nest.serial_axes.contains(outer) == nest.serial_axes.contains(inner);
        if !are_alike || !nest.dims().all(runs_on) {
            return None;
        }
        let joint = indices.fresh(&(extent(outer) * extent(inner)));
        let rest = Dim::from(&joint) - Dim::from(outer) * extent(inner);
        let merged = nest.substituted(&|symbol| (symbol == inner).then(|| rest.clone()));
        let is_gone = !merged.dims().any(|dim| dim.mentions(outer));
        is_gone.then(|| merged.with_axes_replaced(pair, &[joint]))
    });
    merged.map(|merged| *nest = merged).is_some()
}

/// Cuts an axis in two where an offset divides it evenly.
fn split(nest: &mut FlatNest, lanes: usize, indices: &mut IndexPool) -> bool {
    let divisions = divisions(nest);
    let whole = &*nest;
    let candidates = divisions.iter().flat_map(|(dividend, divisor)| {
        whole.axes.iter().chain(whole.inner_axes()).filter_map(move |axis| {
            let slope = dividend.slope(axis).filter(|slope| Dim::ONE.is_at_most(slope))?;
            let factor = divisor / &slope;
            let is_even = divisor % &slope == 0 && factor != 0 && extent(axis) % &factor == 0;
            let is_proper = is_even && factor != 1 && factor != *extent(axis);
            let is_group = |x: &Element| {
                group_size(&x.offset, axis, lanes).is_some_and(|x| factor == x as i64)
            };
            let is_in_lanes = whole.product.is_some() && whole.elements().any(is_group);
            let is_kept_whole = is_in_lanes
                || is_transposed_into(whole, axis)
                || cuts_panels(whole, (axis, &factor), lanes);
            (is_proper && !is_kept_whole).then_some((axis, factor))
        })
    });
    let split = candidates.into_iter().find_map(|(axis, factor)| {
        let parts = [indices.fresh(&(extent(axis) / &factor)), indices.fresh(&factor)];
        let joint = factor * &parts[0] + &parts[1];
        let split = nest.substituted(&|symbol| (symbol == axis).then(|| joint.clone()));
        let is_simpler = self::divisions(&split).len() < divisions.len();
        is_simpler.then(|| split.with_axes_replaced(std::slice::from_ref(axis), &parts))
    });
    split.map(|split| *nest = split).is_some()
}

/// Whether a product's panels run along `axis`, and parts of `factor` positions would straddle them. Its
/// epilogue had better gather what it reads in such parts, as attention does a bias by row and column.
fn cuts_panels(nest: &FlatNest, (axis, factor): (&Symbol, &Dim), lanes: usize) -> bool {
    let Some(width) = nest.product.map(|plan| plan.vectors * lanes) else { return false };
    let has_panels = || divisions(nest).contains(&(axis.into(), width.into()));
    factor % lanes != 0 && has_panels()
}

/// Whether the nest is a map that stores along `axis` what it loads along another long one. Its tile
/// finds each lane's elements by any formula, and needs that axis whole.
fn is_transposed_into(nest: &FlatNest, axis: &Symbol) -> bool {
    let runs_across = |load: &Element| {
        let is_along = |x: &Symbol| {
            x != axis && typical(extent(x)) >= LONG_AXIS && load.near_stride(x).is_some()
        };
        load.offset.slope(axis).is_none() && nest.axes.iter().any(is_along)
    };
    nest.inner_axes().is_empty()
        && nest.stores.iter().all(|(store, _)| store.offset.slope(axis) == Some(Dim::ONE))
        && nest.elements().any(runs_across)
}

/// The dividend and the divisor of each division and remainder that depends on an axis.
pub(super) fn divisions(nest: &FlatNest) -> Vec<(Dim, Dim)> {
    let mut found = Vec::new();
    for dim in nest.dims() {
        dim.for_each_atom(&mut |atom| {
            if let Atom::Apply(Operator::Div | Operator::Mod, dividend, divisor) = atom
                && nest.axes.iter().chain(nest.inner_axes()).any(|axis| dividend.mentions(axis))
            {
                found.push((dividend.clone(), divisor.clone()));
            }
        });
    }
    found
}
