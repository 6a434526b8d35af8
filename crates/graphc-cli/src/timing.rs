//! `graphc bench`, and the repeated runs that it shares with `graphc profile`.

use std::collections::HashMap;
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use graphc::{Context, NDArray, Shape};
use serde_json::json;

use crate::arguments::Timing;
use crate::progress;
use crate::session::{Session, WithoutInputs};

/// Short runs are timed in batches of about this long, so that reading the clock doesn't count.
const SAMPLE: Duration = Duration::from_micros(20);

/// The most samples that are kept, which is a few seconds' worth. They would count as memory.
const MAX_SAMPLES: usize = 1 << 16;

pub fn bench(arguments: &Timing, out: &mut dyn Write) -> Result<()> {
    let session = Session::open(&arguments.call, WithoutInputs::MakeUp)?;
    let started = Instant::now();
    let mut repeater = session.arrays.blame(Repeater::after_first_run(&session))?;
    let first_result_ms = (session.preparation + started.elapsed()).as_secs_f64() * 1e3;
    let (runs, mut micros) = progress::during("timing", || repeater.repeat(arguments.seconds))?;
    micros.sort_by(f64::total_cmp);
    let (min_us, median_us) = (micros[0], micros[micros.len() / 2]);
    let (threads, peak_mb) = (session.program.threads(), peak_megabytes());
    if arguments.json {
        let figures = json!({
            "first_result_ms": first_result_ms, "median_us": median_us, "min_us": min_us,
            "peak_mb": peak_mb, "runs": runs, "threads": threads,
        });
        return Ok(writeln!(out, "{figures}")?);
    }
    for (name, input) in session.inputs() {
        writeln!(out, "input         {name}: {}{}", input.scalar_type(), input.shape())?;
    }
    writeln!(out, "threads       {threads}")?;
    writeln!(out, "first result  {first_result_ms:.1} ms")?;
    writeln!(out, "median run    {median_us:.2} us (fastest {min_us:.2} us, {runs} runs)")?;
    Ok(peak_mb.map_or(Ok(()), |peak| writeln!(out, "peak memory   {peak:.0} MB"))?)
}

/// Runs a session again and again into the outputs of its first run.
pub struct Repeater<'a> {
    session: &'a Session,
    pub context: Context,
    outputs: Vec<NDArray>,
}

impl<'a> Repeater<'a> {
    pub fn after_first_run(session: &'a Session) -> Result<Self> {
        let mut context = session.context()?;
        let outputs = progress::during("running", || context.run(session.inputs()))?;
        let outputs = outputs.into_iter().map(|(_, array)| array).collect();
        Ok(Self { session, context, outputs })
    }

    /// The number of runs, at least one, and samples of the microseconds that one takes.
    pub fn repeat(&mut self, duration: Duration) -> Result<(usize, Vec<f64>)> {
        let Self { session, context, outputs } = self;
        let function = session.function.descriptor();
        let mut named: HashMap<_, _> = session.inputs().collect();
        let inputs: Vec<_> = function.input_names().filter_map(|name| named.remove(name)).collect();
        ensure!(
            named.is_empty(),
            "a trusted program's optional inputs can't be timed; leave out --trust"
        );
        let mut outputs: Vec<_> = outputs.iter_mut().map(NDArray::view_mut).collect();

        // A state that grows would make each run longer than the last, so it starts again.
        let shapes = |context: &Context| -> graphc::Result<Vec<Shape>> {
            function.state_names().map(|name| Ok(context.state(name)?.shape())).collect()
        };
        let after_a_run = shapes(context)?;
        session.restart(context)?;
        let restarts = shapes(context)? != after_a_run;

        let (started, mut batch) = (Instant::now(), 1);
        let (mut runs, mut samples, mut taken) = (0, Vec::new(), 0);
        while runs == 0 || started.elapsed() < duration {
            if restarts {
                session.restart(context)?;
            }
            let clock = Instant::now();
            (0..batch).try_for_each(|_| context.run_into(&inputs, &mut outputs))?;
            let elapsed = clock.elapsed();
            samples.resize(MAX_SAMPLES.min(taken + 1), 0.0);
            samples[taken % MAX_SAMPLES] = elapsed.as_secs_f64() * 1e6 / batch as f64;
            (runs, taken) = (runs + batch, taken + 1);
            if elapsed < SAMPLE && !restarts {
                batch *= 2;
            }
        }
        Ok((runs, samples))
    }
}

/// Linux's high-water mark of resident memory.
fn peak_megabytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
}
