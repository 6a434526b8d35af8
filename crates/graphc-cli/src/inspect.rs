//! `graphc inspect`, `graphc dump`, `graphc explain` and `graphc ops`.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use graphc::{Model, NDArrayDescriptor, Unfused};

use crate::arguments::{Dump, Explain, Format, Inspect};
use crate::progress;
use crate::session::open_with_inputs;

/// The most nodes that one line, or one reason, lists.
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
        Format::Json => writeln!(out, "{}", text()?.to_json()?),
        Format::Text if arguments.brief => write!(out, "{:#}", text()?),
        Format::Text => write!(out, "{}", text()?),
    }?)
}

pub fn explain(arguments: &Explain, out: &mut dyn Write) -> Result<()> {
    let (model, options, arrays) = open_with_inputs(&arguments.source, &arguments.inputs)?;
    let inputs: Vec<_> = arrays.views().collect();
    let mut all = progress::during("compiling", || model.explain(&options, &inputs))?;
    let (total, wanted) = (all.len(), arguments.node.as_deref().unwrap_or_default());
    all.retain(|x| x.node.contains(wanted));
    for function in all.chunk_by(|a, b| a.function == b.function) {
        writeln!(out, "function {}", printable(&function[0].function))?;
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        function.iter().for_each(|x| by_reason.entry(x.reason).or_default().push(x));
        let bytes = |values: &[&Unfused]| values.iter().map(|x| x.bytes as f64).sum::<f64>();
        let mut groups = Vec::from_iter(by_reason);
        groups.sort_by(|(_, a), (_, b)| bytes(b).total_cmp(&bytes(a)));
        for (reason, mut values) in groups {
            writeln!(
                out,
                "  because {reason}: {}, of {:.2} MB",
                values.len(),
                bytes(&values) / 1e6
            )?;
            values.sort_by_key(|x| std::cmp::Reverse(x.bytes));
            let most = if arguments.node.is_some() { values.len() } else { MOST_LISTED };
            for Unfused { node, stored, readers, .. } in values.iter().take(most) {
                writeln!(out, "    {}: {}", printable(node), printable(stored))?;
                writeln!(out, "      is not fused with {}", abridged(readers))?;
            }
            if values.len() > most {
                writeln!(out, "    and {} more", values.len() - most)?;
            }
        }
    }
    let shown = if all.len() < total { format!("{} of ", all.len()) } else { String::new() };
    Ok(writeln!(out, "values that pass through memory: {shown}{total}")?)
}

pub fn ops(out: &mut dyn Write) -> Result<()> {
    let onnx = graphc::onnx_operators().map(|x| (x.domain, x.name, x.attributes));
    let core_ml =
        graphc::core_ml_operators().map(|(name, parameters)| ("coreml", name, parameters));
    for (domain, name, attributes) in onnx.chain(core_ml) {
        let name = if domain.is_empty() { name.into() } else { format!("{domain}.{name}") };
        writeln!(out, "{}", format!("{name:32} {}", attributes.join(", ")).trim_end())?;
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
