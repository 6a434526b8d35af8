//! The container of a `.gcx` file: named sections, each with a checksum.
//!
//! | Bytes | Hold, with numbers little-endian |
//! |---|---|
//! | 0..8 | [`MAGIC`] |
//! | 8..12 | the format's number |
//! | 12..16 | the CRC-32 of the index |
//! | 16..24 | the offset of the index |
//! | 24..32 | the length of the file |
//! | from 32 | the sections, each at a multiple of 64, with zeros between them |
//! | to the end | the index: a JSON object with each section's offset, length and CRC-32 by name |

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use graphc_runtime::ALIGNMENT;
use graphc_tensor::file::{FileFault, check_contents, open_file, write_atomically};
use graphc_tensor::{AlignedBytes, Blob};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// As in PNG, these bytes show a file that was mangled as text.
const MAGIC: [u8; 8] = *b"\x89GCX\r\n\x1a\n";
const FORMAT: u32 = 1;
const HEADER_BYTES: usize = 32;

/// How much of a section is read at a time. It fits the second cache.
const STEP_BYTES: usize = 256 << 10;

/// An open file whose header and index have been verified.
pub(crate) struct Archive {
    path: PathBuf,
    file: Blob,
    index: BTreeMap<String, Section>,
}

#[derive(Serialize, Deserialize)]
struct Section {
    offset: usize,
    length: usize,
    crc: u32,
}

impl Archive {
    pub fn write(path: &Path, sections: &[(String, Blob)]) -> Result<()> {
        Ok(write_atomically(path, |file| Ok(Self::write_to(file, sections)?))?)
    }

    pub fn write_to(file: &mut dyn Write, sections: &[(String, Blob)]) -> io::Result<()> {
        let (mut end, mut index) = (HEADER_BYTES, BTreeMap::new());
        for (name, data) in sections {
            let offset = end.next_multiple_of(ALIGNMENT);
            index.insert(name, Section { offset, length: data.len(), crc: crc(data)? });
            end = offset + data.len();
        }
        let listing = serde_json::to_vec(&index)?;
        file.write_all(&MAGIC)?;
        file.write_all(&FORMAT.to_le_bytes())?;
        file.write_all(&crc32fast::hash(&listing).to_le_bytes())?;
        file.write_all(&(end as u64).to_le_bytes())?;
        file.write_all(&((end + listing.len()) as u64).to_le_bytes())?;
        let mut written = HEADER_BYTES;
        for (name, data) in sections {
            let section = &index[name];
            file.write_all(&[0; ALIGNMENT][..section.offset - written])?;
            data.parts(STEP_BYTES).try_for_each(|part| file.write_all(&part.read()?))?;
            written = section.offset + section.length;
        }
        file.write_all(&listing)
    }

    pub fn open(path: &Path) -> Result<Self> {
        Self::new(path, open_file(path)?)
    }

    /// The copy is aligned as a mapped file would be.
    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        let (name, mut copy) = (Path::new("the bytes"), AlignedBytes::zeroed(bytes.len())?);
        check_contents(bytes).map_err(|fault| fault.at(name))?;
        copy.copy_from_slice(bytes);
        Self::new(name, copy.into())
    }

    fn new(path: &Path, file: Blob) -> Result<Self> {
        let mut archive = Self { path: path.into(), file, index: BTreeMap::new() };
        archive.index = archive.read_index()?;
        Ok(archive)
    }

    /// Reads every section through, and checks it.
    pub fn verify(&self) -> Result<()> {
        self.names().try_for_each(|name| self.section(name).map(drop))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.index.keys().map(String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        self.index.contains_key(name)
    }

    /// A section that has passed its checksum.
    pub fn section(&self, name: &str) -> Result<Blob> {
        let (data, expected) = self.find(name)?;
        match crc(&data).map_err(|cause| self.unreadable(cause))? {
            found if found == expected => Ok(data),
            found => Err(self.damaged(format!(
                "the checksum of `{name}` should be {expected:08x}, but is {found:08x}"
            ))),
        }
    }

    /// The bytes of a section that has passed its checksum.
    pub fn read(&self, name: &str) -> Result<Blob> {
        self.section(name)?.read().map(Blob::from).map_err(|cause| self.unreadable(cause))
    }

    /// A section as a map of the file, none of which has been read.
    ///
    /// # Safety
    /// As for [`Blob::map`].
    pub unsafe fn map(&self, name: &str) -> Result<Blob> {
        // SAFETY: passed on to the caller.
        unsafe { self.find(name)?.0.map() }.map_err(|cause| self.unreadable(cause))
    }

    pub fn damaged(&self, reason: impl ToString) -> Error {
        Error::DamagedProgram { path: self.path.clone(), reason: reason.to_string() }
    }

    fn unreadable(&self, cause: io::Error) -> Error {
        FileFault::from(cause).at(&self.path).into()
    }

    fn find(&self, name: &str) -> Result<(Blob, u32)> {
        if self.file.is_stale() {
            return Err(Error::SourceChanged);
        }
        let section = self.index.get(name);
        let found = section.filter(|x| x.offset.is_multiple_of(ALIGNMENT)).and_then(|section| {
            let data =
                self.file.slice(section.offset..section.offset.checked_add(section.length)?)?;
            Some((data, section.crc))
        });
        found.ok_or_else(|| self.damaged(format!("it has no section `{name}`")))
    }

    fn read_index(&self) -> Result<BTreeMap<String, Section>> {
        let (file, found) = (&self.file, self.file.len() as u64);
        let header = file.parts(HEADER_BYTES).next().unwrap_or_default().read();
        let header = header.map_err(|cause| self.unreadable(cause))?;
        if !header.starts_with(&MAGIC[..file.len().min(MAGIC.len())]) {
            return Err(self.damaged("it does not start as a .gcx file does"));
        }
        if file.len() < HEADER_BYTES {
            return Err(self.damaged(format!("its header has {found} of {HEADER_BYTES} bytes")));
        }
        let number = |range: std::ops::Range<usize>| {
            header[range].iter().rev().fold(0_u64, |number, &byte| number << 8 | u64::from(byte))
        };
        let (format, checksum, offset, length) =
            (number(8..12), number(12..16), number(16..24), number(24..32));
        if format != u64::from(FORMAT) {
            return Err(Error::Unsupported(format!(
                "{}: the file has format {format}, and this release reads format {FORMAT}",
                self.path.display()
            )));
        }
        if length != found {
            return Err(self.damaged(format!("it should have {length} bytes, but has {found}")));
        }
        let listing = file.slice(offset as usize..file.len()).map(|listing| listing.read());
        let listing = listing.transpose().map_err(|cause| self.unreadable(cause))?;
        let listing = listing.filter(|listing| u64::from(crc32fast::hash(listing)) == checksum);
        let listing = listing.ok_or_else(|| self.damaged("its index fails its checksum"))?;
        serde_json::from_slice(&listing).map_err(|cause| self.damaged(cause))
    }
}

pub(crate) fn to_json(value: &impl Serialize) -> Result<Blob> {
    let blame = |cause| Error::Internal(format!("a bug in graphc: {cause}"));
    Ok(serde_json::to_vec(value).map_err(blame)?.into())
}

fn crc(data: &Blob) -> io::Result<u32> {
    let mut hasher = crc32fast::Hasher::new();
    for part in data.parts(STEP_BYTES) {
        hasher.update(&part.read()?);
    }
    Ok(hasher.finalize())
}
