//! An ML Program, in Core ML's Model Intermediate Language (MIL).

use std::collections::BTreeMap;

use graphc_tensor::file::protobuf::{self, Payload};
use prost::Message;

use super::Skipped;

#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "protobuf")]
pub(crate) struct Program {
    #[prost(btree_map = "string, message", tag = "2")]
    pub functions: BTreeMap<String, Function>,
    #[prost(btree_map = "string, message", tag = "4")]
    pub attributes: BTreeMap<String, Skipped>,
}

#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "protobuf")]
pub(crate) struct Function {
    #[prost(message, repeated, tag = "1")]
    pub inputs: Vec<NamedType>,
    #[prost(string, tag = "2")]
    pub opset: String,
    /// The body for each opset.
    #[prost(btree_map = "string, message", tag = "3")]
    pub blocks: BTreeMap<String, Block>,
    #[prost(btree_map = "string, message", tag = "4")]
    pub attributes: BTreeMap<String, Skipped>,
}

#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "protobuf")]
pub(crate) struct Block {
    #[prost(message, repeated, tag = "1")]
    pub inputs: Vec<NamedType>,
    #[prost(string, repeated, tag = "2")]
    pub outputs: Vec<String>,
    #[prost(message, repeated, tag = "3")]
    pub operations: Vec<Operation>,
    #[prost(btree_map = "string, message", tag = "4")]
    pub attributes: BTreeMap<String, Skipped>,
}

#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "protobuf")]
pub(crate) struct Operation {
    #[prost(string, tag = "1")]
    pub operator: String,
    #[prost(btree_map = "string, message", tag = "2")]
    pub inputs: BTreeMap<String, Argument>,
    #[prost(message, repeated, tag = "3")]
    pub outputs: Vec<NamedType>,
    #[prost(message, repeated, tag = "4")]
    pub blocks: Vec<Block>,
    #[prost(btree_map = "string, message", tag = "5")]
    pub attributes: BTreeMap<String, Literal>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Argument {
    #[prost(message, repeated, tag = "1")]
    pub bindings: Vec<Binding>,
}

/// A literal, or else a name.
#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "protobuf")]
pub(crate) struct Binding {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, boxed, tag = "2")]
    pub literal: Option<Box<Literal>>,
}

#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "protobuf")]
pub(crate) struct NamedType {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, required, tag = "2")]
    pub r#type: ValueType,
}

/// One of these is set, or none for a list or a tuple.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct ValueType {
    #[prost(message, optional, tag = "1")]
    pub tensor: Option<TensorType>,
    #[prost(message, optional, tag = "4")]
    pub dictionary: Option<Skipped>,
    #[prost(message, optional, boxed, tag = "5")]
    pub state: Option<Box<StateType>>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StateType {
    #[prost(message, required, tag = "1")]
    pub wrapped: ValueType,
}

#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "protobuf")]
pub(crate) struct TensorType {
    #[prost(int32, tag = "1")]
    pub data_type: i32,
    #[prost(int64, tag = "2")]
    pub rank: i64,
    #[prost(message, repeated, tag = "3")]
    pub dimensions: Vec<Dimension>,
    #[prost(btree_map = "string, message", tag = "4")]
    pub attributes: BTreeMap<String, Skipped>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Dimension {
    #[prost(message, optional, tag = "1")]
    pub constant: Option<ConstantDimension>,
    #[prost(message, optional, tag = "2")]
    pub unknown: Option<UnknownDimension>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ConstantDimension {
    #[prost(uint64, tag = "1")]
    pub size: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct UnknownDimension {
    /// Whether it stands for any number of axes.
    #[prost(bool, tag = "1")]
    pub variadic: bool,
}

/// What MIL calls a `Value`.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Literal {
    #[prost(message, required, tag = "2")]
    pub r#type: ValueType,
    #[prost(message, optional, tag = "3")]
    pub immediate: Option<Immediate>,
    #[prost(message, optional, tag = "5")]
    pub in_file: Option<InFile>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Immediate {
    #[prost(message, optional, boxed, tag = "1")]
    pub tensor: Option<Box<Elements>>,
    #[prost(message, optional, tag = "3")]
    pub list: Option<Literals>,
}

#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "protobuf")]
pub(crate) struct InFile {
    #[prost(string, tag = "1")]
    pub name: String,
    /// Where the array's header lies.
    #[prost(uint64, tag = "2")]
    pub offset: u64,
}

/// One of these holds the elements.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Elements {
    #[prost(message, required, tag = "1")]
    pub floats: Floats,
    #[prost(message, required, tag = "2")]
    pub ints: Integers,
    #[prost(message, required, tag = "3")]
    pub bools: Integers,
    #[prost(message, required, tag = "4")]
    pub strings: Strings,
    #[prost(message, required, tag = "5")]
    pub long_ints: Integers,
    #[prost(message, optional, tag = "7")]
    pub bytes: Option<Packed>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Floats {
    #[prost(float, repeated, tag = "1")]
    pub values: Vec<f32>,
}

/// Protobuf writes `bool`, `int32` and `int64` alike.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Integers {
    #[prost(int64, repeated, tag = "1")]
    pub values: Vec<i64>,
}

#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "protobuf")]
pub(crate) struct Strings {
    #[prost(string, repeated, tag = "1")]
    pub values: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "protobuf")]
pub(crate) struct Packed {
    #[prost(bytes = "bytes", tag = "1")]
    pub values: Payload,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Literals {
    #[prost(message, repeated, tag = "1")]
    pub values: Vec<Literal>,
}

/// Where an operand comes from.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Name(&'a str),
    Literal(&'a Literal),
}

impl Function {
    pub fn body(&self) -> Option<&Block> {
        self.blocks.get(&self.opset)
    }

    /// The number in an opset's name, such as 8 for `CoreML8`.
    pub fn opset_number(&self) -> Option<u32> {
        self.opset.strip_prefix("CoreML")?.parse().ok()
    }

    /// Every operation of the body, those of inner blocks too.
    pub fn operations(&self) -> Vec<&Operation> {
        let (mut pending, mut operations) = (Vec::from_iter(self.body()), Vec::new());
        while let Some(block) = pending.pop() {
            operations.extend(&block.operations);
            pending.extend(block.operations.iter().flat_map(|operation| &operation.blocks));
        }
        operations
    }
}

impl Operation {
    /// The inputs and the attributes alike, since opsets move operands from one to the other. The
    /// attribute `name` is only a label.
    pub fn parameters(&self) -> impl Iterator<Item = (&str, Vec<Source<'_>>)> {
        let inputs = self.inputs.iter();
        let inputs = inputs
            .map(|(name, input)| (&**name, input.bindings.iter().map(Binding::source).collect()));
        let attributes = self.attributes.iter().filter(|(name, _)| *name != "name");
        inputs.chain(attributes.map(|(name, literal)| (&**name, vec![Source::Literal(literal)])))
    }

    /// The name and the content of a constant that is a string.
    pub fn named_text(&self) -> Option<(&str, &str)> {
        let text = self.attributes.get("val").filter(|_| self.operator == "const")?.text()?;
        Some((&self.outputs.first()?.name, text))
    }

    /// How messages refer to it.
    pub fn origin(&self) -> String {
        let result = self.outputs.first().map(|output| &*output.name);
        match result.or_else(|| self.attributes.get("name")?.text()) {
            Some(name) => format!("{} `{name}`", self.operator),
            None => self.operator.clone(),
        }
    }
}

impl Binding {
    fn source(&self) -> Source<'_> {
        self.literal.as_deref().map_or(Source::Name(&self.name), Source::Literal)
    }
}

impl ValueType {
    /// The type of a tensor, or of the tensor in a state.
    pub fn content(&self) -> Option<&TensorType> {
        self.state.as_ref().map_or(self, |state| &state.wrapped).tensor.as_ref()
    }
}

impl TensorType {
    /// The size of each axis that has a fixed one, unless even the rank is open.
    pub fn sizes(&self) -> Option<Vec<Option<usize>>> {
        let size = |dimension: &Dimension| match &dimension.unknown {
            Some(unknown) if unknown.variadic => None,
            _ => Some(dimension.constant.as_ref().map(|constant| constant.size as usize)),
        };
        self.dimensions.iter().map(size).collect::<Option<_>>().filter(|_| self.rank >= 0)
    }
}

impl Literal {
    pub fn elements(&self) -> Option<&Elements> {
        self.immediate.as_ref()?.tensor.as_deref()
    }

    /// The content, if it is one string.
    pub fn text(&self) -> Option<&str> {
        match &self.elements()?.strings.values[..] {
            [only] => Some(only),
            _ => None,
        }
    }
}
