//! Reads a model in any of its forms.

use std::fmt;
use std::path::Path;

use graphc_ir::ErrorKind;
use graphc_tensor::file::{FileFault, check_contents, open_file};
use graphc_text::json;

use crate::frontend::{Files, Format};
use crate::model::Source;
use crate::{CompileOptions, Error, Model, Result, saved};

const EXTENSIONS: &str = ".onnx, .graph, .json or .gcx, and a package in .mlpackage";

impl Model {
    /// Opens a `.onnx`, `.graph`, `.json` or `.gcx` file, or a Core ML `.mlpackage`. The extension,
    /// in either case, decides.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let invalid =
            |cause: &dyn fmt::Display| Error::Invalid(format!("{}: {cause}", path.display()));
        let in_file = |error: graphc_ir::Error| error.at(&path.display().to_string());
        let foreign = |format: Format| format.load(path).map(Source::Foreign).map_err(in_file);
        let source = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("mlpackage" | "mlmodel") => foreign(Format::CoreMl)?,
            Some("mlmodelc") => {
                return Err(invalid(&"a compiled Core ML model is not read; give its .mlpackage"));
            }
            extension => {
                let contents = open_file(path)?;
                let text = || -> Result<_> {
                    contents.keep().map_err(|cause| FileFault::from(cause).at(path))?;
                    decode(&contents).map_err(|cause| invalid(&cause))
                };
                match extension {
                    Some("onnx") => foreign(Format::Onnx)?,
                    Some("graph") => Source::parse(text()?, Some(path))?,
                    Some("json") => Source::Module(json::from_str(text()?).map_err(in_file)?),
                    Some("gcx") => return saved::load_model(&saved::Archive::open(path)?),
                    _ => return Err(invalid(&format!("a model's file ends in {EXTENSIONS}"))),
                }
            }
        };
        Ok(Self::new(source, CompileOptions::default()))
    }

    /// Opens an ONNX model, whatever its file's extension.
    pub fn load_onnx(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        open_file(path)?;
        let model =
            Format::Onnx.load(path).map_err(|error| error.at(&path.display().to_string()))?;
        Ok(Self::new(Source::Foreign(model), CompileOptions::default()))
    }

    /// Reads the text form. Its `load` calls read from the current folder.
    pub fn parse(text: &str) -> Result<Self> {
        Ok(Self::new(Source::parse(text, None)?, CompileOptions::default()))
    }

    /// Verifies and decodes a copy of a `.gcx` file's bytes. Their machine code never runs.
    pub fn from_saved(bytes: &[u8]) -> Result<Self> {
        saved::load_model(&saved::Archive::copy_of(bytes)?)
    }

    /// Decodes an ONNX model that has no external data.
    pub fn from_onnx(bytes: Vec<u8>) -> Result<Self> {
        check_contents(&bytes).map_err(|fault| Error::Invalid(fault.to_string()))?;
        let source = Source::Foreign(Format::Onnx.decode(bytes.into(), &Files::new())?);
        Ok(Self::new(source, CompileOptions::default()))
    }
}

impl Source {
    pub fn parse(text: &str, file: Option<&Path>) -> Result<Self> {
        graphc_text::text::parse(text, file).map(Self::Module).map_err(|error| match error.kind {
            ErrorKind::Limit => Error::Limit(error.to_string()),
            _ => Error::Parse { line: error.line, column: error.column, report: error.to_string() },
        })
    }
}

/// The text of a file, or where it stops being UTF-8.
fn decode(contents: &[u8]) -> std::result::Result<&str, String> {
    str::from_utf8(contents).map_err(|cause| {
        let line = contents[..cause.valid_up_to()].split(|&byte| byte == b'\n').count();
        format!("line {line} is not UTF-8 text; save the file as UTF-8")
    })
}
