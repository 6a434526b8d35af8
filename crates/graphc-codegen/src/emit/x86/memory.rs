//! Loads and stores of vectors.

use graphc_tensor::ScalarType;
use iced_x86::Code::*;

use super::conversions::TO_NEAREST;
use super::opcodes::{self, *};
use super::scalars::extending_load;
use super::select::Selector;
use super::{Class, Memory, Operand, Virtual};
use crate::kernel::{Address, Reg, Span, Type};

impl Selector<'_> {
    pub(super) fn load(&mut self, to: Virtual, element: ScalarType, address: Address, span: Span) {
        let (from, whole) = (self.memory(address), self.either(opcodes::load(element)));
        match (span, element.bits()) {
            (Span::One, 64) => self.emit_either(BROADCAST_64, &[to.write(), from]),
            (Span::One, 32) => self.emit_either(BROADCAST_32, &[to.write(), from]),
            (Span::One, _) => {
                let general = self.function.virtual_register(Class::General);
                self.emit(extending_load(element), &[general.write(), from]);
                self.broadcast(to, Type::I32, general);
            }
            (Span::All, _) => self.emit(whole, &[to.write(), from]),
            (Span::Masked(mask), _) => {
                let mask = self.get(mask);
                match self.function.is_avx512 {
                    true => self.emit_masked(whole, &[to.write(), from], mask, true),
                    // A mask for 64-bit lanes has the sign bit of both their words set.
                    false => {
                        self.emit(VEX_Vmaskmovps_ymm_ymm_m256, &[to.write(), mask.read(), from])
                    }
                }
            }
        }
    }

    pub(super) fn load_packed(&mut self, to: Virtual, ty: Type, address: Address) {
        let from = self.memory(address);
        if self.function.is_avx512 {
            return self.emit(EVEX_Vbroadcasti32x4_zmm_k1z_m128, &[to.write(), from]);
        }
        let code = if ty.lane_bits() == 8 { VEX_Vmovq_xmm_xmmm64 } else { VEX_Vmovups_xmm_xmmm128 };
        self.emit(code, &[to.write().low(16), from]);
    }

    fn store_packed(&mut self, to: Operand, packed: Virtual, bytes: usize) {
        if self.function.is_avx512 {
            let operands = [to, packed.read(), Operand::Byte(0)];
            return self.emit(EVEX_Vextracti32x4_xmmm128_k1z_zmm_imm8, &operands);
        }
        let code = if bytes == 1 { VEX_Vmovq_xmmm64_xmm } else { VEX_Vmovups_xmmm128_xmm };
        self.emit(code, &[to, packed.read().low(16)]);
    }

    /// The instruction clears its mask as it goes, and its registers must all differ.
    pub(super) fn gather(
        &mut self,
        to: Virtual,
        element: ScalarType,
        address: Address,
        offsets: Reg,
    ) {
        let mut base = self.get(address.base);
        if address.index.is_some() {
            let sum = self.memory(Address { offset: 0, ..address });
            base = self.function.virtual_register(Class::General);
            self.emit(Lea_r64_m, &[base.write(), sum]);
        }
        let (offsets, gathered) = (self.get(offsets), self.temporary());
        let index = Some((offsets, element.bits() as u8 / 8));
        let from = Operand::Memory(Memory::At { base, index, offset: address.offset });
        let code = self.either(if element.bits() == 64 { GATHER_64 } else { GATHER_32 });
        self.emit_either(XOR, &[gathered.write(); 3]);
        if self.function.is_avx512 {
            let all = self.function.virtual_register(Class::Mask);
            self.emit(VEX_Kxnorw_kr_kr_kr, &[all.write(); 3]);
            self.emit_masked(code, &[gathered.update(), from], all, false);
        } else {
            let all = self.temporary();
            self.emit(VEX_Vpcmpeqd_ymm_ymm_ymmm256, &[all.write(); 3]);
            self.emit(code, &[gathered.update(), from, all.update()]);
        }
        self.copy(to, gathered);
    }

    pub(super) fn store_vector(
        &mut self,
        value: Reg,
        element: ScalarType,
        address: Address,
        span: Span,
    ) {
        let (ty, to, value) = (self.ty(value), self.memory(address), self.get(value));
        if ty.lane_bits() < 32 {
            return self.store_packed(to, value, ty.lane_bits() / 8);
        }
        let mut operands = vec![to, value.read()];
        let whole = match element.bits() {
            64 => self.either(STORE_64),
            32 => self.either(STORE),
            _ if element == ScalarType::F16 => {
                operands.push(TO_NEAREST);
                self.either(F32_TO_F16)
            }
            bits if !self.function.is_avx512 => return self.avx2_store_narrow(to, value, bits / 8),
            8 => EVEX_Vpmovdb_xmmm128_k1z_zmm,
            _ => EVEX_Vpmovdw_ymmm256_k1z_zmm,
        };
        match span {
            Span::One => self.emit_either(STORE_FIRST, &[to, value.read().low(16)]),
            Span::All => self.emit(whole, &operands),
            Span::Masked(mask) => {
                let mask = self.get(mask);
                match self.function.is_avx512 {
                    true => self.emit_masked(whole, &operands, mask, false),
                    false => {
                        self.emit(VEX_Vmaskmovps_m256_ymm_ymm, &[to, mask.read(), value.read()])
                    }
                }
            }
        }
    }

    /// AVX2 has no narrowing store. This packs the low bytes of the lanes within each 128 bits, and
    /// then joins the two.
    fn avx2_store_narrow(&mut self, to: Operand, value: Virtual, bytes: usize) {
        let source = |byte: usize| ((byte / bytes * 4 + byte % bytes) % 16) as u8;
        let order = self
            .pooled(|word| u32::from_le_bytes([0, 1, 2, 3].map(|at| source(word % 4 * 4 + at))));
        let packed = self.compute(VEX_Vpshufb_ymm_ymm_ymmm256, value, Operand::Memory(order));
        let (high, joined) = (self.high_half(packed), self.temporary());
        let join = if bytes == 1 {
            VEX_Vpunpckldq_xmm_xmm_xmmm128
        } else {
            VEX_Vpunpcklqdq_xmm_xmm_xmmm128
        };
        self.emit(join, &[joined.write(), packed.read(), high.read()].map(|x| x.low(16)));
        self.store_packed(to, joined, bytes);
    }
}
