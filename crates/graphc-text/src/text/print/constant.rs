//! Writes the elements of constants, so that they read back bit for bit.

use std::fmt::{self, Display, Formatter};

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use graphc_ir::{Constant, Graph, Op};
use graphc_tensor::{Number, ScalarType};
use rustc_hash::{FxHashMap, FxHashSet};

use super::names;
use crate::literal::{self, is_large};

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
        match nested_lists(self.constant) {
            Some(literal) => f.write_str(&literal),
            None if self.elides && is_large(self.constant) => f.write_str("..."),
            None => match self.constant.data().read() {
                Ok(data) => {
                    write!(f, "base64(\"{}\")", Base64Display::new(&data, &BASE64_STANDARD))
                }
                // Displaying can't fail, so the text says why and doesn't parse.
                Err(cause) => write!(f, "<{cause}>"),
            },
        }
    }
}

/// Whether the constant is one number that can stand in an expression.
pub fn is_plain_scalar(constant: &Constant) -> bool {
    constant.shape().rank() == 0 && literal::numbers(constant).is_some()
}

/// The elements as nested lists, if they are few and that says everything about them.
fn nested_lists(constant: &Constant) -> Option<String> {
    let numbers = literal::numbers(constant).filter(|numbers| !numbers.is_empty())?;
    let mut rows: Vec<_> =
        numbers.into_iter().map(|x| element(constant.scalar_type(), x)).collect();
    for &length in constant.shape().dimensions().iter().rev() {
        rows = rows.chunks(length).map(|row| format!("[{}]", row.join(", "))).collect();
    }
    rows.pop()
}

fn element(ty: ScalarType, number: Number) -> String {
    match number {
        Number::Int(x) if ty == ScalarType::Bool => (x != 0).to_string(),
        Number::Int(x) => x.to_string(),
        Number::Float(x) if x.is_nan() => if x.is_sign_negative() { "-nan" } else { "nan" }.into(),
        Number::Float(x) => format!("{x:?}"),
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
