//! `graphc run` and `graphc compile`.

use std::io::Write;

use anyhow::{Result, ensure};
use graphc::Outputs;
use graphc::file::{Role, write_arrays};

use crate::arguments::{Compile, Run};
use crate::progress;
use crate::session::{Session, WithoutInputs, open_model};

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
    let is_program = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("gcx"));
    ensure!(is_program, "{}: a program's file ends in .gcx", path.display());
    let (model, options) = open_model(&arguments.source)?;
    let program = progress::during("compiling", || model.compile(&options))?;
    Ok(progress::during("writing", || program.save(path))?)
}
