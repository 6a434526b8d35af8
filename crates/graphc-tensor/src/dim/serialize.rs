//! How expressions are written through serde.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Atom, Dim, Excess, Name, Operator, Symbol, Term};

/// A size whose divisions, minima and maxima nest deeper is written in parts. Each takes up to six
/// of the 127 levels that a reader of JSON allows.
const MOST_NESTED: usize = 8;

#[derive(Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a name, or {name, min, max}")]
enum SymbolForm {
    Name(String),
    Bounded { name: String, min: i64, max: i64 },
}

impl Serialize for Symbol {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (name, (min, max)) = (self.name().to_owned(), self.bounds());
        match *self == Symbol::new(&name) {
            true => SymbolForm::Name(name).serialize(serializer),
            false => SymbolForm::Bounded { name, min, max }.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Symbol {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match SymbolForm::deserialize(deserializer)? {
            SymbolForm::Name(name) => Ok(Symbol::new(&name)),
            SymbolForm::Bounded { name, min, max } if min <= max => {
                Ok(Symbol::bounded(&name, min, max))
            }
            SymbolForm::Bounded { name, min, max } => Err(serde::de::Error::custom(format!(
                "the bounds of {}, {min} to {max}, are empty",
                Name(&name)
            ))),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a dimension: a number, a name or an expression")]
enum DimForm {
    Constant(i64),
    Symbol(Symbol),
    Compound(Compound),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Compound {
    Sum(Vec<DimForm>),
    Product(Vec<DimForm>),
    Div(Box<[DimForm; 2]>),
    Mod(Box<[DimForm; 2]>),
    Min(Box<[DimForm; 2]>),
    Max(Box<[DimForm; 2]>),
    /// Stands for the last of them. Each may use the earlier ones.
    Parts(Vec<DimForm>),
    /// A position in the nearest list of parts.
    Part(usize),
    /// The same size under a name.
    Named(Box<DimForm>),
}

/// Why a form stands for no size.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Excess(#[from] Excess),
    #[error("a size uses part {0}, which is not among its earlier `parts`")]
    NoPart(usize),
    #[error("a size has an empty list of `parts`")]
    NoParts,
}

/// The parts of one size that have been written.
#[derive(Default)]
struct Parts {
    /// Whether each division, minimum and maximum is a part.
    takes_atoms: bool,
    forms: Vec<DimForm>,
    /// The position of each named size.
    named: FxHashMap<Symbol, usize>,
}

impl DimForm {
    fn of(dim: &Dim) -> Self {
        if dim.depth() <= MOST_NESTED && !dim.has_named_size() {
            return Self::of_sum(dim, &mut Parts::default());
        }
        let mut parts = Parts { takes_atoms: true, ..Parts::default() };
        for symbol in dim.dependencies(|_| false) {
            if let Some(definition) = symbol.definition() {
                let form = Compound::Named(Self::of_sum(definition, &mut parts).into());
                parts.named.insert(symbol.clone(), parts.forms.len());
                parts.forms.push(Self::Compound(form));
            }
        }
        let last = Self::of_sum(dim, &mut parts);
        parts.forms.push(last);
        Self::Compound(Compound::Parts(parts.forms))
    }

    fn of_sum(dim: &Dim, parts: &mut Parts) -> Self {
        let mut terms = Vec::new();
        for Term { factors, coefficient } in dim.terms() {
            let scale = (*coefficient != 1).then_some(Self::Constant(*coefficient));
            let factors = factors.iter().map(|atom| Self::of_atom(atom, parts));
            terms.push(Self::join(Compound::Product, scale.into_iter().chain(factors).collect()));
        }
        if dim.constant != 0 || terms.is_empty() {
            terms.push(Self::Constant(dim.constant));
        }
        Self::join(Compound::Sum, terms)
    }

    fn of_atom(atom: &Atom, parts: &mut Parts) -> Self {
        let (operator, sides) = match atom {
            Atom::Symbol(symbol) => {
                let part = parts.named.get(symbol).map(|&at| Self::Compound(Compound::Part(at)));
                return part.unwrap_or_else(|| Self::Symbol(symbol.clone()));
            }
            Atom::Apply(operator, a, b) => {
                (operator, Box::new([Self::of_sum(a, parts), Self::of_sum(b, parts)]))
            }
        };
        let form = Self::Compound(match operator {
            Operator::Div => Compound::Div(sides),
            Operator::Mod => Compound::Mod(sides),
            Operator::Min => Compound::Min(sides),
            Operator::Max => Compound::Max(sides),
        });
        if !parts.takes_atoms {
            return form;
        }
        parts.forms.push(form);
        Self::Compound(Compound::Part(parts.forms.len() - 1))
    }

    fn join(all: fn(Vec<Self>) -> Compound, mut forms: Vec<Self>) -> Self {
        if forms.len() == 1 { forms.remove(0) } else { Self::Compound(all(forms)) }
    }

    /// Apart from decoding, since serde drops the error of an untagged variant.
    fn value(&self, parts: &[Dim]) -> Result<Dim, Fault> {
        let compound = match self {
            Self::Constant(constant) => return Ok((*constant).into()),
            Self::Symbol(symbol) => return Ok(symbol.into()),
            Self::Compound(compound) => compound,
        };
        let apply = |operator, [a, b]: &[Self; 2]| {
            Ok(a.value(parts)?.checked_apply(operator, &b.value(parts)?)?)
        };
        let fold = |forms: &[Self], start, combine: fn(&Dim, &Dim) -> Result<Dim, Excess>| {
            forms.iter().try_fold(start, |so_far, x| Ok(combine(&so_far, &x.value(parts)?)?))
        };
        match compound {
            Compound::Sum(terms) => fold(terms, Dim::ZERO, Dim::checked_add),
            Compound::Product(factors) => fold(factors, Dim::ONE, Dim::checked_mul),
            Compound::Div(sides) => apply(Operator::Div, sides),
            Compound::Mod(sides) => apply(Operator::Mod, sides),
            Compound::Min(sides) => apply(Operator::Min, sides),
            Compound::Max(sides) => apply(Operator::Max, sides),
            Compound::Named(form) => Ok(form.value(parts)?.to_one_symbol()),
            Compound::Part(at) => parts.get(*at).cloned().ok_or(Fault::NoPart(*at)),
            Compound::Parts(forms) => {
                let mut own = Vec::new();
                for form in forms {
                    own.push(form.value(&own)?);
                }
                own.pop().ok_or(Fault::NoParts)
            }
        }
    }
}

impl Serialize for Dim {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        DimForm::of(self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Dim {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        DimForm::deserialize(deserializer)?.value(&[]).map_err(serde::de::Error::custom)
    }
}
