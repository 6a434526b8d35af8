//! Threads that share the items of one kernel.
//!
//! Kernels follow one another within microseconds, so a worker spins for a moment before it
//! sleeps. The caller works too and takes over whatever no worker has claimed, so a run never
//! waits for a thread to wake. A child of `fork` has lost the workers, and starts its own.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{fmt, hint, ptr};

/// How long an idle worker looks for more work before it sleeps.
const SPIN: Duration = Duration::from_micros(500);

/// Each thread's share is claimed in about this many pieces, so that a late thread can be helped.
const PIECES: usize = 8;

type Task<'a> = dyn Fn(usize, Range<usize>) + Sync + 'a;

/// A fixed number of threads, counting the caller. The others start when they are first needed.
pub struct Pool {
    shared: Arc<Shared>,
    /// Only the caller that has taken them locks this.
    workers: Mutex<Option<Workers>>,
}

struct Workers {
    threads: Vec<Thread>,
    /// The [`forks`] of the process that started them.
    forks: usize,
}

struct Shared {
    /// Whether a caller has the workers.
    is_taken: AtomicBool,
    is_dropped: AtomicBool,
    /// Counts jobs, so that a worker joins each only once.
    epoch: Padded,
    /// The open job, or null.
    job: AtomicPtr<Job<'static>>,
    /// How many workers may be reading the job.
    visitors: Padded,
    /// For each thread, how many items of its share are claimed.
    claimed: Box<[Padded]>,
}

/// A counter with a pair of cache lines to itself.
#[derive(Default)]
#[repr(align(128))]
struct Padded(AtomicUsize);

struct Job<'a> {
    items: usize,
    task: &'a Task<'a>,
}

impl Pool {
    /// A pool of this many threads, at least one.
    pub fn new(threads: usize) -> Self {
        let shared = Shared {
            is_taken: false.into(),
            is_dropped: false.into(),
            epoch: Padded::default(),
            job: ptr::null_mut::<Job>().into(),
            visitors: Padded::default(),
            claimed: (0..threads.max(1)).map(|_| Padded::default()).collect(),
        };
        Self { shared: Arc::new(shared), workers: Mutex::default() }
    }

    /// The number of threads, counting the caller.
    #[inline]
    pub fn threads(&self) -> usize {
        self.shared.claimed.len()
    }

    /// Calls `task(thread, range)` on ranges that cover `0..items` once, and returns when all are
    /// done. `task` must not panic. If another caller has the workers, this one works alone.
    pub fn split(&self, items: usize, task: &Task<'_>) {
        let shared = &*self.shared;
        if shared.is_taken.swap(true, Acquire) {
            return task(0, 0..items);
        }
        let job = Job { items, task };
        shared.claimed.iter().for_each(|claimed| claimed.0.store(0, Relaxed));
        shared.job.store(ptr::from_ref(&job).cast_mut().cast(), SeqCst);
        shared.epoch.0.fetch_add(1, Release);
        self.wake_workers();
        shared.work(&job, 0);

        shared.job.store(ptr::null_mut(), SeqCst);
        let closed = Instant::now();
        while shared.visitors.0.load(SeqCst) != 0 {
            if closed.elapsed() < SPIN { hint::spin_loop() } else { thread::yield_now() }
        }
        shared.is_taken.store(false, Release);
    }

    fn wake_workers(&self) {
        let mut workers = self.workers.lock().unwrap_or_else(PoisonError::into_inner);
        match workers.as_ref().filter(|workers| workers.forks == forks()) {
            Some(workers) => workers.threads.iter().for_each(Thread::unpark),
            None => {
                // A worker that a fork cut off in mid-visit never leaves.
                self.shared.visitors.0.store(0, SeqCst);
                *workers = Some(Workers { forks: forks(), threads: self.start_workers() });
            }
        }
    }

    /// A thread that the system refuses is left out: the others take over its share.
    fn start_workers(&self) -> Vec<Thread> {
        let start = |thread| {
            let shared = self.shared.clone();
            let builder = thread::Builder::new().name(format!("graphc-{thread}"));
            Some(builder.spawn(move || shared.serve(thread)).ok()?.thread().clone())
        };
        (1..self.threads()).filter_map(start).collect()
    }
}

/// How many `fork`s led to this process since the first call. Unlike its id, that takes no system
/// call to read.
fn forks() -> usize {
    static FORKS: AtomicUsize = AtomicUsize::new(0);
    #[cfg(unix)]
    {
        static WATCH: std::sync::Once = std::sync::Once::new();
        extern "C" fn count() {
            FORKS.fetch_add(1, Relaxed);
        }
        // SAFETY: the handler only changes an atomic, which a new child may do.
        WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(count)) });
    }
    FORKS.load(Relaxed)
}

impl Shared {
    fn serve(&self, thread: usize) {
        let (mut seen, mut idle_since) = (0, Instant::now());
        while !self.is_dropped.load(Acquire) {
            let epoch = self.epoch.0.load(Acquire);
            if epoch == seen {
                if idle_since.elapsed() < SPIN {
                    hint::spin_loop()
                } else {
                    thread::park()
                }
                continue;
            }
            seen = epoch;
            self.visitors.0.fetch_add(1, SeqCst);
            // SAFETY: the caller keeps a job alive until it has closed it and seen no visitor.
            if let Some(job) = unsafe { self.job.load(SeqCst).as_ref() } {
                self.work(job, thread);
            }
            self.visitors.0.fetch_sub(1, Release);
            idle_since = Instant::now();
        }
    }

    /// Works through the thread's own share, which keeps data in its cache from one kernel to the
    /// next, and then through what is left of the others'.
    fn work(&self, job: &Job, thread: usize) {
        let threads = self.claimed.len();
        let piece = job.items.div_ceil(threads * PIECES);
        for owner in (thread..threads).chain(0..thread) {
            let (first, end) = (job.items * owner / threads, job.items * (owner + 1) / threads);
            loop {
                let start = first + self.claimed[owner].0.fetch_add(piece, Relaxed);
                if start >= end {
                    break;
                }
                (job.task)(thread, start..end.min(start + piece));
            }
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.is_dropped.store(true, Release);
        if let Ok(Some(workers)) = self.workers.get_mut()
            && workers.forks == forks()
        {
            workers.threads.iter().for_each(Thread::unpark);
        }
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pool({} threads)", self.threads())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_is_done_once_though_callers_compete() {
        let pool = Pool::new(3);
        let caller = || {
            for items in 1..200 {
                let done: Vec<_> = (0..items).map(|_| AtomicUsize::new(0)).collect();
                pool.split(items, &|_, range| {
                    done[range].iter().for_each(|count| _ = count.fetch_add(1, Relaxed));
                });
                assert!(done.iter().all(|count| count.load(Relaxed) == 1));
            }
        };
        thread::scope(|scope| {
            scope.spawn(caller);
            caller();
        });
    }
}
