//! Valid models that other runtimes have got wrong.

use graphc_ir::Specialization;
use graphc_tensor::Dim;

use super::notation::{Case, constant, initializer};
use super::runner::{Form, USUAL, check, check_guarded, execute, import, load};

#[test]
fn dimension_names_are_opaque_and_unknowns_are_fresh() {
    let text = "x = f32[2,3,4,5,6,7,8] -1; x : [a.b c:0,?,?,,-1,-1,x_1]; y = Neg(x)
        y == f32[2,3,4,5,6,7,8] 1";
    check(text);
    let model = load(&Case::parse(text).in_form(USUAL));
    let names = ["a.b c:0", "x_1_", "x_2", "x_3", "x_4", "x_5", "x_1"];
    assert_eq!(model.signature().inputs[0].shape, Some(names.map(Dim::named).into()));
}

#[test]
fn a_dimension_named_like_a_formula_is_a_label() {
    check(
        "x = f32[1,1,6]; x : [1,1,W]; y = Neg(x); y : [1,1,floor(W/2 - 1/2) + 1]
        y == f32[1,1,6] 0 -1 -2 -3 -4 -5",
    );
}

#[test]
fn declared_output_shapes_are_hints() {
    check("x = f32[2,4] 0; x : [a,4]; y = Sigmoid(x); y : [b,c]; y == f32[2,4] 0.5");
    check("x = f32[2,4] 0; y = Sigmoid(x); y : [7]; y == f32[2,4] 0.5");
}

#[test]
fn a_pinned_input_overrules_later_declarations() {
    check("x = f32[1,4] 0; x : [1,4]; y = Sigmoid(x); y : [N,4]; y == f32[1,4] 0.5");
}

#[test]
fn a_slice_to_the_largest_integer_ends_with_the_axis() {
    for end in [i64::MAX, i32::MAX.into()] {
        check(&format!(
            "x = f32[4]; s = i64[1] 1; e = i64[1] {end}; y = Slice(x, s, e); y == f32[3] 1 2 3"
        ));
    }
}

#[test]
fn a_slice_to_the_least_integer_reverses() {
    check(
        "x = f32[4] 1 2 3 4; s = i64[1] -1; e = i64[1] -9223372036854775808; a = i64[1] 0
        y = Slice(x, s, e, a, s); y == f32[4] 4 3 2 1",
    );
}

#[test]
fn a_slice_from_the_end_is_clamped() {
    let slice = "s = i64[1] -5; e = i64[1] 9223372036854775807; y = Slice(x, s, e)";
    check(&format!("x = f32[3]; {slice}; y == f32[3] 0 1 2"));
    check(&format!("x = f32[8]; {slice}; y == f32[5] 3 4 5 6 7"));
}

#[test]
fn a_zero_in_a_reshape_copies_a_size_unless_it_is_allowed() {
    check("x = f32[2,3,4]; s = i64[2] 0 -1; y = Reshape(x, s); y == f32[2,12]");
    check("x = f32[3,0]; s = i64[2] 0 3; y = Reshape(x, s) allowzero=1; y == f32[0,3]");
}

#[test]
fn negative_indices_count_from_the_end() {
    check(
        "i = i64[2] -1 -3; x = f32[3] 5 6 7; u = f32[2] 1 2; n = i64[2,1] -1 -3
        a = Gather(x, i); a == f32[2] 7 5
        b = GatherElements(x, i); b == f32[2] 7 5
        c = GatherND(x, n); c == f32[2] 7 5
        d = ScatterElements(x, i, u); d == f32[3] 2 6 1
        e = ScatterND(x, n, u); e == f32[3] 2 6 1",
    );
    check("x = f32[2,3,4]; i = i64[] -1; s = Shape(x); y = Gather(s, i); y == i64[] 4");
}

#[test]
fn sums_of_nothing_are_zero() {
    check("a = f32[2,2] 1; b = f32[2,3] 1; y = MatMul(a, b); y == f32[2,3] 2");
    check("a = f32[2,0]; b = f32[0,3]; y = MatMul(a, b); y == f32[2,3] 0");
    check("x = f32[2,0]; a = i64[1] 1; y = ReduceSum(x, a); y == f32[2,1] 0");
}

#[test]
fn an_initializer_that_is_an_input_is_a_default() {
    let case = Case::parse("w = f32[2] 5; x = f32[2] 1; y = Add(x, w); y == f32[2] 6");
    let mut proto = case.in_form(Form { inputs: 2, symbolic: true });
    proto.graph.as_mut().unwrap().initializer.push(initializer("w", &case.operands[0].1));
    let (model, x) = (load(&proto), constant("f32[2] 1"));
    let defaults: Vec<_> = model.signature().inputs.iter().map(|input| input.has_default).collect();
    assert_eq!(defaults, [true, false]);

    let graph = import(&model, &[], Specialization::default()).unwrap();
    assert_eq!(execute(&graph, std::slice::from_ref(&x)).unwrap(), [constant("f32[2] 6")]);
    let overridden = Specialization { overridden: ["w".into()].into(), ..Default::default() };
    let graph = import(&model, &[], overridden).unwrap();
    assert_eq!(graph.inputs()[1].name, "w");
    assert_eq!(execute(&graph, &[x, constant("f32[2] 7")]).unwrap(), [constant("f32[2] 8")]);
}

#[test]
fn inputs_keep_their_places_after_one_that_is_left_out() {
    check("x = f32[2] -9 9; m = f32[] 6; y = Clip(x, , m); y == f32[2] -9 6");
    // Every gate is one half and the candidate is 0, so the memory halves.
    check(
        "x = f32[2,1,1] 1; w = f32[1,4,1] 0; h = f32[1,1,1] 9; c = f32[1,1,1] 4
        , last, memory = LSTM(x, w, w, , , h, c) hidden_size=1
        memory == f32[1,1,1] 1; last == f32[1,1,1] 0.380797",
    );
    check(
        "opset 11; x = f32[2]; none = f32[0]; s = i64[1] 4; y = Resize(x, none, none, s)
        y == f32[4] 0 0 1 1",
    );
}

#[test]
fn an_if_on_a_dimension_has_the_rank_of_the_branch_taken() {
    let model = "x : [2,n]; one = i64[1] 1; s = Shape(x); n = Gather(s, one); c = Equal(n, one)
        graph yes() -> a {; a = Squeeze(x, one); }
        graph no() -> b {; b = Identity(x); }
        y = If(c) then_branch=@yes else_branch=@no";
    check_guarded(&format!("x = f32[2,1]; {model}; y == f32[2]"));
    check_guarded(&format!("x = f32[2,3]; {model}; y == f32[2,3]"));
}

#[test]
fn a_value_that_only_a_subgraph_uses_survives() {
    check(
        "x = f32[2] 1 2; c = bool[] 0; outer = Neg(x)
        graph yes() -> a {; a = Identity(x); }
        graph no() -> b {; b = Add(outer, outer); }
        y = If(c) then_branch=@yes else_branch=@no; y == f32[2] -2 -4",
    );
}

#[test]
fn an_output_may_be_an_input_an_initializer_or_another_output() {
    check(
        "x = f32[2] 1; w = f32[2] 2; y = Add(x, w); z = Identity(y)
        x == f32[2] 1; w == f32[2] 2; y == f32[2] 3; z == f32[2] 3",
    );
}

#[test]
fn the_inside_of_a_pattern_may_be_an_output_too() {
    check(
        "x = f32[2] 1 -1; k = f32[] 1.702; t = Mul(x, k); s = Sigmoid(t); y = Mul(x, s)
        s == f32[2] 0.845796 0.154204; y == f32[2] 0.845796 -0.154204",
    );
}

#[test]
fn what_only_looks_like_a_layer_norm_keeps_its_meaning() {
    let norm = |mean: &str, scale: &str| {
        format!(
            "opset 13; x = f32[2,2] 0 2 4 10; g = {scale}; m = ReduceMean(x) {mean}
            c = Sub(x, m); q = Mul(c, c); v = ReduceMean(q) {mean}; d = Sqrt(v); n = Div(c, d)
            y = Mul(n, g)"
        )
    };
    let unit = "f32[] 1";
    check(&(norm("axes=[1] keepdims=0", unit) + "; y == f32[2,2] -0.27735 -1.666667 0.83205 1"));
    check(&(norm("axes=[0]", unit) + "; y == f32[2,2] -1 -1 1 1"));
    check(&(norm("axes=[1]", "f32[2,1] 2 3") + "; y == f32[2,2] -2 2 -3 3"));
}

#[test]
fn a_product_s_neighbours_keep_their_meaning() {
    check(
        "a = f32[2,2]; b = f32[2,1] 1 0; bias = f32[1,4]; t = Transpose(a) perm=[0,1]
        p = MatMul(t, b); y = Add(p, bias); y == f32[2,4] 0 1 2 3 2 3 4 5",
    );
}

#[test]
fn a_grouped_convolution_takes_a_full_size_addend() {
    let sums = (0..272).map(|at| {
        let first_channel = at / 2 / 34 * 34;
        (first_channel..first_channel + 34).map(|channel| 2 * channel + at % 2).sum::<i32>() + at
    });
    let sums: Vec<_> = sums.map(|sum| sum.to_string()).collect();
    check(&format!(
        "x = f32[1,136,1,2]; w = f32[136,34,1,1] 1; k = f32[1,136,1,2]; c = Conv(x, w) group=4
        y = Add(c, k); y == f32[1,136,1,2] {}",
        sums.join(" ")
    ));
}

#[test]
fn casts_there_and_back_lose_what_they_lose() {
    check(
        "x = f32[2] 0.6 -1.7; i = Cast(x) to=6; y = Cast(i) to=1; y == f32[2] 0 -1
        h = Cast(x) to=10; z = Cast(h) to=1; z == f32[2] 0.60009766 -1.7001953",
    );
}

#[test]
fn a_pad_before_a_max_pool_counts() {
    check(
        "x = f32[1,1,3] -1 -2 -3; p = i64[6] 0 0 1; z = Pad(x, p); y = MaxPool(z) kernel_shape=[2]
        y == f32[1,1,4] 0 -1 -2 0",
    );
}

#[test]
fn a_softmax_of_nothing_but_minus_infinity_is_nan() {
    check(
        "x = f32[2,2] 0 -inf -inf -inf; zero = f32[] 0; s = Softmax(x); n = IsNaN(s)
        y = Where(n, zero, s); s == f32[2,2] 1 0 NaN NaN; y == f32[2,2] 1 0 0 0",
    );
}

#[test]
fn integer_division_and_both_remainders() {
    check(
        "a = i64[1] -7; b = i64[1] 2; q = Div(a, b); m = Mod(a, b); f = Mod(a, b) fmod=1
        q == i64[1] -3; m == i64[1] 1; f == i64[1] -1",
    );
}

#[test]
fn nearest_resize_by_two_is_not_always_a_repeat() {
    check(
        "x = f32[4] 1 2 3 4; s = f32[1] 2; y = Resize(x, , s) nearest_mode=floor
        y == f32[8] 1 1 1 2 2 3 3 4",
    );
}

#[test]
fn the_overhang_of_ceil_mode_is_not_padding() {
    check(
        "x = f32[1,1,3] 2 4 6
        y = AveragePool(x) kernel_shape=[2] strides=[2] ceil_mode=1 count_include_pad=1
        y == f32[1,1,2] 3 6",
    );
}

#[test]
fn same_padding_counts_the_dilation() {
    check(
        "x = f32[1,1,5]; w = f32[1,1,3] 1; y = Conv(x, w) auto_pad=SAME_UPPER dilations=[2]
        y == f32[1,1,5] 2 4 6 4 6",
    );
}

#[test]
fn defaults_follow_the_opset() {
    check("opset 11; x = f32[1,2,3] 0; y = Softmax(x); y == f32[1,2,3] 0.166667");
    check("opset 13; x = f32[1,2,3] 0; y = Softmax(x); y == f32[1,2,3] 0.333333");
    check("opset 18; x = f32[2,2]; a = i64[1] 1; y = ReduceMax(x, a); y == f32[2,1] 1 3");
    check("opset 17; x = f32[2,2]; y = ReduceMax(x) axes=[1]; y == f32[2,1] 1 3");
}

#[test]
fn a_layer_norm_survives_a_large_mean() {
    check(
        "x = f32[4] 50000 50001 50002 50003; g = f32[4] 1; y = LayerNormalization(x, g)
        y == f32[4] -1.34164 -0.447212 0.447212 1.34164",
    );
}

#[test]
fn shape_arithmetic_leaves_nothing_to_grow() {
    let chain = |depth: usize| {
        let block = |i: usize| {
            format!(
                "s{i} = Shape(x{i}); n{i} = Gather(s{i}, first); t{i} = Concat(n{i}, open) axis=0
                r{i} = Reshape(x{i}, t{i}); x{} = Add(r{i}, one);",
                i + 1
            )
        };
        let blocks: String = (0..depth).map(block).collect();
        Case::parse(&format!(
            "x0 = f32[2,3] 0; x0 : [n,3]; first = i64[1] 0; open = i64[1] -1; one = f32[] 1; {blocks}
            x{depth} == f32[2,3] {depth}"
        ))
    };
    let nodes = [1000, 2000].map(|depth| {
        let case = chain(depth);
        let graph = import(&load(&case.in_form(USUAL)), &[], Specialization::default()).unwrap();
        case.assert_results(&execute(&graph, &[case.operands[0].1.clone()]).unwrap(), "the chain");
        assert!(graph.requirements().is_empty());
        graph.node_count()
    });
    assert_eq!(nodes[1] - nodes[0], 1000, "each block adds its sum, and no other node");
}

#[test]
fn half_floats_stay_wide_between_arithmetic_nodes() {
    check(
        "x = f16[1] 1; tiny = f16[1] 0.0001; a = Add(x, tiny); y = Sub(a, x)
        a == f16[1] 1; y == f16[1] 0.0001",
    );
    for between in ["Unsqueeze(a, zero)", "Concat(a) axis=0", "Resize(a, , one) mode=linear"] {
        check(&format!(
            "x = f16[1] 1; tiny = f16[1] 0.0001; zero = i64[1] 0; one = f32[1] 1.25
            a = Add(x, tiny); b = {between}; c = Sub(b, x); y = ReduceSum(c) keepdims=0
            y == f16[] 0.0001"
        ));
    }
}

#[test]
fn dynamic_quantisation_truly_divides() {
    check(
        "x = f32[6] 0 2 -3 -2.5 1.34 0.5; y, scale, zero = DynamicQuantizeLinear(x)
        y == u8[6] 153 255 0 26 221 179; scale == f32[] 0.0196078; zero == u8[] 153",
    );
}
