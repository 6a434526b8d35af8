//! `graphc inspect`, `graphc dump`, `graphc explain` and `graphc ops`.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use graphc::{Model, NDArrayDescriptor, Unfused};

use crate::arguments::{Dump, Explain, Format, Inspect};
use crate::progress;
use crate::session::open_with_inputs;

/// The most nodes that one line lists.
const MOST_LISTED: usize = 4;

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
    let (model, options, arrays) = open_with_inputs(&arguments.source, &arguments.inputs)?;
    let options = arguments.machines.apply(options);
    let (after, inputs) = (arguments.after, arrays.views().collect::<Vec<_>>());
    let dot = || progress::during("compiling", || model.dot(after, &options, &inputs));
    let text = || progress::during("compiling", || model.dump(after, &options, &inputs));
    Ok(match arguments.format {
        Format::Dot => write!(out, "{}", dot()?),
        Format::Text if arguments.brief => write!(out, "{:#}", text()?),
        Format::Text => write!(out, "{}", text()?),
    }?)
}

pub fn explain(arguments: &Explain, out: &mut dyn Write) -> Result<()> {
    let (model, options, arrays) = open_with_inputs(&arguments.source, &arguments.inputs)?;
    let inputs: Vec<_> = arrays.views().collect();
    let mut all = progress::during("compiling", || model.explain(&options, &inputs))?;
    let (total, wanted) = (all.len(), arguments.node.as_deref().unwrap_or_default());
    all.retain(|x| x.readers.iter().chain([&x.node]).any(|node| node.contains(wanted)));
    for group in all.chunk_by(|a, b| a.function == b.function) {
        writeln!(out, "function {}", printable(&group[0].function))?;
        for Unfused { node, stored, readers, reason, .. } in group {
            writeln!(out, "  {}: {}", printable(node), printable(stored))?;
            writeln!(out, "    is not fused with {}", abridged(readers))?;
            writeln!(out, "    because {reason}")?;
        }
    }
    let shown = if all.len() < total { format!("{} of ", all.len()) } else { String::new() };
    Ok(writeln!(out, "values that pass through memory: {shown}{total}")?)
}

pub fn ops(out: &mut dyn Write) -> Result<()> {
    for operator in graphc::onnx_operators() {
        let joint = if operator.domain.is_empty() { "" } else { "." };
        let name = format!("{}{joint}{}", operator.domain, operator.name);
        writeln!(out, "{}", format!("{name:32} {}", operator.attributes.join(", ")).trim_end())?;
    }
    Ok(())
}

/// Text from a model, without what would break a line or steer a terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// The first few nodes of a list, on one line.
pub fn abridged(nodes: &[String]) -> String {
    let (listed, others) = nodes.split_at(nodes.len().min(MOST_LISTED));
    let more =
        if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
    printable(&listed.join(", ")) + &more
}
