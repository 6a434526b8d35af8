//! Seeded random graphs, compiled for each instruction set and compared with the interpreter.
//!
//! `GRAPHC_SEEDS=1000..50000 cargo test -p graphc-tests random` runs other seeds than the quick
//! ones. A failure is shrunk, and written to `target/tmp` as a `.graph` file with its inputs.

mod case;
mod compare;
mod data;
mod functions;
mod generator;
mod guarded;
mod process;
mod run;
mod shrink;

use std::ops::Range;

pub use self::case::{Case, host_isas};
pub use self::compare::Tolerance;
pub use self::data::whole_numbers;

/// A run stops after this many failures, which often have one cause.
const MOST_FAILURES: usize = 10;

/// A long run reports its position after this many graphs.
const PROGRESS_STEP: usize = 1000;

#[test]
fn graphs_agree_with_the_interpreter() {
    let case = |seed| (format!("graph-{seed}"), generator::generate(seed));
    process::alone(|| check_all(seeds(0..100).map(case)));
}

#[test]
fn every_function_agrees_with_the_interpreter_on_awkward_values() {
    let rounds = seeds(0..1).step_by(functions::signatures().count());
    let cases = rounds.flat_map(|round| {
        functions::signatures().zip(round..).map(|((function, ty), seed)| {
            (format!("function-{seed}"), functions::generate(function, ty, seed))
        })
    });
    process::alone(|| check_all(cases));
}

fn seeds(quick: Range<u64>) -> Range<u64> {
    let Ok(range) = std::env::var("GRAPHC_SEEDS") else { return quick };
    let (start, end) = range.split_once("..").expect("GRAPHC_SEEDS is START..END");
    start.parse().unwrap()..end.parse().unwrap()
}

/// Checks named cases, and panics after it has reported those that fail.
fn check_all(cases: impl IntoIterator<Item = (String, Case)>) {
    let (mut count, mut failures) = (0, 0);
    for (name, case) in cases {
        let expected = case.expected().unwrap_or_else(|error| panic!("{name} is invalid: {error}"));
        count += 1;
        if count % PROGRESS_STEP == 0 {
            println!("at {name}");
        }
        if let Err(failure) = case.check(&expected) {
            let (case, failure) = shrink::shrink(case, failure);
            println!("{}", shrink::write(&case, &failure, &name));
            failures += 1;
        }
        if failures == MOST_FAILURES {
            break;
        }
    }
    println!("{failures} of {count} graphs failed");
    assert!(count > 0 && failures == 0);
}
