//! Ends the process on a signal as it would end anyway, but with no temporary file left behind.

use std::ffi::c_int;
use std::{mem, ptr};

use graphc_tensor::file::remove_unfinished_file;

/// A closed terminal, Ctrl-C, Ctrl-\, `kill`, and the limits on CPU time and on a file's size.
const SIGNALS: [c_int; 6] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGXCPU, libc::SIGXFSZ];

/// A signal that is ignored, as under `nohup`, stays so.
pub fn install() {
    for signal in SIGNALS {
        // SAFETY: all zeros are a valid action, and the handler makes only calls that POSIX allows it.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            if action.sa_sigaction == libc::SIG_DFL {
                action.sa_sigaction = end as extern "C" fn(c_int) as libc::sighandler_t;
                // A second Ctrl-C must not end the process before the file has gone.
                libc::sigfillset(&mut action.sa_mask);
                libc::sigaction(signal, &action, ptr::null_mut());
            }
        }
    }
}

extern "C" fn end(signal: c_int) {
    remove_unfinished_file();
    // SAFETY: the set is initialised before it is read, and a handler may make each of these calls.
    unsafe {
        let mut only = mem::zeroed();
        libc::sigemptyset(&mut only);
        libc::sigaddset(&mut only, signal);
        libc::signal(signal, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, ptr::null_mut());
        libc::raise(signal);
        // The first process of a container survives that, and exits with the status of a shell.
        libc::_exit(128 + signal);
    }
}
