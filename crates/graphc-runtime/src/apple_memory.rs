//! Executable memory on macOS, whose hardened runtime grants it only as `MAP_JIT` pages.
//!
//! Such pages are writable for a thread that asks, and executable for all others. So one thread must
//! do all from the first allocation to the finalizing.

use std::ffi::c_void;
use std::{io, ptr};

use cranelift_jit::{BranchProtection, JITMemoryKind, JITMemoryProvider};
use cranelift_module::ModuleResult;

/// Pages are mapped this many bytes at a time, which most modules fit in.
const CHUNK_BYTES: usize = 256 << 10;

unsafe extern "C" {
    fn sys_icache_invalidate(start: *mut c_void, length: usize);
}

/// The pages of one module.
#[derive(Default)]
pub(crate) struct JitPages {
    chunks: Vec<Chunk>,
}

struct Chunk {
    start: *mut c_void,
    size: usize,
    used: usize,
}

// SAFETY: a chunk owns its pages, which belong to no thread.
unsafe impl Send for Chunk {}

impl Chunk {
    fn map(size: usize) -> io::Result<Self> {
        let protection = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_JIT;
        // SAFETY: it makes a new mapping, wherever there is room.
        match unsafe { libc::mmap(ptr::null_mut(), size, protection, flags, -1, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self { start, size, used: 0 }),
        }
    }
}

/// Lets this thread write all `MAP_JIT` pages, or else run them.
fn set_writable(is_writable: bool) {
    // SAFETY: no generated code is running on this thread, as it never calls back.
    unsafe { libc::pthread_jit_write_protect_np((!is_writable).into()) };
}

impl JITMemoryProvider for JitPages {
    fn allocate(&mut self, size: usize, align: u64, _: JITMemoryKind) -> io::Result<*mut u8> {
        let next = |chunk: &Chunk| chunk.used.next_multiple_of(align as usize);
        if self.chunks.last().is_none_or(|chunk| next(chunk) + size > chunk.size) {
            self.chunks.push(Chunk::map(size.max(CHUNK_BYTES))?);
        }
        let chunk = self.chunks.last_mut().expect("there is one by now");
        let offset = next(chunk);
        chunk.used = offset + size;
        set_writable(true);
        Ok(chunk.start.cast::<u8>().wrapping_add(offset))
    }

    fn finalize(&mut self, _: BranchProtection) -> ModuleResult<()> {
        set_writable(false);
        for chunk in &self.chunks {
            // SAFETY: the range is mapped.
            unsafe { sys_icache_invalidate(chunk.start, chunk.used) };
        }
        Ok(())
    }

    unsafe fn free_memory(&mut self) {
        set_writable(false);
        for chunk in self.chunks.drain(..) {
            // SAFETY: the caller vouches that none of the code runs again.
            unsafe { libc::munmap(chunk.start, chunk.size) };
        }
    }
}
