//! Noticing `fork`, whose child has lost every other thread and copies all else.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// How many `fork`s led to this process since the first call. Unlike its id, that takes no system
/// call to read.
pub fn forks() -> usize {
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
