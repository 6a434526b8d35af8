//! Picks the cheapest instructions for a shuffle of 32-bit words.
//!
//! A quad is four words, or 128 bits. Instructions that stay within quads are the fastest, and take
//! their pattern as an immediate. The others need a vector of indices in a register.

use iced_x86::Code::*;

use super::opcodes::*;
use super::select::Selector;
use super::{Operand, Virtual};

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
