//! The time from opening a trusted `.gcx` file to a context that is ready to run.
//!
//! `cargo bench --bench trusted_load -- /full/path/of/model.gcx`

use std::time::Instant;

use graphc::Program;

const SAMPLES: usize = 21;

fn main() -> graphc::Result<()> {
    let Some(path) = std::env::args_os().skip(1).find(|argument| argument != "--bench") else {
        println!("trusted_load: skipped, as it needs the path of a file from `graphc compile`");
        return Ok(());
    };
    let mut samples = Vec::new();
    for _ in 0..SAMPLES {
        let started = Instant::now();
        // SAFETY: whoever runs the benchmark vouches for the file.
        let program = unsafe { Program::load_trusted(&path)? };
        let _context = program.function(program.functions()[0].name())?.context()?;
        samples.push(started.elapsed().as_secs_f64() * 1e3);
        assert_eq!(program.compilations(), 0, "the file is from another release or CPU");
    }
    let first = samples[0];
    samples.sort_by(f64::total_cmp);
    println!("trusted load: {first:.2} ms the first time, median {:.2} ms", samples[SAMPLES / 2]);
    Ok(())
}
