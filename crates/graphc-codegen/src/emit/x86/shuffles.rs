//! Picks the cheapest instructions for a shuffle. Lanes of 64 bits are shuffled as pairs of 32-bit
//! words.
//!
//! A quad is four words, or 128 bits. Instructions that stay within quads are the fastest, and take
//! their pattern as an immediate. The others need a vector of indices in a register.

use iced_x86::Code::{self, *};

use super::opcodes::*;
use super::select::Selector;
use super::{Operand, Virtual};
use crate::kernel::Type;

/// The words in a register of AVX2.
const AVX2_WORDS: u8 = 8;

impl Selector<'_> {
    /// Word `k` of `to` is word `pattern[k]` of the two sources laid end to end.
    pub(super) fn shuffle(&mut self, to: Virtual, [x, y]: [Virtual; 2], pattern: &[u8]) {
        let words = pattern.len() as u8;
        if pattern[0] >= words {
            let swapped: Vec<_> = pattern.iter().map(|source| source ^ words).collect();
            return self.shuffle(to, [y, x], &swapped);
        }
        if x == y || pattern.iter().all(|&source| source < words) {
            let pattern: Vec<_> = pattern.iter().map(|source| source % words).collect();
            return self.permute(to, x, &pattern);
        }
        let operands = [to.write(), x.read(), y.read_or_load()];
        match within_quads(pattern) {
            Some([0, 4, 1, 5]) => self.emit_either(UNPACK_LOW, &operands),
            Some([2, 6, 3, 7]) => self.emit_either(UNPACK_HIGH, &operands),
            Some(quad @ [0..4, 0..4, 4..8, 4..8]) => {
                self.emit_either(SHUFFLE_QUADS, &[&operands[..], &[selectors(quad)]].concat());
            }
            _ if self.function.is_avx512 => {
                let indices = self.constant_vector(|word| pattern[word].into());
                self.overwrite(EVEX_Vpermt2ps_zmm_k1z_zmm_zmmm512b32, to, x, [indices, y]);
            }
            _ => self.avx2_shuffle(to, [x, y], pattern),
        }
    }

    /// A shuffle of one source.
    fn permute(&mut self, to: Virtual, x: Virtual, pattern: &[u8]) {
        if let Some(quad) = within_quads(pattern) {
            return match quad {
                [0, 1, 2, 3] => self.copy(to, x),
                _ => self
                    .emit_either(PERMUTE_QUADS, &[to.write(), x.read_or_load(), selectors(quad)]),
            };
        }
        if let Some(order) = whole_quads(pattern) {
            let operands = [to.write(), x.read(), x.read(), order];
            return self.emit(VEX_Vperm2f128_ymm_ymm_ymmm256_imm8, &operands);
        }
        let indices = self.constant_vector(|word| pattern[word].into());
        self.emit_either(PERMUTE, &[to.write(), indices.read(), x.read_or_load()]);
    }

    /// AVX2 has no instruction for any shuffle of two sources.
    fn avx2_shuffle(&mut self, to: Virtual, [x, y]: [Virtual; 2], pattern: &[u8]) {
        if let Some(order) = whole_quads(pattern) {
            let operands = [to.write(), x.read(), y.read_or_load(), order];
            return self.emit(VEX_Vperm2f128_ymm_ymm_ymmm256_imm8, &operands);
        }
        // Two words of each quad, in order, as in every second word. Those of the two sources can be
        // picked within quads, and the two middle pairs then change places.
        let by_quads = [0, 1, 4, 5, 2, 3, 6, 7].map(|word| pattern[word]);
        if let Some(quad @ [0..4, 0..4, 4..8, 4..8]) = within_quads(&by_quads) {
            let picked = self.temporary();
            self.emit(
                SHUFFLE_QUADS.0,
                &[picked.write(), x.read(), y.read_or_load(), selectors(quad)],
            );
            let operands = [to.write(), picked.read_or_load(), selectors([0, 2, 1, 3])];
            return self.emit(VEX_Vpermpd_ymm_ymmm256_imm8, &operands);
        }
        let is_from_y = |source: &u8| *source >= AVX2_WORDS;
        let positions: Vec<_> = pattern.iter().map(|source| source % AVX2_WORDS).collect();
        let [from_x, from_y] = [false, true].map(|side| {
            let own = pattern.iter().filter(|source| is_from_y(source) == side);
            own.fold(0u8, |used, source| used | 1 << (source % AVX2_WORDS))
        });
        // If no position is wanted from both sources, one blend collects all the words.
        if from_x & from_y == 0 {
            let blended = self.temporary();
            self.blend(blended, [x, y], from_y);
            return self.permute(to, blended, &positions);
        }
        let placed = [(x, false), (y, true)].map(|(vector, side)| {
            let mut own = (0..).zip(pattern).filter(|(_, source)| is_from_y(source) == side);
            if own.all(|(word, source)| source % AVX2_WORDS == word) {
                return vector;
            }
            let placed = self.temporary();
            self.permute(placed, vector, &positions);
            placed
        });
        let choice = pattern.iter().rev().fold(0, |bits, at| bits << 1 | u8::from(is_from_y(at)));
        self.blend(to, placed, choice);
    }

    /// A shuffle of lanes of 8 or 16 bits, which lie in the first quad. With AVX-512 they are bytes, whose low
    /// or high halves are interleaved.
    pub(super) fn shuffle_packed(
        &mut self,
        to: Virtual,
        ty: Type,
        [x, y]: [Virtual; 2],
        pattern: &[u8],
    ) {
        if self.function.is_avx512 {
            let code = if pattern[0] == 0 {
                EVEX_Vpunpcklbw_zmm_k1z_zmm_zmmm512
            } else {
                EVEX_Vpunpckhbw_zmm_k1z_zmm_zmmm512
            };
            return self.emit(code, &[to.write(), x.read(), y.read()]);
        }
        let interleaves_from =
            |first: u8| (0..).zip(pattern).all(|(lane, &at)| at == first + lane / 2 + lane % 2 * 8);
        let size = ty.lane_bits() as u8 / 8;
        let result = match size {
            1 if interleaves_from(0) => self.on_quads(VEX_Vpunpcklbw_xmm_xmm_xmmm128, x, y.read()),
            2 if interleaves_from(0) => self.on_quads(VEX_Vpunpcklwd_xmm_xmm_xmmm128, x, y.read()),
            2 if interleaves_from(4) => self.on_quads(VEX_Vpunpckhwd_xmm_xmm_xmmm128, x, y.read()),
            _ if x == y => self.pick_bytes(x, size, |lane| Some(pattern[lane] % 8)),
            1 => {
                let both = self.on_quads(VEX_Vpunpcklqdq_xmm_xmm_xmmm128, x, y.read());
                self.pick_bytes(both, size, |lane| Some(pattern[lane]))
            }
            _ => {
                let first =
                    self.pick_bytes(x, size, |lane| Some(pattern[lane]).filter(|&at| at < 8));
                let second = self.pick_bytes(y, size, |lane| pattern[lane].checked_sub(8));
                self.on_quads(VEX_Vpor_xmm_xmm_xmmm128, first, second.read())
            }
        };
        self.copy(to, result);
    }

    /// Lane `k`, of `size` bytes, is lane `source(k)` of `x`, or zero.
    fn pick_bytes(
        &mut self,
        x: Virtual,
        size: u8,
        source: impl Fn(usize) -> Option<u8>,
    ) -> Virtual {
        const ZERO: u8 = 0x80;
        let byte = |at: usize| {
            source(at / usize::from(size) % 8).map_or(ZERO, |lane| lane * size + at as u8 % size)
        };
        let order =
            self.pooled(|word| u32::from_le_bytes([0, 1, 2, 3].map(|at| byte(4 * word + at))));
        self.on_quads(VEX_Vpshufb_xmm_xmm_xmmm128, x, Operand::Memory(order))
    }

    /// A new register with the result of an instruction on the first quads of two operands.
    fn on_quads(&mut self, code: Code, x: Virtual, y: Operand) -> Virtual {
        let result = self.temporary();
        self.emit(code, &[result.write(), x.read(), y].map(|operand| operand.low(16)));
        result
    }

    /// Takes from the second source the words whose bits are set in `choice`.
    fn blend(&mut self, to: Virtual, [x, y]: [Virtual; 2], choice: u8) {
        let operands = [to.write(), x.read(), y.read_or_load(), Operand::Byte(choice)];
        self.emit(VEX_Vblendps_ymm_ymm_ymmm256_imm8, &operands);
    }
}

/// The pattern of one quad, if each quad of the result takes the same words from the sources' quads
/// at its own position. It numbers the first source's words from 0, and the second's from 4.
fn within_quads(pattern: &[u8]) -> Option<[u8; 4]> {
    let words = pattern.len() as u8;
    let quad = [0, 1, 2, 3].map(|word| pattern[word] / words * 4 + pattern[word] % 4);
    let source = |word: u8| {
        let within = quad[usize::from(word % 4)];
        within / 4 * words + word / 4 * 4 + within % 4
    };
    (0..words).map(source).eq(pattern.iter().copied()).then_some(quad)
}

/// The immediate of AVX2's `vperm2f128`, if each quad of the result is a whole quad of a source.
fn whole_quads(pattern: &[u8]) -> Option<Operand> {
    let is_whole = |quad: &[u8]| (0..4).all(|word| quad[word] == quad[0] / 4 * 4 + word as u8);
    let fits = pattern.len() == usize::from(AVX2_WORDS) && pattern.chunks(4).all(is_whole);
    fits.then(|| Operand::Byte((pattern[0] / 4) | (pattern[4] / 4) << 4))
}

/// An immediate with two bits for each of four choices, the first lowest.
fn selectors(choices: [u8; 4]) -> Operand {
    Operand::Byte(choices.iter().rev().fold(0, |bits, choice| bits << 2 | choice & 3))
}
