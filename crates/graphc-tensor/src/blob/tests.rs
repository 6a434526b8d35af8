use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
#[cfg(unix)]
use std::time::Duration;
use std::time::SystemTime;

use tempfile::TempDir;

use super::*;

/// A file of the bytes 0, 1, 2 and on, which was last written long ago.
fn counting(len: usize) -> (TempDir, PathBuf, Vec<u8>) {
    let folder = tempfile::tempdir().unwrap();
    let (path, bytes) = (folder.path().join("w.bin"), Vec::from_iter((0..len).map(|x| x as u8)));
    overwrite(&path, &bytes).set_modified(SystemTime::UNIX_EPOCH).unwrap();
    (folder, path, bytes)
}

/// Writes over the start of a file without cutting it.
fn overwrite(path: &Path, bytes: &[u8]) -> File {
    let mut file = File::options().write(true).create(true).truncate(false).open(path).unwrap();
    file.write_all(bytes).unwrap();
    file
}

#[test]
fn every_way_gives_the_bytes_and_only_a_slice_keeps_them() {
    let (_folder, path, bytes) = counting(2 * Blob::BLOCK_BYTES + 300);
    let part = Blob::open(&path).unwrap().slice(3..bytes.len()).unwrap();
    let (part, bytes) = (part.slice(4..part.len() - 1).unwrap(), &bytes[7..bytes.len() - 1]);
    assert_eq!(part.read().unwrap(), bytes);
    assert_eq!(part.blocks().collect::<Vec<_>>().concat(), bytes);
    assert_eq!(part.parts(1000).flat_map(|x| x.read().unwrap()).collect::<Vec<_>>(), bytes);
    // SAFETY: nothing writes to the file.
    assert_eq!(*unsafe { part.map() }.unwrap(), *bytes);
    assert!(part.slice(1..part.len() + 1).is_none() && part.in_memory().is_none());
    assert_eq!(*part.clone(), *bytes);
    assert!(part.in_memory().is_some() && !part.is_stale());
}

#[test]
fn a_file_that_is_cut_or_written_gives_none_of_its_new_bytes() {
    let changes: [fn(&Path); 3] = [
        |path| fs::write(path, []).unwrap(),
        |path| fs::write(path, [9; 100]).unwrap(),
        |path| drop(overwrite(path, &[9; 50])),
    ];
    for change in changes {
        let (_folder, path, bytes) = counting(100);
        let (blob, kept) = (Blob::open(&path).unwrap(), Blob::open(&path).unwrap());
        kept.keep().unwrap();
        change(&path);
        assert!(blob.read().unwrap_err().to_string().contains("has changed"));
        assert_eq!((&*blob.peek(5..10), &*blob), (&[0; 5][..], &[0; 100][..]));
        assert!(blob.is_stale());
        assert_eq!(*kept, bytes);
    }
}

#[cfg(unix)]
#[test]
fn a_write_is_noticed_though_the_time_is_set_back() {
    let (_folder, path, _) = counting(100);
    let blob = Blob::open(&path).unwrap();
    // The clock of a file system may tick only every 10 ms.
    std::thread::sleep(Duration::from_millis(20));
    overwrite(&path, &[9; 100]).set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert!(blob.is_stale() && blob.read().is_err());
}

#[cfg(unix)]
#[test]
fn what_leaves_the_contents_alone_is_no_change() {
    use std::os::unix::fs::PermissionsExt;

    let changes: [fn(&Path) -> io::Result<()>; 5] = [
        |path| fs::remove_file(path),
        |path| fs::rename(path, path.with_extension("old")),
        |path| fs::hard_link(path, path.with_extension("link")),
        |path| fs::set_permissions(path, fs::Permissions::from_mode(0o400)),
        |path| {
            fs::write(path.with_extension("new"), [9])?;
            fs::rename(path.with_extension("new"), path)
        },
    ];
    for change in changes {
        let (_folder, path, bytes) = counting(100);
        let blob = Blob::open(&path).unwrap();
        std::thread::sleep(Duration::from_millis(20));
        change(&path).unwrap();
        assert_eq!(blob.read().unwrap(), bytes);
        assert!(!blob.is_stale());
    }
}
