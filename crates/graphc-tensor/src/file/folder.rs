//! ONNX's test layout: a folder of `input_0.pb`, `input_1.pb`, `output_0.pb` and so on.

use std::fmt;
use std::path::{Path, PathBuf};

use super::FileFault;

/// Which files of a folder are meant. Other formats ignore it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// `input_0.pb` and on.
    Input,
    /// `output_0.pb` and on.
    Output,
}

impl Role {
    pub(super) fn file_name(self, position: usize) -> String {
        format!("{self}_{position}.pb")
    }

    fn position(self, file_name: &str) -> Option<usize> {
        let lower = file_name.to_ascii_lowercase();
        lower.strip_prefix(&format!("{self}_"))?.strip_suffix(".pb")?.parse().ok()
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Input => "input",
            Self::Output => "output",
        })
    }
}

/// The folder's files for `role`, in the order of their positions.
pub(super) fn list(folder: &Path, role: Role) -> Result<Vec<(usize, PathBuf)>, FileFault> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let position = role.position(&entry.file_name().to_string_lossy());
        files.extend(position.map(|position| (position, entry.path())));
    }
    files.sort();
    Ok(files)
}
