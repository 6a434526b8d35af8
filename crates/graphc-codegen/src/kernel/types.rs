//! The types of registers: an element and a count of lanes.

use graphc_tensor::ScalarType;

/// The type of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Type {
    pub(crate) element: Element,
    pub(crate) lanes: LaneCount,
}

/// What one lane holds. An integer has no sign of its own: instructions say how they read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Element {
    Bool,
    /// Elements of 8 and 16 bits fill only the start of a register, and are only moved.
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
}

/// How many of the kernel's lanes a register has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum LaneCount {
    /// One, whatever the kernel has.
    One,
    /// Half of them: as many 64-bit elements as fill a machine register, or a `bool` for each.
    Half,
    All,
}

impl Type {
    /// An address, a size or a counter.
    pub(crate) const INDEX: Self = Self { element: Element::I64, lanes: LaneCount::One };
    pub(crate) const BOOL: Self = Self::vector(Element::Bool);
    pub(crate) const I32: Self = Self::vector(Element::I32);
    pub(crate) const I64: Self = Self::vector(Element::I64);
    pub(crate) const F32: Self = Self::vector(Element::F32);
    pub(crate) const F64: Self = Self::vector(Element::F64);

    const fn vector(element: Element) -> Self {
        Self { element, lanes: LaneCount::All }
    }

    /// The type that computes on data of `ty`. Narrower integers are extended to `I32`, and
    /// narrower floats to `F32`.
    pub(crate) fn of(ty: ScalarType) -> Self {
        match (ty, ty.is_float(), ty.bits() > 32) {
            (ScalarType::Bool, ..) => Self::BOOL,
            (_, false, false) => Self::I32,
            (_, true, false) => Self::F32,
            (_, false, true) => Self::I64,
            (_, true, true) => Self::F64,
        }
    }

    /// The type that holds elements of 8 or 16 bits as they lie in memory.
    pub(crate) fn packed(ty: ScalarType) -> Self {
        Self::vector(if ty.bits() == 8 { Element::I8 } else { Element::I16 })
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self.element, Element::F32 | Element::F64)
    }

    pub(crate) fn is_64_bit(self) -> bool {
        matches!(self.element, Element::I64 | Element::F64)
    }

    /// The bits that a lane takes in a vector register. A `bool` is a mask over the data that it
    /// selects from, so it has as many as that.
    pub(crate) fn lane_bits(self) -> usize {
        match self.element {
            Element::I8 => 8,
            Element::I16 => 16,
            Element::Bool if self.lanes == LaneCount::Half => 64,
            Element::Bool | Element::I32 | Element::F32 => 32,
            Element::I64 | Element::F64 => 64,
        }
    }

    /// The integer type with as many bits and lanes.
    pub(crate) fn integer(self) -> Self {
        match self.element {
            Element::F32 => Self { element: Element::I32, ..self },
            Element::F64 => Self { element: Element::I64, ..self },
            _ => self,
        }
    }

    /// The same element in half of the lanes.
    pub(crate) fn half(self) -> Self {
        Self { lanes: LaneCount::Half, ..self }
    }
}
