//! Sizes that are computed, or come from data or from inputs. The results are ONNX Runtime's.

use super::runner::{check, check_calls, check_guarded};

/// Makes `a` and `b` of the elements of `x` that `p` and `q` pick.
const PICKED: &str = "x = f32[3] 1 2 4; a = Compress(x, p); b = Compress(x, q)";

#[test]
fn a_size_from_data_broadcasts_if_it_is_one() {
    let calls = [
        "p = bool[3] 0 1 0; q = bool[3] 1; y == f32[3] 1 0 -2",
        "p = bool[3] 1 1 0; q = bool[3] 0 0 1; y == f32[2] -3 -2",
        "p = bool[3] 1 1 0; q = bool[3] 0 1 1; y == f32[2] -1 -2",
        "p = bool[3] 0; q = bool[3] 0 0 1; y == f32[0]",
        "p = bool[3] 1 1 0; q = bool[3] 1 ! the shapes [found] and [found_",
    ];
    assert_eq!(check_calls(&format!("{PICKED}; y = Sub(a, b)"), &calls), 1);
}

#[test]
fn every_operator_that_broadcasts_takes_a_one_from_data() {
    for (nodes, result) in [
        ("k = Less(a, b); y = Where(k, a, b)", "f32[3] 1 2 2"),
        ("y = Max(a, b, x)", "f32[3] 2 2 4"),
        ("y = PRelu(b, a)", "f32[3] 1 2 4"),
        ("s = Shape(b); y = Expand(a, s)", "f32[3] 2"),
        ("s = Shape(a); y = Expand(b, s)", "f32[3] 1 2 4"),
        ("y = Einsum(a, b) equation=i,i->i", "f32[3] 2 4 8"),
        (
            "at = i64[2] 1 2; u = Unsqueeze(a, at); v = Unsqueeze(b, at); y = MatMul(u, v)",
            "f32[3,1,1] 2 4 8",
        ),
    ] {
        check(&format!("p = bool[3] 0 1 0; q = bool[3] 1; {PICKED}; {nodes}; y == {result}"));
    }
}

#[test]
fn a_size_from_data_meets_an_inputs_one() {
    let model = "v : [j]; t = f32[] 0.5; one = i64[1] 1; k = Greater(x, t); at = NonZero(k)
        ix = Transpose(at); s = Shape(at); n = Gather(s, one); u = Expand(v, n); y = ScatterND(x, ix, u)";
    let calls = [
        "x = f32[3] 2 1 0; v = f32[1] 9; y == f32[3] 9 9 0",
        "x = f32[3] 2 0 1; v = f32[2] 7 8; y == f32[3] 7 0 8",
        "x = f32[2] 0; v = f32[1] 9; y == f32[2] 0",
    ];
    assert_eq!(check_calls(model, &calls), 1);
}

#[test]
fn a_loop_carries_a_value_that_meets_another_size_from_data() {
    let model =
        "graph body(i, c, sum) -> c,next {; next = Add(b, sum); }; y = Loop(n, , a) body=@body";
    let calls = [
        "p = bool[3] 1 1 0; q = bool[3] 0 0 1; n = i64[] 2; y == f32[2] 9 10",
        "p = bool[3] 1 1 0; q = bool[3] 0 1 1; n = i64[] 3; y == f32[2] 7 14",
    ];
    assert_eq!(check_calls(&format!("{PICKED}; {model}"), &calls), 1);
}

#[test]
fn a_target_from_data_may_hold_minus_one_and_zero() {
    let calls = [
        "x = f32[2,3,4]; t = i64[3] 0 -1 2; y == f32[2,6,2]",
        "x = f32[2,3,4]; t = i64[3] -1 0 1; y == f32[8,3,1]",
        "x = f32[2,3,4]; t = i64[3] 4 3 2; y == f32[4,3,2]",
        "x = f32[0,3,4]; t = i64[3] -1 0 2; y == f32[0,3,2]",
        "x = f32[2,3,4]; t = i64[3] -1 -1 24 ! can't be reshaped",
        "x = f32[2,3,4]; t = i64[3] -1 5 1 ! can't be reshaped",
        "x = f32[2,0,4]; t = i64[3] 0 0 -1 ! can't be reshaped",
        "x = f32[2,3,4]; t = i64[3] -2 3 4 ! must be from -1",
    ];
    assert_eq!(check_calls("t : [3]; y = Reshape(x, t)", &calls), 1);
    let calls = [
        "x = f32[2,0]; t = i64[2] 0 5; y == f32[0,5]",
        "x = f32[2,3]; t = i64[2] -1 2; y == f32[3,2]",
    ];
    assert_eq!(check_calls("t : [2]; y = Reshape(x, t) allowzero=1", &calls), 1);
}

#[test]
fn a_target_from_shapes_may_hold_minus_one_and_zero() {
    let model = "i = i64[3] 1 1 0; s = Shape(x); t = Gather(s, i); y = Reshape(x, t)";
    check_calls(model, &["x = f32[2,0,2]; y == f32[2,0,2]"]);
    let model = "two = i64[1] 2; s = Shape(k); first = Sub(s, two); t = Concat(first, two) axis=0; y = Reshape(x, t)";
    let calls = ["5", "2", "1"].map(|k| format!("x = f32[3,2]; k = f32[{k}]; y == f32[3,2]"));
    check_calls(model, &calls.each_ref().map(String::as_str));
}

#[test]
fn limits_counts_and_amounts_need_no_recompiling() {
    let once = |model, calls: &[&str]| assert_eq!(check_calls(model, calls), 1, "{model}");
    once(
        "axes = i64[2] 0 1; y = Slice(x, s, e, axes)",
        &[
            "x = f32[2,3]; s = i64[2] 1 -2; e = i64[2] 9223372036854775807 -1; y == f32[1,1] 4",
            "x = f32[3,3]; s = i64[2] -9 1; e = i64[2] 2 9; y == f32[2,2] 1 2 4 5",
            "x = f32[3,3]; s = i64[2] 2 0; e = i64[2] 1 3; y == f32[0,3]",
        ],
    );
    once(
        "y, at = TopK(x, k)",
        &[
            "x = f32[4] 1 7 3 5; k = i64[1] 2; y == f32[2] 7 5",
            "x = f32[3] 1 7 3; k = i64[1] 3; y == f32[3] 7 3 1",
            "x = f32[3] 1 7 3; k = i64[1] 0; y == f32[0]",
        ],
    );
    once(
        "y = Pad(x, p)",
        &[
            "x = f32[2] 1 2; p = i64[2] 1 2; y == f32[5] 0 1 2 0 0",
            "x = f32[3] 1 2 3; p = i64[2] -1 1; y == f32[3] 2 3 0",
        ],
    );
    once(
        "y = Pad(x, p) mode=reflect",
        &[
            "x = f32[3] 1 2 3; p = i64[2] 2 1; y == f32[6] 3 2 1 2 3 2",
            "x = f32[3] 1 2 3; p = i64[2] 0 -1; y == f32[2] 1 2",
        ],
    );
    once(
        "y = Tile(x, r)",
        &[
            "x = f32[2] 1 2; r = i64[1] 2; y == f32[4] 1 2",
            "x = f32[2] 1 2; r = i64[1] 3; y == f32[6] 1 2",
        ],
    );
}

#[test]
fn scales_need_no_recompiling() {
    let once = |model, calls: &[&str]| assert_eq!(check_calls(model, calls), 1, "{model}");
    once(
        "y = Resize(x, , s) coordinate_transformation_mode=asymmetric nearest_mode=floor",
        &[
            "x = f32[2,2]; s = f32[2] 1 2; y == f32[2,4] 0 0 1 1 2 2 3 3",
            "x = f32[1,10]; s = f32[2] 1 0.6; y == f32[1,6] 0 1 3 5 6 8",
            "x = f32[2,2]; s = f32[2] 1 -0.1 ! must be from 0",
        ],
    );
    // The infinity stays in its own row.
    once(
        "y = Resize(x, , s) mode=linear coordinate_transformation_mode=asymmetric",
        &[
            "x = f32[2,2] 0 4 0 8; s = f32[2] 1 2; y == f32[2,4] 0 2 4 4 0 4 8 8",
            "x = f32[2,2] 0 4 inf inf; s = f32[2] 1 1; y == f32[2,2] 0 4 inf inf",
        ],
    );
    once(
        "ones = f32[1] 1; m = ReduceMax(d); s = Concat(ones, m) axis=0; y = Resize(x, , s)",
        &[
            "x = f32[2,2]; d = f32[100] 1 2; y == f32[2,4] 0 0 1 1 2 2 3 3",
            "x = f32[1,2]; d = f32[99] 3; y == f32[1,6] 0 0 0 1 1 1",
        ],
    );
    once(
        "y = Resize(x, , , s) keep_aspect_ratio_policy=not_larger",
        &[
            "x = f32[2,2] 7; s = i64[2] 4 9; y == f32[4,4] 7",
            "x = f32[2,4] 7; s = i64[2] 9 2; y == f32[1,2] 7",
        ],
    );
}

#[test]
fn a_node_that_needs_a_number_still_gets_it_from_an_input() {
    check_guarded("x = f32[3]; t = i64[2] 1 3; r = Reshape(x, t); y = Squeeze(r); y == f32[3]");
}

#[test]
fn an_inputs_one_broadcasts_inside_a_branch() {
    let model = "graph yes() -> r {; r = Add(a, b); }; graph no() -> s {; s = Neg(a); }
        y = If(c) then_branch=@yes else_branch=@no";
    let calls = [
        "a = f32[3]; b = f32[2]; c = bool[] 0; y == f32[3] 0 -1 -2",
        "a = f32[3]; b = f32[1] 5; c = bool[] 1; y == f32[3] 5 6 7",
        "a = f32[3]; b = f32[2]; c = bool[] 1 ! don't broadcast",
    ];
    check_calls(model, &calls);
}
