//! Instruction selection. This module walks the statements and holds what the others share: they
//! pick the instructions for indices, vectors, conversions, shuffles and memory.

use iced_x86::Code;
use rustc_hash::FxHashMap;

use super::opcodes::Opcode;
use super::{Class, FRAME_HEADER, Function, Instruction, Item, Label, Memory, Operand, Virtual};
use crate::kernel::{Address, Cache, Element, Inst, Kernel, Reg, Statement, Type};

pub(super) fn function(kernel: &Kernel, is_avx512: bool) -> Function {
    let function = Function {
        is_avx512,
        items: Vec::new(),
        virtuals: Vec::new(),
        pool: Vec::new(),
        frame_bytes: FRAME_HEADER + kernel.stack_bytes,
        label_count: 1,
    };
    let (virtuals, numbers) = (vec![None; kernel.types.len()], vec![None; kernel.types.len()]);
    let mut selector = Selector {
        kernel,
        function,
        virtuals,
        numbers,
        pooled: FxHashMap::default(),
        call_area: None,
    };
    selector.block(&kernel.body);
    selector.function
}

pub(super) struct Selector<'a> {
    kernel: &'a Kernel,
    pub(super) function: Function,
    virtuals: Vec<Option<Virtual>>,
    /// The value of each constant register. Integers are sign-extended.
    numbers: Vec<Option<i64>>,
    pooled: FxHashMap<Vec<u32>, usize>,
    /// Where in the frame calls save registers.
    pub(super) call_area: Option<i32>,
}

impl Selector<'_> {
    fn block(&mut self, statements: &[Statement]) {
        for statement in statements {
            match statement {
                Statement::Set(reg, inst) => {
                    if let Inst::Constant(bits) = *inst {
                        self.numbers[reg.index()] = Some(bits as i64);
                    }
                    match self.ty(*reg) {
                        Type::INDEX => self.scalar(*reg, inst),
                        _ => self.vector(*reg, inst),
                    }
                }
                Statement::Store { value, element, address, span } => match self.ty(*value) {
                    Type::INDEX => self.store_scalar(*value, *element, *address),
                    _ => self.store_vector(*value, *element, *address, *span),
                },
                Statement::Prefetch(address, cache) => {
                    let code = match cache {
                        Cache::First => Code::Prefetcht0_m8,
                        Cache::Second => Code::Prefetcht1_m8,
                    };
                    let line = self.memory(*address);
                    self.emit(code, &[line]);
                }
                Statement::Loop { counter, start, end, body } => {
                    let (count, first, head) = (self.get(*counter), self.get(*start), self.label());
                    self.function.items.extend([
                        Item::Move(count, first),
                        Item::LoopStart,
                        Item::Label(head),
                    ]);
                    self.block(body);
                    self.emit(Code::Add_rm64_imm32, &[count.update(), Operand::Immediate(1)]);
                    self.compare_scalars(*counter, *end);
                    self.function
                        .items
                        .extend([Item::Jump(Code::Jl_rel32_64, head), Item::LoopEnd]);
                }
                Statement::IfLess(a, b, body) => {
                    let done = self.label();
                    self.compare_scalars(*a, *b);
                    self.function.items.push(Item::Jump(Code::Jge_rel32_64, done));
                    self.block(body);
                    self.function.items.push(Item::Label(done));
                }
            }
        }
    }

    pub(super) fn ty(&self, reg: Reg) -> Type {
        self.kernel.types[reg.index()]
    }

    pub(super) fn class(&self, ty: Type) -> Class {
        match ty.element {
            _ if ty == Type::INDEX => Class::General,
            Element::Bool if self.function.is_avx512 => Class::Mask,
            _ => Class::Vector,
        }
    }

    pub(super) fn lanes(&self) -> usize {
        self.kernel.lanes
    }

    pub(super) fn number(&self, reg: Reg) -> Option<i64> {
        self.numbers[reg.index()]
    }

    /// The virtual register for `reg`. A constant `INDEX` is made anew at each use.
    pub(super) fn get(&mut self, reg: Reg) -> Virtual {
        let class = self.class(self.ty(reg));
        if let (Class::General, Some(number)) = (class, self.number(reg)) {
            let register = self.function.virtual_register(class);
            match i32::try_from(number) {
                Ok(small) => {
                    self.emit(Code::Mov_rm64_imm32, &[register.write(), Operand::Immediate(small)])
                }
                Err(_) => self
                    .emit(Code::Mov_r64_imm64, &[register.write(), Operand::Immediate64(number)]),
            }
            return register;
        }
        *self.virtuals[reg.index()].get_or_insert_with(|| self.function.virtual_register(class))
    }

    /// Makes `reg`, which is set only once, another name for `register`.
    pub(super) fn alias(&mut self, reg: Reg, register: Virtual) {
        self.virtuals[reg.index()] = Some(register);
    }

    pub(super) fn emit(&mut self, code: Code, operands: &[Operand]) {
        self.function.items.push(Item::new(code, operands));
    }

    pub(super) fn either(&self, Opcode(avx2, avx512): Opcode) -> Code {
        if self.function.is_avx512 { avx512 } else { avx2 }
    }

    pub(super) fn emit_either(&mut self, opcode: Opcode, operands: &[Operand]) {
        self.emit(self.either(opcode), operands);
    }

    /// Under an AVX-512 mask. The other lanes become zero if `zeroes`.
    pub(super) fn emit_masked(
        &mut self,
        code: Code,
        operands: &[Operand],
        mask: Virtual,
        zeroes: bool,
    ) {
        let instruction =
            Instruction { code, operands: operands.to_vec(), mask: Some((mask, zeroes)) };
        self.function.items.push(Item::Instruction(instruction));
    }

    /// A new vector register.
    pub(super) fn temporary(&mut self) -> Virtual {
        self.function.virtual_register(Class::Vector)
    }

    /// A new vector register with the result of an instruction of two operands.
    pub(super) fn compute(&mut self, code: Code, x: Virtual, y: Operand) -> Virtual {
        let result = self.temporary();
        self.emit(code, &[result.write(), x.read(), y]);
        result
    }

    /// A vector instruction whose result replaces its `first` operand, with the result in `to`.
    pub(super) fn overwrite(
        &mut self,
        code: Code,
        to: Virtual,
        first: Virtual,
        [x, y]: [Virtual; 2],
    ) {
        let result = if to != first && [x, y].contains(&to) { self.temporary() } else { to };
        self.copy(result, first);
        self.emit(code, &[result.update(), x.read(), y.read_or_load()]);
        self.copy(to, result);
    }

    pub(super) fn copy(&mut self, to: Virtual, from: Virtual) {
        if to != from {
            self.function.items.push(Item::Move(to, from));
        }
    }

    /// Loads a register from memory that never changes.
    pub(super) fn load_from_home(&mut self, register: Virtual, home: Memory) {
        self.function.virtuals[register.index()].home = Some(home);
        self.function.items.push(self.function.load(register, home));
    }

    /// A new register with `word(k)` as its `k`th 32 bits.
    pub(super) fn constant_vector(&mut self, word: impl Fn(usize) -> u32) -> Virtual {
        let (register, home) = (self.temporary(), self.pooled(word));
        self.load_from_home(register, home);
        register
    }

    /// The same in the constant pool.
    pub(super) fn pooled(&mut self, word: impl Fn(usize) -> u32) -> Memory {
        let words: Vec<u32> = (0..self.lanes()).map(word).collect();
        let pool = &mut self.function.pool;
        Memory::Pool(*self.pooled.entry(words).or_insert_with_key(|words| {
            let offset = pool.len();
            pool.extend(words.iter().flat_map(|word| word.to_le_bytes()));
            offset
        }))
    }

    pub(super) fn memory(&mut self, address: Address) -> Operand {
        let (base, index) =
            (self.get(address.base), address.index.map(|(index, scale)| (self.get(index), scale)));
        Operand::Memory(Memory::At { base, index, offset: address.offset })
    }

    fn label(&mut self) -> Label {
        self.function.label_count += 1;
        Label(self.function.label_count - 1)
    }
}
