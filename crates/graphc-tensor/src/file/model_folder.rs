//! Finds the files that a model names.

use std::path::{Component, Path, PathBuf};

use super::protobuf;

/// The path of the file that a model calls `name`, unless that name is absolute or climbs out of
/// `folder`.
///
/// Only the name is judged. Links are followed wherever they lead, since a hub's cache is made of
/// them. Each `..` is resolved here, so that it can't start from where a link has led.
pub fn inside(folder: &Path, name: &Path) -> Option<PathBuf> {
    let mut relative = PathBuf::new();
    for component in name.components() {
        match component {
            Component::Normal(part) => relative.push(part),
            Component::CurDir => {}
            Component::ParentDir if relative.pop() => {}
            _ => return None,
        }
    }
    Some(folder.join(relative))
}

/// The path that a `string` field of a [`protobuf`] message holds.
pub fn path_of(text: &str) -> PathBuf {
    #[cfg(unix)]
    let name = <std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec;
    #[cfg(not(unix))]
    let name = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    name(protobuf::unescape(text)).into()
}
