//! Lets arrays that are never alive together share a region of the workspace.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use graphc_ir::Target;
use graphc_runtime::{ALIGNMENT, Formula, Region, Slot};
use graphc_tensor::Dim;

/// An array takes no region that is more than this many times too large, which it would keep from
/// a larger array.
const MOST_SLACK: usize = 16;

pub(super) struct Lifetime {
    pub(super) slot: Slot,
    pub(super) bytes: Dim,
    /// The first and the last step that use it.
    pub(super) steps: Option<(usize, usize)>,
}

/// Takes arrays in the order of their first use, and gives each the free region that fits it best.
pub(super) fn regions(lifetimes: &[Lifetime], formula: impl Fn(&Dim) -> Formula) -> Vec<Region> {
    let mut arrays: Vec<_> =
        lifetimes.iter().filter_map(|array| Some((array.steps?, array))).collect();
    arrays.sort_by_key(|&(steps, _)| steps);
    let mut regions: Vec<Region> = Vec::new();
    // Regions by typical size, and busy ones by the last step that needs them.
    let (mut free, mut busy) = (BTreeSet::<(usize, usize)>::new(), BinaryHeap::new());
    for ((first, last), array) in arrays {
        while let Some(&Reverse((_, region))) =
            busy.peek().filter(|Reverse((until, _))| *until < first)
        {
            free.insert(region);
            busy.pop();
        }
        let needed = Target::typical(&array.bytes).max(ALIGNMENT);
        let larger = free.range((needed, 0)..(needed.saturating_mul(MOST_SLACK), 0)).next();
        let (size, region) =
            larger.or(free.range(..(needed, 0)).next_back()).copied().unwrap_or_else(|| {
                regions.push(Region { sizes: Vec::new(), slots: Vec::new() });
                (0, regions.len() - 1)
            });
        free.remove(&(size, region));
        busy.push(Reverse((last, (size.max(needed), region))));
        add(&mut regions[region], array.slot, formula(&array.bytes));
    }
    regions
}

fn add(region: &mut Region, slot: Slot, bytes: Formula) {
    region.slots.push(slot);
    let constant = region.sizes.iter_mut().find_map(|size| match size {
        Formula::Constant(largest) => Some(largest),
        _ => None,
    });
    if let (Some(largest), Formula::Constant(bytes)) = (constant, &bytes) {
        *largest = *bytes.max(largest);
    } else if !region.sizes.contains(&bytes) {
        region.sizes.push(bytes);
    }
}
