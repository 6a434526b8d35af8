//! A line on the terminal that shows what is taking long.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Quicker work shows nothing.
const DELAY: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(100);

/// Does `work`, with a spinner, these words and the time so far. The line is gone afterwards.
pub fn during<T>(activity: &'static str, work: impl FnOnce() -> T) -> T {
    show(ProgressBar::hidden().with_message(activity), "{spinner} {msg} {elapsed}", work)
}

/// Calls `step` this many times or until it fails, with a bar.
pub fn repeating<E>(times: usize, mut step: impl FnMut() -> Result<(), E>) -> Result<(), E> {
    let bar = ProgressBar::with_draw_target(Some(times as u64), ProgressDrawTarget::hidden());
    show(bar.clone(), "{spinner} running {elapsed} {wide_bar} {pos}/{len}", || {
        (0..times).try_for_each(|_| step().map(|()| bar.inc(1)))
    })
}

fn show<T>(bar: ProgressBar, template: &str, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    bar.set_style(ProgressStyle::with_template(template).expect("the templates are valid"));
    let (working, finished) = mpsc::channel::<()>();
    let draw = move || {
        let goes_on = |wait| finished.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
        if goes_on(DELAY) {
            bar.set_draw_target(ProgressDrawTarget::stderr());
            while goes_on(TICK) {
                bar.tick();
            }
            bar.finish_and_clear();
        }
    };
    thread::scope(|scope| {
        let _working = working;
        // If the system refuses a thread, the work goes on unseen.
        let _ = thread::Builder::new().spawn_scoped(scope, draw);
        work()
    })
}
