//! Tests of the text form, and samples that the JSON form's tests share.

mod errors;
mod language;
mod round_trip;

use graphc_ir::{Builder, Constant, Graph, Module, Op, interpret};
use graphc_tensor::{Number, ScalarType};

use super::parse;
use crate::text::ToText;

/// Every kind of node, exactly as the printer writes it.
pub const EVERY_NODE: &str = include_str!("every_node.graph");

/// For each scalar type: small constants with awkward bit patterns, and a large and an empty one.
pub fn awkward_constants() -> Vec<Constant> {
    let mut constants = Vec::new();
    for &ty in ScalarType::ALL {
        let special = [0.0, -0.0, 0.1, 7.038531e-26, f64::INFINITY, -f64::NAN, f64::NAN, f64::MIN];
        let mixed = (1..200_u64).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(17));
        let patterns = special.into_iter().map(|number| ty.encode(number.into()));
        let patterns = patterns.chain([1, u64::MAX, u64::MAX >> 1]).chain(mixed);
        let patterns: Vec<_> =
            patterns.map(|x| if ty == ScalarType::Bool { x & 1 } else { x }).collect();
        let packed = |shape: &[usize], patterns: &[u64]| {
            let mut bytes = vec![0; ty.byte_count(patterns.len()).unwrap()];
            patterns.iter().enumerate().for_each(|(at, &x)| ty.write_bits(&mut bytes, at, x));
            Constant::new(ty, shape, bytes.into()).unwrap()
        };
        constants.extend(patterns[..40].iter().map(|&pattern| packed(&[], &[pattern])));
        constants.push(packed(&[3, 1, 2], &patterns[..6]));
        constants.push(packed(&[5, 21], &patterns[..105]));
        constants.push(packed(&[0, 3], &[]));
    }
    constants
}

/// A function whose outputs are `constants`.
pub fn module_of(constants: &[Constant]) -> Module {
    let mut b = Builder::new();
    for (position, constant) in constants.iter().enumerate() {
        let value = b.constant(constant.clone()).unwrap();
        b.output(&format!("c{position}"), value).unwrap();
    }
    Module { functions: vec![("main".into(), b.finish())] }
}

/// The constants of `graph`, in order.
pub fn constants_of(graph: &Graph) -> Vec<Constant> {
    let constant = |op: &Op| if let Op::Constant(x) = op { Some(x.clone()) } else { None };
    graph.nodes().filter_map(|(_, node)| constant(&node.op)).collect()
}

/// The last function of `source`.
fn graph(source: &str) -> Graph {
    parse(source, None).unwrap().functions.pop().unwrap().1
}

/// A function whose result `y` is computed by `body` from `x: f32[2, n]`.
fn wrapped(body: &str) -> String {
    format!("fn main(x: f32[2, n]) -> (y) {{\n{body}\n}}")
}

/// The first result of the last function for `x = [[1, 2, 3], [4, 5, 6]]`, as `f32[2] [1, 2]`.
/// The printed graph must print alike and give the same.
fn run(source: &str) -> String {
    let x = [Constant::from_numbers(ScalarType::F32, [2, 3], 1..=6).unwrap()];
    let original = graph(source);
    let copy = graph(&original.to_text());
    assert_eq!(copy.to_text(), original.to_text());
    let results = interpret(&original, &x).unwrap();
    assert_eq!(interpret(&copy, &x).unwrap(), results);
    let numbers: Vec<_> = results[0].numbers().map(|x| Number::to_f64(x).to_string()).collect();
    format!("{} [{}]", results[0].descriptor(), numbers.join(", "))
}
