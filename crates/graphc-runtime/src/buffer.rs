//! Memory that one run after another uses.

use graphc_tensor::AlignedBytes;

use crate::Error;
use crate::executable::allocate;

/// A buffer is kept while its uses need more than this fraction of it, so that sizes which merely
/// vary don't allocate.
const KEPT_FRACTION: usize = 4;

/// So little is not worth giving back, whatever its uses need.
const ALWAYS_KEPT: usize = 1 << 20;

/// Aligned bytes that grow on demand, and are given back if they have become far too many.
#[derive(Debug, Default)]
pub struct ScratchBuffer {
    bytes: AlignedBytes,
    /// The largest request since the last [`trim`](Self::trim).
    peak: usize,
}

impl ScratchBuffer {
    /// The bytes that are allocated.
    pub(crate) fn capacity(&self) -> usize {
        self.bytes.len()
    }

    /// The address of at least this many bytes. If they must be allocated, the contents are lost.
    #[inline]
    pub fn reserve(&mut self, bytes: usize) -> Result<*mut u8, Error> {
        self.reserve_keeping(bytes, false)
    }

    /// As [`reserve`](Self::reserve), and if `keeps_contents` what is stored stays.
    #[inline]
    pub(crate) fn reserve_keeping(
        &mut self,
        bytes: usize,
        keeps_contents: bool,
    ) -> Result<*mut u8, Error> {
        if self.bytes.len() < bytes {
            self.grow(bytes, keeps_contents)?;
        }
        self.peak = self.peak.max(bytes);
        Ok(self.bytes.as_mut_ptr())
    }

    /// Frees the memory if every request since the last call was for a small part of it.
    #[inline]
    pub fn trim(&mut self) {
        if self.bytes.len() > self.peak.saturating_mul(KEPT_FRACTION).max(ALWAYS_KEPT) {
            self.bytes = AlignedBytes::default();
        }
        self.peak = 0;
    }

    /// Grows by half if there is memory for that, so that sizes that creep up allocate rarely.
    #[cold]
    fn grow(&mut self, bytes: usize, keeps_contents: bool) -> Result<(), Error> {
        let roomy = bytes.max(self.bytes.len() / 2 * 3);
        if !keeps_contents {
            self.bytes = AlignedBytes::default();
        }
        let mut grown = allocate(roomy).or_else(|_| allocate(bytes))?;
        grown[..self.bytes.len()].copy_from_slice(&self.bytes);
        self.bytes = grown;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_memory_that_has_gone_mostly_unused_is_freed() {
        let (mut buffer, large) = (ScratchBuffer::default(), 64 << 20);
        for (request, left) in
            [(large, large), (large / 3, large), (large / 5, 0), (99, 99), (0, 99)]
        {
            buffer.reserve(request).unwrap();
            buffer.trim();
            assert_eq!(buffer.capacity(), left);
        }
    }
}
