use graphc_ir::{Constant, MapFn, Op, interpret};
use graphc_tensor::{NDArray, ScalarType, file};

use super::{graph, run, wrapped};
use crate::text::ToText;
use crate::text::parse;

/// Checks lines of the form `body => result`.
fn check(cases: &str) {
    for case in cases.lines().filter(|line| !line.trim().is_empty()) {
        let (body, expected) = case.split_once(" => ").unwrap();
        assert_eq!(run(&wrapped(body)), expected, "{body}");
    }
}

#[test]
fn operators_have_the_usual_precedence() {
    check(
        "y = 1 + 2 * x[0] - 4 / 2 => f32[3] [1, 3, 5]
         y = 12 / x[0] / 2 => f32[3] [6, 3, 2]
         y = -x[0] ** 2 => f32[3] [-1, -4, -9]
         y = 2 ** x[0] ** 2 => f32[3] [2, 16, 512]
         y = x[0] * 2 ** -1 * 4 => f32[3] [2, 4, 6]
         y = 1 + x @ transpose(x) => f32[2, 2] [15, 33, 33, 78]
         y = x[0] > 1 && !(x[0] >= 3) || x[0] <-1 => bool[3] [0, 1, 0]
         y = i32(x[0]) << 1 + 1 | 1 => i32[3] [5, 9, 13]
         y = x[1] % 4 => f32[3] [0, 1, 2]",
    );
}

#[test]
fn numbers_and_sizes_take_the_type_of_their_partner() {
    check(
        "y = u8(x[0]) * 100 => u8[3] [100, 200, 44]
         y = f64(x[0, 0]) * 0.1 => f64[] [0.1]
         y = x[0] * n => f32[3] [3, 6, 9]
         y = x[0] / sqrt(n + 1) => f32[3] [0.5, 1, 1.5]
         y = x[0] * f32(n / 2) + [1, 0, n] => f32[3] [2, 2, 6]
         y = select(x[0] < 2, 0, x[1]) => f32[3] [0, 5, 6]
         y = [[1, 2], [3, 4]] => i64[2, 2] [1, 2, 3, 4]
         y = [1, 2.5] => f32[2] [1, 2.5]
         y: bf16[2] = [1, -inf] => bf16[2] [1, -inf]
         rows, columns = shape(x); y = rows * columns + shape(x)[-1] => i64[] [9]",
    );
}

#[test]
fn subscripts_select_as_in_numpy() {
    check(
        "y = x[:, 1:] => f32[2, 2] [2, 3, 5, 6]
         y = x[-1, :-1] => f32[2] [4, 5]
         y = x[::-1, ::2] => f32[2, 2] [4, 6, 1, 3]
         y = x[0, n - 1:0:-1] => f32[2] [3, 2]
         y = x[0, ::-2] => f32[2] [3, 1]
         y = x[..., -2] => f32[2] [2, 5]
         y = x[none, :, none, 0] => f32[1, 2, 1] [1, 4]
         y = x[:, [2, 0]] => f32[2, 2] [3, 1, 6, 4]
         y = x[1, [2, 0]] => f32[2] [6, 4]
         y = x[[1, 0], [0, 2]] => f32[2] [4, 3]
         y = x[:, 1:1] => f32[2, 0] []",
    );
}

#[test]
fn functions_take_keywords_defaults_and_negative_axes() {
    check(
        "y = sum(x) => f32[] [21]
         y = sum(x, axes = -1) => f32[2] [6, 15]
         y = mean(x, keepdims = true, axes = [0]) => f32[1, 3] [2.5, 3.5, 4.5]
         y = reduce_max(x, 1) - reduce_min(x, 1) + product(x, 1) => f32[2] [8, 122]
         y = reshape(x, [-1, 2])[1] => f32[2] [3, 4]
         y = concat([x[0], [7]]) => f32[4] [1, 2, 3, 7]
         y = pad(x[0], [[1, 0]]) => f32[4] [0, 1, 2, 3]
         y = squeeze(unsqueeze(x[0], [0, -1]), 0) => f32[3, 1] [1, 2, 3]
         y = scatter(x[0], [9], [1]) => f32[3] [1, 9, 3]
         y = contract(x, [1, 10], \"ij, i -> j\") => f32[3] [41, 52, 63]
         y = softmax(zeros([1, 4])) + ones([]) => f32[1, 4] [1.25, 1.25, 1.25, 1.25]
         y = stack(x[0], x[1], axis = -1) => f32[3, 2] [1, 4, 2, 5, 3, 6]
         y = argmax(x, axis = 0) + 10 * argmin(-x)[0] => i32[3] [21, 21, 21]
         y = clamp(x, 2, x[1] - 1) => f32[2, 3] [2, 2, 3, 3, 4, 5]
         y = modulo(-i8(x[0]), 3) => i8[3] [2, 1, 0]
         y = take_along(x, [[2], [0]]) => f32[2, 1] [3, 4]
         y = conv(x[none], [[[1, 1], [0, 0]]], padding = [[1, 0]]) => f32[1, 1, 3] [1, 3, 5]
         y = conv(x[none], ones([1, 2, 3]), padding = \"same\") => f32[1, 1, 3] [12, 21, 16]
         y = conv_transpose(x[:1, none], [[[1, -1]]], 2) => f32[1, 1, 6] [1, -1, 2, -2, 3, -3]
         y = max_pool(x[none, none], 2, padding = [0, 1]) => f32[1, 1, 1, 2] [4, 6]
         y = average_pool(x[none], 2, strides = 1) => f32[1, 2, 2] [1.5, 2.5, 4.5, 5.5]
         best, y = top_k(x, 2) => i64[2, 2] [2, 1, 2, 1]
         y = argsort(-x[0]) => i64[3] [2, 1, 0]
         y = nonzero(x > 4) => i64[2, 2] [1, 1, 1, 2]
         y = layer_norm(x[:, :2], epsilon = 0) => f32[2, 2] [-1, 1, -1, 1]",
    );
}

#[test]
fn every_scalar_function_can_be_called() {
    for &function in MapFn::PLAIN {
        let fits = |ty: &&ScalarType| function.result_type(&vec![**ty; function.arity()]).is_ok();
        let ty = [ScalarType::F32, ScalarType::I32, ScalarType::Bool].iter().find(fits).unwrap();
        let call = format!("{}({})", function.name(), vec!["x"; function.arity()].join(", "));
        let original = graph(&format!("fn main(x: {ty}) -> (y) {{ y = {call} }}"));
        let copy = graph(&original.to_text());
        assert_eq!(copy.producer(copy.outputs()[0].value).op, Op::Map(function));
    }
}

#[test]
fn branches_and_loops_run() {
    check(
        "y = if sum(x) > 0 { yield x[0] } else { yield x[1] } => f32[3] [1, 2, 3]
         y = if n > 5 { yield x[0] } else { yield x[1, 1:] } => f32[2] [5, 6]
         y = if n < 5 { yield x[0, 0] } else { fail \"too long\" } => f32[] [1]
         y = for i in 1..n with (s = x[:, 0]) { s = s + x[:, i]; yield s } => f32[2] [6, 15]
         y = for i in 0..n { yield x[1, i] * i } => f32[3] [0, 5, 12]
         s, y = for i in 0..9 with (s = 1.0) { yield s * 2, s while s < 3 } => f32[3] [1, 2, 4]
         bind k = i64(x[0, 1]) where k <= 3; y = x[1, :k] => f32[2] [4, 5]",
    );
}

#[test]
fn calls_are_inlined_and_constants_shared() {
    let source = "
        version 1
        width = 3
        bias: f32[width] = [10, 20, 30]
        fn relu(x, slope) -> (y) { y = max(x, slope * x) }  # hides the built-in one
        fn halves(x: f32[rows, columns]) -> (top, bottom: f32[columns]) {
          return x[0] * rows, x[-1]
        }
        fn main(x: f32[2, width]) -> (y: f32[3]) {
          top, bottom = halves(x)
          y = relu(top - bottom, slope = 0.5) +
              bias
        }";
    assert_eq!(run(source), "f32[3] [9, 19.5, 30]");
    let names: Vec<_> = parse(source, None).unwrap().functions.into_iter().map(|x| x.0).collect();
    assert_eq!(names, ["halves", "main"]);
}

#[test]
fn a_state_may_grow() {
    let graph =
        graph("fn main(state all: i64[n], x: i64[1]) -> (y) { all <- concat(all, x); y = all }");
    let vector =
        |x: &[i64]| Constant::from_numbers(ScalarType::I64, [x.len()], x.to_vec()).unwrap();
    let results = interpret(&graph, &[vector(&[1, 2]), vector(&[3])]).unwrap();
    assert_eq!(results, [vector(&[1, 2]), vector(&[1, 2, 3])]);
    assert_eq!(graph.states(), [graphc_ir::State { input: 0, output: 1 }]);
}

#[test]
fn nodes_know_their_names_and_positions() {
    let graph = graph(&wrapped("\thöhe = exp(x)\n\ty = höhe + höhe"));
    assert_eq!(&*graph.producer(graph.names()["höhe"]).origin, "`höhe` at 2:9");
    assert_eq!(&*graph.producer(graph.names()["y"]).origin, "`y` at 3:11");
}

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    let source = wrapped("# a comment\ny = x +\n 1");
    for line_end in ["\r\n", "\r"] {
        let copy = graph(&format!("\u{feff}{}", source.replace('\n', line_end)));
        assert_eq!(copy.to_text(), graph(&source).to_text());
        assert_eq!(&*copy.producer(copy.names()["y"]).origin, "`y` at 3:7");
    }
}

#[test]
fn long_functions_and_long_lines_need_no_stack() {
    let lines = format!("y = x\n{}", "y = y + x\n".repeat(100_000));
    assert_eq!(graph(&wrapped(&lines)).node_count(), 100_001);
    let line = format!("y = x{} # {}", " + x".repeat(20_000), "é".repeat(1_000_000));
    assert_eq!(graph(&wrapped(&line)).node_count(), 20_001);
}

#[test]
fn weights_load_from_beside_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let weights = NDArray::from_elements(&[1.5_f32, 2.5], [2]).unwrap();
    let path = folder.path().join("my weights.safetensors");
    file::write_arrays(&path, file::Role::Input, &[("w", weights.view())]).unwrap();
    let load = |name: &str| {
        let source = format!("fn f() -> (y) {{ y = load(\"my weights.safetensors\", {name:?}) }}");
        parse(&source, Some(&folder.path().join("model.graph")))
    };
    assert!(load("w").unwrap().to_text().contains("y: f32[2] = [1.5, 2.5]"));
    assert!(load("other").unwrap_err().message.contains("other"));
}

#[test]
fn the_examples_in_the_manual_read_and_print() {
    let manual = include_str!("../../../../../docs/text-form.md");
    let examples: Vec<_> = manual.split("```graph\n").skip(1).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let printed = graph(example.split("```").next().unwrap()).to_text();
        assert_eq!(graph(&printed).to_text(), printed);
    }
}
