//! The folder of a model, out of which no name in the model may lead.

use std::io;
use std::path::{Path, PathBuf};

use graphc_ir::{Error, Result, ensure};
use graphc_tensor::Blob;
use graphc_tensor::file::{check_start, model_folder};
use serde_json::Value;

const MANIFEST: &str = "Manifest.json";

/// An `.mlpackage`, or the folder that a lone `.mlmodel` lies in.
pub(crate) struct Package {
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
        let text = self.file(Path::new(MANIFEST), Blob::open)?.read();
        let manifest = text.and_then(|text| Ok(serde_json::from_slice::<Value>(&text)?));
        let manifest = manifest.map_err(|error| Error::invalid(format!("{MANIFEST}: {error}")))?;
        let identifier = manifest["rootModelIdentifier"].as_str();
        let path = identifier.and_then(|id| manifest["itemInfoEntries"][id]["path"].as_str());
        let path = path.ok_or_else(|| Error::invalid(format!("{MANIFEST} names no root model")))?;
        Ok(Path::new("Data").join(path))
    }

    /// A file whose name stays [inside](model_folder::inside) the package.
    pub fn file(&self, name: &Path, open: fn(&Path) -> io::Result<Blob>) -> Result<Blob> {
        let shown = name.display();
        let path = model_folder::inside(&self.root, name).ok_or_else(|| {
            Error::invalid(format!("{shown} is refused, since it leads out of the package"))
        })?;
        let unreadable = |error| Error::invalid(format!("can't read {shown}: {error}"));
        ensure!(path.metadata().map_err(unreadable)?.is_file(), "{shown} is not a file");
        let file = open(&path).map_err(unreadable)?;
        check_start(&file).map_err(|fault| Error::invalid(fault.at(&path).to_string()))?;
        Ok(file)
    }
}
