//! The time of `Context::run_into` on a graph of one element, which fails above 200 ns.
//!
//! `cargo bench --bench call_overhead`

use std::hint::black_box;
use std::time::Instant;

use graphc::{CompileOptions, Model, NDArray};

const LIMIT_NANOSECONDS: f64 = 200.0;
const RUNS_PER_SAMPLE: u32 = 1000;
const SAMPLES: usize = 1001;

fn main() -> graphc::Result<()> {
    let model = Model::parse("fn main(x: f32[1]) -> (y) { y = x + 1 }")?;
    let mut context = model.compile(&CompileOptions::default())?.function("main")?.context()?;
    let (x, mut y) = (NDArray::full(1.0_f32, [1])?, NDArray::full(0.0_f32, [1])?);
    let mut samples = Vec::new();
    for _ in 0..SAMPLES {
        let started = Instant::now();
        for _ in 0..RUNS_PER_SAMPLE {
            context.run_into(black_box(&[x.view()]), black_box(&mut [y.view_mut()]))?;
        }
        samples.push(started.elapsed().as_secs_f64() * 1e9 / f64::from(RUNS_PER_SAMPLE));
    }
    samples.sort_by(f64::total_cmp);
    let median = samples[SAMPLES / 2];
    println!("run_into on one element: {median:.1} ns");
    assert_eq!(y.as_slice::<f32>()?, [2.0]);
    assert!(median < LIMIT_NANOSECONDS, "the limit is {LIMIT_NANOSECONDS} ns");
    Ok(())
}
