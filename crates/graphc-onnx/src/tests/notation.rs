//! A compact way to write an ONNX model with its operands and its expected results.
//!
//! Statements end at a line break or a semicolon.
//!
//! | Statement | Meaning |
//! |---|---|
//! | `opset 11` | The version of the default domain, which is otherwise the newest. |
//! | `x = f32[2,2] 1 2` | An operand. Its numbers repeat to fill it; without any it counts from 0. |
//! | `x : [N,2]` | The declared shape of an operand or a result. |
//! | `a, b = Op(x, , y) k=1 r=0.5 l=[1,2] s=word g=@name t=$name` | A node; `$` refers to a function's attribute. |
//! | `graph name(i, j) -> k {` … `}` | A subgraph, for `@name`. |
//! | `function Name(i) -> k default=1 {` … `}` | A function of the domain `local`. |
//! | `a == f32[2] 3 4` | A result. |

use std::collections::BTreeMap;

use graphc_ir::Constant;
use graphc_tensor::file::tensor_proto::data_type;
use graphc_tensor::{Number, ScalarType, Shape};

use crate::proto::*;
use crate::support::NEWEST_OPSET;

#[derive(Default)]
pub struct Case {
    /// The model, without inputs, outputs and initializers.
    pub model: ModelProto,
    pub operands: Vec<(String, Constant)>,
    pub results: Vec<(String, Constant)>,
    pub declared: BTreeMap<String, Vec<String>>,
    graphs: BTreeMap<String, GraphProto>,
}

impl Case {
    pub fn parse(text: &str) -> Self {
        let import = |domain: &str, version| OperatorSetIdProto { domain: domain.into(), version };
        let mut case = Self::default();
        case.model.opset_import = vec![import("", NEWEST_OPSET), import("com.microsoft", 1)];
        let node = case.statements(&mut text.split(['\n', ';']).map(str::trim));
        case.model.graph = Some(GraphProto { node, ..GraphProto::default() });
        case
    }

    /// A case with nothing but the result `y`.
    pub fn expecting(y: Constant) -> Self {
        Self { results: vec![("y".into(), y)], ..Self::default() }
    }

    /// Reads up to a closing brace, and returns the nodes.
    fn statements<'a>(&mut self, lines: &mut impl Iterator<Item = &'a str>) -> Vec<NodeProto> {
        let mut nodes = Vec::new();
        while let Some(line) = lines.next().filter(|&line| line != "}") {
            if let Some(version) = line.strip_prefix("opset ") {
                self.model.opset_import[0].version = version.parse().unwrap();
            } else if let Some(header) = line.strip_suffix(" {") {
                let body = self.statements(lines);
                self.define(header, body);
            } else if let Some((name, array)) = line.split_once(" == ") {
                self.results.push((name.into(), constant(array)));
            } else if let Some((name, shape)) = line.split_once(" : ") {
                self.declared.insert(name.into(), list(shape.trim_matches(['[', ']'])));
            } else if let Some((names, definition)) = line.split_once(" = ") {
                match definition.contains('(') {
                    true => nodes.push(self.node(names, definition)),
                    false => self.operands.push((names.into(), constant(definition))),
                }
            } else {
                assert_eq!(line, "");
            }
        }
        nodes
    }

    fn define(&mut self, header: &str, node: Vec<NodeProto>) {
        let (kind, header) = header.split_once(' ').unwrap();
        let (name, input, rest) = call(header);
        let mut words = rest.trim_start_matches(" -> ").split(' ');
        let output = list(words.next().unwrap());
        if kind == "function" {
            let attribute_proto = words.map(|word| self.attribute(word)).collect();
            let (name, domain) = (name.into(), "local".into());
            let function = FunctionProto {
                name,
                domain,
                input,
                output,
                node,
                attribute_proto,
                ..Default::default()
            };
            return self.model.functions.push(function);
        }
        let [input, output] = [input, output].map(|names| {
            names.into_iter().map(|name| ValueInfoProto { name, r#type: None }).collect()
        });
        self.graphs
            .insert(name.into(), GraphProto { node, input, output, ..GraphProto::default() });
    }

    fn node(&self, outputs: &str, definition: &str) -> NodeProto {
        let (name, input, attributes) = call(definition);
        let (domain, op_type) = name.rsplit_once('.').unwrap_or(("", name));
        NodeProto {
            input,
            output: list(outputs),
            op_type: op_type.into(),
            domain: domain.into(),
            attribute: attributes.split_whitespace().map(|word| self.attribute(word)).collect(),
            ..NodeProto::default()
        }
    }

    fn attribute(&self, word: &str) -> AttributeProto {
        let (name, value) = word.split_once('=').unwrap();
        let mut attribute = AttributeProto { name: name.into(), ..AttributeProto::default() };
        let kind = if let Some(graph) = value.strip_prefix('@') {
            attribute.g = Some(self.graphs[graph].clone().into());
            AttributeType::Graph
        } else if let Some(target) = value.strip_prefix('$') {
            attribute.ref_attr_name = target.into();
            return attribute;
        } else if let Some(items) = value.strip_prefix('[') {
            let words = list(items.trim_end_matches(']'));
            if items.contains('.') {
                attribute.floats = words.iter().map(|x| x.parse().unwrap()).collect();
                AttributeType::Floats
            } else {
                attribute.ints = words.iter().map(|x| x.parse().unwrap()).collect();
                AttributeType::Ints
            }
        } else if let Ok(integer) = value.parse() {
            attribute.i = integer;
            AttributeType::Int
        } else if let Ok(real) = value.parse() {
            attribute.f = real;
            AttributeType::Float
        } else {
            attribute.s = value.into();
            AttributeType::String
        };
        AttributeProto { kind: kind as i32, ..attribute }
    }
}

/// The name, the arguments and what follows them.
fn call(text: &str) -> (&str, Vec<String>, &str) {
    let (name, rest) = text.split_once('(').unwrap();
    let (arguments, rest) = rest.split_once(')').unwrap();
    (name, list(arguments), rest)
}

fn list(text: &str) -> Vec<String> {
    text.split(',').filter(|_| !text.is_empty()).map(|item| item.trim().into()).collect()
}

pub fn constant(text: &str) -> Constant {
    let (ty, rest) = text.split_once('[').unwrap();
    let (sizes, numbers) = rest.split_once(']').unwrap();
    let shape: Shape = list(sizes).iter().map(|size| size.parse().unwrap()).collect();
    let number = |word: &str| {
        word.parse().map_or_else(|_| Number::Float(word.parse().unwrap()), Number::Int)
    };
    let mut numbers: Vec<_> = numbers.split_whitespace().map(number).collect();
    if numbers.is_empty() {
        numbers.extend((0..shape.count() as i128).map(Number::Int));
    }
    let filled = numbers.into_iter().cycle().take(shape.count());
    Constant::from_numbers(ScalarType::from_name(ty).unwrap(), shape, filled).unwrap()
}

pub fn initializer(name: &str, constant: &Constant) -> TensorProto {
    TensorProto {
        name: name.into(),
        dims: constant.shape().dimensions().iter().map(|&size| size as i64).collect(),
        data_type: data_type(constant.scalar_type()),
        raw_data: constant.data().to_vec().into(),
        ..TensorProto::default()
    }
}

/// A declaration in which a size that is no number is a label.
pub fn value_info(name: &str, ty: ScalarType, sizes: &[String]) -> ValueInfoProto {
    let dimension = |size: &String| match size.parse() {
        Ok(size) => DimensionProto { dim_value: Some(size), dim_param: String::new() },
        Err(_) => DimensionProto { dim_value: None, dim_param: size.clone() },
    };
    let shape = Some(TensorShapeProto { dim: sizes.iter().map(dimension).collect() });
    let tensor_type = Some(TensorTypeProto { elem_type: data_type(ty), shape });
    ValueInfoProto { name: name.into(), r#type: Some(TypeProto { tensor_type }) }
}
