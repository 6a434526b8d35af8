use graphc_ir::{Constant, Error, ErrorKind, interpret};
use graphc_tensor::{Blob, ScalarType};

use super::{from_str, from_str_with, to_string, to_string_with};
use crate::text::ToText;
use crate::text::parse;
use crate::text::tests::{EVERY_NODE, awkward_constants, constants_of, module_of};

/// The first JSON example in the manual.
fn example() -> &'static str {
    let manual = include_str!("../../../../docs/text-form.md");
    manual.split("```json\n").nth(1).unwrap().split("```").next().unwrap()
}

#[test]
fn every_kind_of_node_reads_back() {
    let json = to_string(&parse(EVERY_NODE, None).unwrap());
    let copy = from_str(&json).unwrap();
    assert_eq!(copy.to_text(), EVERY_NODE);
    assert_eq!(to_string(&copy), json);
}

#[test]
fn the_deepest_nesting_reads_back() {
    let (open, close) = ("y = if x {\n".repeat(64), "yield y } else { yield x }\n".repeat(64));
    let module = parse(&format!("fn main(x: bool) -> (y) {{ {open} y = !x\n {close} }}"), None);
    let module = module.unwrap();
    assert_eq!(from_str(&to_string(&module)).unwrap().to_text(), module.to_text());
}

#[test]
fn constants_keep_every_bit() {
    let constants = awkward_constants();
    let copy = from_str(&to_string(&module_of(&constants))).unwrap();
    assert_eq!(constants_of(&copy.functions[0].1), constants);
}

#[test]
fn large_constants_are_stored_outside_once() {
    let weights = Constant::from_numbers(ScalarType::F32, [1000], 0..1000).unwrap();
    let module = module_of(&[weights.clone(), Constant::scalar(ScalarType::I8, 3), weights]);
    let mut file = Vec::new();
    let json = to_string_with(&module, |constant| {
        file.extend_from_slice(constant.data());
        file.len() - constant.data().len()..file.len()
    });
    assert!(file.len() == 4000 && json.len() < 1000);

    let file = Blob::from(file);
    let copy = from_str_with(&json, |range| file.slice(range).ok_or(Error::invalid("cut short")));
    let copy = copy.unwrap();
    assert_eq!(copy.to_text(), module.to_text());
    assert_eq!(constants_of(&copy.functions[0].1)[2].data().as_ptr(), file.as_ptr());
    assert!(from_str(&json).unwrap_err().message.contains("outside the JSON"));
}

#[test]
fn the_example_in_the_manual_runs() {
    let module = from_str(&format!("\u{feff}{}", example().replace('\n', "\r\n"))).unwrap();
    let array = |shape: &[usize], x: &[i32]| {
        Constant::from_numbers(ScalarType::F32, shape, x.to_vec()).unwrap()
    };
    let results = interpret(&module.functions[0].1, &[array(&[1, 2], &[4, 3])]).unwrap();
    assert_eq!(results, [array(&[1, 1], &[8])]);
}

#[test]
fn errors_name_the_node() {
    let cases = [
        ("\"mul\"", "\"times\"", "`scaled`, node 1 in line 9: there is no scalar function `times`"),
        ("\"axes\"", "\"axis\"", "node 2 in line 10: unknown field `axis`"),
        ("\"operands\": [\"scaled", "\"inputs\": [\"scaled", "node 2 in line 10: unknown field"),
        ("[\"x\", \"w\"]", "[\"x\", \"v\"]", "line 9: no input or earlier result is named `v`"),
        ("\"batch\", 2", "\"batch\", 3", "line 9: the shapes [batch, 3] and [2] don't broadcast"),
        ("\"batch\"", r#"{"parts": ["n", {"part": 1}]}"#, "line 5: a size uses part 1, which"),
        ("\"batch\"", r#"{"parts": []}"#, "a size has an empty list of `parts`"),
        ("[0.5, 2]", "[0.5, 1e99]", "`w`, node 0 in line 7: f32 has no value 1e+99"),
        ("[0.5, 2]", "[0.5, NaN]", "JSON has no NaN"),
        ("[0.5, 2]", "[0.5, -Infinity]", "JSON has no NaN or infinity"),
        ("\"functions\"", "// Mine.\n\"functions\"", "line 3 column 3; JSON has no comments"),
        ("{\n  \"version", "```json\n{\"version", "Markdown fence"),
        ("[0.5, 2]", "[0.5]", "f32[2] needs 2 elements, and has 1"),
        ("[\"w\"]", "[\"x\"]", "two values are named `x`"),
        ("[\"w\"]", "[]", "it has 1 results, and names 0"),
        ("\"value\": \"total\"", "\"value\": \"t\"", "the output `y`: no input or earlier"),
        ("\"outputs\"", "\"extra\": 1, \"outputs\"", "unknown field `extra`"),
        ("\"version\": 1", "\"version\": 2, \"new\": 0", "version 1, not 2"),
    ];
    for (old, new, expected) in cases {
        let error = from_str(&example().replace(old, new)).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn endless_nesting_and_growth_are_refused() {
    let open = r#"{"operands": ["x"], "op": {"if": {"then": {"outputs": [], "nodes": ["#;
    let close = r#"]}, "else": {"nodes": [], "outputs": []}}}}"#;
    let nodes = format!("\"nodes\": [{}{},", open.repeat(1000), close.repeat(1000));
    assert_eq!(
        from_str(&example().replace("\"nodes\": [", &nodes)).unwrap_err().kind,
        ErrorKind::Limit
    );

    let sum = |n| format!(r#"{{"sum": ["n{n}", 1]}}"#);
    let sums = (0..30).map(sum).collect::<Vec<_>>().join(", ");
    let quotient = (0..30).fold("\"n\"".into(), |x, n| format!(r#"{{"div": [{x}, {}]}}"#, sum(n)));
    let deep = format!("{}1{}", r#"{"sum": ["#.repeat(1000), "]}".repeat(1000));
    for (size, limit) in [
        (format!(r#"{{"product": [{sums}]}}"#), "4096 factors"),
        (sums, "4096 factors"),
        (quotient, "4096 factors"),
        (r#"{"product": ["n", 4611686018427387904, 2]}"#.into(), "64 bits"),
        (deep, "127 levels"),
    ] {
        let error = from_str(&example().replace("\"batch\", 2", &size)).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Limit, "{error}");
        assert!(error.message.ends_with(&format!("past the limit of {limit}")), "{error}");
    }
}
