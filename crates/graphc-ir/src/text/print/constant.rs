//! Writes the elements of constants, so that they read back bit for bit.

use std::fmt::{self, Display, Formatter};

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use graphc_tensor::{Number, ScalarType};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{commas, names};
use crate::{Constant, Graph, Op};

/// The most elements that are written as numbers: about as many as a reader can take in.
const MAX_LITERAL_ELEMENTS: usize = 64;

/// Displays the right side of a constant's assignment.
pub struct Data<'a> {
    constant: &'a Constant,
    elides: bool,
}

impl<'a> Data<'a> {
    pub fn new(constant: &'a Constant, elides: bool) -> Self {
        Self { constant, elides }
    }

    pub fn whole(constant: &'a Constant) -> Self {
        Self::new(constant, false)
    }
}

impl Display for Data<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match literal(self.constant) {
            Some(literal) => f.write_str(&literal),
            None if self.elides && is_large(self.constant) => f.write_str("..."),
            None => {
                let data = Base64Display::new(self.constant.data(), &BASE64_STANDARD);
                write!(f, "base64(\"{data}\")")
            }
        }
    }
}

/// Whether the constant is one number that can stand in an expression.
pub fn is_plain_scalar(constant: &Constant) -> bool {
    constant.shape().rank() == 0 && literal(constant).is_some()
}

fn is_large(constant: &Constant) -> bool {
    constant.shape().count() > MAX_LITERAL_ELEMENTS
}

/// The elements as nested lists, if they are few and that says everything about them.
fn literal(constant: &Constant) -> Option<String> {
    let (ty, count) = (constant.scalar_type(), constant.shape().count());
    if count == 0 || is_large(constant) {
        return None;
    }
    let elements = (0..count).map(|index| element(ty, ty.read_bits(constant.data(), index)));
    let mut rows = elements.collect::<Option<Vec<_>>>()?;
    for &length in constant.shape().dimensions().iter().rev() {
        rows = rows.chunks(length).map(|row| format!("[{}]", commas(row.to_vec()))).collect();
    }
    rows.pop()
}

/// A short spelling of exactly this bit pattern. A NaN with a payload has none.
fn element(ty: ScalarType, pattern: u64) -> Option<String> {
    let reads_back = |number: &f64| ty.encode((*number).into()) == pattern;
    match ty.decode(pattern) {
        Number::Int(number) if ty == ScalarType::Bool => Some((number != 0).to_string()),
        Number::Int(number) => Some(number.to_string()),
        Number::Float(number) if number.is_nan() => {
            let spellings = [(f64::NAN, "nan"), (-f64::NAN, "-nan")];
            spellings.iter().find(|(nan, _)| reads_back(nan)).map(|(_, word)| (*word).into())
        }
        Number::Float(number) if number.fract() == 0.0 && number.abs() < 1e7 => {
            Some(format!("{number:?}"))
        }
        Number::Float(number) => {
            let rounded = (0..17).filter_map(|digits| format!("{number:.digits$e}").parse().ok());
            rounded.into_iter().find(reads_back).map(|number| format!("{number:?}"))
        }
    }
}

/// The large constants that several nodes hold. They are written once, at the top level.
#[derive(Default)]
pub struct SharedConstants<'a> {
    list: Vec<(String, &'a Constant)>,
    positions: FxHashMap<&'a Constant, usize>,
}

impl<'a> SharedConstants<'a> {
    pub fn of(functions: impl Iterator<Item = &'a Graph>) -> Self {
        let (mut large, mut taken) = (Vec::new(), FxHashSet::default());
        for graph in functions {
            collect_large(graph, &mut large);
            taken.extend(names::reserved(graph));
        }
        let mut free = (0..).map(|number| format!("shared{number}")).filter(|x| !taken.contains(x));
        let (mut shared, mut seen) = (Self::default(), FxHashSet::default());
        for constant in large {
            if !seen.insert(constant) && !shared.positions.contains_key(constant) {
                shared.positions.insert(constant, shared.list.len());
                shared.list.extend(free.next().map(|name| (name, constant)));
            }
        }
        shared
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Constant)> {
        self.list.iter().map(|(name, constant)| (&**name, *constant))
    }

    pub fn name(&self, constant: &Constant) -> Option<&str> {
        self.positions.get(constant).map(|&position| &*self.list[position].0)
    }
}

fn collect_large<'a>(graph: &'a Graph, large: &mut Vec<&'a Constant>) {
    for (_, node) in graph.nodes() {
        match &node.op {
            Op::Constant(constant) if is_large(constant) => large.push(constant),
            op => op.bodies().iter().for_each(|body| collect_large(body, large)),
        }
    }
}
