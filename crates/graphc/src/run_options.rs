use std::sync::Arc;
use std::time::Duration;

use graphc_runtime::Watchdog;

/// What may end a run early, for [`Function::with_options`](crate::Function::with_options) and
/// [`Context::set_options`](crate::Context::set_options). By default, nothing.
///
/// A run heeds them between kernels, and every few tens of milliseconds inside a long one. A
/// routine, such as a sort, finishes first, and so does compiling. A run that ends early leaves the
/// states as they were.
///
/// ```
/// # use std::time::Duration;
/// # use graphc::{CompileOptions, Error, Model, NDArray, RunOptions};
/// let model = Model::parse(
///     "fn main(x: f32) -> (y) { y = for i in 0..1_000_000_000_000 with (y = x) { yield y + 1 } }",
/// )?;
/// let main = model.compile(&CompileOptions::default())?.function("main")?;
/// let main = main.with_options(RunOptions::default().timeout(Duration::from_millis(10)));
/// let outcome = main.run([("x", NDArray::full(0.0_f32, [])?.view())]);
/// assert!(matches!(outcome, Err(Error::TimedOut { .. })));
/// # Ok::<(), graphc::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RunOptions {
    pub(crate) watchdog: Watchdog,
}

impl RunOptions {
    /// Fails each run that goes on for longer with [`Error::TimedOut`](crate::Error::TimedOut).
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.watchdog.timeout = Some(timeout);
        self
    }

    /// Fails a run with [`Error::Cancelled`](crate::Error::Cancelled) once `is_cancelled` says so.
    ///
    /// The thread that started the run asks it at the start, and then up to some thousand times a
    /// second. It may read a flag, compare the clock with a deadline, or look for signals.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    /// # use graphc::{CompileOptions, Error, Model, RunOptions};
    /// # let model = Model::parse("fn main() -> (y) { y = 1 }")?;
    /// # let mut context = model.compile(&CompileOptions::default())?.function("main")?.context()?;
    /// let stop = Arc::new(AtomicBool::new(false));
    /// let seen = stop.clone();
    /// context.set_options(RunOptions::default().cancel_if(move || seen.load(Relaxed)));
    /// stop.store(true, Relaxed); // from any thread
    /// assert!(matches!(context.run([]), Err(Error::Cancelled)));
    /// # Ok::<(), graphc::Error>(())
    /// ```
    pub fn cancel_if(mut self, is_cancelled: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.watchdog.is_cancelled = Some(Arc::new(is_cancelled));
        self
    }
}
