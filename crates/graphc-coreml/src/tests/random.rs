//! Random operators.

use std::collections::BTreeSet;

use graphc::{CompileOptions, NDArray};

use super::runner::{Written, array, options};

fn numbers(array: &NDArray) -> Vec<f64> {
    let (ty, bytes) = (array.scalar_type(), array.to_bytes().unwrap());
    (0..array.count()).map(|at| ty.decode(ty.read_bits(&bytes, at)).to_f64()).collect()
}

/// The output `y` of the first two runs on the input `x`.
fn two_runs(program: &str, x: &str, options: &CompileOptions) -> [Vec<f64>; 2] {
    let (package, x) = (Written::new(program), array(x));
    let main = package.load().compile(options).unwrap().function("main").unwrap();
    [(); 2].map(|()| numbers(&main.run([("x", x.view())]).unwrap()["y"]))
}

#[test]
fn each_operator_has_its_distribution_and_follows_its_seed() {
    for (operation, mean, variance) in [
        ("y:fp16[4000] = random_bernoulli shape=4000, prob=fp16[]:0.25", 0.25, 0.1875),
        ("y:fp32[4000] = random_normal shape=4000, mean=3.0 stddev=0.5", 3.0, 0.25),
        ("y:fp16[40,100] = random_uniform shape=40,100 low=fp16[]:1 high=fp16[]:4", 2.5, 0.75),
        ("y:fp32[4000] = random_categorical x=x mode='probs' size=4000", 0.75, 0.1875),
        ("y:fp32[4000] = random_categorical x=x size=4000", 0.8808, 0.105),
    ] {
        let runs = |seed: i32, options: CompileOptions| {
            let program = format!("input x:fp32[2]; {operation} seed={seed}; return y");
            two_runs(&program, "fp32[2]:1,3", &options)
        };
        let [first, second] = runs(5, options());
        assert_ne!(first, second, "{operation}");
        assert_eq!(runs(5, options().seed(9))[1], second, "{operation}");
        assert_ne!(runs(-1, options()), runs(-1, options()), "{operation}");
        let found = first.iter().sum::<f64>() / 4000.0;
        let spread = first.iter().map(|x| (x - found).powi(2)).sum::<f64>() / 4000.0;
        assert!(
            (found - mean).abs() < 5.0 * (variance / 4000.0_f64).sqrt(),
            "{operation}: {found}"
        );
        assert!((spread / variance - 1.0).abs() < 0.2, "{operation}: {spread}");
    }
}

#[test]
fn each_iteration_and_each_operation_draws_its_own() {
    let program = "input x:fp32[6]
        block i:int32[] all:fp32[6]; more:bool[] = less x=i y=3; return more
        block i:int32[] all:fp32[6]; next:int32[] = add x=i y=1
        a:fp32[1] = random_uniform shape=1,; b:fp32[1] = random_uniform shape=1,
        rest:fp32[4] = slice_by_size x=all begin=2, size=4,
        moved:fp32[6] = concat values=rest+a+b axis=0; return next moved
        count:int32[] y:fp32[6] = while_loop loop_vars=0+x; return y";
    let draws = two_runs(program, "fp32[6]:0", &options().seed(1)).concat();
    assert_eq!(draws.iter().map(|x| x.to_bits()).collect::<BTreeSet<_>>().len(), 12, "{draws:?}");
}
