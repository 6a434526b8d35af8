//! Ending a run early.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::Error;

/// The estimated cycles between two looks at the clock, which takes about a hundred.
const CYCLES_PER_LOOK: usize = 1 << 20;

/// What a step costs besides its kernel's own cycles.
pub(crate) const CYCLES_PER_STEP: usize = 64;

/// A longer kernel is called in slices of about this many cycles for each thread. That is some
/// tens of milliseconds, beside which the threads' wait for one another doesn't count.
pub(crate) const CYCLES_PER_SLICE: usize = 1 << 26;

/// What may end a run before its plan does.
#[derive(Clone, Default)]
pub struct Watchdog {
    /// The longest that a run may take.
    pub timeout: Option<Duration>,
    /// Whether the run should stop now.
    pub is_cancelled: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}

/// A [`Watchdog`] during one run.
pub(crate) struct Watch<'a> {
    watchdog: &'a Watchdog,
    deadline: Option<Instant>,
    /// The cycles until the next look.
    credit: usize,
}

impl Watchdog {
    /// Starts the clock, unless there is nothing to watch for.
    #[inline]
    pub(crate) fn start(&self) -> Result<Option<Watch<'_>>, Error> {
        if self.timeout.is_none() && self.is_cancelled.is_none() {
            return Ok(None);
        }
        self.check_cancelled()?;
        let deadline = self.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        Ok(Some(Watch { watchdog: self, deadline, credit: CYCLES_PER_LOOK }))
    }

    fn check_cancelled(&self) -> Result<(), Error> {
        match &self.is_cancelled {
            Some(is_cancelled) if is_cancelled() => Err(Error::Cancelled),
            _ => Ok(()),
        }
    }
}

impl Watch<'_> {
    /// Counts work that is about to start, and now and then fails if the run should end instead.
    #[inline]
    pub(crate) fn spend(&mut self, cycles: usize) -> Result<(), Error> {
        self.credit = self.credit.saturating_sub(cycles);
        if self.credit == 0 { self.look() } else { Ok(()) }
    }

    /// Fails if the run should end.
    #[cold]
    pub(crate) fn look(&mut self) -> Result<(), Error> {
        self.credit = CYCLES_PER_LOOK;
        match self.deadline.zip(self.watchdog.timeout) {
            Some((deadline, timeout)) if Instant::now() >= deadline => {
                Err(Error::TimedOut(timeout))
            }
            _ => self.watchdog.check_cancelled(),
        }
    }
}

impl fmt::Debug for Watchdog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watchdog")
            .field("timeout", &self.timeout)
            .field("is_cancellable", &self.is_cancelled.is_some())
            .finish()
    }
}
