use std::path::{Path, PathBuf};

use super::npz::Npz;
use super::safetensors::Safetensors;
use super::{FileError, FileFault, Format, Packed, check_start, npy, pb};
use crate::blob::BlobReader;
use crate::{Blob, NDArray};

/// An open array file, whose arrays are read only when asked for.
///
/// Open a file once to take many arrays from it: that reads its index once.
pub struct ArrayFile {
    path: PathBuf,
    contents: Contents,
}

enum Contents {
    Npy(Blob),
    Pb(Blob),
    Npz(Npz),
    Safetensors(Safetensors),
}

/// One array, in the form that its format gives with the least copying.
enum Stored {
    InFile(Packed),
    Decoded(NDArray),
}

impl ArrayFile {
    /// Opens a `.npy`, `.npz`, `.safetensors` or `.pb` file.
    pub fn open(path: &Path) -> Result<Self, FileError> {
        let blob = Blob::open_one_of_many(path).map_err(|error| FileFault::from(error).at(path))?;
        let contents = check_start(&blob).and(Format::of(path)).and_then(|format| match format {
            Format::Npy => Ok(Contents::Npy(blob)),
            Format::Pb => Ok(Contents::Pb(blob)),
            Format::Npz => Npz::open(blob).map(Contents::Npz),
            Format::Safetensors => Safetensors::open(blob).map(Contents::Safetensors),
        });
        Ok(Self { path: path.into(), contents: contents.map_err(|fault| fault.at(path))? })
    }

    /// The names in the file's order, or `None` for `.npy` and `.pb`, which hold just one array.
    pub fn names(&self) -> Option<Vec<String>> {
        match &self.contents {
            Contents::Npy(_) | Contents::Pb(_) => None,
            Contents::Npz(npz) => Some(npz.names()),
            Contents::Safetensors(safetensors) => Some(safetensors.names()),
        }
    }

    /// The array with this name or, with `None`, the file's only array.
    pub fn read(&mut self, name: Option<&str>) -> Result<NDArray, FileError> {
        let array = self.find(name).and_then(|stored| match stored {
            Stored::InFile((ty, shape, blob)) => Ok(NDArray::from_blob(ty, &blob, shape)?),
            Stored::Decoded(array) => Ok(array),
        });
        let array = array.map_err(|fault| fault.at(&self.path))?;
        Ok(match name {
            Some(name) => array.with_name(name),
            None => array,
        })
    }

    /// As [`read`](Self::read), as a graph holds its constants. The data of `.safetensors` and
    /// `.pb` stays in the file until it is needed.
    #[doc(hidden)]
    pub fn packed(&mut self, name: Option<&str>) -> Result<Packed, FileError> {
        let packed = self.find(name).and_then(|stored| match stored {
            Stored::InFile(packed) => Ok(packed),
            Stored::Decoded(array) => Ok((array.scalar_type(), array.shape(), array.into_blob()?)),
        });
        packed.map_err(|fault| fault.at(&self.path))
    }

    fn find(&mut self, name: Option<&str>) -> Result<Stored, FileFault> {
        let Some(name) = name else { return self.find_only() };
        let found = match &mut self.contents {
            Contents::Npy(_) | Contents::Pb(_) => return Err(FileFault::Unnamed(name.into())),
            Contents::Npz(npz) => npz.read(name).map(|read| read.map(Stored::Decoded)),
            Contents::Safetensors(file) => file.packed(name).map(|read| read.map(Stored::InFile)),
        };
        let present = || self.names().unwrap_or_default();
        let read = found
            .ok_or_else(|| FileFault::NoSuchArray { name: name.into(), present: present() })?;
        read.map_err(|fault| fault.in_array(name))
    }

    fn find_only(&mut self) -> Result<Stored, FileFault> {
        match (&self.contents, self.names().unwrap_or_default()) {
            (Contents::Npy(blob), _) => {
                npy::read(BlobReader::new(blob.clone()), blob.len() as u64).map(Stored::Decoded)
            }
            (Contents::Pb(blob), _) => pb::read(blob).map(Stored::InFile),
            (_, names) if names.len() == 1 => self.find(Some(&names[0])),
            (_, present) => Err(FileFault::NameNeeded { present }),
        }
    }
}
