//! What passes and the backend know of the CPU that they compile for.

use std::fmt;

use graphc_tensor::dim::TYPICAL_SIZE;
use graphc_tensor::{Dim, ScalarType};

/// The largest stride at which whole vectors are loaded and picked apart. Beyond it a gather is quicker.
pub const LARGEST_PICKED_STRIDE: i64 = 4;

/// The most rows in a register tile. Each may need an address register of its own.
const MOST_TILE_ROWS: usize = 12;

/// Rows that lie a multiple of this many words apart share one set of the L1 cache. It has 8 ways on
/// most CPUs, of which the other operand needs one.
const CONFLICTING_STRIDE: usize = 1024;
const MOST_CONFLICTING_ROWS: usize = 7;

/// The vector instructions that kernels use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Isa {
    /// Cranelift alone, with 128-bit vectors.
    Portable,
    /// x86-64 with AVX2, FMA and F16C.
    Avx2,
    /// x86-64 with AVX-512 F, BW and DQ.
    Avx512,
}

/// A dot-product instruction, by what each 32-bit lane of its operands holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dot {
    /// Four `u8` in the first, and four `i8` in the second.
    Bytes,
    /// Two `i16`.
    Halves,
    /// Two `bf16`.
    Bf16,
}

impl fmt::Display for Dot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bytes => "4 u8 by 4 i8",
            Self::Halves => "2 i16",
            Self::Bf16 => "2 bf16",
        })
    }
}

/// A CPU to tune for. Passes take it as a parameter and never ask the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// The vector instructions.
    pub isa: Isa,
    /// The lanes in a vector: as many as a register has for 32-bit elements.
    pub lanes: usize,
    /// The number of vector registers.
    pub registers: usize,
    /// The most rows in a product's register tile.
    pub tile_height: usize,
    /// Whether products of bytes are summed four at a time, by AVX-512 VNNI.
    pub byte_dots: bool,
    /// Whether products of `f32` are rounded to `bf16` and summed in pairs, by AVX-512 BF16. Only
    /// the user's choice of precision turns it on.
    pub bf16_dots: bool,
    /// Whether multiplying a denormal is left to microcode.
    pub slow_denormals: bool,
}

impl Target {
    /// The plainest CPU with these instructions.
    pub fn new(isa: Isa) -> Self {
        let (lanes, registers) = match isa {
            Isa::Portable => (4, 16),
            Isa::Avx2 => (8, 16),
            Isa::Avx512 => (16, 32),
        };
        Self {
            isa,
            lanes,
            registers,
            tile_height: MOST_TILE_ROWS,
            byte_dots: false,
            bf16_dots: false,
            slow_denormals: false,
        }
    }

    /// The target of a kernel that uses no vectors.
    pub fn scalar(self) -> Self {
        Self { lanes: 1, ..Self::new(Isa::Portable) }
    }

    /// The target with as many registers as it can hold vectors of `ty`. A vector of 64-bit elements
    /// has all the lanes, and so takes two.
    pub fn holding(self, ty: ScalarType) -> Self {
        Self { registers: self.registers / ty.bits().div_ceil(32), ..self }
    }

    /// The target as the tile of a product of `ty` sees it, whose rows lie `stride` elements apart.
    /// Integers have no multiply-add, so each product passes through a register of its own.
    pub fn multiplying(self, ty: ScalarType, stride: usize) -> Self {
        let registers = self.holding(ty).registers - usize::from(!ty.is_float() && !self.byte_dots);
        let conflicts = ty.is_float() && stride > 0 && stride.is_multiple_of(CONFLICTING_STRIDE);
        let tile_height = if conflicts { MOST_CONFLICTING_ROWS } else { self.tile_height };
        Self { registers, tile_height, ..self }
    }

    /// The value of `dim` for tuning, which never decides a result.
    pub fn typical(dim: &Dim) -> usize {
        dim.typical().map_or(usize::MAX >> 16, |size| size.max(1) as usize)
    }

    /// The rows that a product's tile is tuned for. A symbolic count is often a small power of two,
    /// whatever the number of symbols in it, and the tile should divide that.
    pub fn typical_rows(rows: &Dim) -> usize {
        rows.as_size().unwrap_or_else(|| Self::typical(rows).min(TYPICAL_SIZE as usize)).max(1)
    }

    /// The rows of a product's register tile that is `vectors` wide, for `rows` in all. The tile
    /// leaves room for one row of each operand, and the rows are shared out evenly.
    pub fn tile_rows(&self, vectors: usize, rows: usize) -> usize {
        let most =
            (self.registers.saturating_sub(vectors + 1) / vectors).clamp(1, self.tile_height);
        rows.div_ceil(rows.div_ceil(most))
    }

    /// The columns of a product's register tile, and so of a panel of its packed operand.
    pub fn tile_columns(&self, rows: &Dim, columns: &Dim) -> usize {
        let (rows, all) = (Self::typical_rows(rows), Self::typical(columns).div_ceil(self.lanes));
        let cycles = |vectors: usize| {
            let height = self.tile_rows(vectors, rows);
            let column = |width| {
                (rows / height) as f64 * tile_cycles(height, width)
                    + tile_cycles(rows % height, width)
            };
            (all / vectors) as f64 * column(vectors) + column(all % vectors)
        };
        let widths = 1..=all.min(self.registers / 4);
        widths.min_by(|&a, &b| cycles(a).total_cmp(&cycles(b))).unwrap_or(1) * self.lanes
    }
}

/// The cycles for one step of a tile, on a core that starts two multiply-adds with a latency of
/// four and two loads in each cycle. The packed operand comes from L2, so its loads cost extra.
fn tile_cycles(rows: usize, vectors: usize) -> f64 {
    if rows == 0 || vectors == 0 {
        return 0.0;
    }
    let bound = (rows * vectors).max(rows + vectors).max(8);
    bound as f64 / 2.0 + 0.05 * rows as f64 + 0.2 * vectors as f64
}
