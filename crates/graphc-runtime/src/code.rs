//! Executable memory.

use memmap2::{Mmap, MmapMut};

use crate::{Artifact, Error};

/// The signature of a kernel, and with the last parameter that of a wrapper around one.
type Entry = unsafe extern "C" fn(*const i64, usize, usize, *mut u8, *const u8) -> u32;

/// Machine code that is mapped to run, and unmapped when dropped.
#[derive(Debug)]
pub(crate) struct Code {
    map: Mmap,
    entries: Box<[usize]>,
    wrapper: Option<usize>,
}

impl Code {
    /// Maps the artifact's code.
    pub(crate) fn install(
        Artifact { code: bytes, entries, wrapper, .. }: &Artifact,
    ) -> Result<Self, Error> {
        let refused = |error| Error::System(format!("no memory for machine code: {error}"));
        let mut map = MmapMut::map_anon(bytes.len().max(1)).map_err(refused)?;
        map[..bytes.len()].copy_from_slice(bytes);
        #[cfg(target_arch = "aarch64")]
        {
            unsafe extern "C" {
                fn __clear_cache(start: *const u8, end: *const u8);
            }
            // SAFETY: the range is this map, which nothing runs yet.
            unsafe { __clear_cache(map.as_ptr_range().start, map.as_ptr_range().end) };
        }
        Ok(Self {
            map: map.make_exec().map_err(refused)?,
            entries: entries[..].into(),
            wrapper: *wrapper,
        })
    }

    /// The address of the first byte.
    pub(crate) fn start(&self) -> usize {
        self.map.as_ptr().addr()
    }

    /// Runs items of the kernel with this `number`, and returns its status.
    ///
    /// # Safety
    /// The parameters are what a call in one of the artifact's plans gives.
    #[inline]
    pub(crate) unsafe fn call(
        &self,
        number: usize,
        arguments: &[i64],
        items: std::ops::Range<usize>,
        scratch: *mut u8,
    ) -> u32 {
        let kernel = self.map[self.entries[number]..].as_ptr();
        let entry = self.wrapper.map_or(kernel, |wrapper| self.map[wrapper..].as_ptr());
        // SAFETY: the caller vouches for the code. A kernel ignores the register of the parameter
        // that it doesn't have.
        unsafe {
            let entry = std::mem::transmute::<*const u8, Entry>(entry);
            entry(arguments.as_ptr(), items.start, items.end, scratch, kernel)
        }
    }
}
