//! Instructions for vectors. A `bool` is a mask register under AVX-512, and a lane of ones or zeros
//! under AVX2.
//!
//! The result may be a variable that is also an operand, so a sequence of instructions writes it
//! only once it has read them all.

use iced_x86::Code::*;
use iced_x86::Register;

use super::opcodes::{self, *};
use super::select::Selector;
use super::{Class, Item, Label, Operand, Virtual};
use crate::kernel::{Binary, Compare, Dot, Element, Inst, Reg, Type, Unary};

impl Selector<'_> {
    pub(super) fn vector(&mut self, result: Reg, inst: &Inst) {
        let (ty, to) = (self.ty(result), self.get(result));
        match *inst {
            Inst::Constant(bits) => self.constant(to, ty, bits),
            Inst::LaneNumbers => {
                let home = self.pooled(|lane| lane as u32);
                self.load_from_home(to, home);
            }
            Inst::Unary(Unary::Bitcast, a) => {
                let same = self.get(a);
                self.alias(result, same);
            }
            Inst::Unary(Unary::Convert, a) => self.convert(to, ty, a),
            Inst::Unary(op, a) => self.unary(to, op, a),
            Inst::Binary(op, a, b) => self.binary(to, op, a, b),
            Inst::Compare(op, a, b) => self.compare(to, op, a, b),
            Inst::Select(condition, yes, no) => self.select(to, ty, [condition, yes, no]),
            Inst::MulAdd(a, b, c) => self.mul_add(to, a, b, c),
            Inst::Dot(dot, a, b, sum) => self.dot(to, dot, [a, b, sum]),
            Inst::Widen(half, a) => self.widen(to, ty, half, a),
            Inst::Narrow(low, high) => self.narrow(to, ty, [low, high]),
            Inst::Shuffle(a, b, ref pattern) if ty.lane_bits() < 32 => {
                let sources = [a, b].map(|reg| self.get(reg));
                self.shuffle_packed(to, ty, sources, pattern);
            }
            Inst::Shuffle(a, b, ref pattern) => {
                let (sources, words) = ([a, b].map(|reg| self.get(reg)), ty.lane_bits() as u8 / 32);
                let words = pattern.iter().flat_map(|lane| words * lane..words * (lane + 1));
                self.shuffle(to, sources, &words.collect::<Vec<_>>());
            }
            Inst::Load(_, address, _) if ty.lane_bits() < 32 => self.load_packed(to, ty, address),
            Inst::Load(element, address, span) => self.load(to, element, address, span),
            Inst::Gather(element, address, offsets) => self.gather(to, element, address, offsets),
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
            Inst::Parameter(_) | Inst::Call(..) => unreachable!("{inst:?} gives an index"),
        }
    }

    /// Clears the zero flag if a lane of the `BOOL` is true.
    pub(super) fn test_lanes(&mut self, condition: Virtual) {
        self.emit_either(
            Opcode(VEX_Vtestps_ymm_ymmm256, VEX_Kortestw_kr_kr),
            &[condition.read(); 2],
        );
    }

    fn constant(&mut self, to: Virtual, ty: Type, bits: u64) {
        if self.class(ty) == Class::Mask {
            let code = if bits == 0 { VEX_Kxorw_kr_kr_kr } else { VEX_Kxnorw_kr_kr_kr };
            return self.emit(code, &[to.write(); 3]);
        }
        let bits = if ty.element == Element::Bool { bits.wrapping_neg() } else { bits };
        let home = self.pooled(|word| (bits >> (32 * word % ty.lane_bits())) as u32);
        self.load_from_home(to, home);
    }

    fn unary(&mut self, to: Virtual, op: Unary, a: Reg) {
        let (x, is_64_bit) = (self.get(a), self.ty(a).is_64_bit());
        let rounding_mode = match op {
            Unary::Copy => return self.copy(to, x),
            Unary::Sqrt => {
                let opcode = if is_64_bit { SQRT_F64 } else { SQRT_F32 };
                return self.emit_either(opcode, &[to.write(), x.read_or_load()]);
            }
            Unary::Extend(element) => {
                return self
                    .emit_either(opcodes::load(element), &[to.write(), x.read_or_load().low(16)]);
            }
            Unary::DecodeF16 => return self.decode_f16(to, x),
            Unary::EncodeF16 => return self.by_way_of_f16(to, x, LOAD_U16),
            Unary::RoundToF16 => return self.by_way_of_f16(to, x, F16_TO_F32),
            Unary::Round => 0,
            Unary::Floor => 1,
            Unary::Ceil => 2,
            Unary::Trunc => 3,
            Unary::Any | Unary::Bitcast | Unary::Convert => unreachable!("{op:?} is handled apart"),
        };
        let opcode = if is_64_bit { ROUND_F64 } else { ROUND_F32 };
        self.emit_either(opcode, &[to.write(), x.read_or_load(), Operand::Byte(rounding_mode)]);
    }

    fn binary(&mut self, to: Virtual, op: Binary, a: Reg, b: Reg) {
        let (ty, x, y) = (self.ty(a), self.get(a), self.get(b));
        if self.class(ty) == Class::Mask {
            let code = match op {
                Binary::And => VEX_Kandw_kr_kr_kr,
                Binary::Or => VEX_Korw_kr_kr_kr,
                _ => VEX_Kxorw_kr_kr_kr,
            };
            return self.emit(code, &[to.write(), x.read(), y.read()]);
        }
        if let Some((count, opcode)) =
            self.number(b).zip(opcodes::shift_by_constant(op, ty.element))
        {
            return self.emit_either(opcode, &[to.write(), x.read(), Operand::Byte(count as u8)]);
        }
        let operands = [to.write(), x.read(), y.read_or_load()];
        match opcodes::binary(op, ty.element) {
            Some(opcode) => self.emit_either(opcode, &operands),
            None if self.function.is_avx512 => self.emit(avx512_binary(op, ty.element), &operands),
            None => self.avx2_binary_i64(to, op, x, y),
        }
    }

    /// The operations on 64-bit integers that AVX2 has no instruction for.
    fn avx2_binary_i64(&mut self, to: Virtual, op: Binary, x: Virtual, y: Virtual) {
        match op {
            Binary::Min | Binary::Max => {
                let is_greater = self.compute(VEX_Vpcmpgtq_ymm_ymm_ymmm256, x, y.read_or_load());
                let (yes, no) = if op == Binary::Max { (x, y) } else { (y, x) };
                let operands = [to.write(), no.read(), yes.read_or_load(), is_greater.read()];
                self.emit(VEX_Vblendvps_ymm_ymm_ymmm256_ymm, &operands);
            }
            // low(x) low(y) + 2³² (high(x) low(y) + low(x) high(y))
            Binary::Mul => {
                let (multiply, by_32) = (VEX_Vpmuludq_ymm_ymm_ymmm256, Operand::Byte(32));
                let [first, second] = [(x, y), (y, x)].map(|(own, other)| {
                    let high = self.compute(VEX_Vpsrlq_ymm_ymm_imm8, own, by_32);
                    self.compute(multiply, high, other.read_or_load())
                });
                let cross = self.compute(ADD_I64.0, first, second.read_or_load());
                let cross = self.compute(VEX_Vpsllq_ymm_ymm_imm8, cross, by_32);
                let low = self.compute(multiply, x, y.read_or_load());
                self.emit(ADD_I64.0, &[to.write(), low.read(), cross.read_or_load()]);
            }
            // A negative number is inverted before and after an unsigned shift.
            Binary::ShiftRight => {
                let zero = self.constant_vector(|_| 0);
                let sign = self.compute(VEX_Vpcmpgtq_ymm_ymm_ymmm256, zero, x.read_or_load());
                let positive = self.compute(XOR.0, sign, x.read_or_load());
                let shifted = self.compute(SHR_U64.0, positive, y.read_or_load());
                self.emit(XOR.0, &[to.write(), shifted.read(), sign.read_or_load()]);
            }
            _ => unreachable!("the builder makes no such {op:?} for AVX2"),
        }
    }

    fn compare(&mut self, to: Virtual, op: Compare, a: Reg, b: Reg) {
        let (ty, x, y) = (self.ty(a), self.get(a), self.get(b));
        // The same for floats and integers. Of floats, only `NotEqual` is true of NaN.
        let predicate = match op {
            Compare::Equal => 0,
            Compare::Less => 1,
            Compare::AtMost => 2,
            Compare::NotEqual => 4,
        };
        let operands = [to.write(), x.read(), y.read_or_load(), Operand::Byte(predicate)];
        match ty.element {
            Element::F32 => self.emit_either(COMPARE_F32, &operands),
            Element::F64 => self.emit_either(COMPARE_F64, &operands),
            _ if !self.function.is_avx512 => self.avx2_compare_integers(to, op, ty, [x, y]),
            Element::I64 => self.emit(EVEX_Vpcmpq_kr_k1_zmm_zmmm512b64_imm8, &operands),
            _ => self.emit(EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8, &operands),
        }
    }

    /// AVX2 has only "equal" and "greater".
    fn avx2_compare_integers(&mut self, to: Virtual, op: Compare, ty: Type, [x, y]: [Virtual; 2]) {
        let (equal, greater) = match ty.is_64_bit() {
            true => (VEX_Vpcmpeqq_ymm_ymm_ymmm256, VEX_Vpcmpgtq_ymm_ymm_ymmm256),
            false => (VEX_Vpcmpeqd_ymm_ymm_ymmm256, VEX_Vpcmpgtd_ymm_ymm_ymmm256),
        };
        let (code, x, y) = match op {
            Compare::Equal | Compare::NotEqual => (equal, x, y),
            Compare::Less => (greater, y, x),
            Compare::AtMost => (greater, x, y),
        };
        self.emit(code, &[to.write(), x.read(), y.read_or_load()]);
        if matches!(op, Compare::NotEqual | Compare::AtMost) {
            let ones = Operand::Memory(self.pooled(|_| u32::MAX));
            self.emit(XOR.0, &[to.write(), to.read(), ones]);
        }
    }

    fn select(&mut self, to: Virtual, ty: Type, operands: [Reg; 3]) {
        let numbers = [self.number(operands[1]), self.number(operands[2])];
        let [condition, yes, no] = operands.map(|reg| self.get(reg));
        let operands = [to.write(), no.read(), yes.read_or_load(), condition.read()];
        if !self.function.is_avx512 {
            // Logic is up to three times as quick as a blend.
            let all_ones = if ty.is_64_bit() { -1 } else { u32::MAX.into() };
            let (code, other) = match numbers {
                [Some(0), _] => (VEX_Vandnps_ymm_ymm_ymmm256, no),
                [Some(number), _] if number == all_ones => (VEX_Vorps_ymm_ymm_ymmm256, no),
                [_, Some(0)] => (AND.0, yes),
                _ => return self.emit(VEX_Vblendvps_ymm_ymm_ymmm256_ymm, &operands),
            };
            return self.emit(code, &[to.write(), condition.read(), other.read_or_load()]);
        }
        let code = match ty.is_64_bit() {
            true => EVEX_Vblendmpd_zmm_k1z_zmm_zmmm512b64,
            false => EVEX_Vblendmps_zmm_k1z_zmm_zmmm512b32,
        };
        self.emit_masked(code, &operands[..3], condition, false);
    }

    /// The instruction overwrites a factor (form 213) or the addend (form 231), which is best the
    /// result's own register. Only the last operand can be in memory, where constants often are.
    fn mul_add(&mut self, to: Virtual, a: Reg, b: Reg, c: Reg) {
        let (with_factor, with_addend) = match self.ty(a).is_64_bit() {
            true => (FMA_213_F64, FMA_231_F64),
            false => (FMA_213_F32, FMA_231_F32),
        };
        let [x, y, z] = [a, b, c].map(|reg| self.get(reg));
        let (first, constant) = match (self.number(a), self.number(b)) {
            (Some(_), _) => (y, Some(x)),
            (None, Some(_)) => (x, Some(y)),
            (None, None) => (x, None),
        };
        let overwrites_factor = to != z && ([x, y].contains(&to) || self.number(c).is_some());
        if !overwrites_factor {
            return self.overwrite(self.either(with_addend), to, z, [first, constant.unwrap_or(y)]);
        }
        // Loading a constant factor into the result saves copying the other one there.
        let overwritten = if [x, y].contains(&to) { to } else { constant.unwrap_or(x) };
        let other = if overwritten == x { y } else { x };
        self.overwrite(self.either(with_factor), to, overwritten, [other, z]);
    }

    fn dot(&mut self, to: Virtual, dot: Dot, operands: [Reg; 3]) {
        let [a, b, sum] = operands.map(|reg| self.get(reg));
        match dot {
            Dot::SignedBytes => unreachable!("no x86-64 target has it"),
            Dot::Bytes => self.overwrite(self.either(DOT_BYTES), to, sum, [a, b]),
            Dot::Bf16 => self.overwrite(EVEX_Vdpbf16ps_zmm_k1z_zmm_zmmm512b32, to, sum, [a, b]),
            Dot::Shorts => {
                let pairs = self.compute(self.either(MUL_ADD_I16), a, b.read_or_load());
                self.emit_either(ADD_I32, &[to.write(), pairs.read(), sum.read_or_load()]);
            }
        }
    }
}
