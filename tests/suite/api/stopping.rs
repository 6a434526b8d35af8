use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use graphc::{Error, RunOptions};

use super::command_line::Shell;
use super::{elements, floats, main_of, options, ramp, zeros};

/// Counts down from `x`, and never reaches 0 from 0.
pub const ENDLESS: &str = "fn main(x: f32, state runs: f32) -> (y) {
    y = for i in 0..9_000_000_000_000_000_000 with (y = x) { yield y - 1; while y != 1 }
    runs <- runs + 1
}";

/// Options that cancel once they have been asked `times` times, and their count of that.
fn cancelling_after(times: usize) -> (RunOptions, Arc<AtomicUsize>) {
    let asked = Arc::new(AtomicUsize::new(0));
    let count = asked.clone();
    (RunOptions::default().cancel_if(move || count.fetch_add(1, Relaxed) >= times), asked)
}

#[test]
fn an_endless_loop_ends_and_leaves_the_context_as_it_was() {
    let timeout = RunOptions::default().timeout(Duration::from_millis(1));
    let mut context = main_of(ENDLESS, &options()).with_options(timeout).context().unwrap();
    let error = context.run([("x", zeros([]).view())]).unwrap_err();
    assert_eq!(error.to_string(), "the run is past its time limit of 1ms");

    context.set_options(cancelling_after(3).0);
    assert!(matches!(context.run([("x", zeros([]).view())]), Err(Error::Cancelled)));

    context.set_options(RunOptions::default().timeout(Duration::MAX));
    let outputs = context.run([("x", floats(&[50_000.0], []).view())]).unwrap();
    assert_eq!(elements(&outputs["y"]), [0.0]);
    assert_eq!(context.state("runs").unwrap().to_vec::<f32>().unwrap(), [1.0]);
}

#[test]
fn options_stay_with_the_function_that_has_them() {
    let (main, x) = (main_of("fn main(x: f32[2]) -> (y) { y = -x }", &options()), ramp([2]));
    let cancelled = main.with_options(cancelling_after(0).0);
    assert!(matches!(cancelled.run([("x", x.view())]), Err(Error::Cancelled)));
    assert_eq!(elements(&main.run([("x", x.view())]).unwrap()["y"]), [0.0, -1.0]);
}

#[test]
fn one_long_kernel_is_cancelled_midway_and_else_gives_the_same_bits() {
    let text = "fn main(x: f32[n]) -> (y) { y = sum(tanh(x[:, none] - x), axes = 1) }";
    let x = ramp([30_001]);
    for threads in [1, 2] {
        let main = main_of(text, &options().threads(threads));
        let run = |options| main.with_options(options).run([("x", x.view())]);
        let (patient, asked) = cancelling_after(usize::MAX);
        let (sliced, whole) = (run(patient).unwrap(), run(RunOptions::default()).unwrap());
        assert_eq!(elements(&sliced["y"]), elements(&whole["y"]));
        assert!(asked.load(Relaxed) > 2);
        assert!(matches!(run(cancelling_after(2).0), Err(Error::Cancelled)));
    }
}

#[test]
fn every_command_that_runs_takes_a_timeout() {
    let shell = Shell::new();
    shell.write("endless.graph", ENDLESS);
    shell.save("zero.npy", &zeros([]));
    for command in ["run", "bench", "profile", "check"] {
        let line = format!("{command} endless.graph --inputs zero.npy --timeout 0.01");
        assert_eq!(shell.expect(1, &line), "error: the run is past its time limit of 10ms\n");
    }
}
