//! Attention with a running softmax: it must be chosen, and give the interpreter's result.

use fastrand::Rng;
use graphc::{CompileOptions, Model, NDArray, Stage};

use crate::random::host_isas;

const POSITIONS: &str = "rows = reshape(iota(m, i32), [m, 1]) + (i32(sizes([n - m])))
    columns = iota(n, i32)";

/// `weights` is an expression in `scores`.
fn model(weights: &str) -> Model {
    let text = format!(
        "fn main(q: f32[2, m, 8], k: f32[2, n, 8], v: f32[2, n, 20], shown: bool[n]) -> (y) {{
            {POSITIONS}
            scores = q @ transpose(k, [0, 2, 1])
            {weights}
            y = weights @ v + 1
        }}"
    );
    Model::parse(&text).unwrap_or_else(|error| panic!("{error}"))
}

fn floats(rng: &mut Rng, shape: [usize; 3]) -> NDArray {
    let elements: Vec<_> = (0..shape.iter().product()).map(|_| 4.0 * rng.f32() - 2.0).collect();
    NDArray::from_elements(&elements, shape).unwrap()
}

/// Compares with the interpreter, where only the keys for which `is_shown` holds are shown.
fn agrees(weights: &str, is_shown: fn(usize) -> bool) {
    let (model, mut rng, general) = (model(weights), Rng::with_seed(0), CompileOptions::default());
    let fused = model.dump(Stage::Fuse, &general, &[]).unwrap().to_string();
    assert!(fused.contains("running softmax") && !fused.contains("set-up"), "{fused}");
    for (queries, keys, is_pinned) in
        [(3, 40, false), (27, 300, false), (37, 257, true), (25, 257, true), (1, 600, true)]
    {
        let [q, k, v] =
            [(queries, 8), (keys, 8), (keys, 20)].map(|(n, d)| floats(&mut rng, [2, n, d]));
        let shown =
            NDArray::from_elements(&(0..keys).map(is_shown).collect::<Vec<_>>(), [keys]).unwrap();
        let arguments =
            [("q", q.view()), ("k", k.view()), ("v", v.view()), ("shown", shown.view())];
        let expected = model.interpret("main", &general, &arguments).unwrap()["y"].to_vec::<f32>();
        let pinned = general.clone().dim("m", queries).dim("n", keys);
        for isa in host_isas() {
            let options = if is_pinned { pinned.clone() } else { general.clone() }.isa(isa);
            let main = model.compile(&options).unwrap().function("main").unwrap();
            let found = main.run(arguments.clone()).unwrap()["y"].to_vec::<f32>().unwrap();
            for (at, (a, b)) in found.iter().zip(expected.as_ref().unwrap()).enumerate() {
                let is_near = (a - b).abs() < 1e-5 || a.is_nan() && b.is_nan();
                assert!(is_near, "{isa:?}, {queries} by {keys}, element {at}: {a} for {b}");
            }
        }
    }
}

#[test]
fn without_a_mask() {
    agrees("weights = softmax(scores)", |_| true);
}

#[test]
fn with_a_causal_and_sliding_mask() {
    let causal = "select(columns <= rows, scores, -inf)";
    agrees(&format!("weights = softmax(select(rows - columns > 20, -inf, {causal}))"), |_| true);
}

#[test]
fn first_blocks_that_are_all_hidden_are_survived() {
    agrees("weights = softmax(select(shown, scores, -inf))", |key| key > 255 || key == 39);
    agrees("weights = softmax(scores + select(shown, 0.0, -inf))", |key| key > 255);
}

#[test]
fn a_row_that_is_all_hidden_is_nan_unless_the_graph_zeroes_it() {
    let weights = "w = softmax(select(shown, scores, -inf))\nweights = select(w != w, 0.0, w)";
    agrees(weights, |key| key == 290);
    agrees("weights = softmax(select(shown, scores, -inf))", |_| false);
}

#[test]
fn one_query_has_the_same_bits_on_any_number_of_threads() {
    let (model, mut rng) =
        (model("weights = softmax(select(shown, scores, -inf))"), Rng::with_seed(0));
    let options = CompileOptions::default().dim("m", 1);
    assert!(model.dump(Stage::Plan, &options, &[]).unwrap().to_string().contains("merge of"));
    let functions = [1, 3].map(|threads| {
        model.compile(&options.clone().threads(threads)).unwrap().function("main").unwrap()
    });
    for keys in [1, 128, 129, 40_000] {
        let [q, k, v] = [(1, 8), (keys, 8), (keys, 20)].map(|(n, d)| floats(&mut rng, [2, n, d]));
        let shown: Vec<_> = (0..keys).map(|key| key % 1000 < 700).collect();
        let shown = NDArray::from_elements(&shown, [keys]).unwrap();
        let arguments =
            [("q", q.view()), ("k", k.view()), ("v", v.view()), ("shown", shown.view())];
        let expected =
            model.interpret("main", &options, &arguments).unwrap()["y"].to_vec::<f32>().unwrap();
        let [one, three] = functions
            .each_ref()
            .map(|main| main.run(arguments.clone()).unwrap()["y"].to_vec::<f32>().unwrap());
        assert_eq!(one, three);
        assert!(one.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-5), "{keys} keys");
    }
}

#[test]
fn the_keys_of_grouped_heads_are_packed_once() {
    let model = Model::parse(
        "fn main(q: f32[6, m, 8], k: f32[2, n, 8], v: f32[6, n, 20]) -> (y) {
            keys = reshape(broadcast(reshape(k, [2, 1, n, 8]), [2, 3, n, 8]), [6, n, 8])
            y = softmax(q @ transpose(keys, [0, 2, 1])) @ v
        }",
    )
    .unwrap();
    let (options, mut rng) = (CompileOptions::default(), Rng::with_seed(0));
    let layout = model.dump(Stage::Layout, &options, &[]).unwrap().to_string();
    assert!(
        layout.lines().any(|x| x.contains(": f32[2, 8, n] {") && x.contains("relayout")),
        "{layout}"
    );
    let main = model.compile(&options).unwrap().function("main").unwrap();
    for queries in [1, 5, 40] {
        let [q, k, v] =
            [[6, queries, 8], [2, 300, 8], [6, 300, 20]].map(|shape| floats(&mut rng, shape));
        let arguments = [("q", q.view()), ("k", k.view()), ("v", v.view())];
        let expected =
            model.interpret("main", &options, &arguments).unwrap()["y"].to_vec::<f32>().unwrap();
        let found = main.run(arguments).unwrap()["y"].to_vec::<f32>().unwrap();
        assert!(
            found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-5),
            "{queries} queries"
        );
    }
}

#[test]
fn fifty_thousand_tokens_need_no_row_of_scores() {
    const TOKENS: usize = 50_000;
    let model = model(
        "weights = softmax(select(columns <= rows, select(rows - columns < 64, scores, -inf), -inf))",
    );
    let arguments = [("q", 8), ("k", 8), ("v", 20)]
        .map(|(name, features)| (name, NDArray::full(0.5f32, [2, TOKENS, features]).unwrap()));
    let shown = NDArray::full(true, [TOKENS]).unwrap();
    let views =
        || arguments.iter().map(|(name, x)| (*name, x.view())).chain([("shown", shown.view())]);
    for options in
        [CompileOptions::default(), CompileOptions::default().dim("m", TOKENS).dim("n", TOKENS)]
    {
        let main = model.compile(&options).unwrap().function("main").unwrap();
        let mut context = main.context().unwrap();
        context.set_dynamic_shapes(views().map(|(name, x)| (name, x.shape()))).unwrap();
        assert!(context.workspace_size() < 40 << 20, "{}", context.workspace_size());
        let y = main.run(views()).unwrap()["y"].to_vec::<f32>().unwrap();
        assert!(y.len() == 2 * TOKENS * 20 && y.iter().all(|y| (y - 1.5).abs() < 1e-6));
    }
}
