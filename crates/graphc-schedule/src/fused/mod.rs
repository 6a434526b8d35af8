//! A graph after fusion: kernels of loop nests, in the order in which they run.
//!
//! A [`Nest`] says what is stored at each point of a box of indices, as one expression in which
//! views have become index maps. It says nothing of loop order, tiles or vectors.

mod boundaries;
mod display;
mod dot;
mod recurrence;
mod work;

use std::sync::Arc;

use graphc_ir::{Combine, Graph, MapFn, NodeId, ProductPlan, Value};
use graphc_tensor::{Dim, ScalarType, Symbol};
use rustc_hash::FxHashMap;

pub use self::boundaries::Boundary;
pub(crate) use self::display::{expression_texts, ranges};
pub use self::dot::{Drawn, dot};

/// A graph, and how to compute it.
#[derive(Clone, Debug)]
pub struct Fused {
    /// The graph after layout, whose values the kernels read and write.
    pub graph: Arc<Graph>,
    /// What to do, in order.
    pub steps: Vec<Step>,
    /// Why each value that is stored for another kernel could not be fused with its users.
    pub refusals: Vec<(NodeId, &'static str)>,
    /// For each scatter that stores only its updates, the value whose memory it takes over: an
    /// earlier scatter, or an input that a loop carries.
    pub overwrites: FxHashMap<Value, Value>,
}

/// One part of a fused graph.
#[derive(Clone, Debug)]
pub enum Step {
    /// Generated code.
    Kernel(Kernel),
    /// A node that the runtime carries out, with its bodies: a bind, branch, loop or call.
    Node(NodeId, Vec<Fused>),
}

/// Nests that run one after another on each block of the axes that they share.
#[derive(Clone, Debug, Default)]
pub struct Kernel {
    /// At least one.
    pub nests: Vec<Nest>,
    /// How many leading axes all nests have in common; 0 for one nest. Along them, a nest reads
    /// what an earlier one stored only at its own index.
    pub shared: usize,
    /// The values that nothing else reads, which therefore never exist whole.
    pub locals: Vec<Value>,
    /// Whether it runs once, at set-up, rather than in each run.
    pub is_invariant: bool,
    /// If set, the locals hold only a block of each row.
    pub softmax: Option<RunningSoftmax>,
    /// If there are any, the nests share no axes. All but the last fill the one local, a band at a
    /// time, for the last to read.
    pub staged: Vec<StagedAxis>,
    /// Whether the one shared axis is the steps of a loop, each of which reads what the last stored.
    pub is_recurrent: bool,
    /// If set, it runs only at some sizes. At the others, other kernels do its work.
    pub version: Option<Version>,
}

/// The numbers of a product's rows at which a kernel runs.
#[derive(Clone, Debug)]
pub struct Version {
    /// The number of rows.
    pub rows: Dim,
    /// The least.
    pub least: usize,
    /// The most, if there is a limit.
    pub most: Option<usize>,
}

impl Version {
    /// 1 if the kernel runs, and else 0.
    pub fn calls(&self) -> Dim {
        let at_least = |limit: usize| (&self.rows - limit + 1).greater(0).lesser(1);
        at_least(self.least) - self.most.map_or(Dim::ZERO, |most| at_least(most + 1))
    }
}

/// An axis along which an operand is staged in bands. Position `p` of the reader needs the positions
/// from `stride · p` to `stride · p + reach` of the operand.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StagedAxis {
    /// The reader's axis.
    pub axis: Symbol,
    /// The reader's positions in a band.
    pub block: usize,
    /// How far the window moves.
    pub stride: usize,
    /// The last position of the first window.
    pub reach: usize,
    /// The operand's axis.
    pub dimension: usize,
    /// Where along that each nest that fills the operand stores.
    pub positions: Vec<Dim>,
}

impl StagedAxis {
    /// The operand's positions that `count` of the reader's need.
    pub fn span(&self, count: &Dim) -> Dim {
        (count - 1) * self.stride + self.reach + 1
    }
}

/// Says that a kernel is attention, and can take its keys a block at a time.
///
/// Its last five nests find each row's peak, the weights `exp(score - peak)`, their total, each
/// weight's share of that, and the sum of the values times the shares. Those before give the scores.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RunningSoftmax {
    /// The axis of the keys, in every nest but the last.
    pub keys: Symbol,
    /// The keys in a block.
    pub block: usize,
    /// In the nest of the shares: the product or the quotient of a weight and the total's result.
    pub share: ExprId,
    /// Whether that nest stores 0 in place of NaN.
    pub zeroes_nan: bool,
}

/// Stores at each point of a box of indices.
#[derive(Clone, Debug, Default)]
pub struct Nest {
    /// An [index](Symbol::index) for each axis whose size is not 1, outermost first.
    pub axes: Vec<Symbol>,
    /// Expressions with their types. Each refers only to earlier ones.
    pub exprs: Vec<(Expr, ScalarType)>,
    /// The indices that come from data.
    pub lookups: Vec<Lookup>,
    /// Where each result goes.
    pub stores: Vec<(Access, ExprId)>,
    /// Those of its axes whose positions must be visited in order, as one may read or overwrite what
    /// another has stored.
    pub serial_axes: Vec<Symbol>,
    /// Whether the results are stored after every step of the reduction, as a scan's are. The
    /// reduction's one axis is then an axis of the results too, though not one of `axes`.
    pub is_running: bool,
    /// The plan of the product that its reduction is, if it has one.
    pub product: Option<ProductPlan>,
    /// If set, it computes `exp(score - peak)` for a softmax, and no other exponential.
    pub softmax_weights: Option<SoftmaxWeights>,
    /// The nodes that it computes.
    pub nodes: Vec<NodeId>,
}

/// What a softmax needs of its weights. None is over 1, which makes their exponential shorter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SoftmaxWeights {
    /// Each to its last digit.
    Exact,
    /// Denormal ones may be 0, as they only weigh the values of attention. A mask of -100 makes many,
    /// and Intel's CPUs take a hundred times as long to multiply them.
    Normal,
}

/// A position in [`Nest::exprs`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ExprId(pub usize);

/// A scalar that depends on a nest's indices. `A` says where a load reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr<A = Access> {
    /// A number, as its bit pattern.
    Number(u64),
    /// An integer function of indices and sizes.
    Index(Dim),
    /// An element of a stored array.
    Load(A),
    /// A function of other expressions.
    Map(MapFn, Vec<ExprId>),
    /// An expression combined over further axes, outermost first.
    Reduce(Combine, Vec<Symbol>, ExprId),
}

/// One element of a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// The array.
    pub value: Value,
    /// The position on each of its axes.
    pub index: Vec<Dim>,
}

/// An index that is read from data. A negative one counts from the end of the symbol's extent, and
/// one out of range fails the run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lookup {
    /// What stands for it in index maps.
    pub symbol: Symbol,
    /// Its value.
    pub index: ExprId,
    /// The gather or scatter that it is of.
    pub node: NodeId,
    /// Whether it is in the reduction's body, so that a reduction of no steps doesn't need it.
    pub is_inner: bool,
}

/// The number of values that an [index](Symbol::index) takes.
pub fn extent(index: &Symbol) -> &Dim {
    index.as_index().expect("the axes of a nest are indices").1
}

/// One position that runs through all `axes`, and their size together.
pub fn flattened(axes: &[Symbol]) -> (Dim, Dim) {
    axes.iter().fold((Dim::ZERO, Dim::ONE), |(position, size), axis| {
        (position * extent(axis) + axis, size * extent(axis))
    })
}

impl<A> Expr<A> {
    /// The expression with other ids for its operands.
    pub(crate) fn renumbered(mut self, new: impl Fn(ExprId) -> ExprId) -> Self {
        match &mut self {
            Self::Map(_, operands) => operands.iter_mut().for_each(|id| *id = new(*id)),
            Self::Reduce(_, _, body) => *body = new(*body),
            Self::Number(_) | Self::Index(_) | Self::Load(_) => {}
        }
        self
    }
}

impl Nest {
    /// The nest with symbols replaced in its index expressions. Its lists of axes stay.
    pub(crate) fn substituted(&self, replacement: &impl Fn(&Symbol) -> Option<Dim>) -> Self {
        let mut nest = self.clone();
        let read = nest.exprs.iter_mut().flat_map(|(expr, _)| match expr {
            Expr::Index(dim) => std::slice::from_mut(dim),
            Expr::Load(load) => &mut load.index[..],
            _ => &mut [],
        });
        for dim in read.chain(nest.stores.iter_mut().flat_map(|(store, _)| &mut store.index)) {
            *dim = dim.substitute(replacement);
        }
        nest
    }

    /// The axes of its reduction, if it has one.
    pub fn reduction_axes(&self) -> &[Symbol] {
        let axes = self.exprs.iter().find_map(|(expr, _)| match expr {
            Expr::Reduce(_, axes, _) => Some(&axes[..]),
            _ => None,
        });
        axes.unwrap_or_default()
    }

    /// Its axes, those of its reduction, and its indices from data.
    fn indices(&self) -> impl Iterator<Item = &Symbol> {
        let lookups = self.lookups.iter().map(|lookup| &lookup.symbol);
        self.axes.iter().chain(self.reduction_axes()).chain(lookups)
    }

    /// Every element that the nest reads.
    pub fn loads(&self) -> impl Iterator<Item = &Access> {
        self.exprs.iter().filter_map(|(expr, _)| match expr {
            Expr::Load(access) => Some(access),
            _ => None,
        })
    }
}

impl Kernel {
    /// The values that the kernel stores.
    pub fn stored(&self) -> impl Iterator<Item = Value> {
        self.nests.iter().flat_map(|nest| &nest.stores).map(|(access, _)| access.value)
    }
}
