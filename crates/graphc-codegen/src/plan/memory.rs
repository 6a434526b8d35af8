//! Lets arrays that are never alive together share their memory.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use graphc_runtime::{ALIGNMENT, Formula, Region, Slot};
use graphc_schedule::typical;
use graphc_tensor::Dim;

/// An array takes no region that is more than this many times too large, which it would keep from
/// a larger array.
const MOST_SLACK: usize = 16;

pub(super) struct Lifetime {
    pub(super) slot: Slot,
    pub(super) bytes: Dim,
    /// Whether its size is only known in mid-run, so that it lies outside the workspace.
    pub(super) is_growable: bool,
    /// The first and the last step that use it.
    pub(super) steps: Option<(usize, usize)>,
}

/// Groups arrays that can lie in the same memory. Takes them in the order of their first use, and
/// gives each to the free group that fits it best.
pub(super) fn share<'a>(lifetimes: impl Iterator<Item = &'a Lifetime>) -> Vec<Vec<&'a Lifetime>> {
    let mut arrays: Vec<_> = lifetimes.filter_map(|array| Some((array.steps?, array))).collect();
    arrays.sort_by_key(|&(steps, _)| steps);
    let mut groups: Vec<Vec<_>> = Vec::new();
    // Groups by typical size, and busy ones by the last step that needs them.
    let (mut free, mut busy) = (BTreeSet::<(usize, usize)>::new(), BinaryHeap::new());
    for ((first, last), array) in arrays {
        while let Some(&Reverse((_, group))) =
            busy.peek().filter(|Reverse((until, _))| *until < first)
        {
            free.insert(group);
            busy.pop();
        }
        let needed = typical(&array.bytes).max(ALIGNMENT);
        let larger = free.range((needed, 0)..(needed.saturating_mul(MOST_SLACK), 0)).next();
        let (size, group) =
            larger.or(free.range(..(needed, 0)).next_back()).copied().unwrap_or_else(|| {
                groups.push(Vec::new());
                (0, groups.len() - 1)
            });
        free.remove(&(size, group));
        busy.push(Reverse((last, (size.max(needed), group))));
        groups[group].push(array);
    }
    groups
}

/// The region of the workspace for one group of arrays.
pub(super) fn region(arrays: &[&Lifetime], formula: impl Fn(&Dim) -> Formula) -> Region {
    let sizes = || arrays.iter().map(|array| &array.bytes);
    let largest_fixed = sizes().filter_map(Dim::as_constant).max().map(Formula::Constant);
    let symbolic: BTreeSet<_> = sizes().filter(|bytes| bytes.as_constant().is_none()).collect();
    Region {
        sizes: largest_fixed.into_iter().chain(symbolic.into_iter().map(formula)).collect(),
        slots: arrays.iter().map(|array| array.slot).collect(),
    }
}
