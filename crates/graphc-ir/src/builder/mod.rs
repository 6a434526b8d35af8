//! The one way to make a graph.

mod broadcasting;
mod control;
mod nodes;
mod precision;
mod symbols;

use std::sync::Arc;

use graphc_tensor::{Dim, Layout, NDArrayDescriptor, ScalarType, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

pub use control::Body;

use self::broadcasting::Broadcasting;
use self::symbols::Symbols;
use crate::fold::{fold, is_size_of_type};
use crate::infer::infer;
use crate::{
    Constant, Error, Graph, Input, MapFn, Node, NodeId, Op, ProductPlan, RandomKey, Relation,
    Requirement, Result, State, Value, ensure,
};

/// The most nodes in one function, with those of its branches and loops. They take about a
/// gigabyte, and a large language model has a twentieth as many.
pub const MAX_NODES: usize = 2_000_000;

/// How many folds one node may lead to, one inside the other. This keeps the time for a node
/// constant, as when a slice is traced through a long chain of concatenations.
const MAX_FOLD_DEPTH: usize = 16;

/// Builds a graph node by node, checking types and inferring shapes as it goes.
///
/// ```
/// # use graphc_ir::Builder;
/// # use graphc_tensor::{Dim, NDArrayDescriptor, ScalarType};
/// let mut b = Builder::new();
/// let x = b.input("x", NDArrayDescriptor::new(ScalarType::F32, [Dim::named("rows"), 8.into()]))?;
/// let y = b.softmax(x, 1)?;
/// b.output("y", y)?;
/// assert_eq!(b.descriptor(y).to_string(), "f32[rows, 8]");
/// # Ok::<(), graphc_ir::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Builder {
    graph: Graph,
    origin: Arc<str>,
    /// Whether equal nodes are shared, and small results worked out at once.
    folds: bool,
    shared: FxHashMap<(Op, Vec<Value>), NodeId>,
    /// The position in the graph's requirements of each fact.
    required: FxHashMap<(Dim, Relation, Dim), usize>,
    /// The symbol that is bound to a value.
    bound: FxHashMap<Value, Symbol>,
    /// The 16-bit floats for which arithmetic reads an `f32`.
    halves: FxHashMap<Value, precision::Half>,
    symbols: Symbols,
    broadcasting: Broadcasting,
    /// The names of the function's own inputs and outputs.
    input_names: FxHashSet<String>,
    output_names: FxHashSet<String>,
    /// The inputs that have become states.
    updated: FxHashSet<Value>,
    /// The input with the run's random key, once something has drawn from it.
    random_key: Option<Value>,
    /// How many nodes have been made, in the graph and in bodies.
    made: usize,
    /// How many bodies are being built, one inside the other.
    depth: usize,
    /// How many folds are under way, one inside the other.
    fold_depth: usize,
}

impl Builder {
    /// A builder that adds exactly the nodes that it is asked for.
    pub fn new() -> Self {
        Self::default()
    }

    /// A builder that shares equal nodes and works out small constants and sizes at once.
    #[doc(hidden)]
    pub fn folding() -> Self {
        Self { folds: true, ..Self::default() }
    }

    /// A [folding](Self::folding) builder for other tools' models, in which a size from data
    /// broadcasts if it turns out to be 1.
    #[doc(hidden)]
    pub fn importing() -> Self {
        let mut builder = Self::folding();
        builder.broadcasting.is_on = true;
        builder
    }

    /// Runs `build` with a builder that [folds](Self::folding), so that it shares the nodes of all
    /// such calls.
    #[doc(hidden)]
    pub fn sharing<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let folded = std::mem::replace(&mut self.folds, true);
        let result = build(self);
        self.folds = folded;
        result
    }

    /// The graph so far.
    #[doc(hidden)]
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The graph.
    #[doc(hidden)]
    pub fn finish(self) -> Graph {
        self.graph
    }

    /// Says where the nodes that follow come from. Their errors start with these words.
    pub fn set_origin(&mut self, origin: impl Into<Arc<str>>) {
        self.origin = origin.into();
    }

    /// Declares an input.
    pub fn input(&mut self, name: &str, descriptor: NDArrayDescriptor) -> Result<Value> {
        let taken = self.depth == 0 && self.input_names.contains(name);
        ensure!(!taken, "two inputs are named `{name}`");
        if self.depth == 0 {
            let has_name = descriptor.shape().iter().any(Dim::has_named_size);
            ensure!(!has_name, "the input `{name}` is {descriptor}, and can't have a named size");
            descriptor.shape().iter().for_each(|dim| self.symbols.add_input(dim));
        }
        let value = self.node(Op::Input(descriptor), &[])?;
        self.input_names.extend((self.depth == 0).then(|| name.into()));
        self.graph.inputs.push(Input { name: name.into(), value });
        Ok(value)
    }

    /// The input with the run's [`RandomKey`]. If a body is the first to need it, it is an input of
    /// that body, for which [`Builder::body`] then captures the one outside.
    pub(crate) fn random_key(&mut self) -> Result<Value> {
        let key = match self.random_key {
            Some(key) => key,
            None if self.depth == 0 => self.input(RandomKey::NAME, RandomKey::descriptor())?,
            None => self.node(Op::Input(RandomKey::descriptor()), &[])?,
        };
        Ok(*self.random_key.insert(key))
    }

    /// Declares an output.
    pub fn output(&mut self, name: &str, value: Value) -> Result<()> {
        self.check_values(&[value])?;
        ensure!(self.depth == 0, "`{name}` can't be an output from inside a branch or loop");
        ensure!(self.output_names.insert(name.into()), "two outputs are named `{name}`");
        self.graph.add_output(name, value);
        Ok(())
    }

    /// Makes the input `state` a state, which holds `next` after each run.
    pub fn update(&mut self, state: Value, next: Value) -> Result<()> {
        self.update_as(state, next, None)
    }

    /// Like [`Builder::update`], where the output may have another name than the input.
    #[doc(hidden)]
    pub fn update_as(&mut self, state: Value, next: Value, output: Option<&str>) -> Result<()> {
        self.check_values(&[state, next])?;
        let Ok(input) = self.graph.inputs.binary_search_by_key(&state, |input| input.value) else {
            return Err(Error::invalid("only an input can be a state").at(&self.origin));
        };
        let name = self.graph.inputs[input].name.clone();
        let (now, then) = (self.descriptor(state), self.descriptor(next));
        let alike = (now.scalar_type(), now.rank()) == (then.scalar_type(), then.rank());
        ensure!(alike, "the state `{name}` is {now}, and can't become {then}");
        ensure!(!self.updated.contains(&state), "the state `{name}` is updated twice");
        self.output(output.unwrap_or(&name), next)?;
        self.updated.insert(state);
        self.graph.states.push(State { input, output: self.graph.outputs.len() - 1 });
        Ok(())
    }

    /// Gives a value a name, by which it can be asked for as an extra output.
    pub fn name(&mut self, value: Value, name: &str) {
        if self.depth == 0 && self.graph.holds(value) {
            self.graph.names.insert(name.into(), value);
        }
    }

    /// The type and shape of `value`, which must be of this builder.
    pub fn descriptor(&self, value: Value) -> &NDArrayDescriptor {
        self.graph.descriptor(value)
    }

    /// The shape of `value`.
    pub fn shape(&self, value: Value) -> Vec<Dim> {
        self.graph.shape(value).to_vec()
    }

    /// The number of axes of `value`.
    pub fn rank(&self, value: Value) -> usize {
        self.descriptor(value).rank()
    }

    /// The scalar type of `value`.
    pub fn scalar_type(&self, value: Value) -> ScalarType {
        self.graph.scalar_type(value)
    }

    /// The position of an axis of `value`, where a negative one counts from the end.
    pub fn axis(&self, value: Value, axis: i64) -> Result<usize> {
        let rank = self.rank(value) as i64;
        ensure!((-rank..rank).contains(&axis), "{} has no axis {axis}", self.descriptor(value));
        Ok(axis.rem_euclid(rank) as usize)
    }

    /// The elements of `value`, if they are known now.
    #[doc(hidden)]
    pub fn known_constant(&self, value: Value) -> Option<&Constant> {
        self.graph.constant(value)
    }

    /// The elements of an integer `value` in row-major order, if they are known now as numbers or
    /// as expressions over symbols.
    #[doc(hidden)]
    pub fn known_sizes(&self, value: Value) -> Option<Vec<Dim>> {
        let node = self.graph.producer(value);
        match &node.op {
            Op::Sizes(dims) => Some(dims.clone()),
            Op::Constant(constant) if !constant.scalar_type().is_float() => {
                Some(constant.numbers().map(|number| number.to_i64().into()).collect())
            }
            Op::Reshape(_) if self.is_symbolic(value) => self.known_sizes(node.operands[0]),
            // Folding has required that these sizes fit.
            Op::Map(MapFn::Cast(ScalarType::I32))
                if self.folds && self.is_symbolic(node.operands[0]) =>
            {
                let dims = self.known_sizes(node.operands[0])?;
                dims.iter().all(|dim| is_size_of_type(dim, ScalarType::I32)).then_some(dims)
            }
            _ => None,
        }
    }

    /// Whether `value` is an [`Op::Sizes`], or a reshape of one.
    fn is_symbolic(&self, value: Value) -> bool {
        let node = self.graph.producer(value);
        let is_reshape = matches!(node.op, Op::Reshape(_));
        let source = if is_reshape { self.graph.producer(node.operands[0]) } else { node };
        matches!(source.op, Op::Sizes(_))
    }

    /// Adds a node that has one result.
    #[doc(hidden)]
    pub fn node(&mut self, op: Op, operands: &[Value]) -> Result<Value> {
        let results = self.add_node(op, operands)?;
        ensure!(results.len() == 1, "the node has {} results, not one", results.len());
        Ok(results[0])
    }

    /// Adds a node, and returns its results.
    #[doc(hidden)]
    pub fn add_node(&mut self, op: Op, operands: &[Value]) -> Result<Vec<Value>> {
        self.try_add(op, operands).map_err(|error| error.at(&self.origin))
    }

    fn try_add(&mut self, op: Op, operands: &[Value]) -> Result<Vec<Value>> {
        self.check_values(operands)?;
        let key = (self.folds && op.is_pure()).then(|| (op.clone(), operands.to_vec()));
        if let Some(&id) = key.as_ref().and_then(|key| self.shared.get(key)) {
            return Ok(self.results(id));
        }
        let descriptors: Vec<_> = operands.iter().map(|&x| self.graph.descriptor(x)).collect();
        let (results, requirements) = infer(&op, &descriptors)?;
        if let [result] = &results[..]
            && precision::is_half(result.scalar_type())
            && let Some(value) = self.through_f32(&op, operands, result.scalar_type())?
        {
            return Ok(vec![value]);
        }
        let mut folded = Ok(None);
        if key.is_some() && self.fold_depth < MAX_FOLD_DEPTH {
            self.fold_depth += 1;
            folded = fold(self, &op, operands, &results);
            self.fold_depth -= 1;
        }
        let folded = folded?;
        for requirement in requirements {
            let message = self.located(&requirement.message);
            self.record(Requirement { message, implied: folded.is_none(), ..requirement });
        }
        if let Some(values) = folded {
            return Ok(values);
        }
        self.count_nodes(1)?;
        let dims = op.symbolic_dims();
        let is_invariant = op.is_pure()
            && dims.is_empty()
            && operands.iter().all(|&operand| self.graph.producer(operand).is_invariant);
        dims.iter().for_each(|dim| self.symbols.add(dim));
        self.symbols.names.extend(op.bound_symbols().iter().map(|x| x.name().to_owned()));
        let (operands, origin) = (operands.to_vec(), self.origin.clone());
        let id = self.graph.push(Node { op, operands, results, origin, is_invariant, plan: None });
        self.shared.extend(key.map(|key| (key, id)));
        Ok(self.results(id))
    }

    /// Requires a relation between sizes: now if it can be decided, and else before each run.
    #[doc(hidden)]
    pub fn require(&mut self, left: Dim, relation: Relation, right: Dim, why: &str) -> Result<()> {
        let message = self.located(why);
        self.restore(Requirement { left, relation, right, message, implied: false })
    }

    /// Takes on a requirement whose message is complete.
    #[doc(hidden)]
    pub fn restore(&mut self, requirement: Requirement) -> Result<()> {
        match Requirement::verdict(&requirement.left, requirement.relation, &requirement.right) {
            Some(holds) => ensure!(holds, "{}", requirement.message),
            None => self.record(requirement),
        }
        Ok(())
    }

    /// Makes it an error to run the graph or body that is being built.
    #[doc(hidden)]
    pub fn fail(&mut self, message: &str) {
        self.record(Requirement::failure(message));
    }

    /// Says how `value` is stored, if it is. The layout must fit its rank.
    #[doc(hidden)]
    pub fn set_layout(&mut self, value: Value, layout: Layout) {
        let descriptor = self.graph.descriptor_mut(value);
        *descriptor = descriptor.clone().with_layout(layout);
    }

    /// Says how the product that gives `value` is computed. No later rewrite keeps that.
    #[doc(hidden)]
    pub fn set_plan(&mut self, value: Value, plan: ProductPlan) {
        self.graph.set_plan(value.node(), plan);
    }

    /// Keeps [`Builder::fresh_symbol`] from the names that `graph` binds, since a rewrite keeps them.
    pub(crate) fn reserve_symbols(&mut self, graph: &Graph) {
        self.symbols.names.extend(graph.declared_symbols().iter().map(|x| x.name().to_owned()));
    }

    fn count_nodes(&mut self, more: usize) -> Result<()> {
        self.made += more;
        if self.made > MAX_NODES {
            return Err(Error::limit(format!("the graph is past the limit of {MAX_NODES} nodes")));
        }
        Ok(())
    }

    fn record(&mut self, requirement: Requirement) {
        let fact = (requirement.left.clone(), requirement.relation, requirement.right.clone());
        let requirements = &mut self.graph.requirements;
        match *self.required.entry(fact).or_insert(requirements.len()) {
            known if known < requirements.len() => {
                requirements[known].implied |= requirement.implied;
            }
            _ => requirements.push(requirement),
        }
    }

    fn located(&self, message: &str) -> Arc<str> {
        Error::invalid(message).at(&self.origin).to_string().into()
    }

    fn results(&self, id: NodeId) -> Vec<Value> {
        (0..self.graph.node(id).results.len()).map(|port| id.result(port)).collect()
    }

    fn check_values(&self, values: &[Value]) -> Result<()> {
        let known = values.iter().all(|&value| self.graph.holds(value));
        ensure!(known, "a value is of another graph, or of a branch or loop that has ended");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_are_counted_against_the_limit_with_the_copies_in_bodies() {
        let mut b = Builder { made: MAX_NODES - 4, ..Builder::new() };
        let one = b.scalar(ScalarType::F32, 1).unwrap();
        let two = b.add(one, one).unwrap();
        b.body(|_| Ok::<_, Error>(vec![two])).unwrap();
        let refusal = Error::limit("the graph is past the limit of 2000000 nodes");
        assert_eq!(b.neg(one), Err(refusal));
    }
}
