//! The array files that `load` reads.

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::path::Path;

use graphc_ir::Constant;
use graphc_tensor::file::{ArrayFile, FileError};
use rustc_hash::FxHashMap;

use crate::text::error::{Fault, Result};

/// Opens each file once, and reads each array once, so that functions share it.
pub struct Weights<'a> {
    folder: &'a Path,
    files: RefCell<FxHashMap<String, ArrayFile>>,
    arrays: RefCell<FxHashMap<(String, Option<String>), Constant>>,
}

impl<'a> Weights<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Self { folder, files: RefCell::default(), arrays: RefCell::default() }
    }

    /// The array with this name or, with `None`, the file's only one.
    pub fn load(&self, path: String, name: Option<String>) -> Result<Constant> {
        match self.arrays.borrow_mut().entry((path, name)) {
            Entry::Occupied(known) => Ok(known.get().clone()),
            Entry::Vacant(new) => {
                let (path, name) = new.key();
                let constant = self.read(path, name.as_deref())?;
                Ok(new.insert(constant).clone())
            }
        }
    }

    fn read(&self, path: &str, name: Option<&str>) -> Result<Constant> {
        let explain = |why: FileError| Fault::new(why.to_string());
        let mut files = self.files.borrow_mut();
        let file = match files.entry(path.into()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(new) => {
                new.insert(ArrayFile::open(&self.folder.join(path)).map_err(explain)?)
            }
        };
        let (scalar_type, shape, data) = file.packed(name).map_err(explain)?;
        Ok(Constant::new(scalar_type, shape, data)?)
    }
}
