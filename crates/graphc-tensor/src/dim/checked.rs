//! Arithmetic for the sizes that a model asks for, which fails where plain arithmetic would
//! saturate or multiply out without end.

use super::{Atom, Dim, Operator, Term};

/// The most atoms in an expression, nested ones included. A product of sums multiplies them.
const MAX_FACTORS: usize = 4096;

/// How deep divisions, minima and maxima may nest. All that reads an expression recurses.
const MAX_DEPTH: usize = 256;

/// The limit that a size would pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Excess {
    /// It has too many symbols, divisions, minima and maxima, once it is multiplied out.
    #[error("a size is past the limit of {MAX_FACTORS} factors")]
    Factors,
    /// Its divisions, minima and maxima nest too deep.
    #[error("a size nests past the limit of {MAX_DEPTH} levels")]
    Depth,
    /// A number in it overflows.
    #[error("a size is past the limit of 64 bits")]
    Bits,
}

impl Excess {
    /// Each of them.
    pub const ALL: [Self; 3] = [Self::Factors, Self::Depth, Self::Bits];
}

/// Checks that the product of `dims` is small enough to work with, without working it out.
pub fn check_product<'a>(dims: impl IntoIterator<Item = &'a Dim> + Clone) -> Result<(), Excess> {
    if count_factors(dims.clone()) > MAX_FACTORS {
        return Err(Excess::Factors);
    }
    if dims.into_iter().any(|dim| dim.depth() > MAX_DEPTH) { Err(Excess::Depth) } else { Ok(()) }
}

/// The most atoms in the product of `dims`, once it is multiplied out.
pub(super) fn count_factors<'a>(dims: impl IntoIterator<Item = &'a Dim>) -> usize {
    let (mut summands, mut factors) = (1_usize, 0_usize);
    for dim in dims.into_iter().filter(|dim| dim.terms.is_some()) {
        let own_summands = dim.terms().len() + usize::from(dim.constant != 0);
        let added = dim.complexity().saturating_mul(summands);
        factors = factors.saturating_mul(own_summands).saturating_add(added);
        summands = summands.saturating_mul(own_summands);
    }
    factors
}

#[doc(hidden)]
impl Dim {
    pub fn checked_add(&self, other: &Dim) -> Result<Dim, Excess> {
        self.check_like_terms(other, i64::checked_add)?;
        (self + other).checked()
    }

    pub fn checked_sub(&self, other: &Dim) -> Result<Dim, Excess> {
        self.check_like_terms(other, |a, b| a.checked_add(b.checked_neg()?))?;
        (self - other).checked()
    }

    pub fn checked_mul(&self, other: &Dim) -> Result<Dim, Excess> {
        check_product([self, other])?;
        let ((up, down), (other_up, other_down)) = (self.weights(), other.weights());
        let sum = |a: i128, b, c: i128, d| a.saturating_mul(b).saturating_add(c.saturating_mul(d));
        let bounds = [sum(up, other_up, down, other_down), sum(up, other_down, down, other_up)];
        let fits = bounds.into_iter().all(|bound| i64::try_from(bound).is_ok());
        if fits || *self == 1 || *other == 1 { Ok(self * other) } else { Err(Excess::Bits) }
    }

    pub fn checked_apply(&self, operator: Operator, other: &Dim) -> Result<Dim, Excess> {
        if matches!(operator, Operator::Div | Operator::Mod) {
            // Simplifying may multiply the divisor by a part of the dividend.
            check_product([self, other])?;
        }
        operator.apply(self, other).checked()
    }

    fn checked(self) -> Result<Dim, Excess> {
        check_product([&self]).map(|()| self)
    }

    /// Checks that `combine` succeeds on each coefficient of `other` and the like one here.
    fn check_like_terms(
        &self,
        other: &Dim,
        combine: fn(i64, i64) -> Option<i64>,
    ) -> Result<(), Excess> {
        let own = |term: &Term| {
            let position = self.terms().binary_search_by(|own| own.factors.cmp(&term.factors));
            position.map_or(0, |position| self.terms()[position].coefficient)
        };
        let pairs = other.terms().iter().map(|term| (own(term), term.coefficient));
        let mut pairs = pairs.chain([(self.constant, other.constant)]);
        if pairs.all(|(a, b)| combine(a, b).is_some()) { Ok(()) } else { Err(Excess::Bits) }
    }

    /// The sums of the positive and of the negative coefficients, which bound those of a product.
    fn weights(&self) -> (i128, i128) {
        let all = self.terms().iter().map(|term| term.coefficient).chain([self.constant]);
        all.map(i128::from).fold((0, 0), |(up, down), x| (up + x.max(0), down + x.min(0)))
    }

    pub(super) fn depth(&self) -> usize {
        let atoms = self.terms().iter().flat_map(|term| term.factors.iter());
        let depths = atoms.map(|atom| match atom {
            Atom::Symbol(_) => 0,
            Atom::Apply(_, left, right) => 1 + left.depth().max(right.depth()),
        });
        depths.max().unwrap_or(0)
    }
}
