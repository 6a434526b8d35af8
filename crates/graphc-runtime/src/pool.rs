//! Threads that share the items of one kernel.
//!
//! Kernels follow one another within microseconds, so a worker spins for a moment before it
//! sleeps. The caller works too and takes over whatever no worker has claimed, so a run never
//! waits for a thread to wake. Each worker is offered a job in a cache line of its own, so that no
//! counter is passed from core to core. A child of `fork` has lost the workers, and starts its own.

use std::any::Any;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, hint, mem, ptr};

use crate::forks;

/// How long an idle worker looks for more work before it sleeps.
const SPIN: Duration = Duration::from_micros(500);

/// Each thread's share is claimed in about this many pieces, so that a late thread can be helped.
const PIECES: usize = 8;

type Task<'a> = dyn Fn(usize, Range<usize>) + Sync + 'a;

/// A fixed number of threads, counting the caller. The others start when they are first needed,
/// and have ended once the pool is dropped, so that a host can then unload the library.
pub struct Pool {
    shared: Arc<Shared>,
    /// Only the caller that has taken them locks this.
    workers: Mutex<Option<Workers>>,
}

struct Workers {
    threads: Vec<JoinHandle<()>>,
    /// The [`forks`] of the process that started them.
    forks: usize,
}

struct Shared {
    /// Whether a caller has the workers.
    is_taken: AtomicBool,
    is_dropped: AtomicBool,
    /// For each thread but the caller: null, a job that it is offered, or [`BUSY`] once it has accepted.
    offers: Box<[Padded<AtomicPtr<Job<'static>>>]>,
    /// For each thread, how many pieces of its share are claimed.
    claimed: Box<[Padded<AtomicUsize>]>,
}

/// An address that no job has.
const BUSY: *mut Job<'static> = ptr::without_provenance_mut(1);

/// A value with a pair of cache lines to itself.
#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

struct Job<'a> {
    items: usize,
    /// How many threads have a share.
    threads: usize,
    task: &'a Task<'a>,
    /// What the task has panicked with, on the workers.
    panics: Mutex<Vec<Box<dyn Any + Send>>>,
}

/// The time in which workers can see a job, which ends on return and on unwinding alike.
struct OpenJob<'a>(&'a Shared, &'a Job<'a>);

impl Pool {
    /// A pool of this many threads, at least one.
    pub fn new(threads: usize) -> Self {
        let shared = Shared {
            is_taken: false.into(),
            is_dropped: false.into(),
            offers: (1..threads).map(|_| Padded::default()).collect(),
            claimed: (0..threads.max(1)).map(|_| Padded::default()).collect(),
        };
        Self { shared: Arc::new(shared), workers: Mutex::default() }
    }

    /// The number of threads, counting the caller.
    #[inline]
    pub fn threads(&self) -> usize {
        self.shared.claimed.len()
    }

    /// Calls `task(thread, range)` on ranges that cover `0..items` once, on at most this many `threads`,
    /// and returns when all are done. If another caller has the workers, this one works alone.
    ///
    /// # Panics
    /// If `task` does on any thread, once no thread is in it any more. The pool stays usable.
    pub fn split(&self, items: usize, threads: usize, task: &Task<'_>) {
        let (shared, threads) = (&*self.shared, threads.min(items).clamp(1, self.threads()));
        if shared.is_taken.swap(true, Acquire) {
            return task(0, 0..items);
        }
        let job = Job { items, threads, task, panics: Mutex::default() };
        let open = OpenJob(shared, &job);
        shared.claimed[..threads].iter().for_each(|claimed| claimed.0.store(0, Relaxed));
        self.offer(&job);
        shared.work(&job, 0);
        drop(open);

        let panics = job.panics.into_inner().unwrap_or_else(PoisonError::into_inner);
        if let Some(first) = panics.into_iter().next() {
            panic::resume_unwind(first);
        }
    }

    /// Offers the job to the workers that have a share in it, which may have to be started or woken.
    fn offer(&self, job: &Job) {
        let (offers, helpers) = (&self.shared.offers, job.threads - 1);
        let mut workers = self.workers.lock().unwrap_or_else(PoisonError::into_inner);
        workers.take_if(|workers| workers.forks != forks());
        let workers = workers
            .get_or_insert_with(|| Workers { forks: forks(), threads: self.start_workers() });
        let job = ptr::from_ref(job).cast_mut().cast();
        offers[..helpers].iter().for_each(|offer| offer.0.store(job, Release));
        workers.wake(helpers);
    }

    /// Stops at a thread that the system refuses. The others take over the shares that are left.
    fn start_workers(&self) -> Vec<JoinHandle<()>> {
        let start = |thread| {
            let shared = self.shared.clone();
            let builder = thread::Builder::new().name(format!("graphc-{thread}"));
            builder.spawn(move || shared.serve(thread)).ok()
        };
        (1..self.threads()).map_while(start).collect()
    }
}

impl Workers {
    fn wake(&self, count: usize) {
        self.threads.iter().take(count).for_each(|worker| worker.thread().unpark());
    }
}

/// Only a dropped pool drops workers that are running, and it has told them to end.
impl Drop for Workers {
    fn drop(&mut self) {
        if self.forks == forks() {
            self.wake(self.threads.len());
            self.threads.drain(..).for_each(|worker| _ = worker.join());
        } else {
            // These are the parent's threads, which this process can neither join nor detach.
            self.threads.drain(..).for_each(mem::forget);
        }
    }
}

impl Drop for OpenJob<'_> {
    fn drop(&mut self) {
        let (Self(shared, job), closed) = (&*self, Instant::now());
        let address = ptr::from_ref(*job).cast_mut().cast();
        for Padded(offer) in &shared.offers[..job.threads - 1] {
            // Takes the offer back, or waits for the worker that has accepted it.
            loop {
                match offer.load(Acquire) {
                    BUSY if closed.elapsed() < SPIN => hint::spin_loop(),
                    BUSY => thread::yield_now(),
                    state if state.is_null() => break,
                    _ => _ = offer.compare_exchange(address, ptr::null_mut(), Relaxed, Relaxed),
                }
            }
        }
        shared.is_taken.store(false, Release);
    }
}

impl Shared {
    fn serve(&self, thread: usize) {
        let (Padded(offer), mut idle_since) = (&self.offers[thread - 1], Instant::now());
        while !self.is_dropped.load(Acquire) {
            let accept = |job: *mut Job| (!job.is_null()).then_some(BUSY);
            let Ok(job) = offer.fetch_update(Acquire, Relaxed, accept) else {
                if idle_since.elapsed() < SPIN {
                    hint::spin_loop()
                } else {
                    thread::park()
                }
                continue;
            };
            // SAFETY: the caller keeps a job alive until no worker is busy with it.
            let job = unsafe { &*job };
            // The caller panics in the worker's place, so it never sees half-done work.
            if let Err(cause) = panic::catch_unwind(AssertUnwindSafe(|| self.work(job, thread))) {
                job.panics.lock().unwrap_or_else(PoisonError::into_inner).push(cause);
            }
            offer.store(ptr::null_mut(), Release);
            idle_since = Instant::now();
        }
    }

    /// Works through the thread's own share, which keeps data in its cache from one kernel to the
    /// next, and then through what is left of the others'.
    fn work(&self, job: &Job, thread: usize) {
        let threads = job.threads;
        let piece = job.items.div_ceil(threads * PIECES);
        let (share, longer) = (job.items / threads, job.items % threads);
        for owner in (thread..threads).chain(0..thread) {
            let first = owner * share + owner.min(longer);
            let length = share + usize::from(owner < longer);
            // Pieces are counted, and not items, so that no count can overflow.
            let (Padded(claimed), pieces) = (&self.claimed[owner], length.div_ceil(piece.max(1)));
            // Reading alone leaves the line in its owner's cache.
            while claimed.load(Relaxed) < pieces
                && let number = claimed.fetch_add(1, Relaxed)
                && number < pieces
            {
                let start = number * piece;
                (job.task)(thread, first + start..first + start + piece.min(length - start));
            }
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // The workers are dropped next, and joined.
        self.shared.is_dropped.store(true, Release);
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pool({} threads)", self.threads())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;

    #[test]
    fn every_item_is_done_once_though_callers_compete() {
        let pool = Pool::new(3);
        let caller = || {
            for items in 1..200 {
                let done: Vec<_> = (0..items).map(|_| AtomicUsize::new(0)).collect();
                pool.split(items, 1 + items % 4, &|_, range| {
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

    /// Makes the caller and a worker meet inside a job of two items, and then calls `then`.
    fn meet(pool: &Pool, then: impl Fn(usize) + Sync) {
        let both = Barrier::new(2);
        pool.split(2, 2, &|thread, _| {
            both.wait();
            then(thread);
        });
    }

    #[test]
    fn a_panic_reaches_the_caller_once_every_thread_has_left_the_task() {
        let pool = Pool::new(2);
        for culprit in [0, 1, 0] {
            let has_finished = AtomicBool::new(false);
            let task = |thread| {
                if thread == culprit {
                    panic::resume_unwind(Box::new(thread));
                }
                thread::sleep(Duration::from_millis(30));
                has_finished.store(true, SeqCst);
            };
            let cause = panic::catch_unwind(AssertUnwindSafe(|| meet(&pool, task))).unwrap_err();
            assert_eq!((cause.downcast_ref(), has_finished.load(SeqCst)), (Some(&culprit), true));
        }
    }

    #[test]
    fn a_dropped_pool_has_no_threads_left() {
        static HAS_ENDED: AtomicBool = AtomicBool::new(false);
        struct SlowToEnd;
        impl Drop for SlowToEnd {
            fn drop(&mut self) {
                thread::sleep(Duration::from_millis(30));
                HAS_ENDED.store(true, SeqCst);
            }
        }
        thread_local!(static LAST: SlowToEnd = const { SlowToEnd });

        let pool = Pool::new(2);
        meet(&pool, |thread| {
            if thread == 1 {
                LAST.with(|_| ());
            }
        });
        drop(pool);
        assert!(HAS_ENDED.load(SeqCst));
    }

    #[test]
    fn any_number_of_items_is_covered() {
        for (threads, items) in [(1, usize::MAX), (3, usize::MAX), (3, 0)] {
            let ranges = Mutex::new(Vec::new());
            Pool::new(threads)
                .split(items, threads, &|_, range| ranges.lock().unwrap().push(range));
            let mut ranges = ranges.into_inner().unwrap();
            ranges.sort_by_key(|range| range.start);
            let end =
                ranges.iter().try_fold(0, |end, next| (next.start == end).then_some(next.end));
            assert_eq!(end, Some(items));
        }
    }
}
