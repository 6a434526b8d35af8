//! The forms that large products take: each must be chosen, and give the interpreter's result.

use fastrand::Rng;
use graphc::{CompileOptions, Isa, Model, NDArray, ScalarType, Stage};
use graphc_text::text::ToText;

use crate::random::host_isas;

/// A function `main(x) -> (y)`, which can load random weights.
struct Product {
    model: Model,
    x: NDArray,
}

impl Product {
    /// `text` finds an array like `weights` at `load(WEIGHTS)`.
    fn new(text: &str, x: NDArray, weights: &NDArray) -> Self {
        let folder = tempfile::tempdir().unwrap();
        graphc::file::write_array(&folder.path().join("weights.pb"), &weights.view()).unwrap();
        let path = folder.path().join("product.graph");
        std::fs::write(&path, text.replace("WEIGHTS", "\"weights.pb\"")).unwrap();
        Self { model: Model::load(path).unwrap(), x }
    }

    fn dump(&self, after: Stage, options: CompileOptions) -> String {
        format!("{:#}", self.model.dump(after, &options.isa(Isa::Avx2), &[]).unwrap())
    }

    /// Whether a convolution has Winograd's form, which is made of contractions.
    fn is_transformed(&self, options: CompileOptions) -> bool {
        self.dump(Stage::Winograd, options).contains("contract")
    }

    /// Compares on each instruction set. `tolerance` is a share of the largest result.
    fn agrees(&self, options: &CompileOptions, tolerance: f32) {
        let arguments = [("x", self.x.view())];
        let expected = self.model.interpret("main", options, &arguments).unwrap()["y"]
            .to_vec::<f32>()
            .unwrap();
        let allowed = tolerance * expected.iter().fold(0.0, |most: f32, y| most.max(y.abs()));
        for isa in host_isas() {
            let main =
                self.model.compile(&options.clone().isa(isa)).unwrap().function("main").unwrap();
            let found = main.run(arguments.clone()).unwrap()["y"].to_vec::<f32>().unwrap();
            assert_eq!(found.len(), expected.len());
            for (at, (found, expected)) in found.iter().zip(&expected).enumerate() {
                assert!(
                    (found - expected).abs() <= allowed,
                    "{isa:?}, element {at}: {found} for {expected}"
                );
            }
        }
    }
}

fn floats(shape: &[usize], round: impl Fn(f32) -> f32) -> NDArray {
    let mut rng = Rng::with_seed(shape[0] as u64);
    let elements: Vec<_> = (0..shape.iter().product()).map(|_| round(rng.f32() - 0.5)).collect();
    NDArray::from_elements(&elements, shape).unwrap()
}

fn random_bits(ty: ScalarType, shape: &[usize]) -> NDArray {
    let mut bytes = vec![0; ty.byte_count(shape.iter().product()).unwrap()];
    Rng::with_seed(shape[0] as u64).fill(&mut bytes);
    NDArray::from_bytes(ty, &bytes, shape).unwrap()
}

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
fn denormal_weights_are_lifted_and_still_count() {
    let weights = "[[1e-40, 0.5, 1e-42], [3e-41, 1e-39, 700.0]]";
    let text = format!("fn main(x: f32[n, 2]) -> (y) {{ y = x @ {weights} }}");
    let mut module = graphc_text::text::parse(&text, None).unwrap();
    let graph = &mut module.functions[0].1;
    *graph = graphc_passes::lift_denormals(graph).unwrap().expect("the weights have denormals");
    let (plain, lifted) = (Model::parse(&text).unwrap(), module.to_text());
    let options = CompileOptions::default();
    let main = Model::parse(&lifted).unwrap().compile(&options).unwrap().function("main").unwrap();
    for row in [[3.0f32, -2.0], [1e-41, 2e-40], [4e9, 4e9], [1e35, 3e34], [f32::INFINITY, 1.0]] {
        let x = NDArray::from_elements(&row, [1, 2]).unwrap();
        let arguments = [("x", x.view())];
        let expected = plain.interpret("main", &options, &arguments).unwrap();
        let found = main.run(arguments).unwrap();
        let [expected, found] = [expected, found].map(|y| y["y"].to_vec::<f32>().unwrap());
        let is_near = |(a, b): (&f32, &f32)| a.to_bits().abs_diff(b.to_bits()) <= 1;
        assert!(found.iter().zip(&expected).all(is_near), "{found:?} for {expected:?}");
    }
}

#[test]
fn weights_are_stored_as_bf16_only_if_every_one_is_exact() {
    let text = "fn main(x: f32[n, 300]) -> (y) { y = x @ load(WEIGHTS) }";
    let exact = floats(&[300, 250], |x| f32::from_bits(x.to_bits() & 0xffff_0000));
    let mut elements = exact.to_vec::<f32>().unwrap();
    elements[74_999] = 0.1;
    let inexact = NDArray::from_elements(&elements, [300, 250]).unwrap();
    for (weights, is_narrow) in [(exact, true), (inexact, false)] {
        let product = Product::new(text, floats(&[3, 300], |x| x), &weights);
        assert_eq!(
            product.dump(Stage::Layout, CompileOptions::default()).contains("bf16"),
            is_narrow
        );
        product.agrees(&CompileOptions::default(), 2e-6);
    }
}

#[test]
fn f16_weights_are_widened_in_registers() {
    let text =
        "fn main(x: f32[n, 300]) -> (y) { y = cast(cast(x, f16) @ cast(load(WEIGHTS), f16), f32) }";
    let product = Product::new(text, floats(&[5, 300], |x| x), &floats(&[300, 250], |x| x));
    assert!(product.dump(Stage::Asm, CompileOptions::default()).contains("vcvtph2ps"));
    product.agrees(&CompileOptions::default(), 1e-3);
}

#[test]
fn quantised_weights_stay_packed() {
    let text = "fn main(x: f32[n, 512]) -> (y) {
        scales = reshape(iota(4800, f32) / 4800 + 0.5, [300, 16, 1])
        weights = (cast(load(WEIGHTS), f32) - 3) * scales
        y = x @ transpose(reshape(weights, [300, 512]))
    }";
    for (ty, packed) in
        [(ScalarType::U4, "u8[300, 16, 16, 1] {order"), (ScalarType::I8, "i8[300, 16, 32] {order")]
    {
        for rows in [1, 3, 11, 50, 300] {
            let product =
                Product::new(text, floats(&[rows, 512], |x| x), &random_bits(ty, &[300, 16, 32]));
            let layout = product.dump(Stage::Layout, CompileOptions::default());
            assert!(layout.contains(packed), "{layout}");
            product.agrees(&CompileOptions::default(), 2e-6);
            product.agrees(&CompileOptions::default().dim("n", rows), 2e-6);
        }
    }
}

#[test]
fn codes_are_packed_along_the_sum_however_the_file_has_them() {
    use ScalarType::{I2, I4, U2, U4};
    let each = "i32(u8(reshape(iota(16 * 304, i32), [16, 1, 304])))";
    for (ty, zero_point, bytes) in [(I4, "0", 16), (U4, each, 16), (I2, each, 8), (U2, "3", 8)] {
        let text = format!(
            "fn main(x: f32[n, 512]) -> (y) {{
                scales = reshape(iota(16 * 304, f32) / 4800 + 0.5, [16, 1, 304])
                y = x @ reshape(f32(i32(load(WEIGHTS)) - {zero_point}) * scales, [512, 304])
            }}"
        );
        for rows in [1, 4, 13] {
            let x = floats(&[rows, 512], |x| x);
            let product = Product::new(&text, x, &random_bits(ty, &[16, 32, 304]));
            let layout = product.dump(Stage::Layout, CompileOptions::default());
            assert!(layout.contains(&format!("u8[16, {bytes}, 1, 304] {{order")), "{layout}");
            product.agrees(&CompileOptions::default(), 2e-6);
            product.agrees(&CompileOptions::default().dim("n", rows), 2e-6);
        }
    }
}

#[test]
fn a_product_takes_its_rows_along_the_sequence_if_the_batch_is_short() {
    let text = "fn main(x: f32[b, s, 40]) -> (y) { y = transpose(x, [1, 0, 2]) @ load(WEIGHTS) }";
    for [batch, length] in [[1, 30], [3, 2], [13, 14]] {
        let product =
            Product::new(text, floats(&[batch, length, 40], |x| x), &floats(&[40, 48], |x| x));
        assert!(
            product.dump(Stage::Loops, CompileOptions::default()).contains("if b < min(s, 12)")
        );
        product.agrees(&CompileOptions::default(), 2e-6);
    }
}

#[test]
fn every_symbolic_count_of_columns_is_covered() {
    let text = "fn main(x: f32[n, 24]) -> (y) { y = load(WEIGHTS) @ transpose(x) }";
    for columns in [1, 16, 17, 32, 33, 48, 49, 63, 64, 81, 113] {
        let product = Product::new(text, floats(&[columns, 24], |x| x), &floats(&[18, 24], |x| x));
        product.agrees(&CompileOptions::default(), 2e-6);
    }
}

#[test]
fn products_of_bytes_are_exact_for_either_sign_and_any_zero_point() {
    for (left, right) in [("u8", "i8"), ("i8", "u8"), ("u8", "u8"), ("i8", "i8")] {
        let text = format!(
            "fn main(x: {left}[n, 72]) -> (y) {{
                points = cast(cast(iota(53, i32) * 5, {right}), i32)
                y = cast((cast(x, i32) - 77) @ (cast(load(WEIGHTS), i32) - points), f32)
            }}"
        );
        let bytes = |name, shape| random_bits(ScalarType::from_name(name).unwrap(), shape);
        let product = Product::new(&text, bytes(left, &[19, 72]), &bytes(right, &[72, 53]));
        let code = product.dump(Stage::Asm, CompileOptions::default());
        assert!(code.contains("vpmaddwd") || code.contains("vpdpbusd"));
        product.agrees(&CompileOptions::default(), 0.0);
    }
}

#[test]
fn products_of_dequantised_operands_are_scaled_last() {
    let dequantised = "image = cast(cast(x, i32) - 131, f32) * 0.02
        weights = cast(load(WEIGHTS), f32) * reshape(iota(20, f32) / 100 + 0.01, [20, 1, 1, 1])";
    for product in [
        "conv(image, weights, padding = 1, strides = 2)",
        "contract(image, weights, \"nchw,ocij->nhwoij\")",
    ] {
        let text =
            format!("fn main(x: u8[n, 12, 9, 11]) -> (y) {{ {dequantised} \n y = {product} }}");
        let (x, weights) = (
            random_bits(ScalarType::U8, &[2, 12, 9, 11]),
            random_bits(ScalarType::I8, &[20, 12, 3, 3]),
        );
        Product::new(&text, x, &weights).agrees(&CompileOptions::default(), 2e-6);

        let graph = graphc_text::text::parse(
            &text.replace("load(WEIGHTS)", "w").replace("x: ", "w: i8[20, 12, 3, 3], x: "),
            None,
        );
        let simple = graphc_passes::simplify(&graph.unwrap().functions[0].1).unwrap();
        assert!(graphc_passes::integer_products(&simple).unwrap().is_some());
    }
}

#[test]
fn a_running_sum_of_f16_does_not_stall() {
    let text = "fn main(x: f32[5000]) -> (y) { y = cast(scan(cast(x, f16), sum), f32) }";
    let ones = floats(&[5000], |_| 1.0);
    let model = Model::parse(text).unwrap().compile(&CompileOptions::default()).unwrap();
    let sums = model.function("main").unwrap().run([("x", ones.view())]).unwrap()["y"]
        .to_vec::<f32>()
        .unwrap();
    assert_eq!(sums[4999], 5000.0);
}

#[test]
fn operands_that_are_quantised_in_blocks_are_multiplied_in_integers() {
    use ScalarType::{U2, U4, U8};
    let each = "i32(u8(reshape(iota(300 * BLOCKS, i32), [300, BLOCKS, 1])))";
    for (ty, block, zero_point) in [(U4, 32, "8"), (U4, 16, each), (U2, 64, "0"), (U8, 128, each)] {
        let text = format!(
            "fn main(x: i8[n, BLOCKS, {block}]) -> (y) {{
                rows = f32(x) * (f32(sum(i32(x), 2, keepdims = true)) / 512)
                scales = reshape(iota(300 * BLOCKS, f32) / 4096 - 0.5, [300, BLOCKS, 1])
                weights = f32(i32(load(WEIGHTS)) - {zero_point}) * scales
                y = contract(reshape(rows, [n, 1024]), reshape(weights, [300, 1024]), \"mk,nk->mn\")
            }}"
        );
        let text = text.replace("BLOCKS", &(1024 / block).to_string());
        for rows in [1, 29] {
            let x = random_bits(ScalarType::I8, &[rows, 1024 / block, block]);
            let product = Product::new(&text, x, &random_bits(ty, &[300, 1024 / block, block]));
            assert!(product.dump(Stage::Layout, CompileOptions::default()).contains("dots("));
            product.agrees(&CompileOptions::default(), 2e-6);
            product.agrees(&CompileOptions::default().dim("n", rows), 2e-6);
        }
    }
}

#[test]
fn bytes_are_added_in_16_bits_only_where_no_weight_can_overflow_them() {
    let text = "fn main(x: u8[n, 72]) -> (y) { y = f32(i32(x) @ i32(load(WEIGHTS))) }";
    let signed = [(-64i8, true), (64, true), (65, false), (-128, false)];
    let unsigned = [(0u8, true), (128, true), (129, false), (255, false)];
    let signed = signed.map(|(weight, is_small)| (NDArray::full(weight, [72, 300]), is_small));
    let unsigned = unsigned.map(|(weight, is_small)| (NDArray::full(weight, [72, 300]), is_small));
    for (weights, is_small) in signed.into_iter().chain(unsigned) {
        let product = Product::new(text, NDArray::full(255u8, [5, 72]).unwrap(), &weights.unwrap());
        let loops = product.dump(Stage::Loops, CompileOptions::default());
        let has_vnni =
            graphc_codegen::Platform::host(graphc_schedule::Isa::Avx2).target(false).byte_dots;
        assert_eq!(loops.contains("4 u8 by 4 i8"), is_small || has_vnni);
        product.agrees(&CompileOptions::default(), 0.0);
    }
}

#[test]
fn weights_are_stored_as_f16_only_if_every_one_is_exact() {
    let text = "fn main(x: f32[n, 300]) -> (y) { y = x @ load(WEIGHTS) }";
    let least = 2f32.powi(-24);
    for (last, is_narrow) in
        [(least, true), (65504.0, true), (1.5 * least, false), (65536.0, false)]
    {
        let mut weights = floats(&[300, 250], |x| (x * 2048.0).round()).to_vec::<f32>().unwrap();
        weights[74_999] = last;
        let weights = NDArray::from_elements(&weights, [300, 250]).unwrap();
        let product = Product::new(text, floats(&[3, 300], |x| x), &weights);
        let layout = product.dump(Stage::Layout, CompileOptions::default());
        assert_eq!(layout.contains(": f16["), is_narrow);
        product.agrees(&CompileOptions::default(), 2e-6);
    }
}

#[test]
fn a_product_computes_only_the_last_row_if_no_other_is_wanted() {
    let text = "fn main(x: f32[2, n, 30]) -> (y) { y = 9 * tanh(x @ load(WEIGHTS) + 1) }";
    let product = Product::new(text, floats(&[2, 7, 30], |x| x), &floats(&[30, 50], |x| x));
    let last = CompileOptions::default().last_row("y");
    assert!(!product.dump(Stage::Layout, last.clone()).contains("[2, n, 50]"));
    let [all, last] = [CompileOptions::default(), last].map(|options| {
        let main = product.model.compile(&options).unwrap().function("main").unwrap();
        main.run([("x", product.x.view())]).unwrap()["y"].to_vec::<f32>().unwrap()
    });
    let expected = [&all[300..350], &all[650..]].concat();
    assert_eq!(last.len(), 100);
    assert!(last.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-5));
}

#[test]
fn attention_agrees_in_its_versions_for_one_query_a_few_and_many() {
    let text = "fn main(x: f32[2, n, 80]) -> (y) {
        keys = load(WEIGHTS) + sum(x) / 1000
        y = softmax(x @ transpose(keys, [0, 2, 1])) @ keys
    }";
    for queries in [1, 2, 11, 12, 30] {
        let (x, keys) = (floats(&[2, queries, 80], |x| x), floats(&[2, 700, 80], |x| x));
        Product::new(text, x, &keys).agrees(&CompileOptions::default(), 1e-5);
    }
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
fn tied_weights_are_stored_once() {
    let text = "fn main(x: i32[n]) -> (y) {
        table = load(WEIGHTS)
        y = gather(table, x) @ transpose(table)
    }";
    let x = NDArray::from_elements(&[0, 999, -7, 64], [4]).unwrap();
    let rounded = |x: f32| f32::from_bits(x.to_bits() & 0xffff_0000);
    for (weights, bytes) in [(floats(&[1000, 256], |x| x), 4), (floats(&[1000, 256], rounded), 2)] {
        let product = Product::new(text, x.clone(), &weights);
        product.agrees(&CompileOptions::default(), 2e-6);
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("tied.gcx");
        product.model.compile(&CompileOptions::default()).unwrap().save(&path).unwrap();
        // The file has the model's own `f32` weights too.
        assert!(path.metadata().unwrap().len() < 256_000 * (4 + bytes) + 200_000);
    }
}

#[test]
fn quantised_convolutions_take_dot_products_for_either_sign_and_three_channels() {
    for (ty, channels, taps) in [("u8", 3, 3), ("i8", 3, 5), ("u8", 32, 1), ("i8", 18, 3)] {
        let text = format!(
            "fn main(x: {ty}[n, {channels}, 9, 11]) -> (y) {{
                y = conv(f32(i32(x) - 31) * 0.02, f32(load(WEIGHTS)) * 0.01, padding = {})
            }}",
            taps / 2
        );
        let x = random_bits(ScalarType::from_name(ty).unwrap(), &[2, channels, 9, 11]);
        let shape = [160, channels, taps, taps];
        let weights = random_bits(ScalarType::I8, &shape).to_vec::<i8>().unwrap();
        let weights = Vec::from_iter(weights.into_iter().map(|weight| weight / 2));
        let product = Product::new(&text, x, &NDArray::from_elements(&weights, shape).unwrap());
        assert!(product.dump(Stage::Loops, CompileOptions::default()).contains("4 u8 by 4 i8"));
        product.agrees(&CompileOptions::default(), 2e-6);
    }
}

#[test]
fn a_convolution_takes_its_weights_zero_points_out_of_the_sum() {
    let each = "reshape(iota(40, i32) * 3, [40, 1, 1, 1])";
    for (image, ty, zero_point, most) in [
        ("u8", "u8", "120", 255),
        ("u8", "u8", each, 128),
        ("i8", "u8", "0", 255),
        ("i8", "i8", each, 63),
    ] {
        for (taps, options) in [(1, "strides = 1"), (3, "padding = 2, strides = 2, dilations = 2")]
        {
            let text = format!(
                "fn main(x: {image}[n, 24, h, 11]) -> (y) {{
                    y = f32(conv(i32(x) - 31, i32(load(WEIGHTS)) - {zero_point}, {options}))
                }}"
            );
            let x = random_bits(ScalarType::from_name(image).unwrap(), &[2, 24, 9, 11]);
            let (shape, at) = ([40, 24, taps, taps], 0..40 * 24 * taps * taps);
            let bytes = Vec::from_iter(at.map(|at| (at * at % (most + 1)) as u8));
            let weights = match ty {
                "u8" => NDArray::from_elements(&bytes, shape),
                _ => NDArray::from_elements(&Vec::from_iter(bytes.iter().map(|&x| x as i8)), shape),
            };
            let product = Product::new(&text, x, &weights.unwrap());
            let loops = product.dump(Stage::Loops, CompileOptions::default());
            assert!(most == 255 || loops.contains("4 u8 by 4 i8"), "{loops}");
            product.agrees(&CompileOptions::default(), 0.0);
        }
    }
}

#[test]
fn depthwise_convolutions_read_dequantised_images_as_bytes() {
    for (ty, zero_point, stride) in [("u8", 0, 1), ("u8", 200, 2), ("i8", -31, 1)] {
        let text = format!(
            "fn main(x: {ty}[n, 9, 11, 40]) -> (y) {{
                image = f32(i32(transpose(x, [0, 3, 1, 2])) - {zero_point}) * 0.02
                y = transpose(conv(image, load(WEIGHTS), groups = 40, padding = 1, strides = {stride}), [0, 2, 3, 1])
            }}"
        );
        let x = random_bits(ScalarType::from_name(ty).unwrap(), &[2, 9, 11, 40]);
        let product = Product::new(&text, x, &floats(&[40, 1, 3, 3], |x| x));
        let layout = product.dump(Stage::Layout, CompileOptions::default());
        assert!(layout.contains(&format!("{ty}[n, 40, 11, 13]")), "{layout}");
        product.agrees(&CompileOptions::default(), 2e-6);
    }
}

#[test]
fn small_and_transposed_quantised_weights_are_multiplied_as_integers() {
    let text = "fn main(x: u8[n, 16]) -> (y) {
        y = (f32(i32(x) - 31) * 0.02) @ transpose(f32(load(WEIGHTS)) * 0.01)
    }";
    let (x, weights) =
        (random_bits(ScalarType::U8, &[5, 16]), random_bits(ScalarType::I8, &[24, 16]));
    let product = Product::new(text, x, &weights);
    assert!(
        product
            .dump(Stage::IntegerProducts, CompileOptions::default())
            .contains("i32[n, 24] = contract")
    );
    product.agrees(&CompileOptions::default(), 2e-6);
}

#[test]
fn a_max_pool_of_dequantised_bytes_compares_the_bytes() {
    // A negative scale turns the order round, and with a padding of 3 some windows meet no pixel.
    for (scale, padding, takes_bytes) in [(0.02, 1, true), (-0.02, 1, false), (0.02, 3, false)] {
        let x = random_bits(ScalarType::I8, &[1, 5, 9, 11]);
        let [shortcut, plain] = ["real", "-(-real)"].map(|image| {
            let text = format!(
                "fn main(x: i8[1, 5, 9, 11]) -> (y) {{
                    real = f32(i32(x) - 31) * {scale}
                    y = max_pool({image}, [3, 3], strides = 2, padding = {padding})
                }}"
            );
            Product { model: Model::parse(&text).unwrap(), x: x.clone() }
        });
        assert_eq!(
            shortcut.dump(Stage::Import, CompileOptions::default()).contains("i8[1, 5, 5, 6]"),
            takes_bytes
        );
        let [found, expected] = [shortcut, plain].map(|pool| {
            let main =
                pool.model.compile(&CompileOptions::default()).unwrap().function("main").unwrap();
            main.run([("x", x.view())]).unwrap()["y"].to_vec::<f32>().unwrap()
        });
        assert_eq!(found, expected);
    }
}

#[test]
fn every_short_tail_of_rows_is_covered() {
    let text = "fn main(x: f32[n, 40]) -> (y) { y = x @ load(WEIGHTS) }";
    for (rows, columns) in (1..26).flat_map(|rows| [(rows, 16), (rows, 100)]) {
        let product =
            Product::new(text, floats(&[rows, 40], |x| x), &floats(&[40, columns], |x| x));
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

#[test]
fn a_photograph_is_quantised_into_the_words_of_its_band() {
    let text = "fn main(x: f32[1, 3, 150, 131]) -> (y) {
        image = f32(i32(u8(round(x / 0.004) + 128)) - 128) * 0.004
        y = conv(image, f32(load(WEIGHTS)) * 0.01, padding = 1, strides = 2)
    }";
    let weights = random_bits(ScalarType::I8, &[16, 3, 3, 3]).to_vec::<i8>().unwrap();
    let weights = Vec::from_iter(weights.into_iter().map(|weight| weight / 2));
    let weights = NDArray::from_elements(&weights, [16, 3, 3, 3]).unwrap();
    let product = Product::new(text, floats(&[1, 3, 150, 131], |x| x), &weights);
    assert!(product.dump(Stage::Fuse, CompileOptions::default()).contains("staged"));
    product.agrees(&CompileOptions::default(), 2e-6);
}

#[test]
fn a_loop_with_large_weights_gives_the_same_in_either_direction() {
    let text = "fn main(x: f32[t, 600]) -> (y) {
        w = load(WEIGHTS) / 8
        last, y = for i in 0..t with (h = sum(x, 0)) {
            next = tanh(h @ w + reshape(slice(x, 0, i, 1), [600]))
            yield next, next
        }
    }";
    let product = Product::new(text, floats(&[4, 600], |x| x), &floats(&[600, 600], |x| x));
    assert!(!product.dump(Stage::Loops, CompileOptions::default()).contains("resumable"));
    for threads in [1, 2] {
        product.agrees(&CompileOptions::default().threads(threads), 2e-5);
    }
}
