//! The JSON form's schema. It is apart from the IR's own types, so that they can change.
//!
//! `N` is a node as raw JSON. So each node is written on a line of its own, and is read by itself,
//! which lets an error name it.

use std::collections::BTreeMap;

use graphc_ir::{Combine, Relation, Routine};
use graphc_tensor::{Dim, Layout, ScalarType, Symbol};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// Derives both directions, and refuses unknown fields.
macro_rules! schema {
    ($($item:item)*) => {$(
        #[derive(Serialize, Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "snake_case")]
        $item
    )*};
}

schema! {
    pub struct Module<N> {
        pub version: u64,
        pub functions: Vec<Function<N>>,
        /// The arrays that [`Op::Shared`] refers to.
        #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
        pub constants: Vec<N>,
    }

    pub struct Function<N> {
        pub name: String,
        pub inputs: Vec<N>,
        #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
        pub sizes: Vec<N>,
        pub nodes: Vec<N>,
        pub outputs: Vec<Output>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub requirements: Vec<Requirement>,
        /// The values that a caller may ask for, by the names that it uses.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        pub names: BTreeMap<String, String>,
    }

    /// A branch or a loop's body, whose nodes may read any earlier value outside it.
    pub struct Body<N> {
        /// A loop's carried values.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub inputs: Vec<Input>,
        pub nodes: Vec<N>,
        pub outputs: Vec<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub requirements: Vec<Requirement>,
    }

    pub struct Input {
        pub name: String,
        pub scalar_type: ScalarType,
        pub shape: Vec<Dim>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub layout: Option<Layout>,
    }

    /// A symbol that stands for a size throughout its function, and in the later of these.
    pub struct NamedSize {
        pub symbol: Symbol,
        pub size: Dim,
    }

    pub struct Output {
        pub name: String,
        pub value: String,
        /// The input that is a state, and that this output replaces.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub updates: Option<String>,
    }

    pub struct Requirement {
        pub left: Dim,
        pub relation: Relation,
        pub right: Dim,
        pub message: String,
    }

    pub struct Node<N> {
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub results: Vec<String>,
        pub op: Op<N>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub operands: Vec<String>,
        pub origin: Option<String>,
    }

    pub enum Op<N> {
        Constant(Constant),
        /// A position in [`Module::constants`].
        Shared(usize),
        Sizes(Vec<Dim>),
        Iota { scalar_type: ScalarType, count: Dim },
        Map(String),
        Cast(ScalarType),
        Bitcast(ScalarType),
        Reshape(Vec<Dim>),
        Transpose(Vec<usize>),
        Broadcast(Vec<Dim>),
        Slice { axis: usize, start: Dim, step: i64, count: Dim },
        Window { axis: usize, size: Dim, stride: usize, dilation: usize },
        Pad(Vec<(Dim, Dim)>),
        Concat { axis: usize },
        Gather { axis: usize },
        Scatter { axis: usize, combine: Option<Combine> },
        Reduce { combine: Combine, axes: Vec<usize> },
        Scan { combine: Combine, axis: usize },
        Contract { left: Vec<usize>, right: Vec<usize>, output: Vec<usize> },
        Convolve { strides: Vec<usize>, dilations: Vec<usize>, groups: usize },
        Bind(Symbol),
        If(Box<If<N>>),
        Loop(Box<Loop<N>>),
        Call(Routine),
        Relayout(Layout),
    }

    pub struct If<N> {
        pub then: Body<N>,
        pub r#else: Body<N>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub joins: Vec<Join>,
    }

    pub struct Join {
        pub output: usize,
        pub axis: usize,
        pub symbol: Symbol,
    }

    pub struct Loop<N> {
        pub index: Symbol,
        pub limit: Dim,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub exit: Option<Symbol>,
        pub body: Body<N>,
    }

    pub struct Constant {
        pub scalar_type: ScalarType,
        pub shape: Vec<usize>,
        pub data: Data,
    }

    pub enum Data {
        /// Numbers or booleans, in row-major order.
        Values(Vec<serde_json::Value>),
        /// Packed little-endian elements.
        Base64(String),
        /// A reference to such elements, which only the caller understands.
        External(Box<RawValue>),
    }
}

pub fn to_raw(part: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(part).expect("each part has a JSON form")
}
