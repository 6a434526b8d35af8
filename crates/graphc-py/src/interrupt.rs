//! Runs without the GIL, and still heeds Ctrl-C.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use graphc::RunOptions;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::error::OrRaise;

/// The time between looks for signals. Each takes the GIL, which a busy thread keeps for 5 ms.
const INTERVAL: Duration = Duration::from_millis(100);

thread_local! {
    /// When this thread's run next looks for signals, if it ever does.
    static NEXT_LOOK: Cell<Option<Instant>> = const { Cell::new(None) };
    /// What a signal's handler raised, which stopped this thread's run.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// The options for whatever is given to [`run`], with a timeout in seconds.
pub fn options(timeout: Option<f64>) -> PyResult<RunOptions> {
    let options = RunOptions::default().cancel_if(is_interrupted);
    let Some(seconds) = timeout else { return Ok(options) };
    let refuse = |_| PyValueError::new_err(format!("a timeout can't be {seconds} seconds"));
    Ok(options.timeout(Duration::try_from_secs_f64(seconds).map_err(refuse)?))
}

/// While it is set, from any thread, the runs that were given it stop.
#[pyclass(module = "graphc._native", frozen)]
#[derive(Default)]
pub struct StopFlag(Arc<AtomicBool>);

#[pymethods]
impl StopFlag {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    #[getter]
    fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    fn set(&self, on: bool) {
        self.0.store(on, Ordering::Relaxed);
    }
}

impl StopFlag {
    pub fn options(&self) -> RunOptions {
        let flag = self.0.clone();
        RunOptions::default().cancel_if(move || flag.load(Ordering::Relaxed) || is_interrupted())
    }
}

pub fn run<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> graphc::Result<T> + Send,
) -> PyResult<T> {
    NEXT_LOOK.set(Some(Instant::now() + INTERVAL));
    py.detach(work).or_raise().map_err(|error| RAISED.take().unwrap_or(error))
}

fn is_interrupted() -> bool {
    if NEXT_LOOK.get().is_none_or(|next| Instant::now() < next) {
        return false;
    }
    let outcome = Python::try_attach(|py| py.check_signals().and_then(|()| handles_signals(py)));
    match outcome.unwrap_or(Ok(false)) {
        Ok(looks_again) => {
            NEXT_LOOK.set(looks_again.then(|| Instant::now() + INTERVAL));
            false
        }
        Err(raised) => {
            RAISED.set(Some(raised));
            true
        }
    }
}

/// Only Python's main thread does.
fn handles_signals(py: Python<'_>) -> PyResult<bool> {
    let threading = py.import("threading")?;
    let main = threading.call_method0("main_thread")?.getattr("ident")?;
    main.eq(threading.call_method0("get_ident")?)
}
