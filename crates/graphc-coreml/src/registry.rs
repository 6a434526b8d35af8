//! The table of operators.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use graphc_ir::import::Attributes;
use graphc_ir::{Builder, Result, Value};

use crate::import::Node;
use crate::ops::FAMILIES;

type Text = &'static str;
type Function<Results> = fn(&mut Builder, &Node) -> Result<Results>;

/// A MIL operator that graphc supports.
#[derive(Clone, Copy)]
pub(crate) struct Operator {
    pub name: Text,
    pub parameters: Attributes,
    pub build: Build,
    /// Whether the function gets `f16` operands as `f32`. The constants that it makes then have
    /// `f32`'s range and digits.
    pub widens: bool,
}

/// The function that adds an operator's nodes.
#[derive(Clone, Copy)]
pub(crate) enum Build {
    One(Function<Value>),
    Many(Function<Vec<Value>>),
}

/// An operator that gives one tensor, and gets its operands as they are.
pub(crate) const fn one(name: Text, parameters: Text, build: Function<Value>) -> Operator {
    Operator { name, parameters: Attributes(parameters), build: Build::One(build), widens: false }
}

/// An operator that gives one tensor, and [computes in `f32`](Operator::widens).
pub(crate) const fn widening(name: Text, parameters: Text, build: Function<Value>) -> Operator {
    one(name, parameters, build).widened()
}

/// An operator that gives any number of tensors.
pub(crate) const fn many(name: Text, parameters: Text, build: Function<Vec<Value>>) -> Operator {
    Operator { name, parameters: Attributes(parameters), build: Build::Many(build), widens: false }
}

impl Operator {
    pub const fn widened(self) -> Self {
        Self { widens: true, ..self }
    }
}

pub(crate) static BY_NAME: LazyLock<BTreeMap<Text, &Operator>> = LazyLock::new(|| {
    FAMILIES.iter().copied().flatten().map(|operator| (operator.name, operator)).collect()
});

/// Every supported operator and its parameters, by name.
pub fn operators() -> impl Iterator<Item = (Text, Vec<Text>)> {
    BY_NAME.values().map(|operator| (operator.name, operator.parameters.names().collect()))
}
