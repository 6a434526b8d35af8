//! What passes and the backend know of the CPU that they compile for, which may be any machine's.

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

/// A table of what a CPU can do. Passes and rewrites ask it for abilities, and never for `isa`, which
/// only tells the backend what to emit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// The vector instructions.
    pub isa: Isa,
    /// The lanes in a vector: as many as a register has for 32-bit elements.
    pub lanes: usize,
    /// The number of vector registers.
    pub registers: usize,
    /// The sizes of a core's data caches, in bytes: the smallest that are common on such CPUs.
    pub l1_bytes: usize,
    /// See `l1_bytes`.
    pub l2_bytes: usize,
    /// Whether a multiplication and an addition are one instruction.
    pub has_fma: bool,
    /// Whether a vector of `f16` is loaded as `f32` in one instruction.
    pub widens_f16: bool,
    /// Whether storing a part of a vector is about as quick as storing all of it. With AVX2 it takes
    /// a dozen cycles on AMD's CPUs.
    pub masks_stores: bool,
    /// Whether [`Dot::Bytes`](graphc_ir::Dot::Bytes) is one instruction.
    pub byte_dots: bool,
    /// The same for [`Dot::SignedBytes`](graphc_ir::Dot::SignedBytes). Only AArch64 has it, where copying
    /// a word to all lanes takes as much of a vector unit as the dot product does.
    pub signed_byte_dots: bool,
    /// Whether there is [`Dot::Shorts`](graphc_ir::Dot::Shorts), and one that multiplies bytes into
    /// such pairs.
    pub short_dots: bool,
    /// Whether products of `f32` are rounded to `bf16` for [`Dot::Bf16`](graphc_ir::Dot::Bf16). Only
    /// the user's choice of precision turns it on.
    pub bf16_dots: bool,
    /// Whether a tile's accumulators stay in registers when several steps of its sum are unrolled.
    /// With 16 registers, Cranelift spills them.
    pub unrolls_products: bool,
    /// Whether multiplying a denormal is left to microcode.
    pub slow_denormals: bool,
    /// The vectors or broadcasts that a core loads while it starts two multiply-adds. An Ice Lake Xeon
    /// keeps up only one of 512 bits.
    pub loads_per_cycle: usize,
}

impl Target {
    /// An x86-64 CPU with AVX2, such as a Haswell or a Zen 3.
    pub const AVX2: Self = Self {
        isa: Isa::Avx2,
        lanes: 8,
        registers: 16,
        l1_bytes: 32 << 10,
        l2_bytes: 512 << 10,
        has_fma: true,
        widens_f16: true,
        masks_stores: false,
        byte_dots: false,
        signed_byte_dots: false,
        short_dots: true,
        bf16_dots: false,
        unrolls_products: true,
        slow_denormals: false,
        loads_per_cycle: 2,
    };

    /// One with AVX-VNNI too, such as an Alder Lake.
    pub const AVX2_VNNI: Self = Self { byte_dots: true, ..Self::AVX2 };

    /// One with AVX-512, such as a Skylake Xeon.
    pub const AVX512: Self =
        Self { isa: Isa::Avx512, lanes: 16, registers: 32, masks_stores: true, ..Self::AVX2 };

    /// One with AVX-512 VNNI too, such as an Ice Lake or a Zen 4.
    pub const AVX512_VNNI: Self = Self { byte_dots: true, ..Self::AVX512 };

    /// Any AArch64 CPU.
    pub const AARCH64: Self =
        Self { unrolls_products: true, registers: 32, has_fma: true, ..Self::PORTABLE };

    /// A CPU of which nothing is known but that Cranelift has 128-bit vectors for it.
    const PORTABLE: Self = Self {
        isa: Isa::Portable,
        lanes: 4,
        has_fma: false,
        widens_f16: false,
        short_dots: false,
        unrolls_products: false,
        ..Self::AVX2
    };

    /// The plainest CPU with these instructions.
    pub fn new(isa: Isa) -> Self {
        match isa {
            Isa::Portable => Self::PORTABLE,
            Isa::Avx2 => Self::AVX2,
            Isa::Avx512 => Self::AVX512,
        }
    }

    /// The target of a kernel that uses no vectors.
    pub fn scalar(self) -> Self {
        Self { lanes: 1, has_fma: self.has_fma, ..Self::PORTABLE }
    }

    /// Whether products of bytes are quicker in integers than in `f32`.
    pub fn has_integer_dots(self) -> bool {
        self.short_dots || self.byte_dots || self.signed_byte_dots
    }

    /// How many vectors of elements with this many bits the registers hold. A vector of 64-bit
    /// elements has all the lanes, and so takes two.
    pub fn vectors_held(self, bits: usize) -> usize {
        self.registers / bits.div_ceil(32)
    }
}
