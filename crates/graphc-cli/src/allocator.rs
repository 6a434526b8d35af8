//! What happens when memory runs out.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{self, Write};

use graphc_tensor::file::remove_unfinished_file;
use graphc_tensor::memory::Shortage;

/// The system's allocator, which ends the program with an error where Rust would abort it.
pub struct Allocator;

// SAFETY: it passes every call on to the system's allocator, and never unwinds.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the contract is the same.
        granted(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the contract is the same.
        granted(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, address: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the contract is the same.
        granted(unsafe { System.realloc(address, layout, size) }, size)
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        // SAFETY: the contract is the same.
        unsafe { System.dealloc(address, layout) }
    }
}

#[inline]
fn granted(address: *mut u8, bytes: usize) -> *mut u8 {
    if address.is_null() { give_up(bytes) } else { address }
}

#[cold]
fn give_up(bytes: usize) -> ! {
    remove_unfinished_file();
    // With no way to report, the status still tells.
    let _ = writeln!(io::stderr(), "error: {}", Shortage(bytes));
    std::process::exit(1)
}
