//! `graphc run` and `graphc compile`.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, ensure};
use graphc::Outputs;
use graphc::file::{Role, write_arrays};

use crate::arguments::{Compile, Run};
use crate::progress;
use crate::session::{Session, WithoutInputs, function_name, open_with_inputs};

pub fn run(arguments: &Run, out: &mut dyn Write) -> Result<()> {
    let session = Session::open(&arguments.call, WithoutInputs::Refuse)?;
    let mut context = session.context()?;
    let mut outputs = Outputs::default();
    progress::repeating(arguments.steps.get(), || {
        context.run(session.inputs()).map(|latest| outputs = latest)
    })?;
    let results = session.results(outputs, &context)?;
    if let Some(path) = &arguments.outputs {
        let views: Vec<_> = results.iter().map(|(name, array)| (&**name, array.view())).collect();
        return Ok(progress::during("writing", || write_arrays(path, Role::Output, &views))?);
    }
    for (name, array) in results {
        let joint = if array.rank() < 2 { " " } else { "\n" };
        writeln!(out, "{name}: {}{} ={joint}{array}", array.scalar_type(), array.shape())?;
    }
    Ok(())
}

pub fn compile(arguments: &Compile) -> Result<()> {
    let path = &arguments.output;
    let ends_in =
        |wanted: &str| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(wanted));
    let is_object = ends_in("o") || ends_in("obj");
    ensure!(
        is_object || ends_in("gcx"),
        "{}: a program's file ends in .gcx, and an object's in .o or .obj",
        path.display()
    );
    ensure!(is_object || arguments.name.is_none(), "only an object takes --name");
    let (model, options, _) = open_with_inputs(&arguments.source, &arguments.inputs)?;
    let options = arguments.machines.apply(options);
    if is_object {
        let options = options.only_function(function_name(&arguments.source, model.functions())?);
        let prefix = arguments.name.clone().unwrap_or_else(|| default_prefix(path));
        let object = progress::during("compiling", || model.compile_object(&prefix, &options))?;
        return Ok(progress::during("writing", || object.save(path))?);
    }
    let program = progress::during("compiling", || model.compile(&options))?;
    Ok(progress::during("writing", || program.save(path))?)
}

/// The file's stem as a C identifier.
fn default_prefix(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let stem = stem.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if stem.starts_with(|c: char| c.is_ascii_alphabetic()) { stem } else { format!("model_{stem}") }
}
