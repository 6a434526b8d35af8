//! Canonical integer expressions over symbols: the algebra of shapes and of index maps.
//!
//! A [`Dim`] is a polynomial whose variables are [`Atom`]s: symbols, and the divisions,
//! remainders, minima and maxima that would not simplify. Equal expressions are usually equal as
//! values too, so `==` proves equality, and `!=` proves nothing. Coefficients saturate. A long
//! expression can go by a name, which is a symbol too: see `named`.

mod arithmetic;
mod bounds;
mod checked;
mod display;
mod division;
mod named;
mod serialize;
mod symbol;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use rustc_hash::FxHashMap;

pub use checked::{Excess, check_product};
pub use display::{List, Name};
pub use named::{Substitution, compact_shape};
pub use symbol::{Symbol, TYPICAL_SIZE};

/// A size or an index: a whole number, or an expression over [`Symbol`]s.
///
/// ```
/// # use graphc_tensor::Dim;
/// let n = Dim::named("n");
/// assert_eq!((&n * 6 + 2) / 2, &n * 3 + 1);
/// assert_eq!(Dim::from(4).as_constant(), Some(4));
/// ```
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Dim {
    /// Sorted by factors, with no two alike and no zero coefficient. `None` when there are none.
    terms: Option<Arc<[Term]>>,
    constant: i64,
}

/// A product of atoms and a coefficient.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term {
    /// Sorted, and not empty.
    pub factors: Arc<[Atom]>,
    /// Not zero.
    pub coefficient: i64,
}

/// A factor that does not simplify further.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Atom {
    /// A variable.
    Symbol(Symbol),
    /// A function of two expressions.
    Apply(Operator, Dim, Dim),
}

/// The functions that are not polynomial.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub enum Operator {
    /// Division that rounds down. A divisor under 1 counts as 1.
    Div,
    /// What [`Operator::Div`] leaves, which is never negative.
    Mod,
    /// The smaller operand.
    Min,
    /// The larger operand.
    Max,
}

impl Operator {
    /// The function on numbers.
    pub fn evaluate(self, left: i64, right: i64) -> i64 {
        match self {
            Self::Div => left.div_euclid(right.max(1)),
            Self::Mod => left.rem_euclid(right.max(1)),
            Self::Min => left.min(right),
            Self::Max => left.max(right),
        }
    }

    /// The function on expressions, simplified.
    pub fn apply(self, left: &Dim, right: &Dim) -> Dim {
        match self {
            Self::Div => left / right,
            Self::Mod => left % right,
            Self::Min => left.lesser(right),
            Self::Max => left.greater(right),
        }
    }
}

impl Dim {
    /// The constant 0.
    pub const ZERO: Self = Self::constant(0);
    /// The constant 1.
    pub const ONE: Self = Self::constant(1);

    /// A whole number.
    pub const fn constant(constant: i64) -> Self {
        Self { terms: None, constant }
    }

    /// A size that is only known by name, as [`Symbol::new`] makes it.
    pub fn named(name: &str) -> Self {
        Symbol::new(name).into()
    }

    /// The value, if no symbol is involved.
    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_none().then_some(self.constant)
    }

    /// The value, if it is constant and not negative.
    pub fn as_size(&self) -> Option<usize> {
        self.as_constant()?.try_into().ok()
    }

    /// The symbol, if the expression is one and nothing more, and is no name for a longer one.
    pub fn as_symbol(&self) -> Option<&Symbol> {
        match self.as_atom()? {
            Atom::Symbol(symbol) if self.constant == 0 && symbol.definition().is_none() => {
                Some(symbol)
            }
            _ => None,
        }
    }

    /// The atom of an expression that is one atom plus a constant.
    fn as_atom(&self) -> Option<&Atom> {
        match self.terms() {
            [Term { factors, coefficient: 1 }] if factors.len() == 1 => Some(&factors[0]),
            _ => None,
        }
    }

    /// The terms that are added to [`Dim::offset`].
    #[doc(hidden)]
    pub fn terms(&self) -> &[Term] {
        self.terms.as_deref().unwrap_or_default()
    }

    /// The constant term.
    #[doc(hidden)]
    pub fn offset(&self) -> i64 {
        self.constant
    }

    /// Calls `visit` on every atom, nested ones included, inner before outer.
    #[doc(hidden)]
    pub fn for_each_atom(&self, visit: &mut impl FnMut(&Atom)) {
        for atom in self.terms().iter().flat_map(|term| term.factors.iter()) {
            if let Atom::Apply(_, left, right) = atom {
                left.for_each_atom(visit);
                right.for_each_atom(visit);
            }
            visit(atom);
        }
    }

    /// The symbols that the value depends on, each once.
    pub fn symbols(&self) -> Vec<Symbol> {
        let mut symbols =
            if self.has_named_size() { self.dependencies(|_| false) } else { self.leaves() };
        symbols.retain(|symbol| symbol.definition().is_none());
        symbols
    }

    /// Whether the value depends on `symbol`.
    pub fn mentions(&self, symbol: &Symbol) -> bool {
        self.terms().iter().any(|term| term.mentions(symbol))
    }

    /// The expression with each symbol for which `replacement` answers replaced, simplified.
    pub fn substitute(&self, replacement: &impl Fn(&Symbol) -> Option<Dim>) -> Dim {
        named::substitute(self, replacement, &mut FxHashMap::default())
    }

    /// Like [`Dim::substitute`] for the [leaves](Dim::leaves), without looking behind names.
    #[doc(hidden)]
    pub fn substitute_leaves(&self, replacement: &impl Fn(&Symbol) -> Option<Dim>) -> Dim {
        self.substituted(replacement).unwrap_or_else(|| self.clone())
    }

    /// `None` when nothing changes.
    fn substituted(&self, replacement: &impl Fn(&Symbol) -> Option<Dim>) -> Option<Dim> {
        let replace = |atom: &Atom| match atom {
            Atom::Symbol(symbol) => replacement(symbol),
            Atom::Apply(operator, left, right) => {
                match (left.substituted(replacement), right.substituted(replacement)) {
                    (None, None) => None,
                    (a, b) => Some(
                        operator.apply(a.as_ref().unwrap_or(left), b.as_ref().unwrap_or(right)),
                    ),
                }
            }
        };
        self.replace_atoms(replace)
    }

    /// Replaces top-level atoms; `None` when `replace` answers for none of them.
    fn replace_atoms(&self, replace: impl Fn(&Atom) -> Option<Dim>) -> Option<Dim> {
        let (mut terms, mut constant, mut changed) = (Vec::new(), self.constant, false);
        for term in self.terms() {
            let replaced: Vec<_> = term.factors.iter().map(&replace).collect();
            if replaced.iter().all(Option::is_none) {
                terms.push(term.clone());
                continue;
            }
            let factors = replaced.into_iter().zip(term.factors.iter());
            let product = factors.fold(Dim::from(term.coefficient), |product, (new, old)| {
                product * new.unwrap_or_else(|| old.clone().into())
            });
            terms.extend_from_slice(product.terms());
            constant = constant.saturating_add(product.constant);
            changed = true;
        }
        changed.then(|| Dim::from_terms(terms, constant))
    }

    /// The value for the symbols' values; `None` if one is missing or the arithmetic overflows.
    pub fn evaluate(&self, value_of: &impl Fn(&Symbol) -> Option<i64>) -> Option<i64> {
        self.evaluate_remembering(value_of, &mut FxHashMap::default())
    }

    /// The value for tuning, at which each symbol is as near to [`TYPICAL_SIZE`] as it can be.
    #[doc(hidden)]
    pub fn typical(&self) -> Option<i64> {
        self.evaluate_leaves(&Symbol::typical)
    }

    /// Like [`Dim::evaluate`] for the [leaves](Dim::leaves), without looking behind names.
    #[doc(hidden)]
    pub fn evaluate_leaves(&self, value_of: &impl Fn(&Symbol) -> Option<i64>) -> Option<i64> {
        self.terms().iter().try_fold(self.constant, |sum, term| {
            let product = term.factors.iter().try_fold(term.coefficient, |product, atom| {
                product.checked_mul(match atom {
                    Atom::Symbol(symbol) => value_of(symbol)?,
                    Atom::Apply(operator, left, right) => operator.evaluate(
                        left.evaluate_leaves(value_of)?,
                        right.evaluate_leaves(value_of)?,
                    ),
                })
            })?;
            sum.checked_add(product)
        })
    }

    /// How much the value grows when `symbol` grows by one, if that is the same everywhere.
    #[doc(hidden)]
    pub fn slope(&self, symbol: &Symbol) -> Option<Dim> {
        let mut slope = Dim::ZERO;
        for term in self.terms().iter().filter(|term| term.mentions(symbol)) {
            let rest = term.without(&[Atom::Symbol(symbol.clone())])?;
            if rest.mentions(symbol) {
                return None;
            }
            slope = slope + rest;
        }
        Some(slope)
    }

    /// The terms for which `belongs` holds, and the others with the constant.
    #[doc(hidden)]
    pub fn partition(&self, belongs: impl Fn(&Term) -> bool) -> (Dim, Dim) {
        let (chosen, others) = self.terms().iter().cloned().partition(belongs);
        (Dim::from_terms(chosen, 0), Dim::from_terms(others, self.constant))
    }

    /// The number of atoms, nested ones included: a measure of how complex the expression is.
    #[doc(hidden)]
    pub fn complexity(&self) -> usize {
        let mut count = 0;
        self.for_each_atom(&mut |_| count += 1);
        count
    }

    fn from_terms(mut terms: Vec<Term>, constant: i64) -> Self {
        terms.sort_unstable();
        terms.dedup_by(|next, kept| {
            let alike = next.factors == kept.factors;
            if alike {
                kept.coefficient = kept.coefficient.saturating_add(next.coefficient);
            }
            alike
        });
        terms.retain(|term| term.coefficient != 0);
        Self { terms: (!terms.is_empty()).then(|| terms.into()), constant }
    }
}

impl Term {
    /// Whether the term depends on `symbol`.
    pub fn mentions(&self, symbol: &Symbol) -> bool {
        self.factors.iter().any(|atom| match atom {
            Atom::Symbol(own) => {
                let hides = |dim: &Dim| dim.dependencies(|_| false).contains(symbol);
                own == symbol || symbol.as_index().is_none() && own.definition().is_some_and(hides)
            }
            Atom::Apply(_, left, right) => left.mentions(symbol) || right.mentions(symbol),
        })
    }

    /// The term with each of `atoms` taken out once, if it has them all.
    fn without(&self, atoms: &[Atom]) -> Option<Dim> {
        let mut factors = self.factors.to_vec();
        for atom in atoms {
            factors.remove(factors.iter().position(|factor| factor == atom)?);
        }
        Some(if factors.is_empty() {
            self.coefficient.into()
        } else {
            Term { factors: factors.into(), coefficient: self.coefficient }.into()
        })
    }
}

impl From<Term> for Dim {
    fn from(term: Term) -> Self {
        Self { terms: Some([term].into()), constant: 0 }
    }
}

impl From<Atom> for Dim {
    fn from(atom: Atom) -> Self {
        Term { factors: [atom].into(), coefficient: 1 }.into()
    }
}

impl From<Symbol> for Dim {
    fn from(symbol: Symbol) -> Self {
        match symbol.bounds() {
            (least, most) if least == most => least.into(),
            _ => Atom::Symbol(symbol).into(),
        }
    }
}

impl From<&Symbol> for Dim {
    fn from(symbol: &Symbol) -> Self {
        symbol.clone().into()
    }
}

impl From<&Dim> for Dim {
    fn from(dim: &Dim) -> Self {
        dim.clone()
    }
}

impl From<&str> for Dim {
    fn from(name: &str) -> Self {
        Self::named(name)
    }
}

impl From<i64> for Dim {
    fn from(constant: i64) -> Self {
        Self::constant(constant)
    }
}

impl From<i32> for Dim {
    fn from(constant: i32) -> Self {
        Self::constant(constant.into())
    }
}

impl From<usize> for Dim {
    fn from(size: usize) -> Self {
        Self::constant(size.try_into().unwrap_or(i64::MAX))
    }
}

impl From<&usize> for Dim {
    fn from(size: &usize) -> Self {
        (*size).into()
    }
}

impl PartialEq<i64> for Dim {
    fn eq(&self, constant: &i64) -> bool {
        self.as_constant() == Some(*constant)
    }
}
