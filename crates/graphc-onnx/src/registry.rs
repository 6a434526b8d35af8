//! The table of operators.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use graphc_ir::import::Attributes;
use graphc_ir::{Builder, Result, Value};

use crate::import::{Item, Node};
use crate::ops::FAMILIES;
use crate::proto::{AttributeProto, AttributeType};

/// An ONNX operator that graphc supports.
#[derive(Clone, Copy, Debug)]
pub struct Operator {
    domain: &'static str,
    name: &'static str,
    /// One that is supported only at its default lists that alone, and needs no reading.
    pub(crate) attributes: Attributes,
    pub(crate) build: Build,
}

type Function<Results> = fn(&mut Builder, &Node) -> Result<Results>;

/// The function that adds an operator's nodes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Build {
    One(Function<Value>),
    Widening(Function<Value>),
    Many(Function<Vec<Value>>),
    Items(Function<Vec<Item>>),
}

type Text = &'static str;

/// The domain of ONNX Runtime's own operators.
pub(crate) const MICROSOFT: Text = "com.microsoft";

/// The domain of trees, linear models and the preparation of their features.
pub(crate) const ML: Text = "ai.onnx.ml";

/// An operator that gives one tensor.
pub(crate) const fn one(name: Text, attributes: Text, build: Function<Value>) -> Operator {
    Operator { domain: "", name, attributes: Attributes(attributes), build: Build::One(build) }
}

/// An operator that gives one tensor, and whose function gets 16-bit floats as `f32`, so that the
/// constants that it makes have `f32`'s range and digits.
pub(crate) const fn widening(name: Text, attributes: Text, build: Function<Value>) -> Operator {
    Operator { domain: "", name, attributes: Attributes(attributes), build: Build::Widening(build) }
}

/// An operator that gives several tensors. It may leave out the last ones if nothing wants them.
pub(crate) const fn many(name: Text, attributes: Text, build: Function<Vec<Value>>) -> Operator {
    Operator { domain: "", name, attributes: Attributes(attributes), build: Build::Many(build) }
}

/// An operator whose results may be sequences or optionals.
pub(crate) const fn items(name: Text, attributes: Text, build: Function<Vec<Item>>) -> Operator {
    Operator { domain: "", name, attributes: Attributes(attributes), build: Build::Items(build) }
}

impl Operator {
    /// The operator in a domain other than ONNX's own.
    pub(crate) const fn of(self, domain: Text) -> Self {
        Self { domain, ..self }
    }

    /// The domain, which is empty for ONNX's own operators.
    pub fn domain(&self) -> &'static str {
        self.domain
    }

    /// The name within the domain.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The attributes that are supported, in any opset.
    pub fn attributes(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.attributes.names()
    }

    /// Whether the row allows one number alone for the attribute `name`, and `value` is that.
    pub(crate) fn is_fixed_at(&self, name: &str, value: &AttributeProto) -> bool {
        let is_number = value.kind == AttributeType::Int as i32;
        is_number
            && self.attributes.values_of(name).is_some_and(|values| values == [value.i.to_string()])
    }
}

/// The name, after the domain unless that is ONNX's own.
impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.domain {
            "" => f.pad(self.name),
            domain => f.pad(&format!("{domain}.{}", self.name)),
        }
    }
}

static BY_NAME: LazyLock<BTreeMap<(Text, Text), &Operator>> = LazyLock::new(|| {
    let all = FAMILIES.iter().copied().flatten();
    all.map(|operator| ((operator.domain, operator.name), operator)).collect()
});

/// Every supported operator, by domain and then by name.
pub fn operators() -> impl Iterator<Item = &'static Operator> {
    BY_NAME.values().copied()
}

pub(crate) fn find<'a>(domain: &'a str, name: &'a str) -> Option<&'a Operator> {
    let by_name: &BTreeMap<(&str, &str), &Operator> = &BY_NAME;
    by_name.get(&(domain, name)).copied()
}
