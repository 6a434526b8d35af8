//! Branches, loops and sizes that come from data.
//!
//! A body is built in place, at the end of the graph, so that it can use any outer value. When it
//! is complete its nodes move to a graph of their own, and the outer values become its inputs.

use std::sync::Arc;

use graphc_tensor::{Dim, MAX_ELEMENTS, NDArrayDescriptor, ScalarType, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Builder, Error, Graph, If, Input, Join, Loop, MapFn, Node, NodeId, Op, Output, Relation,
    Requirement, Result, Value, ensure,
};

/// How deep branches and loops may nest. Passes recurse once for each level.
const MAX_DEPTH: usize = 64;

/// A branch or a loop's body, from [`Builder::body`].
#[derive(Clone, Debug)]
pub struct Body {
    graph: Graph,
    /// The outer values for the graph's last inputs.
    captures: Vec<Value>,
    /// The type of each result. Where that is a 16-bit float, the graph may yield its unrounded `f32`.
    types: Vec<ScalarType>,
}

impl Body {
    /// The descriptors of the body's results.
    pub fn results(&self) -> Vec<NDArrayDescriptor> {
        let outputs = self.graph.outputs().iter().zip(&self.types);
        let result = |(output, &ty): (&Output, _)| {
            let descriptor = self.graph.descriptor(output.value);
            NDArrayDescriptor::new(ty, descriptor.shape()).with_layout(descriptor.layout())
        };
        outputs.map(result).collect()
    }

    /// Casts to `f32` each 16-bit result that the other branch yields unrounded.
    fn widen_like(&mut self, other: &Self) {
        for (position, (own, theirs)) in self.types.iter().zip(&other.types).enumerate() {
            let value = self.graph.outputs[position].value;
            let wanted = other.graph.scalar_type(other.graph.outputs[position].value);
            if own == theirs && wanted == ScalarType::F32 && self.graph.scalar_type(value) != wanted
            {
                let source = self.graph.producer(value);
                let cast = Node {
                    op: Op::Map(MapFn::Cast(wanted)),
                    operands: vec![value],
                    results: vec![NDArrayDescriptor::new(wanted, self.graph.shape(value))],
                    origin: source.origin.clone(),
                    is_invariant: source.is_invariant,
                    plan: None,
                };
                self.graph.outputs[position].value = self.graph.push(cast).result(0);
            }
        }
    }
}

impl Builder {
    /// The value of an integer scalar as a size, known in mid-run at the latest. A value outside
    /// `bounds` fails the run. `hint` is for the name of the new symbol.
    pub fn bind(&mut self, size: Value, hint: &str, bounds: (i64, i64)) -> Result<Dim> {
        ensure!(self.scalar_type(size).is_integer(), "{} is no size", self.descriptor(size));
        let size = self.reshape(size, &[])?;
        let size = self.cast(size, ScalarType::I64)?;
        if let Some(known) = self.known_size(size, hint, bounds)? {
            return Ok(known);
        }
        let symbol = self.fresh_symbol(hint, bounds);
        self.bind_symbol(size, symbol)
    }

    /// Makes the run fail unless all of the `bool` array `holds` is true. See [`Specialization::growing`].
    ///
    /// [`Specialization::growing`]: crate::Specialization::growing
    #[doc(hidden)]
    pub fn guess(&mut self, holds: Value) -> Result<()> {
        let all = self.reduce(crate::Combine::Min, holds, &Vec::from_iter(0..self.rank(holds)))?;
        let all = self.cast(all, ScalarType::I64)?;
        let all = self.reshape(all, &[])?;
        if !self.bound.contains_key(&all) {
            let symbol = self.fresh_symbol("guess", (0, 1));
            self.add_node(Op::Bind(symbol.clone()), &[all])?;
            self.bound.insert(all, symbol.clone());
            self.require(symbol.into(), Relation::Equal, Dim::ONE, Requirement::GUESS)?;
        }
        Ok(())
    }

    /// Like [`Builder::bind`] for an `i64` scalar and a symbol that nothing else binds.
    #[doc(hidden)]
    pub fn bind_symbol(&mut self, size: Value, symbol: Symbol) -> Result<Dim> {
        if let Some(known) = self.known_size(size, symbol.name(), symbol.bounds())? {
            return Ok(known);
        }
        self.add_node(Op::Bind(symbol.clone()), &[size])?;
        self.bound.insert(size, symbol.clone());
        Ok(symbol.into())
    }

    fn known_size(&mut self, size: Value, name: &str, bounds: (i64, i64)) -> Result<Option<Dim>> {
        let known = self.known_sizes(size).and_then(|mut sizes| sizes.pop());
        let Some(dim) = known.or(self.bound.get(&size).map(Dim::from)).filter(|_| self.folds)
        else {
            return Ok(None);
        };
        let why = format!("`{name}` must be from {} to {}, and is {dim}", bounds.0, bounds.1);
        self.require(bounds.0.into(), Relation::AtMost, dim.clone(), &why)?;
        self.require(dim.clone(), Relation::AtMost, bounds.1.into(), &why)?;
        Ok(Some(dim))
    }

    /// Builds a branch or a loop's body. `build` may use any value so far, declares the carried
    /// values of a loop with [`Builder::input`], and returns the results. The values that it makes
    /// mean nothing afterwards.
    pub fn body<E: From<Error>>(
        &mut self,
        build: impl FnOnce(&mut Self) -> Result<Vec<Value>, E>,
    ) -> Result<Body, E> {
        if self.depth == MAX_DEPTH {
            let message = format!("branches and loops nest past the limit of {MAX_DEPTH}");
            return Err(Error::limit(message).at(&self.origin).into());
        }
        let (start, first_input) = (self.graph.node_count(), self.graph.inputs.len());
        let outer_requirements = std::mem::take(&mut self.graph.requirements);
        let outer_required = std::mem::take(&mut self.required);
        let (origin, outer_key) = (self.origin.clone(), self.random_key);
        self.depth += 1;
        let results = build(self).and_then(|results| {
            self.check_values(&results)?;
            // The first results replace the body's inputs, and are rounded like them.
            let carried = self.graph.inputs.len() - first_input;
            let result = |(position, x)| {
                (if position < carried { x } else { self.unrounded(x) }, self.scalar_type(x))
            };
            Ok(results.into_iter().enumerate().map(result).collect::<Vec<_>>())
        });
        self.depth -= 1;
        self.origin = origin;
        self.required = outer_required;
        let requirements = std::mem::replace(&mut self.graph.requirements, outer_requirements);
        let own_key = self.random_key.take_if(|_| outer_key.is_none());
        let mut parameters = self.graph.inputs.split_off(first_input);
        parameters.extend(own_key.map(|value| Input { name: String::new(), value }));
        let nodes = self.graph.split_off(start);
        for (id, node) in &nodes {
            self.halves.remove(&id.result(0));
            self.shared.remove(&(node.op.clone(), node.operands.clone()));
            if let Op::Bind(_) = node.op {
                self.bound.remove(&node.operands[0]);
            }
        }
        let own = nodes.len();
        let mut body = extract(&self.graph, nodes, &parameters, &results?);
        self.count_nodes(body.graph.node_count() - own).map_err(|error| error.at(&self.origin))?;
        body.graph.requirements = requirements;
        if own_key.is_some() {
            body.captures.insert(0, self.random_key()?);
        }
        Ok(body)
    }

    /// A branch with results like `other`'s that fails the run with `error` if it is taken.
    #[doc(hidden)]
    pub fn failing_branch(&mut self, other: &Body, error: &Error) -> Result<Body> {
        let local = other.graph.bound_symbols();
        let mut body = self.body(|b| {
            let zeros = |result: &NDArrayDescriptor| {
                let outer = |symbol: &Symbol| local.contains(symbol).then_some(Dim::ONE);
                let result = result.map_dims(|dim| dim.substitute(&outer).greater(0));
                b.filled(result.scalar_type(), result.shape(), 0)
            };
            other.results().iter().map(zeros).collect()
        })?;
        body.graph.requirements = vec![Requirement::failure(&error.to_string())];
        Ok(body)
    }

    /// The results of `yes` if the `bool` scalar `condition` is true, and else those of `no`.
    pub fn branch(&mut self, condition: Value, yes: Body, no: Body) -> Result<Vec<Value>> {
        self.branch_naming(condition, [yes, no], Vec::new())
    }

    /// Like [`Builder::branch`], with given symbols for some of the sizes that differ.
    #[doc(hidden)]
    pub fn branch_naming(
        &mut self,
        condition: Value,
        branches: [Body; 2],
        joins: Vec<Join>,
    ) -> Result<Vec<Value>> {
        let joins = self.all_joins(&branches, joins, &[]);
        self.branch_joining(condition, branches, joins)
    }

    /// Like [`Builder::branch`], for one that replaces a branch with the `earlier` joins. A size keeps
    /// its symbol unless its bounds have changed, so that callers can still find it by that.
    pub(crate) fn branch_again(
        &mut self,
        condition: Value,
        branches: [Body; 2],
        earlier: &[Join],
    ) -> Result<Vec<Value>> {
        let joins = self.all_joins(&branches, Vec::new(), earlier);
        self.branch_joining(condition, branches, joins)
    }

    /// `joins`, and one for each other size that differs between the branches.
    fn all_joins(
        &mut self,
        [yes, no]: &[Body; 2],
        mut joins: Vec<Join>,
        earlier: &[Join],
    ) -> Vec<Join> {
        let earlier: FxHashMap<_, _> =
            earlier.iter().map(|join| ((join.output, join.axis), &join.symbol)).collect();
        let named: FxHashSet<_> = joins.iter().map(|join| (join.output, join.axis)).collect();
        let local = yes.graph.bound_symbols();
        for (output, (a, b)) in yes.results().iter().zip(no.results()).enumerate() {
            for (axis, (a, b)) in a.shape().iter().zip(b.shape()).enumerate() {
                let differs = a != b || a.symbols().iter().any(|symbol| local.contains(symbol));
                if differs && !named.contains(&(output, axis)) {
                    let most = a.bounds().1.max(b.bounds().1).clamp(1, MAX_ELEMENTS);
                    let symbol = match earlier.get(&(output, axis)) {
                        Some(&symbol) if symbol.bounds() == (0, most) => symbol.clone(),
                        _ => self.fresh_symbol("size", (0, most)),
                    };
                    joins.push(Join { output, axis, symbol });
                }
            }
        }
        joins
    }

    /// Like [`Builder::branch`], with given symbols for the sizes that differ.
    #[doc(hidden)]
    pub fn branch_joining(
        &mut self,
        condition: Value,
        [mut yes, mut no]: [Body; 2],
        joins: Vec<Join>,
    ) -> Result<Vec<Value>> {
        if let Some((a, b)) = yes.types.iter().zip(&no.types).find(|(a, b)| a != b) {
            let message = format!("one branch gives {a} where the other gives {b}");
            return Err(Error::invalid(message).at(&self.origin));
        }
        yes.widen_like(&no);
        no.widen_like(&yes);
        let operands = [&[condition], &yes.captures[..], &no.captures[..]].concat();
        let branches = [Arc::new(yes.graph), Arc::new(no.graph)];
        let results = self.add_node(Op::If(If { branches, joins }), &operands)?;
        results.into_iter().zip(yes.types).map(|(x, ty)| self.convert(x, ty)).collect()
    }

    /// A symbol for a loop's body to read the number of the iteration from.
    pub fn loop_index(&mut self) -> Symbol {
        self.fresh_symbol("step", (0, i64::MAX - 1))
    }

    /// Runs `body` for each `index` below `limit`, starting from the `initial` carried values.
    /// See [`Loop`] for the results and for `exit`.
    pub fn repeat(
        &mut self,
        body: Body,
        initial: &[Value],
        (index, limit): (Symbol, Dim),
        exit: Option<Symbol>,
    ) -> Result<Vec<Value>> {
        let (operands, carried) = ([initial, &body.captures].concat(), initial.len());
        let repeat = Loop { body: Arc::new(body.graph), carried, index, limit, exit };
        let results = self.add_node(Op::Loop(repeat), &operands)?;
        results.into_iter().zip(body.types).map(|(x, ty)| self.convert(x, ty)).collect()
    }
}

/// Makes a graph of `nodes`, which were split off the end of `outer`. Invariant outer values are
/// copied in, so that weights are still known as such; the others are captured.
fn extract(
    outer: &Graph,
    nodes: Vec<(NodeId, Node)>,
    parameters: &[Input],
    results: &[(Value, ScalarType)],
) -> Body {
    let (results, types): (Vec<_>, Vec<_>) = results.iter().copied().unzip();
    let used = nodes.iter().flat_map(|(_, node)| &node.operands).chain(&results).copied();
    let mut pending: Vec<Value> = used.filter(|&value| outer.holds(value)).collect();
    let (mut copied, mut captures) = (FxHashSet::default(), Vec::new());
    while let Some(value) = pending.pop() {
        let producer = outer.producer(value);
        if !producer.is_invariant {
            captures.push(value);
        } else if copied.insert(value.node()) {
            pending.extend(&producer.operands);
        }
    }
    captures.sort_unstable();
    captures.dedup();
    let mut copied: Vec<_> = copied.into_iter().collect();
    copied.sort_unstable();

    let mut graph = Graph::default();
    let mut moved = FxHashMap::default();
    for &value in &captures {
        let descriptor = outer.descriptor(value).clone();
        let id = graph.push(Node {
            op: Op::Input(descriptor.clone()),
            operands: Vec::new(),
            results: vec![descriptor],
            origin: outer.producer(value).origin.clone(),
            is_invariant: false,
            plan: None,
        });
        moved.insert(value, id.result(0));
    }
    for (old, mut node) in copied.into_iter().map(|id| (id, outer.node(id).clone())).chain(nodes) {
        node.operands.iter_mut().for_each(|operand| *operand = moved[operand]);
        let ports = 0..node.results.len();
        let new = graph.push(node);
        moved.extend(ports.map(|port| (old.result(port), new.result(port))));
    }
    let inputs = parameters.iter().map(|input| &input.value).chain(&captures);
    graph.inputs = inputs.map(|value| Input { name: String::new(), value: moved[value] }).collect();
    results.iter().for_each(|value| graph.add_output("", moved[value]));
    Body { graph, captures, types }
}
