//! The limit on memory.
//!
//! Linux grants more memory than there is, and kills the process that then touches it. So what can
//! never fit is refused here first.

use std::fmt;
use std::sync::OnceLock;

use crate::ArrayError;

/// A request for less is granted without finding out what the limit is.
const ALWAYS_ALLOWED: usize = 64 << 20;

static LIMIT: OnceLock<usize> = OnceLock::new();

/// Refuses more bytes than this machine, or the container that the process runs in, has in all.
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
                write!(f, ", past the limit of {limit} that this machine or container has")
            }
            _ => Ok(()),
        }
    }
}

/// The machine's memory or the container's share of it, and the swap space.
#[cfg(target_os = "linux")]
fn installed() -> usize {
    const CONTAINER_LIMITS: [&str; 2] =
        ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let read = |path| std::fs::read_to_string(path).ok();
    let table = read("/proc/meminfo").unwrap_or_default();
    let field = |name| {
        let value = table.lines().find_map(|line| line.strip_prefix(name))?;
        value.trim_end_matches("kB").trim().parse::<usize>().ok()?.checked_mul(1024)
    };
    let container = CONTAINER_LIMITS.iter().filter_map(|&path| read(path)?.trim().parse().ok());
    let memory = container.chain(field("MemTotal:")).min().unwrap_or(usize::MAX);
    memory.saturating_add(field("SwapTotal:").unwrap_or(0))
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
