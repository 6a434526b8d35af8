//! The files that hold arrays: `.npy`, `.npz`, `.safetensors`, `.pb`, and folders of `.pb` files.
//!
//! The extension, in either case, picks the format. What is read is always row-major.
//!
//! ```
//! # use graphc_tensor::{NDArray, file};
//! # let folder = tempfile::tempdir()?;
//! let path = folder.path().join("inputs.npz");
//! let x = NDArray::from_elements(&[1.5_f32, 2.5], [2])?;
//! file::write_arrays(&path, file::Role::Input, &[("x", x.view())])?;
//!
//! let read = file::ArrayFile::open(&path)?.read(Some("x"))?;
//! assert_eq!(read.as_slice::<f32>()?, [1.5, 2.5]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod array_file;
mod disk;
mod error;
mod folder;
pub mod model_folder;
mod npy;
mod npz;
mod pb;
pub mod protobuf;
mod safetensors;
pub mod tensor_proto;
#[cfg(test)]
mod tests;
mod unfinished;

use std::collections::HashSet;
use std::path::Path;

pub use array_file::ArrayFile;
pub use disk::{check_contents, check_start, open_file, write_atomically};
pub use error::{FileError, FileFault};
pub use folder::Role;
pub use unfinished::remove_unfinished_file;

use crate::{Blob, NDArray, NDArrayView, ScalarType, Shape};

/// A type, a shape, and the elements as packed row-major bytes.
pub type Packed = (ScalarType, Shape, Blob);

/// Reads a file that holds one array.
pub fn read_array(path: &Path) -> Result<NDArray, FileError> {
    ArrayFile::open(path)?.read(None)
}

/// Writes one array as `.npy` or `.pb`, whole or not at all.
pub fn write_array(path: &Path, array: &NDArrayView<'_>) -> Result<(), FileError> {
    write_file(path, &[(array.name().unwrap_or("array"), array.view())])
}

/// Reads every array of a file or a folder, each with its name.
///
/// `.npz` and `.safetensors` carry their own names. The files of a folder take theirs from `names`
/// by position, and a lone `.npy` or `.pb` counts as the first.
pub fn read_arrays(
    path: &Path,
    role: Role,
    names: &[impl AsRef<str>],
) -> Result<Vec<(String, NDArray)>, FileError> {
    let at_position = |position: usize, file: &Path| {
        let unexpected = FileFault::NoSuchPosition { role, position, count: names.len() };
        let name = names.get(position).ok_or_else(|| unexpected.at(file))?.as_ref();
        Ok((name.to_owned(), read_array(file)?.with_name(name)))
    };
    if path.is_dir() {
        let files = folder::list(path, role).map_err(|fault| fault.at(path))?;
        return files.iter().map(|(position, file)| at_position(*position, file)).collect();
    }
    let mut file = ArrayFile::open(path)?;
    match file.names() {
        Some(keys) => {
            keys.into_iter().map(|key| Ok((key.clone(), file.read(Some(&key))?))).collect()
        }
        None => Ok(vec![at_position(0, path)?]),
    }
}

/// Writes named arrays to a file, or by position to a folder. Each file is whole or not written.
///
/// A folder that does not exist yet is made if its path ends in `/`. `.npy` and `.pb` take exactly
/// one array.
pub fn write_arrays(
    path: &Path,
    role: Role,
    arrays: &[(&str, NDArrayView<'_>)],
) -> Result<(), FileError> {
    if !path.is_dir() && !path.to_string_lossy().ends_with(std::path::is_separator) {
        return write_file(path, arrays);
    }
    std::fs::create_dir_all(path).map_err(|error| FileFault::from(error).at(path))?;
    arrays.iter().enumerate().try_for_each(|(position, array)| {
        write_file(&path.join(role.file_name(position)), std::slice::from_ref(array))
    })
}

fn write_file(path: &Path, arrays: &[(&str, NDArrayView<'_>)]) -> Result<(), FileError> {
    let format = Format::of(path).map_err(|fault| fault.at(path))?;
    let mut seen = HashSet::new();
    if let Some((name, _)) = arrays.iter().find(|(name, _)| !seen.insert(name)) {
        return Err(FileFault::UnusableName(name.to_string()).at(path));
    }
    write_atomically(path, |file| match (format, arrays) {
        (Format::Npz, _) => npz::write(file, arrays),
        (Format::Safetensors, _) => safetensors::write(file, arrays),
        (Format::Npy, [(_, array)]) => npy::write(file, array),
        (Format::Pb, [(name, array)]) => pb::write(file, name, array),
        _ => Err(FileFault::NotOneArray(arrays.len())),
    })
}

#[derive(Clone, Copy)]
enum Format {
    Npy,
    Npz,
    Pb,
    Safetensors,
}

impl Format {
    fn of(path: &Path) -> Result<Self, FileFault> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("npy") => Ok(Self::Npy),
            Some("npz") => Ok(Self::Npz),
            Some("pb") => Ok(Self::Pb),
            Some("safetensors") => Ok(Self::Safetensors),
            _ => Err(FileFault::UnknownExtension),
        }
    }
}

/// Files may hold any byte but 0 for `true`, where kernels count on 1. Copies only such data.
fn with_valid_bools(scalar_type: ScalarType, data: Blob) -> Blob {
    let is_valid = || data.blocks().all(|block| block.iter().all(|&byte| byte <= 1));
    if scalar_type != ScalarType::Bool || is_valid() {
        return data;
    }
    // A file that can't be read fails again when the data is used.
    let Ok(bytes) = data.read() else { return data };
    bytes.iter().map(|&byte| u8::from(byte != 0)).collect::<Vec<_>>().into()
}
