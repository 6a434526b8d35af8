//! Turns a classifier's strings into numbers, so that the rest of the importer sees none.
//!
//! Every string that the main graph holds becomes its position in one list. The operators that take
//! strings only move and compare them, which works as well on positions. Whatever else makes or
//! reads a string is left as it is, to be refused.

use std::collections::BTreeMap;

use graphc_tensor::file::tensor_proto::data_type;
use graphc_tensor::{Labels, ScalarType};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::proto::{
    AttributeProto, AttributeType, GraphProto, NodeProto, TensorProto, TensorTypeProto, TypeProto,
};

/// ONNX's number for the data type of strings.
pub(crate) const STRING: i32 = 8;

/// The operators whose results are elements of their operands.
const MOVERS: &str = "ArrayFeatureExtractor Concat Expand Flatten Gather GatherElements GatherND \
    Identity Reshape Slice Split Squeeze Tile Transpose Unsqueeze Where";

/// The operators that read strings without looking into them.
const COMPARERS: &str = "Equal Shape Size";

/// What the encoders give for an unknown key, unless the node says otherwise.
const DEFAULT_STRING: &str = "_Unused";

/// Rewrites a sorted graph, and says what each output that held strings or maps now stands for.
pub(crate) fn number(graph: &mut GraphProto) -> BTreeMap<String, Labels> {
    let mut numbering = Numbering::default();
    if graph.node.iter().any(|node| node.subgraphs().next().is_some()) {
        return BTreeMap::new();
    }
    // The classifiers' labels come first in the list, so that a position is the number of a class.
    let classifiers = graph.node.iter().filter(|node| node.op_type.ends_with("Classifier"));
    for label in classifiers
        .flat_map(|node| &node.attribute)
        .filter(|x| x.name == "classlabels_strings")
        .flat_map(|x| &x.strings)
    {
        numbering.position(label);
    }
    for tensor in &mut graph.initializer {
        if numbering.tensor(tensor) {
            numbering.values.insert(tensor.name.clone());
        }
    }
    graph.node.iter_mut().for_each(|node| numbering.node(node));
    let mut labels = BTreeMap::new();
    for output in &mut graph.output {
        let mut shape = output.tensor_type().and_then(|declared| declared.shape.clone());
        let (meaning, scalar_type) = match numbering.maps.get(&output.name) {
            Some(keys) => {
                shape = None;
                (keys.clone(), ScalarType::F32)
            }
            None if numbering.values.contains(&output.name) => {
                (Labels::Elements(numbering.list.clone()), ScalarType::I64)
            }
            None => continue,
        };
        let tensor_type = Some(TensorTypeProto { elem_type: data_type(scalar_type), shape });
        output.r#type = Some(TypeProto { tensor_type });
        labels.insert(output.name.clone(), meaning);
    }
    labels
}

#[derive(Default)]
struct Numbering {
    list: Vec<String>,
    positions: FxHashMap<String, i64>,
    /// The values that hold positions.
    values: FxHashSet<String>,
    /// The keys of each value that stands for maps.
    maps: FxHashMap<String, Labels>,
}

impl Numbering {
    fn node(&mut self, node: &mut NodeProto) {
        let is_among = |names: &str| names.split_whitespace().any(|name| name == node.op_type);
        let (moves, compares) = (is_among(MOVERS), is_among(COMPARERS));
        let reads_strings = node.input.iter().any(|name| self.values.contains(name));
        let read_maps = node.input.iter().find_map(|name| self.maps.get(name)).cloned();
        let gives_strings = match node.op_type.as_str() {
            "Identity" if read_maps.is_some() => {
                self.maps.extend(node.output.iter().cloned().zip(read_maps));
                false
            }
            _ if read_maps.is_some() => refuse(node, "maps"),
            "ZipMap" => {
                self.maps.extend(node.output.iter().cloned().zip(keys_of(node)));
                false
            }
            "Constant" => node.attribute.iter_mut().any(|value| self.constant(value)),
            "Cast" if reads_strings => match attribute(node, "to") {
                Some(to) if to.i == i64::from(STRING) => {
                    to.i = data_type(ScalarType::I64).into();
                    true
                }
                _ => refuse(node, "strings"),
            },
            "LinearClassifier" | "SVMClassifier" => {
                self.list_of(node, "classlabels_strings", "classlabels_ints")
            }
            "TreeEnsembleClassifier" => {
                self.list_of(node, "classlabels_strings", "classlabels_int64s")
            }
            "OneHotEncoder" => {
                self.list_of(node, "cats_strings", "cats_int64s");
                false
            }
            "LabelEncoder" | "CategoryMapper" => self.encoder(node, reads_strings),
            _ if reads_strings && !moves && !compares => refuse(node, "strings"),
            _ => reads_strings && moves,
        };
        if gives_strings {
            // A classifier's other output is its scores.
            let count = if moves { node.output.len() } else { 1 };
            self.values.extend(node.output.iter().take(count).cloned());
        }
    }

    /// Makes the node a `LabelEncoder` of numbers, and says whether it gives strings.
    fn encoder(&mut self, node: &mut NodeProto, reads_strings: bool) -> bool {
        if let Some(classes) = attribute(node, "classes_strings") {
            classes.name = "cats_strings".into();
            let (name, kind) = ("cats_int64s".into(), AttributeType::Ints as i32);
            let ints = (0..classes.strings.len() as i64).collect();
            node.attribute.push(AttributeProto { name, kind, ints, ..AttributeProto::default() });
        }
        let sides = if reads_strings { ["keys", "values"] } else { ["values", "keys"] };
        for (ty, side) in ["strings", "int64s"].into_iter().zip(sides) {
            if let Some(categories) = attribute(node, &format!("cats_{ty}")) {
                categories.name = format!("{side}_{ty}");
            }
        }
        let mut holds_strings = |side: &str| {
            let tensor = attribute(node, &format!("{side}_tensor")).and_then(|x| x.t.as_mut());
            tensor.is_some_and(|tensor| self.tensor(tensor))
                || self.list_of(node, &format!("{side}_strings"), &format!("{side}_int64s"))
        };
        let [_, gives_strings, _] = ["keys", "values", "default"].map(&mut holds_strings);
        let default = attribute(node, "default_string").map(|default| default.s.clone());
        node.attribute.retain(|attribute| attribute.name != "default_string");
        if gives_strings && attribute(node, "default_tensor").is_none() {
            let i = self.position(default.as_deref().unwrap_or(DEFAULT_STRING));
            let (name, kind) = ("default_int64".into(), AttributeType::Int as i32);
            node.attribute.retain(|attribute| attribute.name != name);
            node.attribute.push(AttributeProto { name, kind, i, ..AttributeProto::default() });
        }
        gives_strings
    }

    fn constant(&mut self, value: &mut AttributeProto) -> bool {
        value.t.as_mut().is_some_and(|tensor| self.tensor(tensor))
    }

    /// Replaces a list of strings by one of positions, and says whether the node had it.
    fn list_of(&mut self, node: &mut NodeProto, strings: &str, numbers: &str) -> bool {
        node.attribute.retain(|list| list.name != strings || !list.strings.is_empty());
        if attribute(node, strings).is_some() {
            node.attribute.retain(|list| list.name != numbers);
        }
        let Some(list) = attribute(node, strings) else { return false };
        list.ints = list.strings.drain(..).map(|text| self.position(&text)).collect();
        (list.name, list.kind) = (numbers.into(), AttributeType::Ints as i32);
        true
    }

    /// Replaces a tensor of strings by one of positions, and says whether it was one.
    fn tensor(&mut self, tensor: &mut TensorProto) -> bool {
        let holds_strings = tensor.data_type == STRING;
        if holds_strings {
            let texts = tensor.string_data.drain(..);
            tensor.int64_data =
                texts.map(|x| self.position(&String::from_utf8_lossy(&x))).collect();
            tensor.data_type = data_type(ScalarType::I64);
        }
        holds_strings
    }

    fn position(&mut self, text: &str) -> i64 {
        *self.positions.entry(text.into()).or_insert_with(|| {
            self.list.push(text.into());
            self.list.len() as i64 - 1
        })
    }
}

fn attribute<'a>(node: &'a mut NodeProto, name: &str) -> Option<&'a mut AttributeProto> {
    node.attribute.iter_mut().find(|attribute| attribute.name == name)
}

/// Renames the node's operator to one that is unknown, so that the survey lists it.
fn refuse(node: &mut NodeProto, operands: &str) -> bool {
    node.op_type += &format!(" on {operands}");
    false
}

/// The keys of a `ZipMap`.
fn keys_of(node: &NodeProto) -> Option<Labels> {
    node.attribute.iter().find_map(|list| match (&list.strings[..], &list.ints[..]) {
        ([], []) => None,
        ([], numbers) => Some(Labels::NumberedColumns(numbers.to_vec())),
        (names, _) => Some(Labels::NamedColumns(names.to_vec())),
    })
}
