//! The closed set of node kinds.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use graphc_tensor::{Dim, Layout, NDArrayDescriptor, Number, ScalarType, Symbol};

use crate::{Constant, Graph, MapFn, Routine};

/// What a node computes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// One of the graph's inputs.
    Input(NDArrayDescriptor),
    /// An array that is known at compile time.
    Constant(Constant),
    /// A small `i64` vector whose elements are symbolic, such as a shape.
    Sizes(Vec<Dim>),
    /// The vector `0, 1, …, count - 1`, of `i32` or `i64`.
    Iota {
        /// The type of the elements.
        scalar_type: ScalarType,
        /// The length.
        count: Dim,
    },
    /// A function of each element. Operands broadcast as in NumPy, along axes of the constant
    /// size 1; symbolic sizes are required to be equal.
    Map(MapFn),
    /// The same elements, in row-major order, in this shape.
    Reshape(Vec<Dim>),
    /// Axis `k` of the result is axis `order[k]` of the operand.
    Transpose(Vec<usize>),
    /// The operand repeated to fill this shape, by the rule of [`Op::Map`].
    Broadcast(Vec<Dim>),
    /// Elements `start, start + step, …` of one axis, all of which must exist.
    Slice {
        /// The axis that is cut.
        axis: usize,
        /// The first position.
        start: Dim,
        /// The distance between positions, which may be negative but not zero.
        step: i64,
        /// The number of positions.
        count: Dim,
    },
    /// Sliding windows: `result[.., p, .., t] = x[.., p * stride + t * dilation, ..]`. The axis
    /// counts the windows that fit whole, at least one, and a new last axis runs through each.
    Window {
        /// The axis that the window slides along.
        axis: usize,
        /// The elements in a window.
        size: Dim,
        /// The distance between windows.
        stride: usize,
        /// The distance between a window's elements.
        dilation: usize,
    },
    /// The first operand with this many copies of the second, a scalar, before and after each
    /// axis. No amount is negative.
    Pad(Vec<(Dim, Dim)>),
    /// The operands joined along an axis.
    Concat(usize),
    /// NumPy's `x[:, i, j]`: operands `x, i, j, …` index consecutive axes of `x` from this one on,
    /// and their broadcast shape takes the place of those axes. Indices are `i32` or `i64`. A
    /// negative one counts from the end, and one out of range fails the run.
    Gather(usize),
    /// NumPy's `x[:, i, j] = updates` on a copy of `x`: the operands are `x, updates, i, j, …`,
    /// and `updates` has the shape that [`Op::Gather`] gives. Updates apply in row-major order.
    Scatter {
        /// The first axis that is indexed.
        axis: usize,
        /// How an update joins the element that is there. `None` replaces it.
        combine: Option<Combine>,
    },
    /// Combines the elements along some axes, which stay, with size 1.
    Reduce {
        /// How elements are combined.
        combine: Combine,
        /// The axes, in rising order.
        axes: Vec<usize>,
    },
    /// Each element combined with all before it along an axis.
    Scan {
        /// How elements are combined.
        combine: Combine,
        /// The axis.
        axis: usize,
    },
    /// A sum of products of two operands.
    Contraction(Contraction),
    /// Slides weights `[out, in / groups, taps…]` over an image `[batch, in, sizes…]`, unpadded.
    Convolution(Convolution),
    /// Gives a symbol the value of an `i64` scalar, in mid-run. A value outside the symbol's bounds
    /// fails the run. There is no result.
    Bind(Symbol),
    /// Runs one of two graphs.
    If(If),
    /// Runs a graph repeatedly.
    Loop(Loop),
    /// Calls a routine.
    Call(Routine),
    /// The same values, stored in this layout.
    Relayout(Layout),
}

/// An associative way to join elements. On `bool`, `Min` is "all" and `Max` is "any".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Combine {
    /// Adds.
    Sum,
    /// Multiplies.
    Product,
    /// Keeps the least, or NaN.
    Min,
    /// Keeps the greatest, or NaN.
    Max,
}

impl Combine {
    /// The name in the text form.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Product => "product",
            Self::Min => "min",
            Self::Max => "max",
        }
    }

    /// The way with this [name](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Sum, Self::Product, Self::Min, Self::Max].into_iter().find(|x| x.name() == name)
    }

    /// The function that joins two elements.
    pub fn function(self) -> MapFn {
        match self {
            Self::Sum => MapFn::Add,
            Self::Product => MapFn::Mul,
            Self::Min => MapFn::Min,
            Self::Max => MapFn::Max,
        }
    }

    /// The result for no elements.
    pub fn identity(self, ty: ScalarType) -> Number {
        ty.cast(match self {
            Self::Sum => 0.into(),
            Self::Product => 1.into(),
            Self::Min if ty.is_float() => f64::INFINITY.into(),
            Self::Max if ty.is_float() => f64::NEG_INFINITY.into(),
            Self::Min => Number::Int(ty.integer_range().1),
            Self::Max => Number::Int(ty.integer_range().0),
        })
    }
}

/// Einstein summation: each axis has a label, and labels that the output lacks are summed over.
/// No list has a label twice, and axes with one label have one size.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Contraction {
    /// The labels of the first operand's axes.
    pub left: Vec<usize>,
    /// The labels of the second operand's axes.
    pub right: Vec<usize>,
    /// The labels of the result's axes.
    pub output: Vec<usize>,
}

/// The attributes of [`Op::Convolution`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Convolution {
    /// The distance between windows, for each spatial axis.
    pub strides: Vec<usize>,
    /// The distance between taps, for each spatial axis.
    pub dilations: Vec<usize>,
    /// The number of equal groups that channels fall into. Outputs see their own group's inputs.
    pub groups: usize,
}

/// The operands are a `bool` scalar, the first branch's inputs, and the second branch's inputs.
#[derive(Clone, Debug)]
pub struct If {
    /// The graphs for true and for false. Their outputs agree in number, type and rank.
    pub branches: [Arc<Graph>; 2],
    /// The sizes on which the branches differ.
    pub joins: Vec<Join>,
}

/// A size of an [`If`]'s result that depends on the branch taken.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Join {
    /// Which result.
    pub output: usize,
    /// Which of its axes.
    pub axis: usize,
    /// The symbol that the node binds to that size.
    pub symbol: Symbol,
}

/// The operands are the body's inputs for the first iteration.
///
/// The body's first `carried` outputs replace its first `carried` inputs for the next iteration,
/// and keep their shapes. Its other outputs are stacked along a new first axis.
#[derive(Clone, Debug)]
pub struct Loop {
    /// The graph that is repeated.
    pub body: Arc<Graph>,
    /// How many values pass from one iteration to the next.
    pub carried: usize,
    /// The symbol that counts iterations from 0, inside the body.
    pub index: Symbol,
    /// The number of iterations, or the most if there is an `exit`.
    pub limit: Dim,
    /// If set, the body has one more output, last: a `bool` scalar that says whether to go on.
    /// The node binds this symbol to the number of iterations that ran.
    pub exit: Option<Symbol>,
}

impl PartialEq for If {
    fn eq(&self, other: &Self) -> bool {
        let same = |which: usize| Arc::ptr_eq(&self.branches[which], &other.branches[which]);
        same(0) && same(1) && self.joins == other.joins
    }
}

impl Eq for If {}

impl Hash for If {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.branches[0]).hash(state);
    }
}

impl PartialEq for Loop {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.body, &other.body)
            && (self.carried, &self.index, &self.limit, &self.exit)
                == (other.carried, &other.index, &other.limit, &other.exit)
    }
}

impl Eq for Loop {}

impl Hash for Loop {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.body).hash(state);
    }
}

impl Op {
    /// The kind's name in messages and dumps.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Input(_) => "input",
            Self::Constant(_) => "constant",
            Self::Sizes(_) => "sizes",
            Self::Iota { .. } => "iota",
            Self::Map(function) => function.name(),
            Self::Reshape(_) => "reshape",
            Self::Transpose(_) => "transpose",
            Self::Broadcast(_) => "broadcast",
            Self::Slice { .. } => "slice",
            Self::Window { .. } => "window",
            Self::Pad(_) => "pad",
            Self::Concat(_) => "concat",
            Self::Gather(_) => "gather",
            Self::Scatter { .. } => "scatter",
            Self::Reduce { .. } => "reduce",
            Self::Scan { .. } => "scan",
            Self::Contraction(_) => "contract",
            Self::Convolution(_) => "convolve",
            Self::Bind(_) => "bind",
            Self::If(_) => "if",
            Self::Loop(_) => "loop",
            Self::Call(routine) => routine.name(),
            Self::Relayout(_) => "relayout",
        }
    }

    /// Whether the node only finds its operand's elements at other indices.
    pub fn is_view(&self) -> bool {
        use Op::{Broadcast, Reshape, Slice, Transpose, Window};
        matches!(self, Reshape(_) | Transpose(_) | Broadcast(_) | Slice { .. } | Window { .. })
    }

    /// Whether equal operands always give equal results, with no other effect.
    pub fn is_pure(&self) -> bool {
        match self {
            Self::Input(_) | Self::Bind(_) | Self::If(_) | Self::Loop(_) => false,
            Self::Call(routine) => routine.is_pure(),
            _ => true,
        }
    }

    /// The graphs that the node runs.
    pub fn bodies(&self) -> &[Arc<Graph>] {
        match self {
            Self::If(choice) => &choice.branches,
            Self::Loop(repeat) => std::slice::from_ref(&repeat.body),
            _ => &[],
        }
    }

    /// The symbols that have a value once the node has run.
    pub fn bound_symbols(&self) -> Vec<&Symbol> {
        match self {
            Self::Bind(symbol) => vec![symbol],
            Self::If(choice) => choice.joins.iter().map(|join| &join.symbol).collect(),
            Self::Loop(repeat) => repeat.exit.iter().collect(),
            _ => Vec::new(),
        }
    }

    /// The sizes in the node's own attributes that are no constants, not counting its bodies.
    pub fn symbolic_dims(&self) -> Vec<Dim> {
        let mut dims = Vec::new();
        self.map_dims(|dim| {
            dims.extend(dim.as_constant().is_none().then(|| dim.clone()));
            dim.clone()
        });
        dims
    }

    /// The node with `change` applied to each dimension in its own attributes.
    pub fn map_dims(&self, mut change: impl FnMut(&Dim) -> Dim) -> Self {
        let mut op = self.clone();
        let dims: Vec<&mut Dim> = match &mut op {
            Self::Input(descriptor) => return Self::Input(descriptor.map_dims(change)),
            Self::Sizes(dims) | Self::Reshape(dims) | Self::Broadcast(dims) => {
                dims.iter_mut().collect()
            }
            Self::Iota { count, .. } | Self::Window { size: count, .. } => vec![count],
            Self::Slice { start, count, .. } => vec![start, count],
            Self::Pad(amounts) => amounts.iter_mut().flat_map(|(a, b)| [a, b]).collect(),
            Self::Loop(repeat) => vec![&mut repeat.limit],
            _ => Vec::new(),
        };
        for dim in dims {
            *dim = change(dim);
        }
        op
    }
}
