//! Builds one graph from another, which is how every pass works.

use graphc_tensor::dim::Substitution;
use graphc_tensor::{Dim, NDArrayDescriptor, ScalarType, Symbol};
use rustc_hash::FxHashMap;

use crate::{Builder, ErrorKind, Graph, If, Loop, Node, NodeId, Op, Requirement, Result, Value};

/// What a pass does with each node. By default, nothing.
pub trait Rule {
    /// Builds what takes the place of node `id` of `old`, given its `op` with the pass's symbols
    /// and its `operands` in the new graph. Branches, loops and binds don't come here.
    fn node(
        &mut self,
        b: &mut Builder,
        (_old, _id): (&Graph, NodeId),
        op: Op,
        operands: &[Value],
    ) -> Result<Vec<Value>> {
        b.add_node(op, operands)
    }

    /// Declares an input of the outermost graph, and returns what its users should read.
    fn input(
        &mut self,
        b: &mut Builder,
        (old, position): (&Graph, usize),
        descriptor: NDArrayDescriptor,
    ) -> Result<Value> {
        b.input(&old.inputs()[position].name, descriptor)
    }

    /// What the outermost graph should give as the output at `position`, in place of `value`.
    fn output(
        &mut self,
        _b: &mut Builder,
        (_old, _position): (&Graph, usize),
        value: Value,
    ) -> Result<Value> {
        Ok(value)
    }

    /// What should take the place of `value` as a result of a body or as a loop's first carried
    /// value. `is_own` says that it is a result, and that the body itself computes it.
    fn hand_over(&mut self, _b: &mut Builder, value: Value, _is_own: bool) -> Result<Value> {
        Ok(value)
    }

    /// What a loop should carry for `value`, which is the first or the next value at this position
    /// of its old body. The first may get another type, if that holds every later one exactly.
    fn carry(&mut self, _b: &Builder, (_body, _position): (&Graph, usize), value: Value) -> Value {
        value
    }
}

/// The rule that changes nothing.
impl Rule for () {}

/// Builds `graph` again with `builder`, without its dead nodes, putting `dims` in place of their
/// symbols and applying `rule`. A branch whose condition becomes known is inlined.
pub fn rewrite(
    graph: &Graph,
    mut builder: Builder,
    dims: FxHashMap<Symbol, Dim>,
    rule: &mut impl Rule,
) -> Result<Graph> {
    let mut rewriter = Rewriter { rule, dims: Substitution::new(dims) };
    let b = &mut builder;
    b.reserve_symbols(graph);
    let mut arguments = Vec::new();
    for (position, input) in graph.inputs().iter().enumerate() {
        b.set_origin(graph.producer(input.value).origin.clone());
        let descriptor = graph.descriptor(input.value).map_dims(|dim| rewriter.dim(dim));
        arguments.push(rewriter.rule.input(b, (graph, position), descriptor)?);
    }
    let values = rewriter.inline(b, graph, &arguments)?;
    for (position, output) in graph.outputs().iter().enumerate() {
        let value = rewriter.rule.output(b, (graph, position), values[&output.value])?;
        b.output(&output.name, value)?;
    }
    for (name, old) in graph.names() {
        values.get(old).into_iter().for_each(|&value| b.name(value, name));
    }
    let mut new = builder.finish();
    new.states = graph.states.clone();
    Ok(new)
}

struct Rewriter<'a, R> {
    rule: &'a mut R,
    dims: Substitution,
}

impl<R: Rule> Rewriter<'_, R> {
    fn dim(&mut self, dim: &Dim) -> Dim {
        self.dims.apply(dim)
    }

    /// Adds the nodes of `graph`, reading `arguments`, and returns the new value for each old one.
    fn inline(
        &mut self,
        b: &mut Builder,
        graph: &Graph,
        arguments: &[Value],
    ) -> Result<FxHashMap<Value, Value>> {
        let inputs = graph.inputs().iter().map(|input| input.value);
        let mut values: FxHashMap<_, _> = inputs.zip(arguments.iter().copied()).collect();
        for ((id, node), live) in graph.nodes().zip(graph.liveness()) {
            if live && !matches!(node.op, Op::Input(_)) {
                b.set_origin(node.origin.clone());
                let operands: Vec<_> = node.operands.iter().map(|old| values[old]).collect();
                let results = self.node(b, (graph, id), node, &operands)?;
                values.extend((0..).map(|port| id.result(port)).zip(results));
            }
        }
        // A check stays even if the node that asked for it has gone.
        for old in graph.requirements() {
            let (left, right) = (self.dim(&old.left), self.dim(&old.right));
            b.restore(Requirement { left, right, implied: false, ..old.clone() })?;
        }
        Ok(values)
    }

    fn call(&mut self, b: &mut Builder, graph: &Graph, arguments: &[Value]) -> Result<Vec<Value>> {
        let values = self.inline(b, graph, arguments)?;
        let results = graph.outputs().iter().map(|output| {
            let is_own = !matches!(graph.producer(output.value).op, Op::Input(_));
            self.rule.hand_over(b, values[&output.value], is_own)
        });
        results.collect()
    }

    fn node(
        &mut self,
        b: &mut Builder,
        place: (&Graph, NodeId),
        node: &Node,
        operands: &[Value],
    ) -> Result<Vec<Value>> {
        match &node.op {
            Op::Bind(symbol) => {
                let size = b.bind_symbol(operands[0], tightened(b.graph(), operands[0], symbol))?;
                self.dims.insert(symbol.clone(), size);
                Ok(Vec::new())
            }
            Op::If(choice) => {
                let results = self.choice(b, choice, operands)?;
                for join in &choice.joins {
                    let size = b.shape(results[join.output]).swap_remove(join.axis);
                    self.dims.insert(join.symbol.clone(), size);
                }
                Ok(results)
            }
            Op::Loop(repeat) => self.repeat(b, (repeat, &node.results), operands),
            op => {
                let op = op.map_dims(|dim| self.dim(dim));
                self.rule.node(b, place, op, operands)
            }
        }
    }

    fn choice(&mut self, b: &mut Builder, choice: &If, operands: &[Value]) -> Result<Vec<Value>> {
        let arguments = operands[1..].split_at(choice.branches[0].inputs().len());
        let mut build = |b: &mut Builder, yes: bool| match yes {
            true => self.call(b, &choice.branches[0], arguments.0),
            false => self.call(b, &choice.branches[1], arguments.1),
        };
        if let Some(condition) = b.known_constant(operands[0]).and_then(|c| c.only_number()) {
            return build(b, condition.to_i64() != 0);
        }
        let branches = match (b.body(|b| build(b, true)), b.body(|b| build(b, false))) {
            (Ok(yes), Err(error)) if error.kind == ErrorKind::Invalid => {
                let no = b.failing_branch(&yes, &error)?;
                [yes, no]
            }
            (Err(error), Ok(no)) if error.kind == ErrorKind::Invalid => {
                [b.failing_branch(&no, &error)?, no]
            }
            (yes, no) => [yes?, no?],
        };
        b.branch_again(operands[0], branches, &choice.joins)
    }

    fn repeat(
        &mut self,
        b: &mut Builder,
        (repeat, results): (&Loop, &[NDArrayDescriptor]),
        operands: &[Value],
    ) -> Result<Vec<Value>> {
        let (given, captures) = operands.split_at(repeat.carried);
        let mut initial = Vec::new();
        for (position, &first) in given.iter().enumerate() {
            let first = self.rule.carry(b, (&repeat.body, position), first);
            initial.push(self.rule.hand_over(b, first, false)?);
        }
        let body = b.body(|b| {
            let mut arguments = Vec::new();
            for &first in &initial {
                let carried = NDArrayDescriptor::new(b.scalar_type(first), b.shape(first));
                arguments.push(b.input("", carried)?);
            }
            let arguments = [&in_types_of(b, arguments, given)?, captures].concat();
            let mut next = self.call(b, &repeat.body, &arguments)?;
            for (position, value) in next.iter_mut().enumerate().take(repeat.carried) {
                *value = self.rule.carry(b, (&repeat.body, position), *value);
            }
            in_types_of(b, next, &initial)
        });
        let limit = self.dim(&repeat.limit);
        let values = match body {
            Err(error) if error.kind == ErrorKind::Invalid && limit == 0 => {
                self.skip(b, (repeat, results), &initial)?
            }
            body => {
                b.repeat(body?, &initial, (repeat.index.clone(), limit), repeat.exit.clone())?
            }
        };
        in_types_of(b, values, given)
    }

    /// The results of a loop that never runs, and whose body need not fit its sizes.
    fn skip(
        &mut self,
        b: &mut Builder,
        (repeat, results): (&Loop, &[NDArrayDescriptor]),
        initial: &[Value],
    ) -> Result<Vec<Value>> {
        if let Some(exit) = &repeat.exit {
            let none = b.scalar(ScalarType::I64, 0)?;
            self.dims.insert(exit.clone(), b.bind_symbol(none, exit.clone())?);
        }
        let stacks = results[initial.len()..].iter().map(|stack| {
            let stack = stack.map_dims(|dim| self.dim(dim).greater(0));
            b.filled(stack.scalar_type(), stack.shape(), 0)
        });
        initial.iter().copied().map(Ok).chain(stacks).collect()
    }
}

/// `symbol`, with a tighter bound if it counts what a routine has found, and the
/// room for that has shrunk since it was made.
fn tightened(graph: &Graph, count: Value, symbol: &Symbol) -> Symbol {
    let (node, (least, most)) = (graph.producer(count), symbol.bounds());
    let is_count = matches!(node.op, Op::Call(_)) && node.results.len() > 1;
    match is_count.then(|| node.results[0].shape()[0].bounds().1.max(least + 1)) {
        Some(room) if room < most => Symbol::bounded(symbol.name(), least, room),
        _ => symbol.clone(),
    }
}

/// `values`, the first of which are cast to the scalar types of `like`.
fn in_types_of(b: &mut Builder, mut values: Vec<Value>, like: &[Value]) -> Result<Vec<Value>> {
    for (value, &like) in values.iter_mut().zip(like) {
        *value = b.cast(*value, b.scalar_type(like))?;
    }
    Ok(values)
}
