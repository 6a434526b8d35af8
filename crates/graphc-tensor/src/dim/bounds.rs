//! What can be proved about an expression's value, and the minima and maxima that follow.

use super::{Atom, Dim, Operator, Term};

/// How many atoms one proof may replace by their limits. An index has one for each axis.
const PROOF_STEPS: usize = 24;

impl Dim {
    /// A least and a greatest value. They may be wider than the true range.
    pub fn bounds(&self) -> (i64, i64) {
        let constant = i128::from(self.constant);
        let (least, most) = self.terms().iter().fold((constant, constant), |sum, term| {
            let (least, most) = term.bounds();
            (sum.0.saturating_add(least), sum.1.saturating_add(most))
        });
        let narrow = |bound: i128| bound.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        (narrow(least), narrow(most))
    }

    /// Whether `self <= other` is proved for all values of the symbols.
    pub fn is_at_most(&self, other: &Dim) -> bool {
        self.bounds().1 <= other.bounds().0 && self.bounds().1 < i64::MAX
            || (other - self).is_never_negative(&mut { PROOF_STEPS })
    }

    /// The minimum of the two.
    pub fn lesser(&self, other: impl Into<Dim>) -> Dim {
        self.extreme(Operator::Min, other.into())
    }

    /// The maximum of the two.
    pub fn greater(&self, other: impl Into<Dim>) -> Dim {
        self.extreme(Operator::Max, other.into())
    }

    fn extreme(&self, operator: Operator, other: Dim) -> Dim {
        let (small, large) = match (self.clone(), other) {
            (a, b) if a.is_at_most(&b) => (a, b),
            (a, b) if b.is_at_most(&a) => (b, a),
            (a, b) if a < b => return Atom::Apply(operator, b, a).into(),
            (a, b) => return Atom::Apply(operator, a, b).into(),
        };
        if operator == Operator::Min { small } else { large }
    }

    /// Where intervals are too coarse, replaces one atom by a symbolic limit that can only lower
    /// the value, and tries again.
    fn is_never_negative(&self, steps: &mut usize) -> bool {
        let (least, most) = self.bounds();
        if least >= 0 || most < 0 {
            return least >= 0;
        }
        for term in self.terms() {
            for atom in term.factors.iter() {
                let limits = atom.limits(term.coefficient < 0);
                if limits.is_empty() {
                    continue;
                }
                let scale = term.without(std::slice::from_ref(atom)).expect("it is a factor");
                let (low, high) = scale.bounds();
                if (low < 0 && high > 0) || (low < 0) != (term.coefficient < 0) {
                    continue;
                }
                let others = self - term.clone();
                for limit in limits {
                    if *steps == 0 {
                        return false;
                    }
                    *steps -= 1;
                    if (&others + &scale * limit).is_never_negative(steps) {
                        return true;
                    }
                }
            }
        }
        false
    }
}

impl Term {
    fn bounds(&self) -> (i128, i128) {
        let coefficient = i128::from(self.coefficient);
        self.factors.iter().fold((coefficient, coefficient), |(a, b), atom| {
            let (c, d) = atom.bounds();
            let corners = [(a, c), (a, d), (b, c), (b, d)].map(|(x, y)| x.saturating_mul(y.into()));
            corners.iter().fold((i128::MAX, i128::MIN), |(l, m), &x| (l.min(x), m.max(x)))
        })
    }
}

impl Atom {
    fn bounds(&self) -> (i64, i64) {
        let (operator, (a, b), (c, d)) = match self {
            Atom::Symbol(symbol) => return symbol.bounds(),
            Atom::Apply(operator, left, right) => (*operator, left.bounds(), right.bounds()),
        };
        let of = |left, right| operator.evaluate(left, right);
        match operator {
            Operator::Div => (of(a, c).min(of(a, d)), of(b, c).max(of(b, d))),
            Operator::Mod => (0, d.max(1) - 1),
            Operator::Min | Operator::Max => (of(a, c), of(b, d)),
        }
    }

    /// Expressions that the atom never exceeds if `upper`, and never falls under otherwise.
    fn limits(&self, upper: bool) -> Vec<Dim> {
        match (self, upper) {
            (Atom::Symbol(symbol), true) => match symbol.as_index() {
                Some((_, extent)) if extent.as_constant().is_none() => vec![extent - 1],
                _ => Vec::new(),
            },
            (Atom::Apply(Operator::Min, a, b), true)
            | (Atom::Apply(Operator::Max, a, b), false) => {
                vec![a.clone(), b.clone()]
            }
            (Atom::Apply(Operator::Mod, _, n), true) if n.as_constant().is_none() => vec![n - 1],
            (Atom::Apply(Operator::Div, x, _), true) if x.bounds().0 >= 0 => vec![x.clone()],
            _ => Vec::new(),
        }
    }
}
