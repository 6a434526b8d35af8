//! Fused kernels that are bound to memory: each access has become an offset into a buffer. They are
//! what a [loop tree](crate::tree) is made from.

use std::fmt;

use graphc_ir::{Combine, Dot, Dots, MapFn, ProductPlan};
use graphc_tensor::{Dim, ScalarType, Symbol};

use crate::LARGEST_PICKED_STRIDE;
use crate::fused::{
    Expr, ExprId, RunningSoftmax, SoftmaxWeights, StagedAxis, expression_texts, extent, ranges,
};
use crate::key_split::KeySplit;

/// All that decides a kernel's code. Equal ones are compiled once.
///
/// The kernel's arguments are the table of scalar functions, the buffers that are
/// [arguments](Storage::Argument), and the symbols.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FlatKernel {
    /// At least one.
    pub nests: Vec<FlatNest>,
    /// How many leading axes the nests share.
    pub shared: usize,
    /// How many positions of the last shared axis the nests work on at a time.
    pub block: usize,
    /// As in [`Kernel::softmax`](crate::fused::Kernel::softmax).
    pub softmax: Option<RunningSoftmax>,
    /// If set, threads share the running softmax's keys, and this kernel is one of the two phases.
    pub key_split: Option<KeySplit>,
    /// The operand that is staged in bands, if there is one.
    pub staging: Option<Staging>,
    /// As in [`Kernel::is_recurrent`](crate::fused::Kernel::is_recurrent).
    pub is_recurrent: bool,
    /// The memory that it reads and writes.
    pub buffers: Vec<Buffer>,
    /// The size of the buffers in the scratch, together.
    pub scratch_bytes: Dim,
    /// The sizes that it takes, with the position of each among the arguments.
    pub symbols: Vec<(Symbol, usize)>,
}

/// An operand whose buffer holds one band, though the nests' offsets count from the whole one's start.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Staging {
    /// How it is cut.
    pub axes: Vec<StagedAxis>,
    /// A position in [`FlatKernel::buffers`].
    pub buffer: usize,
    /// The buffer's stride along each of `axes`.
    pub strides: Vec<Dim>,
}

/// An array that a kernel reads or writes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Buffer {
    /// Where it lies.
    pub storage: Storage,
    /// Whether a cache line past its end may be read, and so any vector that starts inside it.
    pub is_padded: bool,
    /// Whether it holds weights, which come from far away in each run.
    pub is_weight: bool,
}

/// Where a buffer lies.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    /// At the address in the argument with this position.
    Argument(usize),
    /// This many bytes into the thread's scratch.
    Scratch(Dim),
}

/// A [`Nest`](crate::fused::Nest) whose accesses are offsets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FlatNest {
    /// The axes of the results, outermost first.
    pub axes: Vec<Symbol>,
    /// Those of them whose positions must be visited in order.
    pub serial_axes: Vec<Symbol>,
    /// Expressions with their types. At most one is a reduction.
    pub exprs: Vec<(Expr<Element>, ScalarType)>,
    /// The indices that come from data.
    pub lookups: Vec<FlatLookup>,
    /// Where each result goes.
    pub stores: Vec<(Element, ExprId)>,
    /// Whether the results are stored after every step of the reduction, and not only the last.
    pub is_running: bool,
    /// The plan of the product that the reduction is, if it has one.
    pub product: Option<ProductPlan>,
    /// As in [`Nest::softmax_weights`](crate::fused::Nest::softmax_weights).
    pub softmax_weights: Option<SoftmaxWeights>,
    /// If set, the reduction's body is a product of two words that stands for this dot product.
    pub dot: Option<Dot>,
}

/// A [`Lookup`](crate::fused::Lookup) that knows how to fail.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FlatLookup {
    /// What stands for it in offsets.
    pub symbol: Symbol,
    /// Its value.
    pub index: ExprId,
    /// Whether it is in the reduction's body.
    pub is_inner: bool,
    /// What the kernel returns if the index is out of range.
    pub status: u32,
}

/// One element of a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Element {
    /// A position in [`FlatKernel::buffers`].
    pub buffer: usize,
    /// In elements.
    pub offset: Dim,
}

/// Makes indices that differ from all others of a kernel.
#[derive(Clone, Debug)]
pub struct IndexPool {
    next_id: u32,
}

impl IndexPool {
    pub(crate) fn after(nests: &[FlatNest]) -> Self {
        let ids = nests.iter().flat_map(FlatNest::indices).filter_map(Symbol::as_index);
        Self { next_id: ids.map(|(id, _)| id + 1).max().unwrap_or(0) }
    }

    /// A new index that stays under `extent`.
    pub fn fresh(&mut self, extent: &Dim) -> Symbol {
        self.next_id += 1;
        Symbol::index(self.next_id - 1, extent.clone())
    }
}

impl FlatKernel {
    /// Every expression over sizes and indices.
    pub fn dims(&self) -> impl Iterator<Item = &Dim> {
        let nests =
            self.nests.iter().flat_map(|nest| nest.indices().map(extent).chain(nest.dims()));
        let staged = self.staging.iter().flat_map(|staging| {
            staging.axes.iter().flat_map(|staged| &staged.positions).chain(&staging.strides)
        });
        nests.chain(staged).chain([&self.scratch_bytes])
    }

    /// Replaces the sizes throughout, as [`Dim::replace_sizes`] does in one expression.
    pub fn replace_sizes(&mut self, replacement: &impl Fn(&Dim) -> Dim) {
        let in_dim = |dim: &mut Dim| *dim = dim.replace_sizes(replacement);
        let in_index = |index: &mut Symbol| *index = index.replace_sizes(replacement);
        for nest in &mut self.nests {
            nest.axes.iter_mut().chain(&mut nest.serial_axes).for_each(in_index);
            nest.lookups.iter_mut().for_each(|lookup| in_index(&mut lookup.symbol));
            for (expr, _) in &mut nest.exprs {
                match expr {
                    Expr::Index(dim) | Expr::Load(Element { offset: dim, .. }) => in_dim(dim),
                    Expr::Reduce(_, axes, _) => axes.iter_mut().for_each(in_index),
                    Expr::Number(_) | Expr::Map(..) => {}
                }
            }
            nest.stores.iter_mut().for_each(|(element, _)| in_dim(&mut element.offset));
        }
        for buffer in &mut self.buffers {
            if let Storage::Scratch(offset) = &mut buffer.storage {
                in_dim(offset);
            }
        }
        self.softmax.iter_mut().for_each(|softmax| in_index(&mut softmax.keys));
        if let Some(Staging { axes, strides, .. }) = &mut self.staging {
            axes.iter_mut().for_each(|staged| in_index(&mut staged.axis));
            axes.iter_mut()
                .flat_map(|staged| &mut staged.positions)
                .chain(strides)
                .for_each(in_dim);
        }
        in_dim(&mut self.scratch_bytes);
    }

    /// About how many cycles it takes with this many `lanes`.
    pub fn cycles(&self, lanes: usize) -> Dim {
        self.nests.iter().map(|nest| nest.cycles(lanes)).sum()
    }
}

impl Element {
    /// The elements from one position of `axis` to the next, if whole vectors can be loaded along it.
    pub fn near_stride(&self, axis: &Symbol) -> Option<i64> {
        let stride = self.offset.slope(axis)?.as_constant()?;
        (1..=LARGEST_PICKED_STRIDE).contains(&stride).then_some(stride)
    }
}

/// The size of the groups, if `offset` moves along `axis` as `axis / size * size` does and a vector holds
/// several whole groups. A convolution with small groups reads its image so.
pub fn group_size(offset: &Dim, axis: &Symbol, lanes: usize) -> Option<usize> {
    let mut sizes = (1..lanes.ilog2()).map(|digits| 1 << digits);
    let first_of_group = |size: usize| Dim::from(axis) / size * size;
    sizes.find(|&size| offset.mentions(axis) && !(offset - first_of_group(size)).mentions(axis))
}

impl FlatNest {
    /// Every index expression.
    pub fn dims(&self) -> impl Iterator<Item = &Dim> {
        let read = self.exprs.iter().filter_map(|(expr, _)| match expr {
            Expr::Index(dim) | Expr::Load(Element { offset: dim, .. }) => Some(dim),
            _ => None,
        });
        read.chain(self.stores.iter().map(|(element, _)| &element.offset))
    }

    /// Every load and every store.
    pub(crate) fn elements(&self) -> impl Iterator<Item = &Element> {
        let loads = self.exprs.iter().filter_map(|(expr, _)| match expr {
            Expr::Load(element) => Some(element),
            _ => None,
        });
        loads.chain(self.stores.iter().map(|(element, _)| element))
    }

    /// Its axes, those of its reduction, and its indices from data.
    pub fn indices(&self) -> impl Iterator<Item = &Symbol> {
        let lookups = self.lookups.iter().map(|lookup| &lookup.symbol);
        self.axes.iter().chain(self.inner_axes()).chain(lookups)
    }

    /// Whether it has a reduction that adds.
    pub(crate) fn is_sum(&self) -> bool {
        self.exprs.iter().any(|(expr, _)| matches!(expr, Expr::Reduce(Combine::Sum, ..)))
    }

    /// Whether its reduction is a sum of products of elements from memory.
    pub(crate) fn is_product(&self) -> bool {
        let Some((_, _, body)) = self.reduction() else { return false };
        let is_load = |id: &&ExprId| matches!(self.exprs[id.0].0, Expr::Load(_));
        matches!(self.exprs[body.0].0, Expr::Map(MapFn::Mul, _))
            && self.reachable([body]).iter().filter(is_load).count() >= 2
    }

    /// The dot products in each step of its sum, if that is of operands quantised in blocks.
    pub(crate) fn block_dots(&self) -> Option<Dots> {
        self.exprs.iter().find_map(|(expr, _)| match expr {
            Expr::Map(MapFn::Dots(dots), _) => Some(*dots),
            _ => None,
        })
    }

    /// Whether some of its work must be done in order.
    pub(crate) fn is_serial(&self) -> bool {
        self.is_running || !self.serial_axes.is_empty()
    }

    /// Whether lanes may run along `axis`. Across a serial loop they must store side by side: lane by
    /// lane they would be slower than scalar code.
    pub(crate) fn allows_lanes(&self, axis: &Symbol) -> bool {
        let is_adjacent = |(store, _): &(Element, _)| store.offset.slope(axis) == Some(Dim::ONE);
        !self.is_serial()
            || self.axes.contains(axis)
                && !self.serial_axes.contains(axis)
                && self.lookups.iter().all(|lookup| !self.depends(lookup.index, axis))
                && self.stores.iter().all(is_adjacent)
    }

    pub(crate) fn can_use_vectors(&self) -> bool {
        !self.is_serial() || self.axes.iter().any(|axis| self.allows_lanes(axis))
    }

    /// The nest with some adjacent axes, of its own or of its reduction, replaced by others. Its
    /// index expressions stay.
    pub(crate) fn with_axes_replaced(mut self, old: &[Symbol], new: &[Symbol]) -> Self {
        let inner = self.exprs.iter_mut().filter_map(|(expr, _)| match expr {
            Expr::Reduce(_, axes, _) => Some(axes),
            _ => None,
        });
        for axes in inner.chain([&mut self.axes, &mut self.serial_axes]) {
            if let Some(start) = axes.iter().position(|axis| *axis == old[0]) {
                axes.splice(start..start + old.len(), new.iter().cloned());
            }
        }
        // A reduction over no axis is its one term.
        for (expr, ty) in &mut self.exprs {
            if let Expr::Reduce(_, axes, body) = expr
                && axes.is_empty()
            {
                *expr = Expr::Map(MapFn::Cast(*ty), vec![*body]);
            }
        }
        self
    }

    /// The nest with its offsets in one buffer counted from `origin`.
    pub(crate) fn shifted(&self, buffer: usize, origin: &Dim) -> Self {
        let mut nest = self.clone();
        let loads = nest.exprs.iter_mut().filter_map(|(expr, _)| match expr {
            Expr::Load(element) => Some(element),
            _ => None,
        });
        let elements = loads.chain(nest.stores.iter_mut().map(|(element, _)| element));
        elements.filter(|x| x.buffer == buffer).for_each(|x| x.offset = &x.offset - origin);
        nest
    }

    /// The nest with symbols replaced in its index expressions. Its lists of axes stay.
    pub(crate) fn substituted(&self, replacement: &impl Fn(&Symbol) -> Option<Dim>) -> Self {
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
    pub fn inner_axes(&self) -> &[Symbol] {
        self.reduction().map_or(&[], |(_, axes, _)| axes)
    }

    /// The reduction, its axes and its body.
    pub fn reduction(&self) -> Option<(ExprId, &[Symbol], ExprId)> {
        self.exprs.iter().enumerate().find_map(|(position, (expr, _))| match expr {
            Expr::Reduce(_, axes, body) => Some((ExprId(position), &axes[..], *body)),
            _ => None,
        })
    }

    /// The indices from data that `dim` mentions.
    pub fn lookups_in(&self, dim: &Dim) -> impl Iterator<Item = &FlatLookup> {
        self.lookups.iter().filter(|lookup| dim.mentions(&lookup.symbol))
    }

    /// Whether `dim` changes along `axis`, perhaps through an index from data.
    pub(crate) fn moves_with(&self, dim: &Dim, axis: &Symbol) -> bool {
        dim.mentions(axis) || self.lookups_in(dim).any(|lookup| self.depends(lookup.index, axis))
    }

    /// Whether the expression changes along `axis`.
    pub(crate) fn depends(&self, id: ExprId, axis: &Symbol) -> bool {
        self.dependents(axis)[id.0]
    }

    /// Whether each expression changes along `axis`.
    pub fn dependents(&self, axis: &Symbol) -> Vec<bool> {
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
    pub fn operands(&self, id: ExprId) -> Vec<ExprId> {
        match &self.exprs[id.0].0 {
            Expr::Map(_, operands) => operands.clone(),
            Expr::Index(dim) | Expr::Load(Element { offset: dim, .. }) => {
                self.lookups_in(dim).map(|lookup| lookup.index).collect()
            }
            Expr::Number(_) | Expr::Reduce(..) => Vec::new(),
        }
    }

    /// `roots` and all that they are computed from, not counting a reduction's body.
    pub(crate) fn reachable(&self, roots: impl IntoIterator<Item = ExprId>) -> Vec<ExprId> {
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
    pub(crate) fn inner_and_outer(&self) -> (Vec<ExprId>, Vec<ExprId>) {
        let inner = self.reachable(self.reduction().map(|(_, _, body)| body));
        (inner, self.reachable(self.stores.iter().map(|&(_, value)| value)))
    }

    /// About how many instructions the expressions take.
    pub(crate) fn instructions(&self, exprs: &[ExprId]) -> usize {
        let count = |id: &ExprId| match self.exprs[id.0].0 {
            Expr::Number(_) | Expr::Load(_) | Expr::Reduce(..) => 0,
            Expr::Map(MapFn::Div | MapFn::Sqrt, _) => 8,
            Expr::Map(MapFn::Exp | MapFn::Log | MapFn::Sigmoid | MapFn::Tanh | MapFn::Erf, _) => 20,
            Expr::Map(MapFn::Sin | MapFn::Cos | MapFn::Tan | MapFn::Rem, _) => 20,
            Expr::Map(MapFn::Expm1 | MapFn::Sinh | MapFn::Cosh, _) => 20,
            Expr::Map(MapFn::Asin | MapFn::Acos | MapFn::Atan | MapFn::Log1p, _) => 30,
            Expr::Map(MapFn::Asinh | MapFn::Acosh | MapFn::Atanh, _) => 50,
            Expr::Map(MapFn::Pow, _) => 80,
            Expr::Map(MapFn::Dots(dots), _) => dots.words(),
            _ => 1,
        };
        exprs.iter().map(count).sum()
    }

    /// About how many cycles the whole nest takes, at two instructions a cycle.
    pub(crate) fn cycles(&self, lanes: usize) -> Dim {
        let size = |axes: &[Symbol]| axes.iter().map(extent).product::<Dim>();
        let (inner, outer) = self.inner_and_outer();
        let traffic = 4 * self.dims().count();
        let steps = if inner.is_empty() { 0 } else { self.instructions(&inner).max(1) };
        size(&self.axes) * (size(self.inner_axes()) * steps + self.instructions(&outer) + traffic)
            / (2 * lanes)
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "b{}[{}]", self.buffer, self.offset)
    }
}

impl fmt::Display for FlatNest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.axes[..] {
            [] => f.write_str("once")?,
            axes => write!(f, "for {}", ranges(axes))?,
        }
        f.write_str(if self.is_running { ", storing each step" } else { "" })?;
        self.dot.iter().try_for_each(|dot| write!(f, ", with dot products of {dot}"))?;
        let results = self.stores.iter().map(|&(_, id)| id);
        let (shared, texts) = expression_texts(&self.exprs, results, Element::to_string);
        shared.iter().try_for_each(|line| write!(f, "\n    {line}"))?;
        for lookup in &self.lookups {
            write!(f, "\n    {} = {}", lookup.symbol, texts[lookup.index.0])?;
        }
        self.stores.iter().try_for_each(|(to, id)| write!(f, "\n    {to} = {}", texts[id.0]))
    }
}
