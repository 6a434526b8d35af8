//! The folder of a model, from outside which nothing is read.

use std::path::{Path, PathBuf};

use graphc_ir::{Error, Result, ensure};
use graphc_tensor::Blob;
use graphc_tensor::file::map_file;
use serde_json::Value;

const MANIFEST: &str = "Manifest.json";

/// An `.mlpackage`, or the folder that a lone `.mlmodel` lies in.
pub(crate) struct Package {
    /// With no links in it.
    root: PathBuf,
}

impl Package {
    pub fn open(folder: &Path) -> Result<Self> {
        let root = folder.canonicalize().map_err(|error| Error::invalid(error.to_string()))?;
        ensure!(root.is_dir(), "an .mlpackage is a folder, and this is a file; unzip it first");
        Ok(Self { root })
    }

    /// Where the model's specification lies, by the manifest.
    pub fn root_model(&self) -> Result<PathBuf> {
        let manifest: Value = serde_json::from_slice(&self.map(Path::new(MANIFEST))?)
            .map_err(|error| Error::invalid(format!("{MANIFEST}: {error}")))?;
        let identifier = manifest["rootModelIdentifier"].as_str();
        let path = identifier.and_then(|id| manifest["itemInfoEntries"][id]["path"].as_str());
        let path = path.ok_or_else(|| Error::invalid(format!("{MANIFEST} names no root model")))?;
        Ok(Path::new("Data").join(path))
    }

    /// Maps a file of the package. Neither its name nor a link may lead out of it.
    pub fn map(&self, name: &Path) -> Result<Blob> {
        let shown = name.display();
        let path = self.root.join(name).canonicalize();
        let path = path.map_err(|error| Error::invalid(format!("can't read {shown}: {error}")))?;
        ensure!(
            path.starts_with(&self.root),
            "{shown} is refused, since it leads out of the package; copy a package that is made \
             of links with `cp -RL`"
        );
        ensure!(path.is_file(), "{shown} is not a file");
        map_file(&path).map_err(|error| Error::invalid(error.to_string()))
    }
}
