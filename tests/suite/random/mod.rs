//! Seeded random graphs, compiled and compared with the interpreter. See `docs/testing.md`.

mod case;
mod compare;
mod coverage;
mod data;
mod functions;
mod generator;
mod guarded;
mod objects;
mod process;
mod run;
mod shrink;

use std::ops::Range;

pub use self::case::{Case, host_isas, say_skipped};
pub use self::compare::{Tolerance, compare};
pub use self::data::whole_numbers;
use self::process::isolated;

/// The graphs of a plain `cargo test`.
const QUICK_SEEDS: Range<u64> = 0..250;

/// A run stops after this many failures, which often have one cause.
const MOST_FAILURES: usize = 10;

/// The graphs that share a process. If it fails, each gets its own.
const BATCH: u64 = 50;

/// A long run reports its position after this many graphs.
const PROGRESS_STEP: u64 = 1000;

#[test]
fn graphs_agree_with_the_interpreter() {
    process::alone(|| check_all("graph", seeds(QUICK_SEEDS), generator::generate));
}

#[test]
fn every_function_agrees_with_the_interpreter_on_awkward_values() {
    process::alone(|| check_all("function", seeds(functions::one_round()), functions::generate));
}

pub fn seeds(quick: Range<u64>) -> Range<u64> {
    let Ok(range) = std::env::var("GRAPHC_SEEDS") else { return quick };
    let (start, end) = range.split_once("..").expect("GRAPHC_SEEDS is START..END");
    start.parse().unwrap()..end.parse().unwrap()
}

/// Checks the case of each seed, and panics after it has reported those that fail.
fn check_all(kind: &str, seeds: Range<u64>, generate: fn(u64) -> Case) {
    let check = |seed| {
        let case = generate(seed);
        case.check(&case.expected().map_err(|error| format!("the case is invalid: {error}"))?)
    };
    let (mut count, mut failures, isas) = (0, 0, Vec::from_iter(host_isas()));
    for start in seeds.clone().step_by(BATCH as usize) {
        let batch = start..seeds.end.min(start + BATCH);
        count += batch.end - start;
        if let Err(failure) = isolated(|| batch.clone().try_for_each(check)) {
            println!("{kind}s {batch:?}: {failure}");
            let failed = batch.filter_map(|seed| Some((seed, isolated(|| check(seed)).err()?)));
            let reported = failed.take(MOST_FAILURES).map(|(seed, failure)| {
                let (case, failure) = shrink::shrink(generate(seed), failure);
                println!("{}", shrink::write(&case, &failure, &format!("{kind}-{seed}")));
            });
            failures += reported.count().max(1);
        }
        if failures >= MOST_FAILURES {
            break;
        }
        if count.is_multiple_of(PROGRESS_STEP) {
            println!("{count} done");
        }
    }
    println!("{failures} of {count} graphs failed, on {isas:?}");
    assert!(count > 0 && failures == 0);
}
