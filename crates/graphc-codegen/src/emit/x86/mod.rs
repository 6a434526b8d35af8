//! The x86 emitter: vector kernels for AVX2 and AVX-512, which Cranelift's 128-bit vectors and 16
//! registers would leave three times slower.
//!
//! [`select`] picks instructions over virtual registers, [`allocate`] gives those real ones or
//! memory, and [`encode`] writes the bytes.

mod allocate;
mod conversions;
mod encode;
mod memory;
mod opcodes;
mod scalars;
mod select;
mod shuffles;
#[cfg(all(test, target_arch = "x86_64", unix))]
mod tests;
mod vectors;

use cranelift_codegen::isa::CallConv;
use graphc_ir::Result;
use graphc_schedule::Isa;
use iced_x86::{Code, Register};

use super::MachineCode;
use crate::kernel::Kernel;

/// Compiles a vector kernel for `isa`, which is AVX2 or AVX-512, in the convention of Windows or of System V.
pub(crate) fn compile(kernel: &Kernel, isa: Isa, convention: CallConv) -> Result<MachineCode> {
    let mut function = select::function(kernel, isa == Isa::Avx512);
    let registers = allocate::registers(&mut function);
    let convention =
        if convention == CallConv::WindowsFastcall { &encode::WINDOWS } else { &encode::SYSTEM_V };
    encode::function(&function, &registers, convention)
}

/// The frame starts with the four parameters, and then has the caller's stack pointer here.
const SAVED_STACK_POINTER: i32 = 32;
/// The bytes for those, rounded up so that the vectors after them are aligned.
const FRAME_HEADER: usize = 64;

/// Instructions over virtual registers.
struct Function {
    is_avx512: bool,
    items: Vec<Item>,
    virtuals: Vec<VirtualInfo>,
    /// Vector constants, which lie before the code.
    pool: Vec<u8>,
    frame_bytes: usize,
    label_count: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Virtual(u32);

#[derive(Clone, Copy)]
struct VirtualInfo {
    class: Class,
    /// Memory that always holds the value, so that spilling it needs no store.
    home: Option<Memory>,
    role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Value,
    /// It holds a spilled value during one instruction, and must get a register.
    Reload,
    /// It holds a spilled value during one loop, if a register is left over.
    Loan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Class {
    General,
    Vector,
    Mask,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Label(usize);

impl Label {
    /// Returns the status in `eax`.
    const EXIT: Self = Self(0);
}

#[derive(Clone)]
enum Item {
    Instruction(Instruction),
    /// Copies the second to the first, unless they get the same register.
    Move(Virtual, Virtual),
    Label(Label),
    Jump(Code, Label),
    LoopStart,
    LoopEnd,
}

#[derive(Clone)]
struct Instruction {
    code: Code,
    operands: Vec<Operand>,
    /// An AVX-512 mask, and whether the other lanes become zero.
    mask: Option<(Virtual, bool)>,
}

#[derive(Clone, Copy)]
enum Operand {
    Virtual(Virtual, Use, Width),
    /// `rax` and `rdx` are never allocated, so they can be named freely.
    Fixed(Register),
    Memory(Memory),
    Byte(u8),
    /// Sign-extended to 64 bits.
    Immediate(i32),
    Immediate64(i64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Read,
    /// Read, and the instruction could take it from memory as well.
    ReadOrLoad,
    Write,
    Update,
}

/// How much of a register an operand names.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Width {
    Whole,
    /// This many of its low bytes.
    Low(u8),
}

#[derive(Clone, Copy)]
enum Memory {
    /// `base + index * scale + offset`.
    At {
        base: Virtual,
        index: Option<(Virtual, u8)>,
        offset: i32,
    },
    Frame(i32),
    Pool(usize),
}

impl Virtual {
    fn index(self) -> usize {
        self.0 as usize
    }

    fn read(self) -> Operand {
        Operand::Virtual(self, Use::Read, Width::Whole)
    }

    fn read_or_load(self) -> Operand {
        Operand::Virtual(self, Use::ReadOrLoad, Width::Whole)
    }

    fn write(self) -> Operand {
        Operand::Virtual(self, Use::Write, Width::Whole)
    }

    fn update(self) -> Operand {
        Operand::Virtual(self, Use::Update, Width::Whole)
    }
}

impl Operand {
    /// The low bytes of a register operand.
    fn low(self, bytes: u8) -> Self {
        match self {
            Self::Virtual(register, usage, _) => Self::Virtual(register, usage, Width::Low(bytes)),
            other => other,
        }
    }
}

impl Item {
    fn new(code: Code, operands: &[Operand]) -> Self {
        Self::Instruction(Instruction { code, operands: operands.to_vec(), mask: None })
    }

    /// Calls `visit` on each register, with its use.
    fn for_each_virtual(&mut self, mut visit: impl FnMut(&mut Virtual, Use)) {
        match self {
            Self::Move(to, from) => {
                visit(from, Use::Read);
                visit(to, Use::Write);
            }
            Self::Instruction(instruction) => {
                instruction.mask.iter_mut().for_each(|(mask, _)| visit(mask, Use::Read));
                for operand in &mut instruction.operands {
                    match operand {
                        Operand::Virtual(register, usage, _) => visit(register, *usage),
                        Operand::Memory(Memory::At { base, index, .. }) => {
                            visit(base, Use::Read);
                            index.iter_mut().for_each(|(index, _)| visit(index, Use::Read));
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }
}

impl Function {
    fn virtual_register(&mut self, class: Class) -> Virtual {
        self.virtuals.push(VirtualInfo { class, home: None, role: Role::Value });
        Virtual(self.virtuals.len() as u32 - 1)
    }

    /// The offset of a new slot in the frame, which is aligned to its size, up to a cache line.
    fn reserve(&mut self, bytes: usize) -> i32 {
        let start = self.frame_bytes.next_multiple_of(bytes.min(64));
        self.frame_bytes = start + bytes;
        start as i32
    }

    fn vector_bytes(&self) -> usize {
        if self.is_avx512 { 64 } else { 32 }
    }

    /// The instructions that copy a whole register from a register or memory, and to memory.
    fn moves(&self, class: Class) -> (Code, Code) {
        match class {
            Class::General => (Code::Mov_r64_rm64, Code::Mov_rm64_r64),
            Class::Mask => (Code::VEX_Kmovw_kr_km16, Code::VEX_Kmovw_m16_kr),
            Class::Vector if self.is_avx512 => {
                (Code::EVEX_Vmovups_zmm_k1z_zmmm512, Code::EVEX_Vmovups_zmmm512_k1z_zmm)
            }
            Class::Vector => (Code::VEX_Vmovups_ymm_ymmm256, Code::VEX_Vmovups_ymmm256_ymm),
        }
    }

    fn load(&self, register: Virtual, from: Memory) -> Item {
        let (load, _) = self.moves(self.virtuals[register.index()].class);
        Item::new(load, &[register.write(), Operand::Memory(from)])
    }

    fn store(&self, to: Memory, register: Virtual) -> Item {
        let (_, store) = self.moves(self.virtuals[register.index()].class);
        Item::new(store, &[Operand::Memory(to), register.read()])
    }
}
