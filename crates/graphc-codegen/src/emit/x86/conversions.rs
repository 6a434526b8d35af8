//! Instructions that change the type of a vector's lanes.

use iced_x86::Code::*;

use super::opcodes::*;
use super::select::Selector;
use super::{Class, Operand, Virtual};
use crate::kernel::{Element, Half, Reg, Type};

/// The immediate with which `vcvtps2ph` rounds to nearest even.
pub(super) const TO_NEAREST: Operand = Operand::Byte(0);

impl Selector<'_> {
    /// [`Unary::Convert`](crate::kernel::Unary::Convert) to the vector type `ty`.
    pub(super) fn convert(&mut self, to: Virtual, ty: Type, a: Reg) {
        let (from, x) = (self.ty(a), self.get(a));
        let code = match from.element {
            _ if from == Type::INDEX => return self.broadcast(to, ty, x),
            Element::I32 => self.either(I32_TO_F32),
            Element::F32 => self.either(F32_TO_I32),
            Element::I64 => EVEX_Vcvtqq2pd_zmm_k1z_zmmm512b64_er,
            _ => EVEX_Vcvttpd2qq_zmm_k1z_zmmm512b64_sae,
        };
        self.emit(code, &[to.write(), x.read_or_load()]);
    }

    /// Fills each lane with the low bits of a general register.
    pub(super) fn broadcast(&mut self, to: Virtual, ty: Type, general: Virtual) {
        let (from, avx512, [enter, spread]) = match ty.is_64_bit() {
            true => (
                general.read(),
                EVEX_Vpbroadcastq_zmm_k1z_r64,
                [VEX_Vmovq_xmm_rm64, VEX_Vpbroadcastq_ymm_xmmm64],
            ),
            false => (
                general.read().low(4),
                EVEX_Vpbroadcastd_zmm_k1z_r32,
                [VEX_Vmovd_xmm_rm32, VEX_Vpbroadcastd_ymm_xmmm32],
            ),
        };
        if self.function.is_avx512 {
            return self.emit(avx512, &[to.write(), from]);
        }
        self.emit(enter, &[to.write().low(16), from]);
        self.emit(spread, &[to.write(), to.read().low(16)]);
    }

    pub(super) fn widen(&mut self, to: Virtual, ty: Type, half: Half, a: Reg) {
        let mut x = self.get(a);
        if self.class(ty) == Class::Mask {
            // An instruction on 64-bit lanes ignores all but the low eight bits of its mask.
            return match half {
                Half::Low => self.copy(to, x),
                Half::High => {
                    self.emit(VEX_Kshiftrw_kr_kr_imm8, &[to.write(), x.read(), Operand::Byte(8)])
                }
            };
        }
        if half == Half::High {
            x = self.high_half(x);
        }
        let opcode = match (self.ty(a).element, ty.element) {
            (Element::F32, _) => F32_TO_F64,
            (_, Element::F64) => I32_TO_F64,
            _ => I32_TO_I64,
        };
        self.emit_either(opcode, &[to.write(), self.low_half(x.read_or_load())]);
    }

    pub(super) fn narrow(&mut self, to: Virtual, ty: Type, halves: [Reg; 2]) {
        let [low, high] = halves.map(|reg| self.get(reg));
        if self.class(ty) == Class::Mask {
            return self.emit(VEX_Kunpckbw_kr_kr_kr, &[to.write(), high.read(), low.read()]);
        }
        if !ty.is_float() {
            let even_words: Vec<_> = (0..self.lanes() as u8).map(|lane| 2 * lane).collect();
            return self.shuffle(to, [low, high], &even_words);
        }
        let [low, high] = [low, high].map(|doubles| {
            let singles = self.temporary();
            self.emit_either(F64_TO_F32, &[self.low_half(singles.write()), doubles.read_or_load()]);
            singles
        });
        let operands =
            [to.write(), low.read(), self.low_half(high.read_or_load()), Operand::Byte(1)];
        self.emit_either(INSERT_HALF, &operands);
    }

    /// Each lane of `bits` is under 2¹⁶.
    pub(super) fn decode_f16(&mut self, to: Virtual, bits: Virtual) {
        let packed = self.temporary();
        let destination = self.low_half(packed.write());
        if self.function.is_avx512 {
            self.emit(EVEX_Vpmovdw_ymmm256_k1z_zmm, &[destination, bits.read()]);
        } else {
            let [low, high] = [bits, self.high_half(bits)].map(|half| half.read().low(16));
            self.emit(VEX_Vpackusdw_xmm_xmm_xmmm128, &[destination, low, high]);
        }
        self.emit_either(F16_TO_F32, &[to.write(), self.low_half(packed.read())]);
    }

    /// Rounds `x` to adjacent `f16`s, and spreads those over the lanes again with `expand`.
    pub(super) fn by_way_of_f16(&mut self, to: Virtual, x: Virtual, expand: Opcode) {
        let packed = self.temporary();
        self.emit_either(F32_TO_F16, &[self.low_half(packed.write()), x.read(), TO_NEAREST]);
        self.emit_either(expand, &[to.write(), self.low_half(packed.read())]);
    }

    /// A new register whose low half is the high half of `x`.
    pub(super) fn high_half(&mut self, x: Virtual) -> Virtual {
        let high = self.temporary();
        self.emit_either(EXTRACT_HALF, &[self.low_half(high.write()), x.read(), Operand::Byte(1)]);
        high
    }

    fn low_half(&self, vector: Operand) -> Operand {
        vector.low(self.function.vector_bytes() as u8 / 2)
    }
}
