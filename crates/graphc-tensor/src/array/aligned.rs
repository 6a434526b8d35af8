use std::ops::{Deref, DerefMut};
use std::{fmt, ptr, slice};

use memmap2::MmapMut;

use super::recycler::Loan;
use crate::{ArrayError, memory};

/// A huge page on x86-64, and on AArch64 with 4 KB pages.
const HUGE_PAGE: usize = 2 << 20;

/// Bytes that start on a cache line and never move.
///
/// Large ones cost nothing until they are touched, and ask for huge pages on Linux.
pub struct AlignedBytes {
    start: *mut u8,
    len: usize,
    _owner: Owner,
}

#[expect(dead_code, reason = "the fields are only there to be dropped")]
enum Owner {
    Nothing,
    Heap(Vec<u8>),
    Pages(MmapMut),
    Loan(Box<Loan>),
}

// SAFETY: the value owns its bytes alone, as a `Vec<u8>` does.
unsafe impl Send for AlignedBytes {}
// SAFETY: a shared reference only reads.
unsafe impl Sync for AlignedBytes {}

impl AlignedBytes {
    /// What the address is a multiple of: a cache line, and the widest vector.
    pub const ALIGNMENT: usize = 64;

    /// `len` zero bytes, or [`ArrayError::OutOfMemory`].
    pub fn zeroed(len: usize) -> Result<Self, ArrayError> {
        memory::check(len)?;
        let bytes = match len {
            0 => Some(Self::default()),
            1..HUGE_PAGE => Self::on_heap(len),
            _ => Self::in_pages(len),
        };
        bytes.ok_or(ArrayError::OutOfMemory { bytes: len })
    }

    /// The address of the first byte.
    #[inline]
    pub fn as_ptr(&self) -> *const u8 {
        self.start
    }

    /// The address of the first byte. Unlike a slice's, it leaves earlier pointers valid.
    #[inline]
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.start
    }

    /// The first `len` bytes of the loan's block.
    pub(super) fn on_loan(mut loan: Loan, len: usize) -> Self {
        assert!(len <= loan.block.len);
        Self { start: loan.block.as_mut_ptr(), len, _owner: Owner::Loan(Box::new(loan)) }
    }

    /// Aligns by hand: an allocator that is asked to align also writes the zeros itself.
    fn on_heap(len: usize) -> Option<Self> {
        let mut heap = bytemuck::try_zeroed_vec::<u8>(len + Self::ALIGNMENT - 1).ok()?;
        let start = heap.as_mut_ptr().map_addr(|at| at.next_multiple_of(Self::ALIGNMENT));
        Some(Self { start, len, _owner: Owner::Heap(heap) })
    }

    fn in_pages(len: usize) -> Option<Self> {
        let mut pages = MmapMut::map_anon(len.checked_add(HUGE_PAGE)?).ok()?;
        let base = pages.as_mut_ptr();
        let start = base.map_addr(|at| at.next_multiple_of(HUGE_PAGE));
        // A system without huge pages refuses, and the memory works all the same.
        #[cfg(target_os = "linux")]
        let _ = pages.advise_range(memmap2::Advice::HugePage, start.addr() - base.addr(), len);
        Some(Self { start, len, _owner: Owner::Pages(pages) })
    }
}

impl Default for AlignedBytes {
    fn default() -> Self {
        let start = ptr::without_provenance_mut(Self::ALIGNMENT);
        Self { start, len: 0, _owner: Owner::Nothing }
    }
}

impl Deref for AlignedBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the owner holds `len` initialised bytes from `start`.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }
}

impl DerefMut for AlignedBytes {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl AsRef<[u8]> for AlignedBytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for AlignedBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AlignedBytes({} bytes)", self.len)
    }
}
