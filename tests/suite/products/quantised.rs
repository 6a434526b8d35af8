//! Products and convolutions of quantised operands.

use graphc::{CompileOptions, Model, NDArray, ScalarType, Stage};

use super::{Product, floats, random_bits};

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
