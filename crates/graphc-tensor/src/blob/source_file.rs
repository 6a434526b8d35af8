//! A file that gives the contents which it had when it was opened, or an error.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use memmap2::{Mmap, MmapOptions};

/// Files that can be opened again stay open while blobs hold under one in this many of the
/// process's descriptors. The rest are the program's own.
const SHARE_OF_DESCRIPTORS: usize = 4;

/// How many descriptors all of this process's blobs hold.
static OPEN_FILES: AtomicUsize = AtomicUsize::new(0);

pub(super) struct SourceFile {
    /// Absolute, since the current folder may change.
    path: PathBuf,
    /// Without it, the file is opened for each read.
    handle: Option<Handle>,
    when_opened: Metadata,
    has_failed: AtomicBool,
}

/// An open file that counts in [`OPEN_FILES`].
struct Handle(File);

impl SourceFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let when_opened = file.metadata()?;
        if when_opened.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        if !when_opened.is_file() {
            return Err(io::Error::other("this is a pipe or a device, not a file"));
        }
        OPEN_FILES.fetch_add(1, Ordering::Relaxed);
        let (handle, has_failed) = (Some(Handle(file)), false.into());
        Ok(Self { path: std::path::absolute(path)?, handle, when_opened, has_failed })
    }

    pub fn closed_if_too_many(mut self) -> Self {
        if OPEN_FILES.load(Ordering::Relaxed) > descriptor_limit() / SHARE_OF_DESCRIPTORS {
            self.handle = None;
        }
        self
    }

    pub fn len(&self) -> usize {
        self.when_opened.len() as usize
    }

    /// Fills `buffer` from `offset` on. A write sets the file's time before it changes a byte, so
    /// the bytes are the old ones if the time is still the old one after the read.
    pub fn read(&self, offset: usize, buffer: &mut [u8]) -> io::Result<()> {
        let outcome = self.with_file(|file| {
            let outcome = read_exact_at(file, buffer, offset as u64);
            if self.has_changed(&file.metadata()?) { Err(changed()) } else { outcome }
        });
        outcome.inspect_err(|_| self.has_failed.store(true, Ordering::Relaxed))
    }

    pub fn is_stale(&self) -> bool {
        let now = match &self.handle {
            Some(Handle(file)) => file.metadata(),
            None => self.path.metadata(),
        };
        self.has_failed.load(Ordering::Relaxed) || !now.is_ok_and(|now| !self.has_changed(&now))
    }

    /// # Safety
    /// As for [`Blob::map`](super::Blob::map).
    pub unsafe fn map(&self, range: Range<usize>) -> io::Result<Mmap> {
        let mut options = MmapOptions::new();
        options.offset(range.start as u64).len(range.len());
        // SAFETY: the map is read-only, and the caller vouches for the file.
        let map = self.with_file(|file| unsafe { options.map(file) });
        map.map_err(|error| match error.kind() {
            io::ErrorKind::OutOfMemory => super::out_of_memory(range.len()),
            _ => error,
        })
    }

    fn with_file<T>(&self, action: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        match &self.handle {
            Some(Handle(file)) => action(file),
            None => action(&File::open(&self.path)?),
        }
    }

    fn has_changed(&self, now: &Metadata) -> bool {
        let before = &self.when_opened;
        now.len() != before.len()
            || now.modified().ok() != before.modified().ok()
            || self.has_changed_at_the_same_time(now)
    }

    /// Whether the file is another one, or was written and given its old time back, as `cp -p` does
    /// between two builds that date all their files alike.
    #[cfg(unix)]
    fn has_changed_at_the_same_time(&self, now: &Metadata) -> bool {
        use std::os::unix::fs::MetadataExt;

        let inode = |x: &Metadata| (x.dev(), x.ino());
        let status_time = |x: &Metadata| (x.ctime(), x.ctime_nsec());
        // The time of the status can't be set back, but it also moves when these change or the file
        // is renamed, which leaves the contents as they were.
        let status = |x: &Metadata| (x.nlink(), x.mode(), x.uid(), x.gid());
        let is_in_place = || self.path.metadata().is_ok_and(|there| inode(&there) == inode(now));
        let before = &self.when_opened;
        inode(now) != inode(before)
            || status_time(now) != status_time(before)
                && status(now) == status(before)
                && is_in_place()
    }

    #[cfg(not(unix))]
    fn has_changed_at_the_same_time(&self, now: &Metadata) -> bool {
        now.created().ok() != self.when_opened.created().ok()
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        OPEN_FILES.fetch_sub(1, Ordering::Relaxed);
    }
}

fn changed() -> io::Error {
    io::Error::other("the file has changed since it was opened")
}

#[cfg(unix)]
fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(windows)]
fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    use std::os::windows::fs::FileExt;

    let mut done = 0;
    while done < buffer.len() {
        match file.seek_read(&mut buffer[done..], offset + done as u64)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => done += count,
        }
    }
    Ok(())
}

/// What `ulimit -n` sets.
#[cfg(unix)]
fn descriptor_limit() -> usize {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: it only writes `limit`, and leaves it as it is if it fails.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX)
}

#[cfg(not(unix))]
fn descriptor_limit() -> usize {
    usize::MAX
}
