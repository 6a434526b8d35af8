//! Loads and stores of any element type and any arrangement of lanes, in terms of what the machine
//! has.

use graphc_runtime::ALIGNMENT;
use graphc_schedule::LARGEST_PICKED_STRIDE;
use graphc_tensor::ScalarType;

use super::{
    Address, Binary, Builder, Cache, Compare, Inst, Parameter, Reg, Span, Statement, Type,
};

/// Where the lanes' elements lie, from an address.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Lanes {
    /// This many elements apart. 0 is one element for all lanes.
    Strided(i64),
    /// In groups of this many lanes, each of which has the element that lies at its first lane's number.
    Grouped(usize),
    /// At these `I32` offsets in elements, which are valid in a tail's idle lanes too.
    Scattered(Reg),
}

/// The last vector of an axis, of which only the first lanes, at least one, do work.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tail {
    /// How many lanes, as an `INDEX`.
    pub(crate) count: Reg,
}

impl Builder {
    /// The kernel's argument at this position.
    pub(crate) fn argument(&mut self, position: usize) -> Reg {
        let address = Address::at(self.parameter(Parameter::Arguments), 8 * position as i32);
        self.push(Type::INDEX, Inst::Load(ScalarType::I64, address, Span::One))
    }

    /// Which lanes do work.
    pub(crate) fn mask(&mut self, tail: Tail) -> Reg {
        let (lanes, count) = (self.lane_numbers(), self.convert(tail.count, Type::I32));
        self.compare(Compare::Less, lanes, count)
    }

    /// Each lane's number. A tail's idle lanes get the number of the last lane that does work.
    pub(crate) fn working_lanes(&mut self, tail: Option<Tail>) -> Reg {
        let lanes = self.lane_numbers();
        let Some(tail) = tail else { return lanes };
        let last = self.with(Binary::Add, tail.count, -1);
        let last = self.convert(last, Type::I32);
        self.binary(Binary::Min, lanes, last)
    }

    /// Loads elements of `ty`. A tail's idle lanes get any value; they may be read from memory only
    /// if `is_padded`.
    pub(crate) fn load(
        &mut self,
        ty: ScalarType,
        (address, lanes): (Address, Lanes),
        tail: Option<Tail>,
        is_padded: bool,
    ) -> Reg {
        let element = stored_as(ty);
        let is_whole = matches!(lanes, Lanes::Strided(1)) && (tail.is_none() || is_padded);
        let span = self.span(element, lanes, tail).or(is_whole.then_some(Span::All));
        let bits = match (span, lanes) {
            (Some(span), _) if self.converts_in_memory(ty, span) => {
                return self.push(Type::F32, Inst::Load(ty, address, span));
            }
            (Some(span), _) => self.push_load(element, address, span),
            (None, Lanes::Strided(stride))
                if stride.abs() <= LARGEST_PICKED_STRIDE
                    && (tail.is_none() || is_padded && self.ends_in_padding(element, stride)) =>
            {
                self.pick_apart(element, address, stride)
            }
            (None, Lanes::Grouped(size)) if is_padded || self.machine.masks(element.bits()) => {
                let count = tail.map_or_else(|| self.i64(self.machine.lanes as i64), |x| x.count);
                let last = self.with(Binary::Add, count, -1);
                let last = self.with(Binary::And, last, -(size as i32));
                let needed = Tail { count: self.with(Binary::Add, last, 1) };
                let span = if is_padded { Span::All } else { Span::Masked(self.mask(needed)) };
                let vector = self.push_load(element, address, span);
                self.shuffle_all(&[vector], |lane| lane / size * size)
            }
            (None, _) => {
                let offsets = self.offsets(lanes, tail);
                self.gather(element, address, offsets)
            }
        };
        self.decode(ty, bits)
    }

    /// Stores the working lanes of `value` as elements of `ty`.
    pub(crate) fn store(
        &mut self,
        ty: ScalarType,
        (address, lanes): (Address, Lanes),
        tail: Option<Tail>,
        value: Reg,
    ) {
        let (element, value) = (stored_as(ty), *self.unrounded.get(&(value, ty)).unwrap_or(&value));
        let span = self.span(element, lanes, tail);
        if let Some(span) = span.filter(|&span| self.converts_in_memory(ty, span)) {
            return self.push_store(ty, address, span, value);
        }
        let bits = self.encode(ty, value);
        match span {
            // Only 32 bits can be stored straight from a vector's first lane.
            Some(Span::One) if element.bits() != 32 && self.machine.lanes > 1 => {
                let first = self.first_lane(bits);
                self.push_store(as_integer(element), address, Span::One, first);
            }
            Some(span) => {
                let fits = |(own, _): &(ScalarType, _)| own.bits() == element.bits();
                let packed = self.known_packed(bits).filter(fits).filter(|_| span == Span::All);
                self.push_store(element, address, span, packed.map_or(bits, |(_, reg)| reg));
            }
            None => {
                let (offsets, element) = (self.offsets(lanes, tail), as_integer(element));
                let count =
                    tail.map_or_else(|| self.i64(self.machine.lanes as i64), |tail| tail.count);
                self.for_each_lane([offsets, bits], count, |b, _, [offset, bits]| {
                    let address = b.element_address(element, address, offset);
                    b.push_store(element, address, Span::One, bits);
                });
            }
        }
    }

    /// Whether lanes this far apart that start inside a padded array end inside its padding.
    fn ends_in_padding(&self, element: ScalarType, stride: i64) -> bool {
        let bytes = stride * (self.machine.lanes * element.bits() / 8) as i64;
        (1..=ALIGNMENT as i64).contains(&bytes)
    }

    fn push_load(&mut self, element: ScalarType, address: Address, span: Span) -> Reg {
        let load = Inst::Load(element, address, span);
        let value = self.push(Type::of(element), load.clone());
        if span != Span::All || !self.machine.copies_packed(element.bits()) {
            return value;
        }
        let packed = self.push(Type::packed(element), load);
        self.note_packed(value, element, packed)
    }

    /// The span with which one instruction touches just the working lanes' elements, if any does.
    fn span(&mut self, element: ScalarType, lanes: Lanes, tail: Option<Tail>) -> Option<Span> {
        match (lanes, tail) {
            (Lanes::Strided(0), _) => Some(Span::One),
            (Lanes::Strided(1), None) => Some(Span::All),
            (Lanes::Strided(1), Some(tail)) if self.machine.masks(element.bits()) => {
                Some(Span::Masked(self.mask(tail)))
            }
            _ => None,
        }
    }

    /// Whether a load or a store converts elements of `ty` by itself.
    fn converts_in_memory(&self, ty: ScalarType, span: Span) -> bool {
        ty == ScalarType::F16 && span != Span::One && self.machine.converts_f16()
    }

    pub(crate) fn prefetch(&mut self, address: Address, cache: Cache) {
        self.statement(Statement::Prefetch(address, cache));
    }

    /// Applies `function` to one lane at a time. It takes and gives a lane's bits as an `INDEX`,
    /// extended by their sign. The result has the type of the first operand.
    pub(super) fn map_lanes<const N: usize>(
        &mut self,
        operands: [Reg; N],
        function: impl FnOnce(&mut Self, [Reg; N]) -> Reg,
    ) -> Reg {
        let ty = self.ty(operands[0]);
        let bits = if self.machine.lanes == 1 {
            let operands = operands.map(|operand| self.first_lane(operand));
            let result = function(self, operands);
            self.convert(result, ty.integer())
        } else {
            // Each result takes the place of its first operand on the stack.
            let (element, results) = (lane_element(ty), self.stack_slot(0));
            let count = self.i64(self.machine.lanes as i64);
            self.for_each_lane(operands, count, |b, lane, operands| {
                let result = function(b, operands);
                let address = b.element_address(element, results, lane);
                b.push_store(element, address, Span::One, result);
            });
            self.with_volatile_loads(|b| {
                b.push(ty.integer(), Inst::Load(element, results, Span::All))
            })
        };
        self.bitcast(bits, ty)
    }

    /// Puts the vectors on the stack, and runs `visit`'s code on each of the first `count` lanes. It
    /// gets the lane's number, and the lane's bits in each vector as an `INDEX`.
    fn for_each_lane<const N: usize>(
        &mut self,
        vectors: [Reg; N],
        count: Reg,
        visit: impl FnOnce(&mut Self, Reg, [Reg; N]),
    ) {
        let slots: [_; N] = std::array::from_fn(|position| {
            let (ty, slot) = (self.ty(vectors[position]), self.stack_slot(position));
            let bits = self.bitcast(vectors[position], ty.integer());
            self.push_store(lane_element(ty), slot, Span::All, bits);
            (lane_element(ty), slot)
        });
        let first = self.i64(0);
        self.repeat(first, count, |b, lane| {
            let bits = slots.map(|(element, slot)| {
                let load = Inst::Load(element, b.element_address(element, slot, lane), Span::One);
                b.with_volatile_loads(|b| b.push(Type::INDEX, load))
            });
            visit(b, lane, bits);
        });
    }

    /// Stack memory for one vector of any type.
    fn stack_slot(&mut self, position: usize) -> Address {
        let bytes = 8 * self.machine.lanes;
        self.stack_bytes = self.stack_bytes.max((position + 1) * bytes);
        Address::at(self.parameter(Parameter::Stack), (position * bytes) as i32)
    }

    /// The bits of a vector's first lane, as an `INDEX`.
    fn first_lane(&mut self, vector: Reg) -> Reg {
        let bits = self.bitcast(vector, self.ty(vector).integer());
        self.convert(bits, Type::INDEX)
    }

    fn element_address(&mut self, element: ScalarType, start: Address, position: Reg) -> Address {
        let base = start.index.map_or(start.base, |(index, scale)| {
            let index = self.with(Binary::Mul, index, scale);
            self.binary(Binary::Add, start.base, index)
        });
        Address { base, index: Some((position, element.bits() as u8 / 8)), ..start }
    }

    fn offsets(&mut self, lanes: Lanes, tail: Option<Tail>) -> Reg {
        match lanes {
            Lanes::Scattered(offsets) => offsets,
            Lanes::Grouped(size) => {
                let lanes = self.working_lanes(tail);
                self.with(Binary::And, lanes, -(size as i32))
            }
            Lanes::Strided(stride) => {
                let (lanes, stride) =
                    (self.working_lanes(tail), self.constant(Type::I32, stride as u64));
                self.binary(Binary::Mul, lanes, stride)
            }
        }
    }

    fn gather(&mut self, element: ScalarType, address: Address, offsets: Reg) -> Reg {
        if self.machine.gathers(element.bits()) {
            return self.push(Type::of(element), Inst::Gather(element, address, offsets));
        }
        self.map_lanes([offsets], |b, [offset]| {
            let address = b.element_address(element, address, offset);
            b.push(Type::INDEX, Inst::Load(element, address, Span::One))
        })
    }

    /// Loads whole vectors from the lowest element to the highest, and keeps every `stride`th.
    fn pick_apart(&mut self, element: ScalarType, address: Address, stride: i64) -> Reg {
        let lanes = self.machine.lanes as i64;
        let (lowest, highest) = ((stride * (lanes - 1)).min(0), (stride * (lanes - 1)).max(0));
        // The last vector starts early, so that it ends at the highest element.
        let starts = (lowest..=highest).step_by(lanes as usize);
        let starts: Vec<_> = starts.map(|start| start.min(highest + 1 - lanes)).collect();
        let load = |&start: &i64| {
            let offset = address.offset + start as i32 * element.bits() as i32 / 8;
            self.push_load(element, Address { offset, ..address }, Span::All)
        };
        let vectors: Vec<_> = starts.iter().map(load).collect();
        self.shuffle_all(&vectors, |lane| {
            let position = stride * lane as i64;
            let vector = (position - lowest) / lanes;
            (vector * lanes + position - starts[vector as usize]) as usize
        })
    }

    /// The value of an element that was loaded as [`stored_as`] says.
    pub(super) fn decode(&mut self, ty: ScalarType, bits: Reg) -> Reg {
        match ty {
            ScalarType::Bool => self.compare_with(Compare::NotEqual, bits, 0),
            ScalarType::F16 => self.f16_to_f32(bits),
            ScalarType::BF16 => self.bf16_to_f32(bits),
            _ => bits,
        }
    }

    /// The inverse of [`Builder::decode`].
    pub(super) fn encode(&mut self, ty: ScalarType, value: Reg) -> Reg {
        match ty {
            ScalarType::Bool => {
                let (one, zero) = (self.constant(Type::I32, 1), self.constant(Type::I32, 0));
                self.select(value, one, zero)
            }
            ScalarType::F16 => self.f32_to_f16(value),
            ScalarType::BF16 => self.f32_to_bf16(value),
            _ => value,
        }
    }
}

/// The type that instructions move elements of `ty` as.
pub(super) fn stored_as(ty: ScalarType) -> ScalarType {
    match ty {
        ScalarType::Bool => ScalarType::U8,
        ScalarType::F16 | ScalarType::BF16 => ScalarType::U16,
        _ => ty,
    }
}

/// The type that moves an element's bits to or from an `INDEX`.
fn as_integer(element: ScalarType) -> ScalarType {
    if element.is_float() { lane_element(Type::of(element)) } else { element }
}

/// The integer that has all the bits of a lane of `ty`.
fn lane_element(ty: Type) -> ScalarType {
    if ty.is_64_bit() { ScalarType::I64 } else { ScalarType::I32 }
}
