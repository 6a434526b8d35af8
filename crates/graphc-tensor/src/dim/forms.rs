//! How expressions are written: as text, and through serde.

use std::fmt::{self, Debug, Display};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Atom, Dim, Excess, Operator, Symbol, Term};

/// Displays items as `[a, b, c]`.
pub struct List<'a, T>(pub &'a [T]);

impl<T: Display> Display for List<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[")?;
        for (position, item) in self.0.iter().enumerate() {
            write!(f, "{}{item}", if position == 0 { "" } else { ", " })?;
        }
        f.write_str("]")
    }
}

/// Displays a name bare if it is an identifier, and otherwise in backticks, doubling its own.
pub struct Name<'a>(pub &'a str);

impl Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let starts_well = self.0.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        if starts_well && self.0.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            f.write_str(self.0)
        } else {
            write!(f, "`{}`", self.0.replace('`', "``"))
        }
    }
}

impl Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_index() {
            Some((id, _)) => write!(f, "i{id}"),
            None => Name(self.name()).fmt(f),
        }
    }
}

impl Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let alone = self.as_atom().is_some();
        for (position, term) in self.terms().iter().enumerate() {
            f.write_str(match (position, term.coefficient < 0) {
                (0, false) => "",
                (0, true) => "-",
                (_, false) => " + ",
                (_, true) => " - ",
            })?;
            if term.coefficient.unsigned_abs() != 1 {
                write!(f, "{} * ", term.coefficient.unsigned_abs())?;
            }
            for (position, atom) in term.factors.iter().enumerate() {
                f.write_str(if position == 0 { "" } else { " * " })?;
                write_atom(f, atom, alone)?;
            }
        }
        match self.constant {
            constant if self.terms.is_none() => write!(f, "{constant}"),
            0 => Ok(()),
            constant if constant < 0 => write!(f, " - {}", constant.unsigned_abs()),
            constant => write!(f, " + {constant}"),
        }
    }
}

fn write_atom(f: &mut fmt::Formatter<'_>, atom: &Atom, alone: bool) -> fmt::Result {
    let operand = |dim: &Dim| match dim.as_symbol().is_some() || dim.as_size().is_some() {
        true => dim.to_string(),
        false => format!("({dim})"),
    };
    let (open, close) = if alone { ("", "") } else { ("(", ")") };
    match atom {
        Atom::Symbol(symbol) => write!(f, "{symbol}"),
        Atom::Apply(Operator::Min, a, b) => write!(f, "min({a}, {b})"),
        Atom::Apply(Operator::Max, a, b) => write!(f, "max({a}, {b})"),
        Atom::Apply(Operator::Div, a, b) => {
            write!(f, "{open}{} / {}{close}", operand(a), operand(b))
        }
        Atom::Apply(Operator::Mod, a, b) => {
            write!(f, "{open}{} % {}{close}", operand(a), operand(b))
        }
    }
}

impl Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl Debug for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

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
}

impl DimForm {
    fn of(dim: &Dim) -> Self {
        let compound = match (dim.terms(), dim.constant) {
            ([], constant) => return Self::Constant(constant),
            ([Term { factors, coefficient: 1 }], 0) if factors.len() == 1 => {
                return Self::of_atom(&factors[0]);
            }
            ([Term { factors, coefficient }], 0) => {
                let scale = (*coefficient != 1).then_some(Self::Constant(*coefficient));
                Compound::Product(
                    scale.into_iter().chain(factors.iter().map(Self::of_atom)).collect(),
                )
            }
            (terms, constant) => {
                let offset = (constant != 0).then_some(Self::Constant(constant));
                let terms = terms.iter().map(|term| Self::of(&term.clone().into()));
                Compound::Sum(terms.chain(offset).collect())
            }
        };
        Self::Compound(compound)
    }

    fn of_atom(atom: &Atom) -> Self {
        let (operator, sides) = match atom {
            Atom::Symbol(symbol) => return Self::Symbol(symbol.clone()),
            Atom::Apply(operator, a, b) => (operator, [a, b].map(Self::of).into()),
        };
        Self::Compound(match operator {
            Operator::Div => Compound::Div(sides),
            Operator::Mod => Compound::Mod(sides),
            Operator::Min => Compound::Min(sides),
            Operator::Max => Compound::Max(sides),
        })
    }

    /// Apart from decoding, since serde drops the error of an untagged variant.
    fn value(&self) -> Result<Dim, Excess> {
        let apply = |operator, [a, b]: &[Self; 2]| a.value()?.checked_apply(operator, &b.value()?);
        match self {
            Self::Constant(constant) => Ok((*constant).into()),
            Self::Symbol(symbol) => Ok(symbol.into()),
            Self::Compound(Compound::Sum(terms)) => {
                terms.iter().try_fold(Dim::ZERO, |sum, term| sum.checked_add(&term.value()?))
            }
            Self::Compound(Compound::Product(factors)) => {
                factors.iter().try_fold(Dim::ONE, |so_far, x| so_far.checked_mul(&x.value()?))
            }
            Self::Compound(Compound::Div(sides)) => apply(Operator::Div, sides),
            Self::Compound(Compound::Mod(sides)) => apply(Operator::Mod, sides),
            Self::Compound(Compound::Min(sides)) => apply(Operator::Min, sides),
            Self::Compound(Compound::Max(sides)) => apply(Operator::Max, sides),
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
        DimForm::deserialize(deserializer)?.value().map_err(serde::de::Error::custom)
    }
}
