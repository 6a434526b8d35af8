//! Four kinds of kernel on one thread: products against this machine's measured peak, and the others
//! against plain Rust loops, whose results they must match.
//!
//! `cargo bench --bench kernels`

use std::hint::black_box;
use std::time::{Duration, Instant};

use graphc::{CompileOptions, Model, NDArray, Peaks, Result};

/// How long each is repeated. The fastest run counts.
const DURATION: Duration = Duration::from_millis(500);

/// The shape for softmax and the map.
const ROWS: usize = 256;
const COLUMNS: usize = 512;

fn main() -> Result<()> {
    let peak = Peaks::measure(&options())?.gflops;
    println!("{:16} {peak:8.1} GFLOP/s", "peak");

    let weights =
        |count: usize, shape: &str| format!("reshape(sin(iota({count}, of = f32)), {shape})");
    let product = format!("x @ {}", weights(512 * 512, "[512, 512]"));
    let convolution = format!("conv(x, {}, padding = 1)", weights(64 * 64 * 9, "[64, 64, 3, 3]"));
    for (name, formula, shape, terms) in [
        ("matrix product", product, &[512, 512][..], 512),
        ("convolution", convolution, &[1, 64, 56, 56], 64 * 9),
    ] {
        let (seconds, y) = compiled(&formula, &input(shape)?)?;
        // A direct convolution's operations count, so Winograd's form can pass the peak.
        let gflops = (2 * terms * y.count()) as f64 / seconds / 1e9;
        println!("{name:16} {gflops:8.1} GFLOP/s, {:.0}% of the peak", 100.0 * gflops / peak);
    }

    against_loop("softmax", "softmax(x)", softmax)?;
    against_loop("map", "x * tanh(0.5 * x + 1)", map)
}

fn against_loop(name: &str, formula: &str, plain: fn(&[f32], &mut [f32])) -> Result<()> {
    let x = input(&[ROWS, COLUMNS])?;
    let (seconds, found) = compiled(formula, &x)?;
    let (x, mut expected) = (x.as_slice::<f32>()?, vec![0.0; x.count()]);
    let plain_seconds = fastest(|| {
        plain(black_box(x), black_box(&mut expected));
        Ok(())
    })?;
    for (found, expected) in found.to_vec::<f32>()?.into_iter().zip(expected) {
        assert!(
            (found - expected).abs() <= 1e-4 * expected.abs(),
            "{name}: {found} for {expected}"
        );
    }
    let (micros, ratio) = (seconds * 1e6, plain_seconds / seconds);
    println!("{name:16} {micros:8.1} us, {ratio:.1} times as fast as a Rust loop");
    Ok(())
}

fn softmax(x: &[f32], y: &mut [f32]) {
    for (x, y) in x.chunks(COLUMNS).zip(y.chunks_mut(COLUMNS)) {
        let largest = x.iter().copied().fold(f32::MIN, f32::max);
        y.iter_mut().zip(x).for_each(|(y, x)| *y = (x - largest).exp());
        let scale = y.iter().sum::<f32>().recip();
        y.iter_mut().for_each(|y| *y *= scale);
    }
}

fn map(x: &[f32], y: &mut [f32]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y = x * (0.5 * x + 1.0).tanh());
}

/// The seconds that a formula of `x` takes, from and to row-major arrays, and its result.
fn compiled(formula: &str, x: &NDArray) -> Result<(f64, NDArray)> {
    let model = Model::parse(&format!("fn main(x: f32{}) -> (y) {{ y = {formula} }}", x.shape()))?;
    let mut context = model.compile(&options())?.function("main")?.context()?;
    let mut y = context.run([("x", x.view())])?["y"].view().to_array()?;
    let seconds = fastest(|| context.run_into(&[x.view()], &mut [y.view_mut()]))?;
    Ok((seconds, y))
}

fn options() -> CompileOptions {
    CompileOptions::default().threads(1).row_major_inputs(true)
}

fn input(shape: &[usize]) -> Result<NDArray> {
    let elements: Vec<_> = (0..shape.iter().product()).map(|at: usize| (at as f32).cos()).collect();
    Ok(NDArray::from_elements(&elements, shape)?)
}

fn fastest(mut run: impl FnMut() -> Result<()>) -> Result<f64> {
    let (started, mut best) = (Instant::now(), Duration::MAX);
    while started.elapsed() < DURATION {
        let clock = Instant::now();
        run()?;
        best = best.min(clock.elapsed());
    }
    Ok(best.as_secs_f64())
}
