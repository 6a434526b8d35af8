//! The program after each stage, for AVX2 whatever the host is.

use graphc::{CompileOptions, Isa, Model, Stage};
use insta::assert_snapshot;

fn dump(source: &str, after: Stage) -> String {
    dump_with(source, after, CompileOptions::default())
}

fn dump_with(source: &str, after: Stage, options: CompileOptions) -> String {
    let options = options.isa(Isa::Avx2).row_major_inputs(true);
    Model::parse(source).unwrap().dump(after, &options, &[]).unwrap().to_string()
}

/// The fused form of a graph that must be a single kernel.
fn one_kernel(source: &str) -> String {
    let fused = dump(source, Stage::Fuse);
    assert_eq!(fused.lines().filter(|line| line.starts_with("kernel")).count(), 1, "{fused}");
    fused
}

#[test]
fn a_layer_through_every_stage() {
    let source = "fn main(x: f32[batch, 12], w: f32[12, 16]) -> (y) {
        unused = exp(x)
        y = relu(x @ w * (1.0 / 4.0) + iota(16, f32))
    }";
    for (name, stage) in [
        ("layer_import", Stage::Import),
        ("layer_shapes", Stage::Shapes),
        ("layer_simplify", Stage::Simplify),
        ("layer_layout", Stage::Layout),
        ("layer_fuse", Stage::Fuse),
        ("layer_plan", Stage::Plan),
    ] {
        assert_snapshot!(
            name,
            dump_with(source, stage, CompileOptions::default().dim("batch", 24))
        );
    }
}

#[test]
fn a_map_with_a_tail_as_kernel_ir_and_machine_code() {
    let source = "fn main(x: f32[11]) -> (y) { y = x * 2.0 + 1.0 }";
    assert_snapshot!("tail_kernels", dump(source, Stage::Kernels));
    assert_snapshot!("tail_asm", dump(source, Stage::Asm));
}

#[test]
fn a_scalar_kernel_in_cranelift_ir() {
    let clif = dump("fn main(x: f64[n]) -> (y) { y = scan(x, sum) }", Stage::Clif);
    // The signature's line names the host's calling convention.
    let lines: Vec<_> = clif.lines().filter(|line| !line.starts_with("function")).collect();
    assert_snapshot!("scalar_clif", lines.join("\n"));
}

#[test]
fn option_prices_are_one_kernel() {
    assert_snapshot!(one_kernel(
        "fn main(s: f32[n], k: f32[n], t: f32[n]) -> (call, put) {
            vt = sqrt(t) * 0.3
            d1 = (log(s / k) + t * 0.065) / vt
            n1 = erf(d1 * 0.70710678) * 0.5 + 0.5
            n2 = erf((d1 - vt) * 0.70710678) * 0.5 + 0.5
            kd = k * exp(t * -0.02)
            call = s * n1 - kd * n2
            put = call + (kd - s)
        }"
    ));
}

#[test]
fn an_adam_step_is_one_kernel() {
    assert_snapshot!(one_kernel(
        "fn main(w: f32[n], g: f32[n], m: f32[n], v: f32[n]) -> (w2, m2, v2) {
            m2 = m * 0.9 + g * 0.1
            v2 = v * 0.999 + g * g * 0.001
            w2 = w - m2 / (sqrt(v2) + 1e-8) * 1e-3
        }"
    ));
}

#[test]
fn a_residual_rms_norm_is_one_kernel() {
    assert_snapshot!(one_kernel(
        "fn main(x: f32[rows, 1024], skip: f32[rows, 1024], gain: f32[1024]) -> (y) {
            h = x + skip
            y = h / sqrt(mean(h * h, axes = [-1], keepdims = true) + 1e-6) * gain
        }"
    ));
}

#[test]
fn a_masked_softmax_is_one_kernel() {
    assert_snapshot!(one_kernel(
        "fn main(x: f32[b, 12, s, s], keep: bool[b, 1, 1, s]) -> (y) {
            masked = select(keep, x * 0.125, -inf)
            y = softmax(masked, axis = -1)
        }"
    ));
}

#[test]
fn normalizing_an_image_is_one_kernel() {
    assert_snapshot!(one_kernel(
        "fn main(image: u8[h, w, 3]) -> (y) {
            unit = cast(image, f32) / 255.0
            y = transpose((unit - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225], [2, 0, 1])
        }"
    ));
}

#[test]
fn attention_stores_no_square_array() {
    assert_snapshot!(dump(
        "fn main(q: f32[4, s, 32], k: f32[4, s, 32], v: f32[4, s, 32]) -> (y) {
            scores = q @ transpose(k, [0, 2, 1]) * 0.125
            y = softmax(scores, axis = -1) @ v
        }",
        Stage::Fuse
    ));
}

#[test]
fn a_loop_fills_its_array_in_place() {
    let source = "fn main(x: f16[steps, 8]) -> (y) {
        y = for i in 0..steps with (wide = f32(x)) {
            rows = f16(wide)
            yield f32(scatter(rows, tanh(rows[0]), i64(i)))
        }
    }";
    assert_snapshot!(dump(source, Stage::Fuse));
}

/// The line that defines `name` after layout.
fn laid_out(source: &str, name: &str) -> String {
    let graph = dump(source, Stage::Layout);
    let line = graph.lines().find(|line| line.trim_start().starts_with(&format!("{name}:")));
    line.unwrap_or_else(|| panic!("{graph}")).into()
}

#[test]
fn channels_stay_last_through_reshapes_of_symbolic_sizes() {
    let source = "fn main(x: f32[n, (h + 15) / 16 * ((w + 15) / 16), 48], like: f32[h, w]) -> (y) {
        image = exp(reshape(transpose(x, [0, 2, 1]), [n, 48, (h + 15) / 16, (w + 15) / 16]))
        y = sum(image, 2)
    }";
    assert!(laid_out(source, "image").contains("order [0, 2, 3, 1]"));
}

#[test]
fn channels_stay_last_through_a_reshape_that_merges_them_with_rows() {
    let source = "fn main(x: f32[1, 8, 8, 48]) -> (y) {
        pairs = transpose(reshape(transpose(x, [0, 3, 1, 2]), [192, 2, 4, 2]), [0, 2, 1, 3])
        patches = exp(transpose(reshape(pairs, [48, 16, 4]), [2, 1, 0]))
        y = sum(patches, 1)
    }";
    assert!(laid_out(source, "patches").contains("order [1, 0, 2]"));
}

#[test]
fn an_enlarged_image_keeps_its_layout() {
    let source = "fn main(x: f32[1, 8, 8, 48]) -> (y) {
        planes = reshape(transpose(x, [0, 3, 1, 2]), [1, 48, 8, 1, 8, 1])
        large = exp(reshape(broadcast(planes, [1, 48, 8, 2, 8, 2]), [1, 48, 16, 16]))
        y = sum(large, 2)
    }";
    assert!(laid_out(source, "large").contains("order [0, 2, 3, 1]"));
}

#[test]
fn a_sum_of_two_products_in_different_shapes_stays_where_it_is() {
    let source = "fn main(a: f32[6, 4, 5], b: f32[2, 3, 4, 5], w: f32[5, 5]) -> (y) {
        y = reshape(a @ w, [2, 3, 4, 5]) + b @ w
    }";
    assert_eq!(dump(source, Stage::Simplify).matches("reshape").count(), 1);
}

#[test]
fn attention_is_one_kernel_though_its_mask_is_added_in_another_shape() {
    one_kernel(
        "fn main(q: f32[12, 4, 16], k: f32[12, 16, 40], v: f32[12, 40, 16], mask: f32[3, 1, 4, 40]) -> (y) {
            y = softmax(reshape(reshape(q @ k, [3, 4, 4, 40]) + mask, [12, 4, 40])) @ v
        }",
    );
}
