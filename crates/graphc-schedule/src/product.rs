//! Plans a matrix product or a convolution: the shape of its register tile.
//!
//! In each step of the sum, a tile loads a few vectors of one operand (its *columns*), broadcasts one
//! element of the other for each of its *rows*, and multiplies them all into its accumulators.

use graphc_ir::ProductPlan;
use graphc_tensor::dim::TYPICAL_SIZE;
use graphc_tensor::{Dim, ScalarType};

use crate::{Target, typical};

/// The most rows in a register tile. Each may need an address register of its own.
const MOST_ROWS: usize = 12;

/// Rows that lie a multiple of this many words apart share one set of the L1 cache. It has 8 ways on
/// most CPUs, of which the other operand needs one.
const CONFLICTING_STRIDE: usize = 1024;
const MOST_CONFLICTING_ROWS: usize = 7;

/// The registers that a tile which dequantises needs for a scale and a mask.
const DEQUANTISING_REGISTERS: usize = 2;

/// The same for a tile that unpacks codes: a packed word, a part of it, a mask, and two for a product.
const UNPACKING_REGISTERS: usize = 5;

/// What the plan of a product follows from.
#[derive(Clone, Debug)]
pub struct Product {
    /// The CPU.
    pub target: Target,
    /// The type of the sum.
    pub ty: ScalarType,
    /// How many rows read each panel.
    pub rows: Dim,
    /// The size of the axis that lanes run along.
    pub columns: Dim,
    /// The elements from one row to the next, or 0 if that is unknown.
    pub row_stride: usize,
}

impl Product {
    /// The tile that takes the fewest cycles, for operands that are read as they are.
    pub fn plan(&self) -> ProductPlan {
        self.plan_up_to(usize::MAX)
    }

    /// The same for a sum of this `depth` that can't be blocked, whose panel must stay in L2 from one tile to
    /// the next. Under two vectors, the loads would take longer than the misses.
    pub fn plan_unblocked(&self, depth: usize) -> ProductPlan {
        let element_bytes = if self.ty.is_float() { self.ty.bits() / 8 } else { 1 };
        self.plan_up_to((self.target.l2_bytes / element_bytes / self.target.lanes / depth).max(2))
    }

    fn plan_up_to(&self, widest: usize) -> ProductPlan {
        let (rows, all) =
            (typical_rows(&self.rows), typical(&self.columns).div_ceil(self.target.lanes));
        // A symbolic count leaves a tail of any length.
        let counts =
            if self.rows.as_size().is_some() { rows..=rows } else { rows.div_ceil(2)..=rows };
        let cycles = |vectors: usize| -> f64 {
            let height = even_share(rows, self.most_rows(vectors, 0));
            let column = |rows: usize, width| {
                (rows / height) as f64 * self.tile_cycles(height, width)
                    + self.tile_cycles(rows % height, width)
            };
            let each =
                |rows| (all / vectors) as f64 * column(rows, vectors) + column(rows, all % vectors);
            counts.clone().map(each).sum()
        };
        let widths = 1..=all.min(self.registers() / 4).min(widest);
        self.plan_of_width(widths.min_by(|&a, &b| cycles(a).total_cmp(&cycles(b))).unwrap_or(1))
    }

    /// The same for a tile that must be this many vectors wide.
    pub fn plan_of_width(&self, vectors: usize) -> ProductPlan {
        ProductPlan {
            vectors,
            most_rows: self.most_rows(vectors, 0),
            dot: None,
            decodes: [false; 2],
        }
    }

    /// Leaves room in the tile of `plan` to dequantise an operand.
    pub fn dequantise_in(&self, plan: &mut ProductPlan) {
        plan.most_rows = self.most_rows(plan.vectors, DEQUANTISING_REGISTERS);
    }

    /// Integers have no multiply-add, so each of their products passes through a register of its own.
    fn registers(&self) -> usize {
        let needs_one_more =
            !self.ty.is_float() && !self.target.byte_dots && !self.target.signed_byte_dots;
        self.target.vectors_held(self.ty.bits()) - usize::from(needs_one_more)
    }

    /// The rows that leave room for one step of each operand, and for `spare` registers.
    fn most_rows(&self, vectors: usize, spare: usize) -> usize {
        let stride = self.row_stride;
        let conflicts =
            self.ty.is_float() && stride > 0 && stride.is_multiple_of(CONFLICTING_STRIDE);
        let most = if conflicts { MOST_CONFLICTING_ROWS } else { MOST_ROWS };
        let by_row = self.registers().saturating_sub(vectors + 1 + spare) / vectors;
        // A wide tile that goes column by column holds a word of each row, and two of the vectors.
        let by_column = self.registers().saturating_sub(2 + spare) / (vectors + 1);
        by_row.max(if self.pays_for_broadcasts() { by_column } else { 0 }).clamp(1, most)
    }

    fn pays_for_broadcasts(&self) -> bool {
        !self.ty.is_float() && self.target.signed_byte_dots
    }

    /// The cycles for one step of a tile, on a core that starts two multiply-adds in each cycle, with a
    /// latency of four. The packed operand comes from L2, so its loads cost extra.
    fn tile_cycles(&self, rows: usize, vectors: usize) -> f64 {
        if rows == 0 || vectors == 0 {
            return 0.0;
        }
        let arithmetic = rows * (vectors + usize::from(self.pays_for_broadcasts()));
        let loads = 2 * (rows + vectors) / self.target.loads_per_cycle;
        arithmetic.max(loads).max(8) as f64 / 2.0 + 0.05 * rows as f64 + 0.2 * vectors as f64
    }
}

/// The plan of a product whose steps are [`Dots`](graphc_ir::Dots). Its tile is one vector wide, so
/// that the most rows share the unpacking of the weights. Each row has an integer sum beside its own.
pub fn block_plan(target: Target) -> ProductPlan {
    let most_rows = ((target.registers - UNPACKING_REGISTERS) / 2).min(MOST_ROWS);
    ProductPlan { vectors: 1, most_rows, dot: None, decodes: [true; 2] }
}

/// The height of the tiles that share out `rows` most evenly under `plan`.
pub(crate) fn tile_rows(plan: &ProductPlan, rows: &Dim) -> usize {
    even_share(typical_rows(rows), plan.most_rows)
}

/// The size of the fewest parts of at most `most` into which `count` can be cut evenly.
pub(crate) fn even_share(count: usize, most: usize) -> usize {
    count.div_ceil(count.div_ceil(most))
}

/// A symbolic count of rows is often a small power of two, whatever the number of symbols in it, and
/// the tile should divide that.
fn typical_rows(rows: &Dim) -> usize {
    rows.as_size().unwrap_or_else(|| typical(rows).min(TYPICAL_SIZE as usize)).max(1)
}
