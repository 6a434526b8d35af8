//! The limit on memory.
//!
//! Linux grants more memory than there is, and kills the process that then touches it. So what can
//! never fit is refused here first.

#[cfg(target_os = "linux")]
mod linux;

use std::fmt;
use std::sync::OnceLock;

use crate::ArrayError;

/// A request for less is granted without finding out what the limit is.
const ALWAYS_ALLOWED: usize = 64 << 20;

static LIMIT: OnceLock<usize> = OnceLock::new();

/// Refuses more bytes than this machine, or the cgroup that the process runs in, has in all.
pub fn check(bytes: usize) -> Result<(), ArrayError> {
    match bytes <= ALWAYS_ALLOWED || bytes <= *LIMIT.get_or_init(installed) {
        true => Ok(()),
        false => Err(ArrayError::OutOfMemory { bytes }),
    }
}

/// Displays that this many bytes were refused, and by which limit. It allocates nothing.
pub struct Shortage(pub usize);

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "out of memory: could not allocate {} bytes", self.0)?;
        match (address_space(), LIMIT.get().filter(|&&limit| self.0 > limit)) {
            (Some(limit), _) => write!(f, " within the limit of {limit} that `ulimit -v` sets"),
            (_, Some(limit)) => {
                write!(f, ", past the limit of {limit} that this machine, container or job has")
            }
            _ => Ok(()),
        }
    }
}

#[cfg(target_os = "linux")]
fn installed() -> usize {
    linux::limit(std::path::Path::new("/"))
}

#[cfg(not(target_os = "linux"))]
fn installed() -> usize {
    usize::MAX
}

#[cfg(unix)]
fn address_space() -> Option<libc::rlim_t> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: it only writes `limit`, and leaves it as it is if it fails.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
    (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur)
}

#[cfg(not(unix))]
fn address_space() -> Option<usize> {
    None
}
