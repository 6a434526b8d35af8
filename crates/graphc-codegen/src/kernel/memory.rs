//! Loads and stores of any element type and any arrangement of lanes, in terms of what the machine
//! has.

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
    /// At these `I32` offsets in elements, which are valid in a tail's idle lanes too.
    Scattered(Reg),
}

/// The last vector of an axis, of which only the first lanes, at least one, do work.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tail {
    /// How many lanes, as an `I64`.
    pub(crate) count: Reg,
}

impl Builder {
    /// The kernel's argument at this position.
    pub(crate) fn argument(&mut self, position: usize) -> Reg {
        let address = Address::at(self.parameter(Parameter::Arguments), 8 * position as i32);
        self.push(Type::I64, Inst::Load(ScalarType::I64, address, Span::One))
    }

    /// Which lanes do work.
    pub(crate) fn mask(&mut self, tail: Tail) -> Reg {
        let (lanes, count) = (self.lane_numbers(), self.convert(tail.count, Type::I32));
        self.compare(Compare::Less, lanes, count)
    }

    /// Each lane's number, but that an idle lane repeats the last one that does work.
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
        let is_whole = matches!(lanes, Lanes::Strided(1)) && (tail.is_none() || is_padded);
        if ty == ScalarType::F16 && is_whole && self.machine.widens_f16() {
            return self.push(Type::F32, Inst::Load(ty, address, Span::All));
        }
        let element = stored_as(ty);
        let held = Type::of(element);
        let bits = match (lanes, tail) {
            (Lanes::Strided(0), _) => self.push(held, Inst::Load(element, address, Span::One)),
            (Lanes::Strided(1), Some(tail)) if self.machine.masks(element.bits()) => {
                let mask = self.mask(tail);
                self.push(held, Inst::Load(element, address, Span::Masked(mask)))
            }
            _ if is_whole => self.push(held, Inst::Load(element, address, Span::All)),
            (Lanes::Strided(stride), None) if stride.abs() <= LARGEST_PICKED_STRIDE => {
                self.pick_apart(element, address, stride)
            }
            _ => {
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
        let (element, mut value) = (stored_as(ty), self.encode(ty, value));
        let span = match (lanes, tail) {
            (Lanes::Strided(0), _) => {
                if element.bits() < 32 {
                    value = self.convert(value, Type::I64);
                }
                Span::One
            }
            (Lanes::Strided(1), None) => Span::All,
            (Lanes::Strided(1), Some(tail)) if self.machine.masks(element.bits()) => {
                Span::Masked(self.mask(tail))
            }
            _ => {
                let (offsets, element) = (self.offsets(lanes, tail), as_integer(element));
                let count =
                    tail.map_or_else(|| self.i64(self.machine.lanes as i64), |tail| tail.count);
                self.for_each_lane([offsets, value], count, |b, _, [offset, value]| {
                    let address = b.element_address(element, address, offset);
                    b.statement(Statement::Store { value, element, address, lanes: Span::One });
                });
                return;
            }
        };
        self.statement(Statement::Store { value, element, address, lanes: span });
    }

    pub(crate) fn prefetch(&mut self, address: Address, cache: Cache) {
        self.statement(Statement::Prefetch(address, cache));
    }

    /// Applies a function of `I64`s to each lane of `I32`s, one lane at a time.
    pub(crate) fn map_lanes<const N: usize>(
        &mut self,
        operands: [Reg; N],
        function: impl FnOnce(&mut Self, [Reg; N]) -> Reg,
    ) -> Reg {
        if self.machine.lanes == 1 {
            let operands = operands.map(|operand| self.convert(operand, Type::I64));
            let result = function(self, operands);
            return self.convert(result, Type::I32);
        }
        let count = self.i64(self.machine.lanes as i64);
        self.for_each_lane(operands, count, |b, address, operands| {
            let value = function(b, operands);
            b.statement(Statement::Store {
                value,
                element: ScalarType::I32,
                address,
                lanes: Span::One,
            });
        });
        let results = Address::at(self.parameter(Parameter::Stack), 0);
        self.with_volatile_loads(|b| {
            b.push(Type::I32, Inst::Load(ScalarType::I32, results, Span::All))
        })
    }

    /// Puts the vectors on the stack, and runs `visit`'s code on the first `count` lanes, as `I64`s,
    /// with the address of the first vector's lane.
    fn for_each_lane<const N: usize>(
        &mut self,
        vectors: [Reg; N],
        count: Reg,
        visit: impl FnOnce(&mut Self, Address, [Reg; N]),
    ) {
        let (stack, size) = (self.parameter(Parameter::Stack), 4 * self.machine.lanes);
        self.stack_bytes = self.stack_bytes.max(N * size);
        let element = ScalarType::I32;
        for (position, vector) in vectors.into_iter().enumerate() {
            let (value, address) =
                (self.bitcast(vector, Type::I32), Address::at(stack, (position * size) as i32));
            self.statement(Statement::Store { value, element, address, lanes: Span::All });
        }
        let first = self.i64(0);
        self.repeat(first, count, |b, lane| {
            let address = b.element_address(element, Address::at(stack, 0), lane);
            let lanes = std::array::from_fn(|position| {
                let address = Address { offset: (position * size) as i32, ..address };
                b.with_volatile_loads(|b| {
                    b.push(Type::I64, Inst::Load(element, address, Span::One))
                })
            });
            visit(b, address, lanes);
        });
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
            b.push(Type::I64, Inst::Load(element, address, Span::One))
        })
    }

    /// Loads whole vectors from the lowest element to the highest, and keeps every `stride`th.
    fn pick_apart(&mut self, element: ScalarType, address: Address, stride: i64) -> Reg {
        let lanes = self.machine.lanes as i64;
        let (lowest, highest) = ((stride * (lanes - 1)).min(0), (stride * (lanes - 1)).max(0));
        let mut picked = None;
        for start in (lowest..=highest).step_by(lanes as usize) {
            let start = start.min(highest + 1 - lanes);
            let offset = address.offset + start as i32 * element.bits() as i32 / 8;
            let inst = Inst::Load(element, Address { offset, ..address }, Span::All);
            let part = self.push(Type::of(element), inst);
            let in_part = |lane: usize| usize::try_from(stride * lane as i64 - start).ok();
            let in_part = |lane| in_part(lane).filter(|&position| position < lanes as usize);
            picked = Some(match picked {
                None => self.shuffle(part, part, |lane| in_part(lane).unwrap_or(0)),
                Some(so_far) => self.shuffle(so_far, part, |lane| {
                    in_part(lane).map_or(lane, |at| at + lanes as usize)
                }),
            });
        }
        picked.expect("a vector has a lane")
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

fn as_integer(element: ScalarType) -> ScalarType {
    if element == ScalarType::F32 { ScalarType::I32 } else { element }
}
