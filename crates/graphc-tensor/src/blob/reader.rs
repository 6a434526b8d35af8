//! A blob as a stream, for the decoders that take one.

use std::io::{self, Read, Seek, SeekFrom};

use super::Blob;

pub(crate) struct BlobReader {
    blob: Blob,
    position: u64,
}

impl BlobReader {
    pub fn new(blob: Blob) -> Self {
        Self { blob, position: 0 }
    }
}

impl Read for BlobReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = self.position.min(self.blob.len() as u64) as usize;
        let count = buffer.len().min(self.blob.len() - start);
        self.blob.read_into(start, &mut buffer[..count])?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for BlobReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            SeekFrom::End(offset) => (self.blob.len() as u64).checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
