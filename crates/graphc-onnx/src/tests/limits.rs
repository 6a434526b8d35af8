//! What is past a limit is refused at once, by the limit's name.

use graphc_ir::{ErrorKind, Specialization};
use prost::Message;

use super::notation::Case;
use super::runner::{Form, check};
use crate::OnnxModel;

/// The cause for which a model is refused, when its first operand is an input of any size.
#[track_caller]
fn excess(text: &str) -> String {
    let bytes = Case::parse(text).in_form(Form { inputs: 1, symbolic: true }).encode_to_vec();
    let outcome = OnnxModel::from_bytes(bytes).and_then(|x| x.import(&Specialization::default()));
    let error = outcome.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Limit, "{error}");
    error.message
}

/// `count` copies of `text`, in which `#` is the number of the copy and `%` the one before.
pub fn repeated(count: usize, text: &str) -> String {
    let copy = |n: usize| text.replace('#', &n.to_string()).replace('%', &(n - 1).to_string());
    (1..=count).map(copy).collect::<Vec<_>>().join("\n")
}

#[test]
fn subgraphs_nest_up_to_a_limit() {
    let nested = |depth: usize| {
        let level = "graph g#() -> a# {; a# = If(c) then_branch=@g% else_branch=@plain; }";
        format!(
            "x = f32[1] 2; c = bool[] 1; graph plain() -> x {{; }}
            graph g0() -> a0 {{; a0 = Neg(x); }}; {}
            y = If(c) then_branch=@g{} else_branch=@plain; y == f32[1] -2",
            repeated(depth - 1, level),
            depth - 1
        )
    };
    check(&nested(31));
    assert_eq!(excess(&nested(34)), "subgraphs nest past the limit of 31");
}

#[test]
fn functions_nest_and_expand_up_to_limits() {
    let calls = |count: usize, body: &str| {
        let functions = repeated(count, &format!("function F#(a) -> b {{; {body}; }}"));
        format!(
            "x = f32[1] 2; function F0(a) -> b {{; b = Neg(a); }}; {functions}
            y = local.F{count}(x); y == f32[1] -2"
        )
    };
    check(&calls(63, "b = local.F%(a)"));
    for too_deep in [calls(64, "b = local.F%(a)"), calls(1, "b = local.F#(a)")] {
        assert_eq!(excess(&too_deep), "subgraphs and functions nest past the limit of 64");
    }
    let doubling = calls(60, "t = local.F%(a); b = local.F%(t)");
    assert_eq!(excess(&doubling), "the model expands past the limit of 2000000 nodes");
}

#[test]
fn lists_parts_and_unrolled_loops_have_limits() {
    let refusal = |nodes: &str| excess(&format!("x = f32[1]; {nodes}; y == f32[0]"));
    assert_eq!(refusal("s = i64[33] 1; y = Reshape(x, s)"), "33 axes are past the limit of 32");
    assert_eq!(
        refusal("s = i64[65537] 1; y = Reshape(x, s)"),
        "a list of 65537 sizes is past the limit of 65536"
    );
    assert_eq!(
        refusal("w = u8[10001] 0; one = i64[] 1; y = SplitToSequence(w, one)"),
        "10001 parts are past the limit of 10000"
    );
    let turning = refusal(
        "w = f32[1,2]; n = i64[] 10001; graph body(i, c, a) -> c,b {; b = Transpose(a); }
        y = Loop(n, , w) body=@body",
    );
    assert!(turning.ends_with("past the limit of 10000"), "{turning}");
}

#[test]
fn a_long_chain_of_joined_sizes_takes_no_deep_recursion() {
    let text = format!(
        "x = i64[65]; one = i64[1] 1; s0 = ReduceSum(x); {}; y = Reshape(x, s3000); y == f32[0]",
        repeated(3000, "s# = Concat(s%, one) axis=0")
    );
    assert_eq!(excess(&format!("{text}; x : [65]")), "3001 axes are past the limit of 32");
}
