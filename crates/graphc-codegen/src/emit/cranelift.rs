//! Compiles kernels with Cranelift: scalar ones for every target, and vector ones of 128 bits.

use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F64, I8, I8X16, I16, I32, I32X4, I64, I64X2};
use cranelift_codegen::ir::{
    self, AbiParam, ConstantData, Endianness, Function, InstBuilder, MemFlagsData, Signature,
    StackSlotData, StackSlotKind, Value,
};
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use graphc_ir::{Error, ErrorKind, Result};
use graphc_tensor::ScalarType;

use super::MachineCode;
use crate::kernel::{
    Address, Binary, Compare, Dot, Element, Half, Inst, Kernel, LaneCount, Parameter, Reg, Span,
    Statement, Type, Unary,
};

const FLAGS: MemFlagsData = MemFlagsData::new().with_notrap();
const SAME_BITS: MemFlagsData = MemFlagsData::new().with_endianness(Endianness::Little);

/// Cranelift's backend for `cpu`.
pub(crate) fn backend(cpu: isa::Builder, is_pic: bool) -> Result<OwnedTargetIsa> {
    let mut flags = settings::builder();
    // Kernels arrive optimised, and Cranelift's optimiser would reorder tiles until they spill.
    for (name, value) in [
        ("opt_level", "none"),
        ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ("is_pic", if is_pic { "true" } else { "false" }),
        ("unwind_info", "false"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ] {
        flags.set(name, value).map_err(bug)?;
    }
    cpu.finish(settings::Flags::new(flags)).map_err(bug)
}

pub(crate) fn compile(kernel: &Kernel, isa: &dyn TargetIsa) -> Result<MachineCode> {
    let mut context = Context::for_function(translate(kernel, isa));
    let compiled = context.compile(isa, &mut ControlPlane::default());
    let compiled = compiled.map_err(|error| bug(format!("{:?}", error.inner)))?;
    if !compiled.buffer.relocs().is_empty() {
        return Err(Error::unsupported(
            "this CPU lacks instructions that graphc needs (on x86-64, SSE4.1)",
        ));
    }
    Ok(MachineCode { bytes: compiled.code_buffer().to_vec(), entry: 0 })
}

fn bug(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Internal, format!("Cranelift refused a kernel: {cause}"))
}

/// The kernel in Cranelift's IR.
pub(crate) fn translate(kernel: &Kernel, isa: &dyn TargetIsa) -> Function {
    let stepping = (isa.name() == "aarch64").then(|| kernel.with_stepping_pointers());
    let kernel = stepping.as_ref().unwrap_or(kernel);
    let mut function = Function::new();
    function.signature = signature(isa.default_call_conv(), &[I64; 4], I32);
    let mut context = FunctionBuilderContext::new();
    let mut f = FunctionBuilder::new(&mut function, &mut context);
    let entry = f.create_block();
    f.append_block_params_for_function_params(entry);
    f.switch_to_block(entry);
    let parameters = f.block_params(entry).to_vec();
    let slots = vec![None; kernel.types.len()];
    let constants = vec![None; kernel.types.len()];
    let lacks_avx =
        |flag: &settings::Value| flag.name == "has_avx" && flag.as_bool() == Some(false);
    let is_sse = isa.isa_flags().iter().any(lacks_avx);
    let mut translator = Translator { kernel, f, parameters, slots, constants, is_sse };
    translator.block(&kernel.body);
    translator.finish_with(0);
    translator.f.seal_all_blocks();
    translator.f.finalize(isa.frontend_config());
    function
}

fn signature(convention: isa::CallConv, parameters: &[ir::Type], result: ir::Type) -> Signature {
    let params = parameters.iter().copied().map(AbiParam::new).collect();
    Signature { params, returns: vec![AbiParam::new(result)], call_conv: convention }
}

/// Where a register's value is.
#[derive(Clone, Copy)]
enum Slot {
    Fixed(Value),
    Variable(Variable),
}

struct Translator<'a> {
    kernel: &'a Kernel,
    f: FunctionBuilder<'a>,
    parameters: Vec<Value>,
    slots: Vec<Option<Slot>>,
    constants: Vec<Option<u64>>,
    /// Whether the CPU is an x86-64 without AVX, whose vector operands in memory must be aligned.
    is_sse: bool,
}

impl Translator<'_> {
    fn is_vector(&self, ty: Type) -> bool {
        self.kernel.lanes > 1 && ty.lanes != LaneCount::One
    }

    fn ty(&self, reg: Reg) -> Type {
        self.kernel.types[reg.index()]
    }

    /// A vector's `bool` is a lane of ones or zeros.
    fn lowered(&self, ty: Type) -> ir::Type {
        let lane = match ty.element {
            // Packed lanes are only loaded and stored here, and one integer does for that.
            Element::I8 | Element::I16 => return integer(self.kernel.lanes * ty.lane_bits()),
            Element::Bool if self.kernel.lanes == 1 => I8,
            Element::Bool | Element::I32 | Element::I64 => integer(ty.lane_bits()),
            Element::F32 => F32,
            Element::F64 => F64,
        };
        let lanes = if self.is_vector(ty) { 128 / lane.bits() } else { 1 };
        lane.by(lanes).expect("Cranelift has every vector of 128 bits")
    }

    /// A constant is made again at each use, so that it doesn't hold a register.
    fn get(&mut self, reg: Reg) -> Value {
        match (self.constants[reg.index()], self.slots[reg.index()]) {
            (Some(bits), _) => self.constant(self.ty(reg), bits),
            (_, Some(Slot::Fixed(value))) => value,
            (_, Some(Slot::Variable(variable))) => self.f.use_var(variable),
            _ => unreachable!("{reg} is read before it is set"),
        }
    }

    fn set(&mut self, reg: Reg, value: Value, may_change: bool) {
        if self.slots[reg.index()].is_none() && may_change {
            let ty = self.lowered(self.ty(reg));
            self.slots[reg.index()] = Some(Slot::Variable(self.f.declare_var(ty)));
        }
        match self.slots[reg.index()] {
            Some(Slot::Variable(variable)) => self.f.def_var(variable, value),
            _ => self.slots[reg.index()] = Some(Slot::Fixed(value)),
        }
    }

    fn finish_with(&mut self, status: u32) {
        let status = self.f.ins().iconst(I32, i64::from(status));
        self.f.ins().return_(&[status]);
    }

    fn block(&mut self, statements: &[Statement]) {
        for statement in statements {
            match statement {
                Statement::Set(reg, Inst::Constant(bits)) => {
                    self.constants[reg.index()] = Some(*bits)
                }
                Statement::Set(reg, inst) => {
                    let value = self.inst(inst, self.ty(*reg));
                    self.set(*reg, value, matches!(inst, Inst::Unary(Unary::Copy, _)));
                }
                Statement::Store { value, element, address, span } => {
                    self.store(*value, *element, *address, *span);
                }
                Statement::Prefetch(..) => {}
                Statement::Loop { counter, start, end, body } => {
                    let (head, done, first) =
                        (self.f.create_block(), self.f.create_block(), self.get(*start));
                    let current = self.f.append_block_param(head, I64);
                    self.f.ins().jump(head, &[first.into()]);
                    self.f.switch_to_block(head);
                    self.set(*counter, current, false);
                    self.block(body);
                    let (next, end) = (self.f.ins().iadd_imm_s(current, 1), self.get(*end));
                    let goes_on = self.f.ins().icmp(IntCC::SignedLessThan, next, end);
                    self.f.ins().brif(goes_on, head, &[next.into()], done, &[]);
                    self.f.switch_to_block(done);
                }
                Statement::IfLess(a, b, body) => {
                    let (taken, done) = (self.f.create_block(), self.f.create_block());
                    let (a, b) = (self.get(*a), self.get(*b));
                    let is_less = self.f.ins().icmp(IntCC::SignedLessThan, a, b);
                    self.f.ins().brif(is_less, taken, &[], done, &[]);
                    self.f.switch_to_block(taken);
                    self.block(body);
                    self.f.ins().jump(done, &[]);
                    self.f.switch_to_block(done);
                }
            }
        }
    }

    fn inst(&mut self, inst: &Inst, ty: Type) -> Value {
        match *inst {
            Inst::Parameter(Parameter::Stack) => {
                let data = StackSlotData::new(
                    StackSlotKind::ExplicitSlot,
                    self.kernel.stack_bytes as u32,
                    4,
                );
                let slot = self.f.create_sized_stack_slot(data);
                self.f.ins().stack_addr(I64, slot, 0)
            }
            Inst::Parameter(parameter) => self.parameters[parameter as usize],
            Inst::Constant(bits) => self.constant(ty, bits),
            Inst::LaneNumbers if self.is_vector(ty) => self.vector(I32X4, [0, 1, 2, 3]),
            Inst::LaneNumbers => self.constant(ty, 0),
            Inst::Unary(op, a) => self.unary(op, a, ty),
            Inst::Binary(op, a, b) => self.binary(op, a, b),
            Inst::Compare(op, a, b) => {
                let (is_float, a, b) = (self.ty(a).is_float(), self.get(a), self.get(b));
                let (of_floats, of_integers) = match op {
                    Compare::Equal => (FloatCC::Equal, IntCC::Equal),
                    Compare::NotEqual => (FloatCC::NotEqual, IntCC::NotEqual),
                    Compare::Less => (FloatCC::LessThan, IntCC::SignedLessThan),
                    Compare::AtMost => (FloatCC::LessThanOrEqual, IntCC::SignedLessThanOrEqual),
                };
                if is_float {
                    self.f.ins().fcmp(of_floats, a, b)
                } else {
                    self.f.ins().icmp(of_integers, a, b)
                }
            }
            Inst::Select(condition, yes, no) => {
                let [condition, yes, no] = [condition, yes, no].map(|reg| self.get(reg));
                self.select(ty, condition, yes, no)
            }
            Inst::MulAdd(a, b, c) => {
                let [a, b, c] = [a, b, c].map(|reg| self.get(reg));
                self.f.ins().fma(a, b, c)
            }
            Inst::Dot(dot, a, b, sum) => self.dot(dot, [a, b], sum),
            Inst::Widen(half, a) => self.widen(half, a, ty),
            Inst::Narrow(low, high) => {
                let halves = [low, high].map(|reg| self.get(reg));
                if !ty.is_float() {
                    return self.shuffle_lanes(ty, halves, &[0, 2, 4, 6]);
                }
                let halves = halves.map(|half| self.f.ins().fvdemote(half));
                self.shuffle_lanes(ty, halves, &[0, 1, 4, 5])
            }
            Inst::Shuffle(a, b, ref pattern) => {
                let sources = [a, b].map(|reg| self.get(reg));
                self.shuffle_lanes(ty, sources, pattern)
            }
            Inst::Load(element, address, span) => self.load(ty, element, address, span),
            Inst::Gather(element, address, offsets) => self.gather(ty, element, address, offsets),
            Inst::Unless(value, is_bad, status) => {
                let mut is_bad = self.get(is_bad);
                if self.kernel.lanes > 1 {
                    is_bad = self.f.ins().vany_true(is_bad);
                }
                let (fail, go_on) = (self.f.create_block(), self.f.create_block());
                self.f.set_cold_block(fail);
                self.f.ins().brif(is_bad, fail, &[], go_on, &[]);
                self.f.switch_to_block(fail);
                self.finish_with(status);
                self.f.switch_to_block(go_on);
                self.get(value)
            }
            Inst::Call(callee, a, b) => {
                let [callee, a, b] = [callee, a, b].map(|reg| self.get(reg));
                let [a, b] = [a, b].map(|bits| self.bitcast(bits, F64));
                let result = self.call(callee, a, b);
                self.bitcast(result, I64)
            }
        }
    }

    /// Cranelift has no dot product, but its AArch64 backend takes just this tree for `sdot` or `usdot`.
    fn dot(&mut self, dot: Dot, factors: [Reg; 2], sum: Reg) -> Value {
        let [a, b] = factors.map(|reg| self.get(reg)).map(|x| self.bitcast(x, I8X16));
        let firsts = match dot {
            Dot::Bytes => [self.f.ins().uwiden_low(a), self.f.ins().uwiden_high(a)],
            Dot::SignedBytes => [self.f.ins().swiden_low(a), self.f.ins().swiden_high(a)],
            Dot::Shorts | Dot::Bf16 => unreachable!("only the x86 emitter has {dot:?}"),
        };
        let seconds = [self.f.ins().swiden_low(b), self.f.ins().swiden_high(b)];
        let [low, high] = [0, 1].map(|half| {
            let products = self.f.ins().imul(firsts[half], seconds[half]);
            let (low, high) =
                (self.f.ins().swiden_low(products), self.f.ins().swiden_high(products));
            self.f.ins().iadd_pairwise(low, high)
        });
        let (fours, sum) = (self.f.ins().iadd_pairwise(low, high), self.get(sum));
        self.f.ins().iadd(fours, sum)
    }

    fn call(&mut self, callee: Value, a: Value, b: Value) -> Value {
        let signature = signature(self.f.func.signature.call_conv, &[F64; 2], F64);
        let signature = self.f.import_signature(signature);
        let call = self.f.ins().call_indirect(signature, callee, &[a, b]);
        self.f.inst_results(call)[0]
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Value {
        let lowered = self.lowered(ty);
        match ty.element {
            _ if self.is_vector(ty) => {
                let bits = if ty.element == Element::Bool { bits.wrapping_neg() } else { bits };
                let (low, high) = (bits as u32, (bits >> (ty.lane_bits() - 32)) as u32);
                self.vector(lowered, [low, high, low, high])
            }
            Element::F32 => self.f.ins().f32const(f32::from_bits(bits as u32)),
            Element::F64 => self.f.ins().f64const(f64::from_bits(bits)),
            _ => self.f.ins().iconst(lowered, bits as i64),
        }
    }

    fn vector(&mut self, ty: ir::Type, lanes: [u32; 4]) -> Value {
        let data: ConstantData = lanes.into_iter().flat_map(u32::to_le_bytes).collect();
        let constant = self.f.func.dfg.constants.insert(data);
        self.f.ins().vconst(ty, constant)
    }

    fn bitcast(&mut self, x: Value, to: ir::Type) -> Value {
        if self.f.func.dfg.value_type(x) == to { x } else { self.f.ins().bitcast(to, SAME_BITS, x) }
    }

    fn shuffle(&mut self, a: Value, b: Value, bytes: Vec<u8>) -> Value {
        let (a, b) = (self.bitcast(a, I8X16), self.bitcast(b, I8X16));
        let pattern = self.f.func.dfg.immediates.push(bytes.into());
        self.f.ins().shuffle(a, b, pattern)
    }

    fn shuffle_lanes(&mut self, ty: Type, [a, b]: [Value; 2], pattern: &[u8]) -> Value {
        let size = ty.lane_bits() as u8 / 8;
        let bytes = pattern.iter().flat_map(|lane| size * lane..size * (lane + 1)).collect();
        let shuffled = self.shuffle(a, b, bytes);
        self.bitcast(shuffled, self.lowered(ty))
    }

    fn widen(&mut self, half: Half, a: Reg, to: Type) -> Value {
        let (from, mut x, lowered) = (self.ty(a), self.get(a), self.lowered(to));
        if half == Half::High {
            x = self.shuffle_lanes(from, [x, x], &[2, 3, 2, 3]);
        }
        if from.is_float() {
            return self.f.ins().fvpromote_low(x);
        }
        let long = self.f.ins().swiden_low(x);
        if to.is_float() { self.f.ins().fcvt_from_sint(lowered, long) } else { long }
    }

    fn select(&mut self, ty: Type, condition: Value, yes: Value, no: Value) -> Value {
        if !self.is_vector(ty) {
            return self.f.ins().select(condition, yes, no);
        }
        let mask = self.bitcast(condition, self.lowered(ty));
        self.f.ins().bitselect(mask, yes, no)
    }

    fn unary(&mut self, op: Unary, a: Reg, to: Type) -> Value {
        let (from, x, lowered) = (self.ty(a), self.get(a), self.lowered(to));
        let ins = self.f.ins();
        match (op, from.element, to.element) {
            (Unary::Copy, ..) => x,
            (Unary::Sqrt, ..) => ins.sqrt(x),
            (Unary::Floor, ..) => ins.floor(x),
            (Unary::Ceil, ..) => ins.ceil(x),
            (Unary::Round, ..) => ins.nearest(x),
            (Unary::Trunc, ..) => ins.trunc(x),
            (Unary::Any, ..) => {
                let any = if self.kernel.lanes > 1 { ins.vany_true(x) } else { x };
                self.f.ins().uextend(I64, any)
            }
            (Unary::Bitcast, ..) => self.bitcast(x, lowered),
            (Unary::Extend(_) | Unary::DecodeF16 | Unary::EncodeF16 | Unary::RoundToF16, ..) => {
                unreachable!("the builder makes {op:?} only for the x86 emitter")
            }
            (Unary::Convert, Element::F32, Element::F64) => ins.fpromote(lowered, x),
            (Unary::Convert, Element::F64, Element::F32) => ins.fdemote(lowered, x),
            (Unary::Convert, ..) if from.is_float() => ins.fcvt_to_sint_sat(lowered, x),
            (Unary::Convert, ..) if to.is_float() => ins.fcvt_from_sint(lowered, x),
            (Unary::Convert, ..) => self.convert_integer(x, from, to),
        }
    }

    /// One of the two types is a scalar.
    fn convert_integer(&mut self, mut x: Value, from: Type, to: Type) -> Value {
        if self.is_vector(from) {
            x = self.f.ins().extractlane(x, 0);
        }
        x = match (from.is_64_bit(), to.is_64_bit()) {
            (false, true) => self.f.ins().sextend(I64, x),
            (true, false) => self.f.ins().ireduce(I32, x),
            _ => x,
        };
        let lowered = self.lowered(to);
        if self.is_vector(to) { self.f.ins().splat(lowered, x) } else { x }
    }

    fn binary(&mut self, op: Binary, a: Reg, b: Reg) -> Value {
        let (ty, x) = (self.ty(a), self.get(a));
        let is_shift =
            matches!(op, Binary::ShiftLeft | Binary::ShiftRight | Binary::ShiftRightUnsigned);
        let y = match self.constants[b.index()] {
            Some(count) if is_shift => self.f.ins().iconst(I32, count as i64),
            _ => self.get(b),
        };
        let ins = self.f.ins();
        match (op, ty.is_float()) {
            (Binary::Add, true) => ins.fadd(x, y),
            (Binary::Add, false) => ins.iadd(x, y),
            (Binary::Sub, true) => ins.fsub(x, y),
            (Binary::Sub, false) => ins.isub(x, y),
            (Binary::Mul, true) => ins.fmul(x, y),
            (Binary::Mul, false) => ins.imul(x, y),
            (Binary::Div, true) => ins.fdiv(x, y),
            (Binary::Div, false) => ins.sdiv(x, y),
            (Binary::DivUnsigned, _) => ins.udiv(x, y),
            // Cranelift's own `fmin` follows WebAssembly's rules for NaN, which are slow.
            (Binary::Min | Binary::Max, true) => {
                let (small, large) = if op == Binary::Min { (x, y) } else { (y, x) };
                let takes_first = ins.fcmp(FloatCC::LessThan, small, large);
                self.select(ty, takes_first, x, y)
            }
            (Binary::Min, false) => ins.smin(x, y),
            (Binary::Max, false) => ins.smax(x, y),
            (Binary::And, _) => ins.band(x, y),
            (Binary::Or, _) => ins.bor(x, y),
            (Binary::Xor, _) => ins.bxor(x, y),
            (Binary::ShiftLeft, _) => ins.ishl(x, y),
            (Binary::ShiftRight, _) => ins.sshr(x, y),
            (Binary::ShiftRightUnsigned, _) => ins.ushr(x, y),
            (Binary::Scale | Binary::BytePairs | Binary::AddPairs, _) => {
                unreachable!("only the x86 emitter has {op:?}")
            }
        }
    }

    fn pointer(&mut self, address: Address) -> Value {
        let base = self.get(address.base);
        address.index.map_or(base, |(index, scale)| {
            let mut index = self.get(index);
            if scale > 1 {
                index = self.f.ins().ishl_imm_u(index, i64::from(scale.ilog2()));
            }
            self.f.ins().iadd(base, index)
        })
    }

    fn load(&mut self, ty: Type, element: ScalarType, address: Address, span: Span) -> Value {
        let (pointer, lowered) = (self.pointer(address), self.lowered(ty));
        if span == Span::One || !self.is_vector(ty) {
            let x = self.load_one(lowered.lane_type(), element, pointer, address.offset);
            return if self.is_vector(ty) { self.f.ins().splat(lowered, x) } else { x };
        }
        let (ins, offset) = (self.f.ins(), address.offset);
        match element {
            _ if ty.lane_bits() < 32 => ins.load(lowered, FLAGS, pointer, offset),
            ScalarType::I16 => ins.sload16x4(FLAGS, pointer, offset),
            ScalarType::U16 => ins.uload16x4(FLAGS, pointer, offset),
            ScalarType::I8 | ScalarType::U8 => {
                let bytes = ins.load(I32, FLAGS, pointer, offset);
                let bytes = self.f.ins().scalar_to_vector(I32X4, bytes);
                let bytes = self.bitcast(bytes, I8X16);
                (0..2).fold(bytes, |x, _| match element.is_signed() {
                    true => self.f.ins().swiden_low(x),
                    false => self.f.ins().uwiden_low(x),
                })
            }
            // Cranelift 0.135 merges a load into `cmpps` even if it is unaligned, but not past this.
            _ if self.is_sse => {
                let loaded = ins.load(lowered, FLAGS, pointer, offset);
                self.f.ins().bitcast(lowered, SAME_BITS, loaded)
            }
            _ => ins.load(lowered, FLAGS, pointer, offset),
        }
    }

    fn load_one(
        &mut self,
        to: ir::Type,
        element: ScalarType,
        pointer: Value,
        offset: i32,
    ) -> Value {
        if element.bits() as u32 == to.bits() {
            return self.f.ins().load(to, FLAGS, pointer, offset);
        }
        let x = self.f.ins().load(integer(element.bits()), FLAGS, pointer, offset);
        if element.is_signed() { self.f.ins().sextend(to, x) } else { self.f.ins().uextend(to, x) }
    }

    fn gather(&mut self, ty: Type, element: ScalarType, address: Address, offsets: Reg) -> Value {
        let (start, offsets, lowered) =
            (self.pointer(address), self.get(offsets), self.lowered(ty));
        let zero = self.constant(ty, 0);
        (0..lowered.lane_count() as u8).fold(zero, |vector, lane: u8| {
            let offset = self.f.ins().extractlane(offsets, lane);
            let offset = if ty.is_64_bit() { offset } else { self.f.ins().sextend(I64, offset) };
            let offset = self.f.ins().ishl_imm_u(offset, i64::from((element.bits() / 8).ilog2()));
            let pointer = self.f.ins().iadd(start, offset);
            let x = self.load_one(lowered.lane_type(), element, pointer, address.offset);
            self.f.ins().insertlane(vector, x, lane)
        })
    }

    fn store(&mut self, value: Reg, element: ScalarType, address: Address, span: Span) {
        let (pointer, mut x) = (self.pointer(address), self.get(value));
        let bytes = element.bits() as u8 / 8;
        if self.is_vector(self.ty(value)) && span == Span::One {
            x = self.f.ins().extractlane(x, 0);
        } else if self.is_vector(self.ty(value)) && element.bits() < self.ty(value).lane_bits() {
            let pattern = (0..16).map(|byte| (byte / bytes * 4 + byte % bytes) % 16).collect();
            let packed = self.shuffle(x, x, pattern);
            let packed = self.bitcast(packed, if bytes == 1 { I32X4 } else { I64X2 });
            x = self.f.ins().extractlane(packed, 0);
        } else if !self.is_vector(self.ty(value))
            && self.f.func.dfg.value_type(x).bits() > element.bits() as u32
        {
            x = self.f.ins().ireduce(integer(element.bits()), x);
        }
        self.f.ins().store(FLAGS, x, pointer, address.offset);
    }
}

fn integer(bits: usize) -> ir::Type {
    match bits {
        8 => I8,
        16 => I16,
        32 => I32,
        _ => I64,
    }
}
