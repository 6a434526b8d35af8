//! Gives each run the key from which its random operators draw.

use std::hash::{BuildHasher, RandomState};
use std::process;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::SystemTime;

use graphc_ir::RandomKey;
use graphc_runtime::forks;

/// One run after another: those of a context, or those of a program's functions from any thread.
pub(crate) struct Sequence {
    pub seed: Option<u64>,
    runs: AtomicU64,
}

impl Sequence {
    pub fn new(seed: Option<u64>) -> Self {
        // The first one takes a system call, which a real-time run must not make.
        fresh_seed();
        Self { seed, runs: 0.into() }
    }

    /// Counts a run, and returns its key.
    pub fn next_key(&self) -> RandomKey {
        RandomKey::new(self.seed.unwrap_or_else(fresh_seed), self.runs.fetch_add(1, Relaxed))
    }
}

/// A number that no other call gives, in this process or, but by chance, in any other.
fn fresh_seed() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    /// The [`forks`] of the process that chose `NEXT`. A child must not count on from its parent's.
    static CHOSEN_AT: AtomicUsize = AtomicUsize::new(usize::MAX);

    let forks = forks();
    if CHOSEN_AT.load(Acquire) != forks {
        // A child copies the standard library's random state too, so the rest tells them apart.
        NEXT.store(RandomState::new().hash_one((process::id(), SystemTime::now())), Relaxed);
        CHOSEN_AT.store(forks, Release);
    }
    NEXT.fetch_add(1, Relaxed)
}
