//! Saves and loads programs. Beside the [lasting sections](crate::saved), a `.gcx` file holds the
//! compiled program as a cache, which one build uses on one kind of CPU.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use graphc_runtime::{Artifact, Executable, Function, Plan, Pool};
use graphc_tensor::Blob;
use serde::{Deserialize, Serialize};

use super::{Origin, Program, Shared};
use crate::compile::{Declaration, Interface, Variant};
use crate::model::Source;
use crate::options::thread_count;
use crate::saved::{self, Archive, maker, to_json};
use crate::{CompileOptions, Error, Result};

const MAKER: &str = "cache/maker";
const PLANS: &str = "cache/plans.json";
const CODE: &str = "cache/code";
const WEIGHTS: &str = "cache/weights";

/// All of a compiled program but its code and its weights.
#[derive(Serialize, Deserialize)]
struct Plans {
    declarations: Vec<Declaration>,
    interfaces: Vec<Interface>,
    plans: Vec<Plan>,
    functions: Vec<Function>,
    wrapper: Option<usize>,
}

impl Program {
    /// Verifies a `.gcx` file, and compiles its model again with the options that it was saved
    /// with. The machine code in the file never runs.
    ///
    /// ```
    /// # use graphc::{CompileOptions, Model, Program};
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("double.gcx");
    /// let model = Model::parse("fn main(x: f32[n]) -> (y) { y = 2 * x }")?;
    /// model.compile(&CompileOptions::default())?.save(&path)?;
    /// assert_eq!(Program::load(&path)?.compilations(), 1);
    /// // SAFETY: this process has just written the file.
    /// assert_eq!(unsafe { Program::load_trusted(&path) }?.compilations(), 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::compile_saved(&Archive::open(path.as_ref())?)
    }

    /// As [`load`](Self::load), from a copy of a `.gcx` file's bytes.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::compile_saved(&Archive::copy_of(bytes)?)
    }

    fn compile_saved(archive: &Archive) -> Result<Self> {
        let model = saved::load_model(archive)?;
        model.compile(model.saved_options())
    }

    /// Maps the machine code and the packed weights of a `.gcx` file, without reading the weights.
    /// If the file is from another build or kind of CPU, this does as [`load`](Self::load).
    ///
    /// # Safety
    ///
    /// The file's code runs in this process. It must be as [`save`](Self::save) wrote it, and
    /// nothing may write into it while the program lives. Saving over it is fine, since that makes
    /// a new file.
    pub unsafe fn load_trusted(path: impl AsRef<Path>) -> Result<Self> {
        // SAFETY: passed on to the caller.
        unsafe { load_cached(Archive::open(path.as_ref())?) }
    }

    /// As [`load_trusted`](Self::load_trusted), from a copy of a `.gcx` file's bytes.
    ///
    /// # Safety
    ///
    /// Their code runs in this process. They must be as [`save`](Self::save) wrote them.
    pub unsafe fn from_trusted_bytes(bytes: &[u8]) -> Result<Self> {
        // SAFETY: passed on to the caller, and nothing writes into the copy.
        unsafe { load_cached(Archive::copy_of(bytes)?) }
    }

    /// The bytes of a `.gcx` file without the cache, which hold the weights once. Loading them
    /// always compiles.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (model, mut bytes) = (self.model()?, Vec::new());
        let written = Archive::write_to(&mut bytes, &self.lasting_sections()?);
        let written = written.map_err(|cause| Error::System(cause.to_string()));
        model.unless_changed(written.and(Ok(bytes)))
    }

    fn lasting_sections(&self) -> Result<Vec<(String, Blob)>> {
        let options = CompileOptions { seed: self.sequence.seed, ..self.shared.options.clone() };
        saved::encode_model(self.model()?, &options)
    }

    /// Writes a `.gcx` file, whole or not at all: the model, which any later release opens on any
    /// CPU, and the compiled program as a cache.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let Shared { declarations, general, .. } = &*self.shared;
        let (model, mut sections) = (self.model()?, self.lasting_sections()?);
        let format = match model.source()? {
            Source::Foreign(model) => Some(model.format()),
            Source::Module(_) => None,
        };
        if let Some(Variant { executable, .. }) = general.first().map(|first| &**first) {
            let Artifact { code, functions, wrapper, plans } = executable.artifact().clone();
            let interfaces = general.iter().map(|variant| variant.interface.clone()).collect();
            let plans =
                Plans { declarations: declarations.clone(), interfaces, plans, functions, wrapper };
            sections.extend([
                (MAKER.into(), maker::describe(format).into_bytes().into()),
                (PLANS.into(), to_json(&plans)?),
                (CODE.into(), code.into()),
                (WEIGHTS.into(), executable.weights().clone()),
            ]);
        }
        // A file that fails while it is copied may have changed. One that is saved over has not.
        Archive::write(path.as_ref(), &sections).or_else(|error| model.unless_changed(Err(error)))
    }
}

/// The program in a file's cache, if it has one that this build made for this kind of CPU, and else its
/// model compiled again.
///
/// # Safety
/// As for [`Program::load_trusted`].
unsafe fn load_cached(archive: Archive) -> Result<Program> {
    let format = saved::foreign_format(&archive);
    if !archive.has(MAKER) || !maker::is_this_build(&archive.read(MAKER)?, format) {
        return Program::compile_saved(&archive);
    }
    let section = archive.read(PLANS)?;
    let mut reader = serde_json::Deserializer::from_slice(&section);
    // Formulas nest as deep as the sizes that they compute, which have a limit of their own.
    reader.disable_recursion_limit();
    let Plans { declarations, interfaces, plans, functions, wrapper } =
        Plans::deserialize(&mut reader).map_err(|cause| archive.damaged(cause))?;
    let artifact = Artifact { code: archive.read(CODE)?.to_vec(), functions, wrapper, plans };
    // SAFETY: the caller vouches that `save` wrote these, and the maker is this build on this
    // kind of CPU. Sections are aligned, and nothing writes into the file.
    let executable = unsafe { Executable::with_weights(artifact, archive.map(WEIGHTS)?) };
    let executable = Arc::new(executable.map_err(Error::of_runtime)?);
    let general = interfaces
        .into_iter()
        .enumerate()
        .map(|(index, interface)| Variant::new(&executable, index, interface));
    let options = saved::options(&archive)?;
    let has_variants = format.is_some() && declarations.len() == 1;
    let origin = Origin::Archive(archive, OnceLock::new());
    let shared = Shared::new(origin, options, declarations, general.collect(), has_variants);
    Ok(Program::new(shared, Pool::new(thread_count(0))))
}
