//! Shared bytes that may still lie in their file.
//!
//! Files are read, not mapped: touching the map of a file that another process has cut kills this
//! one with SIGBUS, and a map shows whatever is written to its file later.

mod reader;
mod source_file;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use bytes::Bytes;

pub(crate) use self::reader::BlobReader;
use self::source_file::SourceFile;
use crate::memory::{self, Shortage};

/// Immutable bytes with no alignment, cheap to clone and to slice.
///
/// A blob from [`Blob::open`] is a handle to a range of a file, as that was when it was opened.
/// There are three ways to its bytes:
///
/// | Way | Keeps them in memory | If the file has changed |
/// |---|---|---|
/// | [`read`](Self::read), [`read_into`](Self::read_into) | No | Fails |
/// | [`peek`](Self::peek), [`blocks`](Self::blocks) | No | Gives zeros |
/// | As a slice, through `Deref` | Yes | Gives zeros |
///
/// The last two serve code that can't fail, such as a pass that looks at weights. A blob that has
/// given zeros [is stale](Self::is_stale) for ever, so whoever starts such code asks that when it
/// ends, and throws the result away.
#[derive(Clone)]
pub struct Blob(Storage);

#[derive(Clone)]
enum Storage {
    Memory(Bytes),
    File(Arc<FileRange>),
}

struct FileRange {
    file: Arc<SourceFile>,
    range: Range<usize>,
    kept: OnceLock<Bytes>,
}

/// Where a blob starts. It tells blobs apart without reading them, while they live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlobLocation {
    /// The address of the bytes, or of the record of their file.
    address: usize,
    offset_in_file: Option<usize>,
}

impl Blob {
    /// The size of [`blocks`](Self::blocks): large enough that the system call costs little beside
    /// the copy, and small enough for the second cache.
    pub const BLOCK_BYTES: usize = 64 << 10;

    /// A whole file. It stays open, so the blob can be read after the file is deleted or replaced.
    pub fn open(path: &Path) -> io::Result<Self> {
        SourceFile::open(path).map(Self::of_file)
    }

    /// As [`open`](Self::open), for a file of which a model may have thousands. It stays open only
    /// while such files take a small share of the process's limit, and else is opened for each read.
    pub fn open_one_of_many(path: &Path) -> io::Result<Self> {
        SourceFile::open(path).map(SourceFile::closed_if_too_many).map(Self::of_file)
    }

    /// How many bytes there are. It reads none.
    pub fn len(&self) -> usize {
        match &self.0 {
            Storage::Memory(bytes) => bytes.len(),
            Storage::File(part) => part.range.len(),
        }
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Where the bytes start.
    pub fn location(&self) -> BlobLocation {
        let (address, offset_in_file) = match &self.0 {
            Storage::Memory(bytes) => (bytes.as_ptr().addr(), None),
            Storage::File(part) => (Arc::as_ptr(&part.file).addr(), Some(part.range.start)),
        };
        BlobLocation { address, offset_in_file }
    }

    /// The part in `range`, unless that leaves the blob. It reads nothing.
    pub fn slice(&self, range: Range<usize>) -> Option<Self> {
        (range.start <= range.end && range.end <= self.len()).then(|| match &self.0 {
            Storage::Memory(bytes) => bytes.slice(range).into(),
            Storage::File(part) => {
                let start = part.range.start;
                Self::of_range(part.file.clone(), start + range.start..start + range.end)
            }
        })
    }

    /// The blob cut into parts of `size` bytes, and a shorter last one. It reads nothing.
    pub fn parts(&self, size: usize) -> impl Iterator<Item = Self> {
        self.ranges(size).filter_map(|range| self.slice(range))
    }

    /// The bytes, if they are in memory.
    pub fn in_memory(&self) -> Option<&Bytes> {
        match &self.0 {
            Storage::Memory(bytes) => Some(bytes),
            Storage::File(part) => part.kept.get(),
        }
    }

    /// The bytes, with no copy if they are in memory.
    pub fn read(&self) -> io::Result<Bytes> {
        if let Some(bytes) = self.in_memory() {
            return Ok(bytes.clone());
        }
        let len = self.len();
        let buffer = memory::check(len).ok().and_then(|()| bytemuck::try_zeroed_vec(len).ok());
        let mut buffer = buffer.ok_or_else(|| out_of_memory(len))?;
        self.read_into(0, &mut buffer)?;
        Ok(buffer.into())
    }

    /// Fills `buffer` with the bytes from `start` on.
    ///
    /// # Panics
    /// If the blob has too few.
    pub fn read_into(&self, start: usize, buffer: &mut [u8]) -> io::Result<()> {
        assert!(start + buffer.len() <= self.len(), "a read past the end of a blob");
        match (self.in_memory(), &self.0) {
            (None, Storage::File(part)) => return part.file.read(part.range.start + start, buffer),
            (Some(bytes), _) | (_, Storage::Memory(bytes)) => {
                buffer.copy_from_slice(&bytes[start..][..buffer.len()]);
            }
        }
        Ok(())
    }

    /// Reads the bytes and keeps them, for this blob and its clones, so that no later use fails.
    pub fn keep(&self) -> io::Result<()> {
        if let Storage::File(part) = &self.0 {
            let bytes = self.read()?;
            part.kept.get_or_init(|| bytes);
        }
        Ok(())
    }

    /// The bytes in `range`, or zeros if the file has changed.
    ///
    /// # Panics
    /// If the range leaves the blob.
    pub fn peek(&self, range: Range<usize>) -> Cow<'_, [u8]> {
        if let Some(bytes) = self.in_memory() {
            return Cow::Borrowed(&bytes[range]);
        }
        let mut buffer = vec![0; range.len()];
        if self.read_into(range.start, &mut buffer).is_err() {
            buffer.fill(0);
        }
        Cow::Owned(buffer)
    }

    /// A [`peek`](Self::peek) at each [`BLOCK_BYTES`](Self::BLOCK_BYTES) in turn.
    pub fn blocks(&self) -> impl Iterator<Item = Cow<'_, [u8]>> {
        self.ranges(Self::BLOCK_BYTES).map(|range| self.peek(range))
    }

    /// Whether the file behind the blob was written after it was opened, or a read of it failed.
    pub fn is_stale(&self) -> bool {
        matches!(&self.0, Storage::File(part) if part.file.is_stale())
    }

    /// The same bytes as a map of their file, whose pages are read when they are first touched.
    ///
    /// # Safety
    /// Nothing may write to the file, or cut it, while the result or a part of it lives.
    pub unsafe fn map(&self) -> io::Result<Self> {
        match &self.0 {
            Storage::File(part) if !self.is_empty() => {
                // SAFETY: passed on to the caller.
                let map = unsafe { part.file.map(part.range.clone()) }?;
                Ok(Bytes::from_owner(map).into())
            }
            _ => Ok(self.clone()),
        }
    }

    fn of_file(file: SourceFile) -> Self {
        let whole = 0..file.len();
        Self::of_range(file.into(), whole)
    }

    fn of_range(file: Arc<SourceFile>, range: Range<usize>) -> Self {
        Self(Storage::File(Arc::new(FileRange { file, range, kept: OnceLock::new() })))
    }

    fn ranges(&self, size: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let len = self.len();
        (0..len).step_by(size).map(move |start| start..len.min(start + size))
    }
}

fn out_of_memory(bytes: usize) -> io::Error {
    io::Error::new(io::ErrorKind::OutOfMemory, Shortage(bytes).to_string())
}

impl Default for Blob {
    fn default() -> Self {
        Bytes::new().into()
    }
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Bytes::from(bytes).into()
    }
}

impl From<crate::AlignedBytes> for Blob {
    fn from(bytes: crate::AlignedBytes) -> Self {
        Bytes::from_owner(bytes).into()
    }
}

impl From<Bytes> for Blob {
    fn from(bytes: Bytes) -> Self {
        Self(Storage::Memory(bytes))
    }
}

impl Deref for Blob {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.0 {
            Storage::Memory(bytes) => bytes,
            Storage::File(part) => match part.kept.get() {
                Some(bytes) => bytes,
                None => {
                    let bytes = self.peek(0..self.len()).into_owned();
                    part.kept.get_or_init(|| bytes.into())
                }
            },
        }
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Blob({} bytes)", self.len())
    }
}
