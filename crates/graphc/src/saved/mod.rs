//! What a `.gcx` file holds.
//!
//! The lasting sections, which every later release must read, are the options and the model: its
//! ONNX or Core ML files, or its JSON form and its weights. The others are a cache that one build
//! uses on one kind of CPU.

mod archive;
mod maker;

use std::path::Path;
use std::sync::{Arc, OnceLock};

use graphc_ir::json;
use graphc_runtime::{Artifact, Executable, Plan, Pool};
use serde::{Deserialize, Serialize};

pub(crate) use self::archive::Archive;
use self::archive::to_json;
use crate::compile::{Declaration, Interface, Key, Variant};
use crate::frontend::{Files, Format};
use crate::model::Source;
use crate::options::thread_count;
use crate::program::{Origin, Shared};
use crate::{CompileOptions, Error, Model, Program, Result};

const OPTIONS: &str = "options.json";
const GRAPH: &str = "model.json";
/// Comes before the number of each large constant, which the graph refers to by that name.
const CONSTANT: &str = "constant/";
const ONNX: &str = "model.onnx";
const CORE_ML: &str = "model.mlmodel";
/// Comes before the name of each of an ONNX or Core ML model's files of weights.
const EXTERNAL: &str = "external/";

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
    wrapper: Option<usize>,
}

pub(crate) fn save(program: &Program, path: &Path) -> Result<()> {
    let Shared { origin, options, declarations, general, .. } = &*program.shared;
    let options = CompileOptions { seed: program.sequence.seed, ..options.clone() };
    let mut sections = vec![(OPTIONS.to_owned(), to_json(&options)?)];
    let mut format = None;
    match origin.model()?.source()? {
        Source::Module(module) => {
            let mut module = module.clone();
            module.functions.retain(|(name, _)| options.wants(name));
            let graph = json::to_string_with(&module, |constant| {
                let name = format!("{CONSTANT}{}", sections.len());
                sections.push((name.clone(), constant.data().clone()));
                name
            });
            sections.push((GRAPH.into(), graph.into_bytes().into()));
        }
        Source::Foreign(model) => {
            format = Some(model.format());
            let (own, files) = model.files();
            sections.push((section_of(model.format()).into(), own.clone()));
            let files = files.iter();
            sections.extend(files.map(|(name, data)| (format!("{EXTERNAL}{name}"), data.clone())));
        }
    }
    if let Some(Variant { executable, .. }) = general.first().map(|first| &**first) {
        let Artifact { code, wrapper, plans } = executable.artifact().clone();
        let interfaces = general.iter().map(|variant| variant.interface.clone()).collect();
        let plans = Plans { declarations: declarations.clone(), interfaces, plans, wrapper };
        sections.extend([
            (MAKER.into(), maker::describe(format).into_bytes().into()),
            (PLANS.into(), to_json(&plans)?),
            (CODE.into(), code.into()),
            (WEIGHTS.into(), executable.weights().clone()),
        ]);
    }
    // A file that fails while it is copied may have changed. One that is saved over has not.
    Archive::write(path, &sections).or_else(|error| origin.model()?.unless_changed(Err(error)))
}

/// Verifies a whole file, and decodes its lasting part.
pub(crate) fn load_model(path: &Path) -> Result<Model> {
    let archive = Archive::open(path)?;
    archive.verify()?;
    decode_model(&archive)
}

pub(crate) fn decode_model(archive: &Archive) -> Result<Model> {
    let source = if let Some(format) = foreign_format(archive) {
        let mut files = Files::new();
        for section in archive.names() {
            if let Some(name) = section.strip_prefix(EXTERNAL) {
                files.insert(name.to_owned(), archive.section(section)?);
            }
        }
        Source::Foreign(format.decode(archive.section(section_of(format))?, &files)?)
    } else {
        let graph = archive.read(GRAPH)?;
        let graph = str::from_utf8(&graph).map_err(|cause| archive.damaged(cause))?;
        let refuse = |error: Error| graphc_ir::Error::invalid(error.to_string());
        Source::Module(json::from_str_with(graph, |x: String| archive.section(&x).map_err(refuse))?)
    };
    Ok(Model::new(source, options(archive)?))
}

/// The program in a file's cache, if it has one that this build made for this kind of CPU.
///
/// # Safety
/// As for [`Program::load_trusted`].
pub(crate) unsafe fn load_cached(path: &Path) -> Result<Option<Program>> {
    let archive = Archive::open(path)?;
    let format = foreign_format(&archive);
    if !archive.has(MAKER) || !maker::is_this_build(&archive.read(MAKER)?, format) {
        return Ok(None);
    }
    let section = archive.read(PLANS)?;
    let mut reader = serde_json::Deserializer::from_slice(&section);
    // Formulas nest as deep as the sizes that they compute, which have a limit of their own.
    reader.disable_recursion_limit();
    let Plans { declarations, interfaces, plans, wrapper } =
        Plans::deserialize(&mut reader).map_err(|cause| archive.damaged(cause))?;
    let artifact = Artifact { code: archive.read(CODE)?.to_vec(), wrapper, plans };
    // SAFETY: the caller vouches that `save` wrote these, and the maker is this build on this
    // kind of CPU. Sections are aligned, and nothing writes into the file.
    let executable = unsafe { Executable::with_weights(artifact, archive.map(WEIGHTS)?) };
    let executable = Arc::new(executable.map_err(Error::of_runtime)?);
    let general = interfaces.into_iter().enumerate().map(|(index, interface)| Variant {
        executable: executable.clone(),
        index,
        interface,
        key: Key::default(),
        packings: Default::default(),
    });
    let options = options(&archive)?;
    let has_variants = format.is_some() && declarations.len() == 1;
    let origin = Origin::Archive(archive, OnceLock::new());
    let shared = Shared::new(origin, options, declarations, general.collect(), has_variants);
    Ok(Some(Program::new(shared, Pool::new(thread_count(0)))))
}

/// The section that holds the own file of a model in another tool's format.
fn section_of(format: Format) -> &'static str {
    match format {
        Format::Onnx => ONNX,
        Format::CoreMl => CORE_ML,
    }
}

fn foreign_format(archive: &Archive) -> Option<Format> {
    Format::ALL.into_iter().find(|&format| archive.has(section_of(format)))
}

fn options(archive: &Archive) -> Result<CompileOptions> {
    serde_json::from_slice(&archive.read(OPTIONS)?).map_err(|cause| archive.damaged(cause))
}
