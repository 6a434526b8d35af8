//! Drawings of graphs in Graphviz's DOT language, with a box around each kernel.

use std::fmt::{self, Write};

use graphc_ir::{Graph, NodeId, Op};
use graphc_tensor::dim::Name;
use rustc_hash::FxHashMap;

use super::{Fused, Step};

/// A longer line of a label is cut short.
const LONGEST_LINE: usize = 100;

/// One function to draw.
#[derive(Clone, Copy, Debug)]
pub struct Drawn<'a> {
    graph: &'a Graph,
    /// Empty before fusion.
    steps: &'a [Step],
}

impl<'a> From<&'a Graph> for Drawn<'a> {
    fn from(graph: &'a Graph) -> Self {
        Self { graph, steps: &[] }
    }
}

impl<'a> From<&'a Fused> for Drawn<'a> {
    fn from(fused: &'a Fused) -> Self {
        Self { graph: &fused.graph, steps: &fused.steps }
    }
}

/// One `digraph` of all the named functions.
pub fn dot<'a>(functions: impl IntoIterator<Item = (&'a str, Drawn<'a>)>) -> String {
    let mut pen = Pen::default();
    pen.text += "digraph {\nfontname=\"sans-serif\"\nlabeljust=l\n";
    pen.text += "node [shape=box, style=filled, fillcolor=white, fontname=\"sans-serif\"]\n";
    for (name, function) in functions {
        let drawn = pen.graph(&format!("function {}", Name(name)), function);
        drawn.expect("a string takes any text");
    }
    pen.text + "}\n"
}

#[derive(Default)]
struct Pen {
    text: String,
    /// How many graphs have been begun.
    graphs: usize,
}

impl Pen {
    /// Draws a function or a body, and returns the prefix of its nodes' ids.
    fn graph(&mut self, title: &str, drawn: Drawn) -> Result<String, fmt::Error> {
        let (graph, prefix) = (drawn.graph, format!("g{}_", self.graphs));
        self.graphs += 1;
        writeln!(self.text, "subgraph cluster_{prefix} {{\nstyle=solid\nlabel={}", label([title]))?;
        let mut members = vec![Vec::new(); drawn.steps.len()];
        let (groups, live) = (groups(drawn), graph.liveness());
        let nodes = || graph.nodes().filter(|(id, _)| live[id.index()]);
        for (id, _) in nodes() {
            match groups[id.index()] {
                Some(step) => members[step].push(id),
                None => self.node(&prefix, graph, id)?,
            }
        }
        for (position, (step, members)) in drawn.steps.iter().zip(members).enumerate() {
            let Step::Kernel(kernel) = step else { continue };
            let (title, colour) = match kernel.is_invariant {
                true => ("set-up kernel", "#eeeeee"),
                false => ("kernel", "#dbe9fb"),
            };
            writeln!(self.text, "subgraph cluster_{prefix}{position} {{\nlabel=\"{title}\"")?;
            writeln!(self.text, "style=\"filled,rounded\"\nfillcolor=\"{colour}\"")?;
            members.into_iter().try_for_each(|id| self.node(&prefix, graph, id))?;
            writeln!(self.text, "}}")?;
        }
        for (id, node) in nodes() {
            for operand in &node.operands {
                writeln!(
                    self.text,
                    "{prefix}{} -> {prefix}{}",
                    operand.node().index(),
                    id.index()
                )?;
            }
        }
        self.arguments(&prefix, graph)?;
        self.bodies(&prefix, drawn, nodes().map(|(id, _)| id))?;
        writeln!(self.text, "}}")?;
        Ok(prefix)
    }

    fn node(&mut self, prefix: &str, graph: &Graph, id: NodeId) -> fmt::Result {
        let node = graph.node(id);
        if let Op::Input(_) = node.op {
            return Ok(());
        }
        let results: Vec<_> = node.results.iter().map(ToString::to_string).collect();
        let head = format!("{} = {}", id.result(0), node.op.name());
        let label = label([&*head, &results.join(", "), &node.origin]);
        writeln!(self.text, "{prefix}{} [label={label}]", id.index())
    }

    fn arguments(&mut self, prefix: &str, graph: &Graph) -> fmt::Result {
        let title = |role: &str, position: usize, name: &str| match name {
            "" => format!("{role} {position}"),
            _ => format!("{role} {}", Name(name)),
        };
        for (position, input) in graph.inputs().iter().enumerate() {
            let (title, id) = (title("input", position, &input.name), input.value.node().index());
            let label = label([&*title, &graph.descriptor(input.value).to_string()]);
            writeln!(self.text, "{prefix}{id} [shape=ellipse, label={label}]")?;
        }
        for (position, output) in graph.outputs().iter().enumerate() {
            let label = label([&*title("output", position, &output.name)]);
            writeln!(self.text, "{prefix}out{position} [shape=ellipse, label={label}]")?;
            writeln!(
                self.text,
                "{prefix}{} -> {prefix}out{position}",
                output.value.node().index()
            )?;
        }
        Ok(())
    }

    /// Draws the bodies of branches and loops, with dashes from their outputs to their nodes.
    fn bodies(
        &mut self,
        prefix: &str,
        drawn: Drawn,
        nodes: impl Iterator<Item = NodeId>,
    ) -> fmt::Result {
        let fused = drawn.steps.iter().filter_map(|step| match step {
            Step::Node(id, bodies) => Some((*id, bodies)),
            Step::Kernel(_) => None,
        });
        let fused: FxHashMap<_, _> = fused.collect();
        for id in nodes {
            for (position, plain) in drawn.graph.node(id).op.bodies().iter().enumerate() {
                let body = fused.get(&id).map_or((&**plain).into(), |all| (&all[position]).into());
                let inner = self.graph(&format!("body {position} of {}", id.result(0)), body)?;
                for output in 0..plain.outputs().len() {
                    let node = id.index();
                    writeln!(self.text, "{inner}out{output} -> {prefix}{node} [style=dashed]")?;
                }
            }
        }
        Ok(())
    }
}

/// The step in whose box each node is drawn: the first that computes it. A view or a constant goes
/// with its users, if they are all in one box.
fn groups(Drawn { graph, steps }: Drawn) -> Vec<Option<usize>> {
    let mut groups = vec![None; graph.node_count()];
    for (position, step) in steps.iter().enumerate() {
        let Step::Kernel(kernel) = step else { continue };
        for id in kernel.nests.iter().flat_map(|nest| &nest.nodes) {
            groups[id.index()].get_or_insert(position);
        }
    }
    for (id, node) in graph.nodes().rev() {
        if groups[id.index()].is_none() && (node.op.is_view() || matches!(node.op, Op::Constant(_)))
        {
            let mut users = graph.users(id).map(|user| groups[user.index()]);
            let first = users.next().flatten();
            groups[id.index()] = first.filter(|_| users.all(|group| group == first));
        }
    }
    groups
}

/// A quoted label. Graphviz would otherwise expand backslashes and HTML entities in it.
fn label<'a>(lines: impl IntoIterator<Item = &'a str>) -> String {
    let escape = |line: &str| {
        let mut shown: String = line.chars().take(LONGEST_LINE).collect();
        shown.extend((shown.len() < line.len()).then_some('…'));
        let printable = shown.replace(char::is_control, "\u{fffd}");
        printable.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
    };
    let lines: Vec<_> = lines.into_iter().filter(|line| !line.is_empty()).map(escape).collect();
    format!("\"{}\"", lines.join("\\n"))
}
