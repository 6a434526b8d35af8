//! Opening and replacing files of any kind: models and programs as well as arrays.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::unfinished::Unfinished;
use super::{FileError, FileFault};
use crate::Blob;

/// How much of a file's start tells a failed download, even after blank lines.
const TELLING_BYTES: usize = 1024;

/// Opens a file that passes [`check_start`].
pub fn open_file(path: &Path) -> Result<Blob, FileError> {
    let blob = Blob::open(path).map_err(|error| FileFault::from(error).at(path))?;
    check_start(&blob).map_err(|fault| fault.at(path))?;
    Ok(blob)
}

/// As [`check_contents`], reading only the start of a file.
pub fn check_start(file: &Blob) -> Result<(), FileFault> {
    check_contents(&file.parts(TELLING_BYTES).next().unwrap_or_default().read()?)
}

/// Refuses what a failed download leaves behind: nothing, a Git LFS pointer, or an HTML page.
pub fn check_contents(contents: &[u8]) -> Result<(), FileFault> {
    let text = contents.strip_prefix("\u{feff}".as_bytes()).unwrap_or(contents).trim_ascii_start();
    let opens_with = |start: &str| {
        text.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start.as_bytes()))
    };
    if contents.is_empty() {
        Err(FileFault::Empty)
    } else if opens_with("version https://git-lfs") {
        Err(FileFault::LfsPointer)
    } else if ["<!doctype html", "<html", "<head", "<!--"].into_iter().any(opens_with) {
        Err(FileFault::HtmlPage)
    } else {
        Ok(())
    }
}

/// Makes the file at `path` from what `write` writes, whole or not at all.
///
/// An old file stays as it was until the new one is complete, and passes on its permissions. A
/// link to a file is followed. A device or a pipe, which can't be replaced, is written directly.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<(), FileFault>,
) -> Result<(), FileError> {
    let fill = |file: &File| {
        let mut buffered = BufWriter::new(file);
        write(&mut buffered)?;
        Ok(buffered.flush()?)
    };
    replace(path, fill).map_err(|fault| fault.at(path))
}

fn replace(
    path: &Path,
    fill: impl FnOnce(&File) -> Result<(), FileFault>,
) -> Result<(), FileFault> {
    // Opening the old file to write, without emptying it, also refuses a write-protected one.
    let (target, permissions) = match File::options().write(true).open(path) {
        Ok(old) if !old.metadata()?.is_file() => return fill(&old),
        Ok(old) => (fs::canonicalize(path)?, Some(old.metadata()?.permissions())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => (std::path::absolute(path)?, None),
        Err(error) => return Err(error.into()),
    };
    let folder = target.parent().unwrap_or(&target);
    let mut registered = None;
    let new = tempfile::Builder::new().make_in(folder, |name| {
        // It is registered before it exists, so that no signal can come in between.
        drop(registered.take());
        registered = Unfinished::register(name);
        // Made as any new file is, since a temporary file's own permissions are private.
        File::create_new(name)
    })?;
    if let Some(permissions) = permissions {
        new.as_file().set_permissions(permissions)?;
    }
    fill(new.as_file())?;
    new.as_file().sync_all()?;
    new.persist(&target).map_err(|failure| failure.error)?;
    Ok(())
}
