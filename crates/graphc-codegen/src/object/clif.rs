//! Writes an object's own functions in Cranelift's IR, with structured branches and loops.
//!
//! Integers are `I64` and floats `F64`, unless a function's prototype says otherwise.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F64, I32, I64};
use cranelift_codegen::ir::{
    AbiParam, InstBuilder, MemFlagsData, Signature, StackSlotData, StackSlotKind, Type, Value,
};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use cranelift_module::{DataId, FuncId, Linkage, Module};
use cranelift_object::ObjectModule;
use graphc_ir::Result;
use target_lexicon::{Architecture, BinaryFormat};

use super::{Unit, bug};

pub(super) const MEMORY: MemFlagsData = MemFlagsData::new().with_notrap();

/// Who may call a function, and with what.
#[derive(Clone, Copy)]
pub(super) struct Prototype<'a> {
    pub(super) linkage: Linkage,
    pub(super) parameters: &'a [Type],
    pub(super) results: &'a [Type],
}

impl<'a> Prototype<'a> {
    pub(super) const fn local(parameters: &'a [Type], results: &'a [Type]) -> Self {
        Self { linkage: Linkage::Local, parameters, results }
    }

    pub(super) const fn exported(parameters: &'a [Type], results: &'a [Type]) -> Self {
        Self { linkage: Linkage::Export, parameters, results }
    }

    fn signature(self, module: &ObjectModule) -> Signature {
        let [params, returns] = [self.parameters, self.results]
            .map(|types| types.iter().copied().map(AbiParam::new).collect());
        Signature { params, returns, call_conv: module.isa().default_call_conv() }
    }
}

impl Unit {
    pub(super) fn declare(&mut self, name: &str, prototype: Prototype) -> Result<FuncId> {
        let (linkage, signature) = (prototype.linkage, prototype.signature(&self.module));
        let name =
            if linkage == Linkage::Import { name.into() } else { self.symbol(name, linkage) };
        self.module.declare_function(&name, linkage, &signature).map_err(bug)
    }

    /// Adds a function. `build` gets its parameters, and gives its results.
    pub(super) fn function(
        &mut self,
        name: &str,
        prototype: Prototype,
        build: impl FnOnce(&mut Function, &[Value]) -> Vec<Value>,
    ) -> Result<FuncId> {
        let (id, mut context) = (self.declare(name, prototype)?, self.module.make_context());
        context.func.signature = prototype.signature(&self.module);
        let mut variables = FunctionBuilderContext::new();
        let mut b = FunctionBuilder::new(&mut context.func, &mut variables);
        let entry = b.create_block();
        b.append_block_params_for_function_params(entry);
        b.switch_to_block(entry);
        let parameters = b.block_params(entry).to_vec();
        let mut f = Function { b, module: &mut self.module };
        let results = build(&mut f, &parameters);
        f.b.ins().return_(&results);
        f.b.seal_all_blocks();
        f.b.finalize(f.module.isa().frontend_config());
        self.module.define_function(id, &mut context).map_err(bug)?;
        Ok(id)
    }
}

/// A function that is being written.
pub(super) struct Function<'a> {
    pub(super) b: FunctionBuilder<'a>,
    module: &'a mut ObjectModule,
}

/// A value, a variable or a number.
pub(super) trait Operand: Copy {
    fn value(self, f: &mut Function) -> Value;
}

impl Operand for Value {
    fn value(self, _: &mut Function) -> Value {
        self
    }
}

impl Operand for Variable {
    fn value(self, f: &mut Function) -> Value {
        f.b.use_var(self)
    }
}

impl Operand for i64 {
    fn value(self, f: &mut Function) -> Value {
        f.b.ins().iconst(I64, self)
    }
}

impl Operand for f64 {
    fn value(self, f: &mut Function) -> Value {
        f.b.ins().f64const(self)
    }
}

/// Methods of two operands, each with its instruction for integers and perhaps one for floats.
macro_rules! arithmetic {
    ($($name:ident: $integers:ident $(or $floats:ident)?,)*) => {$(
        pub(super) fn $name(&mut self, a: impl Operand, b: impl Operand) -> Value {
            let (a, b) = (a.value(self), b.value(self));
            $(if self.is_float(a) { return self.b.ins().$floats(a, b) })?
            self.b.ins().$integers(a, b)
        }
    )*};
}

impl Function<'_> {
    arithmetic! {
        add: iadd or fadd,
        sub: isub or fsub,
        mul: imul or fmul,
        div: sdiv or fdiv,
        min: smin,
        max: smax,
        and: band,
        or: bor,
        xor: bxor,
        shift_left: ishl,
        shift_right: sshr,
        shift_right_unsigned: ushr,
        high_product: umulhi,
    }

    fn is_float(&self, x: Value) -> bool {
        self.b.func.dfg.value_type(x) == F64
    }

    pub(super) fn less(&mut self, a: impl Operand, b: impl Operand) -> Value {
        self.compare((IntCC::SignedLessThan, FloatCC::LessThan), a, b)
    }

    pub(super) fn at_most(&mut self, a: impl Operand, b: impl Operand) -> Value {
        self.compare((IntCC::SignedLessThanOrEqual, FloatCC::LessThanOrEqual), a, b)
    }

    pub(super) fn differ(&mut self, a: impl Operand, b: impl Operand) -> Value {
        self.compare((IntCC::NotEqual, FloatCC::NotEqual), a, b)
    }

    pub(super) fn equal(&mut self, a: impl Operand, b: impl Operand) -> Value {
        self.compare((IntCC::Equal, FloatCC::Equal), a, b)
    }

    fn compare(
        &mut self,
        (integers, floats): (IntCC, FloatCC),
        a: impl Operand,
        b: impl Operand,
    ) -> Value {
        let (a, b) = (a.value(self), b.value(self));
        if self.is_float(a) {
            self.b.ins().fcmp(floats, a, b)
        } else {
            self.b.ins().icmp(integers, a, b)
        }
    }

    /// `yes` if `condition` is not zero.
    pub(super) fn select(
        &mut self,
        condition: Value,
        yes: impl Operand,
        no: impl Operand,
    ) -> Value {
        let (yes, no) = (yes.value(self), no.value(self));
        self.b.ins().select(condition, yes, no)
    }

    /// An `I64` as a C `int`.
    pub(super) fn as_int(&mut self, x: impl Operand) -> Value {
        let x = x.value(self);
        self.b.ins().ireduce(I32, x)
    }

    /// A narrower unsigned integer as an `I64`.
    pub(super) fn extended(&mut self, x: Value) -> Value {
        if self.b.func.dfg.value_type(x) == I64 { x } else { self.b.ins().uextend(I64, x) }
    }

    pub(super) fn variable(&mut self, first: impl Operand) -> Variable {
        let first = first.value(self);
        let variable = self.b.declare_var(self.b.func.dfg.value_type(first));
        self.b.def_var(variable, first);
        variable
    }

    pub(super) fn assign(&mut self, variable: Variable, value: impl Operand) {
        let value = value.value(self);
        self.b.def_var(variable, value);
    }

    /// The address of room for this many `I64`s on the stack.
    pub(super) fn words_on_stack(&mut self, count: usize) -> Value {
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, 8 * count as u32, 3);
        let slot = self.b.create_sized_stack_slot(data);
        self.b.ins().stack_addr(I64, slot, 0)
    }

    /// The `I64` at a fixed position in an array of them.
    pub(super) fn word(&mut self, words: Value, position: usize) -> Value {
        self.b.ins().load(I64, MEMORY, words, 8 * position as i32)
    }

    pub(super) fn set_word(&mut self, words: Value, position: usize, value: impl Operand) {
        let value = value.value(self);
        self.b.ins().store(MEMORY, value, words, 8 * position as i32);
    }

    /// The address of an element of an array.
    pub(super) fn element(&mut self, ty: Type, array: Value, position: impl Operand) -> Value {
        let offset = self.mul(position, i64::from(ty.bytes()));
        self.add(array, offset)
    }

    pub(super) fn load(&mut self, ty: Type, array: Value, position: impl Operand) -> Value {
        let address = self.element(ty, array, position);
        self.b.ins().load(ty, MEMORY, address, 0)
    }

    pub(super) fn store(&mut self, array: Value, position: impl Operand, value: impl Operand) {
        let value = value.value(self);
        let address = self.element(self.b.func.dfg.value_type(value), array, position);
        self.b.ins().store(MEMORY, value, address, 0);
    }

    /// Runs `build`'s code if `condition` is not zero.
    pub(super) fn when(&mut self, condition: Value, build: impl FnOnce(&mut Self)) {
        let (taken, done) = (self.b.create_block(), self.b.create_block());
        self.b.ins().brif(condition, taken, &[], done, &[]);
        self.b.switch_to_block(taken);
        build(self);
        self.b.ins().jump(done, &[]);
        self.b.switch_to_block(done);
    }

    /// Returns what `results` computes if `condition` is not zero.
    pub(super) fn return_if(&mut self, condition: Value, results: impl FnOnce(&mut Self) -> Value) {
        let (taken, done) = (self.b.create_block(), self.b.create_block());
        self.b.ins().brif(condition, taken, &[], done, &[]);
        self.b.switch_to_block(taken);
        let result = results(self);
        self.b.ins().return_(&[result]);
        self.b.switch_to_block(done);
    }

    pub(super) fn repeat_while(
        &mut self,
        condition: impl FnOnce(&mut Self) -> Value,
        build: impl FnOnce(&mut Self),
    ) {
        let [head, body, done] = [(); 3].map(|()| self.b.create_block());
        self.b.ins().jump(head, &[]);
        self.b.switch_to_block(head);
        let goes_on = condition(self);
        self.b.ins().brif(goes_on, body, &[], done, &[]);
        self.b.switch_to_block(body);
        build(self);
        self.b.ins().jump(head, &[]);
        self.b.switch_to_block(done);
    }

    /// Runs `build`'s code for each position from `start` up to `end`.
    pub(super) fn count(
        &mut self,
        start: impl Operand,
        end: impl Operand,
        build: impl FnOnce(&mut Self, Value),
    ) {
        let counter = self.variable(start);
        self.repeat_while(
            |f| f.less(counter, end),
            |f| {
                let position = counter.value(f);
                build(f, position);
                let next = f.add(position, 1);
                f.assign(counter, next);
            },
        );
    }

    pub(super) fn call(&mut self, callee: FuncId, arguments: &[Value]) -> Vec<Value> {
        let callee = self.module.declare_func_in_func(callee, self.b.func);
        let call = self.b.ins().call(callee, arguments);
        self.b.inst_results(call).to_vec()
    }

    pub(super) fn call_address(
        &mut self,
        prototype: Prototype,
        callee: Value,
        arguments: &[Value],
    ) -> Vec<Value> {
        let signature = self.b.import_signature(prototype.signature(self.module));
        let call = self.b.ins().call_indirect(signature, callee, arguments);
        self.b.inst_results(call).to_vec()
    }

    pub(super) fn function_address(&mut self, function: FuncId) -> Value {
        let reference = self.module.declare_func_in_func(function, self.b.func);
        self.b.func.dfg.ext_funcs[reference].colocated = self.has_relative_addresses();
        self.b.ins().func_addr(I64, reference)
    }

    pub(super) fn data_address(&mut self, data: DataId) -> Value {
        let global = self.module.declare_data_in_func(data, self.b.func);
        let is_relative = self.has_relative_addresses();
        if let cranelift_codegen::ir::GlobalValueData::Symbol { colocated, .. } =
            &mut self.b.func.global_values[global]
        {
            *colocated = is_relative;
        }
        self.b.ins().symbol_value(I64, global)
    }

    /// `cranelift-object` can't write AArch64's page-relative addresses to COFF.
    fn has_relative_addresses(&self) -> bool {
        let triple = self.module.isa().triple();
        triple.binary_format != BinaryFormat::Coff || triple.architecture == Architecture::X86_64
    }
}
