//! `graphc inspect`, `graphc dump` and `graphc ops`.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use graphc::{Model, NDArrayDescriptor};

use crate::arguments::{Dump, Inspect};
use crate::arrays::Arrays;
use crate::session::{function_name, open_model};

pub fn inspect(arguments: &Inspect, out: &mut dyn Write) -> Result<()> {
    let model = Model::load(&arguments.model)?;
    for function in model.functions() {
        writeln!(out, "{}\n", model.descriptor_with(function.name(), model.saved_options())?)?;
    }
    writeln!(out, "operators")?;
    for (name, count) in model.operator_counts()? {
        writeln!(out, "  {count:8} {name}")?;
    }
    writeln!(out, "\nweights")?;
    match model.weights() {
        Ok(weights) => write_weights(&weights, out),
        Err(cause) => Ok(writeln!(out, "  not known: {cause}")?),
    }
}

fn write_weights(weights: &[NDArrayDescriptor], out: &mut dyn Write) -> Result<()> {
    let mut totals = BTreeMap::<_, [usize; 3]>::new();
    for weight in weights {
        let [arrays, elements, bytes] = totals.entry(weight.scalar_type().name()).or_default();
        *arrays += 1;
        *elements += weight.count().as_size().unwrap_or(0);
        *bytes += weight.minimum_byte_count()?;
    }
    for (scalar_type, [arrays, elements, bytes]) in totals {
        let megabytes = bytes as f64 / 1e6;
        writeln!(out, "  {arrays:8} of {scalar_type}: {elements} elements, {megabytes:.2} MB")?;
    }
    Ok(())
}

pub fn dump(arguments: &Dump, out: &mut dyn Write) -> Result<()> {
    let (model, mut options) = open_model(&arguments.source)?;
    let (flags, mut arrays) = (&arguments.inputs, Arrays::default());
    if flags.inputs.is_some() || !flags.input.is_empty() {
        let name = function_name(&arguments.source, model.functions())?;
        let function = model.descriptor_with(name, &options)?;
        arrays = Arrays::read(flags, model.descriptor(name)?)?;
        options = arrays.apply(options.only_function(name), &function, flags.dynamic);
    }
    let dump = model.dump(arguments.after, &options, &arrays.views().collect::<Vec<_>>())?;
    Ok(if arguments.brief { write!(out, "{dump:#}") } else { write!(out, "{dump}") }?)
}

pub fn ops(out: &mut dyn Write) -> Result<()> {
    for operator in graphc::onnx_operators() {
        let joint = if operator.domain.is_empty() { "" } else { "." };
        let name = format!("{}{joint}{}", operator.domain, operator.name);
        writeln!(out, "{}", format!("{name:32} {}", operator.attributes.join(", ")).trim_end())?;
    }
    Ok(())
}
