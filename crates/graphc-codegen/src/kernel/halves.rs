//! Vectors of 64-bit elements, which take two machine registers.
//!
//! The builder's caller sees one register of type `I64` or `F64`. No instruction sets it: it only
//! names a pair of halves, and each instruction on it becomes one instruction on each half. So the
//! emitters meet no value that is larger than a machine register.
//!
//! A comparison of such vectors gives a mask for each half. The two are narrowed to an ordinary
//! `BOOL`, which remembers them. A selection by that `BOOL` then uses the halves directly, and the
//! narrowing is dropped if nothing else reads it.

use graphc_tensor::ScalarType;

use super::{Address, Builder, Half, Inst, LaneCount, Reg, Span, Statement, Type, Unary};

impl Builder {
    /// Whether a value of `ty` takes two registers.
    pub(super) fn is_pair(&self, ty: Type) -> bool {
        self.machine.lanes > 1 && ty.is_64_bit() && ty.lanes == LaneCount::All
    }

    /// Whether `inst` is done on each half.
    pub(super) fn works_on_halves(&self, ty: Type, inst: &Inst) -> bool {
        if let (Type::BOOL, &Inst::Binary(_, a, b)) = (ty, inst) {
            let is_split = |mask| self.known_halves(mask).is_some();
            return is_split(a) && (is_split(b) || self.constant_of(b).is_some());
        }
        let mut has_pair = self.is_pair(ty);
        inst.for_each_operand(|operand| has_pair |= self.is_pair(self.ty(operand)));
        has_pair
    }

    /// [`Builder::push`] for an instruction that [works on halves](Builder::works_on_halves).
    pub(super) fn push_halves(&mut self, ty: Type, inst: Inst) -> Reg {
        let halves = match inst {
            Inst::Unary(Unary::Convert, x) if ty == Type::INDEX => {
                let first_lanes = self.half(x, Half::Low);
                return self.push(ty, Inst::Unary(Unary::Convert, first_lanes));
            }
            Inst::Unary(Unary::Convert, x) if !self.is_pair(ty) => {
                let [low, high] = self.halves(x);
                return self.push(ty, Inst::Narrow(low, high));
            }
            Inst::Unary(Unary::Convert, x) if self.ty(x).lane_bits() == 32 => {
                Half::BOTH.map(|half| self.push(ty.half(), Inst::Widen(half, x)))
            }
            _ => Half::BOTH.map(|half| {
                let inst = self.on_half(&inst, half);
                self.push(ty.half(), inst)
            }),
        };
        self.join_halves(ty, halves)
    }

    /// Stores the lanes of `value` that `span` selects.
    pub(super) fn push_store(
        &mut self,
        element: ScalarType,
        address: Address,
        span: Span,
        value: Reg,
    ) {
        if !self.is_pair(self.ty(value)) {
            return self.statement(Statement::Store { value, element, address, span });
        }
        for half in Half::BOTH {
            let (address, span) = self.half_of_access(address, span, half);
            let value = self.half(value, half);
            self.statement(Statement::Store { value, element, address, span });
        }
    }

    /// What `inst`, whose lanes are independent, does to one half of them.
    fn on_half(&mut self, inst: &Inst, half: Half) -> Inst {
        match *inst {
            Inst::Constant(bits) => Inst::Constant(bits),
            Inst::Unary(op, a) => Inst::Unary(op, self.half(a, half)),
            Inst::Binary(op, a, b) => Inst::Binary(op, self.half(a, half), self.half(b, half)),
            Inst::Compare(op, a, b) => Inst::Compare(op, self.half(a, half), self.half(b, half)),
            Inst::Select(condition, yes, no) => {
                let [condition, yes, no] = [condition, yes, no].map(|x| self.half(x, half));
                Inst::Select(condition, yes, no)
            }
            Inst::MulAdd(a, b, c) => {
                let [a, b, c] = [a, b, c].map(|x| self.half(x, half));
                Inst::MulAdd(a, b, c)
            }
            Inst::Load(element, address, span) => {
                let (address, span) = self.half_of_access(address, span, half);
                Inst::Load(element, address, span)
            }
            Inst::Gather(element, address, offsets) => {
                let offsets = self.push(Type::I64.half(), Inst::Widen(half, offsets));
                Inst::Gather(element, address, offsets)
            }
            Inst::Unless(value, is_bad, status) => {
                Inst::Unless(self.half(value, half), is_bad, status)
            }
            _ => unreachable!("{inst:?} takes no vector of 64-bit elements"),
        }
    }

    fn half_of_access(&mut self, address: Address, span: Span, half: Half) -> (Address, Span) {
        let bytes_before = if half == Half::High { 8 * self.machine.lanes as i32 / 2 } else { 0 };
        let own = Address { offset: address.offset + bytes_before, ..address };
        match span {
            Span::One => (address, Span::One),
            Span::All => (own, Span::All),
            Span::Masked(mask) => (own, Span::Masked(self.half(mask, half))),
        }
    }

    pub(super) fn halves(&mut self, reg: Reg) -> [Reg; 2] {
        Half::BOTH.map(|half| self.half(reg, half))
    }

    /// One half of a pair or of a `BOOL`. An `INDEX` serves for both halves.
    fn half(&mut self, reg: Reg, half: Half) -> Reg {
        let ty = self.ty(reg);
        match (self.known_halves(reg), self.constant_of(reg)) {
            _ if ty == Type::INDEX => reg,
            (Some(halves), _) => halves[half as usize],
            (None, Some(bits)) => self.constant(ty.half(), bits),
            (None, None) => self.push(ty.half(), Inst::Widen(half, reg)),
        }
    }
}
