//! Writes a function's bytes: its constants, a prologue, its instructions and an epilogue.

use std::ops::Range;

use graphc_ir::{Error, ErrorKind, Result};
use iced_x86::Register::{
    self, R8, R9, R12, R13, R14, R15, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP,
};
use iced_x86::{Code, Encoder, OpKind};

use super::{
    Class, Function, Instruction, Item, Label, Memory, Operand, SAVED_STACK_POINTER, Virtual, Width,
};
use crate::emit::MachineCode;

/// Where a function finds its parameters, and which registers it must leave as they were.
pub(super) struct Convention {
    parameters: [Register; 4],
    saved: &'static [Register],
    /// The numbers of the vector registers whose low 16 bytes are saved.
    saved_vectors: Range<u32>,
}

pub(super) const SYSTEM_V: Convention = Convention {
    parameters: [RDI, RSI, RDX, RCX],
    saved: &[RBP, RBX, R12, R13, R14, R15],
    saved_vectors: 0..0,
};

pub(super) const WINDOWS: Convention = Convention {
    parameters: [RCX, RDX, R8, R9],
    saved: &[RBP, RBX, RDI, RSI, R12, R13, R14, R15],
    saved_vectors: 6..16,
};

/// The stack grows by at most this much before it is touched, so that a frame can't step over its guard.
/// That is the smallest page of x86-64, less what aligning the frame skips.
const PROBE_STEP: usize = 4096 - 128;

pub(super) fn function(
    function: &Function,
    registers: &[u8],
    convention: &Convention,
) -> Result<MachineCode> {
    let mut pool = function.pool.clone();
    pool.resize(pool.len().next_multiple_of(64), 0);
    let entry = pool.len();
    let mut encoder = Encoder::new(64);
    encoder.set_buffer(pool);
    let mut assembler = Assembler { function, registers, convention, encoder, position: entry };
    let (mut labels, mut jumps) = (vec![0; function.label_count], Vec::new());

    assembler.prologue()?;
    for item in &function.items {
        match item {
            Item::Instruction(instruction) => assembler.instruction(instruction)?,
            Item::Move(to, from) if registers[to.index()] != registers[from.index()] => {
                let (copy, _) = function.moves(function.virtuals[to.index()].class);
                assembler.write(copy, &[to.write(), from.read()])?;
            }
            Item::Label(label) => labels[label.0] = assembler.position,
            Item::Jump(code, label) => {
                assembler.encode(&iced_x86::Instruction::with_branch(*code, 0).map_err(bug)?)?;
                jumps.push((assembler.position, *label));
            }
            Item::Move(..) | Item::LoopStart | Item::LoopEnd => {}
        }
    }
    assembler.write(Code::Xor_r64_rm64, &[Operand::Fixed(RAX); 2])?;
    labels[Label::EXIT.0] = assembler.position;
    assembler.epilogue()?;

    let mut bytes = assembler.encoder.take_buffer();
    for (end, label) in jumps {
        let distance = labels[label.0] as i32 - end as i32;
        bytes[end - 4..end].copy_from_slice(&distance.to_le_bytes());
    }
    Ok(MachineCode { bytes, entry })
}

fn bug(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Internal, format!("an instruction has no encoding: {cause}"))
}

struct Assembler<'a> {
    function: &'a Function,
    registers: &'a [u8],
    convention: &'a Convention,
    encoder: Encoder,
    position: usize,
}

impl Assembler<'_> {
    fn prologue(&mut self) -> Result<()> {
        let (rax, rsp) = (Operand::Fixed(RAX), Operand::Fixed(RSP));
        let frame = |offset| Operand::Memory(Memory::Frame(offset));
        for &register in self.convention.saved {
            self.write(Code::Push_r64, &[Operand::Fixed(register)])?;
        }
        for number in self.convention.saved_vectors.clone() {
            self.write(Code::Sub_rm64_imm32, &[rsp, Operand::Immediate(16)])?;
            self.write(
                Code::VEX_Vmovups_xmmm128_xmm,
                &[frame(0), Operand::Fixed(Register::XMM0 + number)],
            )?;
        }
        self.write(Code::Mov_r64_rm64, &[rax, rsp])?;
        self.write(Code::And_rm64_imm32, &[rsp, Operand::Immediate(-64)])?;
        let bytes = self.function.frame_bytes.next_multiple_of(64);
        for done in (0..bytes).step_by(PROBE_STEP) {
            self.write(
                Code::Sub_rm64_imm32,
                &[rsp, Operand::Immediate((bytes - done).min(PROBE_STEP) as i32)],
            )?;
            self.write(Code::Mov_rm64_r64, &[frame(SAVED_STACK_POINTER), rax])?;
        }
        for (position, register) in (0..).zip(self.convention.parameters) {
            self.write(Code::Mov_rm64_r64, &[frame(8 * position), Operand::Fixed(register)])?;
        }
        Ok(())
    }

    fn epilogue(&mut self) -> Result<()> {
        let saved = Operand::Memory(Memory::Frame(SAVED_STACK_POINTER));
        self.write(Code::Mov_r64_rm64, &[Operand::Fixed(RSP), saved])?;
        for number in self.convention.saved_vectors.clone().rev() {
            let operands =
                [Operand::Fixed(Register::XMM0 + number), Operand::Memory(Memory::Frame(0))];
            self.write(Code::VEX_Vmovups_xmm_xmmm128, &operands)?;
            self.write(Code::Add_rm64_imm32, &[Operand::Fixed(RSP), Operand::Immediate(16)])?;
        }
        for &register in self.convention.saved.iter().rev() {
            self.write(Code::Pop_r64, &[Operand::Fixed(register)])?;
        }
        self.write(Code::VEX_Vzeroupper, &[])?;
        self.write(Code::Retnq, &[])
    }

    fn write(&mut self, code: Code, operands: &[Operand]) -> Result<()> {
        self.instruction(&Instruction { code, operands: operands.to_vec(), mask: None })
    }

    fn instruction(&mut self, instruction: &Instruction) -> Result<()> {
        let mut x86 = iced_x86::Instruction::default();
        x86.set_code(instruction.code);
        for (position, operand) in (0..).zip(&instruction.operands) {
            let kind = match *operand {
                Operand::Virtual(register, _, width) => {
                    x86.set_op_register(position, self.register(register, width));
                    OpKind::Register
                }
                Operand::Fixed(register) => {
                    x86.set_op_register(position, register);
                    OpKind::Register
                }
                Operand::Memory(memory) => {
                    self.address(&mut x86, memory);
                    OpKind::Memory
                }
                Operand::Byte(byte) => {
                    x86.set_immediate8(byte);
                    OpKind::Immediate8
                }
                Operand::Immediate(number) => {
                    x86.set_immediate32to64(number.into());
                    OpKind::Immediate32to64
                }
                Operand::Immediate64(number) => {
                    x86.set_immediate64(number as u64);
                    OpKind::Immediate64
                }
            };
            x86.set_op_kind(position, kind);
        }
        if let Some((mask, zeroes)) = instruction.mask {
            x86.set_op_mask(self.register(mask, Width::Whole));
            x86.set_zeroing_masking(zeroes);
        }
        self.encode(&x86)
    }

    fn address(&self, x86: &mut iced_x86::Instruction, memory: Memory) {
        let (base, offset) = match memory {
            Memory::At { base, index, offset } => {
                if let Some((index, scale)) = index {
                    x86.set_memory_index(self.register(index, Width::Whole));
                    x86.set_memory_index_scale(scale.into());
                }
                (self.register(base, Width::Whole), offset.into())
            }
            Memory::Frame(offset) => (RSP, offset.into()),
            Memory::Pool(offset) => (Register::RIP, offset as i64),
        };
        x86.set_memory_base(base);
        x86.set_memory_displacement64(offset as u64);
        // 1 asks for the shortest displacement that holds the offset.
        x86.set_memory_displ_size(u32::from(offset != 0 || base == Register::RIP));
    }

    fn register(&self, register: Virtual, width: Width) -> Register {
        let number = u32::from(self.registers[register.index()]);
        let first = match (self.function.virtuals[register.index()].class, width) {
            (Class::General, Width::Whole) => RAX,
            // `ah` to `bh` come between `bl` and `spl`.
            (Class::General, Width::Low(1)) if number >= 4 => Register::AH,
            (Class::General, Width::Low(1)) => Register::AL,
            (Class::General, Width::Low(2)) => Register::AX,
            (Class::General, Width::Low(_)) => Register::EAX,
            (Class::Vector, Width::Low(32)) => Register::YMM0,
            (Class::Vector, Width::Low(_)) => Register::XMM0,
            (Class::Vector, _) if self.function.is_avx512 => Register::ZMM0,
            (Class::Vector, _) => Register::YMM0,
            (Class::Mask, _) => Register::K0,
        };
        first + number
    }

    fn encode(&mut self, x86: &iced_x86::Instruction) -> Result<()> {
        let length = self.encoder.encode(x86, self.position as u64);
        self.position += length.map_err(|cause| bug(format!("{:?}: {cause}", x86.code())))?;
        Ok(())
    }
}
