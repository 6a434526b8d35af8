//! Loop nests over flat buffers.

use graphc_ir::MapFn;
use graphc_ir::fused::{Expr, ExprId, extent};
use graphc_tensor::{Dim, ScalarType, Symbol};

use crate::kernel::Dot;

/// All that decides a kernel's code. Equal ones are compiled once.
///
/// The kernel's arguments are the table of scalar functions, the buffers that are
/// [arguments](Storage::Argument), and the symbols.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FlatKernel {
    pub(crate) nests: Vec<FlatNest>,
    /// How many leading axes the nests share, and how many indices of the last are in one block.
    pub(crate) shared: usize,
    pub(crate) block: usize,
    pub(crate) buffers: Vec<Buffer>,
    /// The sizes that it takes, with the position of each among the arguments.
    pub(crate) symbols: Vec<(Symbol, usize)>,
    pub(crate) is_vector: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Buffer {
    pub(crate) storage: Storage,
    /// Whether a vector that starts inside it can be read whole.
    pub(crate) is_padded: bool,
    /// Whether it holds weights, which come from far away in each run.
    pub(crate) is_weight: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Storage {
    /// At the address in the argument with this position.
    Argument(usize),
    /// This many bytes into the thread's scratch.
    Scratch(Dim),
}

/// A [`graphc_ir::fused::Nest`] whose accesses are offsets.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FlatNest {
    pub(crate) axes: Vec<Symbol>,
    /// At most one is a reduction.
    pub(crate) exprs: Vec<(Expr<Element>, ScalarType)>,
    pub(crate) lookups: Vec<FlatLookup>,
    pub(crate) stores: Vec<(Element, ExprId)>,
    pub(crate) is_serial: bool,
    /// If set, the reduction's body is a product of two words that stands for this dot product.
    pub(crate) dot: Option<Dot>,
}

/// A [`graphc_ir::fused::Lookup`] that knows how to fail.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FlatLookup {
    pub(crate) symbol: Symbol,
    pub(crate) index: ExprId,
    pub(crate) is_inner: bool,
    /// The kernel's, if the index is out of range.
    pub(crate) status: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Element {
    /// A position in [`FlatKernel::buffers`].
    pub(crate) buffer: usize,
    /// In elements.
    pub(crate) offset: Dim,
}

impl FlatNest {
    /// Every index expression.
    pub(crate) fn dims(&self) -> impl Iterator<Item = &Dim> {
        let read = self.exprs.iter().filter_map(|(expr, _)| match expr {
            Expr::Index(dim) | Expr::Load(Element { offset: dim, .. }) => Some(dim),
            _ => None,
        });
        read.chain(self.stores.iter().map(|(element, _)| &element.offset))
    }

    /// The nest with symbols replaced in its index expressions. Its lists of axes stay.
    pub(super) fn substituted(&self, replacement: &impl Fn(&Symbol) -> Option<Dim>) -> Self {
        let mut nest = self.clone();
        let read = nest.exprs.iter_mut().filter_map(|(expr, _)| match expr {
            Expr::Index(dim) | Expr::Load(Element { offset: dim, .. }) => Some(dim),
            _ => None,
        });
        for dim in read.chain(nest.stores.iter_mut().map(|(element, _)| &mut element.offset)) {
            *dim = dim.substitute(replacement);
        }
        nest
    }

    /// The axes of the reduction, if there is one.
    pub(crate) fn inner_axes(&self) -> &[Symbol] {
        self.reduction().map_or(&[], |(_, axes, _)| axes)
    }

    /// The reduction, its axes and its body.
    pub(super) fn reduction(&self) -> Option<(ExprId, &[Symbol], ExprId)> {
        self.exprs.iter().enumerate().find_map(|(position, (expr, _))| match expr {
            Expr::Reduce(_, axes, body) => Some((ExprId(position), &axes[..], *body)),
            _ => None,
        })
    }

    /// The indices from data that `dim` mentions.
    pub(super) fn lookups_in(&self, dim: &Dim) -> impl Iterator<Item = &FlatLookup> {
        self.lookups.iter().filter(|lookup| dim.mentions(&lookup.symbol))
    }

    /// Whether `dim` changes along `axis`, perhaps through an index from data.
    pub(super) fn moves_with(&self, dim: &Dim, axis: &Symbol) -> bool {
        dim.mentions(axis) || self.lookups_in(dim).any(|lookup| self.depends(lookup.index, axis))
    }

    /// Whether the expression changes along `axis`.
    pub(super) fn depends(&self, id: ExprId, axis: &Symbol) -> bool {
        self.dependents(axis)[id.0]
    }

    /// Whether each expression changes along `axis`.
    pub(super) fn dependents(&self, axis: &Symbol) -> Vec<bool> {
        let mut changes = Vec::with_capacity(self.exprs.len());
        for (position, (expr, _)) in self.exprs.iter().enumerate() {
            let itself = match expr {
                Expr::Index(dim) | Expr::Load(Element { offset: dim, .. }) => dim.mentions(axis),
                Expr::Reduce(_, axes, _) => !axes.contains(axis),
                Expr::Number(_) | Expr::Map(..) => false,
            };
            changes.push(
                itself || self.operands(ExprId(position)).iter().any(|operand| changes[operand.0]),
            );
        }
        changes
    }

    /// The expressions that `id` is computed from, not counting a reduction's body.
    pub(super) fn operands(&self, id: ExprId) -> Vec<ExprId> {
        match &self.exprs[id.0].0 {
            Expr::Map(_, operands) => operands.clone(),
            Expr::Index(dim) | Expr::Load(Element { offset: dim, .. }) => {
                self.lookups_in(dim).map(|lookup| lookup.index).collect()
            }
            Expr::Number(_) | Expr::Reduce(..) => Vec::new(),
        }
    }

    /// `roots` and all that they are computed from, not counting a reduction's body.
    pub(super) fn reachable(&self, roots: impl IntoIterator<Item = ExprId>) -> Vec<ExprId> {
        let mut is_reached = vec![false; self.exprs.len()];
        roots.into_iter().for_each(|root| is_reached[root.0] = true);
        for position in (0..self.exprs.len()).rev() {
            if is_reached[position] {
                self.operands(ExprId(position))
                    .iter()
                    .for_each(|operand| is_reached[operand.0] = true);
            }
        }
        (0..self.exprs.len()).filter(|&position| is_reached[position]).map(ExprId).collect()
    }

    /// What is computed in each step of the reduction, and what once for each point.
    pub(super) fn inner_and_outer(&self) -> (Vec<ExprId>, Vec<ExprId>) {
        let inner = self.reachable(self.reduction().map(|(_, _, body)| body));
        (inner, self.reachable(self.stores.iter().map(|&(_, value)| value)))
    }

    /// About how many instructions the expressions take.
    pub(super) fn instructions(&self, exprs: &[ExprId]) -> usize {
        let count = |id: &ExprId| match self.exprs[id.0].0 {
            Expr::Number(_) | Expr::Load(_) | Expr::Reduce(..) => 0,
            Expr::Map(MapFn::Div | MapFn::Sqrt, _) => 8,
            Expr::Map(MapFn::Exp | MapFn::Log | MapFn::Sigmoid | MapFn::Tanh | MapFn::Erf, _) => 20,
            Expr::Map(MapFn::Sin | MapFn::Cos, _) => 20,
            Expr::Map(function, _) if !function.has_vector_form() => 100,
            _ => 1,
        };
        exprs.iter().map(count).sum()
    }

    /// About how many cycles the whole nest takes, at two instructions a cycle.
    pub(super) fn cycles(&self, lanes: usize) -> Dim {
        let size = |axes: &[Symbol]| axes.iter().map(extent).product::<Dim>();
        let (inner, outer) = self.inner_and_outer();
        let traffic = 4 * self.dims().count();
        let steps = if inner.is_empty() { 0 } else { self.instructions(&inner).max(1) };
        size(&self.axes) * (size(self.inner_axes()) * steps + self.instructions(&outer) + traffic)
            / (2 * lanes)
    }
}
