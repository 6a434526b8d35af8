//! Processes for trials to crash in.

use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Command, ExitStatus};

/// A trial that computes for longer than this is in an endless loop.
const TIME_LIMIT_SECONDS: libc::rlim_t = 300;

/// Set in a process that runs one test.
const ALONE: &str = "GRAPHC_TEST_IS_ALONE";

/// Runs `body`, which is all of the current test, in a process that runs no other. A child of
/// `fork` would wait for ever for a lock that another test's thread held.
pub fn alone(body: impl FnOnce()) {
    let thread = std::thread::current();
    let test = thread.name().unwrap();
    if test == "main" || std::env::var_os(ALONE).is_some() {
        return body();
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", test, "--nocapture", "--quiet"]).env(ALONE, "1");
    assert!(command.status().unwrap().success());
}

/// Runs `trial` in a child process, so that a signal or a panic is a failure like any other. The
/// test must be [`alone`].
pub fn isolated(trial: impl FnOnce() -> Result<(), String>) -> Result<(), String> {
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    // SAFETY: no other thread runs, and the child leaves without unwinding or exit handlers.
    let child = unsafe { libc::fork() };
    assert!(child >= 0, "fork failed");
    if child == 0 {
        let limit = libc::rlimit { rlim_cur: TIME_LIMIT_SECONDS, rlim_max: TIME_LIMIT_SECONDS };
        // SAFETY: this only sets the child's own limit.
        unsafe { libc::setrlimit(libc::RLIMIT_CPU, &limit) };
        let outcome = catch_unwind(AssertUnwindSafe(trial)).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            Err(format!("panic: {}", text.or(panic.downcast_ref().copied()).unwrap_or_default()))
        });
        let _ = writer.write_all(outcome.as_ref().err().map_or(&[], String::as_bytes));
        // SAFETY: as for `fork`.
        unsafe { libc::_exit(outcome.is_err().into()) }
    }
    drop(writer);
    let (mut message, mut status) = (String::new(), 0);
    reader.read_to_string(&mut message).unwrap();
    // SAFETY: `status` outlives the call.
    assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
    match ExitStatus::from_raw(status) {
        status if status.success() => Ok(()),
        status if message.is_empty() => Err(status.to_string()),
        _ => Err(message),
    }
}

#[test]
fn a_read_past_either_end_of_guarded_memory_is_a_failure() {
    use super::guarded::{Edge, Guarded};

    alone(|| {
        for (edge, inside, outside) in [(Edge::Start, 0, -1), (Edge::End, 9, 10)] {
            let bytes = Guarded::new(10, edge);
            let read = |offset| {
                // SAFETY: the byte is mapped. If it is in a guard, the child process ends here.
                unsafe { bytes.as_ptr().wrapping_offset(offset).read_volatile() };
                Ok(())
            };
            assert_eq!(isolated(|| read(inside)), Ok(()));
            assert!(isolated(|| read(outside)).unwrap_err().starts_with("signal"));
        }
    });
}
