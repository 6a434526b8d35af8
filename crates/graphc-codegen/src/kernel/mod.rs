//! The kernel IR: structured loops over registers, for both emitters.
//!
//! A kernel has one count of lanes for all its data, and a kernel with one lane is scalar code.
//! Addresses, sizes and counters have the type [`Type::INDEX`], which always has one lane. Every
//! register of a finished kernel fits in one machine register: the [`Builder`] splits a vector of
//! 64-bit elements into two [`halves`].

mod builder;
mod casts;
mod codes;
mod display;
mod float16;
mod functions;
mod halves;
mod integers;
mod interleave;
mod machine;
mod math;
mod memory;
mod shuffles;
mod stepping;
#[cfg(test)]
mod tests;
mod types;

use std::collections::BTreeSet;

use graphc_tensor::ScalarType;

pub(crate) use builder::Builder;
pub(crate) use graphc_ir::Dot;
pub(crate) use machine::Machine;
pub(crate) use memory::{Lanes, Tail};
pub(crate) use types::{Element, LaneCount, Type};

/// A register. Most are set once; an accumulator or a counter is set again in a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Reg(u32);

impl Reg {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// A function with the signature that [`graphc_runtime::KernelCall`] describes.
#[derive(Clone, Debug)]
pub(crate) struct Kernel {
    pub(crate) lanes: usize,
    /// The type of each register.
    pub(crate) types: Vec<Type>,
    /// The size of the memory at [`Parameter::Stack`].
    pub(crate) stack_bytes: usize,
    /// The names of the [runtime's functions](graphc_runtime::math) that it calls.
    pub(crate) callees: BTreeSet<String>,
    pub(crate) body: Vec<Statement>,
}

#[derive(Clone, Debug)]
pub(crate) enum Statement {
    Set(Reg, Inst),
    /// Stores the low bits of the lanes that `span` selects. As an `f16`, an `F32` is rounded.
    Store {
        value: Reg,
        element: ScalarType,
        address: Address,
        span: Span,
    },
    /// Asks for the cache line at the address, which need not exist.
    Prefetch(Address, Cache),
    /// Runs `body` for `counter` from `start` up to `end`, at least once.
    Loop {
        counter: Reg,
        start: Reg,
        end: Reg,
        body: Vec<Statement>,
    },
    /// Runs `body` if one `INDEX` is less than another.
    IfLess(Reg, Reg, Vec<Statement>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Inst {
    Parameter(Parameter),
    /// The same bits in every lane. For a `bool`, 0 or 1.
    Constant(u64),
    /// Each lane's own number.
    LaneNumbers,
    Unary(Unary, Reg),
    Binary(Binary, Reg, Reg),
    /// Compares signed integers or floats.
    Compare(Compare, Reg, Reg),
    Select(Reg, Reg, Reg),
    /// `a * b + c`, rounded once.
    MulAdd(Reg, Reg, Reg),
    /// The third operand plus the products of the parts of each lane of the first two.
    Dot(Dot, Reg, Reg, Reg),
    /// One half of the lanes of a vector, converted to 64 bits: `I32` to `I64` or `F64`, `F32` to
    /// `F64`, or a `bool` to a mask for such elements.
    Widen(Half, Reg),
    /// The low and the high half as one vector: `I64` to `I32` by its low bits, `F64` to `F32`, or
    /// the masks for such elements to a `BOOL`.
    Narrow(Reg, Reg),
    /// Lane `k` is lane `pattern[k]` of the two operands laid end to end.
    Shuffle(Reg, Reg, Box<[u8]>),
    /// Loads elements. Integers with fewer bits than the result's lanes are extended by their own
    /// signedness, and `f16`s are converted. Lanes that are not selected become zero.
    Load(ScalarType, Address, Span),
    /// Loads each lane from the address plus its offset, counted in elements. The offsets are
    /// integers with as many bits as the result's lanes.
    Gather(ScalarType, Address, Reg),
    /// The first operand, unless a lane of the second is true: then the kernel returns the status.
    Unless(Reg, Reg, u32),
    /// Calls the [`graphc_runtime::math::Function`] at the address in the first operand. The other
    /// two operands and the result are the bits of an `f64` each, in an `INDEX`.
    Call(Reg, Reg, Reg),
}

/// The first or the second half of a vector's lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Half {
    Low,
    High,
}

impl Half {
    const BOTH: [Self; 2] = [Self::Low, Self::High];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Parameter {
    /// The address of the arguments.
    Arguments,
    Start,
    End,
    Scratch,
    /// The address of memory for moving values between lanes.
    Stack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Unary {
    Copy,
    Sqrt,
    Floor,
    Ceil,
    Round,
    Trunc,
    /// Whether any lane of a `BOOL` is true, as an `INDEX`.
    Any,
    /// The same bits as the register's type.
    Bitcast,
    /// The same number as the register's type, with integers signed. A float must be in an
    /// integer's range. An `INDEX` is made from the first lane, and fills all lanes. Between vectors,
    /// the lanes keep their size.
    Convert,
    /// Packed integers of this type as `I32`s, if [`Machine::interleaves_packed`].
    Extend(ScalarType),
    /// The `F32` for the bits of an `f16` in an `I32`, if [`Machine::converts_f16`].
    DecodeF16,
    /// The inverse of `DecodeF16`, which rounds to nearest.
    EncodeF16,
    /// `EncodeF16` and then `DecodeF16`.
    RoundToF16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    /// Of floats, or of `INDEX`es, towards zero, whose quotient must exist.
    Div,
    /// Of `INDEX`es.
    DivUnsigned,
    /// Of signed integers or floats: the first operand if it is less, and else the second.
    Min,
    /// Of signed integers or floats: the first operand if it is greater, and else the second.
    Max,
    And,
    Or,
    Xor,
    /// By a count under the width, which is constant unless [`Machine::shifts_lanes`].
    ShiftLeft,
    ShiftRight,
    ShiftRightUnsigned,
    /// `a * 2ᵇ` for a whole float `b`, if [`Machine::scales`].
    Scale,
    /// Multiplies the unsigned bytes of `a` by the signed ones of `b`, and adds each two products into
    /// 16 bits, which must hold them. Only the x86 emitter has this and the next.
    BytePairs,
    /// Adds the 16-bit halves of the lanes, each on its own.
    AddPairs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Compare {
    Equal,
    NotEqual,
    Less,
    AtMost,
}

/// The level of the cache that a prefetch fills.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Cache {
    First,
    Second,
}

/// `base + index * scale + offset`, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub(crate) base: Reg,
    /// With its scale, which is 1, 2, 4 or 8.
    pub(crate) index: Option<(Reg, u8)>,
    pub(crate) offset: i32,
}

/// Which elements a load or a store touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Span {
    /// One: a load fills every lane with it, and a store takes the first lane.
    One,
    /// One for each lane, adjacent.
    All,
    /// As `All`, for the lanes that are true.
    Masked(Reg),
}

impl Address {
    pub(crate) fn at(base: Reg, offset: i32) -> Self {
        Self { base, index: None, offset }
    }

    fn registers(&self) -> impl Iterator<Item = Reg> {
        [self.base].into_iter().chain(self.index.map(|(index, _)| index))
    }
}

impl Span {
    fn mask(self) -> Option<Reg> {
        if let Self::Masked(mask) = self { Some(mask) } else { None }
    }
}

impl Statement {
    /// Calls `visit` on each register that the statement reads, not counting its body.
    fn for_each_operand(&self, visit: impl FnMut(Reg)) {
        match self {
            Self::Set(_, inst) => inst.for_each_operand(visit),
            Self::Store { value, address, span, .. } => {
                address.registers().chain(span.mask()).chain([*value]).for_each(visit);
            }
            Self::Prefetch(address, _) => address.registers().for_each(visit),
            Self::Loop { start: a, end: b, .. } | Self::IfLess(a, b, _) => {
                [*a, *b].into_iter().for_each(visit)
            }
        }
    }
}

impl Inst {
    pub(crate) fn reads(&self, reg: Reg) -> bool {
        let mut reads = false;
        self.for_each_operand(|operand| reads |= operand == reg);
        reads
    }

    /// Calls `visit` on each register that the instruction reads.
    pub(crate) fn for_each_operand(&self, mut visit: impl FnMut(Reg)) {
        match *self {
            Self::Parameter(_) | Self::Constant(_) | Self::LaneNumbers => {}
            Self::Unary(_, a) | Self::Widen(_, a) => visit(a),
            Self::Binary(_, a, b)
            | Self::Compare(_, a, b)
            | Self::Narrow(a, b)
            | Self::Shuffle(a, b, _)
            | Self::Unless(a, b, _) => {
                [a, b].into_iter().for_each(visit);
            }
            Self::Select(a, b, c)
            | Self::MulAdd(a, b, c)
            | Self::Dot(_, a, b, c)
            | Self::Call(a, b, c) => {
                [a, b, c].into_iter().for_each(visit);
            }
            Self::Load(_, address, span) => address.registers().chain(span.mask()).for_each(visit),
            Self::Gather(_, address, offsets) => {
                address.registers().chain([offsets]).for_each(visit)
            }
        }
    }
}
