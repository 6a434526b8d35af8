//! The kernel IR: structured loops over registers, for both emitters.
//!
//! No type or instruction knows a vector width. A 32-bit value or a `bool` has one element for each
//! of the kernel's lanes, and a 64-bit value is one for all lanes. A kernel with one lane is scalar
//! code, and only there may 64-bit values be data.

mod builder;
mod display;
mod functions;
mod half;
mod math;
mod memory;

use graphc_tensor::ScalarType;

pub(crate) use builder::{Builder, Machine};
pub(crate) use graphc_schedule::Dot;
pub(crate) use memory::{Lanes, Tail};

/// The type of a register. Narrower integers are held as `I32`, and narrower floats as `F32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    Bool,
    I32,
    F32,
    I64,
    F64,
}

impl Type {
    /// The type that holds elements of `ty`.
    pub(crate) fn of(ty: ScalarType) -> Self {
        match (ty, ty.is_float(), ty.bits() > 32) {
            (ScalarType::Bool, ..) => Self::Bool,
            (_, false, false) => Self::I32,
            (_, true, false) => Self::F32,
            (_, false, true) => Self::I64,
            (_, true, true) => Self::F64,
        }
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub(crate) fn is_64_bit(self) -> bool {
        matches!(self, Self::I64 | Self::F64)
    }
}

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
    pub(crate) body: Vec<Statement>,
}

#[derive(Clone, Debug)]
pub(crate) enum Statement {
    Set(Reg, Inst),
    /// Stores the low bits of the lanes that `lanes` selects.
    Store {
        value: Reg,
        element: ScalarType,
        address: Address,
        lanes: Span,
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
    /// Runs `body` if one `I64` is less than another.
    IfLess(Reg, Reg, Vec<Statement>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Inst {
    Parameter(Parameter),
    /// The same bits in every lane. For a `Bool`, 0 or 1.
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
    /// Lane `k` is lane `pattern[k]` of the two operands laid end to end.
    Shuffle(Reg, Reg, Box<[u8]>),
    /// Loads integers, extended by their own signedness, or floats. Lanes
    /// that are not selected become zero.
    Load(ScalarType, Address, Span),
    /// Loads each lane from the address plus its `I32` offset, counted in elements.
    Gather(ScalarType, Address, Reg),
    /// The first operand, unless a lane of the second is true: then the kernel returns the status.
    Unless(Reg, Reg, u32),
    /// Calls a [`graphc_runtime::math::Function`] at the address in the first operand, on `F64`s, or
    /// on the bits of one `f32` in an `I64`, which even a vector kernel can.
    Call(Reg, Reg, Reg),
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
    /// Whether any lane of a `Bool` is true, as an `I64`.
    Any,
    /// The same bits as the register's type.
    Bitcast,
    /// The same number as the register's type, with integers signed. A float must be in an
    /// integer's range. From lanes to 64 bits it takes the first, and the other way it fills all.
    Convert,
    /// As `Convert`, with integers unsigned. Scalar kernels only.
    ConvertUnsigned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    /// Of floats, or of `I64`s, towards zero, whose quotient must exist.
    Div,
    /// Of `I64`s. Scalar kernels only.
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

impl Inst {
    /// Calls `visit` on each register that the instruction reads.
    pub(crate) fn for_each_operand(&self, mut visit: impl FnMut(Reg)) {
        match *self {
            Self::Parameter(_) | Self::Constant(_) | Self::LaneNumbers => {}
            Self::Unary(_, a) => visit(a),
            Self::Binary(_, a, b)
            | Self::Compare(_, a, b)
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
