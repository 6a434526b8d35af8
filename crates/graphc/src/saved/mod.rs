//! The lasting sections of a `.gcx` file, which every later release must read: the options, and the
//! model's ONNX or Core ML files, or its JSON form and its weights.

mod archive;
pub(crate) mod maker;

use graphc_tensor::Blob;
use graphc_text::json;

pub(crate) use self::archive::{Archive, to_json};
use crate::frontend::{Files, Format};
use crate::model::Source;
use crate::{CompileOptions, Error, Model, Result};

const OPTIONS: &str = "options.json";
const GRAPH: &str = "model.json";
/// Comes before the number of each large constant, which the graph refers to by that name.
const CONSTANT: &str = "constant/";
const ONNX: &str = "model.onnx";
const CORE_ML: &str = "model.mlmodel";
/// Comes before the name of each of an ONNX or Core ML model's files of weights.
const EXTERNAL: &str = "external/";

/// The lasting sections of a file.
pub(crate) fn encode_model(model: &Model, options: &CompileOptions) -> Result<Vec<(String, Blob)>> {
    let mut sections = vec![(OPTIONS.to_owned(), to_json(options)?)];
    match model.source()? {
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
            let (own, files) = model.files();
            sections.push((section_of(model.format()).into(), own.clone()));
            let files = files.iter();
            sections.extend(files.map(|(name, data)| (format!("{EXTERNAL}{name}"), data.clone())));
        }
    }
    Ok(sections)
}

/// Verifies a whole file, and decodes its lasting part.
pub(crate) fn load_model(archive: &Archive) -> Result<Model> {
    archive.verify()?;
    decode_model(archive)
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

/// The section that holds the own file of a model in another tool's format.
fn section_of(format: Format) -> &'static str {
    match format {
        Format::Onnx => ONNX,
        Format::CoreMl => CORE_ML,
    }
}

pub(crate) fn foreign_format(archive: &Archive) -> Option<Format> {
    Format::ALL.into_iter().find(|&format| archive.has(section_of(format)))
}

pub(crate) fn options(archive: &Archive) -> Result<CompileOptions> {
    serde_json::from_slice(&archive.read(OPTIONS)?).map_err(|cause| archive.damaged(cause))
}
