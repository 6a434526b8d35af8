//! The ring operations, and the operator syntax for all of them.

use std::iter::{Product, Sum};
use std::ops::{Add, Div, Mul, Neg, Rem, Sub};

use super::{Dim, Term};

impl Dim {
    fn plus(&self, other: &Dim) -> Dim {
        let constant = self.constant.saturating_add(other.constant);
        match (&self.terms, &other.terms) {
            (terms, None) | (None, terms) => Dim { terms: terms.clone(), constant },
            _ => Dim::from_terms([self.terms(), other.terms()].concat(), constant),
        }
    }

    fn minus(&self, other: &Dim) -> Dim {
        let constant = self.constant.saturating_sub(other.constant);
        Dim { constant, ..self.plus(&-other) }
    }

    fn times(&self, other: &Dim) -> Dim {
        if *other == 1 {
            return self.clone();
        }
        if *self == 1 {
            return other.clone();
        }
        let mut terms: Vec<Term> =
            self.scaled_terms(other.constant).chain(other.scaled_terms(self.constant)).collect();
        for left in self.terms() {
            terms.extend(other.terms().iter().map(|right| {
                let mut factors = [&left.factors[..], &right.factors[..]].concat();
                factors.sort_unstable();
                let coefficient = left.coefficient.saturating_mul(right.coefficient);
                Term { factors: factors.into(), coefficient }
            }));
        }
        Dim::from_terms(terms, self.constant.saturating_mul(other.constant))
    }

    fn scaled_terms(&self, scale: i64) -> impl Iterator<Item = Term> {
        self.terms().iter().filter(move |_| scale != 0).map(move |term| Term {
            factors: term.factors.clone(),
            coefficient: term.coefficient.saturating_mul(scale),
        })
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $implementation:ident,)*) => {$(
        impl<T: Into<Dim>> $operator<T> for &Dim {
            type Output = Dim;

            fn $method(self, other: T) -> Dim {
                self.$implementation(&other.into())
            }
        }

        impl<T: Into<Dim>> $operator<T> for Dim {
            type Output = Dim;

            fn $method(self, other: T) -> Dim {
                self.$implementation(&other.into())
            }
        }
    )*};
}

operators! {
    Add add plus,
    Sub sub minus,
    Mul mul times,
    Div div quotient,
    Rem rem remainder,
}

impl Neg for &Dim {
    type Output = Dim;

    fn neg(self) -> Dim {
        self.times(&Dim::constant(-1))
    }
}

impl Neg for Dim {
    type Output = Dim;

    fn neg(self) -> Dim {
        -&self
    }
}

impl<T: Into<Dim>> Sum<T> for Dim {
    fn sum<I: Iterator<Item = T>>(dims: I) -> Dim {
        let (mut terms, mut constant) = (Vec::new(), 0_i64);
        for dim in dims.map(Into::into) {
            terms.extend_from_slice(dim.terms());
            constant = constant.saturating_add(dim.constant);
        }
        Dim::from_terms(terms, constant)
    }
}

impl<T: Into<Dim>> Product<T> for Dim {
    fn product<I: Iterator<Item = T>>(dims: I) -> Dim {
        dims.fold(Dim::ONE, Mul::mul)
    }
}
