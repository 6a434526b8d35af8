//! A module to its JSON form.

use graphc_ir::{Constant, Contraction, Convolution, Graph, MapFn, Module, Node, Op, Value};
use graphc_tensor::{Dim, NDArrayDescriptor, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::value::RawValue;

use super::schema::{self, Data, to_raw};
use super::{VERSION, constant};
use crate::literal;

type Raw = Box<RawValue>;

/// What the values of one graph are called.
type Labels = FxHashMap<Value, String>;

/// `store` says what stands for the elements of a large constant.
pub fn write(module: &Module, store: &mut dyn FnMut(&Constant) -> Data) -> String {
    let mut writer = Writer::default();
    let functions = module.functions.iter().map(|(name, graph)| writer.function(name, graph));
    let functions = functions.collect();
    let constants = writer.large.iter().map(|x| to_raw(&constant::describe(x, store(x)))).collect();
    let module = schema::Module { version: VERSION, functions, constants };
    serde_json::to_string_pretty(&module).expect("a module has a JSON form") + "\n"
}

#[derive(Default)]
struct Writer<'a> {
    large: Vec<&'a Constant>,
    positions: FxHashMap<&'a Constant, usize>,
    /// The names of the current function's inputs, which no other value may have.
    taken: FxHashSet<&'a str>,
    next_label: usize,
    sizes: NamedSizes,
}

impl<'a> Writer<'a> {
    fn function(&mut self, name: &str, graph: &'a Graph) -> schema::Function<Raw> {
        self.taken = graph.inputs().iter().map(|input| &*input.name).collect();
        self.next_label = 0;
        self.sizes = NamedSizes::of(graph);
        let mut labels: Labels = graph.inputs().iter().map(|x| (x.value, x.name.clone())).collect();
        let nodes = self.nodes(graph, &mut labels);
        let inputs = graph.inputs().iter().map(|x| input(&x.name, graph.descriptor(x.value)));
        let updated: FxHashMap<_, _> = graph.states().iter().map(|x| (x.output, x.input)).collect();
        let outputs = graph.outputs().iter().enumerate().map(|(position, output)| schema::Output {
            name: output.name.clone(),
            value: labels[&output.value].clone(),
            updates: updated.get(&position).map(|&input| graph.inputs()[input].name.clone()),
        });
        let names = graph.names().iter().map(|(name, value)| (name.clone(), labels[value].clone()));
        let requirements = self.requirements(graph);
        schema::Function {
            name: name.into(),
            inputs: inputs.map(|input| to_raw(&input)).collect(),
            sizes: std::mem::take(&mut self.sizes.table),
            nodes,
            outputs: outputs.collect(),
            requirements,
            names: names.collect(),
        }
    }

    /// A body whose last inputs are the outer values called `captures`.
    fn body(&mut self, graph: &'a Graph, captures: &[String]) -> schema::Body<Raw> {
        let carried = &graph.inputs()[..graph.inputs().len() - captures.len()];
        let inputs = carried.iter().map(|x| {
            let descriptor = graph.descriptor(x.value).map_dims(|dim| self.sizes.written(dim));
            input(&self.fresh_label(), &descriptor)
        });
        let inputs: Vec<_> = inputs.collect();
        let names = inputs.iter().map(|input| &input.name).chain(captures).cloned();
        let mut labels = graph.inputs().iter().map(|input| input.value).zip(names).collect();
        let nodes = self.nodes(graph, &mut labels);
        let outputs = graph.outputs().iter().map(|output| labels[&output.value].clone()).collect();
        schema::Body { inputs, nodes, outputs, requirements: self.requirements(graph) }
    }

    fn nodes(&mut self, graph: &'a Graph, labels: &mut Labels) -> Vec<Raw> {
        let mut nodes = Vec::new();
        for (id, node) in graph.nodes() {
            let mut operands = node.operands.iter().map(|value| labels[value].clone()).collect();
            let Some(op) = self.op(node, &mut operands) else { continue };
            let results: Vec<_> = node.results.iter().map(|_| self.fresh_label()).collect();
            labels.extend((0..).map(|port| id.result(port)).zip(results.iter().cloned()));
            let origin = Some(node.origin.to_string());
            nodes.push(to_raw(&schema::Node { results, op, operands, origin }));
        }
        nodes
    }

    /// `None` for an input. Takes away the operands that bodies capture, as those name them.
    fn op(&mut self, node: &'a Node, operands: &mut Vec<String>) -> Option<schema::Op<Raw>> {
        Some(match &node.op {
            Op::Constant(large) if literal::is_large(large) => {
                schema::Op::Shared(*self.positions.entry(large).or_insert_with(|| {
                    self.large.push(large);
                    self.large.len() - 1
                }))
            }
            Op::If(choice) => {
                let [yes, no] = &choice.branches;
                let captures = operands.split_off(1);
                let (for_yes, for_no) = captures.split_at(yes.inputs().len());
                let joins = choice.joins.iter().cloned();
                let joins = joins.map(|x| schema::Join {
                    output: x.output,
                    axis: x.axis,
                    symbol: x.symbol,
                });
                schema::Op::If(Box::new(schema::If {
                    then: self.body(yes, for_yes),
                    r#else: self.body(no, for_no),
                    joins: joins.collect(),
                }))
            }
            Op::Loop(repeat) => schema::Op::Loop(Box::new(schema::Loop {
                index: repeat.index.clone(),
                limit: self.sizes.written(&repeat.limit),
                exit: repeat.exit.clone(),
                body: self.body(&repeat.body, &operands.split_off(repeat.carried)),
            })),
            op => plain(op.map_dims(|dim| self.sizes.written(dim)))?,
        })
    }

    fn requirements(&mut self, graph: &Graph) -> Vec<schema::Requirement> {
        let forms = graph.stated_requirements().into_iter().map(|fact| schema::Requirement {
            left: self.sizes.written(&fact.left),
            relation: fact.relation,
            right: self.sizes.written(&fact.right),
            message: fact.message.to_string(),
        });
        forms.collect()
    }

    fn fresh_label(&mut self) -> String {
        loop {
            let label = format!("v{}", self.next_label);
            self.next_label += 1;
            if !self.taken.contains(&*label) {
                return label;
            }
        }
    }
}

/// The form of a node that is neither an input nor has bodies.
fn plain(op: Op) -> Option<schema::Op<Raw>> {
    use schema::Op as Form;
    Some(match op {
        Op::Input(_) | Op::If(_) | Op::Loop(_) => return None,
        Op::Constant(x) => Form::Constant(constant::describe(&x, constant::embedded(&x))),
        Op::Sizes(dims) => Form::Sizes(dims),
        Op::Iota { scalar_type, count } => Form::Iota { scalar_type, count },
        Op::Map(MapFn::Cast(to)) => Form::Cast(to),
        Op::Map(MapFn::Bitcast(to)) => Form::Bitcast(to),
        Op::Map(function) => Form::Map(function.name().into()),
        Op::Reshape(shape) => Form::Reshape(shape),
        Op::Transpose(order) => Form::Transpose(order),
        Op::Broadcast(shape) => Form::Broadcast(shape),
        Op::Slice { axis, start, step, count } => Form::Slice { axis, start, step, count },
        Op::Window { axis, size, stride, dilation } => {
            Form::Window { axis, size, stride, dilation }
        }
        Op::Pad(amounts) => Form::Pad(amounts),
        Op::Concat(axis) => Form::Concat { axis },
        Op::Gather(axis) => Form::Gather { axis },
        Op::Scatter { axis, combine } => Form::Scatter { axis, combine },
        Op::Reduce { combine, axes } => Form::Reduce { combine, axes },
        Op::Scan { combine, axis } => Form::Scan { combine, axis },
        Op::Contraction(Contraction { left, right, output }) => {
            Form::Contract { left, right, output }
        }
        Op::Convolution(Convolution { strides, dilations, groups }) => {
            Form::Convolve { strides, dilations, groups }
        }
        Op::Bind(symbol) => Form::Bind(symbol),
        Op::Call(routine) => Form::Call(routine),
        Op::Relayout(layout) => Form::Relayout(layout),
    })
}

fn input(name: &str, descriptor: &NDArrayDescriptor) -> schema::Input {
    schema::Input {
        name: name.into(),
        scalar_type: descriptor.scalar_type(),
        shape: descriptor.shape().to_vec(),
        layout: Some(descriptor.layout()).filter(|layout| !layout.is_row_major()),
    }
}

/// One function's table of named sizes, so that each definition is written once.
#[derive(Default)]
struct NamedSizes {
    table: Vec<Raw>,
    /// The plain symbol that is written for each.
    symbols: FxHashMap<Symbol, Symbol>,
    /// The names of the function's other symbols.
    taken: FxHashSet<String>,
    next_number: usize,
}

impl NamedSizes {
    fn of(graph: &Graph) -> Self {
        let inputs = graph.inputs().iter().flat_map(|input| graph.shape(input.value));
        let mut taken: FxHashSet<_> =
            inputs.flat_map(Dim::leaves).map(|x| x.name().into()).collect();
        taken.extend(graph.declared_symbols().iter().map(|symbol| symbol.name().into()));
        Self { taken, ..Self::default() }
    }

    /// `dim` as it is written, with all that it needs in the table.
    fn written(&mut self, dim: &Dim) -> Dim {
        for named in dim.dependencies(|symbol| self.symbols.contains_key(symbol)) {
            let Some(definition) = named.definition() else { continue };
            let (size, (least, most)) = (self.plain(definition), named.bounds());
            let symbol = Symbol::bounded(&self.fresh_name(), least, most);
            self.symbols.insert(named, symbol.clone());
            self.table.push(to_raw(&schema::NamedSize { symbol, size }));
        }
        self.plain(dim)
    }

    fn plain(&self, dim: &Dim) -> Dim {
        dim.substitute_leaves(&|symbol| self.symbols.get(symbol).map(Dim::from))
    }

    fn fresh_name(&mut self) -> String {
        loop {
            self.next_number += 1;
            let name = format!("size_{}", self.next_number);
            if !self.taken.contains(&name) {
                return name;
            }
        }
    }
}
