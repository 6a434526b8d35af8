//! Where ONNX Runtime's CPU kernels, which define `com.microsoft`, do what its text doesn't say.
//!
//! The attention tests have keys of zeros, so a result is the mean of the values that a query sees.

use super::runner::{check, check_guarded, refusal};

#[test]
fn the_last_causal_query_sees_every_key() {
    check(
        "q = f32[1,2,1] 0; k = f32[1,3,1] 0; v = f32[1,3,1] 1 3 8
        y = com.microsoft.MultiHeadAttention(q, k, v) num_heads=1 unidirectional=1
        y == f32[1,2,1] 1 4
        z = com.microsoft.MultiHeadAttention(k, q, q) num_heads=1 unidirectional=1
        z == f32[1,3,1] 0",
    );
}

#[test]
fn masks_are_positive_flags_or_limits() {
    for (mask, mean) in [
        ("i32[1,3] 2 -1 1", 4.5),
        ("i32[1,1,3] 0 1 1", 5.5),
        ("i32[1] 2", 2.0),
        ("i32[2] 3 1", 5.5),
        ("i32[5] 2 1 1 1 1", 2.0),
    ] {
        check_guarded(&format!(
            "x = f32[1,3,1] 1 3 8; w = f32[1,3] 0 0 1; m = {mask}; y == f32[1,3,1] {mean}
            y = com.microsoft.Attention(x, w, , m) num_heads=1 do_rotary=0 rotary_embedding_dim=0",
        ));
    }
    let unfit = "x = f32[1,3,1]; w = f32[1,3]; m = i32[3]; y == f32[0]
        y = com.microsoft.Attention(x, w, , m) num_heads=1";
    assert!(refusal(unfit).ends_with("i32[3] is no mask for a batch of 1"));
}

#[test]
fn packed_operands_lie_head_by_head() {
    check(
        "qkv = f32[1,2,2,3,1] 0 0 1 0 0 10 0 0 3 0 0 30; qkv : [1,s,2,3,1]
        q = f32[1,1,2] 0; kv = f32[1,2,2,2,1] 0 1 0 10 0 3 0 30
        y = com.microsoft.MultiHeadAttention(qkv) num_heads=2; y == f32[1,2,2] 2 20
        z = com.microsoft.MultiHeadAttention(q, kv) num_heads=2; z == f32[1,1,2] 2 20",
    );
}

#[test]
fn beams_read_one_anothers_buffers() {
    check(
        "q = f32[2,1,1] 0; k = f32[2,1,3,1] 0; v = f32[2,1,3,1] 3 6 9 30 60 90
        past = i32[1] 2; beams = i32[1,2,3] 1 0 0 0 0 0
        y, a, b = com.microsoft.MultiHeadAttention(q, q, q, , , , k, v, past, beams) num_heads=1
        y == f32[2,1,1] 12 3; b == f32[2,1,3,1] 3 6 0 30 60 0",
    );
}

const GROUP_QUERY: &str = "com.microsoft.GroupQueryAttention";

#[test]
fn a_first_prompt_counts_on_from_its_first_position() {
    check(&format!(
        "x = f32[1,2,2] 1; cos = f32[8,1]; sin = f32[8,1] 0; at = i64[1,2] 2 6
        last = i32[1] 1; total = i32[] 2; k == f32[1,1,2,2] 2 2 3 3
        y, k = {GROUP_QUERY}(x, x, x, , , last, total, cos, sin, at) \
        num_heads=1 kv_num_heads=1 do_rotary=1",
    ));
}

#[test]
fn a_layer_without_new_keys_reads_its_cache_alone() {
    check(&format!(
        "q = f32[1,2,1] 0; e = f32[1,0,1]; p = f32[1,1,4,1] 1 3 8 7; last = i32[1] 2; total = i32[] 3
        y, k = {GROUP_QUERY}(q, e, e, p, p, last, total) num_heads=1 kv_num_heads=1
        y == f32[1,2,1] 2 4; k == f32[1,1,4,1] 1 3 8 0",
    ));
}

#[test]
fn stale_rows_of_a_cache_reach_no_result() {
    let step = |last| {
        format!(
            "q = f32[2,1,1] 0; p = f32[2,1,3,1] 3 6 NaN 4 NaN NaN; last = i32[2] {last}
            total = i32[] 3; y == f32[2,1,1] 3 2; v == f32[2,1,3,1] 3 6 0 4 0 0
            y, k, v = {GROUP_QUERY}(q, q, q, p, p, last, total) num_heads=1 kv_num_heads=1",
        )
    };
    check(&step("2 1"));
    let past_the_total = step("2 1").replace("i32[] 3", "i32[] 2");
    assert!(refusal(&past_the_total).contains("out of range"));
}

#[test]
fn a_sliding_cache_drops_its_oldest_rows() {
    check(&format!(
        "q = f32[1,1,1] 0; new = f32[1,1,1] 9; p = f32[1,1,2,1] 1 3; last = i32[1] 6; total = i32[] 7
        y, k = {GROUP_QUERY}(q, new, new, p, p, last, total) \
        num_heads=1 kv_num_heads=1 local_window_size=2 sliding_window_cache=1
        y == f32[1,1,1] 6; k == f32[1,1,2,1] 3 9",
    ));
}

#[test]
fn a_cache_of_four_bits_has_zero_at_eight() {
    check(&format!(
        "x = f32[1,1,2] 1.25 -9; p = u8[1,1,0,1]; s = f32[1] 0.5; last = i32[1] 0; total = i32[] 1
        y, k = {GROUP_QUERY}(x, x, x, p, p, last, total, , , , , , s, s) num_heads=1 \
        kv_num_heads=1 k_quant_type=PER_TENSOR v_quant_type=PER_TENSOR kv_cache_bit_width=4
        y == f32[1,1,2] 1 -4; k == u8[1,1,1,1] 10",
    ));
}

#[test]
fn wide_rotary_tables_are_read_as_narrow_ones() {
    check(
        "x = f32[1,1,4] 1; at = i64[1,1] 1; cos = f32[2,2] 2 7 5 9; sin = f32[2,2] 0
        y = com.microsoft.RotaryEmbedding(x, at, cos, sin) num_heads=1 rotary_embedding_dim=2
        y == f32[1,1,4] 7 7 1 1",
    );
}

#[test]
fn a_vector_of_scales_is_for_the_columns_in_either_place() {
    check_guarded(
        "a = u8[2,2] 1 2 3 4; w = u8[2,2] 1 0 0 1; each = f32[2] 1 10; rows = f32[2,1] 1 10
        one = f32[] 1; bias = f32[2] 0.5
        y = com.microsoft.MatMulIntegerToFloat(a, w, each, one, , , bias)
        y == f32[2,2] 1.5 20.5 3.5 40.5
        z = com.microsoft.MatMulIntegerToFloat(a, w, one, rows); z == f32[2,2] 1 2 30 40",
    );
}

#[test]
fn quantised_operators_round_and_divide_as_their_kernels_do() {
    check(
        "x = u8[1,1,3] 2 4 10; one = f32[] 1; four = f32[] 4; zero = u8[] 0; odd = u8[] 1
        y = com.microsoft.QLinearAveragePool(x, one, zero, one, zero) \
        kernel_shape=[2] strides=[2] ceil_mode=1 count_include_pad=1
        y == u8[1,1,2] 3 5
        z = com.microsoft.QLinearMul(x, one, zero, odd, one, zero, four, odd); z == u8[1,1,3] 2 2 4",
    );
    check(
        "x = u8[1,2,2] 0; s = f32[] 0.00390625; z = u8[] 0; y == u8[1,2,2] 128
        y = com.microsoft.QLinearSoftmax(x, s, z, s, z) opset=11",
    );
}

#[test]
fn fused_activations_come_after_every_sum() {
    check(
        "x = f32[1,1,3] -2 0 2; x : [1,1,n]; w = f32[1,1,1] 2; c = f32[1] 1
        y = com.microsoft.FusedConv(x, w, c, x) activation=Clip activation_params=[-1.5,6.0]
        y == f32[1,1,3] -1.5 1 6",
    );
    check(
        "x = f32[2,1] -2 2; w = f32[1,1] 2; c = f32[1] 1; y == f32[2,1] -1.5 5
        y = com.microsoft.FusedGemm(x, w, c) activation=LeakyRelu activation_alpha=0.5",
    );
}

#[test]
fn quantised_attention_has_a_scale_for_each_column() {
    check(
        "x = u8[1,2,1] 2 4; w = i8[1,3] 0 0 1; c = f32[3] 0 0 1; s = f32[] 2; each = f32[3] 1 1 5
        z = u8[] 1; y = com.microsoft.QAttention(x, w, c, s, each, , z) num_heads=1
        y == f32[1,2,1] 21",
    );
}

#[test]
fn embeddings_count_ones_and_default_to_the_first_segment() {
    check(
        "ids = i32[1,2] 0; mask = i32[1,2] 1 2; words = f32[1,2] 0; places = f32[2,2] 0
        segments = f32[2,2] 1 3 5 0; ones = f32[2] 1
        y, n = com.microsoft.EmbedLayerNormalization(ids, , words, places, segments, ones, ones, mask)
        y == f32[1,2,2] 0 2; n == i32[1] 1",
    );
    check(
        "ids = i32[1,1] 1; table = u8[2,2] 1 1 9 3; g = u8[2] 5; s = f32[] 0.5; z = u8[] 1
        y = com.microsoft.QEmbedLayerNormalization(ids, , table, table, , g, g, , \
        s, s, , s, s, z, z, , z, z)
        y == f32[1,1,2] 4 0",
    );
}

#[test]
fn block_weights_may_be_inputs_and_be_grouped_in_any_order() {
    check(
        "x = f32[1,32] 1 0; w = u8[1,2,8] 137; s = f32[2] 1 0.5; groups = i32[32] 1 0
        y = com.microsoft.MatMulNBits(x, w, s, , groups) K=32 N=1 block_size=16 weight_prepacked=0
        y == f32[1,1] 8",
    );
}

#[test]
fn an_attribute_that_is_supported_at_its_default_alone_is_refused_elsewhere() {
    let text = "x = f32[1,1,1]; w = f32[1,3]; y == f32[0]
        y = com.microsoft.Attention(x, w) num_heads=1 do_rotary=1";
    assert!(refusal(text).ends_with("`1` as `do_rotary` of com.microsoft.Attention (only 0)"));
}
