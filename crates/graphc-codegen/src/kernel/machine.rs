//! What the emitter of a kernel has instructions for.

use graphc_schedule::{Isa, Target};

/// What the emitter of a kernel can do. The builder spells out the rest in simpler instructions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Machine {
    /// The lanes of every vector in the kernel, whatever its element.
    pub(crate) lanes: usize,
    pub(crate) isa: Isa,
    pub(crate) has_fma: bool,
    /// As in [`Target`].
    pub(crate) byte_dots: bool,
    pub(crate) signed_byte_dots: bool,
    /// The number of vector registers.
    pub(crate) registers: usize,
}

impl Machine {
    /// The machine for kernels with this many lanes on `target`. Scalar ones are Cranelift's.
    pub(crate) fn new(target: Target, lanes: usize) -> Self {
        let isa = if lanes > 1 { target.isa } else { Isa::Portable };
        let Target { has_fma, byte_dots, signed_byte_dots, registers, .. } = target;
        Self { lanes, isa, has_fma, byte_dots, signed_byte_dots, registers }
    }

    /// Whether a dot product of bytes takes [`Binary::BytePairs`](super::Binary::BytePairs) and a second step.
    pub(crate) fn adds_bytes_in_pairs(self) -> bool {
        !self.byte_dots && self.isa != Isa::Portable
    }

    /// Whether each lane can be shifted by a count of its own.
    pub(crate) fn shifts_lanes(self) -> bool {
        self.lanes == 1 || self.isa != Isa::Portable
    }

    /// Whether there is an instruction for [`Binary::Scale`](super::Binary::Scale).
    pub(crate) fn scales(self) -> bool {
        self.isa == Isa::Avx512
    }

    /// Whether loads and stores of elements with this many bits can be masked.
    pub(crate) fn masks(self, bits: usize) -> bool {
        self.isa == Isa::Avx512 || self.isa == Isa::Avx2 && bits >= 32
    }

    /// Whether there are conversions between `f16` and `f32`, also as loads and stores.
    pub(crate) fn converts_f16(self) -> bool {
        self.isa != Isa::Portable
    }

    /// Whether there are conversions between `I64` and `F64`.
    pub(crate) fn converts_i64(self) -> bool {
        self.lanes == 1 || self.isa == Isa::Avx512
    }

    /// Whether integers with this many bits stay packed if they are only moved. They must fit in 128 bits.
    pub(crate) fn copies_packed(self, bits: usize) -> bool {
        self.lanes > 1 && bits < 32 && self.lanes * bits <= 128
    }

    /// Whether two packed vectors can be interleaved.
    pub(crate) fn interleaves_packed(self) -> bool {
        self.isa != Isa::Portable
    }

    /// Whether they can be shuffled in any way. With AVX-512 that is quicker in lanes of 32 bits.
    pub(crate) fn shuffles_packed(self) -> bool {
        self.isa == Isa::Avx2
    }

    /// Whether elements with this many bits can be gathered.
    pub(crate) fn gathers(self, bits: usize) -> bool {
        self.isa == Isa::Portable || bits >= 32
    }
}
