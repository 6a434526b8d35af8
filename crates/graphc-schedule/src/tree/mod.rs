//! The loop tree: a kernel as an explicit program of loops, which says in what order its work is
//! done, but not with which instructions.
//!
//! ```text
//! parallel for i0 in 0..100 step 6, unrolled
//!   for i1 in 0..64 step 16, vector
//!     tile 0
//!       for i2 in 0..32 step 4, unrolled
//!         accumulate
//! ```
//!
//! A [`Loop`] walks an axis of a nest in *pieces* of `step` positions. A [`Tile`] computes the nest on
//! the pieces of all the loops around it at once, in registers.

mod display;
mod tile;
mod verify;

use graphc_tensor::{Dim, Symbol};

pub use self::tile::{
    LEAD_BYTES, PacedStream, Panel, Prefetch, Shuffle, Stream, Tile, TilePlan, VectorTail,
};
use crate::flat::{Buffer, Element, FlatNest, IndexPool};

/// One kernel.
#[derive(Clone, Debug)]
pub struct Tree {
    /// What it does, in order.
    pub body: Vec<Node>,
    /// The memory that it reads and writes.
    pub buffers: Vec<Buffer>,
    /// The size of each thread's scratch.
    pub scratch_bytes: Dim,
    /// The elements in a vector, which is 1 in scalar code.
    pub lanes: usize,
    /// Where new indices come from.
    pub indices: IndexPool,
}

/// A statement.
#[derive(Clone, Debug)]
pub enum Node {
    /// Repeats its body.
    Loop(Loop),
    /// Runs one of two bodies.
    Choice(Choice),
    /// Gives an index its value, for the statements after it.
    Let(Symbol, Definition),
    /// Statements that read what earlier ones have stored, so that none of their loads may move up.
    Stage(Vec<Node>),
    /// A nest that has no loops yet. None is left in a finished tree.
    Nest(FlatNest),
    /// A nest at the current pieces of its axes.
    Tile(Tile),
    /// In a tile: adds the terms at the current pieces of the reduction's axes to the accumulators.
    Accumulate,
    /// In a tile: adds the accumulators to running totals, and starts them afresh.
    Flush,
}

/// Runs `body` for `index = start, start + step, …` while that is under `end`.
#[derive(Clone, Debug)]
pub struct Loop {
    /// The first position of the current piece.
    pub index: Symbol,
    /// Where the first piece starts.
    pub start: Dim,
    /// Where the last piece ends, which may make it shorter than `step`. It is not under `start`.
    pub end: Dim,
    /// The positions in a whole piece.
    pub step: usize,
    /// How a tile covers a piece.
    pub piece: Piece,
    /// In what order the pieces may run.
    pub order: Order,
    /// What is done for each piece, or each whole one if there is a `tail`.
    pub body: Vec<Node>,
    /// What is done instead of `body` for a last piece that is short. It counts as a piece of this
    /// loop, so that threads can share it, and has loops of its own over `index`.
    pub tail: Vec<Node>,
    /// Whether a short last piece starts earlier instead, so that it is whole.
    pub overlaps: bool,
}

/// In what order the pieces of a loop may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// One after another, as a piece may read or overwrite what an earlier one has stored.
    Serial,
    /// The same, but each piece is an item of work, so that a run can stop between two. Such a loop is
    /// the outermost.
    Resumable,
    /// In any order, on one thread.
    Free,
    /// On several threads. Such loops are the outermost, and directly nested.
    Parallel,
}

/// How a tile covers the positions of a piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece {
    /// Its code is repeated for each, so their number must be a constant.
    Unrolled,
    /// They are the lanes of vectors. Their number may be symbolic if it is at most one vector.
    Vector,
}

/// Runs `yes` if `left < right`, and else `no`.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the type's comment covers its fields")]
pub struct Choice {
    pub left: Dim,
    pub right: Dim,
    pub yes: Vec<Node>,
    pub no: Vec<Node>,
}

/// The value of a [`Node::Let`].
#[derive(Clone, Debug)]
pub enum Definition {
    /// A function of sizes and outer indices.
    Formula(Dim),
    /// An `i32` in memory.
    Load(Element),
}

impl Loop {
    /// A loop over each position from `start` up to `end`.
    pub(crate) fn new(index: Symbol, (start, end): (Dim, Dim), body: Vec<Node>) -> Self {
        let (piece, order, tail) = (Piece::Unrolled, Order::Free, Vec::new());
        Self { index, start, end, step: 1, piece, order, body, tail, overlaps: false }
    }

    /// The number of positions.
    pub fn length(&self) -> Dim {
        &self.end - &self.start
    }

    /// The number of pieces, a short last one included.
    pub fn pieces(&self) -> Dim {
        self.length().div_ceil(self.step)
    }

    /// The loop that is this one's whole body, if there is one.
    pub fn inner(&self) -> Option<&Self> {
        if let [Node::Loop(inner)] = &self.body[..] { Some(inner) } else { None }
    }

    /// The tile at the heart of this loop, if nothing but loops lie between them.
    pub(crate) fn tile(&self) -> Option<&Tile> {
        match &self.body[..] {
            [Node::Tile(tile)] => Some(tile),
            _ => self.inner()?.tile(),
        }
    }

    /// Whether a call of the kernel does only some of the pieces.
    pub fn has_items(&self) -> bool {
        matches!(self.order, Order::Parallel | Order::Resumable)
    }

    /// The number of pieces of each loop that [has items](Self::has_items), from this one in.
    pub fn item_counts(&self) -> Vec<Dim> {
        let chain = std::iter::successors(Some(self), |outer| outer.inner());
        chain.take_while(|each| each.has_items()).map(Self::pieces).collect()
    }
}

impl Node {
    /// `yes` if `left < right`, and else `no`: a choice, unless the outcome is known.
    pub(crate) fn choice((left, right): (Dim, Dim), yes: Vec<Self>, no: Vec<Self>) -> Vec<Self> {
        match ((&left + 1).is_at_most(&right), right.is_at_most(&left)) {
            (true, _) => yes,
            (_, true) => no,
            _ => vec![Self::Choice(Choice { left, right, yes, no })],
        }
    }

    /// The lists of statements directly inside this one.
    pub fn bodies(&self) -> Vec<&Vec<Self>> {
        match self {
            Self::Loop(each) => vec![&each.body, &each.tail],
            Self::Choice(choice) => vec![&choice.yes, &choice.no],
            Self::Stage(body) | Self::Tile(Tile { reduction: body, .. }) => vec![body],
            Self::Let(..) | Self::Nest(_) | Self::Accumulate | Self::Flush => Vec::new(),
        }
    }

    fn bodies_mut(&mut self) -> Vec<&mut Vec<Self>> {
        match self {
            Self::Loop(each) => vec![&mut each.body, &mut each.tail],
            Self::Choice(choice) => vec![&mut choice.yes, &mut choice.no],
            Self::Stage(body) | Self::Tile(Tile { reduction: body, .. }) => vec![body],
            Self::Let(..) | Self::Nest(_) | Self::Accumulate | Self::Flush => Vec::new(),
        }
    }
}

/// Replaces each statement by what `replace` gives for it, inner statements before outer ones.
pub(crate) fn rewrite(nodes: &mut Vec<Node>, replace: &mut impl FnMut(Node) -> Vec<Node>) {
    for mut node in std::mem::take(nodes) {
        node.bodies_mut().into_iter().for_each(|body| rewrite(body, replace));
        nodes.extend(replace(node));
    }
}

/// Replaces each [`Node::Nest`] by what `replace` gives for it.
pub(crate) fn rewrite_nests(nodes: &mut Vec<Node>, mut replace: impl FnMut(FlatNest) -> Vec<Node>) {
    rewrite(nodes, &mut |node| match node {
        Node::Nest(nest) => replace(nest),
        other => vec![other],
    });
}

impl Tree {
    /// The number of items of work.
    pub fn items(&self) -> Dim {
        items(&self.body)
    }
}

fn items(nodes: &[Node]) -> Dim {
    match nodes {
        [Node::Loop(outermost)] => outermost.item_counts().into_iter().product(),
        [Node::Choice(Choice { left, right, yes, no })] => {
            let is_less = (right - left).greater(0).lesser(1);
            &is_less * items(yes) + (Dim::ONE - is_less) * items(no)
        }
        _ => Dim::ONE,
    }
}
