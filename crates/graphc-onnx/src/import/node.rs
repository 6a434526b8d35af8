//! What an operator's function sees of its node.

use std::cell::Cell;
use std::rc::Rc;

use graphc_ir::{Builder, Error, MapFn, RandomStream, Result, Value};
use graphc_tensor::Dim;

use super::Scope;
use crate::proto::{AttributeProto, GraphProto, NodeProto, canonical_domain};
use crate::{Operator, registry};

/// What a name stands for. Sequences and optionals exist only during the import.
#[derive(Clone, Debug)]
pub(crate) enum Item {
    Tensor(Value),
    Sequence(Rc<[Value]>),
    /// A sequence whose elements are the first axis of a tensor, so that its length may be symbolic.
    Stacked(Value),
    /// An input that is left out, or an empty optional. A full optional is its content.
    Absent,
}

impl Item {
    pub fn tensors(items: &[Self]) -> Result<Vec<Value>> {
        items.iter().map(Self::tensor).collect()
    }

    pub fn tensor(&self) -> Result<Value> {
        match self {
            Self::Tensor(value) => Ok(*value),
            Self::Sequence(_) | Self::Stacked(_) => {
                Err(Error::unsupported("a sequence stands where a tensor must"))
            }
            Self::Absent => Err(Error::invalid("an empty optional stands where a tensor must")),
        }
    }
}

impl From<Value> for Item {
    fn from(value: Value) -> Self {
        Self::Tensor(value)
    }
}

/// One node, with its inputs looked up. An input or an attribute that the operator's function
/// never reads is an error, so that nothing in a model is ignored by accident.
pub(crate) struct Node<'a> {
    /// The version of the node's domain.
    pub opset: i64,
    pub(super) scope: &'a Scope<'a>,
    pub(super) origin: &'a str,
    pub(super) attributes: Vec<Tracked<(&'a str, &'a AttributeProto)>>,
    inputs: Vec<Tracked<Item>>,
    proto: &'a NodeProto,
}

/// Something that remembers whether it was read.
pub(super) struct Tracked<T> {
    pub content: T,
    pub is_read: Cell<bool>,
}

fn track<T>(all: Vec<T>) -> Vec<Tracked<T>> {
    all.into_iter().map(|content| Tracked { content, is_read: Cell::new(false) }).collect()
}

impl<'a> Node<'a> {
    pub(super) fn new(
        scope: &'a Scope<'a>,
        proto: &'a NodeProto,
        origin: &'a str,
        opset: i64,
        inputs: Vec<Item>,
        attributes: Vec<(&'a str, &'a AttributeProto)>,
    ) -> Self {
        Self { opset, scope, origin, attributes: track(attributes), inputs: track(inputs), proto }
    }

    /// The input at this position, of any kind.
    pub fn item(&self, position: usize) -> Item {
        self.inputs.get(position).map_or(Item::Absent, |input| {
            input.is_read.set(true);
            input.content.clone()
        })
    }

    /// The inputs from this position on.
    pub fn items_from(&self, first: usize) -> Vec<Item> {
        (first..self.inputs.len()).map(|position| self.item(position)).collect()
    }

    /// A tensor that may be left out.
    pub fn optional(&self, position: usize) -> Result<Option<Value>> {
        match self.item(position) {
            Item::Absent => Ok(None),
            item => item.tensor().map(Some),
        }
    }

    /// A tensor that must be there.
    pub fn input(&self, position: usize) -> Result<Value> {
        let missing = || Error::invalid(format!("input {position} is missing"));
        self.optional(position)?.ok_or_else(missing)
    }

    /// The first `COUNT` inputs.
    pub fn first<const COUNT: usize>(&self) -> Result<[Value; COUNT]> {
        let mut values = [self.input(0)?; COUNT];
        for (position, value) in values.iter_mut().enumerate() {
            *value = self.input(position)?;
        }
        Ok(values)
    }

    /// All inputs, of which there is at least one.
    pub fn inputs(&self) -> Result<Vec<Value>> {
        (0..self.inputs.len().max(1)).map(|position| self.input(position)).collect()
    }

    /// A function of each element of the inputs.
    pub fn map(&self, b: &mut Builder, function: MapFn) -> Result<Value> {
        b.map(function, &self.inputs()?)
    }

    /// The number of outputs, unnamed ones included.
    pub fn output_count(&self) -> usize {
        self.proto.output.len()
    }

    /// Whether an output at this position or a later one has a name.
    pub fn wants(&self, position: usize) -> bool {
        self.proto.output.iter().skip(position).any(|name| !name.is_empty())
    }

    /// Whether the output at this position is a state, to which the node may guess that it appends.
    pub fn may_append(&self, position: usize) -> bool {
        let growing = &self.scope.import.specialization.growing;
        let is_outermost =
            self.scope.import.model.graph.node.as_ptr_range().contains(&&raw const *self.proto);
        is_outermost && self.proto.output.get(position).is_some_and(|name| growing.contains(name))
    }

    /// Adds the nodes of one of this node's subgraphs, and returns its outputs. A loop says
    /// which iteration this is.
    pub fn inline(
        &self,
        b: &mut Builder,
        graph: &GraphProto,
        given: &[Item],
        iteration: Option<&Dim>,
    ) -> Result<Vec<Item>> {
        let results = self.scope.inline(b, graph, given, iteration);
        b.set_origin(self.origin);
        results
    }

    /// What the node draws from, if it has no seed.
    pub fn random_stream(&self) -> RandomStream {
        self.scope.random_stream()
    }

    /// Whether the row of the node's operator has this attribute, and not this value of it.
    pub(super) fn row_omits(&self, attribute: &str, value: &str) -> bool {
        self.row().is_some_and(|row| {
            row.attributes.values_of(attribute).is_some_and(|values| !values.contains(&value))
        })
    }

    fn row(&self) -> Option<&Operator> {
        registry::find(canonical_domain(&self.proto.domain), &self.proto.op_type)
    }

    pub(super) fn check_all_read(&self) -> Result<()> {
        let is_unread = |attribute: &&Tracked<(&str, &AttributeProto)>| {
            let (name, value) = attribute.content;
            !attribute.is_read.get() && !self.row().is_some_and(|row| row.is_fixed_at(name, value))
        };
        let ignored =
            |input: &Tracked<Item>| !input.is_read.get() && !matches!(input.content, Item::Absent);
        let unread = if let Some(position) = self.inputs.iter().position(ignored) {
            format!("input {position}")
        } else if let Some(attribute) = self.attributes.iter().find(is_unread) {
            format!("the attribute `{}`", attribute.content.0)
        } else {
            return Ok(());
        };
        Err(Error::unsupported(format!("{unread} is not supported here, at opset {}", self.opset)))
    }
}
