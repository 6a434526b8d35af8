use std::path::Path;

use graphc_ir::ErrorKind;

use super::{EVERY_NODE, wrapped};
use crate::text::parse;

#[test]
fn a_mismatch_shows_the_line_and_both_shapes() {
    let source = "fn main(a: f32[2, 3], b: f32[4]) -> (y) {\r\n  y = exp(a) + b\r\n}";
    let error = parse(source, Some(Path::new("model.graph"))).unwrap_err();
    let expected = "\
the shapes [2, 3] and [4] don't broadcast
 --> model.graph:2:14
  |
2 |   y = exp(a) + b
  |              ^";
    assert_eq!(error.to_string(), expected);
}

/// Checks lines of the form `text => column: part of the message`.
fn check(cases: &str, source_of: impl Fn(&str) -> String) {
    for case in cases.lines() {
        let (text, expected) = case.trim_start().split_once(" => ").unwrap();
        let (column, cause) = expected.split_once(": ").unwrap();
        let error = parse(&source_of(text), None).unwrap_err();
        assert!(error.message.contains(cause) && error.column.to_string() == column, "{error}");
    }
}

#[test]
fn faults_in_statements_are_named() {
    check(
        r#"y = z => 5: `z` is not defined
        y = sofmax(x) => 5: no function `sofmax`
        y = softmax(x, axes = 1) => 16: no parameter `axes`: `softmax` takes (x, axis)
        y = softmax(x, 2) => 5: f32[2, n] has no axis 2
        y = reshape(x) => 5: needs the argument `shape`
        y = exp(x, x) => 12: one argument too many
        y = x + i32(x) => 7: not f32 and i32
        y = i32(x) * 0.5 => 12: a number that i32 holds
        y = u8(x) + 256 => 11: a number that u8 holds
        y = f16(x) * 1e9 => 12: a number that f16 holds
        y = x * (1 / 8) => 7: rounds down
        y = x * (1 / n) => 7: rounds down
        y = x // 2 => 8: a comment starts with `#`
        y = x * .5 => 9: a digit on each side
        y = 0 < x < 1 => 11: don't chain
        y = x + [[1, 2], [3]] => 7: a row of 2
        y = x[3] => 5: leave axis 0
        y = x[0, 0, 0] => 5: can't take 3 subscripts
        y: f32[n, 2] = x => 4: declared as f32[n, 2], and is f32[2, n]
        y = x; for i in 0..2 { y = y + 1 } => 24: from outside the loop
        y = x; x <- y => 8: not a `state` parameter
        y = x; inf = 1 => 8: needs backticks
        y: f32[k] = if true { yield x[0] } else { yield [1] } where k <= 4 => 1: k may leave 0 to 4
        y = call(arg_sort, x, up = true) => 5: unknown field `up`
        y: f32[2] = base64("AAAA") => 1: needs 8 bytes, and has 3"#,
        wrapped,
    );
}

#[test]
fn faults_in_definitions_are_named() {
    check(
        "fn main(x: f32[2]) -> (y: f32[3]) { y = x } => 27: declared as f32[3], and is f32[2]
        fn main(x: f32[2]) -> (y: f16[2]) { y = x } => 27: declared as f16[2], and is f32[2]
        fn main(x: f32[2]) -> (y) { z = x } => 24: never assigned
        fn main(x: float[2]) {} => 12: a scalar type
        fn main(state s: f32) {} => 15: never updated
        fn main(state s: f32) { s <- 1; s <- 2 } => 33: updated twice
        fn main(x: f32[n]) where m <= 3 {} => 26: `m` is not a dimension
        fn main(x: f32[n]) where 4 <= n <= 3 {} => 16: can't be from 4 to 3
        fn f(x: f32) -> (y) { y = f(x) } => 27: no function `f`
        fn f(x: f32[2]) {} fn g(x: f32[3]) { y = f(x) } => 42: declared as f32[2], and is f32[3]
        fn f() {} fn f() {} => 14: defined twice
        a = exp([1.0]) => 5: inside a function
        fn main() { => 12: found the end of the file
        version 2 => 9: not 2
        # nothing => 1: there is no `fn`",
        str::to_owned,
    );
}

#[test]
fn endless_nesting_and_growth_are_refused() {
    let nested = |open: &str, close: &str| {
        wrapped(&format!("y = {}x{}", open.repeat(10_000), close.repeat(10_000)))
    };
    let calls = |count: usize, body: &str| {
        let function = |n: usize| {
            format!("fn f{}(x) -> (y) {{ y = {body} }}\n", n + 1).replace('#', &n.to_string())
        };
        let functions: String = (0..count).map(function).collect();
        format!("fn f0(x) -> (y) {{ y = x }}\n{functions}{}", wrapped(&format!("y = f{count}(x)")))
    };
    let sums: String = (2..32).map(|divisor| format!("n / {divisor} + 1,")).collect();
    let sources = [
        nested("(", ")"),
        nested("[", "]"),
        nested("-", ""),
        nested("x ** ", ""),
        nested("", "[:]"),
        nested("softmax(", ")"),
        nested("if true { y = ", "}"),
        wrapped(&format!("{}{}", "for i in 0..1 {".repeat(100), "}".repeat(100))),
        wrapped(&format!("y = 1\n{}", "y = [y, y]\n".repeat(100))),
        wrapped(&format!("y = n + 1\n{}", "y = y * y\n".repeat(100))),
        wrapped(&format!("y = n\n{}", "y = y * 3 % 7\n".repeat(1000))),
        wrapped("y = n * 4611686018427387904 * 2"),
        wrapped(&format!("y = reshape(x, [{sums}])")),
        wrapped(&format!("y = reshape(x, [-1, {sums}])")),
        calls(200, "f#(x)"),
        calls(40, "f#(x) + f#(x)"),
    ];
    for source in sources {
        assert_eq!(parse(&source, None).unwrap_err().kind, ErrorKind::Limit, "{source:.100}");
    }
    let deepest = format!("y = {}x{}", "relu(".repeat(120), ")".repeat(120));
    assert!(parse(&wrapped(&deepest), None).is_ok());
}

#[test]
fn damaged_text_gives_an_error_within_it() {
    let pieces = ["", "-", "9223372036854775807", "0", "é", "`", "\"", "[]", "n", "\n"];
    for function in EVERY_NODE.split("\n\n") {
        for (position, (at, character)) in function.char_indices().enumerate().step_by(3) {
            let (before, after) = (&function[..at], &function[at + character.len_utf8()..]);
            let source = [before, pieces[position % pieces.len()], after].concat();
            if let Err(error) = parse(&source, None) {
                assert!(error.line <= source.lines().count(), "{error}");
            }
        }
    }
}
