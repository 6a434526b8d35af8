//! Cases that ONNX's own operator tests lack.

use graphc_ir::Op;

use super::notation::Case;
use super::runner::{USUAL, check, check_guarded, import, load};

#[test]
fn slices_whose_limits_come_from_data_or_shapes() {
    check(
        "x = i64[100] -1 0 0 0 0; data = f32[30]; end = i64[1] 13; start = ReduceSum(x)
        y = Slice(data, start, end); y == f32[3] 10 11 12",
    );
    check(
        "x = f32[3]; one = i64[1] 1; zero = i64[1] 0; n = Shape(x); end = Sub(n, one)
        y = Slice(x, zero, end); y == f32[2] 0 1",
    );
}

#[test]
fn a_size_from_data_leaves_its_neighbours_known() {
    let text = "x = f32[100] 0 1; two = i64[1] 2; n = ReduceSum(x); count = Cast(n) to=7
        shape = Concat(count, two) axis=0; y = Reshape(x, shape); y == f32[50,2] 0 1";
    check(text);
    let graph = import(&load(&Case::parse(text).in_form(USUAL)), &[], Default::default()).unwrap();
    assert_eq!(graph.shape(graph.outputs()[0].value)[1], 2);
    assert_eq!(graph.nodes().filter(|(_, node)| matches!(node.op, Op::Bind(_))).count(), 1);
}

#[test]
fn expand_keeps_a_size_where_the_target_turns_out_to_be_one() {
    check("x = f32[1]; x : [n]; w = f32[3]; s = Shape(x); y = Expand(w, s); y == f32[3]");
}

#[test]
fn a_quotient_of_sizes_is_a_size() {
    let text = "x = f32[6,2]; a = Shape(x) end=1; b = Shape(x) start=1; q = Div(a, b)
        y = ConstantOfShape(q); y == f32[3] 0";
    check(text);
    let graph = import(&load(&Case::parse(text).in_form(USUAL)), &[], Default::default()).unwrap();
    assert!(graph.bound_symbols().is_empty());
}

/// PyTorch writes a convolution's output size as `1 + (n - 1) / stride`.
#[test]
fn the_last_row_of_a_computed_size_broadcasts() {
    check(
        "x = f32[5]; one = i64[1] 1; two = i64[1] 2; last = i64[1] -1; end = i64[1] 2147483647
        n = Shape(x); m = Sub(n, one); q = Div(m, two); size = Add(q, one)
        head = Expand(one, size); row = Slice(head, last, end); y = Add(head, row); y == i64[3] 2",
    );
}

#[test]
fn a_quotient_of_sizes_rounds_towards_zero() {
    let quotient =
        "nine = i64[1] 9; two = i64[1] 2; n = Shape(x); m = Sub(n, nine); y = Div(m, two)";
    check(&format!("x = f32[2]; {quotient}; y == i64[1] -3"));
    check(&format!("x = f32[16]; {quotient}; y == i64[1] 3"));
}

#[test]
fn onnx_runtimes_domain_needs_no_import() {
    let mut case = Case::parse("x = f32[1] 1; y = com.microsoft.Gelu(x); y == f32[1] 0.841345");
    case.model.opset_import.retain(|import| import.domain.is_empty());
    case.assert_results(&case.run(USUAL).unwrap(), "a model with one import");
}

#[test]
fn statically_quantised_operators_rescale_and_saturate() {
    check(
        "x = u8[2,2] 10 14 2 250; half = f32[] 0.5; one = f32[] 1; ten = u8[] 10; c = i32[2] 4 -4
        a = com.microsoft.QLinearAdd(x, half, ten, x, one, ten, one, ten); a == u8[2,2] 10 16 0 255
        j = com.microsoft.QLinearConcat(one, ten, x, half, ten, x, one, ten) axis=1
        j == u8[2,4] 10 12 10 14 6 130 2 250
        g = com.microsoft.QGemm(x, half, ten, x, one, ten, c) transB=1
        g == f32[2,2] 10 478 482 28830",
    );
}

#[test]
fn flags_past_the_end_of_an_axis_select_nothing() {
    check("x = f32[2,2]; c = bool[3] 0 1 1; y = Compress(x, c) axis=1; y == f32[2,1] 1 3");
}

#[test]
fn an_empty_axis_needs_no_extreme_if_the_result_is_empty() {
    check("x = f32[0,0,2]; y = ArgMin(x) axis=0 keepdims=0; y == i64[0,2]");
}

#[test]
fn a_sequence_without_steps_ends_in_zeros() {
    check(
        "x = f32[1,2,1] 0; w = f32[1,1,1] 1; n = i32[2] 1 0; h = f32[1,2,1] 1
        y, last = RNN(x, w, w, , n, h) hidden_size=1; last == f32[1,2,1] 0.761594 0",
    );
}

#[test]
fn an_empty_tensor_joins_anything() {
    check("x = f32[2,2]; e = f32[0]; e : [0]; y = Concat(e, x) axis=1; y == f32[2,2]");
}

#[test]
fn borders_may_be_longer_than_the_array() {
    let pad = |mode| format!("x = i32[3]; p = i64[2] 5 1; y = Pad(x, p) mode={mode}; y == i32[9]");
    check(&(pad("reflect") + " 1 0 1 2 1 0 1 2 1"));
    check(&(pad("wrap") + " 1 2 0 1 2 0 1 2 0"));
    check(&(pad("edge") + " 0 0 0 0 0 0 1 2 2"));
}

#[test]
fn transposed_convolutions_by_phases_and_by_zeros() {
    let x = "x = f32[1,1,3] 1 10 100";
    check(&format!("{x}; w = f32[1,1,4] 1 2 3 4; y = ConvTranspose(x, w) strides=[2] pads=[1,0] output_padding=[1]
        y == f32[1,1,8] 2 13 24 130 240 300 400 0"));
    check(&format!(
        "{x}; w = f32[1,1,3] 1 2 3; y = ConvTranspose(x, w) strides=[2] pads=[1,1]
        y == f32[1,1,5] 2 13 20 130 200"
    ));
}

#[test]
fn a_scale_is_the_fraction_that_it_stands_for() {
    check("x = f32[10] 1; s = f32[1] 0.7; y = Resize(x, , s) mode=linear; y == f32[7] 1");
}

#[test]
fn sequences_end_at_their_own_lengths_in_both_directions() {
    check(
        "x = f32[2,2,1] 1 1 2 2; w = f32[2,1,1] 0.1; r = f32[2,1,1] 0; n = i32[2] 2 1
        all, last = RNN(x, w, r, , n) direction=bidirectional hidden_size=1
        all == f32[2,2,2,1] 0.099668 0.099668 0.099668 0.099668 0.197375 0 0.197375 0
        last == f32[2,2,1] 0.197375 0.099668 0.099668 0.099668",
    );
}

#[test]
fn a_faint_bin_of_a_windowed_frame_does_not_cancel() {
    // With `e = 2⁻²³`, the second bin is `(1 + e)² - (1 + 2e)`.
    check(
        "x = f32[1,2,1] 1.0000001 1.0000002; step = i64[] 1; w = f32[2] 1.0000001 1
        y = STFT(x, step, w); y == f32[1,1,2,2] 2.0000005 0 1.4210855e-14 0",
    );
}

#[test]
fn whole_powers_are_exact() {
    check(
        "x = i64[3] 3 -1 2; p = i64[3] 39 101 -1; y = Pow(x, p); y == i64[3] 4052555153018976267 -1 0",
    );
}

#[test]
fn nan_is_the_first_extreme() {
    check(
        "x = f32[4] 1 NaN 9 NaN; a = ArgMax(x); b = ArgMin(x) select_last_index=1
        a == i64[1] 1; b == i64[1] 3",
    );
}

#[test]
fn einsum_takes_diagonals_and_broadcasts() {
    check("x = f32[2,2]; y = Einsum(x) equation=ii; y == f32[] 3");
    check("x = f32[2,2]; v = f32[1,2] 1 10; k = f32[2] 1 2; y = Einsum(x, v, k) equation=...i,...i,j->j...
        y == f32[2,2] 10 32 20 64");
}

#[test]
fn nothing_found_is_an_empty_result() {
    check("x = f32[2,3] 0; y = NonZero(x); y == i64[2,0]");
    check("x = f32[2,3] 0 0 NaN; y = NonZero(x); y == i64[2,2] 0 1 2 2");
}

#[test]
fn squeeze_without_axes_asks_for_shapes() {
    check_guarded("x = f32[1,2]; x : [a,b]; y = Squeeze(x); y == f32[2]");
}

#[test]
fn four_bit_weights_lie_low_half_first() {
    let text = "x = f32[1,16] 1 0; w = u8[2,1,8] 137; s = f32[2] 1 0.5
        y = com.microsoft.MatMulNBits(x, w, s) K=16 N=2 bits=4 block_size=16; y == f32[1,2] 8 4";
    check(text);
}

#[test]
fn certain_draws_are_certain() {
    check("p = f32[4] 0 1; y = Bernoulli(p); y == f32[4] 0 1");
    check(
        "x = f32[2,3] -inf 0 -inf -inf -inf 5; y = Multinomial(x) sample_size=2; y == i32[2,2] 1 1 2 2",
    );
}

#[test]
fn large_windows_are_pooled_one_axis_at_a_time() {
    for (node, results) in [("MaxPool", "54 55 70 71"), ("AveragePool", "27 28 43 44")] {
        check(&format!(
            "x = f32[1,1,9,8]; y = {node}(x) kernel_shape=[7,7] strides=[2,1]
            y == f32[1,1,2,2] {results}"
        ));
    }
    check(
        "x = f32[1,1,2,2] 1 2 3 -4; y = AveragePool(x) kernel_shape=[5,5] pads=[2,2,2,2]
        y == f32[1,1,2,2] 0.5",
    );
}

#[test]
fn hardmax_takes_an_empty_axis() {
    check("x = f32[0,2]; y = Hardmax(x) axis=0; y == f32[0,2]");
}
