//! `.npz`: a zip archive with one `NAME.npy` for each array.

use std::io::{self, BufReader, Seek, SeekFrom, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{FileFault, npy};
use crate::blob::BlobReader;
use crate::{Blob, NDArray, NDArrayView};

const SUFFIX: &str = ".npy";

pub(super) struct Npz(ZipArchive<BufReader<BlobReader>>);

impl Npz {
    pub fn open(file: Blob) -> Result<Self, FileFault> {
        ZipArchive::new(BufReader::new(BlobReader::new(file))).map(Self).map_err(malformed)
    }

    pub fn names(&self) -> Vec<String> {
        let entries = self.0.file_names().flatten();
        entries.filter_map(|entry| Some(entry.strip_suffix(SUFFIX)?.to_owned())).collect()
    }

    /// `None` if no array has the name.
    pub fn read(&mut self, name: &str) -> Option<Result<NDArray, FileFault>> {
        let index = self.0.index_for_name(&format!("{name}{SUFFIX}"))?;
        Some(self.read_entry(index))
    }

    fn read_entry(&mut self, index: usize) -> Result<NDArray, FileFault> {
        let mut entry = self.0.by_index(index).map_err(malformed)?;
        let len = entry.size();
        let array = npy::read(&mut entry, len).map_err(|fault| match fault {
            FileFault::Io(error) => malformed(error),
            other => other,
        })?;
        // The checksum is compared when the end is read.
        io::copy(&mut entry, &mut io::sink()).map_err(malformed)?;
        Ok(array)
    }
}

/// Writes the arrays uncompressed, as `numpy.savez` does.
pub(super) fn write(
    out: &mut (impl Write + Seek),
    arrays: &[(&str, NDArrayView<'_>)],
) -> Result<(), FileFault> {
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    let mut out = Unfailing { out, outcome: Ok(()), position: 0, end: 0 };
    let mut archive = ZipWriter::new(&mut out);
    for (name, array) in arrays {
        let entry = format!("{name}{SUFFIX}");
        archive.start_file(entry, stored.large_file(true)).map_err(io::Error::from)?;
        npy::write(&mut archive, array).map_err(|fault| fault.in_array(name))?;
    }
    archive.finish().map_err(io::Error::from)?;
    Ok(out.outcome?)
}

/// Keeps the first error of a new file to itself, and from then on writes nothing. A [`ZipWriter`]
/// that meets an error tries again as it is dropped, and reports that on stderr.
struct Unfailing<W> {
    out: W,
    outcome: io::Result<()>,
    position: u64,
    end: u64,
}

impl<W> Unfailing<W> {
    fn attempt(&mut self, action: impl FnOnce(&mut W) -> io::Result<()>) {
        if self.outcome.is_ok() {
            self.outcome = action(&mut self.out);
        }
    }
}

impl<W: Write> Write for Unfailing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|out| out.write_all(bytes));
        self.position += bytes.len() as u64;
        self.end = self.end.max(self.position);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(W::flush);
        Ok(())
    }
}

impl<W: Seek> Seek for Unfailing<W> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.attempt(|out| out.seek(to).map(drop));
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
            SeekFrom::End(offset) => self.end.saturating_add_signed(offset),
        };
        Ok(self.position)
    }
}

fn malformed(reason: impl std::fmt::Display) -> FileFault {
    FileFault::malformed(".npz", reason)
}
