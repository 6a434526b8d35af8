//! Instructions for the type `INDEX`: addresses, sizes and counters.

use graphc_tensor::ScalarType;
use iced_x86::{Code, Register};

use super::opcodes::{FIRST_32, FIRST_64};
use super::select::Selector;
use super::{Class, FRAME_HEADER, Memory, Operand, Virtual};
use crate::kernel::{Address, Binary, Inst, Parameter, Reg, Unary};

impl Selector<'_> {
    pub(super) fn scalar(&mut self, result: Reg, inst: &Inst) {
        if let Inst::Constant(_) = inst {
            return;
        }
        let to = self.get(result);
        match *inst {
            Inst::Parameter(Parameter::Stack) => {
                let start = Operand::Memory(Memory::Frame(FRAME_HEADER as i32));
                self.emit(Code::Lea_r64_m, &[to.write(), start]);
            }
            Inst::Parameter(parameter) => {
                self.load_from_home(to, Memory::Frame(8 * parameter as i32))
            }
            Inst::Unary(Unary::Copy, a) => {
                let x = self.get(a);
                self.copy(to, x);
            }
            Inst::Unary(Unary::Convert, vector) => {
                let first = self.get(vector).read().low(16);
                if self.ty(vector).is_64_bit() {
                    return self.emit_either(FIRST_64, &[to.write(), first]);
                }
                self.emit_either(FIRST_32, &[to.write().low(4), first]);
                self.emit(Code::Movsxd_r64_rm32, &[to.update(), to.read().low(4)]);
            }
            Inst::Unary(Unary::Any, condition) => {
                let condition = self.get(condition);
                self.emit(Code::Mov_rm64_imm32, &[to.write(), Operand::Immediate(0)]);
                self.test_lanes(condition);
                self.emit(Code::Setne_rm8, &[to.update().low(1)]);
            }
            Inst::Call(callee, a, b) => self.call(to, callee, [a, b]),
            // Most instructions overwrite their first operand, which must not destroy the second.
            Inst::Binary(op, a, b) if b == result && a != result => {
                let temporary = self.function.virtual_register(Class::General);
                self.scalar_binary(temporary, op, a, b);
                self.copy(to, temporary);
            }
            Inst::Binary(op, a, b) => self.scalar_binary(to, op, a, b),
            Inst::Load(element, address, _) => {
                let from = self.memory(address);
                self.emit(extending_load(element), &[to.write(), from]);
            }
            _ => unreachable!("no index needs {inst:?}"),
        }
    }

    fn scalar_binary(&mut self, to: Virtual, op: Binary, a: Reg, b: Reg) {
        let x = self.get(a);
        let small = self.number(b).and_then(|number| i32::try_from(number).ok());
        let (code, operand) = match (op, small) {
            (Binary::Add, _) => {
                let index = small.is_none().then(|| (self.get(b), 1));
                let sum = Memory::At { base: x, index, offset: small.unwrap_or(0) };
                return self.emit(Code::Lea_r64_m, &[to.write(), Operand::Memory(sum)]);
            }
            (Binary::Mul, Some(factor)) => {
                let operands = [to.write(), x.read_or_load(), Operand::Immediate(factor)];
                return self.emit(Code::Imul_r64_rm64_imm32, &operands);
            }
            (Binary::ShiftRight, Some(count)) => (Code::Sar_rm64_imm8, Operand::Byte(count as u8)),
            (Binary::Div | Binary::DivUnsigned, _) => {
                let (rax, y) = (Operand::Fixed(Register::RAX), self.get(b));
                self.emit(Code::Mov_r64_rm64, &[rax, x.read_or_load()]);
                if op == Binary::Div {
                    self.emit(Code::Cqo, &[]);
                    self.emit(Code::Idiv_rm64, &[y.read_or_load()]);
                } else {
                    self.emit(Code::Xor_r64_rm64, &[Operand::Fixed(Register::RDX); 2]);
                    self.emit(Code::Div_rm64, &[y.read_or_load()]);
                }
                return self.emit(Code::Mov_r64_rm64, &[to.write(), rax]);
            }
            (Binary::Min | Binary::Max, _) => {
                let y = self.get(b);
                self.copy(to, x);
                self.emit(Code::Cmp_r64_rm64, &[to.read(), y.read_or_load()]);
                let code =
                    if op == Binary::Min { Code::Cmovg_r64_rm64 } else { Code::Cmovl_r64_rm64 };
                return self.emit(code, &[to.update(), y.read_or_load()]);
            }
            (Binary::Sub, _) => (Code::Sub_r64_rm64, self.get(b).read_or_load()),
            (Binary::Mul, _) => (Code::Imul_r64_rm64, self.get(b).read_or_load()),
            (Binary::And, _) => (Code::And_r64_rm64, self.get(b).read_or_load()),
            _ => unreachable!("no index needs {op:?}"),
        };
        self.copy(to, x);
        self.emit(code, &[to.update(), operand]);
    }

    /// Calls are rare, so this one saves every register that the callee may change in either convention.
    fn call(&mut self, to: Virtual, callee: Reg, operands: [Reg; 2]) {
        use Register::{K0, R8, R9, R10, R11, RAX, RCX, RDI, RSI, XMM0, XMM1, YMM0, ZMM0};
        let (callee, operands) = (self.get(callee), operands.map(|operand| self.get(operand)));
        let (first, count, masks) =
            if self.function.is_avx512 { (ZMM0, 32, 1..8) } else { (YMM0, 16, 0..0) };
        let vectors = (0..count).map(|number: u32| (Class::Vector, first + number));
        let general = [RCX, RSI, RDI, R8, R9, R10, R11].map(|register| (Class::General, register));
        let saved: Vec<_> = vectors
            .chain(masks.map(|number: u32| (Class::Mask, K0 + number)))
            .chain(general)
            .collect();
        let slots = saved.len() + operands.len();
        let area = *self.call_area.get_or_insert_with(|| self.function.reserve(64 * slots));
        let place = |position: usize| Operand::Memory(Memory::Frame(area + 64 * position as i32));

        let arguments = [saved.len(), saved.len() + 1].map(place);
        for (slot, bits) in arguments.into_iter().zip(operands) {
            self.emit(Code::Mov_rm64_r64, &[slot, bits.read()]);
        }
        self.emit(Code::Mov_r64_rm64, &[Operand::Fixed(RAX), callee.read_or_load()]);
        for (position, &(class, register)) in saved.iter().enumerate() {
            self.emit(self.function.moves(class).1, &[place(position), Operand::Fixed(register)]);
        }
        self.emit(Code::VEX_Vzeroupper, &[]);
        for (register, slot) in [XMM0, XMM1].into_iter().zip(arguments) {
            self.emit(Code::VEX_Vmovsd_xmm_m64, &[Operand::Fixed(register), slot]);
        }
        // On Windows the callee may write to the 32 bytes above its return address.
        let home_space = [Operand::Fixed(Register::RSP), Operand::Immediate(32)];
        self.emit(Code::Sub_rm64_imm32, &home_space);
        self.emit(Code::Call_rm64, &[Operand::Fixed(RAX)]);
        self.emit(Code::Add_rm64_imm32, &home_space);
        self.emit(Code::VEX_Vmovq_rm64_xmm, &[Operand::Fixed(RAX), Operand::Fixed(XMM0)]);
        for (position, &(class, register)) in saved.iter().enumerate() {
            self.emit(self.function.moves(class).0, &[Operand::Fixed(register), place(position)]);
        }
        self.emit(Code::Mov_r64_rm64, &[to.write(), Operand::Fixed(RAX)]);
    }

    pub(super) fn compare_scalars(&mut self, a: Reg, b: Reg) {
        let x = self.get(a);
        match self.number(b).and_then(|number| i32::try_from(number).ok()) {
            Some(small) => {
                self.emit(Code::Cmp_rm64_imm32, &[x.read_or_load(), Operand::Immediate(small)])
            }
            None => {
                let y = self.get(b);
                self.emit(Code::Cmp_r64_rm64, &[x.read(), y.read_or_load()]);
            }
        }
    }

    pub(super) fn store_scalar(&mut self, value: Reg, element: ScalarType, address: Address) {
        let (to, value) = (self.memory(address), self.get(value).read());
        match element.bits() {
            8 => self.emit(Code::Mov_rm8_r8, &[to, value.low(1)]),
            16 => self.emit(Code::Mov_rm16_r16, &[to, value.low(2)]),
            32 => self.emit(Code::Mov_rm32_r32, &[to, value.low(4)]),
            _ => self.emit(Code::Mov_rm64_r64, &[to, value]),
        }
    }
}

/// The instruction that loads an integer into all 64 bits.
pub(super) fn extending_load(element: ScalarType) -> Code {
    match element {
        ScalarType::I8 => Code::Movsx_r64_rm8,
        ScalarType::U8 => Code::Movzx_r64_rm8,
        ScalarType::I16 => Code::Movsx_r64_rm16,
        ScalarType::U16 => Code::Movzx_r64_rm16,
        ScalarType::I32 => Code::Movsxd_r64_rm32,
        _ => Code::Mov_r64_rm64,
    }
}
