//! Turns index expressions into instructions.

use graphc_schedule::flat::{Buffer, Element, FlatKernel, IndexPool, Storage, group_size};
use graphc_schedule::tree::Tree;
use graphc_tensor::dim::{Atom, Operator, Term};
use graphc_tensor::{Dim, ScalarType, Symbol};
use rustc_hash::FxHashMap;

use crate::kernel::{Address, Binary, Builder, Lanes, Parameter, Reg, Tail, Type, Unary};

/// An offset up to this many bytes goes into the instruction, with room left to pick lanes apart.
const LARGEST_DISPLACEMENT: i64 = 1 << 30;

/// Integers under this are divided exactly by way of `f32`.
const EXACT_IN_FLOATS: i64 = 1 << 21;

/// What each symbol stands for in the kernel that is being built.
pub(super) struct Symbols {
    /// The number of a lane within its vector.
    pub(super) lane: Symbol,
    pub(super) buffers: Vec<Buffer>,
    arguments: FxHashMap<Symbol, usize>,
    /// An `INDEX` is one value for all lanes, and an `I32` differs between them.
    registers: FxHashMap<Symbol, Reg>,
    indices: IndexPool,
}

impl Symbols {
    pub(super) fn new(tree: &Tree, kernel: &FlatKernel) -> Self {
        let mut indices = tree.indices.clone();
        Self {
            lane: indices.fresh(&tree.lanes.into()),
            buffers: tree.buffers.clone(),
            arguments: kernel.symbols.iter().cloned().collect(),
            registers: FxHashMap::default(),
            indices,
        }
    }
}

/// A kernel builder that knows the symbols.
pub(super) struct Code<'a> {
    pub(super) b: &'a mut Builder,
    pub(super) symbols: &'a mut Symbols,
}

impl Code<'_> {
    /// A symbol for the value of `register`, which is from 0 to under `extent`.
    pub(super) fn name(&mut self, register: Reg, extent: &Dim) -> Dim {
        let symbol = self.symbols.indices.fresh(extent);
        self.bind(&symbol, register);
        symbol.into()
    }

    /// Makes `symbol` stand for the value of `register` from here on.
    pub(super) fn bind(&mut self, symbol: &Symbol, register: Reg) {
        self.symbols.registers.insert(symbol.clone(), register);
    }

    /// The `INDEX` value of `dim`, which is the same in all lanes.
    pub(super) fn uniform(&mut self, dim: &Dim) -> Reg {
        let terms = self.terms(dim, 1);
        let (zero, constant) = (self.b.i64(0), self.b.i64(dim.offset()));
        let sum = self.sum(zero, &terms);
        self.b.binary(Binary::Add, sum, constant)
    }

    /// The `I32` value of `dim` in each lane. A tail's idle lanes get values that a working one has.
    pub(super) fn in_lanes(&mut self, dim: &Dim, tail: Option<Tail>) -> Reg {
        self.in_lanes_as(Type::I32, dim, tail)
    }

    /// As [`Code::in_lanes`], in `ty`, which is `I32` or `I64`.
    pub(super) fn in_lanes_as(&mut self, ty: Type, dim: &Dim, tail: Option<Tail>) -> Reg {
        let (varying, uniform) = self.by_lanes(dim);
        let uniform = self.uniform(&uniform);
        let mut sum = self.b.convert(uniform, ty);
        for term in varying.terms() {
            let mut product = self.b.constant(ty, term.coefficient as u64);
            for atom in term.factors.iter() {
                let factor = self.atom_in_lanes(ty, atom, tail);
                product = self.b.binary(Binary::Mul, product, factor);
            }
            sum = self.b.binary(Binary::Add, sum, product);
        }
        sum
    }

    /// Where each lane's element lies, for elements of `bytes` each.
    pub(super) fn locate(
        &mut self,
        element: &Element,
        bytes: i64,
        tail: Option<Tail>,
    ) -> (Address, Lanes) {
        let (varying, uniform) = self.by_lanes(&element.offset);
        let lane = &self.symbols.lane;
        let lanes = match varying.terms() {
            [] => Lanes::Strided(0),
            [Term { factors, coefficient }] if factors[..] == [Atom::Symbol(lane.clone())] => {
                Lanes::Strided(*coefficient)
            }
            _ if let Some(size) = group_size(&varying, lane, self.b.machine.lanes)
                && varying == Dim::from(lane) / size * size =>
            {
                Lanes::Grouped(size)
            }
            _ => Lanes::Scattered(self.in_lanes(&varying, tail)),
        };
        (self.address(element.buffer, &uniform, bytes), lanes)
    }

    /// Keeps what changes in the innermost loop apart, so that the rest can move out of it.
    pub(super) fn address(&mut self, buffer: usize, offset: &Dim, bytes: i64) -> Address {
        let start = match self.symbols.buffers[buffer].storage.clone() {
            Storage::Argument(position) => self.b.argument(position),
            Storage::Scratch(offset) => {
                let (scratch, offset) =
                    (self.b.parameter(Parameter::Scratch), self.uniform(&offset));
                self.b.binary(Binary::Add, scratch, offset)
            }
        };
        let mut terms = self.terms(offset, bytes);
        let mut constant = offset.offset().wrapping_mul(bytes);
        if constant.abs() > LARGEST_DISPLACEMENT {
            terms.insert(0, self.b.i64(std::mem::take(&mut constant)));
        }
        let innermost = terms.last().map(|&term| self.b.depth(term));
        let (outer, inner) =
            terms.split_at(terms.partition_point(|&term| Some(self.b.depth(term)) < innermost));
        let index = inner.split_first().map(|(&first, others)| self.sum(first, others));
        let index = index.map(|bytes| self.b.as_index(bytes));
        Address { base: self.sum(start, outer), index, offset: constant as i32 }
    }

    /// The terms that differ between lanes, and the rest.
    fn by_lanes(&self, dim: &Dim) -> (Dim, Dim) {
        dim.partition(|term| term.factors.iter().any(|atom| self.varies(atom)))
    }

    fn varies(&self, atom: &Atom) -> bool {
        match atom {
            Atom::Symbol(symbol) if *symbol == self.symbols.lane => true,
            Atom::Symbol(symbol) => {
                self.symbols.registers.get(symbol).is_some_and(|&reg| self.b.ty(reg) == Type::I32)
            }
            Atom::Apply(_, a, b) => {
                let terms = a.terms().iter().chain(b.terms());
                terms.flat_map(|term| term.factors.iter()).any(|atom| self.varies(atom))
            }
        }
    }

    /// Each term times `scale`, those of outer loops first.
    fn terms(&mut self, dim: &Dim, scale: i64) -> Vec<Reg> {
        let mut terms = Vec::new();
        for term in dim.terms() {
            let mut factors: Vec<_> = term.factors.iter().map(|atom| self.atom(atom)).collect();
            factors.sort_by_key(|&factor| self.b.depth(factor));
            let coefficient = self.b.i64(term.coefficient.wrapping_mul(scale));
            terms.push(
                factors
                    .into_iter()
                    .fold(coefficient, |product, x| self.b.binary(Binary::Mul, product, x)),
            );
        }
        terms.sort_by_key(|&term| self.b.depth(term));
        terms
    }

    fn sum(&mut self, first: Reg, terms: &[Reg]) -> Reg {
        terms.iter().fold(first, |sum, &term| self.b.binary(Binary::Add, sum, term))
    }

    fn atom(&mut self, atom: &Atom) -> Reg {
        match atom {
            Atom::Symbol(symbol) => match self.symbols.registers.get(symbol) {
                Some(&register) => register,
                None => self.b.argument(self.symbols.arguments[symbol]),
            },
            Atom::Apply(operator, a, b) => {
                let (x, y) = (self.uniform(a), self.uniform(b));
                self.apply(*operator, (x, a), (y, b))
            }
        }
    }

    fn atom_in_lanes(&mut self, ty: Type, atom: &Atom, tail: Option<Tail>) -> Reg {
        let value = match atom {
            Atom::Symbol(symbol) if *symbol == self.symbols.lane => self.b.working_lanes(tail),
            Atom::Apply(operator, a, b) if self.varies(atom) => {
                let (x, y) = (self.in_lanes_as(ty, a, tail), self.in_lanes_as(ty, b, tail));
                self.apply(*operator, (x, a), (y, b))
            }
            _ => self.atom(atom),
        };
        self.b.convert(value, ty)
    }

    /// The operator on two registers, each given with the expression that it holds.
    fn apply(&mut self, operator: Operator, (x, a): (Reg, &Dim), (y, b): (Reg, &Dim)) -> Reg {
        let power = b.as_size().filter(|divisor| divisor.is_power_of_two()).map(usize::ilog2);
        match (operator, power) {
            (Operator::Min, _) => self.b.binary(Binary::Min, x, y),
            (Operator::Max, _) => self.b.binary(Binary::Max, x, y),
            (Operator::Div, Some(power)) if power < 31 => self.b.with(Binary::ShiftRight, x, power),
            (Operator::Mod, Some(power)) if power < 31 => {
                self.b.with(Binary::And, x, (1 << power) - 1)
            }
            (Operator::Div | Operator::Mod, _) => {
                let y = if b.bounds().0 < 1 { self.b.with(Binary::Max, y, 1) } else { y };
                let quotient = self.floor_divide(x, a.bounds(), y);
                if operator == Operator::Div {
                    return quotient;
                }
                let whole = self.b.binary(Binary::Mul, quotient, y);
                self.b.binary(Binary::Sub, x, whole)
            }
        }
    }

    fn floor_divide(&mut self, x: Reg, (least, most): (i64, i64), y: Reg) -> Reg {
        let (ty, b) = (self.b.ty(x), &mut *self.b);
        if ty == Type::I32 {
            let is_small = least > -EXACT_IN_FLOATS && most < EXACT_IN_FLOATS;
            let float = if is_small { Type::F32 } else { Type::F64 };
            let [x, y] = [x, y].map(|whole| b.convert(whole, float));
            let quotient = b.binary(Binary::Div, x, y);
            let quotient = b.unary(Unary::Floor, quotient);
            return b.convert(quotient, ty);
        }
        let quotient = match ty {
            Type::INDEX => b.binary(Binary::Div, x, y),
            _ => b.quotient(ScalarType::I64, x, y),
        };
        if least >= 0 {
            return quotient;
        }
        // That was rounded towards zero, so it is one too large if the remainder is negative.
        let whole = b.binary(Binary::Mul, quotient, y);
        let rest = b.binary(Binary::Sub, x, whole);
        let borrow = b.with(Binary::ShiftRight, rest, 63);
        b.binary(Binary::Add, quotient, borrow)
    }
}
