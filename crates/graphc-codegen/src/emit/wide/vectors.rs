//! Instructions for values with lanes. A `bool` is a mask register under AVX-512, and a vector of
//! ones and zeros under AVX2.

use graphc_tensor::ScalarType;
use iced_x86::Code::{self, *};
use iced_x86::Register;

use super::scalars::extending_load;
use super::select::Selector;
use super::{Class, Instruction, Item, Label, Memory, Operand, Virtual};
use crate::kernel::{Address, Binary, Compare, Dot, Inst, Reg, Span, Type, Unary};

impl Selector<'_> {
    pub(super) fn either(&self, avx2: Code, avx512: Code) -> Code {
        if self.function.is_avx512 { avx512 } else { avx2 }
    }

    pub(super) fn vector(&mut self, result: Reg, inst: &Inst) {
        let (ty, to) = (self.ty(result), self.get(result));
        match *inst {
            Inst::Constant(bits) if ty == Type::Bool && self.function.is_avx512 => {
                let code = if bits == 0 { VEX_Kxorw_kr_kr_kr } else { VEX_Kxnorw_kr_kr_kr };
                self.emit(code, &[to.write(); 3]);
            }
            Inst::Constant(bits) => {
                let lane =
                    if ty == Type::Bool { (bits as u32).wrapping_neg() } else { bits as u32 };
                let home = self.pooled(|_| lane);
                self.load_from_home(to, home);
            }
            Inst::LaneNumbers => {
                let home = self.pooled(|lane| lane as u32);
                self.load_from_home(to, home);
            }
            Inst::Unary(Unary::Bitcast, a) => {
                let same = self.get(a);
                self.alias(result, same);
            }
            Inst::Unary(op, a) => self.unary(to, op, a),
            Inst::Binary(op, a, b) => self.binary(to, op, a, b),
            Inst::Compare(op, a, b) => self.compare(to, op, a, b),
            Inst::Select(condition, yes, no) => {
                let [condition, yes, no] = [condition, yes, no].map(|reg| self.get(reg));
                let operands = [to.write(), no.read(), yes.read_or_load(), condition.read()];
                match self.function.is_avx512 {
                    true => self.masked(
                        EVEX_Vblendmps_zmm_k1z_zmm_zmmm512b32,
                        &operands[..3],
                        condition,
                        false,
                    ),
                    false => self.emit(VEX_Vblendvps_ymm_ymm_ymmm256_ymm, &operands),
                }
            }
            Inst::MulAdd(a, b, c) => self.mul_add(to, a, b, c),
            Inst::Dot(dot, a, b, sum) => self.dot(to, dot, [a, b, sum]),
            Inst::Shuffle(a, b, ref pattern) => self.shuffle(to, a, b, pattern),
            Inst::Load(element, address, span) => self.load(to, element, address, span),
            Inst::Gather(_, address, offsets) => self.gather(to, address, offsets),
            Inst::Unless(value, is_bad, status) => {
                let (value, is_bad) = (self.get(value), self.get(is_bad));
                self.emit(
                    Mov_rm64_imm32,
                    &[Operand::Fixed(Register::RAX), Operand::Immediate(status as i32)],
                );
                self.test_lanes(is_bad);
                self.function.items.push(Item::Jump(Jne_rel32_64, Label::EXIT));
                self.copy(to, value);
            }
            Inst::Parameter(_) | Inst::Call(..) => unreachable!("{inst:?} has 64 bits"),
        }
    }

    /// Clears the zero flag if a lane of `condition` is true.
    pub(super) fn test_lanes(&mut self, condition: Virtual) {
        self.emit(self.either(VEX_Vtestps_ymm_ymmm256, VEX_Kortestw_kr_kr), &[condition.read(); 2]);
    }

    fn masked(&mut self, code: Code, operands: &[Operand], mask: Virtual, zeroes: bool) {
        let instruction =
            Instruction { code, operands: operands.to_vec(), mask: Some((mask, zeroes)) };
        self.function.items.push(Item::Instruction(instruction));
    }

    fn constant_vector(&mut self, lane: impl Fn(usize) -> u32) -> Virtual {
        let (register, home) = (self.function.virtual_register(Class::Vector), self.pooled(lane));
        self.load_from_home(register, home);
        register
    }

    fn unary(&mut self, to: Virtual, op: Unary, a: Reg) {
        let x = self.get(a);
        let code = match (op, self.ty(a)) {
            (Unary::Copy, _) => return self.copy(to, x),
            (Unary::Sqrt, _) => {
                self.either(VEX_Vsqrtps_ymm_ymmm256, EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er)
            }
            (Unary::Convert, Type::I64) => return self.broadcast(to, x),
            (Unary::Convert, Type::I32) => {
                self.either(VEX_Vcvtdq2ps_ymm_ymmm256, EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er)
            }
            (Unary::Convert, _) => {
                self.either(VEX_Vcvttps2dq_ymm_ymmm256, EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae)
            }
            _ => {
                let modes = [Unary::Round, Unary::Floor, Unary::Ceil, Unary::Trunc];
                let mode =
                    modes.iter().position(|&mode| mode == op).expect("the others are scalar");
                let code = self.either(
                    VEX_Vroundps_ymm_ymmm256_imm8,
                    EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae,
                );
                return self.emit(code, &[to.write(), x.read_or_load(), Operand::Byte(mode as u8)]);
            }
        };
        self.emit(code, &[to.write(), x.read_or_load()]);
    }

    fn broadcast(&mut self, to: Virtual, general: Virtual) {
        if self.function.is_avx512 {
            return self.emit(EVEX_Vpbroadcastd_zmm_k1z_r32, &[to.write(), general.read().low(4)]);
        }
        self.emit(VEX_Vmovd_xmm_rm32, &[to.write().low(16), general.read().low(4)]);
        self.emit(VEX_Vpbroadcastd_ymm_xmmm32, &[to.update(), to.read().low(16)]);
    }

    fn binary(&mut self, to: Virtual, op: Binary, a: Reg, b: Reg) {
        let (ty, x, y) = (self.ty(a), self.get(a), self.get(b));
        if ty == Type::Bool && self.function.is_avx512 {
            let code = match op {
                Binary::And => VEX_Kandw_kr_kr_kr,
                Binary::Or => VEX_Korw_kr_kr_kr,
                _ => VEX_Kxorw_kr_kr_kr,
            };
            return self.emit(code, &[to.write(), x.read(), y.read()]);
        }
        let (avx2, avx512) = binary_codes(op, ty.is_float());
        self.emit(self.either(avx2, avx512), &[to.write(), x.read(), y.read_or_load()]);
    }

    fn compare(&mut self, to: Virtual, op: Compare, a: Reg, b: Reg) {
        let (x, y) = (self.get(a), self.get(b));
        if self.ty(a).is_float() || self.function.is_avx512 {
            let code = match self.ty(a).is_float() {
                true => self.either(
                    VEX_Vcmpps_ymm_ymm_ymmm256_imm8,
                    EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae,
                ),
                false => EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8,
            };
            let predicate = match op {
                Compare::Equal => 0,
                Compare::Less => 1,
                Compare::AtMost => 2,
                Compare::NotEqual => 4,
            };
            return self
                .emit(code, &[to.write(), x.read(), y.read_or_load(), Operand::Byte(predicate)]);
        }
        let (code, x, y) = match op {
            Compare::Equal | Compare::NotEqual => (VEX_Vpcmpeqd_ymm_ymm_ymmm256, x, y),
            Compare::Less => (VEX_Vpcmpgtd_ymm_ymm_ymmm256, y, x),
            Compare::AtMost => (VEX_Vpcmpgtd_ymm_ymm_ymmm256, x, y),
        };
        self.emit(code, &[to.write(), x.read(), y.read_or_load()]);
        if matches!(op, Compare::NotEqual | Compare::AtMost) {
            let ones = Operand::Memory(self.pooled(|_| u32::MAX));
            self.emit(VEX_Vxorps_ymm_ymm_ymmm256, &[to.update(), to.read(), ones]);
        }
    }

    /// The instruction overwrites an operand, which had better not be a constant.
    fn mul_add(&mut self, to: Virtual, a: Reg, b: Reg, c: Reg) {
        let (a, b) = if self.number(a).is_some() { (b, a) } else { (a, b) };
        let (code, [overwritten, second, third]) = match self.number(c) {
            Some(_) => (
                self.either(
                    VEX_Vfmadd213ps_ymm_ymm_ymmm256,
                    EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er,
                ),
                [a, b, c].map(|reg| self.get(reg)),
            ),
            None => (
                self.either(
                    VEX_Vfmadd231ps_ymm_ymm_ymmm256,
                    EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er,
                ),
                [c, a, b].map(|reg| self.get(reg)),
            ),
        };
        if to != overwritten {
            self.copy(to, overwritten);
        }
        self.emit(code, &[to.update(), second.read(), third.read_or_load()]);
    }

    fn dot(&mut self, to: Virtual, dot: Dot, operands: [Reg; 3]) {
        let [a, b, sum] = operands.map(|reg| self.get(reg));
        let code = match dot {
            Dot::Bytes => EVEX_Vpdpbusd_zmm_k1z_zmm_zmmm512b32,
            Dot::Bf16 => EVEX_Vdpbf16ps_zmm_k1z_zmm_zmmm512b32,
            Dot::Halves => {
                let pairs = self.function.virtual_register(Class::Vector);
                let multiply =
                    self.either(VEX_Vpmaddwd_ymm_ymm_ymmm256, EVEX_Vpmaddwd_zmm_k1z_zmm_zmmm512);
                self.emit(multiply, &[pairs.write(), a.read(), b.read_or_load()]);
                let (avx2, avx512) = binary_codes(Binary::Add, false);
                return self.emit(
                    self.either(avx2, avx512),
                    &[to.write(), pairs.read(), sum.read_or_load()],
                );
            }
        };
        if to != sum {
            self.copy(to, sum);
        }
        self.emit(code, &[to.update(), a.read(), b.read_or_load()]);
    }

    fn shuffle(&mut self, to: Virtual, a: Reg, b: Reg, pattern: &[u8]) {
        let (x, y) = (self.get(a), self.get(b));
        let stays_in_quads = pattern[..4].iter().all(|&source| source < 4)
            && (0..)
                .zip(pattern)
                .all(|(lane, &source)| source == lane / 4 * 4 + pattern[lane as usize % 4]);
        if stays_in_quads {
            let order = pattern[..4].iter().rev().fold(0, |order, source| order << 2 | source);
            let code =
                self.either(VEX_Vpermilps_ymm_ymmm256_imm8, EVEX_Vpermilps_zmm_k1z_zmmm512b32_imm8);
            return self.emit(code, &[to.write(), x.read_or_load(), Operand::Byte(order)]);
        }
        let sources = self.constant_vector(|lane| pattern[lane].into());
        let permute = self.either(VEX_Vpermps_ymm_ymm_ymmm256, EVEX_Vpermps_zmm_k1z_zmm_zmmm512b32);
        if x == y {
            self.emit(permute, &[to.write(), sources.read(), x.read_or_load()]);
        } else if self.function.is_avx512 {
            self.copy(to, x);
            self.emit(
                EVEX_Vpermt2ps_zmm_k1z_zmm_zmmm512b32,
                &[to.update(), sources.read(), y.read_or_load()],
            );
        } else {
            let second = self.function.virtual_register(Class::Vector);
            self.emit(permute, &[second.write(), sources.read(), y.read_or_load()]);
            self.emit(permute, &[to.write(), sources.read(), x.read_or_load()]);
            let choice = pattern.iter().rev().fold(0, |choice, source| choice << 1 | source >> 3);
            let operands = [to.update(), to.read(), second.read_or_load(), Operand::Byte(choice)];
            self.emit(VEX_Vblendps_ymm_ymm_ymmm256_imm8, &operands);
        }
    }

    fn load(&mut self, to: Virtual, element: ScalarType, address: Address, span: Span) {
        let from = self.memory(address);
        let whole = match element {
            ScalarType::F16 => {
                self.either(VEX_Vcvtph2ps_ymm_xmmm128, EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae)
            }
            ScalarType::I8 => self.either(VEX_Vpmovsxbd_ymm_xmmm64, EVEX_Vpmovsxbd_zmm_k1z_xmmm128),
            ScalarType::U8 => self.either(VEX_Vpmovzxbd_ymm_xmmm64, EVEX_Vpmovzxbd_zmm_k1z_xmmm128),
            ScalarType::I16 => {
                self.either(VEX_Vpmovsxwd_ymm_xmmm128, EVEX_Vpmovsxwd_zmm_k1z_ymmm256)
            }
            ScalarType::U16 => {
                self.either(VEX_Vpmovzxwd_ymm_xmmm128, EVEX_Vpmovzxwd_zmm_k1z_ymmm256)
            }
            _ => self.function.moves(Class::Vector).0,
        };
        match span {
            Span::One if element.bits() == 32 => {
                let code = self.either(VEX_Vbroadcastss_ymm_m32, EVEX_Vbroadcastss_zmm_k1z_xmmm32);
                self.emit(code, &[to.write(), from]);
            }
            Span::One => {
                let general = self.function.virtual_register(Class::General);
                self.emit(extending_load(element), &[general.write(), from]);
                self.broadcast(to, general);
            }
            Span::All => self.emit(whole, &[to.write(), from]),
            Span::Masked(mask) => {
                let mask = self.get(mask);
                match self.function.is_avx512 {
                    true => self.masked(whole, &[to.write(), from], mask, true),
                    false => {
                        self.emit(VEX_Vmaskmovps_ymm_ymm_m256, &[to.write(), mask.read(), from])
                    }
                }
            }
        }
    }

    /// The instruction clears its mask as it goes, and its registers must all differ.
    fn gather(&mut self, to: Virtual, address: Address, offsets: Reg) {
        let mut base = self.get(address.base);
        if address.index.is_some() {
            let sum = self.memory(Address { offset: 0, ..address });
            base = self.function.virtual_register(Class::General);
            self.emit(Lea_r64_m, &[base.write(), sum]);
        }
        let index = Some((self.get(offsets), 4));
        let from = Operand::Memory(Memory::At { base, index, offset: address.offset });
        self.emit(
            self.either(VEX_Vxorps_ymm_ymm_ymmm256, EVEX_Vxorps_zmm_k1z_zmm_zmmm512b32),
            &[to.write(); 3],
        );
        if self.function.is_avx512 {
            let all = self.function.virtual_register(Class::Mask);
            self.emit(VEX_Kxnorw_kr_kr_kr, &[all.write(); 3]);
            self.masked(EVEX_Vgatherdps_zmm_k1_vm32z, &[to.update(), from], all, false);
        } else {
            let all = self.function.virtual_register(Class::Vector);
            self.emit(VEX_Vpcmpeqd_ymm_ymm_ymmm256, &[all.write(); 3]);
            self.emit(VEX_Vgatherdps_ymm_vm32y_ymm, &[to.update(), from, all.update()]);
        }
    }

    pub(super) fn store_vector(
        &mut self,
        value: Reg,
        element: ScalarType,
        address: Address,
        span: Span,
    ) {
        let (to, value) = (self.memory(address), self.get(value));
        let whole = match element.bits() {
            32 => self.function.moves(Class::Vector).1,
            _ if !self.function.is_avx512 => {
                return self.store_narrow(to, value, element.bits() / 8);
            }
            8 => EVEX_Vpmovdb_xmmm128_k1z_zmm,
            _ => EVEX_Vpmovdw_ymmm256_k1z_zmm,
        };
        match span {
            Span::One => {
                let code = self.either(VEX_Vmovss_m32_xmm, EVEX_Vmovss_m32_k1_xmm);
                self.emit(code, &[to, value.read().low(16)]);
            }
            Span::All => self.emit(whole, &[to, value.read()]),
            Span::Masked(mask) => {
                let mask = self.get(mask);
                match self.function.is_avx512 {
                    true => self.masked(whole, &[to, value.read()], mask, false),
                    false => {
                        self.emit(VEX_Vmaskmovps_m256_ymm_ymm, &[to, mask.read(), value.read()])
                    }
                }
            }
        }
    }

    /// AVX2 has no narrowing store: pack each half of the vector, then join the halves.
    fn store_narrow(&mut self, to: Operand, value: Virtual, bytes: usize) {
        let source = |byte: usize| ((byte / bytes * 4 + byte % bytes) % 16) as u8;
        let order = self
            .pooled(|lane| u32::from_le_bytes([0, 1, 2, 3].map(|at| source(lane % 4 * 4 + at))));
        let words = self.constant_vector(|lane| (lane / bytes * 4 + lane % bytes) as u32 % 8);
        let packed = self.function.virtual_register(Class::Vector);
        self.emit(
            VEX_Vpshufb_ymm_ymm_ymmm256,
            &[packed.write(), value.read(), Operand::Memory(order)],
        );
        self.emit(VEX_Vpermps_ymm_ymm_ymmm256, &[packed.update(), words.read(), packed.read()]);
        let code = if bytes == 1 { VEX_Vmovq_xmmm64_xmm } else { VEX_Vmovups_xmmm128_xmm };
        self.emit(code, &[to, packed.read().low(16)]);
    }
}

#[rustfmt::skip]
fn binary_codes(op: Binary, is_float: bool) -> (Code, Code) {
    match (op, is_float) {
        (Binary::Add, true) => (VEX_Vaddps_ymm_ymm_ymmm256, EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er),
        (Binary::Sub, true) => (VEX_Vsubps_ymm_ymm_ymmm256, EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er),
        (Binary::Mul, true) => (VEX_Vmulps_ymm_ymm_ymmm256, EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er),
        (Binary::Div, true) => (VEX_Vdivps_ymm_ymm_ymmm256, EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er),
        (Binary::Min, true) => (VEX_Vminps_ymm_ymm_ymmm256, EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae),
        (Binary::Max, true) => (VEX_Vmaxps_ymm_ymm_ymmm256, EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae),
        (Binary::Add, false) => (VEX_Vpaddd_ymm_ymm_ymmm256, EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32),
        (Binary::Sub, false) => (VEX_Vpsubd_ymm_ymm_ymmm256, EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32),
        (Binary::Mul, false) => (VEX_Vpmulld_ymm_ymm_ymmm256, EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32),
        (Binary::Min, false) => (VEX_Vpminsd_ymm_ymm_ymmm256, EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32),
        (Binary::Max, false) => (VEX_Vpmaxsd_ymm_ymm_ymmm256, EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32),
        (Binary::And, _) => (VEX_Vandps_ymm_ymm_ymmm256, EVEX_Vandps_zmm_k1z_zmm_zmmm512b32),
        (Binary::Or, _) => (VEX_Vorps_ymm_ymm_ymmm256, EVEX_Vorps_zmm_k1z_zmm_zmmm512b32),
        (Binary::Xor, _) => (VEX_Vxorps_ymm_ymm_ymmm256, EVEX_Vxorps_zmm_k1z_zmm_zmmm512b32),
        (Binary::ShiftLeft, _) => (VEX_Vpsllvd_ymm_ymm_ymmm256, EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32),
        (Binary::ShiftRight, _) => (VEX_Vpsravd_ymm_ymm_ymmm256, EVEX_Vpsravd_zmm_k1z_zmm_zmmm512b32),
        (Binary::ShiftRightUnsigned, _) => (VEX_Vpsrlvd_ymm_ymm_ymmm256, EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32),
        (Binary::Scale, _) => (INVALID, EVEX_Vscalefps_zmm_k1z_zmm_zmmm512b32_er),
        (Binary::Div | Binary::DivUnsigned, _) => unreachable!("integers are divided lane by lane"),
    }
}
