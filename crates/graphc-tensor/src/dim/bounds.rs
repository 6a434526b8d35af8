//! What can be proved about an expression's value, and the minima and maxima that follow.

use super::{Atom, Dim, Operator, Symbol, Term};

/// How many atoms one proof may replace by their limits. An index has one for each axis.
const PROOF_STEPS: usize = 24;

/// A proof looks behind the name of an expression of up to this many terms, and no further, so that
/// it takes constant time.
const MAX_OPENED_TERMS: usize = 32;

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
            || (other - self).is_proved_not_negative()
    }

    fn is_proved_not_negative(&self) -> bool {
        let opened = |leaf: &Symbol| {
            leaf.definition().filter(|dim| dim.terms().len() <= MAX_OPENED_TERMS).cloned()
        };
        let is_proved = |dim: &Dim| dim.is_never_negative(&mut { PROOF_STEPS });
        // A name within a minimum or a maximum stays, since building that again takes proofs too.
        let open = |atom: &Atom| if let Atom::Symbol(leaf) = atom { opened(leaf) } else { None };
        !self.is_typically_negative()
            && (is_proved(self) || self.replace_atoms(open).is_some_and(|dim| is_proved(&dim)))
    }

    /// Whether the value for tuning is a counterexample, which is quicker to find than a proof fails.
    /// A loop index at that value may be past its extent.
    fn is_typically_negative(&self) -> bool {
        !self.has_index() && self.typical().is_some_and(|value| value < 0)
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
            (a, b) if (&b - &a).is_never_negative_by_cases() => (a, b),
            (a, b) if (&a - &b).is_never_negative_by_cases() => (b, a),
            (a, b) => {
                let flat = a
                    .without_inner_limit(operator, &b)
                    .or_else(|| b.without_inner_limit(operator, &a));
                let (a, b) = if a < b { (b, a) } else { (a, b) };
                return flat.unwrap_or_else(|| Atom::Apply(operator, a, b).into());
            }
        };
        if operator == Operator::Min { small } else { large }
    }

    /// `max(x - 3, 0)` for `max(max(x, 0) - 3, 0)` and its like, which one crop after another gives.
    fn without_inner_limit(&self, operator: Operator, limit: &Dim) -> Option<Dim> {
        let Atom::Apply(inner, x, inner_limit) = self.as_atom()? else { return None };
        let (outer, shifted) =
            (limit.as_constant()?, inner_limit.as_constant()?.checked_add(self.constant)?);
        (*inner == operator && operator.evaluate(shifted, outer) == outer)
            .then(|| (x + self.constant).extreme(operator, limit.clone()))
    }

    /// Turns a minimum and a maximum that add up to their operands into those, as the two parts
    /// `min(n, 3) + max(n - 3, 0)` of an axis into `n`.
    #[doc(hidden)]
    pub fn rejoined(&self) -> Dim {
        let extremes = |wanted: Operator| {
            self.terms().iter().filter_map(move |term| match &term.factors[..] {
                [Atom::Apply(operator, a, b)] if *operator == wanted => Some((term, a, b)),
                _ => None,
            })
        };
        for (least, a, b) in extremes(Operator::Min) {
            for (most, c, d) in
                extremes(Operator::Max).filter(|x| x.0.coefficient == least.coefficient)
            {
                // If `c` and `d` are `a` and `b` shifted alike, one of each pair is in the sum.
                if let Some((_, d)) = [(c, d), (d, c)].into_iter().find(|&(c, d)| c - a == d - b) {
                    return self - least.clone() - most.clone() + (a + d) * least.coefficient;
                }
            }
        }
        self.clone()
    }

    /// Proves `n - max(n - 3, 0) >= 0` and its like, with each operand in the place of the first
    /// maximum that is subtracted or minimum that is added.
    fn is_never_negative_by_cases(&self) -> bool {
        let cases = self.terms().iter().find_map(|term| {
            let lowering = if term.coefficient < 0 { Operator::Max } else { Operator::Min };
            match &term.factors[..] {
                [Atom::Apply(operator, a, b)] if *operator == lowering => Some((term, [a, b])),
                _ => None,
            }
        });
        cases.is_some_and(|(term, operands)| {
            let others = self - term.clone();
            let holds = |x: &Dim| (&others + x * term.coefficient).is_proved_not_negative();
            operands.into_iter().all(holds)
        })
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
