//! The temporary file that is being written, for a process that ends without unwinding to remove.

use std::ffi::{CString, c_char};
use std::path::Path;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;

/// A path from [`CString::into_raw`], or null. Whoever takes it out of here owns it.
static PATH: AtomicPtr<c_char> = AtomicPtr::new(ptr::null_mut());

/// While it lives, [`remove_unfinished_file`] knows of a file.
pub(super) struct Unfinished(*mut c_char);

impl Unfinished {
    /// `None` if another thread's file is known already.
    pub fn register(path: &Path) -> Option<Self> {
        let path = CString::new(path.as_os_str().as_encoded_bytes()).ok()?.into_raw();
        if PATH.compare_exchange(ptr::null_mut(), path, SeqCst, SeqCst).is_ok() {
            return Some(Self(path));
        }
        // SAFETY: it has just come from `into_raw`, and nothing else has seen it.
        drop(unsafe { CString::from_raw(path) });
        None
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if PATH.compare_exchange(self.0, ptr::null_mut(), SeqCst, SeqCst).is_ok() {
            // SAFETY: it came from `into_raw`, and taking it out made it ours.
            drop(unsafe { CString::from_raw(self.0) });
        }
    }
}

/// On Unix, removes the temporary file of a [`write_atomically`](super::write_atomically) that is
/// under way, in a process that writes one file at a time. A signal's handler may call it.
pub fn remove_unfinished_file() {
    #[cfg(unix)]
    if let Some(path) = ptr::NonNull::new(PATH.swap(ptr::null_mut(), SeqCst)) {
        // SAFETY: it is a C string, which nothing frees once it has been taken out.
        unsafe { libc::unlink(path.as_ptr()) };
    }
}
