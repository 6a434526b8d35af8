//! How expressions are written: as text, and through serde.

use std::fmt::{self, Debug, Display};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Atom, Dim, Operator, Symbol, Term};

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
    Sum(Vec<Dim>),
    Product(Vec<Dim>),
    Div(Dim, Dim),
    Mod(Dim, Dim),
    Min(Dim, Dim),
    Max(Dim, Dim),
}

impl DimForm {
    fn of(dim: &Dim) -> Self {
        let compound = match (dim.terms(), dim.constant) {
            ([], constant) => return Self::Constant(constant),
            ([Term { factors, coefficient: 1 }], 0) if factors.len() == 1 => {
                match factors[0].clone() {
                    Atom::Symbol(symbol) => return Self::Symbol(symbol),
                    Atom::Apply(Operator::Div, a, b) => Compound::Div(a, b),
                    Atom::Apply(Operator::Mod, a, b) => Compound::Mod(a, b),
                    Atom::Apply(Operator::Min, a, b) => Compound::Min(a, b),
                    Atom::Apply(Operator::Max, a, b) => Compound::Max(a, b),
                }
            }
            ([Term { factors, coefficient }], 0) => {
                let scale = (*coefficient != 1).then_some(Dim::from(*coefficient));
                Compound::Product(
                    scale.into_iter().chain(factors.iter().cloned().map(Dim::from)).collect(),
                )
            }
            (terms, constant) => {
                let offset = (constant != 0).then_some(Dim::from(constant));
                Compound::Sum(terms.iter().cloned().map(Dim::from).chain(offset).collect())
            }
        };
        Self::Compound(compound)
    }
}

impl Serialize for Dim {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        DimForm::of(self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Dim {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match DimForm::deserialize(deserializer)? {
            DimForm::Constant(constant) => constant.into(),
            DimForm::Symbol(symbol) => symbol.into(),
            DimForm::Compound(Compound::Sum(terms)) => terms.into_iter().sum(),
            DimForm::Compound(Compound::Product(factors)) => bounded_product(factors)?,
            DimForm::Compound(Compound::Div(a, b)) => a / b,
            DimForm::Compound(Compound::Mod(a, b)) => a % b,
            DimForm::Compound(Compound::Min(a, b)) => a.lesser(b),
            DimForm::Compound(Compound::Max(a, b)) => a.greater(b),
        })
    }
}

/// The most atoms in a product that is read. Each factor that is a sum multiplies them.
const MAX_PRODUCT_ATOMS: usize = 512;

fn bounded_product<E: serde::de::Error>(factors: Vec<Dim>) -> Result<Dim, E> {
    let fits = |dim: &Dim| dim.complexity() <= MAX_PRODUCT_ATOMS;
    let times = |product: Dim, factor: Dim| fits(&factor).then(|| product * factor).filter(fits);
    factors.into_iter().try_fold(Dim::ONE, times).ok_or_else(|| {
        E::custom(format!("a size is past the limit of {MAX_PRODUCT_ATOMS} factors"))
    })
}
