//! The rules of docs/numbers.md that hold to the last bit.

use graphc::{CompileOptions, Element, Model, NDArray};

use crate::random::host_isas;

/// Checks `y` for the vector `x`, on each instruction set and with its size pinned or not.
fn gives<X: Element, Y: Element + PartialEq + std::fmt::Debug>(body: &str, x: &[X], y: &[Y]) {
    let (size, x) = (x.len(), NDArray::from_elements(x, [x.len()]).unwrap());
    let text = format!("fn main(x: {}[n]) -> (y) {{\n{body}\n}}", x.scalar_type());
    let model = Model::parse(&text).unwrap_or_else(|error| panic!("{error}"));
    let arguments = [("x", x.view())];
    let interpreted = model.interpret("main", &CompileOptions::default(), &arguments).unwrap();
    assert_eq!(interpreted["y"].to_vec::<Y>().unwrap(), y, "interpreting {text}");
    for options in [CompileOptions::default(), CompileOptions::default().dim("n", size)] {
        for isa in host_isas() {
            let main = model.compile(&options.clone().isa(isa)).unwrap().function("main").unwrap();
            let found = main.run(arguments.clone()).unwrap()["y"].to_vec::<Y>().unwrap();
            assert_eq!(found, y, "{isa:?}: {text}");
        }
    }
}

#[test]
fn a_quotient_by_a_constant_is_ieees() {
    let x: Vec<_> = (1..2000).map(|whole| whole as f32 * 7.0).collect();
    for divisor in [3.0f32, 49.0, 255.0, 0.1, 8.0] {
        let quotients: Vec<_> = x.iter().map(|x| x / divisor).collect();
        gives(&format!("y = x / {divisor:?}"), &x, &quotients);
    }
}

#[test]
fn an_integer_mean_does_not_wrap() {
    gives("y = mean(x)", &[i32::MAX; 1000], &[i32::MAX]);
    gives("y = mean(x)", &[200u8, 201, 255], &[218u8]);
    gives("y = mean(x)", &[-128i8, -127, -1], &[-85i8]);
    gives("y = mean(x)", &[i64::MAX, i64::MAX, i64::MAX - 3], &[i64::MAX - 1]);
    gives("y = mean(x)", &[i64::MIN, i64::MIN, i64::MIN + 1], &[i64::MIN + 1]);
    gives("y = mean(x)", &[-7i64, 2], &[-2i64]);
    gives("y = mean(x)", &[u64::MAX, u64::MAX - 1, 4], &[u64::MAX / 3 * 2 + 1]);
}

/// The square of 300 is past the largest `f16`, and 257² needs more digits than a `bf16` has.
#[test]
fn a_16_bit_result_reaches_further_arithmetic_unrounded() {
    for way in [
        "s",
        "squeeze(unsqueeze(s, 0), 0)",
        "slice(concat([s, h]), 0, 0, n)",
        "slice(pad(s, [[1, 0]]), 0, 1, n)",
        "gather(s, iota(n))",
        "scatter(h, s, iota(n))",
        "select(x > 0, s, h)",
        "-(-max(s, h))",
        "reduce_max(stack([s, h]), 0)",
        "stack([s, s], axis = 1) @ full([2], TYPE(0.5))",
        "if sum(x) > 0 { yield s } else { yield h }",
        "if sum(x) > 0 { yield h * h } else { yield h }",
    ] {
        for ty in ["f16", "bf16"] {
            let way = way.replace("TYPE", ty);
            let body = format!("h = {ty}(x)\ns = h * h\nt = {way}\ny = f32(t - (h - 2) * (h + 2))");
            gives(&body, &[300f32, 254.0], &[4f32, 4.0]);
        }
    }
}

#[test]
fn a_16_bit_result_is_rounded_at_a_cast_a_comparison_and_a_carried_value() {
    // 2049 lies halfway between two `f16`s, and rounds to 2048.
    let start = "h = f16(x)\ns = h + 1\n";
    for (end, expected) in [
        ("y = f32(s - h)", 1f32),
        ("y = f32(s) - x", 0.0),
        ("y = f32(f16(s) - h)", 0.0),
        ("y = f32(s == h)", 1.0),
        ("t = for i in 0..1 with (c = s) { yield c }\ny = f32(t - h)", 0.0),
        ("t = for i in 0..3 with (c = h) { yield c + 1 }\ny = f32(t - h)", 0.0),
        ("t = for i in 0..1 { yield h + 1 }\ny = f32(squeeze(t, 0) - h)", 1.0),
    ] {
        gives(&format!("{start}{end}"), &[2048f32], &[expected]);
    }
}

#[test]
fn a_long_sum_keeps_its_infinity() {
    let mut x = vec![1f32; 100_000];
    x[7] = f32::INFINITY;
    gives("y = sum(x)", &x, &[f32::INFINITY]);
}

#[test]
fn quantising_rounds_the_true_quotient() {
    let mut rng = fastrand::Rng::with_seed(0);
    for (ty, zero_point, least, most) in
        [("u8", 0, 0, 255), ("u8", 131, 0, 255), ("i8", -7, -128, 127)]
    {
        for step in [0.1f32, 3.0, 1.999_999_9, 0.001 + rng.f32()] {
            let ties = (-300..300).map(|whole| ((f64::from(whole) + 0.5) * f64::from(step)) as f32);
            let near = ties.flat_map(|tie| [tie.next_down(), tie, tie.next_up()]);
            let x: Vec<_> = near.chain([f32::NAN, f32::INFINITY, f32::MIN, 1e-40, 0.0]).collect();
            let quantised = |x: &f32| {
                (((x / step).round_ties_even() + zero_point as f32) as i32).clamp(least, most)
            };
            let text = format!(
                "fn main(x: f32[n]) -> (y) {{ y = i32({ty}(round(x / {step:?}) + f32({zero_point}))) }}"
            );
            let array = NDArray::from_elements(&x, [x.len()]).unwrap();
            for isa in host_isas() {
                let program =
                    Model::parse(&text).unwrap().compile(&CompileOptions::default().isa(isa));
                let y =
                    program.unwrap().function("main").unwrap().run([("x", array.view())]).unwrap();
                assert_eq!(
                    y["y"].to_vec::<i32>().unwrap(),
                    Vec::from_iter(x.iter().map(quantised))
                );
            }
        }
    }
}
