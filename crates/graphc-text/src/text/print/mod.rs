//! Writes graphs as text: one line for each node, which reads back as that node.

mod constant;
mod control;
mod names;
mod node;

use std::fmt::{self, Display, Formatter};

use graphc_ir::{Graph, Module, Node, NodeId, Op, Requirement, Value};
use graphc_tensor::dim::Name;
use graphc_tensor::{Dim, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use self::constant::{Data, SharedConstants};
use self::names::{Names, ValueName};
use super::lower::{SIZE_BOUNDS, is_built_in};

/// A module or a graph to display as text, with a choice of how.
#[derive(Clone, Debug)]
pub struct Printed<'a> {
    functions: Vec<(&'a str, &'a Graph)>,
    elides: bool,
}

impl<'a> Printed<'a> {
    /// Every function of `module`.
    pub fn module(module: &'a Module) -> Self {
        let functions = module.functions.iter().map(|(name, graph)| (&**name, graph)).collect();
        Self { functions, elides: false }
    }

    /// `graph` as the function `name`.
    pub fn function(name: &'a str, graph: &'a Graph) -> Self {
        Self { functions: vec![(name, graph)], elides: false }
    }

    /// Leaves out the elements of large constants, unread. Such a text does not read back.
    #[must_use]
    pub fn eliding_constants(self) -> Self {
        Self { elides: true, ..self }
    }
}

impl Display for Printed<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let shared = match self.elides {
            true => SharedConstants::default(),
            false => SharedConstants::of(self.functions.iter().map(|(_, graph)| *graph)),
        };
        for (name, constant) in shared.iter() {
            writeln!(f, "{name}: {} = {}\n", constant.descriptor(), Data::whole(constant))?;
        }
        for (position, (name, graph)) in self.functions.iter().enumerate() {
            f.write_str(if position == 0 { "" } else { "\n" })?;
            let names = Names::new(graph, shared.iter().map(|(name, _)| name));
            let (elides, defined) = (self.elides, FxHashSet::default());
            Printer { f, shared: &shared, elides, names, defined, depth: 1 }
                .function(name, graph)?;
        }
        Ok(())
    }
}

/// What has a text form.
pub trait ToText {
    /// The text, with every constant in full. A graph is the function `main`.
    fn to_text(&self) -> String;
}

impl ToText for Module {
    fn to_text(&self) -> String {
        Printed::module(self).to_string()
    }
}

impl ToText for Graph {
    fn to_text(&self) -> String {
        Printed::function("main", self).to_string()
    }
}

/// Writes one function.
struct Printer<'a, 'f> {
    f: &'a mut Formatter<'f>,
    shared: &'a SharedConstants<'a>,
    elides: bool,
    names: Names,
    /// The named sizes whose definitions are in scope.
    defined: FxHashSet<Symbol>,
    /// The levels of indentation.
    depth: usize,
}

/// A function's graph or a body, and what its values are called.
struct Frame<'g> {
    graph: &'g Graph,
    /// Each value's names, the one in use first. A scalar without any is written where it is used.
    names: FxHashMap<Value, Vec<String>>,
}

impl Frame<'_> {
    fn operand(&self, value: Value) -> String {
        match (self.names.get(&value), self.graph.constant(value)) {
            (None, Some(scalar)) => format!("{}({})", scalar.scalar_type(), Data::whole(scalar)),
            _ => ValueName(&self.names[&value][0]).to_string(),
        }
    }

    fn operands(&self, values: impl IntoIterator<Item = Value>) -> String {
        commas(values.into_iter().map(|value| self.operand(value)))
    }
}

impl Printer<'_, '_> {
    fn function(&mut self, name: &str, graph: &Graph) -> fmt::Result {
        let mut frame = Frame { graph, names: names::given(graph) };
        let updated: FxHashMap<_, _> =
            graph.states().iter().map(|x| (x.output, &*graph.inputs()[x.input].name)).collect();
        // States that come last and keep their names are written with `<-`, and are not listed.
        let mut outputs = graph.outputs().iter().enumerate();
        let listed = outputs.rposition(|(at, x)| updated.get(&at) != Some(&&*x.name));
        let (listed, unlisted) = graph.outputs().split_at(listed.map_or(0, |last| last + 1));

        let bounds = self.names.declare_inputs(graph);
        self.names.plan(graph);
        let parameters = commas(graph.inputs().iter().enumerate().map(|(position, input)| {
            let is_state = graph.states().iter().any(|state| state.input == position);
            let keyword = if is_state { "state " } else { "" };
            format!("{keyword}{}", self.declaration(&input.name, graph, input.value))
        }));
        let results = commas(listed.iter().enumerate().map(|(position, output)| {
            let updates = updated.get(&position).map(|x| format!(" updates {}", ValueName(x)));
            self.declaration(&output.name, graph, output.value) + &updates.unwrap_or_default()
        }));
        let name = if is_built_in(name) { format!("`{name}`") } else { Name(name).to_string() };
        let bounds = where_clause(bounds.iter().map(|symbol| (symbol, SIZE_BOUNDS)));
        writeln!(self.f, "fn {name}({parameters}) -> ({results}){bounds} {{")?;

        self.statements(&mut frame)?;
        for output in unlisted {
            self.line(format_args!(
                "{} <- {}",
                ValueName(&output.name),
                frame.operand(output.value)
            ))?;
        }
        if !listed.iter().all(|output| frame.names[&output.value].contains(&output.name)) {
            self.line(format_args!("return {}", frame.operands(listed.iter().map(|x| x.value))))?;
        }
        writeln!(self.f, "}}")
    }

    /// The nodes of a graph whose inputs have names, and then its requirements.
    fn statements(&mut self, frame: &mut Frame) -> fmt::Result {
        let graph = frame.graph;
        for input in graph.inputs() {
            self.aliases(frame, input.value)?;
        }
        let outputs: FxHashSet<_> = graph.outputs().iter().map(|x| x.value).collect();
        let mut defined_here = Vec::new();
        for (id, node) in graph.nodes() {
            let is_inline = matches!(&node.op, Op::Constant(x) if constant::is_plain_scalar(x))
                && graph.users(id).next().is_some()
                && !frame.names.contains_key(&id.result(0))
                && !outputs.contains(&id.result(0));
            if !is_inline && !matches!(node.op, Op::Input(_)) {
                let results = node.results.iter().flat_map(|result| result.shape());
                for dim in node.op.symbolic_dims().iter().chain(results) {
                    defined_here.extend(self.definitions(dim)?);
                }
                self.statement(frame, id, node)?;
            }
        }
        for fact in graph.stated_requirements() {
            for side in [&fact.left, &fact.right] {
                defined_here.extend(self.definitions(side)?);
            }
            self.requirement(fact)?;
        }
        defined_here.iter().for_each(|symbol| _ = self.defined.remove(symbol));
        Ok(())
    }

    /// Defines the named sizes that `dim` needs and that are not in scope, and returns them.
    fn definitions(&mut self, dim: &Dim) -> Result<Vec<Symbol>, fmt::Error> {
        let needs_none = |x: &Symbol| x.definition().is_none() || self.defined.contains(x);
        let symbols = dim.dependencies(needs_none);
        for (symbol, definition) in symbols.iter().filter_map(|x| Some((x, x.definition()?))) {
            let [name, size] = [&symbol.into(), definition].map(|dim| self.names.dim(dim));
            self.line(format_args!("{name} = named({size})"))?;
            self.defined.insert(symbol.clone());
        }
        Ok(symbols)
    }

    fn statement(&mut self, frame: &mut Frame, id: NodeId, node: &Node) -> fmt::Result {
        let results: Vec<_> = (0..node.results.len()).map(|port| id.result(port)).collect();
        let mut targets = Vec::new();
        for &value in &results {
            let names = frame.names.entry(value).or_insert_with(|| vec![self.names.fresh_value()]);
            targets.push(self.declaration(&names[0], frame.graph, value));
        }
        let assignment = if targets.is_empty() { String::new() } else { commas(targets) + " = " };
        match &node.op {
            Op::Bind(symbol) => self.bind(symbol, &frame.operand(node.operands[0])),
            Op::If(choice) => self.choice(&assignment, choice, frame, &node.operands),
            Op::Loop(repeat) => self.repetition(&assignment, repeat, frame, &node.operands),
            Op::Constant(constant) => match self.shared.name(constant) {
                Some(name) => self.line(format_args!("{assignment}{name}")),
                None => self.line(format_args!("{assignment}{}", Data::new(constant, self.elides))),
            },
            op => {
                let op = op.map_dims(|dim| self.names.dim(dim));
                self.line(format_args!(
                    "{assignment}{}",
                    node::expression(&op, frame, &node.operands)
                ))
            }
        }?;
        results.into_iter().try_for_each(|value| self.aliases(frame, value))
    }

    fn aliases(&mut self, frame: &Frame, value: Value) -> fmt::Result {
        for alias in frame.names.get(&value).into_iter().flatten().skip(1) {
            self.line(format_args!("{} = {}", ValueName(alias), frame.operand(value)))?;
        }
        Ok(())
    }

    fn requirement(&mut self, fact: &Requirement) -> fmt::Result {
        let message = serde_json::Value::from(&*fact.message);
        if fact.is_failure() {
            return self.line(format_args!("fail {message}"));
        }
        let [left, right] = [&fact.left, &fact.right].map(|side| self.names.dim(side));
        self.line(format_args!(
            "require {}, {message}",
            Requirement { left, right, ..fact.clone() }
        ))
    }

    fn declaration(&mut self, name: &str, graph: &Graph, value: Value) -> String {
        let descriptor = graph.descriptor(value).map_dims(|dim| self.names.dim(dim));
        format!("{}: {descriptor}", ValueName(name))
    }

    fn line(&mut self, text: impl Display) -> fmt::Result {
        writeln!(self.f, "{:1$}{text}", "", 2 * self.depth)
    }
}

fn commas(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

/// The bounds of each symbol where they differ from those that it would have by default.
fn where_clause<'s>(symbols: impl IntoIterator<Item = (&'s Symbol, (i64, i64))>) -> String {
    let bounds = commas(symbols.into_iter().filter_map(|(symbol, default)| {
        let (least, most) = symbol.bounds();
        match (least == default.0, most == default.1) {
            (true, true) => None,
            (true, false) => Some(format!("{symbol} <= {most}")),
            (false, true) => Some(format!("{symbol} >= {least}")),
            (false, false) => Some(format!("{least} <= {symbol} <= {most}")),
        }
    }));
    if bounds.is_empty() { bounds } else { format!(" where {bounds}") }
}
