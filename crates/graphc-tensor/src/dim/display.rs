//! How expressions are written as text.

use std::fmt::{self, Debug, Display};

use super::{Atom, Dim, Operator, Symbol};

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
