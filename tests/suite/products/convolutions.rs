//! The forms of convolutions of floats.

use graphc::{CompileOptions, Stage};

use super::{Product, floats};

#[test]
fn a_large_3x3_convolution_takes_winograds_form_unless_told_not_to() {
    let text =
        "fn main(x: f32[n, 64, 14, 13]) -> (y) { y = relu(conv(x, load(WEIGHTS), padding = 1)) }";
    let product =
        Product::new(text, floats(&[2, 64, 14, 13], |x| x), &floats(&[70, 64, 3, 3], |x| x));
    let direct = CompileOptions::default().direct_convolutions(true);
    assert!(product.is_transformed(CompileOptions::default()));
    assert!(!product.is_transformed(direct));
    product.agrees(&CompileOptions::default(), 2e-5);
}

#[test]
fn winograds_form_serves_images_of_any_size() {
    let text = "fn main(x: f32[1, 128, h, w]) -> (y) { y = conv(x, load(WEIGHTS), padding = 1) }";
    for [height, width] in [[1, 1], [4, 7]] {
        let x = floats(&[1, 128, height, width], |x| x);
        let product = Product::new(text, x, &floats(&[128, 128, 3, 3], |x| x));
        assert!(product.is_transformed(CompileOptions::default()));
        product.agrees(&CompileOptions::default(), 2e-5);
    }
}

#[test]
fn a_convolution_along_a_line_takes_winograds_form_for_any_taps_and_dilation() {
    for (taps, dilation, length) in [(3, 1, 1), (4, 2, 9), (5, 3, 14), (7, 1, 6), (11, 2, 11)] {
        let text = format!(
            "fn main(x: f32[n, 96, length]) -> (y) {{
                y = conv(x, load(WEIGHTS), dilations = {dilation}, padding = {})
            }}",
            taps / 2 * dilation
        );
        let (x, weights) = (floats(&[2, 96, length], |x| x), floats(&[100, 96, taps], |x| x));
        let product = Product::new(&text, x, &weights);
        assert!(product.is_transformed(CompileOptions::default()));
        product.agrees(&CompileOptions::default(), 2e-5);
    }
}

#[test]
fn a_concatenation_is_written_straight_into_its_padding() {
    let text = "fn main(x: f32[n, 16, 6, 9]) -> (y) {
        y = conv(concat([relu(x), x * x], axis = 1), load(WEIGHTS), padding = 1)
    }";
    let product =
        Product::new(text, floats(&[2, 16, 6, 9], |x| x), &floats(&[16, 32, 3, 3], |x| x));
    let fused = product.dump(Stage::Fuse, CompileOptions::default());
    let fills_second_half = |line: &str| line.contains(" + 16, ") && line.contains(" + 1] = mul(");
    assert!(fused.lines().any(fills_second_half), "{fused}");
    product.agrees(&CompileOptions::default(), 2e-6);
}

#[test]
fn winograds_form_serves_dilated_convolutions() {
    let text = "fn main(x: f32[1, 128, h, w]) -> (y) {
        y = conv(x, load(WEIGHTS), dilations = 3, padding = 3)
    }";
    let (x, weights) = (floats(&[1, 128, 5, 14], |x| x), floats(&[128, 128, 3, 3], |x| x));
    let product = Product::new(text, x, &weights);
    assert!(product.is_transformed(CompileOptions::default()));
    product.agrees(&CompileOptions::default(), 2e-5);
}

#[test]
fn dilated_taps_skip_the_padding_at_every_size() {
    let text = "fn main(x: f32[n, 128, h, w]) -> (y) {
        y = conv(x, load(WEIGHTS), padding = 300, dilations = 300)
    }";
    let weights = floats(&[20, 128, 3, 3], |x| x);
    for [h, w] in [[1, 1], [2, 300], [305, 3]] {
        let product = Product::new(text, floats(&[1, 128, h, w], |x| x), &weights);
        assert!(!product.dump(Stage::Convolutions, CompileOptions::default()).contains("convolve"));
        product.agrees(&CompileOptions::default(), 2e-6);
        product.agrees(&CompileOptions::default().dim("h", h).dim("w", w), 2e-6);
    }
    let infinite = floats(&[20, 128, 3, 3], |x| if x > 0.499 { f32::INFINITY } else { x });
    let product = Product::new(text, floats(&[1, 128, 1, 1], |x| x), &infinite);
    assert!(product.dump(Stage::Convolutions, CompileOptions::default()).contains("convolve"));
}

#[test]
fn a_channel_multiplier_gives_a_depthwise_convolution() {
    for (times, padding) in [(2, 2), (3, 0), (8, 1)] {
        let text = format!(
            "fn main(x: f32[n, 20, h, 13]) -> (y) {{
                y = conv(x, load(WEIGHTS), groups = 20, strides = 2, padding = {padding})
            }}"
        );
        let weights = floats(&[20 * times, 1, 5, 5], |x| x);
        let product = Product::new(&text, floats(&[2, 20, 9, 13], |x| x), &weights);
        let graph = product.dump(Stage::Convolutions, CompileOptions::default());
        assert!(graph.contains(&format!("groups = {}", 20 * times)), "{graph}");
        product.agrees(&CompileOptions::default(), 2e-6);
    }
}

#[test]
fn a_vector_spans_several_small_groups() {
    for (size, groups, padding) in [(2, 21, 1), (4, 13, 0), (4, 32, 1), (8, 7, 0), (8, 12, 1)] {
        let channels = size * groups;
        let text = format!(
            "fn main(x: f32[n, 6, 7, {channels}]) -> (y) {{
                image = transpose(x, [0, 3, 1, 2])
                y = transpose(conv(image, load(WEIGHTS), groups = {groups}, padding = {padding}), [0, 2, 3, 1])
            }}"
        );
        let (x, weights) =
            (floats(&[2, 6, 7, channels], |x| x), floats(&[channels, size, 3, 3], |x| x));
        let product = Product::new(&text, x, &weights);
        let loops = product.dump(Stage::Loops, CompileOptions::default());
        assert_eq!(loops.contains(&format!(" / {size})")), size < 8, "{loops}");
        product.agrees(&CompileOptions::default(), 2e-6);
    }
}

#[test]
fn an_expanding_convolution_is_computed_in_the_bands_of_a_depthwise_one() {
    for stride in [1, 2] {
        let text = format!(
            "fn main(x: f32[1, 8, 101, 83]) -> (y) {{
                wide = relu(conv(x, load(WEIGHTS)))
                taps = sin(reshape(iota(432, f32), [48, 1, 3, 3]))
                y = sum(conv(wide, taps, groups = 48, padding = 1, strides = {stride}), 1)
            }}"
        );
        let product =
            Product::new(&text, floats(&[1, 8, 101, 83], |x| x), &floats(&[48, 8, 1, 1], |x| x));
        let fused = product.dump(Stage::Fuse, CompileOptions::default());
        let has_both =
            |kernel: &str| kernel.contains("staged") && kernel.matches("sum(mul(").count() == 2;
        assert!(fused.split("kernel").any(has_both), "{fused}");
        product.agrees(&CompileOptions::default(), 2e-6);
    }
}

#[test]
fn a_small_image_takes_winograds_small_tiles() {
    let text = "fn main(x: f32[1, 128, 11, 10]) -> (y) { y = conv(x, load(WEIGHTS), padding = 1) }";
    let product =
        Product::new(text, floats(&[1, 128, 11, 10], |x| x), &floats(&[128, 128, 3, 3], |x| x));
    assert!(
        product.dump(Stage::Winograd, CompileOptions::default()).contains("f32[30, 2, 2, 128]")
    );
    product.agrees(&CompileOptions::default(), 4e-6);
}

#[test]
fn large_weights_take_the_direct_form_on_an_image_that_turns_out_small() {
    let text = "fn main(x: f32[1, 256, h, w]) -> (y) { y = conv(x, load(WEIGHTS), padding = 1) }";
    let product = Product::new(
        text,
        floats(&[1, 256, 3, 5], |x| x.signum()),
        &floats(&[256, 256, 3, 3], |x| (x * 64.0).round() / 64.0),
    );
    assert!(product.is_transformed(CompileOptions::default()));
    // Only the direct form is exact on these numbers.
    product.agrees(&CompileOptions::default(), 0.0);
}
