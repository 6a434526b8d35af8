//! Division and remainder. These rules are what make a chain of reshapes cost nothing.
//!
//! The rules assume that a symbolic divisor is positive. One that is zero only divides the sizes
//! and indices of an empty array.

use super::{Atom, Dim, Operator, Term};

/// Divisions in a row become one up to this divisor, which is past every size and far from overflow.
const MAX_JOINT_DIVISOR: i64 = 1 << 32;

impl Dim {
    /// Division that rounds up.
    pub fn div_ceil(&self, divisor: impl Into<Dim>) -> Dim {
        let divisor = divisor.into();
        (self + &divisor - 1) / divisor
    }

    pub(super) fn quotient(&self, divisor: &Dim) -> Dim {
        let (whole, rest) = self.split_multiples(divisor);
        if rest.is_remainder_of(divisor) {
            return whole;
        }
        if let Some((step, coarse, _)) = rest.split_at_common_step(divisor) {
            return whole + coarse / (divisor / step);
        }
        let joins = |first: &Dim| {
            Dim::ONE.is_at_most(first) && (first * divisor).bounds().0 <= MAX_JOINT_DIVISOR
        };
        match rest.as_atom() {
            Some(Atom::Apply(Operator::Div, inner, first)) if joins(first) => {
                whole + (inner + first * rest.constant) / (first * divisor)
            }
            _ => whole + Atom::Apply(Operator::Div, rest, divisor.clone()),
        }
    }

    pub(super) fn remainder(&self, divisor: &Dim) -> Dim {
        let (_, rest) = self.split_multiples(divisor);
        if rest.is_remainder_of(divisor) {
            return rest;
        }
        match rest.split_at_common_step(divisor) {
            Some((step, coarse, fine)) => coarse % (divisor / step) * step + fine,
            None => Atom::Apply(Operator::Mod, rest, divisor.clone()).into(),
        }
    }

    /// Turns `n * (x / n) + x % n` back into `x` wherever that makes the expression simpler.
    #[doc(hidden)]
    pub fn recombined(&self) -> Dim {
        let expand = |atom: &Atom| match atom {
            Atom::Apply(Operator::Mod, x, n) => Some(x - n * (x / n)),
            _ => None,
        };
        let (mut best, mut current) = (self.clone(), self.clone());
        while let Some(expanded) = current.replace_atoms(expand) {
            if expanded.complexity() < best.complexity() {
                best = expanded.clone();
            }
            if expanded.complexity() > 2 * self.complexity() {
                break;
            }
            current = expanded;
        }
        best
    }

    fn is_remainder_of(&self, divisor: &Dim) -> bool {
        *self == 0 || (Dim::ZERO.is_at_most(self) && self.is_at_most(&(divisor - 1)))
    }

    /// `(whole, rest)` such that `self` is `whole * divisor + rest`.
    fn split_multiples(&self, divisor: &Dim) -> (Dim, Dim) {
        let Some(lead) = divisor.terms().iter().max_by_key(|term| term.factors.len()) else {
            let divisor = divisor.constant.max(1);
            let (multiples, rest) = self.partition(|term| term.coefficient % divisor == 0);
            let whole = multiples.terms().iter().map(|term| term.shrunk(divisor)).collect();
            return (
                Dim::from_terms(whole, rest.constant.div_euclid(divisor)),
                Dim { constant: rest.constant.rem_euclid(divisor), ..rest },
            );
        };
        let divisible = |term: &&Term| term.coefficient.checked_rem(lead.coefficient) == Some(0);
        let whole: Dim = (self.terms().iter().filter(divisible))
            .filter_map(|term| term.shrunk(lead.coefficient).without(&lead.factors))
            .sum();
        let rest = self - &whole * divisor;
        let size = |dim: &Dim| dim.terms().len() + usize::from(dim.constant != 0);
        if size(&rest) < size(self) { (whole, rest) } else { (Dim::ZERO, self.clone()) }
    }

    /// `(step, coarse, fine)` such that `self` is `step * coarse + fine`, `fine` is under `step`,
    /// and `step` is a proper factor of a constant divisor.
    fn split_at_common_step(&self, divisor: &Dim) -> Option<(i64, Dim, Dim)> {
        let divisor = divisor.as_constant().filter(|&divisor| divisor > 1)?;
        self.terms().iter().find_map(|term| {
            let step = greatest_common_divisor(divisor, term.coefficient.rem_euclid(divisor));
            if step == 1 {
                return None;
            }
            let (coarse, fine) = self.split_multiples(&step.into());
            fine.is_remainder_of(&step.into()).then_some((step, coarse, fine))
        })
    }
}

impl Term {
    pub(super) fn shrunk(&self, divisor: i64) -> Term {
        Term { factors: self.factors.clone(), coefficient: self.coefficient / divisor }
    }
}

pub(super) fn greatest_common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
