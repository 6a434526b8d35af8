//! The leaves of a loop tree.

use std::sync::Arc;

use graphc_tensor::{Dim, Symbol};

use super::Node;
use crate::flat::{Element, FlatNest};

/// How far ahead of its use an array is asked for, where tiles wait for nothing else. This covers the
/// latency of memory, and the CPU's own prefetcher stops at the end of a page.
pub const LEAD_BYTES: usize = 4096;

/// Computes and stores a nest at the current pieces of its axes, with every value in a register.
#[derive(Clone, Debug)]
pub struct Tile {
    /// What it computes, and how. The tiles for a loop's whole pieces and for its tail share this.
    pub plan: Arc<TilePlan>,
    /// The loops over the axes of the nest's reduction, around [`Node::Accumulate`].
    pub reduction: Vec<Node>,
    /// Whether [`Node::Flush`] carries its own rounding error over into the accumulators, as in
    /// Kahan's summation, so that any number of flushes adds no error.
    pub is_compensated: bool,
}

/// How a nest is laid over registers.
#[derive(Clone, Debug)]
pub struct TilePlan {
    /// What is computed.
    pub nest: FlatNest,
    /// The axis that lanes run along, of the nest or of its reduction.
    pub vector: Option<Symbol>,
    /// The vectors in a whole piece of that axis.
    pub vectors: usize,
    /// The axis that a tile has several rows of.
    pub row: Option<Symbol>,
    /// How elements move between the rows and the lanes, if they do.
    pub shuffle: Option<Shuffle>,
    /// How the last positions of the vector axis are done, if they don't fill a piece.
    pub tail: VectorTail,
    /// Whether every number of last rows has a tile of its own. That takes more code, and is worth it where
    /// a few rows wait for their weights, which two tiles would read twice.
    pub has_whole_tails: bool,
    /// For a sliding window: by how many steps of the reduction the elements that a row reads lie
    /// after those of the row before.
    pub slide: Option<usize>,
    /// What is fetched ahead.
    pub prefetch: Prefetch,
}

/// A way to trade a tile's rows for lanes, so that memory is touched in whole vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shuffle {
    /// A load that runs along the rows is made so, and transposed.
    TransposeLoads,
    /// The rows fill the gaps between the lanes in every store, and are stored together.
    InterleaveStores,
    /// Lanes run along the reduction. Each row's lanes are combined into one lane of a single vector,
    /// so that the epilogue has its lanes along the rows.
    FoldRows,
}

/// How a loop over vectors ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VectorTail {
    /// With masked vectors, which takes the least code.
    Masked,
    /// The same, two at a time while there are two. A product of one vector has a load for each
    /// multiplication.
    MaskedPairs,
    /// With whole vectors, and then one that is masked.
    LastMasked,
    /// With a whole vector that does some positions a second time, if the axis is that long.
    Overlapping,
}

/// The arrays of a product that are asked for before its tiles need them.
#[derive(Clone, Debug, Default)]
pub struct Prefetch {
    /// The packed operand.
    pub panel: Option<Panel>,
    /// Arrays that are too large for the cache. Each tile brings a few lines of the next one's rows into L2.
    pub next_rows: Vec<Stream>,
    /// Arrays that the tiles wait for, and of which they ask for every line.
    pub paced: Vec<PacedStream>,
    /// What the epilogue of this tile or a later one loads and stores, with the size of an element. A tile
    /// asks for its part of each before it starts its reduction.
    pub epilogue: Vec<(Element, usize)>,
}

/// The operand of a product that is packed in panels one tile wide.
#[derive(Clone, Debug)]
pub struct Panel {
    /// Its load.
    pub element: Element,
    /// The size of an element.
    pub element_bytes: usize,
    /// Its elements for each step of the reduction.
    pub width: usize,
    /// Whether one tile takes all the rows, and so waits for the panel. It then only asks for what lies a
    /// little further.
    pub is_read_once: bool,
    /// Whether what a later step reads is brought into L1.
    pub next_steps: bool,
    /// If the next panel is brought into L2 while rows pass over this one: the current row's position
    /// among them, and their number.
    pub next_panel: Option<(Dim, Dim)>,
}

/// An array that tiles pass through from end to end. Each asks for as many rows as it has itself.
#[derive(Clone, Debug)]
pub struct Stream {
    /// Its load or its store.
    pub element: Element,
    /// The size of an element.
    pub element_bytes: usize,
    /// The elements from row to row.
    pub stride: usize,
}

/// A stream whose tiles keep memory busy, with requests in order and at an even rate.
#[derive(Clone, Debug)]
pub struct PacedStream {
    /// The array.
    pub stream: Stream,
    /// By how many elements the requests are ahead.
    pub lead: usize,
    /// This tile's position among those that read the same rows one after another, and share the requests.
    pub turn: Dim,
    /// Their number.
    pub turns: Dim,
}
