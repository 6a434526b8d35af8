//! Random operators: which draws differ, which repeat, and how they are distributed.
//!
//! Statistics are taken with a seed, and allowed five standard deviations.

use std::collections::BTreeSet;

use graphc::{CompileOptions, Context, Model, NDArray, NDArrayView, Outputs, Stage};
use prost::Message;

use super::notation::Case;
use super::runner::Form;

/// A model whose operands are all inputs, and whose results are named without being stated.
struct Sampler {
    model: Model,
    inputs: Vec<(String, NDArray)>,
}

impl Sampler {
    fn new(text: &str, results: &str) -> Self {
        let stated: String = results.split(' ').map(|name| format!("; {name} == f32[0]")).collect();
        let case = Case::parse(&format!("{text}{stated}"));
        let mut proto = case.in_form(Form { inputs: usize::MAX, symbolic: true });
        proto.graph.as_mut().unwrap().output.iter_mut().for_each(|output| output.r#type = None);
        let inputs = case.operands.iter().map(|(name, x)| {
            (name.clone(), NDArray::from_blob(x.scalar_type(), x.data(), x.shape()).unwrap())
        });
        Self { model: Model::from_onnx(proto.encode_to_vec()).unwrap(), inputs: inputs.collect() }
    }

    fn views(&self) -> Vec<(&str, NDArrayView<'_>)> {
        self.inputs.iter().map(|(name, x)| (&**name, x.view())).collect()
    }

    fn context(&self, options: &CompileOptions) -> Context {
        self.model.compile(options).unwrap().function("main").unwrap().context().unwrap()
    }

    /// The results of the first runs of a new program.
    fn runs(&self, options: &CompileOptions, count: usize) -> Vec<Vec<Vec<f64>>> {
        let mut context = self.context(options);
        (0..count).map(|_| numbers(&context.run(self.views()).unwrap())).collect()
    }
}

fn numbers(outputs: &Outputs) -> Vec<Vec<f64>> {
    let of_array = |array: &NDArray| {
        let (ty, bytes) = (array.scalar_type(), array.to_bytes().unwrap());
        (0..array.count()).map(|at| ty.decode(ty.read_bits(&bytes, at)).to_f64()).collect()
    };
    outputs.iter().map(|(_, array)| of_array(array)).collect()
}

fn unseeded() -> CompileOptions {
    CompileOptions::default().threads(1)
}

fn seeded() -> CompileOptions {
    unseeded().seed(1)
}

#[track_caller]
fn assert_all_differ(draws: &[f64], count: usize) {
    let distinct: BTreeSet<_> = draws.iter().map(|x| x.to_bits()).collect();
    assert_eq!((draws.len(), distinct.len()), (count, count), "{draws:?}");
}

/// The mean of `draws` must be that of a distribution with this mean and variance.
#[track_caller]
fn assert_mean(draws: impl IntoIterator<Item = f64>, mean: f64, variance: f64) {
    let (count, sum) = draws.into_iter().fold((0.0, 0.0), |(count, sum), x| (count + 1.0, sum + x));
    assert!((sum / count - mean).abs() <= 5.0 * (variance / count).sqrt(), "{}", sum / count);
}

#[track_caller]
fn assert_share(draws: &[f64], is_hit: impl Fn(f64) -> bool, chance: f64) {
    assert_mean(draws.iter().map(|&x| f64::from(is_hit(x))), chance, chance * (1.0 - chance));
}

/// Pearson's test that pairs of fractions fill a grid of 16 by 16 evenly.
#[track_caller]
fn assert_independent(first: &[f64], second: &[f64]) {
    let mut cells = [0.0_f64; 256];
    for (x, y) in first.iter().zip(second) {
        cells[(x * 16.0) as usize * 16 + (y * 16.0) as usize] += 1.0;
    }
    let expected = cells.iter().sum::<f64>() / 256.0;
    let statistic: f64 = cells.iter().map(|count| (count - expected).powi(2) / expected).sum();
    assert_mean([statistic], 255.0, 510.0);
}

#[test]
fn every_operator_gives_new_numbers_in_each_run_and_a_seed_repeats_them() {
    for (node, seed) in [
        ("RandomUniform() shape=[64]", "3.0"),
        ("RandomNormal() shape=[64]", "3.0"),
        ("RandomUniformLike(x)", "3.0"),
        ("RandomNormalLike(x)", "3.0"),
        ("Bernoulli(x)", "3.0"),
        ("Multinomial(x) sample_size=8", "3.0"),
        ("Dropout(x, ratio, training)", "3"),
    ] {
        let text = format!(
            "x = f32[8,8] 0.5; ratio = f32[] 0.5; training = bool[] 1
            a = {node}; b = {node}; c = {node} seed={seed}"
        );
        let sampler = Sampler::new(&text, "a b c");
        let [first, again, other, chance] = [seeded(), seeded(), unseeded().seed(2), unseeded()]
            .map(|options| sampler.runs(&options, 2));
        assert_eq!(first, again, "{node}");
        for runs in [&first, &chance] {
            assert!(
                (0..3).all(|at| runs[0][at] != runs[1][at]) && runs[0][0] != runs[0][1],
                "{node}"
            );
        }
        for runs in [&other, &chance] {
            assert!(runs[0][0] != first[0][0] && runs[1][2] == first[1][2], "{node}");
        }
        let interpreted = sampler.model.interpret("main", &seeded(), &sampler.views()).unwrap();
        let mut pairs = numbers(&interpreted).concat().into_iter().zip(first[0].concat());
        assert!(pairs.all(|(a, b)| (a - b).abs() < 1e-5), "{node}");
    }
}

#[test]
fn loops_branches_and_calls_each_draw_their_own() {
    let sampler = Sampler::new(
        "n = i64[] 3; yes = bool[] 1
        function Noise(unused) -> r {; r = RandomUniform() shape=[2]; }
        graph inner(j, d) -> d,r {; r = local.Noise(j); }
        graph taken() -> r {; r = Loop(n) body=@inner; }
        graph outer(i, c) -> c,s {; s = If(yes) then_branch=@taken else_branch=@taken; }
        graph own(i, c) -> c,r {; r = RandomUniform() shape=[2] seed=1.0; }
        a = Loop(n) body=@outer; b = Loop(n) body=@outer; c = Loop(n) body=@own
        d = local.Noise(n); e = local.Noise(n)",
        "a b c d e",
    );
    let runs = sampler.runs(&seeded(), 2);
    assert_all_differ(&runs.concat().concat(), 2 * (18 + 18 + 6 + 2 + 2));
    assert_eq!(
        numbers(&sampler.model.interpret("main", &seeded(), &sampler.views()).unwrap()),
        runs[0]
    );

    for stage in [Stage::Import, Stage::Simplify] {
        let dump = sampler.model.dump(stage, &seeded(), &[]).unwrap().to_string();
        let parsed = Sampler { model: Model::parse(&dump).unwrap(), inputs: Vec::new() };
        assert!(parsed.model.functions()[0].input_names().eq(["n", "yes"]));
        let mut context = parsed.context(&seeded());
        runs.iter()
            .for_each(|run| assert_eq!(&numbers(&context.run(sampler.views()).unwrap()), run));
    }
}

#[test]
fn each_row_of_a_batched_scan_draws_its_own() {
    let text =
        "opset 8; x = f32[2,3,1]; graph body(column) -> r {; r = RandomUniform() shape=[1]; }
        y = Scan(, x) body=@body num_scan_inputs=1";
    assert_all_differ(&Sampler::new(text, "y").runs(&seeded(), 1)[0][0], 6);
}

#[test]
fn variants_continue_one_sequence() {
    let text = "x = f32[2,2] 0; axes = i64[1] 0; s = ReduceSum(x, axes); y = RandomUniformLike(s)";
    let mut sampler = Sampler::new(text, "y");
    let (expected, mut context) = (sampler.runs(&seeded(), 3), sampler.context(&seeded()));
    for (axis, run) in [0_i64, 1, 0].into_iter().zip(expected) {
        sampler.inputs[1].1 = NDArray::full(axis, [1]).unwrap();
        assert_eq!(numbers(&context.run(sampler.views()).unwrap()), run);
    }
}

#[test]
fn a_run_that_starts_again_in_another_variant_counts_once() {
    let text = "x = f32[3] 0; z = f32[3] 0; yes = bool[] 1
        graph sum() -> r {; r = Add(x, z); }
        graph same() -> r {; r = Neg(x); }
        s = If(yes) then_branch=@sum else_branch=@same; y = RandomUniformLike(s)";
    let mut sampler = Sampler::new(text, "y");
    let expected = sampler.runs(&seeded(), 2);
    // Only the branch finds out that `z` is broadcast.
    sampler.inputs[1].1 = NDArray::full(0.0_f32, [1]).unwrap();
    assert_eq!(sampler.runs(&seeded(), 2), expected);
}

#[test]
fn draws_are_independent_across_positions_nodes_iterations_and_runs() {
    const COUNT: usize = 1 << 14;
    let text = format!(
        "n = i64[] 2; graph body(i, c) -> c,r {{; r = RandomUniform() shape=[{COUNT}]; }}
        a = RandomUniform() shape=[{COUNT}]; b = RandomUniform() shape=[{COUNT}]; l = Loop(n) body=@body
        c = RandomUniform() shape=[{COUNT}] seed=1.0; d = RandomUniform() shape=[{COUNT}] seed=2.0"
    );
    let runs = Sampler::new(&text, "a b c d l").runs(&seeded(), 2).concat().concat();
    let arrays: Vec<_> = runs.chunks(COUNT).collect();
    for (position, first) in arrays.iter().enumerate() {
        arrays[..position].iter().for_each(|second| assert_independent(first, second));
    }
    [1, 2, 16, 256, 4096].into_iter().for_each(|lag| assert_independent(&runs, &runs[lag..]));
    let low_bits: Vec<_> = runs.iter().map(|x| (x * f64::from(1 << 20)).fract()).collect();
    assert_independent(&low_bits, &low_bits[1..]);

    // A sampler draws one number in each run.
    let text = "a = RandomUniform() shape=[1]; b = RandomUniform() shape=[1] seed=0.0";
    let runs = Sampler::new(text, "a b").runs(&seeded(), 5000);
    let [a, b] = [0, 1].map(|at| runs.iter().map(|run| run[at][0]).collect::<Vec<_>>());
    [(&a, &a[1..]), (&b, &b[1..]), (&a, &b[..])]
        .into_iter()
        .for_each(|(x, y)| assert_independent(x, y));
}

#[test]
fn draws_have_their_distributions() {
    let text =
        "x = f32[40000] 0.25; training = bool[] 1; ratio = f32[] 0.2; logits = f32[1,3] 0 -inf 1
        normal = RandomNormalLike(x) mean=3.0 scale=2.0; half = RandomUniformLike(x) dtype=10
        wide = RandomUniformLike(x) dtype=11 low=-3.0 high=-1.0; coin = Bernoulli(x)
        kept = Dropout(x, ratio, training); class = Multinomial(logits) sample_size=40000";
    let run = Sampler::new(text, "normal half wide coin kept class").runs(&seeded(), 1).remove(0);
    let [normal, half, wide, coin, kept, class] = &run[..] else { panic!() };
    assert_mean(normal.iter().copied(), 3.0, 4.0);
    assert_mean(normal.iter().map(|x| (x - 3.0).powi(2)), 4.0, 32.0);
    assert_share(normal, |x| (x - 3.0).abs() > 6.0, 0.0027);
    assert_share(half, |x| (0.0..1.0).contains(&x), 1.0);
    assert_share(wide, |x| (-3.0..-1.0).contains(&x), 1.0);
    assert_mean(wide.iter().copied(), -2.0, 1.0 / 3.0);
    assert_all_differ(wide, 40000);
    assert_share(coin, |x| x == 1.0, 0.25);
    assert_share(kept, |x| x == 0.0, 0.2);
    assert_share(kept, |x| x == 0.0 || (x - 0.3125).abs() < 1e-6, 1.0);
    assert_share(class, |x| x == 0.0, 1.0 / (1.0 + 1.0_f64.exp()));
    assert_share(class, |x| x == 0.0 || x == 2.0, 1.0);
}
