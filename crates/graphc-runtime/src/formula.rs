use std::fmt;

use graphc_tensor::dim::{Atom, Operator};
use graphc_tensor::{Dim, Symbol};
use serde::{Deserialize, Serialize};

use crate::Slot;

/// A [`Dim`] whose symbols are slots, so that it is quick to evaluate.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Formula {
    /// A number.
    Constant(i64),
    /// What a slot holds.
    Slot(Slot),
    /// A sum.
    Sum(Vec<Formula>),
    /// A product.
    Product(Vec<Formula>),
    /// Any other function.
    Apply(Operator, Box<[Formula; 2]>),
}

/// Slots that hold the values of formulas. A formula may read the slots before its own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NamedSizes(pub Vec<(Slot, Formula)>);

impl Formula {
    /// The formula for `dim`, given the slot of each symbol and named size that is written in it.
    pub fn new(dim: &Dim, slot_of: &mut impl FnMut(&Symbol) -> Slot) -> Self {
        let mut terms = Vec::new();
        for term in dim.terms() {
            let scale = (term.coefficient != 1).then_some(Self::Constant(term.coefficient));
            let factors = term.factors.iter().map(|atom| match atom {
                Atom::Symbol(symbol) => Self::Slot(slot_of(symbol)),
                Atom::Apply(operator, a, b) => {
                    Self::Apply(*operator, [Self::new(a, slot_of), Self::new(b, slot_of)].into())
                }
            });
            terms.push(Self::join(Self::Product, scale.into_iter().chain(factors).collect()));
        }
        if dim.offset() != 0 || terms.is_empty() {
            terms.push(Self::Constant(dim.offset()));
        }
        Self::join(Self::Sum, terms)
    }

    fn join(all: fn(Vec<Self>) -> Self, mut parts: Vec<Self>) -> Self {
        if parts.len() == 1 { parts.remove(0) } else { all(parts) }
    }

    /// Whether `test` holds of every slot that it reads.
    pub fn reads_only(&self, test: &impl Fn(Slot) -> bool) -> bool {
        match self {
            Self::Constant(_) => true,
            Self::Slot(slot) => test(*slot),
            Self::Sum(all) | Self::Product(all) => all.iter().all(|x| x.reads_only(test)),
            Self::Apply(_, sides) => sides.iter().all(|x| x.reads_only(test)),
        }
    }

    /// The value, saturating on overflow.
    #[inline]
    pub fn evaluate(&self, slots: &[i64]) -> i64 {
        match self {
            Self::Constant(constant) => *constant,
            Self::Slot(slot) => slots[slot.index()],
            _ => self.evaluate_variable(slots),
        }
    }

    fn evaluate_variable(&self, slots: &[i64]) -> i64 {
        match self {
            Self::Constant(constant) => *constant,
            Self::Slot(slot) => slots[slot.index()],
            Self::Sum(all) => all.iter().fold(0, |sum, x| sum.saturating_add(x.evaluate(slots))),
            Self::Product(all) => {
                all.iter().fold(1, |so_far, x| so_far.saturating_mul(x.evaluate(slots)))
            }
            Self::Apply(operator, sides) => {
                operator.evaluate(sides[0].evaluate(slots), sides[1].evaluate(slots))
            }
        }
    }

    /// The value as a size. Checks keep sizes from being negative.
    #[inline]
    pub fn size(&self, slots: &[i64]) -> usize {
        self.evaluate(slots).max(0) as usize
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = |parts: &[Self]| parts.iter().map(Self::to_string).collect::<Vec<_>>();
        match self {
            Self::Constant(constant) => write!(f, "{constant}"),
            Self::Slot(slot) => write!(f, "{slot}"),
            Self::Sum(terms) => write!(f, "({})", all(terms).join(" + ")),
            Self::Product(factors) => f.write_str(&all(factors).join(" * ")),
            Self::Apply(operator, sides) => {
                write!(f, "{}({}, {})", format!("{operator:?}").to_lowercase(), sides[0], sides[1])
            }
        }
    }
}
