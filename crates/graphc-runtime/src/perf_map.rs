//! Names machine code for Linux's `perf`, which reads lines of `START SIZE name` from a file.

use std::fs::File;
use std::io::{self, Write};

use crate::{Error, Executable};

impl Executable {
    /// Appends each kernel to `/tmp/perf-PID.map`.
    pub fn write_perf_map(&self) -> Result<(), Error> {
        let lines = self.artifact().functions.iter().enumerate().map(|(number, function)| {
            let (start, size) = (self.code.entry(number), function.bytes.end - function.entry);
            format!("{start:x} {size:x} {}\n", function.name(number))
        });
        let path = format!("/tmp/perf-{}.map", std::process::id());
        let written = append(&path, &lines.collect::<String>());
        written.map_err(|cause| Error::System(format!("can't write {path}: {cause}")))
    }
}

/// Other compilers in the process may share the file. Anyone may write in its folder, so a link
/// there is refused.
fn append(path: &str, text: &str) -> io::Result<()> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NOFOLLOW);
    options.append(true).create(true).open(path)?.write_all(text.as_bytes())
}
