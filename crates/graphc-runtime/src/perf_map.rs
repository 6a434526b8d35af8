//! Names machine code for Linux's `perf`, which reads lines of `START SIZE name` from a file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};

use crate::{Error, Executable, Setup};

impl Executable {
    /// Appends each kernel to `/tmp/perf-PID.map`. Equal kernels are one, with the first's label.
    pub fn write_perf_map(&self, setup: &Setup) -> Result<(), Error> {
        let artifact = self.artifact();
        let mut labels = BTreeMap::new();
        for call in artifact.plans.iter().chain([&setup.plan]).flat_map(|plan| plan.kernel_calls())
        {
            labels.entry(artifact.entries[call.kernel]).or_insert(&*call.label);
        }
        labels.extend(artifact.wrapper.map(|offset| (offset, "flush denormals")));
        let ends = labels.keys().copied().skip(1).chain([artifact.code.len()]);
        let lines = labels.iter().zip(ends).map(|((offset, label), end)| {
            let (start, name) = (self.code.start() + offset, label.replace(char::is_control, " "));
            format!("{start:x} {:x} graphc: {name}\n", end - offset)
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
