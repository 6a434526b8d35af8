//! The forms that large products take: each must be chosen, and give the interpreter's result.

mod convolutions;
mod quantised;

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
fn every_short_tail_of_rows_is_covered() {
    let text = "fn main(x: f32[n, 40]) -> (y) { y = x @ load(WEIGHTS) }";
    for (rows, columns) in (1..26).flat_map(|rows| [(rows, 16), (rows, 100)]) {
        let product =
            Product::new(text, floats(&[rows, 40], |x| x), &floats(&[40, columns], |x| x));
        product.agrees(&CompileOptions::default(), 2e-6);
    }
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
