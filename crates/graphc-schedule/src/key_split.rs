//! Lets threads share the keys of attention that has few queries, as a language model's step does.
//!
//! Such a kernel has one item for each head of keys, and a model may have a single one. So it runs in two
//! phases. The first takes each block of keys as an item, and leaves a record of that block's own softmax.
//! The second merges the records. The blocks don't depend on the number of threads, so neither do results.

use graphc_tensor::{Dim, Symbol};

use crate::flat::{Element, FlatKernel, Storage};
use crate::fused::{Expr, extent, flattened};

/// With this many blocks of rows, threads have enough to share as it is.
const ENOUGH_ROW_BLOCKS: i64 = 32;

/// The most queries that read the same values. Their records are then smaller than the values.
const MOST_QUERIES: usize = 32;

/// The `f32` elements in a cache line. A record's parts fill whole lines, so that threads share none.
const LINE: usize = 16;

/// One phase of a kernel whose keys are split.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeySplit {
    /// Which one.
    pub phase: Phase,
    /// The position of the records in [`FlatKernel::buffers`].
    pub buffer: usize,
}

/// The phases, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Phase {
    /// Writes the records. If there is only one block of keys, it writes the results instead.
    Blocks,
    /// Merges them. It must only run if there are [several](Records::blocks).
    Merge,
}

/// The layout of the records: one for each block of rows and block of keys.
pub struct Records<'a> {
    kernel: &'a FlatKernel,
    /// The number of blocks of keys.
    pub blocks: Dim,
}

/// Where a record has what belongs to the current row.
pub(crate) struct Record {
    /// Its largest score.
    pub peak: Element,
    /// The sum of its weights, relative to that.
    pub total: Element,
    /// The weighted sum of the values, at the current feature.
    pub sum: Element,
}

impl<'a> Records<'a> {
    /// Those of `kernel`, if it is attention whose keys should be split.
    pub fn of(kernel: &'a FlatKernel) -> Option<Self> {
        let softmax =
            kernel.softmax.as_ref().filter(|_| kernel.shared > 0 && !kernel.is_recurrent)?;
        let records = Self { kernel, blocks: extent(&softmax.keys).div_ceil(softmax.block) };
        let product = kernel.nests.last()?;
        let (inner, _) = product.inner_and_outer();
        let has_own_values = |row: &&Symbol| {
            inner.iter().any(|id| {
                matches!(&product.exprs[id.0].0, Expr::Load(load) if load.offset.mentions(row)
                    && matches!(kernel.buffers[load.buffer].storage, Storage::Argument(_)))
            })
        };
        let queries: Dim =
            records.rows().iter().filter(|row| !has_own_values(row)).map(extent).product();
        // A symbolic batch is often 1.
        let row_blocks = records.row_block().1.evaluate(&|_| Some(1))?;
        (queries.as_size()? <= MOST_QUERIES && row_blocks < ENOUGH_ROW_BLOCKS).then_some(records)
    }

    /// The size of them all.
    pub fn bytes(&self) -> Dim {
        self.row_block().1 * &self.blocks * self.length() * size_of::<f32>()
    }

    /// The record in `buffer` for this `block` of keys.
    pub(crate) fn at(&self, buffer: usize, block: &Symbol) -> Record {
        let start = (self.row_block().0 * &self.blocks + block) * self.length();
        let row = Dim::from(&self.rows()[self.kernel.shared - 1]) % self.kernel.block;
        let (feature, features) = flattened(self.features());
        let element = |offset: Dim| Element { buffer, offset: &start + offset };
        Record {
            peak: element(row.clone()),
            total: element(&row + self.padded_rows()),
            sum: element(row * features + feature + 2 * self.padded_rows()),
        }
    }

    fn rows(&self) -> &'a [Symbol] {
        &self.kernel.nests[0].axes[..self.kernel.shared]
    }

    fn features(&self) -> &'a [Symbol] {
        &self.kernel.nests[self.kernel.nests.len() - 1].axes[self.kernel.shared..]
    }

    /// The position of the current block of rows, and their number.
    fn row_block(&self) -> (Dim, Dim) {
        let (last, outer) = self.rows().split_last().expect("the nests share an axis");
        let ((position, count), blocks) =
            (flattened(outer), extent(last).div_ceil(self.kernel.block));
        (position * &blocks + Dim::from(last) / self.kernel.block, count * blocks)
    }

    fn padded_rows(&self) -> usize {
        self.kernel.block.next_multiple_of(LINE)
    }

    /// The elements of one record.
    fn length(&self) -> Dim {
        (flattened(self.features()).1 * self.kernel.block).div_ceil(LINE) * LINE
            + 2 * self.padded_rows()
    }
}
