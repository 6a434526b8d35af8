//! Filters a stream block by block, as an audio callback would: with state, and no allocation.
//!
//! `cargo run --release --example audio_filter`

use std::f32::consts::TAU;

use graphc::{CompileOptions, Model, NDArrayView, NDArrayViewMut, Shape};

const SAMPLE_RATE: f32 = 48_000.0;
const BLOCK: usize = 128;

/// A low-pass filter of 64 taps. The state is the end of the earlier blocks.
const LOW_PASS: &str = "
    fn main(block: f32[n], state history: f32[63]) -> (filtered) {
      hann = 1 - cos(6.2831853 * (iota(64, f32) + 0.5) / 64)
      signal = concat(history, block)
      history <- slice(signal, axis = 0, start = n, count = 63)
      filtered = window(signal, axis = 0, size = 64) @ (hann / sum(hann))
    }";

fn main() -> graphc::Result<()> {
    let options = CompileOptions::default().threads(1).flush_denormals(true);
    let filter = Model::parse(LOW_PASS)?.compile(&options)?.function("main")?;
    assert!(filter.is_real_time());
    let mut context = filter.context()?;
    context.set_dynamic_shapes([("block", Shape::from([BLOCK]))])?;

    for hertz in [100.0, 500.0, 1000.0, 5000.0] {
        context.reset_states()?;
        let (mut filtered, mut peak) = ([0.0_f32; BLOCK], 0.0_f32);
        for start in (0..100).map(|block| block * BLOCK) {
            let tone: [f32; BLOCK] =
                std::array::from_fn(|at| (TAU * hertz * (start + at) as f32 / SAMPLE_RATE).sin());
            context.run_into(
                &[NDArrayView::from_slice(&tone, [BLOCK])?],
                &mut [NDArrayViewMut::from_slice(&mut filtered, [BLOCK])?],
            )?;
            // The first block holds the click with which the tone starts.
            if start > 0 {
                peak = filtered.iter().fold(peak, |peak, sample| peak.max(sample.abs()));
            }
        }
        println!("{hertz:5} Hz comes through at {:6.1} dB", 20.0 * peak.log10());
    }
    Ok(())
}
