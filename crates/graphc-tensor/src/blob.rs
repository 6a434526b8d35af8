//! Shared bytes that may still lie in their file.

use std::fs::File;
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;
use std::{fmt, io};

use bytes::Bytes;
use memmap2::Mmap;

use crate::memory::Shortage;

/// Immutable bytes with no alignment, cheap to clone and to slice.
///
/// A blob from [`Blob::map`] is a lazy handle: its pages are read when first touched, and
/// [`Blob::release`] gives them back.
#[derive(Clone, Default)]
pub struct Blob {
    bytes: Bytes,
    source: Option<Arc<MappedFile>>,
}

struct MappedFile {
    file: File,
    map: Mmap,
    modified: SystemTime,
}

struct Pages(Arc<MappedFile>);

impl AsRef<[u8]> for Pages {
    fn as_ref(&self) -> &[u8] {
        &self.0.map
    }
}

impl Blob {
    /// Maps a whole file. Ask [`Blob::is_stale`] before reading it again after a long time.
    pub fn map(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        // SAFETY: the map is read-only. Like every reader of mapped weights, we rely on no other
        // process writing the file during a read; `is_stale` detects a write between reads.
        let map = unsafe { Mmap::map(&file) }.map_err(|error| match error.kind() {
            kind @ io::ErrorKind::OutOfMemory => {
                io::Error::new(kind, Shortage(metadata.len() as usize).to_string())
            }
            _ => error,
        })?;
        let source = Arc::new(MappedFile { file, map, modified: metadata.modified()? });
        Ok(Self { bytes: Bytes::from_owner(Pages(source.clone())), source: Some(source) })
    }

    /// The bytes, for decoders that slice them without copying.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The part in `range`, unless that leaves the blob.
    pub fn slice(&self, range: Range<usize>) -> Option<Self> {
        self.bytes.get(range.clone())?;
        Some(self.part(self.bytes.slice(range)))
    }

    /// `bytes` as a blob that is tied to this one's file, if they were sliced from it.
    pub fn part(&self, bytes: Bytes) -> Self {
        let holds = |source: &Arc<MappedFile>| source.map.as_ptr_range().contains(&bytes.as_ptr());
        Self { source: self.source.clone().filter(holds), bytes }
    }

    /// Whether the file behind the blob was written after it was mapped.
    pub fn is_stale(&self) -> bool {
        self.source.as_ref().is_some_and(|source| {
            let now = source.file.metadata().and_then(|now| Ok((now.len(), now.modified()?)));
            now.ok() != Some((source.map.len() as u64, source.modified))
        })
    }

    /// Lets the system take back the resident pages of a mapped blob, which stays readable.
    pub fn release(&self) {
        #[cfg(unix)]
        if let Some(source) = self.source.as_ref().filter(|_| !self.is_empty()) {
            let offset = self.as_ptr() as usize - source.map.as_ptr() as usize;
            let advice = memmap2::UncheckedAdvice::DontNeed;
            // SAFETY: dropped pages of a read-only file map are read again from the file.
            // A refusal only leaves them resident.
            let _ = unsafe { source.map.unchecked_advise_range(advice, offset, self.len()) };
        }
    }
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Bytes::from(bytes).into()
    }
}

impl From<Bytes> for Blob {
    fn from(bytes: Bytes) -> Self {
        Self { bytes, source: None }
    }
}

impl Deref for Blob {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Blob({} bytes)", self.len())
    }
}
