//! How fast this machine can compute and move data, as graphc's own kernels find it.

use std::time::{Duration, Instant};

use crate::options::thread_count;
use crate::{CompileOptions, Context, Model, NDArray, Result, ScalarType};

/// The product's rows for each thread, and its other two sizes. Its arrays fit a 512 kB cache.
const ROWS: usize = 240;
const WIDTH: usize = 192;

/// The elements of the copy: 128 MB each way, more than a last-level cache keeps for one process.
const COPIED: usize = 32 << 20;

/// How long each kernel is repeated, and how often at least. The fastest run counts.
const DURATION: Duration = Duration::from_millis(100);
const LEAST_RUNS: usize = 6;

/// The speeds against which to judge a kernel.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Peaks {
    /// Billions of operations a second, in an `f32` matrix product that stays in the cache.
    pub gflops: f64,
    /// Billions of bytes read and written a second, in a copy that does not.
    pub gbps: f64,
}

impl Peaks {
    /// Measures them with the threads, the instruction set and the precision of `options`. It takes
    /// about half a second, and 256 MB.
    pub fn measure(options: &CompileOptions) -> Result<Self> {
        let CompileOptions { threads, isa, precision, .. } = *options;
        let options = CompileOptions { threads, isa, precision, ..CompileOptions::default() };
        let context = |text: &str| {
            let options = options.clone().row_major_inputs(true);
            Model::parse(text)?.compile(&options)?.function("main")?.context()
        };

        let rows = ROWS * thread_count(threads);
        let product = context(&format!(
            "fn main(x: f32[{rows}, {WIDTH}]) -> (y) {{
                y = x @ reshape(sin(iota({WIDTH} * {WIDTH}, of = f32)), [{WIDTH}, {WIDTH}])
            }}"
        ))?;
        // Negation keeps the copy a kernel.
        let copy = context(&format!("fn main(x: f32[{COPIED}]) -> (y) {{ y = -x }}"))?;
        Ok(Self {
            gflops: (2 * rows * WIDTH * WIDTH) as f64 / fastest(product, &[rows, WIDTH])? / 1e9,
            gbps: (2 * COPIED * size_of::<f32>()) as f64 / fastest(copy, &[COPIED])? / 1e9,
        })
    }
}

/// The seconds of the fastest run of a function from and to arrays of this shape.
fn fastest(mut context: Context, shape: &[usize]) -> Result<f64> {
    let zeros = || NDArray::zeros(ScalarType::F32, shape);
    let (mut x, mut y) = (zeros()?, zeros()?);
    // Zeros that were never written may all be one page.
    context.run_into(&[y.view()], &mut [x.view_mut()])?;
    let (started, mut runs, mut best) = (Instant::now(), 0, Duration::MAX);
    while runs < LEAST_RUNS || started.elapsed() < DURATION {
        let clock = Instant::now();
        context.run_into(&[x.view()], &mut [y.view_mut()])?;
        (runs, best) = (runs + 1, best.min(clock.elapsed()));
    }
    Ok(best.as_secs_f64())
}
