//! Builds kernels. Each instruction is hoisted to the outermost loop that can hold it, and is shared
//! by all who ask for it. So lowering may ask for the same value at every point of a tile.

use std::collections::BTreeSet;

use graphc_schedule::Isa;
use graphc_tensor::ScalarType;
use rustc_hash::FxHashMap;

use super::{Binary, Compare, Dot, Inst, Kernel, Machine, Parameter, Reg, Statement, Type, Unary};

/// A loop or a block that is still open.
#[derive(Default)]
struct Scope {
    statements: Vec<Statement>,
    /// The instructions that were placed here.
    known: Vec<(Inst, Type)>,
    /// The outermost scope to which a load from in here may move.
    load_floor: usize,
}

#[derive(Clone, Copy)]
struct Register {
    ty: Type,
    /// The scope that sets it.
    depth: usize,
    is_variable: bool,
    constant: Option<u64>,
    /// If it is the result of an operation on two registers that never change, those three.
    operation: Option<(Binary, Reg, Reg)>,
    /// The element in memory, if it is the result of a load.
    loaded: Option<ScalarType>,
    /// The registers that hold its low and its high lanes, if it was computed as those.
    halves: Option<[Reg; 2]>,
    /// If it is narrower integers extended to `I32`: their type, and a register that has them packed.
    /// Of the two registers, one that nothing reads is dropped.
    packed: Option<(ScalarType, Reg)>,
}

pub(crate) struct Builder {
    pub(crate) machine: Machine,
    registers: Vec<Register>,
    scopes: Vec<Scope>,
    known: FxHashMap<(Inst, Type), Reg>,
    /// Whether memory may change under loads, so that they stay where they are asked for.
    loads_are_volatile: bool,
    pub(super) stack_bytes: usize,
    pub(super) callees: BTreeSet<String>,
    /// For each value that was rounded to a 16-bit type, what it was before. A store rounds by itself.
    pub(super) unrounded: FxHashMap<(Reg, ScalarType), Reg>,
}

impl Builder {
    pub(crate) fn new(machine: Machine) -> Self {
        let (registers, known, loads_are_volatile, stack_bytes, callees, unrounded) =
            Default::default();
        let scopes = vec![Scope::default()];
        Self {
            machine,
            registers,
            scopes,
            known,
            loads_are_volatile,
            stack_bytes,
            callees,
            unrounded,
        }
    }

    pub(crate) fn finish(mut self) -> Kernel {
        let mut body = self.scopes.swap_remove(0).statements;
        let mut is_read = vec![false; self.registers.len()];
        self.drop_unread(&mut body, &mut is_read);
        let types = self.registers.iter().map(|register| register.ty).collect();
        Kernel {
            lanes: self.machine.lanes,
            types,
            stack_bytes: self.stack_bytes,
            callees: self.callees,
            body,
        }
    }

    fn drop_unread(&self, statements: &mut Vec<Statement>, is_read: &mut [bool]) {
        statements.reverse();
        statements.retain_mut(|statement| {
            match statement {
                Statement::Set(reg, inst) => {
                    let has_effect = matches!(inst, Inst::Unless(..)) || self.is_variable(*reg);
                    if !is_read[reg.index()] && !has_effect {
                        return false;
                    }
                }
                Statement::Loop { body, .. } | Statement::IfLess(_, _, body) => {
                    self.drop_unread(body, is_read);
                }
                Statement::Store { .. } | Statement::Prefetch(..) => {}
            }
            statement.for_each_operand(|reg| is_read[reg.index()] = true);
            true
        });
        statements.reverse();
    }

    pub(crate) fn ty(&self, reg: Reg) -> Type {
        self.registers[reg.index()].ty
    }

    /// How many loops and blocks lie around the place where `reg` is set.
    pub(crate) fn depth(&self, reg: Reg) -> usize {
        self.registers[reg.index()].depth
    }

    /// The bits of a register that holds a constant.
    pub(crate) fn constant_of(&self, reg: Reg) -> Option<u64> {
        self.registers[reg.index()].constant
    }

    /// The operands of `op`, if `reg` is its result.
    pub(super) fn operands_of(&self, op: Binary, reg: Reg) -> Option<(Reg, Reg)> {
        let (own, a, b) = self.registers[reg.index()].operation?;
        (own == op).then_some((a, b))
    }

    /// The same if the second is a constant, which comes as its bits.
    pub(super) fn with_constant(&self, op: Binary, reg: Reg) -> Option<(Reg, u64)> {
        let (a, b) = self.operands_of(op, reg)?;
        Some((a, self.constant_of(b)?))
    }

    pub(super) fn loaded_element(&self, reg: Reg) -> Option<ScalarType> {
        self.registers[reg.index()].loaded
    }

    pub(super) fn is_variable(&self, reg: Reg) -> bool {
        self.registers[reg.index()].is_variable
    }

    pub(super) fn known_halves(&self, reg: Reg) -> Option<[Reg; 2]> {
        self.registers[reg.index()].halves
    }

    pub(super) fn known_packed(&self, reg: Reg) -> Option<(ScalarType, Reg)> {
        self.registers[reg.index()].packed
    }

    /// Notes that `extended` is the integers in `packed`, which have the type `element`.
    pub(super) fn note_packed(&mut self, extended: Reg, element: ScalarType, packed: Reg) -> Reg {
        self.registers[extended.index()].packed = Some((element, packed));
        extended
    }

    /// The register of type `ty` that has these halves.
    pub(super) fn join_halves(&mut self, ty: Type, [low, high]: [Reg; 2]) -> Reg {
        if ty == Type::BOOL {
            let mask = self.push(ty, Inst::Narrow(low, high));
            self.registers[mask.index()].halves = Some([low, high]);
            return mask;
        }
        let pair = self.register(ty, self.depth(low).max(self.depth(high)));
        self.registers[pair.index()] = Register {
            is_variable: self.is_variable(low),
            constant: self.constant_of(low).filter(|_| low == high),
            halves: Some([low, high]),
            ..self.registers[pair.index()]
        };
        pair
    }

    /// A count of bytes as the index of an [`Address`](super::Address), whose scale is free in the
    /// x86 emitter.
    pub(crate) fn as_index(&self, bytes: Reg) -> (Reg, u8) {
        match self.with_constant(Binary::Mul, bytes) {
            Some((index, scale @ (2 | 4 | 8))) if self.machine.isa != Isa::Portable => {
                (index, scale as u8)
            }
            _ => (bytes, 1),
        }
    }

    /// A register that holds the result of `inst`.
    pub(super) fn push(&mut self, ty: Type, inst: Inst) -> Reg {
        if self.works_on_halves(ty, &inst) {
            return self.push_halves(ty, inst);
        }
        let here = self.scopes.len() - 1;
        let reads_memory = matches!(inst, Inst::Load(..) | Inst::Gather(..) | Inst::Unless(..));
        let mut depth = if reads_memory { self.scopes[here].load_floor } else { 0 };
        let mut is_pinned = reads_memory && self.loads_are_volatile;
        inst.for_each_operand(|operand| {
            let operand = self.registers[operand.index()];
            depth = depth.max(operand.depth);
            is_pinned |= operand.is_variable;
        });
        if is_pinned {
            return self.place(here, ty, inst);
        }
        let key = (inst, ty);
        if let Some(&known) = self.known.get(&key) {
            return known;
        }
        let reg = self.place(depth, ty, key.0.clone());
        self.scopes[depth].known.push(key.clone());
        self.known.insert(key, reg);
        reg
    }

    fn place(&mut self, depth: usize, ty: Type, inst: Inst) -> Reg {
        let reg = self.register(ty, depth);
        match inst {
            Inst::Constant(bits) => self.registers[reg.index()].constant = Some(bits),
            Inst::Binary(op, a, b) if !self.is_variable(a) && !self.is_variable(b) => {
                self.registers[reg.index()].operation = Some((op, a, b));
            }
            Inst::Load(element, ..) => self.registers[reg.index()].loaded = Some(element),
            _ => {}
        }
        self.scopes[depth].statements.push(Statement::Set(reg, inst));
        reg
    }

    fn register(&mut self, ty: Type, depth: usize) -> Reg {
        let (is_variable, constant, operation, loaded, halves, packed) = Default::default();
        self.registers.push(Register {
            ty,
            depth,
            is_variable,
            constant,
            operation,
            loaded,
            halves,
            packed,
        });
        Reg(self.registers.len() as u32 - 1)
    }

    pub(super) fn statement(&mut self, statement: Statement) {
        let here = self.scopes.len() - 1;
        self.scopes[here].statements.push(statement);
    }

    /// How many statements the innermost loop or block has so far.
    pub(crate) fn position(&self) -> usize {
        self.scopes[self.scopes.len() - 1].statements.len()
    }

    /// Removes its statements from a [position](Builder::position) on.
    pub(super) fn take_statements(&mut self, position: usize) -> Vec<Statement> {
        let here = self.scopes.len() - 1;
        self.scopes[here].statements.split_off(position)
    }

    /// A register that can be [assigned](Builder::assign) to.
    pub(crate) fn variable(&mut self, first: Reg) -> Reg {
        let ty = self.ty(first);
        if let Some(halves) = self.known_halves(first).filter(|_| self.is_pair(ty)) {
            let halves = halves.map(|half| self.variable(half));
            return self.join_halves(ty, halves);
        }
        let reg = self.place(self.scopes.len() - 1, ty, Inst::Unary(Unary::Copy, first));
        self.registers[reg.index()].is_variable = true;
        reg
    }

    /// Sets a variable to `value`, which has no other use.
    pub(crate) fn assign(&mut self, variable: Reg, value: Reg) {
        match (self.known_halves(variable), self.known_halves(value)) {
            (Some(variables), Some([low, high])) if low == high => {
                variables.into_iter().for_each(|variable| self.copy_to(variable, low));
            }
            (Some([low, high]), Some(values)) => {
                self.assign(low, values[0]);
                self.assign(high, values[1]);
            }
            _ if self.update_in_place(variable, value) => {}
            _ => self.copy_to(variable, value),
        }
    }

    fn copy_to(&mut self, variable: Reg, value: Reg) {
        self.statement(Statement::Set(variable, Inst::Unary(Unary::Copy, value)));
    }

    /// If `value` has just been computed from `variable`, makes that instruction set the variable,
    /// which saves an accumulator a copy in each step. One instruction may follow it, as that for
    /// the other half of a pair does.
    fn update_in_place(&mut self, variable: Reg, value: Reg) -> bool {
        if self.is_variable(value) {
            return false;
        }
        let here = self.scopes.len() - 1;
        for statement in self.scopes[here].statements.iter_mut().rev().take(2) {
            let Statement::Set(reg, inst) = statement else { return false };
            if *reg == value && inst.reads(variable) {
                *reg = variable;
                return true;
            }
            if *reg == variable || inst.reads(variable) || inst.reads(value) {
                return false;
            }
        }
        false
    }

    /// What a variable holds now. A register of its own frees the variable's for other uses.
    pub(crate) fn read(&mut self, variable: Reg) -> Reg {
        self.unary(Unary::Copy, variable)
    }

    fn scoped(&mut self, is_conditional: bool, build: impl FnOnce(&mut Self)) -> Vec<Statement> {
        let inner = self.scopes.len();
        let load_floor = if is_conditional { inner } else { self.scopes[inner - 1].load_floor };
        self.scopes.push(Scope { load_floor, ..Scope::default() });
        build(self);
        let scope = self.scopes.swap_remove(inner);
        scope.known.iter().for_each(|key| _ = self.known.remove(key));
        scope.statements
    }

    /// Runs `build`'s code for each counter from `start` up to `end`, which is greater.
    pub(crate) fn repeat(&mut self, start: Reg, end: Reg, build: impl FnOnce(&mut Self, Reg)) {
        let counter = self.register(Type::INDEX, self.scopes.len());
        let body = self.scoped(false, |b| build(b, counter));
        self.statement(Statement::Loop { counter, start, end, body });
    }

    /// Runs `build`'s code if `a < b`. No load moves out of it.
    pub(crate) fn if_less(&mut self, a: Reg, b: Reg, build: impl FnOnce(&mut Self)) {
        let body = self.scoped(true, build);
        self.statement(Statement::IfLess(a, b, body));
    }

    /// Runs `build`'s code after all before it: none of its loads moves out.
    pub(crate) fn in_order(&mut self, build: impl FnOnce(&mut Self)) {
        let body = self.scoped(true, build);
        let here = self.scopes.len() - 1;
        self.scopes[here].statements.extend(body);
    }

    /// Builds code whose loads see the stores before them.
    pub(crate) fn with_volatile_loads<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.loads_are_volatile, true);
        let result = build(self);
        self.loads_are_volatile = before;
        result
    }

    /// Makes the innermost loop load again what it has loaded, rather than keep it in a register.
    pub(crate) fn forget_loads(&mut self) {
        let here = self.scopes.len() - 1;
        for key in
            self.scopes[here].known.extract_if(.., |(inst, _)| matches!(inst, Inst::Load(..)))
        {
            self.known.remove(&key);
        }
    }

    pub(crate) fn parameter(&mut self, parameter: Parameter) -> Reg {
        self.push(Type::INDEX, Inst::Parameter(parameter))
    }

    pub(crate) fn constant(&mut self, ty: Type, bits: u64) -> Reg {
        self.push(ty, Inst::Constant(if ty.is_64_bit() { bits } else { bits & 0xffff_ffff }))
    }

    /// A constant `INDEX`.
    pub(crate) fn i64(&mut self, value: i64) -> Reg {
        self.constant(Type::INDEX, value as u64)
    }

    /// A number of the type of `like`.
    pub(crate) fn number(&mut self, like: Reg, value: impl Into<f64>) -> Reg {
        let (ty, value) = (self.ty(like), value.into());
        let bits = match ty {
            Type::F32 => (value as f32).to_bits().into(),
            Type::F64 => value.to_bits(),
            _ => value as i64 as u64,
        };
        self.constant(ty, bits)
    }

    pub(crate) fn lane_numbers(&mut self) -> Reg {
        self.push(Type::I32, Inst::LaneNumbers)
    }

    pub(crate) fn unary(&mut self, op: Unary, a: Reg) -> Reg {
        self.push(self.ty(a), Inst::Unary(op, a))
    }

    pub(crate) fn bitcast(&mut self, a: Reg, to: Type) -> Reg {
        if self.ty(a) == to {
            return a;
        }
        // An emitter may give the result the operand's register, which must then never change.
        let a = if self.is_variable(a) { self.read(a) } else { a };
        self.push(to, Inst::Unary(Unary::Bitcast, a))
    }

    pub(crate) fn binary(&mut self, op: Binary, a: Reg, b: Reg) -> Reg {
        let ty = self.ty(a);
        debug_assert_eq!(ty, self.ty(b));
        if ty.is_float() {
            return self.push(ty, Inst::Binary(op, a, b));
        }
        match (op, self.constant_of(a), self.constant_of(b)) {
            (Binary::Add, Some(a), Some(b)) => self.constant(ty, a.wrapping_add(b)),
            (Binary::Mul, Some(a), Some(b)) => self.constant(ty, a.wrapping_mul(b)),
            (Binary::Add | Binary::Mul, Some(_), None) => self.binary(op, b, a),
            (
                Binary::Add
                | Binary::Sub
                | Binary::Xor
                | Binary::ShiftRight
                | Binary::ShiftRightUnsigned,
                _,
                Some(0),
            )
            | (Binary::Mul, _, Some(1)) => a,
            (Binary::And, None, Some(mask)) if let Some((x, first)) = self.with_constant(op, a) => {
                let both = self.constant(ty, first & mask);
                self.binary(op, x, both)
            }
            _ => self.push(ty, Inst::Binary(op, a, b)),
        }
    }

    /// `op` on `a` and a number of its type.
    pub(crate) fn with(&mut self, op: Binary, a: Reg, number: impl Into<f64>) -> Reg {
        let number = self.number(a, number);
        self.binary(op, a, number)
    }

    pub(crate) fn compare(&mut self, op: Compare, a: Reg, b: Reg) -> Reg {
        self.push(Type::BOOL, Inst::Compare(op, a, b))
    }

    pub(crate) fn compare_with(&mut self, op: Compare, a: Reg, number: impl Into<f64>) -> Reg {
        let number = self.number(a, number);
        self.compare(op, a, number)
    }

    pub(crate) fn select(&mut self, condition: Reg, yes: Reg, no: Reg) -> Reg {
        if self.ty(yes) != Type::BOOL {
            return self.push(self.ty(yes), Inst::Select(condition, yes, no));
        }
        let differ = self.binary(Binary::Xor, yes, no);
        let flip = self.binary(Binary::And, condition, differ);
        self.binary(Binary::Xor, no, flip)
    }

    /// `a * b + c`, for floats with one rounding where the CPU has that.
    pub(crate) fn mul_add(&mut self, a: Reg, b: Reg, c: Reg) -> Reg {
        if self.machine.has_fma && self.ty(a).is_float() {
            return self.push(self.ty(a), Inst::MulAdd(a, b, c));
        }
        let product = self.binary(Binary::Mul, a, b);
        self.binary(Binary::Add, c, product)
    }

    pub(crate) fn dot(&mut self, dot: Dot, a: Reg, b: Reg, sum: Reg) -> Reg {
        if dot == Dot::Bytes && self.machine.adds_bytes_in_pairs() {
            let pairs = self.binary(Binary::BytePairs, a, b);
            return self.add_both_halves(pairs, 1, sum);
        }
        if dot == Dot::Bytes && !self.machine.byte_dots && self.machine.signed_byte_dots {
            // An unsigned byte is its low seven bits, less its top bit taken as a signed byte.
            let low = self.with(Binary::And, a, 0x7f7f_7f7f);
            let (top, zero) = (self.binary(Binary::Xor, a, low), self.number(sum, 0));
            let (sum, excess) =
                (self.dot(Dot::SignedBytes, low, b, sum), self.dot(Dot::SignedBytes, top, b, zero));
            return self.binary(Binary::Sub, sum, excess);
        }
        self.push(self.ty(sum), Inst::Dot(dot, a, b, sum))
    }

    /// `sum` plus `factor` times each 16-bit half of `pairs`.
    pub(crate) fn add_both_halves(&mut self, pairs: Reg, factor: u16, sum: Reg) -> Reg {
        let factors = self.constant(Type::I32, u64::from(factor) * 0x0001_0001);
        self.dot(Dot::Shorts, pairs, factors, sum)
    }

    /// An `INDEX` that is 1 if a lane of `condition` is true, and else 0.
    pub(crate) fn any(&mut self, condition: Reg) -> Reg {
        self.push(Type::INDEX, Inst::Unary(Unary::Any, condition))
    }

    /// `usual`, but in the lanes where `is_rare`, what `slow` makes of `operands`. The code of `slow`
    /// is skipped if there is no such lane.
    pub(super) fn patch<const N: usize>(
        &mut self,
        usual: Reg,
        is_rare: Reg,
        operands: [Reg; N],
        slow: impl FnOnce(&mut Self, [Reg; N]) -> Reg,
    ) -> Reg {
        let (result, none, any) = (self.variable(usual), self.i64(0), self.any(is_rare));
        self.if_less(none, any, |b| {
            // What is computed from these copies can't be hoisted out of the branch.
            let operands = operands.map(|operand| b.variable(operand));
            let rare = slow(b, operands);
            let patched = b.select(is_rare, rare, result);
            b.assign(result, patched);
        });
        self.read(result)
    }

    /// `value`, unless `is_bad` in some lane: then the kernel ends with `status`.
    pub(crate) fn unless(&mut self, value: Reg, is_bad: Reg, status: u32) -> Reg {
        self.push(self.ty(value), Inst::Unless(value, is_bad, status))
    }
}
