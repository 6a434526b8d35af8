//! Takes a reduction a few steps at a time, with its partial results in the scratch.

use graphc_tensor::{Dim, ScalarType, Symbol};

use super::draft::Draft;
use super::row_blocks::{Block, in_blocks, in_serial_blocks, stage};
use crate::flat::FlatNest;
use crate::fused::Expr;
use crate::tree::{Node, Tree};

/// How a reduction is cut. Each axis comes with the positions in one of its blocks.
pub(super) struct Partials<'a> {
    /// The axes of a block of results, outermost first.
    pub(super) results: &'a [(&'a Symbol, usize)],
    /// The reduction's one axis. A running reduction must take one step at a time.
    pub(super) steps: (&'a Symbol, usize),
    /// The type of the partial results.
    pub(super) ty: ScalarType,
}

impl Partials<'_> {
    /// All of `nest`, which must have no lookups.
    pub(super) fn nodes(&self, tree: &mut Tree, nest: &FlatNest) -> Vec<Node> {
        let (id, ..) = nest.reduction().expect("it has a reduction");
        let (Expr::Reduce(combine, ..), own_type) = nest.exprs[id.0] else {
            unreachable!("it is one")
        };
        let place = |&(axis, size): &(&Symbol, usize)| (Dim::from(axis) % size, size.into());
        let partials = tree.temporary(self.ty, &self.results.iter().map(place).collect::<Vec<_>>());
        let first = Draft::filling(&nest.axes, &partials, combine.identity(self.ty));

        let mut draft = Draft::over(&nest.axes);
        let own = draft.copy(nest, id, &mut Default::default());
        let (old, own) = (draft.load(&partials), draft.cast(own, self.ty));
        let new = draft.map(combine.function(), [old, own]);
        let mut stores = vec![(&partials.element, new)];
        if nest.is_running {
            let so_far = draft.cast(new, own_type);
            stores.extend(draft.results(nest, so_far));
        }
        let joining = draft.storing(stores);
        let epilogue = (!nest.is_running).then(|| {
            Draft::epilogue(nest, |draft| {
                let whole = draft.load(&partials);
                draft.cast(whole, own_type)
            })
        });

        let others = nest.axes.iter().filter(|axis| self.results.iter().all(|(x, _)| x != axis));
        let sizes = others.map(|axis| (axis, 1)).chain(self.results.iter().copied().rev());
        in_blocks(&mut tree.indices, &sizes.collect::<Vec<_>>(), &mut |indices, blocks| {
            let mut nodes = vec![stage(&first, blocks, indices)];
            nodes.extend(in_serial_blocks(indices, self.steps, &mut |indices, steps: &[Block]| {
                vec![stage(&joining, &[blocks, steps].concat(), indices)]
            }));
            nodes.extend(epilogue.as_ref().map(|epilogue| stage(epilogue, blocks, indices)));
            nodes
        })
    }
}
